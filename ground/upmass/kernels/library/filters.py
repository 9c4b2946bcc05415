"""Sobel and blur.

A thread walks down a strip 8 pixels wide and keeps the rows above in registers, so it reads each row once.
One byte per instruction could not keep up with memory, so the arithmetic is on pairs: pixels k and k + 4
of the strip are the 16-bit halves of one word. The pair to the left or right is then simply k - 1 or k + 1.
numba widens all integer arithmetic to 64 bits; the casts let the compiler narrow it again.
"""

from typing import TypeAlias

from numba import cuda, int32, uint32

from upmass.kernels.vector import Array, is_aligned, load, load_words, read_only, store, store_words

Pairs: TypeAlias = tuple[int, int, int, int]

STRIP_WIDTH = 8
STRIP_HEIGHT = 16
BOTH = 0x00010001  # Multiplying a value by this puts it in both halves of a word.
LOW_BYTES = 0xFF * BOTH


@cuda.jit(device=True)
def row_start(image: Array, y: int) -> int:
    """Where row `y` begins. Rows past the border repeat the nearest."""
    return uint32(max(int32(0), min(int32(y), int32(image.shape[0] - 1)))) * uint32(image.shape[1])


@cuda.jit(device=True)
def pixel(image: Array, row: int, x: int) -> int:
    column = uint32(max(int32(0), min(int32(x), int32(image.shape[1] - 1))))
    return uint32(load(read_only(image), row + column, 1)[0])


@cuda.jit(device=True)
def pair(low: int, high: int) -> int:
    return uint32(low | high << 16)


@cuda.jit(device=True)
def rows_are_aligned(image: Array) -> bool:
    return is_aligned(image, 0, STRIP_WIDTH) & (image.shape[1] & (STRIP_WIDTH - 1) == 0)


@cuda.jit(device=True)
def read_pairs(image: Array, row: int, x: int) -> Pairs:
    if rows_are_aligned(image):
        left, right = load_words(read_only(image), row + x, 2)
    else:
        left = right = uint32(0)
        for k in range(4):
            left = uint32(left | pixel(image, row, x + k) << 8 * k)
            right = uint32(right | pixel(image, row, x + k + 4) << 8 * k)
    outer, inner = pair(left & 0xFFFF, right), uint32(left >> 16 | right & 0xFFFF0000)
    return (
        uint32(outer & LOW_BYTES),
        uint32(outer >> 8 & LOW_BYTES),
        uint32(inner & LOW_BYTES),
        uint32(inner >> 8 & LOW_BYTES),
    )


@cuda.jit(device=True)
def write_pairs(out: Array, y: int, x: int, pairs: Pairs) -> None:
    outer, inner = uint32(pairs[0] | pairs[1] << 8), uint32(pairs[2] | pairs[3] << 8)
    left, right = pair(outer & 0xFFFF, inner), uint32(outer >> 16 | inner & 0xFFFF0000)
    start = uint32(y) * uint32(out.shape[1]) + x
    if rows_are_aligned(out):
        store_words(out, start, (left, right))
        return
    room = int32(out.shape[1] - x)
    for k in range(4):
        if k < room:
            store(out, start + k, (left >> 8 * k,))
        if k + 4 < room:
            store(out, start + k + 4, (right >> 8 * k,))


@cuda.jit(device=True)
def plus(a: Pairs, b: Pairs) -> Pairs:
    return uint32(a[0] + b[0]), uint32(a[1] + b[1]), uint32(a[2] + b[2]), uint32(a[3] + b[3])


@cuda.jit(device=True)
def minus(a: Pairs, b: Pairs) -> Pairs:
    return uint32(a[0] - b[0]), uint32(a[1] - b[1]), uint32(a[2] - b[2]), uint32(a[3] - b[3])


@cuda.jit(device=True)
def absolute(difference: int) -> int:
    # The offset undoes a negative low half's borrow, which leaves a 12-bit signed number in each half.
    halves = uint32(difference + 0x1000 * BOTH)
    negative = uint32(halves >> 11 & BOTH)
    return uint32(((halves ^ negative * 0xFFF) & 0xFFF * BOTH) + negative)


