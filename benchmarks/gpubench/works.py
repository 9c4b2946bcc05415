"""The work that is timed: random inputs for each library kernel, and the answer by numpy."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Work:
    label: str
    kernel: str
    inputs: tuple[NDArray[np.generic], ...]
    expected: NDArray[np.generic]
    of_copy: float | None = None  # target: the least share of a copy's bandwidth
    of_peer: float | None = None  # target: the least speed, as a multiple of the best peer's
    accumulates: bool = False
    tolerance: float = 0.0

    @property
    def nbytes(self) -> int:
        """The least that must move: each input read once, and the output written once."""
        return sum(array.nbytes for array in (*self.inputs, self.expected))


def works(height: int, width: int) -> Iterator[Work]:
    random = np.random.default_rng()
    size = height * width
    near_peer = 1 / 1.02

    a, b = random.random(size, np.float32), random.random(size, np.float32)
    total = a + b
    yield Work("add, float32", "add", (a, b), total, 0.98, near_peer)
    i, j = a.view(np.int32), b.view(np.int32)
    yield Work("add, int32", "add", (i, j), i + j, 0.98, near_peer)
    matrix = a.reshape(height, width)
    other = b.reshape(matrix.shape)
    yield Work("add2d", "add2d", (matrix, other), total.reshape(matrix.shape), 0.98, near_peer)
    exact = np.array([a.sum(dtype=np.float64)], np.float32)
    yield Work("sum", "sum", (a,), exact, 0.98, near_peer, accumulates=True, tolerance=1e-5)
    yield Work("transpose", "transpose", (matrix,), np.ascontiguousarray(matrix.T), 0.90)

    pixels = random.integers(0, 256, size, np.uint8)
    counts = np.bincount(pixels, minlength=256).astype(np.uint32)
    yield Work("histogram", "histogram", (pixels,), counts, of_peer=1, accumulates=True)
    # Over the whole range, noise would saturate nearly every edge and so check little.
    image = pixels.reshape(height, width) >> 2
    yield Work("sobel", "sobel", (image,), _sobel(image), 0.70)
    image = pixels.reshape(height, width)
    yield Work("blur", "blur", (image,), _blur(image), 0.70, 1)
    table = random.integers(0, 256, 4096, np.uint8)
    yield Work("tonemap, uint8", "tonemap", (pixels, table[:256]), table[pixels], of_peer=1)
    raw = random.integers(0, 4096, size, np.uint16)
    yield Work("tonemap, uint16", "tonemap", (raw, table), table[raw], of_peer=1)


def _sobel(image: NDArray[np.generic]) -> NDArray[np.uint8]:
    padded = np.pad(image, 1, mode="edge").astype(np.int16)
    across, down = padded[:, 2:] - padded[:, :-2], padded[2:] - padded[:-2]
    gx = across[:-2] + 2 * across[1:-1] + across[2:]
    gy = down[:, :-2] + 2 * down[:, 1:-1] + down[:, 2:]
    return np.asarray(np.minimum(abs(gx) + abs(gy), 255), np.uint8)


def _blur(image: NDArray[np.generic]) -> NDArray[np.uint8]:
    sums = np.pad(image, 2, mode="edge").astype(np.uint16)
    for _ in range(4):
        sums = sums[1:] + sums[:-1]
        sums = sums[:, 1:] + sums[:, :-1]
    return ((sums + 128) >> 8).astype(np.uint8)
