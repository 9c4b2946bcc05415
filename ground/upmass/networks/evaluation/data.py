"""Turns images or arrays into samples, cut into tiles as `upmass_onboard.frames` cuts a frame."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from upmass.core.errors import InputError
from upmass.networks.evaluation.labels import UNLABELLED, Labels
from upmass.networks.graph import Array
from upmass.networks.lowering import Lowered
from upmass.networks.pixels import ImageInput, read_pixels
from upmass.networks.reference import Inputs
from upmass.networks.tasks import Task
from upmass_onboard.nn_graph import Sizes

Rectangle = tuple[int, int, int, int]
"""Left, top, right and bottom."""


@dataclass(frozen=True)
class EvaluationSample:
    """One sample to evaluate: a whole frame for a detector, and one tile for any other network."""

    name: str
    tiles: dict[Rectangle, Inputs]
    """The network's input for each tile. If the batch size is fixed, the first row is repeated to fill it."""
    pixels: Array | None
    """As (height, width, channels), if it is an image."""
    label: Array | None = None


def _batch(lowered: Lowered, row: list[Array]) -> Inputs:
    rows = next(iter(lowered.graph.inputs.values()))[:1]
    count = rows[0] if rows and isinstance(rows[0], int) else 1
    arrays = [np.repeat(x[None], count, 0) for x in row] if lowered.document["batched"] else row
    return {name: np.asarray(x, np.float32) for name, x in zip(lowered.graph.inputs, arrays, strict=True)}


def from_arrays(arrays: list[Array], lowered: Lowered) -> Iterator[EvaluationSample]:
    for number, row in enumerate(zip(*arrays, strict=True)):
        _require_finite(f"Row {number}", *row)
        pixels = None
        if row[0].ndim == 3 and lowered.document["batched"]:
            pixels = row[0] if lowered.document["channels_last"] else row[0].transpose(1, 2, 0)
        height, width = (0, 0) if pixels is None else pixels.shape[:2]
        yield EvaluationSample(f"row {number}", {(0, 0, width, height): _batch(lowered, list(row))}, pixels)


def _require_finite(name: str, *arrays: Array) -> None:
    if not all(np.isfinite(x).all() for x in arrays):
        raise InputError(f"{name} holds NaN or infinity.", "Fill those values in, or take it out.")


def from_image(
    file: Path, name: str, images: ImageInput, lowered: Lowered, task: Task, labels: Labels | None
) -> Iterator[EvaluationSample]:
    pixels, full = read_pixels(file)
    pixels, detects = images.choose_bands(pixels, name), task.kind == "detect"
    _require_finite(name, pixels)
    size = (pixels.shape[0], pixels.shape[1])
    label = labels(file, size) if labels else None
    # A detector with a dynamic input size still needs a multiple of its largest stride, 32.
    whole = [-(-side // 32) * 32 for side in size] if detects else size
    height, width = images.height or whole[0], images.width or whole[1]
    if task.kind == "classify" and label is not None and (height, width) != size:
        raise InputError(
            f"{name} is {size[0]} high and {size[1]} wide, and the model takes {height} by {width}.",
            "Resize the images as the training did: nothing is resized on board.",
        )
    overlap, tiles = min(height, width) // 5 * detects, {}
    for top in _starts(size[0], height, overlap):
        for left in _starts(size[1], width, overlap):
            part = pixels[top : top + height, left : left + width]
            beyond = [(0, height - part.shape[0]), (0, width - part.shape[1]), (0, 0)]
            part = np.pad(part, beyond) if detects else np.pad(part, beyond, "edge")
            x = images.stack([images.normalise(part, full)])[0]
            tiles[left, top, left + width, top + height] = _batch(lowered, [x])
    try:
        Sizes(lowered.document, [x.shape for x in next(iter(tiles.values())).values()])
    except ValueError as error:
        message = f"The model cannot take {name}, which is {size[0]} by {size[1]}: {error}."
        raise InputError(message, "Cut the images to the `size` that your job uses on board.") from None
    if detects:
        yield EvaluationSample(name, tiles, pixels, label)
        return
    for (left, top, right, bottom), batch in tiles.items():
        own = label
        if label is not None and task.kind == "segment":
            own = np.full((height, width), UNLABELLED)
            own[: size[0] - top, : size[1] - left] = label[top:bottom, left:right]
            label[top:bottom, left:right] = UNLABELLED  # where tiles overlap, a pixel counts once
        place = f" at {left}, {top}" * (len(tiles) > 1)
        yield EvaluationSample(
            name + place, {(left, top, right, bottom): batch}, pixels[top:bottom, left:right], own
        )


def _starts(length: int, side: int, overlap: int) -> list[int]:
    return [*range(0, length - side, side - overlap), max(length - side, 0)]
