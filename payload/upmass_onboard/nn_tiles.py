"""Cuts a frame into the tiles that a network takes, and runs them in batches. `frames` has the calls."""

from array import array
from typing import Any, Iterator, List, Optional, Tuple

from upmass_onboard import gpu
from upmass_onboard.arrays import DeviceArray
from upmass_onboard.nn import Network
from upmass_onboard.nn_plan import launcher

_DTYPES = ("uint8", "uint16", "int8", "int16", "float32")


class Tiles:
    """A frame as the tiles that a network takes. An overlap of None is a fifth of their side.

    `pixels` are the call's scale, mean, std and bands, each None if it gave none.
    """

    def __init__(
        self, net: Network, frame: DeviceArray, size: Any, overlap: Optional[int], *pixels: Any
    ) -> None:
        if not (
            isinstance(frame, DeviceArray) and frame.dtype in _DTYPES and 1 < frame.ndim < 4 and frame.size
        ):
            raise TypeError("a frame is a 2-D or 3-D device array of " + ", ".join(_DTYPES))
        shape = net.input_shapes[0]
        if len(net.input_shapes) > 1 or len(shape) != 4 or not net.graph["batched"]:
            raise ValueError("model %s does not take one batch of images" % net.name)
        self.net, self.channels_last = net, net.graph["channels_last"]
        self.frame = frame.reshape(*frame.shape[:2], -1)
        declared: Any = (net.scale, net.mean, net.std, net.bands)
        self.scale, *others = (job if call is None else call for call, job in zip(pixels, declared))
        self.levels = _levels(net, self.frame, shape[3 if self.channels_last else 1], self.scale, *others)
        own_size = shape[1:3] if self.channels_last else shape[2:]
        self.size: Any = (size, size) if isinstance(size, int) else size or own_size
        if None in self.size:
            raise ValueError("model %s takes images of any size: choose one, as size=256" % net.name)
        overlap = min(self.size) // 5 if overlap is None else overlap
        if overlap not in range(min(self.size)):
            raise ValueError("the overlap must be in pixels, from 0 to less than the tiles' side")
        self.tops, self.lefts = (
            [*range(0, length - side, side - overlap), max(length - side, 0)]
            for length, side in zip(frame.shape, self.size)
        )
        self.corners = [(top, left) for top in self.tops for left in self.lefts]

    def run(self, black: bool = False) -> Iterator[Tuple[int, List[DeviceArray]]]:
        """For each batch, the number of its first tile and the network's outputs for its tiles.

        Beyond the frame's edge its last pixel is repeated; with `black`, pixels there and NaN count as 0.
        """
        (height, width), channels, total = self.size, len(self.levels), len(self.corners)
        levels = gpu.to_device(array("f", sum(self.levels, ())))
        corners = gpu.to_device(array("i", [x for corner in self.corners for x in corner]))
        shape = (height, width, channels) if self.channels_last else (channels, height, width)
        strides = strides_of(height, width, channels, self.channels_last)
        batch = gpu.zeros((self.net.batch_size([(total, *shape)]), *shape))
        for first in range(0, total, len(batch)):
            count = min(len(batch), total - first)
            arrays = [self.frame.reshape(-1), corners[2 * first :], levels, batch.reshape(-1)]
            numbers = (height, channels, *self.frame.shape, *strides, black)
            launcher("nn_cut", arrays, count * channels * height, width, *numbers)()
            outputs = self.net(batch, _tiles=self)
            yield first, [x[:count] for x in (outputs if isinstance(outputs, tuple) else [outputs])]


def _levels(net: Network, frame: DeviceArray, channels: Optional[int], *pixels: Any) -> Tuple[Any, ...]:
    """For each of the network's channels: a gain, an offset, and the band of the frame."""
    scale, mean, std, bands = pixels
    if scale is None:
        scale = 1 if "integer_pixels" in net.graph else 1 / frame.full_scale
    given = range(frame.shape[2])
    # A grey frame is repeated to make RGB, and RGBA loses its alpha.
    bands = bands or (channels == 3 and {1: [0, 0, 0], 4: [0, 1, 2]}.get(len(given))) or given
    if channels not in (None, len(bands)):
        raise ValueError(
            "model %s takes %s channels, not %d: choose them with bands" % (net.name, channels, len(bands))
        )
    if not set(bands) <= set(given):
        raise ValueError("bands is %r, and the frame's are numbered from 0 to %d" % (bands, given[-1]))
    means, stds = ([x] * len(bands) if isinstance(x, (int, float)) else list(x) for x in (mean, std))
    if not len(means) == len(stds) == len(bands):
        raise ValueError("mean and std are one number, or one for each of the %d channels" % len(bands))
    return tuple((scale / s, -m / s, band) for m, s, band in zip(means, stds, bands))


def strides_of(height: int, width: int, channels: int, channels_last: bool) -> Tuple[int, ...]:
    """Return the strides of a tile's channels, rows and columns."""
    return (1, width * channels, channels) if channels_last else (height * width, width, 1)
