"""cuDNN's convolutions, through numpy. Each returns its multiply-adds and the bytes that it touches."""

from collections.abc import Iterator, Sequence
from math import prod

import numpy as np
from numpy.typing import NDArray

from upmass.emulator.errors import JobFault
from upmass.emulator.memory import Allocation, Memory

Array = NDArray[np.float32]
Tensor = tuple[list[int], int]
"""A shape, and the address of its values."""

# Windows are copied out for the matrix product in pieces of about this size, which bounds the memory used.
PIECE_BYTES = 8_000_000


def convolve(
    memory: Memory,
    settings: list[int],
    x: Tensor,
    w: Tensor,
    y: Tensor,
    added: Sequence[Tensor] = (),
    relu: bool = False,
) -> tuple[float, int]:
    source, filters, out = _arrays(memory, settings, x, w, y)
    groups, (height, width) = settings[0], out.shape[2:]
    matrices = filters.reshape(groups, len(filters) // groups, -1)
    extras = [np.broadcast_to(_array(memory, tensor), out.shape) for tensor in added]
    lines = max(1, PIECE_BYTES // (filters[0].nbytes * groups * width))
    step = max(1, lines // height)
    for images in (slice(first, first + step) for first in range(0, len(source), step)):
        padded = np.pad(source[images], [(0, 0), (0, 0), settings[1:2] * 2, settings[2:3] * 2])
        taps = list(_taps(padded, settings, filters.shape, out.shape))
        for part in (slice(top, top + lines) for top in range(0, height, lines)):
            windows = np.stack([tap[:, :, part] for tap in taps], 2)
            result = matrices @ windows.reshape(len(padded), groups, matrices.shape[2], -1)
            result = result.reshape(len(padded), len(filters), -1, width)
            for extra in extras:
                result += extra[images, :, part]
            out[images, :, part] = np.maximum(result, 0) if relu else result
    _mark_written(memory, y, x, w, *added)
    return _work(out.size, filters, source, out)


def convolve_transposed(
    memory: Memory, settings: list[int], x: Tensor, w: Tensor, y: Tensor
) -> tuple[float, int]:
    out, filters, source = _arrays(memory, settings, y, w, x)
    groups, top, left = settings[:3]
    # One matrix for each position in the filter, from a group's input channels to its output channels.
    matrices = (
        filters.reshape(groups, len(filters) // groups, filters.shape[1], -1).transpose(3, 0, 2, 1).copy()
    )
    for image, result in zip(source, out, strict=True):
        padded = np.zeros((1, len(result), result.shape[1] + 2 * top, result.shape[2] + 2 * left), np.float32)
        for matrix, tap in zip(matrices, _taps(padded, settings, filters.shape, source.shape), strict=True):
            tap += (matrix @ image.reshape(groups, len(image) // groups, -1)).reshape(tap.shape)
        result[:] = padded[0, :, top : top + result.shape[1], left : left + result.shape[2]]
    _mark_written(memory, y, x, w)
    return _work(source.size, filters, source, out)


def _work(pixels: int, filters: Array, source: Array, out: Array) -> tuple[float, int]:
    # Winograd's algorithm needs as little as a quarter of the multiplications of a 3 x 3 filter.
    saving = 4 if min(filters.shape[2:]) >= 3 else 1
    return pixels * filters[0].size / saving, filters.nbytes + source.nbytes + out.nbytes


def _mark_written(memory: Memory, out: Tensor, x: Tensor, w: Tensor, *added: Tensor) -> None:
    """Update the output's shadow. An image is undefined if any of its inputs or any weight is."""
    result, weights, *images = (
        _view(memory, each).shadow.reshape(each[0][0], -1) for each in (out, w, x, *added)
    )
    origin = np.uint8(memory.origin_of_inputs("cuDNN", weights, *images))
    undefined = np.full((len(result), 1), bool(origin and weights.any()))
    for shadow in images if origin else ():
        undefined |= shadow.any(1, keepdims=True)
    result[:] = origin * undefined


def _taps(padded: Array, settings: list[int], filters: Sequence[int], out: Sequence[int]) -> Iterator[Array]:
    """For each position in the filter, yield a view of the input pixels that its weight multiplies."""
    down, across, y_gap, x_gap = settings[3:]
    for y, x in np.ndindex(*filters[2:]):
        yield padded[:, :, y * y_gap :: down, x * x_gap :: across][:, :, : out[2], : out[3]]


def _view(memory: Memory, tensor: Tensor) -> Allocation:
    shape, address = tensor
    return memory.view(address, 4 * prod(shape), "a tensor of a convolution")


def _array(memory: Memory, tensor: Tensor) -> Array:
    return _view(memory, tensor).data.view(np.float32).reshape(tensor[0])


def _arrays(memory: Memory, settings: list[int], x: Tensor, w: Tensor, y: Tensor) -> list[Array]:
    """The three tensors of a forward convolution, after checking their shapes as cuDNN does."""
    (batch, channels, *size), (count, depth, *window) = x[0], w[0]
    expected = [
        (length + 2 * pad - (taps - 1) * gap - 1) // stride + 1
        for length, taps, pad, stride, gap in zip(
            size, window, settings[1:3], settings[3:5], settings[5:], strict=True
        )
    ]
    if list(y[0]) != [batch, count, *expected] or channels != depth * settings[0]:
        raise JobFault(f"a convolution of {x[0]} with {w[0]} does not give {y[0]}")
    arrays = [_array(memory, tensor) for tensor in (x, w, y)]
    if np.may_share_memory(arrays[0], arrays[2]):
        raise JobFault("the input and the output of a convolution overlap, which cuDNN does not allow")
    return arrays
