"""The kernels of `upmass_onboard.frames`: from a frame to tiles, and from their outputs to a map or boxes."""

import math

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
    black: int,
) -> None:
    """A row is one line of one channel of one tile. `levels` has each channel's gain, offset and band.

    Beyond the frame's edge, the last pixel is repeated. With `black`, pixels there and NaN count as 0.
    """
    row, column = own_row(), first_column()
    if row >= rows:
        return
    plane, y = divide(row, height)
    tile, channel = divide(plane, channels)
    top, left = int32(corners[uint32(2 * tile)] + y), corners[uint32(2 * tile + 1)]
    line = min(top, int32(frame_height - 1))
    level = uint32(3 * channel)
    gain, offset, band = levels[level], levels[uint32(level + 1)], uint32(levels[uint32(level + 2)])
    start = uint32(tile * channels * height * columns + channel * channel_step + y * y_step)
    # Decided before the loop, of which the compiler would otherwise make two copies.
    end = int32((frame_width if line == top else 0) if black else left + columns)
    for_nan = float32(0 if black else math.nan)
    while column < columns:
        x = min(int32(left + column), int32(frame_width - 1))
        pixel = float32(cached(frame, uint32(line * frame_width + x) * frame_channels + band))
        if int32(left + column) >= end:
            pixel = float32(0)
        if pixel != pixel:
            pixel = for_nan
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


@cuda.jit
def nn_candidates(
    output: Array,
    count: Array,
    listed: Array,
    rows: int,
    columns: int,
    fields: int,
    first_class: int,
    box_step: int,
    field_step: int,
    threshold: float,
) -> None:
    """A row is a tile, and a column one of its boxes. Those whose best class scores enough are listed.

    Each gets seven numbers: its centre, size, score and class, and its row. They come in any order.
    """
    row, column = own_row(), first_column()
    while row < rows and column < columns:
        box = uint32(row * columns * fields + column * box_step)
        first = best = at = uint32(box + first_class * field_step)
        score = cached(output, first)
        # Over places rather than classes: the compiler would unroll a counted loop, and that costs uplink.
        while at < uint32(box + fields * field_step):
            if cached(output, at) > score:
                score, best = cached(output, at), at
            at = uint32(at + field_step)
        if first_class == 5:
            score *= cached(output, box + 4 * field_step)  # YOLOv5's chance that there is an object
        # NaN is listed too, so that the caller can refuse it.
        if not score < threshold:
            at = uint32(7 * cuda.atomic.add(count, 0, 1))
            for number in range(4):
                listed[uint32(at + number)] = cached(output, box + number * field_step)
            listed[uint32(at + 4)] = score
            listed[uint32(at + 5)] = divide(best - first, field_step)[0]
            listed[uint32(at + 6)] = row
        column = next_column(column)
