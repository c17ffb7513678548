"""Read C types from DWARF, spelt so that only what matters to a caller's binary shows.

Typedefs and qualifiers are resolved, and numbers go by kind and width (`int64`). A struct, union
or enum appears as its name in braces, so a prototype reads `int32({point}*, uint64)`.
"""

import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import msgspec
from elftools.dwarf.die import DIE
from elftools.elf.elffile import ELFFile

_KINDS = {
    "DW_TAG_structure_type": "struct",
    "DW_TAG_union_type": "union",
    "DW_TAG_enumeration_type": "enum",
}
_ENCODINGS = {2: "bool", 3: "complex", 4: "float", 5: "int", 6: "int", 7: "uint", 8: "uint"}


class Member(msgspec.Struct):
    name: str
    bit: int
    type: str


class Definition(msgspec.Struct):
    """A struct, union or enum. `size` is in bytes, and None for an opaque type."""

    kind: str
    size: int | None
    members: list[Member] = []
    enumerators: dict[str, int] = {}


def read(binary: Path, files: Collection[str]) -> tuple[dict[str, Definition], dict[str, str]]:
    """The types that `files` define and the type of each variable, from one unit of DWARF 4."""
    with binary.open("rb") as stream:
        info = ELFFile(stream).get_dwarf_info()
        for unit in info.iter_CUs():
            table = info.line_program_for_CU(unit)
            assert table is not None
            folders = [b"", *table["include_directory"]]
            own = {
                number
                for number, file in enumerate(table["file_entry"], 1)
                if os.path.normpath(os.fsdecode(os.path.join(folders[file.dir_index], file.name)))
                in files
            }
            return _Reader(own).read(list(unit.get_top_DIE().iter_children()))
    return {}, {}


class _Reader:
    def __init__(self, own_files: set[int]) -> None:
        self.own_files = own_files
        self.names: dict[int, str] = {}
        self.definitions: dict[str, Definition] = {}

    def read(self, entries: list[DIE]) -> tuple[dict[str, Definition], dict[str, str]]:
        # Typedefs come first, so that they lend their names to the types without a tag.
        for die in entries:
            if die.tag == "DW_TAG_typedef":
                self.spell(_target(die), _name(die))
        variables = {
            _name(die): self.spell(_target(die), _name(die))
            for die in entries
            if die.tag == "DW_TAG_variable" and _name(die)
        }
        for die in entries:
            if die.tag in _KINDS and (label := _name(die) or _first_enumerator(die)):
                self.spell(die, label)
        return self.definitions, variables

    def spell(self, die: DIE | None, place: str) -> str:
        """`place` says where the type is used, and names it if nothing else does."""
        if die is None:
            return "void"
        if die.tag in _KINDS:
            if die.offset not in self.names:
                self.names[die.offset] = _name(die) or place
                self.define(die, self.names[die.offset])
            return f"{{{self.names[die.offset]}}}"
        if die.tag == "DW_TAG_base_type":
            kind = _ENCODINGS.get(_value(die, "encoding"), _name(die))
            return f"{kind}{8 * _value(die, 'byte_size')}"
        inner = self.spell(_target(die), _name(die) or place)
        if die.tag == "DW_TAG_pointer_type":
            return f"{inner}*"
        if die.tag == "DW_TAG_array_type":
            return inner + "".join(f"[{_length(axis)}]" for axis in die.iter_children())
        if die.tag == "DW_TAG_subroutine_type":
            parameters = (
                self.spell(_target(child), place) if _target(child) else "..."
                for child in die.iter_children()
                if _value(die, "prototyped")
            )
            return f"{inner}({', '.join(parameters)})"
        return inner

    def define(self, die: DIE, name: str) -> None:
        size = _value(die, "byte_size")
        if size is not None and _value(die, "decl_file") not in self.own_files:
            return
        definition = self.definitions[name] = Definition(_KINDS[str(die.tag)], size)
        for child in _children(die, "enumerator"):
            definition.enumerators[_name(child)] = _value(child, "const_value")
        for number, child in enumerate(_children(die, "member"), 1):
            label = _name(child) or f"#{number}"
            spelling = self.spell(_target(child), f"{name}.{label}")
            if width := _value(child, "bit_size"):
                spelling += f":{width}"
            definition.members.append(Member(label, _position(child), spelling))


def _value(die: DIE, attribute: str, default: Any = None) -> Any:
    found = die.attributes.get(f"DW_AT_{attribute}")
    return default if found is None else found.value


def _name(die: DIE) -> str:
    return os.fsdecode(_value(die, "name", b""))


def _target(die: DIE) -> DIE | None:
    return die.get_DIE_from_attribute("DW_AT_type") if "DW_AT_type" in die.attributes else None


def _children(die: DIE, tag: str) -> Iterator[DIE]:
    return (child for child in die.iter_children() if child.tag == f"DW_TAG_{tag}")


def _first_enumerator(die: DIE) -> str:
    return next((f"of {_name(child)}" for child in _children(die, "enumerator")), "")


def _length(axis: DIE) -> int | str:
    last = _value(axis, "upper_bound")
    return last + 1 if isinstance(last, int) else _value(axis, "count") or ""


def _position(member: DIE) -> int:
    """In bits from the start of the struct."""
    bit: int = 8 * _value(member, "data_member_location", 0) + _value(member, "data_bit_offset", 0)
    from_top = _value(member, "bit_offset")
    if from_top is not None:  # The older notation; the target is taken to be little-endian.
        bit += 8 * _value(member, "byte_size") - from_top - _value(member, "bit_size")
    return bit
