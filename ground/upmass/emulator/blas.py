"""cuBLAS, through numpy. Each routine returns its multiply-adds, and the bytes that it reads and writes.

A matrix or a vector is given as [address, rows, columns, row step, column step, bytes of an element], with
the steps in elements. So the caller transposes one by exchanging its steps, and a vector is one column.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from upmass.emulator.errors import JobFault
from upmass.emulator.memory import Bytes, Memory

Matrix = list[int]
Work = tuple[float, int]

_REDUCTIONS: dict[str, Callable[..., Any]] = {
    "dot": lambda x, y: (x * y).sum(),
    "nrm2": lambda x: np.linalg.norm(x.astype(np.float64)),
    "asum": lambda x: np.abs(x).sum(),
    "amax": lambda x: np.abs(x).argmax() + 1 if x.size else 0,
    "amin": lambda x: np.abs(x).argmin() + 1 if x.size else 0,
}


def gemm(memory: Memory, a: Matrix, b: Matrix, c: Matrix, alpha: float, beta: float) -> Work:
    """c = alpha a b + beta c. With beta 0, cuBLAS does not read c."""
    (left, left_shadow), (right, right_shadow), (out, shadow) = (_matrix(memory, *each) for each in (a, b, c))
    product = alpha * (left @ right)
    out[:] = product + beta * out if beta else product
    origin = np.uint8(
        memory.origin_of_inputs("cuBLAS", left_shadow, right_shadow, shadow[: len(shadow) * bool(beta)])
    )
    if origin:
        undefined = (
            left_shadow.any((1, 2)).reshape(-1, 1) | right_shadow.any((0, 2)) | shadow.any(2) & bool(beta)
        )
        shadow[:] = origin * undefined[:, :, None]
    else:
        shadow[:] = origin
    return out.size * len(right), left.nbytes + right.nbytes + out.nbytes


def add(memory: Memory, a: Matrix, b: Matrix, c: Matrix, alpha: float, beta: float) -> Work:
    """c = alpha a + beta b, which is geam, axpy, scal and copy. A matrix whose factor is 0 is not read."""
    terms = [(factor, *_matrix(memory, *each)) for factor, each in ((alpha, a), (beta, b)) if factor]
    out, shadow = _matrix(memory, *c)
    origin = np.uint8(memory.origin_of_inputs("cuBLAS", *(each for _, _, each in terms)))
    undefined = origin and np.any([each.any(2, keepdims=True) for _, _, each in terms], 0)
    out[:] = sum(factor * values for factor, values, _ in terms)
    shadow[:] = origin * undefined
    return out.size * len(terms), out.nbytes * (len(terms) + 1)


def reduce(memory: Memory, name: str, vectors: list[Matrix], address: int) -> Work:
    """Write one number at `address`: a sum in the vectors' type, or a position from 1 as an int."""
    values, shadows = zip(*(_matrix(memory, *each) for each in vectors), strict=True)
    answer = np.array([_REDUCTIONS[name](*values)], np.int32 if name in ("amax", "amin") else values[0].dtype)
    result = memory.view(address, answer.nbytes, f"the result of {name}")
    result.data[:], result.shadow[:] = answer.view(np.uint8), memory.origin_of_inputs("cuBLAS", *shadows)
    return values[0].size, sum(each.nbytes for each in values)


ROUTINES: dict[str, Callable[..., Work]] = {"gemm": gemm, "add": add, "reduce": reduce}


def _matrix(
    memory: Memory, address: int, rows: int, columns: int, down: int, across: int, item: int
) -> tuple[NDArray[Any], Bytes]:
    """A matrix, and the shadows of its elements."""
    # The elements must not overlap, so one of the two strides must be at least a whole column or row long.
    if min(rows, columns) < 0 or min(down, across) < 1 or (across < rows * down and down < columns * across):
        raise JobFault(f"a matrix of {rows} x {columns} with a leading dimension of {max(down, across)}")
    size = ((rows - 1) * down + (columns - 1) * across + 1) * item if rows and columns else 0
    whole, strides = memory.view(address, size, "a matrix"), (item * down, item * across)
    return (
        np.ndarray((rows, columns), f"f{item}", whole.data, 0, strides),
        np.ndarray((rows, columns, item), np.uint8, whole.shadow, 0, (*strides, 1)),
    )
