"""The kernels that the library lacks. All are in integers, so a GPU and the emulator agree exactly."""

from typing import Any

from numba import cuda


@cuda.jit(device=True)
def sample(raw: Any, y: int, x: int, channel: int, big_endian: bool) -> Any:
    first = raw[y, x, channel, 0]
    if raw.shape[3] == 1:
        return first
    second = raw[y, x, channel, 1]
    return first << 8 | second if big_endian else second << 8 | first


@cuda.jit
def to_grey(raw: Any, big_endian: bool, out: Any) -> None:
    """`raw` is the file's bytes, as [row, column, channel, byte]."""
    x, y = cuda.grid(2)
    if y < out.shape[0] and x < out.shape[1]:
        value = sample(raw, y, x, 0, big_endian)
        if raw.shape[2] >= 3:  # a fourth channel is transparency
            # BT.601's weights, in 256ths.
            green, blue = sample(raw, y, x, 1, big_endian), sample(raw, y, x, 2, big_endian)
            value = (77 * value + 150 * green + 29 * blue + 128) >> 8
        out[y, x] = value


@cuda.jit(device=True)
def middle(a: int, b: int, c: int) -> int:
    return max(min(a, b), min(max(a, b), c))


@cuda.jit(device=True)
def sorted_row(image: Any, y: int, x: int) -> tuple[int, int, int]:
    a, b, c = image[y, max(x - 1, 0)], image[y, x], image[y, min(x + 1, image.shape[1] - 1)]
    return min(a, b, c), middle(a, b, c), max(a, b, c)


@cuda.jit
def median(image: Any, out: Any) -> None:
    """The median of each 3 x 3. It removes the hot pixels that radiation leaves, and keeps edges sharp."""
    x, y = cuda.grid(2)
    if y < out.shape[0] and x < out.shape[1]:
        a = sorted_row(image, max(y - 1, 0), x)
        b = sorted_row(image, y, x)
        c = sorted_row(image, min(y + 1, out.shape[0] - 1), x)
        # With the rows sorted, only these three can be the median of the nine.
        out[y, x] = middle(max(a[0], b[0], c[0]), middle(a[1], b[1], c[1]), min(a[2], b[2], c[2]))


@cuda.jit
def shrink(image: Any, factor: int, out: Any) -> None:
    """The mean of each square, rounded down. Those at the far edges may be cut short."""
    x, y = cuda.grid(2)
    if y < out.shape[0] and x < out.shape[1]:
        total = count = 0
        for row in range(y * factor, min((y + 1) * factor, image.shape[0])):
            for column in range(x * factor, min((x + 1) * factor, image.shape[1])):
                total += image[row, column]
                count += 1
        out[y, x] = total // count
