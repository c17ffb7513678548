"""Keeping a CMake tree's objects through a new configure, and through a new version stamp.

Ninja knows each object's command and headers, so its objects can stay. With other generators
nothing does.
"""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from abtool.variants import reads
from abtool.variants.workshop import Run
from abtool.variants.workspace import HEADERS, Earlier, Tree

_DEPENDENCIES = "build/.ninja_deps"
_STAMP = re.compile(
    rb"\s*#\s*define\s+((?:\w*_)?(?:(?:VERSION|REVISION|COMMIT|GIT)(?:_\w*)?|HASH|DATE))\s[^\\]*"
)
_LITERAL_OR_COMMENT = re.compile(
    r"""("(?:\\.|[^"\n])*"|'(?:\\.|[^'\n])*')|/\*.*?\*/|//[^\n]*""", re.DOTALL
)
# Among all that the objects were compiled from, the system's headers too, and the commands.
_MENTIONS = """
{ echo build.ninja; ninja -C build -t deps | sed -n 's/^    //p'; } | sort -u |
    { cd build && xargs -d '\\n' grep -lsE -e "$0" --; true; }
"""


def sweep(tree: Tree) -> dict[Path, Earlier]:
    """Delete all that was generated, apart from objects. Returns the headers among it."""
    kept = (".o", ".ninja_deps", ".ninja_log") if (tree.root / _DEPENDENCIES).exists() else ()
    headers = {}
    for path in _generated(tree):
        if path.name.endswith(HEADERS) and path.is_file():
            headers[path] = Earlier.of(path)
        if not path.name.endswith(kept):
            path.unlink()
    return headers


def drop_doubtful_objects(tree: Tree, swept: Mapping[Path, Earlier]) -> None:
    """After a configure: those that have left the build, as nothing keeps track of them now.

    And all, if a header that is generated for the first time may hide another of its name.
    """
    if not (tree.root / _DEPENDENCIES).exists():
        return
    build, generated = tree.root / "build", list(_generated(tree))
    known = set(re.findall(rb"^build (\S+):", (build / "build.ninja").read_bytes(), re.MULTILINE))
    for path in generated:
        if path.suffix == ".o" and os.fsencode(os.path.relpath(path, build)) not in known:
            path.unlink()
    new = {path.name for path in generated if path.name.endswith(HEADERS) and path not in swept}
    if not new.isdisjoint(path.name for path in (*map(Path, tree.files), *swept)):
        (tree.root / _DEPENDENCIES).unlink()


def spare(tree: Tree, headers: Mapping[Path, Earlier], run: Run) -> None:
    """Give a header its old date if only stamps changed in it, and a new one to their users."""
    if not (tree.root / _DEPENDENCIES).exists():
        return
    outdated: list[Path] = []
    for path, earlier in headers.items():
        if path.is_symlink() or not path.is_file():
            continue
        stamps = _changed_stamps(earlier.content, path.read_bytes())
        users = _users(tree, path, stamps, run) if stamps else []
        if stamps is not None and users is not None:
            os.utime(path, ns=(1, earlier.mtime_ns))
            outdated += users
    for user in outdated:
        os.utime(user)
    # Looking at a header is no reason to think that the build needs it.
    reads.take(tree.root, (str(path.relative_to(tree.root)) for path in headers))


def _generated(tree: Tree) -> Iterator[Path]:
    for parent, folders, names in os.walk(tree.root):
        links = [name for name in folders if os.path.islink(f"{parent}/{name}")]
        inside = parent[len(str(tree.root)) + 1 :]
        for name in (*names, *links):
            if os.path.join(inside, name) not in tree.files:
                yield Path(parent, name)


def _changed_stamps(old: bytes, new: bytes) -> set[str] | None:
    """The macros whose values differ. None if anything else does."""
    before, after = old.splitlines(), new.splitlines()
    if len(before) != len(after):
        return None
    names = set()
    for lines in zip(before, after, strict=True):
        if lines[0] != lines[1]:
            was, now = map(_STAMP.fullmatch, lines)
            if not (was and now and was[1] == now[1]):
                return None
            names.add(now[1].decode())
    return names


def _users(tree: Tree, header: Path, stamps: set[str], run: Run) -> list[Path] | None:
    """The files that may expand one of the macros. None if more than those depends on them."""
    text = header.read_text("latin-1").replace("\\\n", "")
    text = _LITERAL_OR_COMMENT.sub(lambda found: found[1] or " ", text)
    lines = [(re.match(r"\s*#\s*define\s+(\w+)", line), line) for line in text.splitlines()]
    while further := [
        defined
        for defined, line in lines
        if re.search(_pattern(stamps), line) and not (defined and defined[1] in stamps)
    ]:
        if not all(further):
            return None
        stamps = stamps | {defined[1] for defined in further if defined}
    build = tree.root / "build"
    rules = (build / "build.ninja").read_bytes()
    # A precompiled header keeps every macro, and a custom command may parse the file.
    if re.search(rb"\.[gp]ch\b|: CUSTOM_COMMAND .*" + re.escape(os.fsencode(header.name)), rules):
        return None
    listed = run(["sh", "-c", _MENTIONS, _pattern(stamps)]).splitlines()
    users = {Path(os.path.normpath(build / name)) for name in listed} - {header}
    ours = all(user.is_relative_to(tree.root) and user.is_file() for user in users)
    return sorted(users) if ours and build / "build.ninja" not in users else None


def _pattern(macros: set[str]) -> str:
    """For Python and grep: a macro, or a start or an end of one where it could be pasted."""
    cuts = [(m[:i], m[i + 1 :]) for m in macros for i, letter in enumerate(m) if letter == "_"]
    starts, ends = (
        ("|".join(filter(None, parts)) for parts in zip(*cuts, strict=True)) if cuts else ("", "")
    )
    patterns = [rf"\b({'|'.join(macros)})\b"]
    patterns += [rf"\b({starts})_?\s*(##|,|\))"] * bool(starts)
    patterns += [rf"(##\s*_?|[,(]\s*_)({ends})\b"] * bool(ends)
    return "|".join(patterns)
