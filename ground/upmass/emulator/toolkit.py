"""cuFFT and cuBLAS, through numpy."""

from math import prod

import numpy as np
from numpy.typing import NDArray

from upmass.emulator.errors import JobFault
from upmass.emulator.memory import Memory

FORWARD, INVERSE = -1, 1


def fft(memory: Memory, lengths: list[int], batch: int, source: int, target: int, direction: int) -> None:
    if direction not in (FORWARD, INVERSE) or min(batch, *lengths) < 1:
        raise JobFault(f"an FFT of {batch} x {lengths} points in direction {direction}")
    size = batch * prod(lengths) * 8
    x, out = (
        memory.view(address, size, f"the {name} of an FFT").view(np.complex64).reshape(batch, *lengths)
        for name, address in (("input", source), ("output", target))
    )
    if 0 < abs(source - target) < size:
        raise JobFault("the input and the output of an FFT overlap in part, which cuFFT does not allow")
    axes = range(1, x.ndim)
    # cuFFT scales in neither direction.
    out[:] = np.fft.fftn(x, axes=axes) if direction == FORWARD else np.fft.ifftn(x, axes=axes, norm="forward")


def gemm(memory: Memory, a: list[int], b: list[int], c: list[int], alpha: float, beta: float) -> None:
    """c = alpha a b + beta c. With beta 0, cuBLAS does not read c."""
    out = _matrix(memory, *c)
    product = alpha * (_matrix(memory, *a) @ _matrix(memory, *b))
    out[:] = product + beta * out if beta else product


def _matrix(memory: Memory, address: int, rows: int, columns: int, step: int) -> NDArray[np.float32]:
    """cuBLAS keeps a matrix by columns, `step` elements apart."""
    if min(rows, columns) < 0 or step < max(rows, 1):
        raise JobFault(f"a matrix of {rows} x {columns} with a leading dimension of {step}")
    size = ((columns - 1) * step + rows) * 4 if rows and columns else 0
    return np.ndarray((rows, columns), np.float32, memory.view(address, size, "a matrix"), 0, (4, 4 * step))
