"""Reads labelled boxes in YOLO's or COCO's form, as rows of left, top, right, bottom, crowd and class."""

import json
from collections import defaultdict
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import yaml
from pydantic import BaseModel, FiniteFloat, ValidationError

from upmass.core.errors import InputError
from upmass.networks.evaluation.labels import Dataset, Labels
from upmass.networks.graph import Array

_JSON = "*.[jJ][sS][oO][nN]"
_YOLO_NAME_FILES = ("classes.txt", "obj.names", "data.yaml", "dataset.yaml")


def boxes(data: Dataset) -> Labels | None:
    if data.labels and data.labels.is_file():
        return _coco(data, data.labels, _read_json(data.labels))
    if yolo := _yolo(data):
        return yolo
    root = data.labels or data.folder
    beside = [root.absolute().parent] * (root.absolute().name.lower() == "images")
    files = sorted({*root.rglob(_JSON), *(file for each in beside for file in each.glob(_JSON))})
    documents = {file: _read_json(file) for file in files if not file.name.startswith(".")}
    usable = [file for file, found in documents.items() if isinstance(found, dict) and "annotations" in found]
    if usable[1:]:
        raise InputError(f"Both {usable[0]} and {usable[1]} hold labels.", "Choose one with --labels.")
    if documents and not usable:
        data.note(f"{next(iter(documents)).name} is not in COCO's form, so it is not used as labels.")
    return _coco(data, usable[0], documents[usable[0]]) if usable else None


def _yolo(data: Dataset) -> Labels | None:
    """Read labels in YOLO's form. As in YOLO's own tools, an image with no label file has no objects."""
    files: dict[Path, Path] = {}
    for image in data.images:
        for folder in (*data.places_for_label(image), *[image.parent] * (not data.labels)):
            for file in filter(Path.is_file, (folder / f"{image.stem}.{end}" for end in ("txt", "TXT"))):
                files.setdefault(image, file)
    if not files:
        return None
    if missing := len(data.images) - len(files):
        data.note(f"{missing:,} of the images have no label file, and count as showing no objects.")
    order = _yolo_order(data, next(iter(files.values())))
    return lambda image, size: _read_yolo(files[image], size, order) if image in files else np.zeros((0, 6))


def _read_text(file: Path) -> str:
    content = file.read_bytes()
    return content.decode(json.detect_encoding(content), "replace")


def _yolo_order(data: Dataset, label: Path) -> list[int]:
    """Map the labels' class numbers to the model's, using a file of class names near the labels."""
    # Look for the file of names in the label's own folder and in the two folders above it.
    near = (folder / name for folder in label.absolute().parents[:3] for name in _YOLO_NAME_FILES)
    file, unchanged = next(filter(Path.is_file, near), None), list(range(data.class_count))
    if not file or not data.names or data.class_count == 1:
        return unchanged
    names = _yolo_names(file)
    order = [number for name in names if (number := data.number_of(name)) is not None]
    if order and len(order) == len(names):
        if order != unchanged[: len(order)]:
            data.note(f"{file} lists the classes in another order, so the labels are matched by name.")
        return order
    data.note(f"{file} does not name the model's classes, so the labels' numbers are taken as they are.")
    return unchanged


def _yolo_names(file: Path) -> list[str]:
    if file.suffix != ".yaml":
        return [line.strip() for line in _read_text(file).splitlines() if line.strip()]
    try:
        # BaseLoader reads every value as a string, so that a class called "no" does not become False.
        names = yaml.load(_read_text(file), yaml.BaseLoader)["names"]
        return [str(names[str(at)] if isinstance(names, dict) else names[at]) for at in range(len(names))]
    except (yaml.YAMLError, KeyError, TypeError, RecursionError):
        return []


def _read_yolo(file: Path, size: tuple[int, int], order: list[int]) -> Array:
    rows = []
    for number, line in enumerate(_read_text(file).splitlines(), 1):
        if not (words := line.partition("#")[0].split()):
            continue
        try:
            label, *place = map(float, words)
            if len(place) < 4 or len(place) % 2 or not all(-0.01 <= each <= 1.01 for each in place):
                raise ValueError
        except ValueError:
            raise InputError(
                f"Line {number} of {file} is not a label in YOLO's form: {line[:80]!r}.",
                "Write the class number, then the centre, width and height as fractions of the image: "
                "0 0.5 0.5 0.2 0.1",
            ) from None
        if label not in range(len(order)):
            raise InputError(
                f"Line {number} of {file} has the class {label:g}, but they go from 0 to {len(order) - 1}.",
                "Number the classes as the model does.",
            )
        points = np.reshape(place, (-1, 2)) * size[::-1]
        # More than four numbers are the corners of a polygon.
        corners = points if len(points) > 2 else points[0] + points[1] * [[-0.5], [0.5]]
        rows.append([*corners.min(0), *corners.max(0), 0, order[int(label)]])
    return np.reshape(rows, (-1, 6))


