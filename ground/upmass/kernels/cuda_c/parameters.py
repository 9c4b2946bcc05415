"""A kernel's parameters as the compiler lays them out, and whether a signature fits them."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from upmass.core.errors import InputError
from upmass.kernels.cuda_c.dwarf import Attribute, DwarfNode, DwarfTag
from upmass.kernels.signatures import HALF, ITEM_BYTES, MAX_MEMBERS, POINTER, TUPLE, Argument, tuple_of

MAX_BYTES = 4096

# DWARF's encodings of numbers. The others are unsigned.
_ENCODINGS = {4: "float", 5: "int", 6: "int"}
_VECTOR = re.compile(r"(u?(char|short|int|long|longlong)|float|double)[1-4]|__half2?")
_COMPLEX_VECTOR = re.compile(r"float2|double2")
# The mangled names of thrust::complex and std::complex.
_COMPLEX_CLASS = re.compile(r"_ZN(6thrust|4cuda3std)\w*7complexI[fd]EE")
_TAKE_A_POINTER = "Let the kernel take a pointer to it, and pass its bytes as a device array."


class CType(NamedTuple):
    """The type of a parameter or a member.

    Attributes:
        choices: The types that a signature may give it. The first is the default.
        members: For a struct, a vector or an array, the types in it.
    """

    choices: list[Argument]
    members: Sequence["CType"] = ()

    @property
    def default(self) -> Argument:
        return self.choices[0]

    def fit(self, given: Argument) -> Argument | None:
        """Return the given type with the compiler's offsets, or None if it does not fit."""
        if given.ndim != TUPLE:
            return given if given in self.choices else None
        if self.default.ndim != TUPLE or len(given.members) != len(self.members):
            return None
        members = list(filter(None, map(CType.fit, self.members, given.members)))
        return tuple_of(members, self.default.offsets) if len(members) == len(self.members) else None


def of_kernel(kernel: DwarfNode, sizes: list[int]) -> list[CType]:
    """Return the types of a kernel's parameters. `sizes` has the bytes of each in the PTX that will fly.

    Raises:
        InputError: A launch could not pass them.
    """
    if sum(size + -size % 8 for size in sizes) > MAX_BYTES:
        message = f"its parameters take more than {MAX_BYTES:,} bytes, which is the board's limit"
        raise InputError(message, "Let the kernel take a pointer to the largest, and pass a device array.")
    types = []
    for number, parameter in enumerate(kernel.children_tagged(DwarfTag.PARAMETER), 1):
        try:
            types.append(_by_value(parameter.type))
            if len(types[-1].default.leaves()) > MAX_MEMBERS:
                raise InputError(f"holds more than {MAX_MEMBERS:,} values", _TAKE_A_POINTER)
        except InputError as error:
            raise InputError(f"its parameter {number} {error.message}", error.hint) from None
    if sizes and not types:
        message = "a macro defines it as an overload, so the compiler does not report its parameters"
        raise InputError(message, "Give each of these kernels a name of its own.")
    if [each.default.size for each in types] != sizes:
        raise InputError("the layout of a struct that it takes by value cannot be read", _TAKE_A_POINTER)
    return types


def fit(given: tuple[Argument, ...] | None, types: list[CType]) -> tuple[Argument, ...]:
    """Return the given signature with the compiler's layout, or the default signature if none is given.

    Raises:
        InputError: The signature does not fit.
    """
    if given is None:
        return tuple(each.default for each in types)
    fitted = list(map(CType.fit, types, given))
    if len(given) != len(types):
        message = f"it takes {len(types)} arguments, and its signature has {len(given)}"
    elif None in fitted:
        index = fitted.index(None)
        message = f"its parameter {index + 1} is {types[index].default}, and its signature has {given[index]}"
    else:
        return tuple(filter(None, fitted))
    raise InputError(message, f'The types that fit it are "{default_signature(types)}".')


def as_a_launch_sees(argument: Argument) -> str:
    """Describe a type without the width or sign of its numbers, since Python's numbers have neither."""
    if argument.ndim == TUPLE:
        return f"({', '.join(map(as_a_launch_sees, argument.members))})"
    return str(argument) if argument.ndim else re.sub(r"^u|\d+$", "", argument.dtype)


def default_signature(types: list[CType]) -> str:
    return ", ".join(str(each.default) for each in types)


