"""Moves an 8-bit image through a filter of 3 x 3 or 5 x 5 pixels.

A thread walks along a strip 8 pixels wide, and keeps what it needs of earlier rows in registers, so it reads
each row once. One byte per instruction could not keep up with memory, so a filter works on pairs: pixels k
and k + 2 are the 16-bit halves of one word. The pair to the left or right is then simply k - 1 or k + 1.

numba widens all integer arithmetic to 64 bits; the casts let the compiler narrow it again.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

from numba import cuda, int32, int64, uint32

from upmass.kernels.library.instructions import permute, prefetch
from upmass.kernels.vector import Array, is_aligned, load, load_words, read_only, store, store_words

# The pairs that begin at pixels 0, 1, 4 and 5, which between them hold one row of the strip.
Pairs: TypeAlias = tuple[int, int, int, int]
# A row five times over, beginning at columns -2, -1, 0, 1 and 2 of the strip.
Neighbours: TypeAlias = tuple[Pairs, Pairs, Pairs, Pairs, Pairs]
# What a filter remembers of earlier rows. It starts as zeros.
History: TypeAlias = tuple[Pairs, Pairs, Pairs, Pairs]
# Eight pixels in order, four to a word.
Pixels: TypeAlias = tuple[int, int]

WIDTH = 8
HEIGHT = 16
# A thread that asked for one row at a time would spend most of its time waiting for memory.
ROWS_AHEAD = 4


@cuda.jit(device=True)
def rows_are_aligned(image: Array) -> bool:
    return is_aligned(image, 0, WIDTH) & (image.shape[1] & (WIDTH - 1) == 0)


@cuda.jit(device=True)
def read_pixel(image: Array, at: int) -> int:
    return uint32(load(image, at, 1)[0])


@cuda.jit(device=True)
def read_words(image: Array, at: int, x: int, room: int, reach: int) -> tuple[int, int, int, int]:
    """Read the strip's two words, and the word on each side of them.

    Of a side word, only the `reach` pixels nearest to the strip are valid, and none is if the row ends there.
    """
    before = left = right = after = uint32(0)
    if rows_are_aligned(image):
        left, right = load_words(image, at, 2)
        if x > 0:
            before = load_words(image, at - 4, 1)[0]
        if room > WIDTH:
            after = load_words(image, at + WIDTH, 1)[0]
        return before, left, right, after
    # Each new pixel is shifted in at the top of its word. Past the row's end, its last pixel repeats.
    for k in range(reach):
        before = permute(before, read_pixel(image, at + k - reach) if x > 0 else 0, 0x4321)
    last = read_pixel(image, at + uint32(min(room, int32(WIDTH + reach)) - 1))
    for k in range(4):
        left = permute(left, read_pixel(image, at + k) if k < room else last, 0x4321)
        right = permute(right, read_pixel(image, at + k + 4) if k + 4 < room else last, 0x4321)
    after = permute(read_pixel(image, at + WIDTH) if reach > 1 and room > WIDTH else last, last, 0x40)
    return before, left, right, after


@cuda.jit(device=True)
def read_row(image: Array, at: int, x: int, room: int, reach: int) -> Neighbours:
    """Read from element `at`, which is in column `x` and has `room` pixels from itself to the row's end."""
    before, left, right, after = read_words(read_only(image), at, x, room, reach)
    # Each of these now gets its two pixels in its lowest bytes. Past a border, the nearest pixel repeats.
    before = permute(before, left, 0x32 if x > 0 else 0x44)
    after = permute(after, right, 0x10 if room > WIDTH else 0x77)
    p0, p1 = permute(left, 0, 0x4240), permute(left, 0, 0x4341)
    p4, p5 = permute(right, 0, 0x4240), permute(right, 0, 0x4341)
    p2, p3 = permute(p0, p4, 0x5432), permute(p1, p5, 0x5432)
    p6, p7 = permute(p4, after, 0x1432), permute(p5, after, 0x1532)
    minus_2, minus_1 = permute(before, p0, 0x5450), permute(before, p1, 0x5451)
    return (
        (minus_2, minus_1, p2, p3),
        (minus_1, p0, p3, p4),
        (p0, p1, p4, p5),
        (p1, p2, p5, p6),
        (p2, p3, p6, p7),
    )


@cuda.jit(device=True)
def write_row(out: Array, at: int, room: int, pixels: Pixels) -> None:
    if rows_are_aligned(out):
        store_words(out, at, pixels)
    elif room >= WIDTH:
        # The number of stores sets the speed here, so pixels go two at a time from the first even address.
        left, right = pixels
        if is_aligned(out, at, 2):
            store(out, at + 6, (right >> 16, right >> 24))
        else:
            store(out, at, (left,))
            store(out, at + 7, (right >> 24,))
            at, left, right = at + 1, permute(left, right, 0x4321), uint32(right >> 8)
        store(out, at, (left, left >> 8))
        store(out, at + 2, (left >> 16, left >> 24))
        store(out, at + 4, (right, right >> 8))
    else:
        for k in range(WIDTH - 1):
            if k < room:
                store(out, at + k, (permute(pixels[0], pixels[1], k),))


def filter_kernel(reach: int, add_row: Callable[[Neighbours, History], tuple[Pixels, History]]) -> Any:
    """Make a kernel from the arithmetic of a filter that reads `reach` pixels to each side, 1 or 2.

    `add_row` takes each row in turn, and returns the result for the row that came `reach` rows earlier.
    That must be the same whether the rows come from the top or from the bottom.
    """

    @cuda.jit
    def kernel(image: Array, out: Array) -> None:
        column, band = cuda.grid(2)
        x, top = uint32(column * WIDTH), int32(band * HEIGHT)
        height, width = int32(image.shape[0]), int32(image.shape[1])
        if x >= uint32(width) or top >= height:
            return
        room, rows = int32(width - x), min(int32(HEIGHT), int32(height - top))
        # These count the rows that the strip reads beyond its own, before them and after them.
        leading, trailing = min(int32(reach), top), min(int32(reach), int32(height - top - rows))
        start, stride = top, int64(width)
        if band & 1:
            # Odd bands walk upwards. Two bands then read the rows that they share at about the same time,
            # and the second finds them in the cache.
            start, stride, leading, trailing = int32(top + rows - 1), -stride, trailing, leading
        target = int64(uint32(start) * uint32(width) + x)
        source = target - leading * stride
        # Row 0 is the first that is read. The nearest row stands in for those before it and after the last.
        row, last = int32(leading - reach), int32(leading + rows + trailing - 1)
        first_result, end = int32(leading + reach), int32(leading + rows + reach)
        prefetch_end = uint32(max(int32(0), int32(last + 1 - ROWS_AHEAD)))
        zero = uint32(0)
        zeros = zero, zero, zero, zero
        history = zeros, zeros, zeros, zeros
        while row < end:
            # As unsigned numbers, the rows before 0 are huge, so neither test lets them move or look ahead.
            if uint32(row) < prefetch_end:
                prefetch(image, source + ROWS_AHEAD * stride)
            pixels, history = add_row(read_row(image, source, x, room, reach), history)
            if uint32(row) < uint32(last):
                source += stride
            if row >= first_result:
                write_row(out, target, room, pixels)
                target += stride
            row = int32(row + 1)

    return kernel
