"""Where each argument lies in the one buffer that upmass_onboard.gpu passes to a kernel."""

from upmass.kernels import ITEM_BYTES, Argument

# An array is these 64-bit fields, then its shape and its strides.
MEMINFO, PARENT, ITEMS, ITEM_SIZE, DATA, SHAPE = range(6)


def offsets(arguments: tuple[Argument, ...]) -> list[int]:
    """In bytes. One more than there are arguments: the last is the buffer's size."""
    result = [0]
    for dtype, ndim, _ in arguments:
        result.append(result[-1] + (8 * (SHAPE + 2 * ndim) if ndim else max(ITEM_BYTES[dtype], 8)))
    return result
