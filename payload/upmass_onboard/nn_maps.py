"""The work of `frames.stitch`. It flies only with jobs that name that call."""

from typing import List, Tuple

from upmass_onboard.arrays import DeviceArray
from upmass_onboard.nn_plan import launcher
from upmass_onboard.nn_tiles import Tiles, strides_of


def stitch(tiles: Tiles, dtype: str) -> DeviceArray:
    if dtype not in ("float32", "uint8"):
        raise ValueError("a stitched map is float32 or uint8")
    frame, whole = tiles.frame, None
    for first, (maps, *_) in tiles.run():
        (height, width, channels), strides = _map_layout(tiles, maps.shape[1:])
        down = _shares(tiles.tops, tiles.size[0], frame.shape[0], height)
        across = _shares(tiles.lefts, tiles.size[1], frame.shape[1], width)
        if whole is None:
            whole = DeviceArray((down[-1][2], across[-1][2], channels), dtype)
            if maps.dtype == "int64":  # only ArgMax gives that
                whole._memory.classes = tiles.net.classes
        gain = 255 if (dtype, maps.dtype) == ("uint8", "float32") else 1
        for index in range(len(maps)):
            row, column = divmod(first + index, len(across))
            (y, top, bottom), (x, left, right) = down[row], across[column]
            start = (top - y) * strides[1] + (left - x) * strides[2]
            target = whole.reshape(-1)[(top * whole.shape[1] + left) * channels :]
            arrays = [maps[index].reshape(-1)[start:], target]
            numbers = (channels, whole.shape[1], *strides, gain)
            launcher("nn_paste", arrays, bottom - top, (right - left) * channels, *numbers)()
    return whole  # type: ignore[return-value]


def _map_layout(tiles: Tiles, shape: Tuple[int, ...]) -> Tuple[Tuple[int, ...], Tuple[int, ...]]:
    """One tile's map: its height, width and channels, and the strides of its channels, rows and columns."""
    if len(shape) not in (2, 3):
        raise ValueError("model %s gives scores, not a map: use frames.classify" % tiles.net.name)
    for last in (tiles.channels_last, not tiles.channels_last):
        height, width, channels = (*shape, 1)[:3] if last or len(shape) == 2 else (*shape[1:], shape[0])
        smaller, larger = sorted([height, tiles.size[0]])
        if height * tiles.size[1] == width * tiles.size[0] and larger % smaller == 0:
            return (height, width, channels), strides_of(height, width, channels, last)
    raise ValueError(
        "model %s makes %r of a tile of %r, which is not the tile scaled by a whole factor: choose another "
        "size, pad its convolutions, or use frames.classify" % (tiles.net.name, shape, tiles.size)
    )


def _shares(starts: List[int], side: int, length: int, out_side: int) -> List[Tuple[int, int, int]]:
    """Along one axis of the map: where each tile begins, and the start and end of the part that is kept."""
    places = [start * out_side // side for start in starts]
    cuts = [0, *((a + out_side + b) // 2 for a, b in zip(places, places[1:])), length * out_side // side]
    return list(zip(places, cuts, cuts[1:]))
