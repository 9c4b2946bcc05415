"""The work of `frames.detect`. It flies only with jobs that name that call."""

from typing import Any, Dict, List, Tuple

from upmass_onboard import gpu, nn_boxes
from upmass_onboard.nn_plan import launcher
from upmass_onboard.nn_tiles import Tiles

# What the kernel writes for a candidate: its centre, size, score and class, and its tile in the batch.
FIELDS = 7


def detect(tiles: Tiles, threshold: float, iou: float) -> List[Tuple[Any, ...]]:
    if not (0 <= threshold <= 1 and 0 <= iou <= 1):
        raise ValueError("threshold and iou must be from 0 to 1")
    height, width = tiles.size
    places = [(left, top, left + width, top + height) for top, left in tiles.corners]
    found: Dict[Any, List[Any]] = {place: [] for place in places}
    # Pad with black, because repeating the edge would draw streaks that look like objects.
    for first, (output, *_) in tiles.run(black=True):
        layout = _layout(tiles, output)
        count, listed = gpu.zeros(1, "int32"), gpu.device_array(len(output) * layout[0] * FIELDS)
        launcher("nn_candidates", [output.reshape(-1), count, listed], len(output), *layout, threshold)()
        values = iter(listed[: count[0] * FIELDS].copy_to_host())
        for x, y, w, h, score, label, tile in zip(*[values] * FIELDS):
            if not score < 1.01 or 0 < max(x, y, w, h) < 1:
                raise ValueError(
                    "model %s gave a box of %g by %g with the score %g: it must give pixels, and scores "
                    "from 0 to 1" % (tiles.net.name, w, h, score)
                )
            place = places[first + int(tile)]
            x, y = x + place[0] - w / 2, y + place[1] - h / 2
            found[place].append((x, y, x + w, y + h, score, label))
    return nn_boxes.join(found, (0, 0, *tiles.frame.shape[1::-1]), iou)


def _layout(tiles: Tiles, output: gpu.DeviceArray) -> Tuple[int, ...]:
    """Return the counts of boxes and fields, the first class's field, and the box and field strides."""
    if output.ndim == 3 and output.dtype == "float32":
        (_, rows, columns), (height, width) = output.shape, tiles.size
        # The longer axis is the boxes', unless a small tile has many classes: then go by YOLO's grid.
        if rows < columns or columns == sum((height // side) * (width // side) for side in (8, 16, 32)):
            layout = columns, rows, 4, 1, columns
        else:
            layout = rows, columns, 5, columns, 1
        classes = layout[1] - layout[2]
        # Fields for angles, key points or masks must not be taken for classes.
        if classes > 0 and len(tiles.net.classes) in (0, classes):
            return layout
    raise ValueError(
        "model %s makes %r of a tile, which is neither YOLOv8's (4 + classes, boxes) nor YOLOv5's "
        "(boxes, 5 + classes): use frames.classify" % (tiles.net.name, output.shape[1:])
    )
