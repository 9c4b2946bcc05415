"""Lets compiled Python reach the shared records, and call functions, by address."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from upmass.emulator.runtime import state

Record = Any
"""One of the records in `state`, with its fields as attributes."""

F = TypeVar("F", bound=Callable[..., Any])
_WORD = numba.int64


def compiled(function: F) -> F:
    """Make a function that only other compiled functions call."""
    return cast(F, numba.njit(function, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True))


def _table_of(dtype: np.dtype[Any]) -> Callable[[int, int], Record]:
    record = numba.from_dtype(dtype)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        table, index = arguments
        address = builder.add(table, builder.mul(index, index.type(dtype.itemsize)))
        return builder.inttoptr(address, context.get_value_type(record))

    def item(context: Any, table: Any, index: Any) -> Any:
        return record(_WORD, _WORD), generate

    return cast(Callable[[int, int], Record], intrinsic(item))


# Each takes the address of a table and an index.
launch_at = _table_of(state.LAUNCH)
thread_at = _table_of(state.THREAD)
region_at = _table_of(state.REGION)
block_at = _table_of(state.BLOCK)
word_at = _table_of(np.dtype([("value", np.int64)]))
byte_at = _table_of(np.dtype([("value", np.uint8)]))


def _address_of(context: Any, record: Any) -> Any:
    return _WORD(record), lambda _, builder, __, arguments: builder.ptrtoint(arguments[0], ir.IntType(64))


def _call(context: Any, function: Any, first: Any, second: Any, third: Any, fourth: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.IntType(64), [ir.IntType(64)] * 4)
        return builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), arguments[1:])

    return _WORD(*[_WORD] * 5), generate


address_of: Callable[[Record], int] = intrinsic(_address_of)
call: Callable[[int, int, int, int, int], int] = intrinsic(_call)
