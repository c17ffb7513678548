"""Whether a host compiled against one set of headers can call a library built from another."""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import takewhile
from typing import NamedTuple

from abtool.variants.graft.dwarf import Definition, Member
from abtool.variants.graft.headers import Abi, describe

__all__ = ["Abi", "Differences", "compare", "describe"]

_REFERENCE = re.compile(r"\{(.*?)\}")


class Differences(NamedTuple):
    mismatches: list[str]
    """One line for each thing that the two sides understand differently."""
    missing: list[str]
    """The names of the host's constants that the library lacks."""


def compare(host: Abi, library: Abi, ignore: Sequence[str] = ()) -> Differences:
    """Check all that the host knows, except the constants, functions and types in `ignore`.

    What the library adds is fine, and so are the functions and types that it lacks.
    """
    comparison = _Comparison(host, library, ignore)
    reused = dict(comparison.reused_values())
    return Differences(
        [*comparison.constants(), *reused.values(), *comparison.types(), *comparison.functions()],
        [name for name in comparison.lacking if name not in reused],
    )


class _Comparison:
    def __init__(self, host: Abi, library: Abi, ignore: Sequence[str]) -> None:
        self.host, self.library, self.ignore = host, library, ignore
        self.ours, self.theirs = _constants(host), _constants(library)
        self.lacking = sorted(filter(self.counts, self.ours.keys() - self.theirs.keys()))
        self.renamed: dict[str, str] = {}
        for name, prototype in host.functions.items():
            self.match(prototype, library.functions.get(name, ""))
        for name in host.types:
            self.match_members(name)

    def counts(self, name: str) -> bool:
        return not any(fnmatchcase(name, pattern) for pattern in self.ignore)

    def counterpart(self, name: str) -> Definition | None:
        return self.library.types.get(self.renamed.get(name, name))

    def match(self, ours: str, theirs: str) -> None:
        """A type was renamed if its name is gone and a new one is used in the same place."""
        if _REFERENCE.sub("{}", ours) != _REFERENCE.sub("{}", theirs):
            return
        gone = self.host.types.keys() - self.library.types.keys()
        added = self.library.types.keys() - self.host.types.keys()
        for old, new in zip(_REFERENCE.findall(ours), _REFERENCE.findall(theirs), strict=True):
            if old in gone - self.renamed.keys() and new in added - set(self.renamed.values()):
                self.renamed[old] = new
                self.match_members(old)

    def match_members(self, name: str) -> None:
        if other := self.counterpart(name):
            for ours, theirs in _pair_members(self.host.types[name], other):
                if ours and theirs:
                    self.match(ours.type, theirs.type)

    def same_type(self, ours: str, theirs: str) -> bool:
        return theirs == _REFERENCE.sub(lambda m: f"{{{self.renamed.get(m[1], m[1])}}}", ours)

    def constants(self) -> Iterator[str]:
        for name, value in sorted(self.ours.items()):
            if self.theirs.get(name, value) != value and self.counts(name):
                yield _line(name, value, self.theirs[name])

    def reused_values(self) -> Iterator[tuple[str, str]]:
        """The enumerators that the library lacks and whose values it reads as something else."""
        for tag, enum in self.host.types.items():
            lost = [name for name in self.lacking if name in enum.enumerators]
            if not lost or not self.counts(tag):
                continue
            related = (
                t for t in self.library.types.values() if t.enumerators.keys() & enum.enumerators
            )
            if not (other := self.counterpart(tag) or next(related, None)):
                continue
            for name in lost:
                value = enum.enumerators[name]
                heirs = [n for n, v in other.enumerators.items() if v == value and self.counts(n)]
                if heirs and not any(self.synonyms(name, enum, heir, other) for heir in heirs):
                    yield name, f"{name} is {value} in the host, which is {heirs[0]} in the library"

    def synonyms(self, old: str, enum: Definition, new: str, other: Definition) -> bool:
        """Whether two names for one value mean the same.

        Headers cannot prove that a new name is only a new name. It passes for one if, the enum's
        prefix aside, it merely adds or drops words.
        """
        if new in self.ours:
            return self.ours[new] == self.ours[old]
        before, after = _words(old, enum), _words(new, other)
        return before <= after or after <= before

    def types(self) -> Iterator[str]:
        for name, ours in sorted(self.host.types.items()):
            theirs = self.counterpart(name)
            if theirs is None or ours.size is None or not self.counts(name):
                continue
            if ours.size != theirs.size:
                size = "opaque" if theirs.size is None else f"{theirs.size} bytes"
                yield _line(f"{ours.kind} {name}", f"{ours.size} bytes", size)
                continue
            for old, new in _pair_members(ours, theirs):
                if old is None:
                    if new and theirs.kind != "union":  # The host leaves padding unset.
                        yield _line(f"{name}.{new.name}", "absent", _placed(new))
                elif not (new and old.bit == new.bit and self.same_type(old.type, new.type)):
                    yield _line(f"{name}.{old.name}", _placed(old), _placed(new))

    def functions(self) -> Iterator[str]:
        for name, ours in sorted(self.host.functions.items()):
            theirs = self.library.functions.get(name)
            if theirs and not self.same_type(ours, theirs) and self.counts(name):
                yield _line(name, ours, theirs)


def _constants(abi: Abi) -> dict[str, str]:
    enumerators = {n: str(v) for each in abi.types.values() for n, v in each.enumerators.items()}
    return enumerators | abi.macros


def _words(name: str, enum: Definition) -> set[str]:
    """The words of an enumerator's name after those that its whole enum starts with."""
    columns = zip(*(each.split("_")[:-1] for each in enum.enumerators), strict=False)
    shared = len(list(takewhile(lambda column: len(set(column)) == 1, columns)))
    return set((name.lower() if name.isupper() else name).split("_")[shared:])


def _pair_members(
    ours: Definition, theirs: Definition
) -> Iterator[tuple[Member | None, Member | None]]:
    """Pair members by name, and those whose names are gone with new ones at the same place."""
    by_name = {member.name: member for member in theirs.members}
    known = {member.name for member in ours.members}
    added = [member for member in theirs.members if member.name not in known]
    for old in ours.members:
        new = by_name.get(old.name)
        if new is None and (there := [member for member in added if member.bit == old.bit]):
            new = next((member for member in there if member.type == old.type), there[0])
            added.remove(new)
        yield old, new
    yield from ((None, member) for member in added)


def _placed(member: Member | None) -> str:
    if member is None:
        return "absent"
    where = f"bit {member.bit}" if ":" in member.type else f"byte {member.bit // 8}"
    return f"{member.type} at {where}"


def _line(name: str, ours: str, theirs: str) -> str:
    return _REFERENCE.sub(r"\1", f"{name} is {ours} in the host and {theirs} in the library")
