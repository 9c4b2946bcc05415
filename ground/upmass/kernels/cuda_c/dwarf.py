"""Reads the DWARF debug data in PTX, which is the compiler's own account of every type and its layout.

The usual DWARF libraries read only ELF files. In PTX the data is text, with a few numbers on each line.
"""

import re
from dataclasses import dataclass, field
from enum import IntEnum
from io import BytesIO
from typing import Any


class DwarfTag(IntEnum):
    ARRAY = 0x01
    CLASS = 0x02
    ENUM = 0x04
    PARAMETER = 0x05
    MEMBER = 0x0D
    POINTER = 0x0F
    REFERENCE = 0x10
    STRUCT = 0x13
    TYPEDEF = 0x16
    UNION = 0x17
    AXIS = 0x21
    BASE_TYPE = 0x24
    CONST = 0x26
    FUNCTION = 0x2E
    VOLATILE = 0x35
    RESTRICT = 0x37


class Attribute(IntEnum):
    NAME = 0x03
    BYTE_SIZE = 0x0B
    BIT_SIZE = 0x0D
    VALUE = 0x1C
    COUNT = 0x37
    MEMBER_LOCATION = 0x38
    LINE = 0x3B
    ENCODING = 0x3E
    TYPE = 0x49
    SYMBOL = 0x2007


# An attribute's form says how its value is stored: in so many bytes, or as a block after its length.
_NUMBER_BYTES = {0x01: 8, 0x05: 2, 0x06: 4, 0x07: 8, 0x0B: 1, 0x0C: 1, 0x0E: 4, 0x10: 4, 0x13: 4}
_LENGTH_BYTES = {0x03: 2, 0x04: 4, 0x0A: 1}
_STRING, _SIGNED = 0x08, 0x0D
_HEADER_BYTES = 11


@dataclass
class DwarfNode:
    """One entry of the debug data: a function, a parameter, a type or a member."""

    tag: int
    attributes: dict[int, Any]
    children: list["DwarfNode"] = field(default_factory=list)

    @property
    def name(self) -> str:
        return str(self.attributes.get(Attribute.NAME, ""))

    @property
    def size(self) -> int:
        return int(self.attributes.get(Attribute.BYTE_SIZE, 0))

    @property
    def offset(self) -> int:
        """Where a member starts. It is stored as an instruction to add that number."""
        return _leb128(BytesIO(self.attributes.get(Attribute.MEMBER_LOCATION, b"")[1:]))

    @property
    def type(self) -> "DwarfNode":
        """The type that it has, holds or points to, with typedefs and qualifiers removed."""
        found: DwarfNode = self.attributes.get(Attribute.TYPE, _VOID)
        return (
            found.type
            if found.tag in (DwarfTag.TYPEDEF, DwarfTag.CONST, DwarfTag.VOLATILE, DwarfTag.RESTRICT)
            else found
        )

    def children_tagged(self, tag: DwarfTag) -> list["DwarfNode"]:
        return [child for child in self.children if child.tag == tag]


_VOID = DwarfNode(0, {})


def functions(ptx: str) -> dict[str, DwarfNode]:
    """Return the functions of PTX that was compiled with -G, by their symbols."""
    return {
        node.attributes.get(Attribute.SYMBOL, node.name): node
        for node in _nodes(ptx)
        if node.tag == DwarfTag.FUNCTION
    }


def _nodes(ptx: str) -> list[DwarfNode]:
    abbreviations, data = _abbreviations(_section(ptx, "abbrev")), _section(ptx, "info")
    data.seek(_HEADER_BYTES)
    nodes: dict[int, DwarfNode] = {}
    parents = [DwarfNode(0, {})]
    while parents:
        start = data.tell()
        if code := _leb128(data):
            tag, has_children, forms = abbreviations[code]
            node = nodes[start] = DwarfNode(tag, {name: _value(data, form) for name, form in forms})
            parents[-1].children.append(node)
            parents += [node] * has_children
        else:
            parents.pop()
    for node in nodes.values():
        if Attribute.TYPE in node.attributes:
            node.attributes[Attribute.TYPE] = nodes[node.attributes[Attribute.TYPE]]
    return list(nodes.values())


def _section(ptx: str, name: str) -> BytesIO:
    """The bytes of a section. Addresses are labels in PTX, and are read as 0."""
    text = ptx.partition(f".section\t.debug_{name}")[2].partition("}")[0]
    return BytesIO(
        b"".join(
            (int(item) if item.isdigit() else 0).to_bytes(int(bits) // 8, "little")
            for bits, items in re.findall(r"\.b(\d+) (\S+)", text)
            for item in items.split(",")
        )
    )


def _abbreviations(data: BytesIO) -> dict[int, tuple[int, int, list[tuple[int, int]]]]:
    """For each code: a tag, whether children follow, and the name and form of each attribute."""
    found = {}
    while code := _leb128(data):
        tag, has_children = _leb128(data), _leb128(data)
        found[code] = tag, has_children, list(iter(lambda: (_leb128(data), _leb128(data)), (0, 0)))
    return found


def _value(data: BytesIO, form: int) -> int | str | bytes:
    if form == _STRING:
        return b"".join(iter(lambda: data.read(1).strip(b"\0"), b"")).decode(errors="replace")
    if form in _NUMBER_BYTES:
        return int.from_bytes(data.read(_NUMBER_BYTES[form]), "little")
    if form in _LENGTH_BYTES:
        return data.read(int.from_bytes(data.read(_LENGTH_BYTES[form]), "little"))
    return _leb128(data, is_signed=form == _SIGNED)


def _leb128(data: BytesIO, is_signed: bool = False) -> int:
    """Read a number that has seven bits in each byte, the lowest first. The end of the data gives 0."""
    byte = int.from_bytes(data.read(1))
    if byte >= 0x80:
        return byte - 0x80 + (_leb128(data, is_signed) << 7)
    return byte - 0x80 if is_signed and byte >= 0x40 else byte
