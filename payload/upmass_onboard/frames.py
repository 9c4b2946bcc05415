"""Run a network over a whole frame, which is cut into tiles of the size that the network takes.

A frame is a uint8, uint16 or float32 device array of shape (height, width) or (height, width, channels), as
`files.load_image` gives it. The network gets (pixel * scale - mean) / std; `mean` and `std` are one number or
one for each channel, and the default `scale` brings integers to the range from 0 to 1, unless the network's
input is of integers. `size` is the tiles' side, or (height, width), for a network that takes any size. The
last tile of each row and column is moved inwards to end at the frame's edge.
"""

from array import array
from typing import Any, Iterator, List, Optional, Tuple

from upmass_onboard import gpu
from upmass_onboard.arrays import DeviceArray
from upmass_onboard.nn import Network
from upmass_onboard.nn_plan import launcher

__all__ = ["classify", "stitch"]

_SCALES = {"uint8": 1 / 255, "uint16": 1 / 65535, "float32": 1.0}


class _Tiles:
    def __init__(self, net: Network, frame: DeviceArray, size: Any, overlap: int) -> None:
        if not (
            isinstance(frame, DeviceArray) and frame.dtype in _SCALES and frame.ndim in (2, 3) and frame.size
        ):
            raise TypeError("a frame is a 2-D or 3-D device array of uint8, uint16 or float32")
        shape = net.input_shapes[0]
        if len(net.input_shapes) > 1 or len(shape) != 4 or not net.graph["batched"]:
            raise ValueError("model %s does not take one batch of images" % net.name)
        self.net, self.channels_last = net, net.graph["channels_last"]
        self.frame = frame.reshape(*frame.shape[:2], -1)
        given = self.frame.shape[2]
        self.channels = shape[3 if self.channels_last else 1] or given
        if given != self.channels and (given, self.channels) != (4, 3):  # a fourth is alpha
            raise ValueError("model %s takes %d channels, not %d" % (net.name, self.channels, given))
        own_size = shape[1:3] if self.channels_last else shape[2:]
        self.size: Any = (size, size) if isinstance(size, int) else size or own_size
        if None in self.size:
            raise ValueError("model %s takes images of any size: choose one, as size=256" % net.name)
        if not 0 <= overlap < min(self.size):
            raise ValueError("the overlap must be from 0 to less than the tiles' side")
        self.tops, self.lefts = (
            [*range(0, length - side, side - overlap), max(length - side, 0)]
            for length, side in zip(frame.shape, self.size)
        )

    def run(self, scale: Optional[float], mean: Any, std: Any) -> Iterator[Tuple[int, List[DeviceArray]]]:
        """For each batch, the number of its first tile and the network's outputs for its tiles."""
        (height, width), channels = self.size, self.channels
        means, stds = ([x] * channels if isinstance(x, (int, float)) else list(x) for x in (mean, std))
        if not len(means) == len(stds) == channels:
            raise ValueError("mean and std are one number, or one for each of the %d channels" % channels)
        if scale is None:
            scale = 1 if "integer_pixels" in self.net.graph else _SCALES[self.frame.dtype]
        levels = gpu.to_device(array("f", [x for m, s in zip(means, stds) for x in (scale / s, -m / s)]))
        corners = gpu.to_device(
            array("i", [x for top in self.tops for left in self.lefts for x in (top, left)])
        )
        shape = (height, width, channels) if self.channels_last else (channels, height, width)
        strides = _strides(height, width, channels, self.channels_last)
        total = len(self.tops) * len(self.lefts)
        batch = gpu.zeros((self.net.batch_size([(total, *shape)]), *shape))
        for first in range(0, total, len(batch)):
            count = min(len(batch), total - first)
            arrays = [self.frame.reshape(-1), corners[2 * first :], levels, batch.reshape(-1)]
            numbers = (height, channels, *self.frame.shape, *strides)
            launcher("nn_cut", arrays, count * channels * height, width, *numbers)()
            outputs = self.net(batch)
            yield first, [x[:count] for x in (outputs if isinstance(outputs, tuple) else [outputs])]


def classify(
    net: Network,
    frame: DeviceArray,
    size: Any = None,
    overlap: int = 0,
    scale: Optional[float] = None,
    mean: Any = 0,
    std: Any = 1,
) -> Any:
    """The scores, in the shape (rows of tiles, columns of tiles, ...). Several outputs give a tuple."""
    tiles = _Tiles(net, frame, size, overlap)
    grid = len(tiles.tops), len(tiles.lefts)
    results: List[DeviceArray] = []
    for first, outputs in tiles.run(scale, mean, std):
        results = results or [DeviceArray((grid[0] * grid[1], *x.shape[1:]), x.dtype) for x in outputs]
        for result, x in zip(results, outputs):
            result[first : first + len(x)].copy_to_device(x)
    results = [x.reshape(*grid, *x.shape[1:]) for x in results]
    return tuple(results) if results[1:] else results[0]


def stitch(
    net: Network,
    frame: DeviceArray,
    size: Any = None,
    overlap: int = 0,
    scale: Optional[float] = None,
    mean: Any = 0,
    std: Any = 1,
    dtype: str = "float32",
) -> DeviceArray:
    """The network's first output as one map of shape (height, width, channels), cut in mid-overlap.

    As uint8, values from 0 to 1 become 0 to 255, ready to save, and class numbers stay as they are.
    """
    if dtype not in ("float32", "uint8"):
        raise ValueError("a stitched map is float32 or uint8")
    tiles, whole = _Tiles(net, frame, size, overlap), None
    for first, (maps, *_) in tiles.run(scale, mean, std):
        (height, width, channels), strides = _map_layout(tiles, maps.shape[1:])
        down = _shares(tiles.tops, tiles.size[0], frame.shape[0], height)
        across = _shares(tiles.lefts, tiles.size[1], frame.shape[1], width)
        if whole is None:
            whole = DeviceArray((down[-1][2], across[-1][2], channels), dtype)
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


def _map_layout(tiles: _Tiles, shape: Tuple[int, ...]) -> Tuple[Tuple[int, ...], Tuple[int, ...]]:
    """One tile's map: its height, width and channels, and the strides of its channels, rows and columns."""
    if len(shape) not in (2, 3):
        raise ValueError("model %s gives scores, not a map: use frames.classify" % tiles.net.name)
    for last in (tiles.channels_last, not tiles.channels_last):
        height, width, channels = (*shape, 1)[:3] if last or len(shape) == 2 else (*shape[1:], shape[0])
        smaller, larger = sorted([height, tiles.size[0]])
        if height * tiles.size[1] == width * tiles.size[0] and larger % smaller == 0:
            return (height, width, channels), _strides(height, width, channels, last)
    raise ValueError(
        "model %s makes %r of a tile of %r, which is not the tile scaled by a whole factor: choose another "
        "size, pad its convolutions, or use frames.classify" % (tiles.net.name, shape, tiles.size)
    )


def _strides(height: int, width: int, channels: int, channels_last: bool) -> Tuple[int, ...]:
    return (1, width * channels, channels) if channels_last else (height * width, width, 1)


def _shares(starts: List[int], side: int, length: int, out_side: int) -> List[Tuple[int, int, int]]:
    """Along one axis of the map: where each tile begins, and the start and end of the part that is kept."""
    places = [start * out_side // side for start in starts]
    cuts = [0, *((a + out_side + b) // 2 for a, b in zip(places, places[1:])), length * out_side // side]
    return list(zip(places, cuts, cuts[1:]))
