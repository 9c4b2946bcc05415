"""The arithmetic of Sobel and blur, on the pairs of pixels that `strips` describes."""

from numba import cuda, uint32

from upmass.kernels.library.instructions import permute
from upmass.kernels.library.strips import History, Neighbours, Pairs, Pixels, filter_kernel

BOTH = 0x00010001  # Multiplying a value by this puts it in both halves of a word.


@cuda.jit(device=True)
def plus(a: Pairs, b: Pairs, times: int) -> Pairs:
    """Return a + times * b."""
    return (
        uint32(a[0] + times * b[0]),
        uint32(a[1] + times * b[1]),
        uint32(a[2] + times * b[2]),
        uint32(a[3] + times * b[3]),
    )


@cuda.jit(device=True)
def absolute(pair: int) -> int:
    # `negative` has 0xFFFF in each negative half. A negative low half has borrowed 1 from the high half,
    # and adding its 0xFFFF carries that 1 back.
    negative = permute(pair, 0, 0xBB99)
    return uint32(uint32(pair + negative) ^ negative)


@cuda.jit(device=True)
def strength(gx: int, gy: int) -> int:
    """Each half has the strength in its low byte, and its top bit set if that overflowed."""
    return uint32(absolute(gx) + absolute(gy) + 0x7F00 * BOTH)


@cuda.jit(device=True)
def saturated(even: int, odd: int) -> int:
    """Interleave two pairs of strengths as four pixels, and set those that overflowed to 255."""
    return uint32(permute(even, odd, 0x6240) | permute(even, odd, 0xFBD9))


@cuda.jit(device=True)
def sobel_row(row: Neighbours, history: History) -> tuple[Pixels, History]:
    _, west, middle, east, _ = row
    # A number says how many rows back. `slopes` is slope_2 + 2 * slope_1.
    slope_1, slopes, smooth_1, smooth_2 = history
    slope, smooth = plus(east, west, -1), plus(plus(west, middle, 1), plus(middle, east, 1), 1)
    gx, gy = plus(slopes, slope, 1), plus(smooth, smooth_2, -1)
    left = saturated(strength(gx[0], gy[0]), strength(gx[1], gy[1]))
    right = saturated(strength(gx[2], gy[2]), strength(gx[3], gy[3]))
    return (left, right), (slope, plus(slope_1, slope, 2), smooth, smooth_1)


@cuda.jit(device=True)
def blur_row(row: Neighbours, history: History) -> tuple[Pixels, History]:
    across = plus(plus(plus(row[0], row[4], 1), plus(row[1], row[3], 1), 4), row[2], 6)
    # The history has the sums so far of the next four results, and this row adds its share to each.
    total = plus(history[0], across, 1)
    # Taking the high bytes divides by 256. Each sum starts from half of that, so the result is rounded.
    half = 128 * BOTH
    pixels = permute(total[0], total[1], 0x7351), permute(total[2], total[3], 0x7351)
    return pixels, (
        plus(history[1], across, 4),
        plus(history[2], across, 6),
        plus(history[3], across, 4),
        plus((half, half, half, half), across, 1),
    )


sobel = filter_kernel(1, sobel_row)
blur = filter_kernel(2, blur_row)
