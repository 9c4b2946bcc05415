"""Determines a network's task: from the job file, or else from the ONNX file."""

import ast
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from upmass.job import ModelSpec, TaskName
from upmass.networks.conversion import small_shapes
from upmass.networks.errors import ModelError
from upmass.networks.lowering import Lowered
from upmass.networks.reference import Reference
from upmass_onboard.nn_graph import Sizes, describe_shapes

# The grids of YOLO's usual, large and fine models. YOLOv5 has three boxes in each cell, and YOLOv8 one.
_YOLO_STRIDES = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32))


@dataclass(frozen=True)
class Task:
    kind: TaskName
    classes: list[str]
    """The names in the file's metadata, if it has any."""
    class_count: int | None = None
    """How many classes it scores for a tile, a pixel or a box."""
    class_axes: tuple[int | None, ...] = ()
    """For `classify` and `segment`: the axis of classes in each of `Lowered.scores`, if it has one."""
    boxes_last: bool = True
    """For `detect`: True for YOLOv8's (4 + classes, boxes), False for YOLOv5's (boxes, 5 + classes)."""
    is_certain: bool = True
    """False if the output is a vector that might be class scores, but nothing confirms it."""


def find_task(lowered: Lowered, spec: ModelSpec, metadata: dict[str, str]) -> Task:
    """Raises ModelError if the outputs cannot be those of the task that the job names."""
    inputs = small_shapes(lowered)
    sizes = Sizes(lowered.document, inputs)
    shapes: list[list[int]] = [sizes(each["shape"]) for each in lowered.document["outputs"]]
    cells = _yolo_cells(inputs[0], lowered.document["channels_last"])
    kind, names = spec.task or _infer(lowered, shapes, cells, spec, metadata), _class_names(metadata)
    first = shapes[0]
    if kind == "regress":
        if spec.agreement is not None:
            raise ModelError(
                "The model's outputs have no classes to agree on.", "Use snr_db instead.", "agreement"
            )
        return Task(kind, names)
    if kind == "detect":
        boxes_last = len(first) == 3 and (first[2] in cells or first[1] < first[2])
        count = 0 if len(first) != 3 else first[1] - 4 if boxes_last else first[2] - 5
        if count < 1:
            raise ModelError(
                f"Its first output has the shape {describe_shapes([first])}, which is neither YOLOv8's "
                "(batch, 4 + classes, boxes) nor YOLOv5's (batch, boxes, 5 + classes).",
                'Export it without suppression; or write task = "regress", and decode the boxes yourself.',
                "task",
            )
        return Task(kind, names, count, boxes_last=boxes_last)
    axes = [each.class_axis for each in lowered.scores]
    if all(axis is None for axis in axes):
        axes = [_class_axis(shape, kind, lowered) for shape in shapes]
    decides = any(each.name != name for each, name in zip(lowered.scores, lowered.graph.outputs, strict=True))
    is_certain = bool(spec.task or spec.agreement or spec.classes or names or decides)
    return Task(kind, names, _class_count(lowered, inputs, axes), tuple(axes), is_certain=is_certain)


def _class_axis(shape: list[int], kind: TaskName, lowered: Lowered) -> int | None:
    """Guess the class axis of an output with no Softmax or ArgMax. None means one score with no such axis."""
    takes_images = len(next(iter(lowered.graph.inputs.values()))) == 4
    if (kind, len(shape), takes_images) == ("segment", 3, True) or (
        len(shape) < 2 and lowered.document["batched"]
    ):
        return None
    return -1 if lowered.document["channels_last"] or len(shape) < 2 else 1


def _infer(
    lowered: Lowered, shapes: list[list[int]], cells: set[int], spec: ModelSpec, metadata: dict[str, str]
) -> TaskName:
    """Infer the task.

    A vector of scores means classification. A map means segmentation only if the model picks classes from it,
    or the job sets `agreement`.
    """
    first = shapes[0]
    if len(shapes) == 1 and len(first) == 3 and metadata.get("task", "detect") == "detect":
        as_v8, as_v5 = first[1] > 4 and first[2] in cells, first[2] > 5 and first[1] / 3 in cells
        if as_v8 or as_v5 or ("task" in metadata and min(first[1:]) > 4):
            return "detect"
    for shape, scores, end in zip(shapes, lowered.scores, lowered.document["outputs"], strict=True):
        decided = end["dtype"] == "int64"
        if not decided and all(size == 1 for size in shape[1:] or shape):
            continue
        if scores.class_axis is not None or spec.agreement is not None:
            is_map = sum(size > 1 for size in shape[1:]) > (not decided)
            return "segment" if is_map else "classify"
    return "regress"


def _yolo_cells(shape: list[int], channels_last: bool) -> set[int]:
    if len(shape) != 4:
        return set()
    height, width = shape[1:3] if channels_last else shape[2:]
    return {sum((height // each) * (width // each) for each in strides) for strides in _YOLO_STRIDES}


def _class_count(lowered: Lowered, inputs: list[list[int]], axes: list[int | None]) -> int:
    """Count the classes. This needs a run, because the shape of the scores before an ArgMax is not stored."""
    zeros = {
        name: np.zeros(shape, np.float32) for name, shape in zip(lowered.graph.inputs, inputs, strict=True)
    }
    scores = Reference(lowered.graph, [each.name for each in lowered.scores]).run(zeros)
    counts = [
        x.shape[axis]
        for x, axis in zip(scores, axes, strict=True)
        if axis is not None and -x.ndim <= axis < x.ndim
    ]
    return next((int(count) for count in counts if count > 1), 1)


def _class_names(metadata: dict[str, str]) -> list[str]:
    """Ultralytics writes `{0: 'ship'}`; others write a list."""
    for key in ("names", "classes", "labels"):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            found = ast.literal_eval(metadata.get(key, "")[:1_000_000])
            if isinstance(found, dict):
                found = [found[number] for number in sorted(found, key=int)]
            if isinstance(found, list):
                return [str(name) for name in found]
    return []
