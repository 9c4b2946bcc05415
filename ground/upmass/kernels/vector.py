"""Loads and stores of up to 16 bytes in one instruction, for numba kernels.

`start` counts elements from the beginning of a C-contiguous array, whatever its dimensions. An access
must lie inside the array, and its address must be a multiple of its size: ask `is_aligned` first.
A GPU checks neither; in rehearsal, and on numba's CPU target, both are checked.

Call these functions inside a kernel, and leave out their first parameter, `typing`, which numba supplies.
"""

from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.errors import RequireLiteralValue, TypingError
from numba.core.imputils import impl_ret_borrowed
from numba.extending import intrinsic

__all__ = ["first_aligned", "is_aligned", "load", "load_words", "read_only", "store", "store_words"]

Array: TypeAlias = Any  # a device array, inside a kernel

_WORD = ir.IntType(32)
_INDEX = ir.IntType(64)


@intrinsic(prefer_literal=True)
def is_aligned(typing: Any, array: Any, start: Any, count: Any) -> Any:
    """Test whether an address suits a vector access.

    Args:
        array: A C-contiguous array of integers or floats.
        start: The index of the first element.
        count: The number of elements, as a constant. They must total 1, 2, 4, 8 or 16 bytes.

    Returns:
        True if the address of element `start` is a multiple of the access's size.
    """
    size = _access_bytes(_element(array, start), _constant(count))

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _is_multiple(builder, _address(context, builder, signature, args), size)

    return types.boolean(array, types.int64, count), generate


@intrinsic
def first_aligned(typing: Any, array: Any) -> Any:
    """Find where an array's aligned part begins.

    Args:
        array: A C-contiguous array of integers or floats.

    Returns:
        The index of the first element at a multiple of 16 bytes, or the array's size if there is none.
    """
    item_bytes = _element(array, types.int64).bitwidth // 8

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        fields = context.make_array(array)(context, builder, args[0])
        gap = builder.and_(builder.neg(builder.ptrtoint(fields.data, _INDEX)), _INDEX(15))
        first = builder.udiv(gap, _INDEX(item_bytes))
        return builder.select(builder.icmp_signed("<", first, fields.nitems), first, fields.nitems)

    return types.int64(array), generate


@intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, start: Any, count: Any) -> Any:
    """Read several elements with one instruction.

    Args:
        array: A C-contiguous array of integers or floats.
        start: The index of the first element.
        count: The number of elements, as a constant. They must total 1, 2, 4, 8 or 16 bytes.

    Returns:
        A tuple of `count` elements.

    Raises:
        IndexError: The access is misaligned or out of bounds. A GPU does not check this.
    """
    return _loader(array, count, _element(array, start))


@intrinsic(prefer_literal=True)
def load_words(typing: Any, array: Any, start: Any, count: Any) -> Any:
    """Read an array's bytes as uint32 words with one instruction, under the same rules as `load`.

    Args:
        array: A C-contiguous array of integers or floats.
        start: The index of the first element, counted in elements and not in words.
        count: The number of words, as a constant: 1, 2 or 4.

    Returns:
        A tuple of `count` words. The first element is in the lowest bits of the first word.
    """
    _element(array, start)
    return _loader(array, count, types.uint32)


@intrinsic
def store(typing: Any, array: Any, start: Any, values: Any) -> Any:
    """Write several elements with one instruction.

    Args:
        array: A writable C-contiguous array of integers or floats.
        start: The index of the first element.
        values: A tuple of numbers, which are cast to the array's type and must total 1, 2, 4, 8 or 16 bytes.

    Raises:
        IndexError: The access is misaligned or out of bounds. A GPU does not check this.
    """
    return _storer(array, values, _element(array, start))


@intrinsic
def store_words(typing: Any, array: Any, start: Any, words: Any) -> Any:
    """Write uint32 words with one instruction, under the same rules as `store`.

    Args:
        array: A writable C-contiguous array of integers or floats.
        start: The index of the first element, counted in elements and not in words.
        words: A tuple of 1, 2 or 4 words, laid out as `load_words` returns them.
    """
    _element(array, start)
    return _storer(array, words, types.uint32)


@intrinsic
def read_only(typing: Any, array: Any) -> Any:
    """Promise that nothing writes to an array while the kernel runs.

    `load` and `load_words` then use the texture cache. Maxwell caches other loads only in L2, so this helps
    wherever neighbouring threads read the same bytes, as in tables and the borders of stencils.

    Args:
        array: A C-contiguous array of integers or floats.

    Returns:
        The same array, marked as read-only.
    """
    _element(array, types.int64)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return impl_ret_borrowed(context, builder, signature.return_type, args[0])

    return array.copy(readonly=True)(array), generate


