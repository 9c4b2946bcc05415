"""Packs a Python tuple for a kernel that takes a struct, a vector or a tuple.

The header gives such an argument as [layout, -2]. A layout is [size in bytes, members], and each member is
[offset, dtype, dimensions]: like an argument, so it may have a layout in place of its dtype.
A complex number may stand for a pair of floats, such as a cuComplex, and None for a null pointer.
"""

from struct import pack
from typing import Any, Callable, List, Sequence

from upmass_onboard.arrays import pack_scalar


def distance(kinds: Any, layout: Sequence[Any], member_distance: Callable[[Any, List[Any]], int]) -> int:
    """Return the cost of converting a tuple's members to a layout's, or -1 if they cannot be converted."""
    kinds = [float, float] if kinds is complex else kinds
    if not isinstance(kinds, list) or len(kinds) != len(layout[1]):
        return -1
    distances = [
        0 if kind is type(None) and member[2] == -1 else member_distance(kind, member[1:])
        for kind, member in zip(kinds, layout[1])
    ]
    return -1 if -1 in distances else sum(distances)


def packed(values: Any, layout: Sequence[Any]) -> bytes:
    values = (values.real, values.imag) if isinstance(values, complex) else values
    data = bytearray(layout[0])
    for value, (offset, dtype, ndim) in zip(values, layout[1]):
        if ndim == -2:
            part = packed(value, dtype)
        elif ndim == -1:
            part = pack("Q", 0 if value is None else value.pointer)
        else:
            part = value._packed if ndim else pack_scalar(value, dtype)
        data[offset : offset + len(part)] = part
    return bytes(data)
