"""The networks' kernels that work element by element."""

import math

from numba import cuda, float32, int32, int64, uint32

from upmass.kernels.library.formulas import Curve, Operation
from upmass.kernels.library.rows import cached, first_column, next_column, own_row, row_offsets
from upmass.kernels.vector import Array


@cuda.jit
def nn_map(
    a: Array,
    b: Array,
    axes: Array,
    out: Array,
    rows: int,
    columns: int,
    a_step: int,
    b_step: int,
    operation: int,
    curve: int,
    gated: int,
    scale: float,
    shift: float,
    slope: float,
    low: float,
    high: float,
) -> None:
    """An operation with broadcasting, and the activation after it, in one pass. `out` may be `a`."""
    row, column = own_row(), first_column()
    if row >= rows:
        return
    a_start, b_start = row_offsets(axes, row)
    while column < columns:
        x = a[uint32(a_start + column * a_step)]
        if operation != 0:
            other = cached(b, b_start + column * b_step)
            if operation == Operation.Add:
                x += other
            elif operation == Operation.Sub:
                x -= other
            elif operation == Operation.Mul:
                x *= other
            else:
                x /= other
        y = x * scale + shift
        if curve == Curve.Sigmoid:
            y = float32(1) / (float32(1) + math.exp(-y))
        elif curve == Curve.Tanh:
            y = math.tanh(y)
        # Comparisons, not min and max, so that a NaN stays one.
        y = y * slope if y < float32(0) else y
        y = low if y < low else y
        y = high if y > high else y
        out[uint32(row * columns + column)] = x * y if gated else y
        column = next_column(column)


@cuda.jit
def nn_copy(
    source: Array,
    axes: Array,
    out: Array,
    rows: int,
    columns: int,
    source_start: int,
    source_step: int,
    out_start: int,
    out_step: int,
) -> None:
    """A copy between two strided views: a transpose, a slice, or one part of a concatenation."""
    row, column = own_row(), first_column()
    if row >= rows:
        return
    source_row, out_row = row_offsets(axes, row)
    while column < columns:
        value = cached(source, source_start + source_row + column * source_step)
        out[uint32(out_start + out_row + column * out_step)] = value
        column = next_column(column)


@cuda.jit
def nn_decode(codes: Array, steps: Array, out: Array, rows: int, columns: int) -> None:
    """Add code times step to each weight. The codes 0, 1, 2, 3, 4 stand for 0, -1, 1, -2, 2."""
    row, column = own_row(), first_column()
    while row < rows and column < columns:
        at = uint32(row * columns + column)
        code = int32(codes[at])
        out[at] += float32(int32((code >> 1) ^ -(code & 1))) * steps[row]
        column = next_column(column)


@cuda.jit
def nn_integers(values: Array, out: Array, rows: int, columns: int) -> None:
    """Write class numbers, which are float32 inside a network, as the two halves of an int64 each."""
    row, column = own_row(), first_column()
    words = out.view(int32)
    while row < rows and column < columns:
        value = int64(values[column])
        words[uint32(2 * column)], words[uint32(2 * column + 1)] = int32(value), int32(value >> 32)
        column = next_column(column)