class _Image(BaseModel):
    id: int | str
    file_name: str
    width: float | None = None
    height: float | None = None


class _Annotation(BaseModel):
    image_id: int | str
    category_id: int
    bbox: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
    iscrowd: bool | None = False


class _Category(BaseModel):
    id: int
    name: str


class _Coco(BaseModel):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


def _read_json(file: Path) -> Any:
    try:
        return json.loads(file.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{file} is not JSON: {error}.", "Export the labels again, in COCO's form."
        ) from None


def _coco(data: Dataset, file: Path, document: Any) -> Labels:
    try:
        coco = _Coco.model_validate(document)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "its top"
        raise InputError(
            f"{file} is not in COCO's form, at {place}: {first['msg']}.",
            "It needs images, categories, and annotations that each have a bbox.",
        ) from None
    numbers, rows = _class_numbers(data, file, coco), defaultdict(list)
    for each in coco.annotations:
        x, y, width, height = each.bbox
        rows[str(each.image_id)].append(
            [x, y, x + width, y + height, bool(each.iscrowd), numbers[each.category_id]]
        )
    if strays := rows.keys() - {str(each.id) for each in coco.images}:
        raise InputError(
            f"{file} has a box for the image {min(strays)}, which it does not list.", "Export it again."
        )
    entries = _entries(data, file, coco)
    data.note_unlabelled([image for image in data.images if image not in entries])
    if absent := len(coco.images) - len(entries):
        data.note(f"{absent:,} of the images that {file.name} lists are not in {data.folder}.")

    def read(image: Path, size: tuple[int, int]) -> Array | None:
        if not (entry := entries.get(image)):
            return None
        if entry.height and entry.width and (entry.height, entry.width) != size:
            raise InputError(
                f"{image.name} is {size[0]} high and {size[1]} wide, but {file.name} says {entry.height:g} "
                f"and {entry.width:g}.",
                "Give the images that were labelled, or scale the labels too.",
            )
        return np.reshape(np.array(rows[str(entry.id)], float), (-1, 6))

    return read


def _entries(data: Dataset, file: Path, coco: _Coco) -> dict[Path, _Image]:
    """Find each image's entry.

    The listed paths may be from another machine, so the longest matching suffix wins.
    """
    named = defaultdict(list)
    for entry in coco.images:
        parts = PurePosixPath(entry.file_name.replace("\\", "/")).parts
        named[parts[-1:]].append((parts, entry))
    found, owners = {}, dict[int, Path]()
    for image in data.images:
        own, listed = image.absolute().parts, named[(image.name,)]
        depths = [sum(parts[-n:] == own[-n:] for n in range(1, len(parts) + 1)) for parts, _ in listed]
        if listed:
            found[image] = listed[depths.index(max(depths))][1]
            if depths.count(max(depths)) > 1 or owners.setdefault(id(found[image]), image) != image:
                raise InputError(
                    f"Several images are called {image.name}, and {file.name} does not tell them apart.",
                    "Name only the folder that it labels.",
                )
    if not found:
        raise InputError(
            f"{file} lists none of the images in {data.folder}.", "Name the labels of these images."
        )
    return found


def _class_numbers(data: Dataset, file: Path, coco: _Coco) -> dict[int, int]:
    """Map category ids to class numbers: by name if the model has names, else in the order of the ids."""
    names, used = {each.id: each.name for each in coco.categories}, {x.category_id for x in coco.annotations}
    if used - names.keys():
        raise InputError(
            f"{file} has a box of the category {min(used - names.keys())}, which it does not list.",
            "Export it again.",
        )
    by_name = {key: number for key in used if (number := data.number_of(names[key])) is not None}
    if len(by_name) == len(used):
        return by_name
    # Some tools add a category that no box has, for the data set itself.
    for ids in (sorted(names), sorted(used)):
        if len(ids) == data.class_count and (not data.names or len(ids) == 1):
            if not data.names:
                data.note("The job names no classes, so they are taken to be the categories in order of id.")
                data.names = [names[key] for key in ids]
            return {key: number for number, key in enumerate(ids)}
    raise InputError(
        f"The category {names[min(used - by_name.keys())]!r} of {file.name} is none of the model's "
        f"{data.class_count} classes.",
        "Give `classes` in the job file the categories' names, in the order of the scores.",
    )