@cuda.jit(device=True)
def edge(gx: int, gy: int) -> int:
    strength = uint32(absolute(gx) + absolute(gy) + 0x700 * BOTH)  # from 256 up, carries into bit 11
    return uint32((strength | (strength >> 11 & BOTH) * 0xFF) & LOW_BYTES)


@cuda.jit
def sobel(image: Array, out: Array) -> None:
    column, band = cuda.grid(2)
    x, top = uint32(column * STRIP_WIDTH), int32(band * STRIP_HEIGHT)
    if x >= image.shape[1] or top >= image.shape[0]:
        return
    bottom = min(int32(top + STRIP_HEIGHT), int32(image.shape[0]))
    zero = uint32(0)
    slope_1 = slope_sum_1 = smooth_1 = smooth_2 = (zero, zero, zero, zero)  # one and two rows up
    y = int32(top - 1)
    while y <= bottom:
        row = row_start(image, y)
        before, after = pixel(image, row, x - 1), pixel(image, row, x + 8)
        p = read_pairs(image, row, x)
        west = pair(before, p[3]), p[0], p[1], p[2]
        east = p[1], p[2], p[3], pair(p[0] >> 16, after)
        slope, smooth = minus(east, west), plus(plus(west, p), plus(p, east))
        slope_sum = plus(slope, slope_1)
        if y > top:
            gx, gy = plus(slope_sum, slope_sum_1), minus(smooth, smooth_2)
            edges = edge(gx[0], gy[0]), edge(gx[1], gy[1]), edge(gx[2], gy[2]), edge(gx[3], gy[3])
            write_pairs(out, y - 1, x, edges)
        slope_1, slope_sum_1, smooth_1, smooth_2 = slope, slope_sum, smooth, smooth_1
        y = int32(y + 1)


@cuda.jit(device=True)
def binomial(a: int, b: int, c: int, d: int, e: int) -> int:
    return uint32(a + e + 4 * (b + d) + 6 * c)


@cuda.jit(device=True)
def rounded(weighted: int) -> int:
    return uint32(uint32(weighted + 128 * BOTH) >> 8 & LOW_BYTES)


@cuda.jit
def blur(image: Array, out: Array) -> None:
    column, band = cuda.grid(2)
    x, top = uint32(column * STRIP_WIDTH), int32(band * STRIP_HEIGHT)
    if x >= image.shape[1] or top >= image.shape[0]:
        return
    bottom = min(int32(top + STRIP_HEIGHT), int32(image.shape[0]))
    zero = uint32(0)
    # Adding each row to the one above, four times over, gives the weights 1 4 6 4 1.
    above_0 = above_1 = above_2 = above_3 = (zero, zero, zero, zero)
    y = int32(top - 2)
    while y < int32(bottom + 2):
        row = row_start(image, y)
        before = pixel(image, row, x - 2), pixel(image, row, x - 1)
        after = pixel(image, row, x + 8), pixel(image, row, x + 9)
        p = read_pairs(image, row, x)
        west = pair(before[0], p[2]), pair(before[1], p[3])
        east = pair(p[0] >> 16, after[0]), pair(p[1] >> 16, after[1])
        sum_0 = (
            binomial(west[0], west[1], p[0], p[1], p[2]),
            binomial(west[1], p[0], p[1], p[2], p[3]),
            binomial(p[0], p[1], p[2], p[3], east[0]),
            binomial(p[1], p[2], p[3], east[0], east[1]),
        )
        sum_1 = plus(sum_0, above_0)
        sum_2 = plus(sum_1, above_1)
        sum_3 = plus(sum_2, above_2)
        if y >= int32(top + 2):
            s = plus(sum_3, above_3)
            write_pairs(out, y - 2, x, (rounded(s[0]), rounded(s[1]), rounded(s[2]), rounded(s[3])))
        above_0, above_1, above_2, above_3 = sum_0, sum_1, sum_2, sum_3
        y = int32(y + 1)
