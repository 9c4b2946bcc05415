"""The networks' kernels that pool, resample, or reduce along an axis."""

import math

from numba import cuda, float32, int32, uint32

from upmass.kernels.library.rows import cached, divide, first_column, next_column, own_row
from upmass.kernels.vector import Array


@cuda.jit
def nn_pool(
    x: Array,
    out: Array,
    rows: int,
    columns: int,
    out_height: int,
    height: int,
    width: int,
    tall: int,
    wide: int,
    down: int,
    across: int,
    y_gap: int,
    x_gap: int,
    top: int,
    left: int,
    y_limit: int,
    x_limit: int,
    mode: int,
) -> None:
    """Max pooling (mode 0) or average pooling, which counts the padding up to the limits in mode 2."""
    row, column = own_row(), first_column()
    if row >= rows:
        return
    plane, out_y = divide(row, out_height)
    y_first = int32(out_y * down - top)
    while column < columns:
        x_first = int32(column * across - left)
        largest, total, count = float32(-math.inf), float32(0), float32(0)
        y = y_first
        while y < int32(y_first + tall):
            at = x_first
            while at < int32(x_first + wide):
                if (uint32(y) < uint32(height)) & (uint32(at) < uint32(width)):
                    value = cached(x, (plane * height + y) * width + at)
                    largest, total, count = max(largest, value), total + value, count + float32(1)
                elif (mode == 2) & (y < y_limit) & (at < x_limit):
                    count += float32(1)
                at = int32(at + x_gap)
            y = int32(y + y_gap)
        out[uint32(row * columns + column)] = total / count if mode else largest
        column = next_column(column)


@cuda.jit
def nn_take(
    x: Array, ys: Array, xs: Array, out: Array, rows: int, columns: int, height: int, width: int, uses_xs: int
) -> None:
    """Pick rows, and perhaps columns, by two tables: for nearest resizing, Gather and mirror padding."""
    row, column = own_row(), first_column()
    if row >= rows:
        return
    plane, y = divide(row, ys.size)
    start = uint32((plane * height + uint32(ys[y])) * width)
    while column < columns:
        picked = uint32(cached(xs, column)) if uses_xs else column
        out[uint32(row * columns + column)] = cached(x, start + picked)
        column = next_column(column)


@cuda.jit(device=True)
def between(x: Array, start: int, position: float) -> float:
    """The value at a fractional position after `start`. At a whole position no neighbour is read."""
    below = uint32(position)
    share = position - float32(below)
    value = cached(x, start + below)
    return value + (cached(x, start + below + 1) - value) * share if share > float32(0) else value


@cuda.jit
def nn_bilinear(
    x: Array, ys: Array, xs: Array, out: Array, rows: int, columns: int, height: int, width: int, uses_xs: int
) -> None:
    """As nn_take, but the tables hold fractional positions."""
    row, column = own_row(), first_column()
    if row >= rows:
        return
    plane, y = divide(row, ys.size)
    above = uint32(ys[y])
    share, start = ys[y] - float32(above), uint32((plane * height + above) * width)
    while column < columns:
        position, first = (cached(xs, column), start) if uses_xs else (float32(0), uint32(start + column))
        value = between(x, first, position)
        if share > float32(0):
            value += (between(x, first + width, position) - value) * share
        out[uint32(row * columns + column)] = value
        column = next_column(column)


@cuda.jit
def nn_sum(x: Array, out: Array, rows: int, columns: int, length: int, scale: float) -> None:
    """In each row of `length` values, sum those that lie `columns` apart."""
    row, column = own_row(), first_column()
    while row < rows and column < columns:
        total, at = float32(0), column
        while at < length:
            total += cached(x, row * length + at)
            at = uint32(at + columns)
        out[uint32(row * columns + column)] = total * scale
        column = next_column(column)


@cuda.jit
def nn_softmax(x: Array, out: Array, rows: int, columns: int, length: int) -> None:
    """Over the values of a row that lie `columns` apart."""
    row, column = own_row(), first_column()
    while row < rows and column < columns:
        first, end = uint32(row * length + column), uint32(row * length + length)
        largest, total, at = float32(-math.inf), float32(0), first
        while at < end:
            largest = max(largest, x[at])
            at = uint32(at + columns)
        at = first
        while at < end:
            out[at] = math.exp(x[at] - largest)
            total += out[at]
            at = uint32(at + columns)
        at = first
        while at < end:
            out[at] /= total
            at = uint32(at + columns)
        column = next_column(column)


@cuda.jit
def nn_argmax(x: Array, out: Array, rows: int, columns: int, length: int, last_wins: int) -> None:
    """Over the values of a row that lie `columns` apart. The index is written as a float32."""
    row, column = own_row(), first_column()
    while row < rows and column < columns:
        largest, best, index, at = float32(-math.inf), float32(0), float32(0), column
        while at < length:
            value = cached(x, row * length + at)
            if (value > largest) | ((value == largest) & (last_wins != 0)):
                largest, best = value, index
            index, at = index + float32(1), uint32(at + columns)
        out[uint32(row * columns + column)] = best
        column = next_column(column)
