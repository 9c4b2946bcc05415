"""The networks' kernels that end a convolution, or compute one whole.

Their last numbers are those of `upmass.networks.fusing.Ending`. A row is one image, and a column is a place
in its channels and pixels. A thread has four values, so that their loads wait together. They then take turns
in one loop, as four copies of `end` would cost twice the uplink.
"""

from typing import Any

from llvmlite import ir
from numba import complex128, cuda, float32, types, uint32
from numba.cuda import libdevice
from numba.extending import intrinsic

from upmass.kernels.library.rows import cached, first_column, next_column, own_row
from upmass.kernels.vector import Array, load, load_words, read_only

SHARED_QUADS = 32  # a group of 32 words for each of a block's four warps


def _in_32_bits(operation: Any) -> Any:
    """numba's own arithmetic is in 64 bits, and tests each divisor for 0."""

    @intrinsic
    def function(typing: Any, a: Any, b: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return operation(builder, *args)

        return types.uint32(types.uint32, types.uint32), generate

    return function


plus, minus, times, over = map(
    _in_32_bits, (ir.IRBuilder.add, ir.IRBuilder.sub, ir.IRBuilder.mul, ir.IRBuilder.udiv)
)


@cuda.jit(device=True)
def activated(x: float, curve: Any) -> float:
    """As in nn_map, with the sigmoid as the only curve."""
    sigmoid, gated, scale, shift, slope, low, high = curve
    y = x * scale + shift
    if sigmoid:
        y = libdevice.fast_fdividef(float32(1), float32(1) + libdevice.fast_expf(-y))
    y = y * slope if y < float32(0) else y
    y = low if y < low else y
    y = high if y > high else y
    return x * y if gated else y


@cuda.jit(device=True)
def put(value: float, row: int, column: int, target: Any) -> None:
    out, first, count, start, stride = target
    if minus(column, first) < uint32(count):
        out[plus(times(row, stride), plus(start, minus(column, first)))] = value


@cuda.jit(device=True)
def end(value: float, row: int, column: int, residual: Any, curve: Any, targets: Any) -> None:
    other, columns, before, after = residual
    if column < uint32(before):
        value += cached(other, plus(times(row, columns), column))
    value = activated(value, curve)
    if column < uint32(after):
        value += cached(other, plus(times(row, columns), column))
    put(value, row, column, targets[0])
    put(value, row, column, targets[1])


@cuda.jit(device=True)
def biased(x: Array, bias: Array, row: int, column: int, columns: int, plane: int) -> float:
    return x[plus(times(row, columns), column)] + cached(bias, over(column, plane))


@cuda.jit
def nn_finish(
    x: Array,
    bias: Array,
    other: Array,
    out: Array,
    out2: Array,
    rows: int,
    columns: int,
    plane: int,
    before: int,
    after: int,
    first: int,
    count: int,
    start: int,
    stride: int,
    first2: int,
    count2: int,
    start2: int,
    stride2: int,
    sigmoid: int,
    gated: int,
    scale: float,
    shift: float,
    slope: float,
    low: float,
    high: float,
) -> None:
    """All that follows cuDNN's convolution, in one pass. `out` may be `x`."""
    residual, curve = (other, columns, before, after), (sigmoid, gated, scale, shift, slope, low, high)
    targets = (out, first, count, start, stride), (out2, first2, count2, start2, stride2)
    row, a = own_row(), first_column()
    while row < rows and a < columns:
        b = next_column(a)
        c = next_column(b)
        d = next_column(c)
        at_a = biased(x, bias, row, a, columns, plane)
        at_b = biased(x, bias, row, b if b < columns else a, columns, plane)
        at_c = biased(x, bias, row, c if c < columns else a, columns, plane)
        at_d = biased(x, bias, row, d if d < columns else a, columns, plane)
        while True:
            end(at_a, row, a, residual, curve, targets)
            a, at_a, at_b, at_c, at_d = next_column(a), at_b, at_c, at_d, at_a
            if (a > d) | (a >= columns):
                break


@cuda.jit(device=True)
def locate(pixel: int, edges: Array, geometry: Any) -> tuple[int, int, int]:
    """Where a pixel's window starts in the input, the bits of the taps that fall outside, and its image."""
    last, plane, width, image_step, y_step, x_step = geometry
    pixel = min(pixel, last)
    image = over(pixel, plane)
    place = minus(pixel, times(image, plane))
    y = over(place, width)
    x = minus(place, times(y, width))
    start = plus(times(image, image_step), plus(times(y, y_step), times(x, x_step)))
    return start, uint32(cached(edges, x) | cached(edges, plus(width, y))), image


@cuda.jit(device=True)
def fetched(x: Array, windows: Any, offset: int, bits: int) -> Any:
    """A tap's values for the four pixels, and its bits.

    In the padding it reads some other value, which `inside` drops, so that no branch holds up the next load.
    """
    last = minus(x.size, 1)
    return (
        cached(x, min(plus(windows[0][0], offset), last)),
        cached(x, min(plus(windows[1][0], offset), last)),
        cached(x, min(plus(windows[2][0], offset), last)),
        cached(x, min(plus(windows[3][0], offset), last)),
        bits,
    )


@cuda.jit(device=True)
def inside(values: Any, windows: Any) -> Any:
    a, b, c, d, bits = values
    return (
        cuda.selp(uint32(windows[0][1] & bits) == 0, a, float32(0)),
        cuda.selp(uint32(windows[1][1] & bits) == 0, b, float32(0)),
        cuda.selp(uint32(windows[2][1] & bits) == 0, c, float32(0)),
        cuda.selp(uint32(windows[3][1] & bits) == 0, d, float32(0)),
    )


@cuda.jit(device=True)
def added(sums: Any, factors: Any, x: float) -> Any:
    a, b, c, d = factors
    return sums[0] + a * x, sums[1] + b * x, sums[2] + c * x, sums[3] + d * x


@cuda.jit(device=True)
def one_filter(x: Array, taps: Array, number: int, windows: Any) -> Any:
    """For each pixel, the sum of one filter. A tap is four words: an offset, its bits, a weight, and 0."""
    sums = float32(0), float32(0), float32(0), float32(0)
    at, last = cached(taps, number), cached(taps, plus(number, 1))
    while at < last:
        offset, bits, word, _ = load_words(read_only(taps), at, 4)
        sums = added(sums, inside(fetched(x, windows, offset, bits), windows), uint32(word).view(float32))
        at = plus(at, 4)
    return sums[:1], sums[1:2], sums[2:3], sums[3:]


@cuda.jit(device=True)
def with_tap(sums: Any, group: Array, at: int, values: Any) -> Any:
    low, high = load(group, at, 4), load(group, at + 4, 4)
    return (
        added(sums[0][:4], low, values[0]) + added(sums[0][4:], high, values[0]),
        added(sums[1][:4], low, values[1]) + added(sums[1][4:], high, values[1]),
        added(sums[2][:4], low, values[2]) + added(sums[2][4:], high, values[2]),
        added(sums[3][:4], low, values[3]) + added(sums[3][4:], high, values[3]),
    )


@cuda.jit(device=True)
def eight_filters(x: Array, taps: Array, number: int, windows: Any) -> Any:
    """For each pixel, the sums of eight filters.

    Three taps make a group of 32 words: their offsets and bits, 0, 0, and then eight weights for each tap of
    the group before. So each turn multiplies the values that the last one fetched. A warp reads a group
    together and passes it round in shared memory, where a word that all threads want costs far less.
    """
    # The type aligns it for loads of 16 bytes.
    group = cuda.shared.array(SHARED_QUADS, complex128).view(float32)
    own, lane, zero = times(cuda.threadIdx.y, 32), cuda.threadIdx.x, float32(0)
    zeros, nothing = (zero, zero, zero, zero, zero, zero, zero, zero), (zero, zero, zero, zero, uint32(0))
    sums, coming = (zeros, zeros, zeros, zeros), (nothing, nothing, nothing)
    at, last = cached(taps, number), cached(taps, plus(number, 1))
    word = cached(taps, plus(at, lane))
    while at < last:
        cuda.syncwarp()
        group[plus(own, lane)], at = uint32(word).view(float32), plus(at, 32)
        cuda.syncwarp()
        word = cached(taps, plus(at, lane))
        a, b, c = inside(coming[0], windows), inside(coming[1], windows), inside(coming[2], windows)
        places, third = load_words(group, own, 4), load_words(group, own + 4, 2)
        coming = (
            fetched(x, windows, *places[:2]),
            fetched(x, windows, *places[2:]),
            fetched(x, windows, *third),
        )
        sums = with_tap(with_tap(with_tap(sums, group, own + 8, a), group, own + 16, b), group, own + 24, c)
    return sums


def _convolution(sums_of: Any, filters: int, registers: int) -> Any:
    """A convolution from lists of taps, which `upmass_onboard.nn_launch` makes, each for so many filters.

    The warps of a block have the same pixels and different lists, so that they share the cached input.
    """

    def convolve(
        x: Array,
        edges: Array,
        taps: Array,
        bias: Array,
        other: Array,
        out: Array,
        out2: Array,
        channels: int,
        pixels: int,
        width: int,
        image_step: int,
        y_step: int,
        x_step: int,
        plane: int,
        before: int,
        after: int,
        first: int,
        count: int,
        start: int,
        stride: int,
        first2: int,
        count2: int,
        start2: int,
        stride2: int,
        sigmoid: int,
        gated: int,
        scale: float,
        shift: float,
        slope: float,
        low: float,
        high: float,
    ) -> None:
        residual = other, times(channels, plane), before, after
        curve = sigmoid, gated, scale, shift, slope, low, high
        targets = (out, first, count, start, stride), (out2, first2, count2, start2, stride2)
        geometry, gap = (minus(pixels, 1), plane, width, image_step, y_step, x_step), cuda.blockDim.x
        pixel = plus(times(cuda.blockIdx.x, times(4, gap)), cuda.threadIdx.x)
        windows = (
            locate(pixel, edges, geometry),
            locate(plus(pixel, gap), edges, geometry),
            locate(plus(pixel, times(2, gap)), edges, geometry),
            locate(plus(pixel, times(3, gap)), edges, geometry),
        )
        stop = min(plus(pixel, times(4, gap)), pixels)
        number = plus(times(cuda.blockIdx.y, cuda.blockDim.y), cuda.threadIdx.y)
        while times(number, filters) < channels:
            sums, own = sums_of(x, taps, number, windows), pixel
            images = windows[0][2], windows[1][2], windows[2][2], windows[3][2]
            while own < stop:
                values, channel = sums[0], times(number, filters)
                while True:
                    column = plus(own, times(minus(channel, images[0]), plane))
                    end(values[0] + cached(bias, channel), images[0], column, residual, curve, targets)
                    # The step is 1. Written so, it keeps the compiler from unrolling this into the uplink.
                    values, channel = values[1:] + values[:1], plus(channel, cuda.blockDim.z)
                    if filters == 1 or channel >= min(times(plus(number, 1), filters), channels):
                        break
                own, sums, images = plus(own, gap), sums[1:] + sums[:1], images[1:] + images[:1]
            number = plus(number, times(cuda.gridDim.y, cuda.blockDim.y))

    # Unless it is allowed more registers than it would take, the assembler waits for each load in turn.
    return cuda.jit(convolve, max_registers=registers)


nn_sparse, nn_dense = _convolution(one_filter, 1, 64), _convolution(eight_filters, 8, 128)