def _loader(array: Any, count: Any, item: Any) -> Any:
    length = _constant(count)
    size = _access_bytes(item, length)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        item_type = context.get_value_type(item)
        pointer = _checked_address(context, builder, signature, args, size)
        lane, per_lane = _lane(item_type, item.bitwidth, size)
        vector_type = ir.VectorType(lane, length // per_lane)
        vector = builder.load(builder.bitcast(pointer, vector_type.as_pointer()), align=size)
        if not array.mutable:
            vector.set_metadata("invariant.load", builder.module.add_metadata([]))
        values = []
        for position in range(length):
            value = builder.extract_element(vector, _WORD(position // per_lane))
            if per_lane > 1:
                value = builder.lshr(value, lane(position % per_lane * item.bitwidth))
                value = builder.trunc(value, item_type)
            values.append(value)
        return context.make_tuple(builder, signature.return_type, values)

    return types.UniTuple(item, length)(array, types.int64, count), generate


def _storer(array: Any, values: Any, item: Any) -> Any:
    if not isinstance(values, types.BaseTuple) or not all(isinstance(v, types.Number) for v in values):
        raise TypingError(f"a vector store takes a tuple of numbers, not {values}")
    if not array.mutable:
        raise TypingError("a vector store cannot write to a read-only array")
    size = _access_bytes(item, len(values))

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _checked_address(context, builder, signature, args, size)
        lane, per_lane = _lane(context.get_value_type(item), item.bitwidth, size)
        vector = ir.VectorType(lane, len(values) // per_lane)(None)
        for position, value in enumerate(cgutils.unpack_tuple(builder, args[2])):
            value = context.cast(builder, value, values[position], item)
            slot = _WORD(position // per_lane)
            if per_lane > 1:
                value = builder.shl(builder.zext(value, lane), lane(position % per_lane * item.bitwidth))
                value = builder.or_(value, builder.extract_element(vector, slot))
            vector = builder.insert_element(vector, value, slot)
        builder.store(vector, builder.bitcast(pointer, vector.type.as_pointer()), align=size)
        return context.get_dummy_value()

    return types.void(array, types.int64, values), generate


def _lane(item_type: Any, bits: int, size: int) -> tuple[Any, int]:
    """Return a vector lane's type and its number of items. PTX has four lanes, so small items share one."""
    if bits >= 32:
        return item_type, 1
    lane_bits = min(32, 8 * size)
    return ir.IntType(lane_bits), lane_bits // bits


def _element(array: Any, start: Any) -> Any:
    if not isinstance(array, types.Array) or array.layout != "C":
        raise TypingError(f"a vector access needs a contiguous array, such as float32[::1], not {array}")
    if not isinstance(array.dtype, types.Integer | types.Float):
        raise TypingError(f"a vector access needs an array of integers or floats, not of {array.dtype}")
    if not isinstance(start, types.Integer):
        raise TypingError(f"a vector access starts at one integer that counts elements, not at {start}")
    return array.dtype


def _constant(count: Any) -> int:
    if not isinstance(count, types.IntegerLiteral):
        raise RequireLiteralValue("the count of a vector access must be a constant, such as 4")
    return int(count.literal_value)


def _access_bytes(item: Any, count: int) -> int:
    size: int = item.bitwidth // 8 * count
    if size not in (1, 2, 4, 8, 16):
        raise TypingError(f"a vector access moves 1, 2, 4, 8 or 16 bytes; {count} x {item} is {size}")
    return size


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.gep(context.make_array(signature.args[0])(context, builder, args[0]).data, [args[1]])


def _is_multiple(builder: Any, pointer: Any, size: int) -> Any:
    remainder = builder.and_(builder.ptrtoint(pointer, _INDEX), _INDEX(size - 1))
    return builder.icmp_unsigned("==", remainder, _INDEX(0))


def _checked_address(context: Any, builder: Any, signature: Any, args: Any, size: int) -> Any:
    pointer = _address(context, builder, signature, args)
    checker = getattr(context, "upmass_checker", None)  # the compiler sets this for a checked build
    if builder.module.triple.startswith("nvptx") and not checker:
        return pointer

    def refuse(condition: Any, message: str, allowable: bool) -> None:
        if checker:
            checker.vector_access(builder, condition, message, allowable)
            return
        with cgutils.if_unlikely(builder, condition):
            context.call_conv.return_user_exc(builder, IndexError, (message,))

    array_type, start = signature.args[0], args[1]
    elements = context.make_array(array_type)(context, builder, args[0]).nitems
    last_start = builder.sub(elements, _INDEX(-(-8 * size // array_type.dtype.bitwidth)))
    outside = builder.or_(
        builder.icmp_signed("<", start, _INDEX(0)), builder.icmp_signed(">", start, last_start)
    )
    refuse(outside, f"a vector access of {size} bytes is out of bounds", signature.return_type != types.void)
    refuse(
        builder.not_(_is_multiple(builder, pointer, size)),
        f"a vector access of {size} bytes is misaligned: check is_aligned first",
        False,
    )
    return pointer
