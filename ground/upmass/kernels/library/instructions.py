"""PTX instructions that numba has no function for. Leave out their first parameter, which numba supplies."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

_WORD = ir.IntType(32)
_ADDRESS = ir.IntType(64)


@intrinsic
def permute(typing: Any, low: Any, high: Any, selector: Any) -> Any:
    """Make a word from any four bytes of two words.

    Each hexadecimal digit of `selector` chooses the byte in its own position: 0 to 3 are the bytes of `low`,
    and 4 to 7 those of `high`. Adding 8 to a digit gives 0xFF if that byte's top bit is set, and else 0.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(_WORD, [_WORD] * 3)
        return builder.asm(kind, "prmt.b32 $0,$1,$2,$3;", "=r,r,r,r", args, side_effect=False)

    return types.uint32(types.uint32, types.uint32, types.uint32), generate


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start to bring an element of a C-contiguous array into the L2 cache, without waiting for it."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]])
        kind, address = ir.FunctionType(ir.VoidType(), [_ADDRESS]), builder.ptrtoint(pointer, _ADDRESS)
        builder.asm(kind, "prefetch.L2 [$0];", "l", [address], side_effect=True)
        return context.get_dummy_value()

    return types.void(array, types.int64), generate
