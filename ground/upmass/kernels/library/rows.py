"""How the networks' kernels share out their work, which `upmass_onboard.nn_plan.launcher` sets up.

The work is a table of rows and columns. A thread has one row, so whatever needs a division is done once, and
strides over that row's columns. Indices are uint32: a Maxwell takes several instructions for 64-bit ones.
"""

from numba import cuda, uint32

from upmass.kernels.vector import Array, load, read_only


@cuda.jit(device=True)
def own_row() -> int:
    return uint32(cuda.blockIdx.x * cuda.blockDim.y + cuda.threadIdx.y)


@cuda.jit(device=True)
def first_column() -> int:
    return uint32(cuda.blockIdx.y * cuda.blockDim.x + cuda.threadIdx.x)


@cuda.jit(device=True)
def next_column(column: int) -> int:
    return uint32(column + cuda.gridDim.y * cuda.blockDim.x)


@cuda.jit(device=True)
def divide(number: int, by: int) -> tuple[int, int]:
    """The quotient and the remainder."""
    quotient = uint32(uint32(number) // uint32(by))
    return quotient, uint32(number - quotient * by)


@cuda.jit(device=True)
def cached(array: Array, index: int) -> float:
    """One element, read through the texture cache."""
    return load(read_only(array), uint32(index), 1)[0]


@cuda.jit(device=True)
def row_offsets(axes: Array, row: int) -> tuple[int, int]:
    """Where a row starts in two strided arrays. `axes` has a length and two strides for each, inner first."""
    first = second = at = uint32(0)
    while True:
        row, index = divide(row, cached(axes, at))
        first, second = (
            uint32(first + index * cached(axes, at + 1)),
            uint32(second + index * cached(axes, at + 2)),
        )
        if row == 0:
            return first, second
        at = uint32(at + 3)
