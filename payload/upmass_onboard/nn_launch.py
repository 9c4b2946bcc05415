"""Launches a network's kernels, among them our own two convolutions."""

from array import array
from functools import lru_cache
from itertools import compress
from typing import Any, List, Sequence

from upmass_onboard import driver, gpu
from upmass_onboard.arrays import DeviceArray

WARP, WARPS, PIXELS_PER_THREAD = 32, 4, 4  # nn_dense has shared memory for that many warps
BLOCKS_PER_MULTIPROCESSOR = 16
# How many filters share one list of taps. A tap is one position in a filter's window.
FILTERS = {"nn_sparse": 1, "nn_dense": 8}
# nn_sparse is skipped if the nonzero weights exceed both MOST_TAPS a filter and MOST_SHARE of all.
MOST_TAPS, MOST_SHARE = 32, 0.6


class BoundKernel:
    """A kernel with its arguments, which are packed once: packing takes longer than a small layer does."""

    def __init__(self, name: str, grid: Sequence[int], block: Sequence[int], *arguments: Any) -> None:
        self.name, self.shape, self.arguments = name, (*grid, 1, *block, 1, 0, None), arguments
        self.packed: Any = None

    def __call__(self) -> None:
        if not self.packed:
            call_args, parameter, kinds = gpu.kernel(self.name)._check(self.shape, self.arguments)
            parameter.value = b"".join(gpu._field(each, *kind) for each, kind in zip(self.arguments, kinds))
            self.packed = call_args
        code = driver.cuda.cuLaunchKernel(*self.packed)
        if code:
            raise driver.error(self.name, code)


@lru_cache(256)
def _taps(filters: int, weights: DeviceArray, x: Any, w: Any, settings: Any) -> DeviceArray:
    """Where each list of taps starts, then the lists, as the kernels in `nn_layers` describe them.

    A tap has a bit for its column and one for its row.
    """
    (channels, height, width), (count, depth, tall, wide) = x, w
    groups, top, left, _, _, y_gap, x_gap = settings
    values, size, lists = weights.copy_to_host(), depth * tall * wide, -(-count // filters)
    most = max(MOST_TAPS * count, MOST_SHARE * len(values))
    if filters == 1 and groups < channels and len(values) - values.count(0) > most:
        raise gpu.CudaError("the layer is not sparse")
    words = array("I", values.tobytes())
    window = [
        ((channel * height + row * y_gap - top) * width + column * x_gap - left, 1 << column | 65536 << row)
        for channel in range(depth)
        for row in range(tall)
        for column in range(wide)
    ]
    table = array("I", [0]) * (lists // 32 * 32 + 32)
    empty = array("I", [0]) * (32 * ((size + 5) // 3))
    # Taps come in groups of three, so pad the last group with taps whose weights are zero.
    for at, (offset, bits) in enumerate(window + window[:1] * (-size % 3)):
        start = at // 3 * 32 + at % 3 * 2
        empty[start], empty[start + 1] = offset % 2**32, bits
    for number in range(count):
        own, (at, place) = slice(number * size, (number + 1) * size), divmod(number, filters)
        table[at] = table[at] or len(table)
        if filters > 1:
            table += empty[:0] if place else empty
            for tap in range(min(3, size)):
                start, some = table[at] + 40 + 8 * tap + place, words[own][tap::3]
                table[start : start + 32 * len(some) : 32] = some
        else:
            first = number // (count // groups) * depth * height * width
            for (offset, bits), word in compress(zip(window, words[own]), values[own]):
                table.extend(((first + offset) % 2**32, bits, word, 0))
    table[lists] = len(table)
    return gpu.to_device(table + empty[:32])


def _outside(count: int, length: int, taps: int, settings: Sequence[int], bit: int) -> List[int]:
    """For each position of the window along one axis, the bits of the taps that fall in the padding."""
    pad, stride, gap = settings
    return [
        sum(bit << tap for tap in range(taps) if not 0 <= at * stride + tap * gap - pad < length)
        for at in range(count)
    ]


def convolution(
    arrays: Sequence[DeviceArray], numbers: Sequence[Any], finish: BoundKernel, name: str
) -> BoundKernel:
    """Launch our kernel `name` in place of cuDNN's convolution and of the nn_finish after it."""
    x, w, (images, channels, height, width), settings = numbers
    taps = _taps(FILTERS[name], arrays[1], tuple(x[1:]), tuple(w), tuple(settings))
    edges = _outside(width, x[3], w[3], settings[2::2], 1)
    edges += _outside(height, x[2], w[2], settings[1::2], 65536)
    pixels, lists = images * height * width, -(-channels // FILTERS[name])
    across = -(-pixels // (WARP * PIXELS_PER_THREAD))
    # Each thread reuses its pixels for several lists of taps, as long as enough blocks fill the GPU.
    wanted = BLOCKS_PER_MULTIPROCESSOR * gpu.device()["multiprocessors"]
    grid = across, min(-(-lists // WARPS), -(-wanted // across))
    return BoundKernel(
        *(name, grid, (WARP, min(WARPS, lists)), arrays[0], gpu.to_device(array("I", edges)), taps),
        *finish.arguments[1:5],
        *(channels, pixels, width, x[1] * x[2] * x[3], settings[3] * x[3], settings[4]),
        *finish.arguments[7:],
    )
