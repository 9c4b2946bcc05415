"""Class each pixel, then find targets. All in integers, so a GPU and the emulator give the same answer."""

from typing import Any

from numba import cuda, int32

# The classes are grey levels too, so that the map can be saved as a picture directly.
WATER, OTHER, WHITE = 0, 128, 255
MAX_TINT = 40  # between the strongest and the weakest colour of something white
MIN_BLUENESS = 12
MAX_WARMTH = 12  # how far red may pass green, or in deep water blue, before it is soil
MAX_RIPPLE = 10  # between neighbouring pixels of smooth water
MIN_PIXELS, MIN_HULL_PIXELS = 6, 30
MIN_STEP = 48  # in red, over two pixels: a hull has a sharp edge, and a wisp of cloud has none
LARGEST_SPOT = 24  # a white patch that is larger, and not long, is a cloud


@cuda.jit
def to_rgb(samples: Any, shift: int, frame: Any) -> None:
    """Convert a frame to 8-bit RGB, from grey, from four channels, or from more than 8 bits."""
    x, y = cuda.grid(2)
    if y < frame.shape[0] and x < frame.shape[1]:
        for colour in range(3):
            sample = int32(samples[y, x, min(colour, samples.shape[2] - 1)])
            frame[y, x, colour] = min(sample >> shift, 255)


@cuda.jit(device=True)
def is_smooth(frame: Any, y: int, x: int) -> bool:
    """Whether 10 of the 25 pixels around are alike. That holds beside a ship too, but seldom in a town."""
    alike = 0
    for down in range(-2, 3):
        row = min(max(y + down, 0), frame.shape[0] - 1)
        for right in range(-2, 3):
            column = min(max(x + right, 0), frame.shape[1] - 1)
            alike += abs(int32(frame[row, column, 1]) - int32(frame[y, x, 1])) <= MAX_RIPPLE
    return alike >= 10


@cuda.jit
def classify(frame: Any, dark: int, bright: int, classes: Any) -> None:
    x, y = cuda.grid(2)
    if y < classes.shape[0] and x < classes.shape[1]:
        red, green, blue = int32(frame[y, x, 0]), int32(frame[y, x, 1]), int32(frame[y, x, 2])
        weakest, strongest, warm = min(red, green, blue), max(red, green, blue), max(red, green)
        clear_sea = red < dark and blue - red >= MIN_BLUENESS and 2 * blue >= green
        deep_sea = strongest < dark and warm - blue <= MAX_WARMTH
        # Plants and soil have far less blue than a bay's grey-green water.
        murky = strongest < 2 * dark and 4 * blue >= 3 * warm - MAX_WARMTH and red - green <= MAX_WARMTH
        if weakest >= bright and strongest - weakest <= MAX_TINT:
            classes[y, x] = WHITE
        elif strongest == 0:  # the margin of a scene that was fitted to a map
            classes[y, x] = OTHER
        elif clear_sea or deep_sea or (murky and is_smooth(frame, y, x)):
            classes[y, x] = WATER
        else:
            classes[y, x] = OTHER


@cuda.jit
def despeckle(classes: Any, out: Any) -> None:
    """A glint or a hot pixel with at most one like it beside it is water too, as is a dim ripple."""
    x, y = cuda.grid(2)
    height, width = classes.shape
    if y < height and x < width:
        value = classes[y, x]
        if value != WATER:
            reach, most = (1, 2) if value == WHITE else (2, 8)
            dry = wet = 0
            for row in range(max(y - reach, 0), min(y + reach + 1, height)):
                for column in range(max(x - reach, 0), min(x + reach + 1, width)):
                    dry += classes[row, column] != WATER
                    wet += classes[row, column] == WATER
            if dry <= most and wet > dry:
                value = WATER
        out[y, x] = value


@cuda.jit(device=True)
def extent(classes: Any, y: int, x: int, longest: int, clear: int) -> tuple[int, int, int]:
    """The left, right and bottom of the patch that begins at (x, y), with `clear` pixels of water around it.

    The bottom is -1 if the patch begins elsewhere, is over `longest` across, or comes near the frame's edge.
    """
    left, right, bottom, grown = x, x, y, True
    while grown:
        grown = False
        if left < clear or right + clear >= classes.shape[1] or bottom + clear >= classes.shape[0]:
            return 0, 0, -1
        first, last = left - clear, right + clear
        for row in range(y - clear, bottom + clear + 1):
            for column in range(first, last + 1):
                if classes[row, column] != WATER:
                    # In cloud or on land this ends the search at once, which keeps the launch short.
                    if (
                        row < y
                        or (row == y and column < x)
                        or max(row - y, column - left, right - column) >= longest
                    ):
                        return 0, 0, -1
                    grown |= column < left or column > right or row > bottom
                    left, right, bottom = min(left, column), max(right, column), max(bottom, row)
    return left, right, bottom


@cuda.jit
def find_targets(classes: Any, frame: Any, longest: int, clear: int, found: Any) -> None:
    """A target is alone in water, and either a small white spot or shaped like a hull.

    The thread of its first pixel writes (pixels, x, y, white pixels) to that pixel's cell of `found`.
    Two such pixels are over `clear` apart, so cells of that size need no atomics and cannot overflow.
    """
    x, y = cuda.grid(2)
    if not (clear <= y < classes.shape[0] and x < classes.shape[1]) or classes[y, x] == WATER:
        return
    left, right, bottom = extent(classes, y, x, longest, clear)
    if bottom < 0:
        return
    pixels = white = sum_x = sum_y = sum_xx = sum_xy = sum_yy = sharp = 0
    for down in range(bottom - y + 1):
        for across in range(right - left + 1):
            row, column = y + down, left + across
            value, red = classes[row, column], int32(frame[row, column, 0])
            if value != WATER:
                behind = min(int32(frame[row - 2, column, 0]), int32(frame[row, column - 2, 0]))
                sharp += red - behind >= MIN_STEP
                pixels, white = pixels + 1, white + (value == WHITE)
                sum_x, sum_y = sum_x + across, sum_y + down
                sum_xx, sum_xy, sum_yy = (
                    sum_xx + across * across,
                    sum_xy + across * down,
                    sum_yy + down * down,
                )
    # The patch's covariance, in sixteenths, gives the ellipse that fits it.
    xx = 16 * (pixels * sum_xx - sum_x * sum_x) // (pixels * pixels)
    xy = 16 * (pixels * sum_xy - sum_x * sum_y) // (pixels * pixels)
    yy = 16 * (pixels * sum_yy - sum_y * sum_y) // (pixels * pixels)
    determinant = xx * yy - xy * xy
    is_long = (xx + yy) * (xx + yy) >= 8 * determinant  # about 2.4 times as long as it is wide
    is_slim = 25 * determinant <= (xx + yy) * longest * longest  # about a fifth of `longest` wide, at most
    is_solid = 4 * pixels * pixels >= determinant  # it fills about 64% of the ellipse
    length = max(right - left, bottom - y)
    # A puff of cloud is mostly haze, and an islet mostly land.
    is_spot = white >= MIN_PIXELS and 2 * white >= pixels and length <= LARGEST_SPOT
    if is_spot or (pixels >= MIN_HULL_PIXELS and is_long and is_slim and is_solid and 4 * sharp >= length):
        row, column = y // clear, x // clear
        found[row, column, 0] = pixels
        found[row, column, 1] = left + (sum_x + pixels // 2) // pixels
        found[row, column, 2] = y + (sum_y + pixels // 2) // pixels
        found[row, column, 3] = white
