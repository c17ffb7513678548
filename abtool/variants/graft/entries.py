"""Which of the host's functions the library takes over, and whether that can be done."""

import fnmatch
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from abtool.errors import GraftError
from abtool.variants import elf

JUMP_BYTES = 5
WAY_OUT = "Build the host from source instead, with --host source"


class Entries(NamedTuple):
    """When the host links dynamically, the offsets are of its slots for these functions."""

    redirects: list[elf.Function]
    traps: list[elf.Function]
    dynamic: bool


def find(host: Path, library: Path, patterns: Sequence[str]) -> Entries:
    exported = elf.exports(library)
    if patterns:
        exported = {name for name in exported if _matches(name, patterns)}
    if not exported:
        raise GraftError(
            f"the library exports no function named {' or '.join(patterns) or 'as C does'}. "
            "Check that it is the right one, or set graft.symbols in the recipe"
        )
    if needed := needed_as(host, library):
        if needed != library.name:
            raise GraftError(
                f"ABI mismatch: the host needs {needed}, and the library is "
                f"{library.name}. {WAY_OUT}"
            )
        slots = [elf.Function(name, slot.offset, 0) for name, slot in elf.bindings(host).items()]
        return Entries(_among(slots, exported, host), [], True)
    functions = elf.functions(host)
    if functions is None:
        raise GraftError(
            f"{host} has no symbol table, so its copy of the library cannot be found. "
            "Use a build of the host that is not stripped, or --host source"
        )
    redirects = _among(functions, exported, host)
    others = [function for function in functions if function.name not in exported]
    traps = (
        [f for f in others if _matches(f.name, patterns)]
        if patterns
        else _kin(others, redirects, host)
    )
    taken = {function.offset for function in redirects}
    traps = [function for function in traps if function.offset not in taken]  # mere aliases
    _check(redirects, traps, host)
    return Entries(redirects, traps, False)


def needed_as(host: Path, library: Path) -> str | None:
    """The name under which the host links some version of the library dynamically."""
    return next((name for name in elf.linkage(host).needed if is_named(name, library)), None)


def is_named(soname: str, library: Path) -> bool:
    """Whether it is the library's name, in any version."""
    return soname.partition(".so")[0] == library.name.partition(".so")[0]


def _among(functions: list[elf.Function], exported: set[str], host: Path) -> list[elf.Function]:
    found = [function for function in functions if function.name in exported]
    if not found:
        raise GraftError(
            f"{host} has none of the library's functions in its symbol table, so the graft would "
            "change nothing. Check that both are the right ones, or use --host source"
        )
    return found


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)


def _kin(
    others: list[elf.Function], redirects: list[elf.Function], host: Path
) -> list[elf.Function]:
    """Functions that look like entry points: with their prefix, and as hidden as they are."""
    prefixes = tuple({f.name.partition("_")[0] + "_" for f in redirects if "_" in f.name})
    public = elf.exports(host)
    kinds = {function.name in public for function in redirects}
    return [f for f in others if f.name.startswith(prefixes) and (f.name in public) in kinds]


def _check(redirects: list[elf.Function], traps: list[elf.Function], host: Path) -> None:
    for function in (*redirects, *traps):
        if function.room < JUMP_BYTES:
            raise GraftError(
                f"{function.name} has {function.room} bytes in {host}, and a jump takes "
                f"{JUMP_BYTES}. {WAY_OUT}"
            )
    for name, count in Counter(function.name for function in redirects).items():
        if count > 1:
            raise GraftError(
                f"{host} defines {name} {count} times. Narrow graft.symbols in the recipe, "
                "or use --host source"
            )
    first: dict[int, str] = {}
    for function in redirects:
        if first.setdefault(function.offset, function.name) != function.name:
            raise GraftError(
                f"{first[function.offset]} and {function.name} were folded into one function in "
                f"{host}, so they cannot be redirected apart. {WAY_OUT}"
            )