def _by_value(node: DwarfNode) -> CType:
    if node.tag in (DwarfTag.POINTER, DwarfTag.REFERENCE):
        return CType([Argument(dtype, POINTER) for dtype in _pointed_to(node.type)])
    if node.tag == DwarfTag.ARRAY:
        return _array(node)
    if node.name == "__half":
        return CType([Argument(HALF, 0)])
    if node.name == "__half2":
        return _aggregate([(offset, CType([Argument(HALF, 0)])) for offset in (0, 2)], 4)
    if node.tag in (DwarfTag.STRUCT, DwarfTag.CLASS, DwarfTag.UNION):
        struct = _aggregate(list(_members(node, 0)), node.size)
        struct.choices.extend(Argument(dtype, 0) for dtype in _as_complex(node))
        return struct
    if node.tag == DwarfTag.ENUM and _has_top_bit(node):
        return CType([Argument(dtype, 0) for dtype in reversed(_numbers(node))])
    if dtypes := _numbers(node):
        return CType([Argument(dtype, 0) for dtype in dtypes])
    raise InputError(f"has the type {node.name}, which a launch cannot pass", _TAKE_A_POINTER)


def _has_top_bit(enum: DwarfNode) -> bool:
    """Whether a value is too large for a signed type. The debug data does not name an enum's own type."""
    return any(each.attributes[Attribute.VALUE] >= 1 << 8 * enum.size - 1 for each in enum.children)


def _aggregate(members: list[tuple[int, CType]], size: int) -> CType:
    types = [member for _, member in members]
    offsets = [*(offset for offset, _ in members), size]
    return CType([tuple_of((each.default for each in types), offsets)], types)


def _array(node: DwarfNode) -> CType:
    item = _by_value(node.type)
    for axis in reversed(node.children_tagged(DwarfTag.AXIS)):
        count, size = axis.attributes.get(Attribute.COUNT, 0), item.default.size
        item = _aggregate([(index * size, item) for index in range(count)], count * size)
    return item


def _members(struct: DwarfNode, start: int) -> Iterator[tuple[int, CType]]:
    """Yield each member after its offset. Of a union, only the first is given, as in C's initializers."""
    members = struct.children_tagged(DwarfTag.MEMBER)
    for member in members[:1] if struct.tag == DwarfTag.UNION else members:
        if Attribute.BIT_SIZE in member.attributes:
            raise InputError(f"has the bit field {member.name}, which a launch cannot fill", _TAKE_A_POINTER)
        if member.name == "__vptr":
            fix = "Pass its members, and construct it in the kernel."
            raise InputError("has virtual functions or bases, which CUDA does not allow there", fix)
        # The members of a base class, or of an anonymous struct or union, count as this struct's own.
        # So do the two parts of a thrust::complex, which it keeps in an inner struct.
        is_parts = _as_complex(struct) and member.type.children
        if not member.name or member.name.startswith("__b_") or is_parts:
            yield from _members(member.type, start + member.offset)
        else:
            yield start + member.offset, _by_value(member.type)


def _numbers(node: DwarfNode) -> list[str]:
    """The dtypes that suit a number or an enum, the default first. Other types have none."""
    if node.name == "bool":
        return ["bool"]
    if node.tag == DwarfTag.ENUM:
        kinds = ["int", "uint"]
    elif node.tag != DwarfTag.BASE_TYPE:
        kinds = []
    elif node.name == "char":
        kinds = ["uint", "int"]
    else:
        kinds = [_ENCODINGS.get(node.attributes[Attribute.ENCODING], "uint")]
    return [dtype for kind in kinds if (dtype := f"{kind}{8 * node.size}") in ITEM_BYTES]


def _as_complex(node: DwarfNode) -> list[str]:
    is_complex = _COMPLEX_VECTOR.fullmatch(node.name) or _COMPLEX_CLASS.fullmatch(node.name)
    return [f"complex{8 * node.size}"] if is_complex else []


def _pointed_to(node: DwarfNode) -> list[str]:
    """The dtypes of the arrays that a pointer to this type may take, the default first."""
    if node.tag == DwarfTag.POINTER:
        return ["uint64"]
    if node.tag == DwarfTag.ARRAY:
        return _pointed_to(node.type)
    if _VECTOR.fullmatch(node.name) and node.children:
        return [*_pointed_to(node.children_tagged(DwarfTag.MEMBER)[0].type), *_as_complex(node)]
    if node.name == "char":
        # Either kind of byte will do. Jobs with no signature have always passed int8.
        return ["int8", "uint8"]
    return _numbers(node) or [*_as_complex(node), "uint8", *ITEM_BYTES]
