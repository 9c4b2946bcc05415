"""Run a network over a whole frame, which is cut into tiles of the size that the network takes.

A frame is a device array of shape (height, width) or (height, width, bands), as `files.load_image` gives it.
The network gets (pixel * scale - mean) / std of the chosen `bands`. Those four are the job file's unless a
call gives its own. `size` is the tiles' side, or (height, width), for a network that takes any size. The
last tile of each row and column is moved inwards to end at the frame's edge.
"""

from typing import Any, List, Optional, Tuple

from upmass_onboard.arrays import DeviceArray
from upmass_onboard.nn import Network
from upmass_onboard.nn_tiles import Tiles

__all__ = ["classify", "detect", "stitch"]


def classify(
    net: Network,
    frame: DeviceArray,
    size: Any = None,
    overlap: int = 0,
    scale: Optional[float] = None,
    mean: Any = None,
    std: Any = None,
    bands: Any = None,
) -> Any:
    """The scores, in the shape (rows of tiles, columns of tiles, ...). Several outputs give a tuple."""
    tiles = Tiles(net, frame, size, overlap, scale, mean, std, bands)
    results: List[DeviceArray] = []
    for first, outputs in tiles.run():
        results = results or [DeviceArray((len(tiles.corners), *x.shape[1:]), x.dtype) for x in outputs]
        for result, x in zip(results, outputs):
            result[first : first + len(x)].copy_to_device(x)
    results = [x.reshape(len(tiles.tops), len(tiles.lefts), *x.shape[1:]) for x in results]
    return tuple(results) if results[1:] else results[0]


def stitch(
    net: Network,
    frame: DeviceArray,
    size: Any = None,
    overlap: int = 0,
    scale: Optional[float] = None,
    mean: Any = None,
    std: Any = None,
    dtype: str = "float32",
    bands: Any = None,
) -> DeviceArray:
    """The network's first output as one map of shape (height, width, channels), cut in mid-overlap.

    As uint8, values from 0 to 1 become 0 to 255, ready to save, and class numbers stay as they are.
    """
    from upmass_onboard import nn_maps

    return nn_maps.stitch(Tiles(net, frame, size, overlap, scale, mean, std, bands), dtype)


def detect(
    net: Network,
    frame: DeviceArray,
    threshold: float = 0.25,
    iou: float = 0.45,
    size: Any = None,
    overlap: Optional[int] = None,
    scale: Optional[float] = None,
    mean: Any = None,
    std: Any = None,
    bands: Any = None,
) -> List[Tuple[Any, ...]]:
    """A YOLO's boxes as (left, top, right, bottom, score, class number) in the frame's pixels, best first.

    Each scores at least `threshold`. Of two of a class whose intersection over union is above `iou`, the
    better stays. An object that a tile's edge cuts gives one box.
    """
    from upmass_onboard import nn_detect

    return nn_detect.detect(Tiles(net, frame, size, overlap, scale, mean, std, bands), threshold, iou)
