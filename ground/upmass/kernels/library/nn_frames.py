"""The kernels of `upmass_onboard.frames`: from a frame to a network's tiles, and from its maps to a frame."""

from numba import cuda, float32, int32, uint32

from upmass.kernels.library.rows import cached, divide, first_column, next_column, own_row
from upmass.kernels.vector import Array


@cuda.jit
def nn_cut(
    frame: Array,
    corners: Array,
    levels: Array,
    out: Array,
    rows: int,
    columns: int,
    height: int,
    channels: int,
    frame_height: int,
    frame_width: int,
    frame_channels: int,
    channel_step: int,
    y_step: int,
    x_step: int,
) -> None:
    """A row is one line of one channel of one tile. Beyond the frame's edge, the last pixel is repeated."""
    row, column = own_row(), first_column()
    if row >= rows:
        return
    plane, y = divide(row, height)
    tile, channel = divide(plane, channels)
    line = min(int32(corners[uint32(2 * tile)] + y), int32(frame_height - 1))
    left, gain, offset = (
        corners[uint32(2 * tile + 1)],
        levels[uint32(2 * channel)],
        levels[uint32(2 * channel + 1)],
    )
    start = uint32(tile * channels * height * columns + channel * channel_step + y * y_step)
    while column < columns:
        x = min(int32(left + column), int32(frame_width - 1))
        pixel = float32(cached(frame, (line * frame_width + x) * frame_channels + channel))
        out[uint32(start + column * x_step)] = pixel * gain + offset
        column = next_column(column)


@cuda.jit
def nn_paste(
    tile: Array,
    out: Array,
    rows: int,
    columns: int,
    channels: int,
    width: int,
    channel_step: int,
    y_step: int,
    x_step: int,
    gain: float,
) -> None:
    """Copy part of a tile's map into a frame whose channels come last. Bytes are rounded and clamped."""
    row, column = own_row(), first_column()
    while row < rows and column < columns:
        x, channel = divide(column, channels)
        value = float32(tile[uint32(channel * channel_step + row * y_step + x * x_step)]) * gain
        if out.itemsize == 1:
            value = min(max(value + float32(0.5), float32(0)), float32(255))
        out[uint32(row * width * channels + column)] = value
        column = next_column(column)
