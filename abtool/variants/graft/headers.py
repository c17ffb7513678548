"""Ask the C compiler what a library's headers declare."""

import os
import re
import struct
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path

import msgspec
from elftools.elf.elffile import ELFFile

from abtool.errors import BuildError
from abtool.variants.graft import dwarf

_WORD = re.compile(r"\b[A-Za-z_]\w*")
_MARKER = re.compile(r'^# \d+ "(.*)"([ \d]*)$', re.MULTILINE)
_VERSION = re.compile(r"(?<!CON)VERSION")
_POINTER, _REAL = 5, 8  # What __builtin_classify_type answers.
_EVALUATE = f"""
struct abtool_value {{ long long known, real; unsigned long long bits; double number; }};
/* The comparison makes an optimising compiler look into `static const` variables. */
#define ABTOOL_KNOWN(x) __builtin_constant_p(x == 1)
#define ABTOOL_IS(kind, x) (__builtin_classify_type(x) == kind)
#define ABTOOL_UNLESS(kind, x) \\
    ABTOOL_KNOWN(x) ? __builtin_choose_expr(ABTOOL_IS(kind, x), 0, x) : 0
#define ABTOOL_VALUE(x) {{ ABTOOL_KNOWN(x), ABTOOL_IS({_REAL}, x), \\
    (unsigned long long)(ABTOOL_UNLESS({_REAL}, x)), ABTOOL_UNLESS({_POINTER}, x) }}
const struct abtool_value abtool_values[] __attribute__((section(".abtool"))) = {{ {{0}},
"""


class Abi(msgspec.Struct):
    """What code compiled against the headers takes for granted. Types are spelt as in `dwarf`."""

    macros: dict[str, str]
    functions: dict[str, str]
    types: dict[str, dwarf.Definition]


def describe(
    run: Callable[[list[str]], str],
    folder: Path,
    include: Sequence[Path],
    headers: Sequence[str],
    functions: Collection[str],
) -> Abi | None:
    """Describe `headers`, or if none is named, the C headers that mention one of `functions`.

    Returns None when there is no such header. A named header that exists but does not compile
    raises BuildError, as leaving it out would pass off half a check as a whole one.
    """
    probe = _Probe(run, folder, include)
    if headers:
        found = [name for name in headers if any((root / name).is_file() for root in include)]
        probe.prelude = _includes(found)
    else:
        probe.compile("", "-fsyntax-only")  # A broken compiler is not a lack of headers.
        found = probe.accepted(_mentioning(include, functions), _includes, "-fsyntax-only")
        probe.prelude = _includes(found)
    if not found:
        return None

    files, text = _own_part(probe.compile("", "-E", "-dD").read_bytes(), probe.include)
    code = re.sub(r"^#.*", "", text, flags=re.MULTILINE)
    probe.accepted(
        sorted(set(_WORD.findall(code)).intersection(functions)),
        lambda names: "".join(f"#undef {n}\n__typeof__({n}) *abtool_{n};\n" for n in names),
        *("-gdwarf-4", "-fno-eliminate-unused-debug-types", "-shared", "-fPIC", "-nostdlib"),
    )
    types, variables = dwarf.read(probe.output, files)
    prototypes = {
        name: variables[f"abtool_{name}"].removesuffix("*")
        for name in sorted(functions)
        if f"abtool_{name}" in variables
    }
    macros = dict.fromkeys(re.findall(r"^#define (\w+) +\S", text, re.MULTILINE))
    constants = {*variables, *(name for each in types.values() for name in each.enumerators)}
    values = _evaluate(probe, [name for name in macros if not _VERSION.search(name)], constants)
    return Abi(values, prototypes, types)


class _Probe:
    """Compiles snippets that follow the headers."""

    def __init__(
        self, run: Callable[[list[str]], str], folder: Path, include: Sequence[Path]
    ) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.run = run
        self.include = [os.path.abspath(root) for root in include]
        self.source = folder.absolute() / "abi-probe.c"
        self.output = folder.absolute() / "abi-probe.out"
        self.prelude = ""

    def compile(self, code: str, *options: str) -> Path:
        self.source.write_bytes(os.fsencode(self.prelude + code))
        search = [f"-I{root}" for root in self.include]
        self.run(["cc", "-w", *search, *options, str(self.source), "-o", str(self.output)])
        return self.output

    def accepted(
        self, names: list[str], write: Callable[[list[str]], str], *options: str
    ) -> list[str]:
        """Compile the code for as many of `names` as the compiler takes, and return those.

        Rejects are found by halving, which needs no knowledge of any compiler's messages.
        """
        kept: list[str] = []
        pending = [names]
        while pending:
            batch = pending.pop()
            try:
                self.compile(write(kept + batch), *options)
                kept += batch
            except BuildError:
                if not batch:
                    raise
                if len(batch) > 1:
                    pending += [batch[len(batch) // 2 :], batch[: len(batch) // 2]]
                elif not pending:  # End on a success, for the sake of its output.
                    pending.append([])
        return kept


def _includes(headers: Iterable[str]) -> str:
    return "".join(f"#include <{name}>\n" for name in headers)


def _mentioning(include: Sequence[Path], functions: Collection[str]) -> list[str]:
    wanted = set(functions)
    names = (
        path.relative_to(root).as_posix()
        for root in include
        for path in sorted(root.rglob("*.h"))
        if path.is_file() and not wanted.isdisjoint(_WORD.findall(path.read_text("latin-1")))
    )
    return list(dict.fromkeys(names))


def _own_part(preprocessed: bytes, include: Sequence[str]) -> tuple[set[str], str]:
    """The files that are not the system's, and the preprocessor's output for them."""
    files: set[str] = set()
    text = []
    roots = tuple(os.path.join(root, "") for root in include)
    parts = _MARKER.split(os.fsdecode(preprocessed))
    for quoted, flags, body in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        path = os.path.normpath(re.sub(r"\\(.)", r"\1", quoted))
        entered, system = "1" in flags, "3" in flags
        if entered and os.path.isabs(path) and (not system or path.startswith(roots)):
            files.add(path)
        if path in files:
            text.append(body)
    return files, "".join(text)


def _evaluate(probe: _Probe, macros: list[str], constants: set[str]) -> dict[str, str]:
    """The values of those macros that stand for a number or a fixed address."""
    request = "#undef __LINE__\n#undef __COUNTER__\n"
    request += "".join(f'"abtool {name}" {name}\n' for name in macros)
    expanded = probe.compile(request, "-E", "-P").read_text("latin-1")
    # The compiler has the last word, but each macro that it rejects costs several runs.
    likely = [
        name
        for name, body in re.findall(r'^"abtool (\w+)"(.*)', expanded, re.MULTILINE)
        if not re.search(r'["{;]|__attribute__|__LINE__|__COUNTER__', re.sub(r"'.'", "", body))
        and (re.search(r"\b\d|'|sizeof|__builtin", body) or constants & set(_WORD.findall(body)))
    ]
    names = probe.accepted(
        likely,
        lambda names: _EVALUATE + "".join(f"ABTOOL_VALUE(({n})),\n" for n in names) + "};\n",
        *("-c", "-O1"),
    )
    with probe.output.open("rb") as stream:
        section = ELFFile(stream).get_section_by_name(".abtool")
        assert section is not None
        _, *rows = struct.iter_unpack("=qqQd", section.data())
    return {
        name: repr(number).removesuffix(".0") if real else str(bits - (2**64 if number < 0 else 0))
        for name, (known, real, bits, number) in zip(names, rows, strict=True)
        if known
    }
