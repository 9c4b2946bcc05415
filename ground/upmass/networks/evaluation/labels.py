"""Finds the labels of a set of images: class folders, masks, or boxes (see `box_labels`)."""

import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from upmass.core.errors import InputError
from upmass.core.images import IMAGE_SUFFIXES
from upmass.networks.graph import Array
from upmass.networks.pixels import LABEL_FOLDERS, list_images, read_pixels

UNLABELLED = -1

Labels = Callable[[Path, tuple[int, int]], Array | None]
"""From an image's file and its (height, width) to its class number, its mask or its boxes, if it has any."""


@dataclass
class Dataset:
    folder: Path
    images: list[Path]
    labels: Path | None
    """The file or folder of labels that the user named, if any."""
    names: list[str]
    """The names of the model's classes, if they are known. The names of class folders may supply them."""
    class_count: int
    note: Callable[[str], None]

    def number_of(self, name: str) -> int | None:
        for tidy in (str, _folded):
            if tidy(name) in (known := [tidy(each) for each in self.names]):
                return known.index(tidy(name))
        return None

    def places_for_label(self, image: Path) -> Iterator[Path]:
        """The folders that may hold an image's label file, as labels/val does for images/val."""
        if self.labels:
            inside = image.parent.relative_to(self.folder).parts
            yield from (self.labels.joinpath(*inside[at:]) for at in range(len(inside) + 1))
            return
        parts = image.parent.absolute().parts
        for at in reversed([at for at, part in enumerate(parts) if part.lower() == "images"]):
            for name in (*LABEL_FOLDERS, *map(str.title, LABEL_FOLDERS)):
                yield Path(*parts[:at], name, *parts[at + 1 :])
        yield from (image.parent / name for name in LABEL_FOLDERS)

    def note_unlabelled(self, images: Sequence[Path]) -> None:
        if images:
            more = f" and {len(images) - 5:,} more" if images[5:] else ""
            names = ", ".join(image.name for image in images[:5])
            self.note(f"There is no label for {names}{more}. They count only towards the match.")


def _folded(name: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFC", name).casefold())) or name


def class_folders(data: Dataset) -> Labels | None:
    """Read a classifier's labels, taking each image's class from the name of its folder."""
    inside = [image for image in data.images if image.parent != data.folder]
    folders = sorted({image.parent.name for image in inside})
    if not folders:
        return None
    numbers = {name: number for name in folders if (number := data.number_of(name)) is not None}
    if numbers and (unknown := [name for name in folders if name not in numbers]):
        raise InputError(
            f"The folder {unknown[0]} is named after none of the model's classes: {', '.join(data.names)}.",
            "Rename it, or take it out.",
        )
    numbers = numbers or _numbers_by_order(data, folders)
    if not numbers:
        return None
    data.note_unlabelled([image for image in data.images if image.parent == data.folder])
    return lambda image, size: None if image.parent == data.folder else np.array([numbers[image.parent.name]])


def _numbers_by_order(data: Dataset, folders: list[str]) -> dict[str, int]:
    in_order = {name: number for number, name in enumerate(folders)}
    if all(name.isdecimal() and int(name) < data.class_count for name in folders):
        by_name = {name: int(name) for name in folders}
        if len(folders) == data.class_count and by_name != in_order and not data.names:
            raise InputError(
                "The class folders are numbers, and the model may order them by value or alphabetically.",
                "List their names under `classes` in the job file, in the order of the scores.",
            )
        return by_name
    if len(folders) == data.class_count and not data.names:
        data.note("The job names no classes, so they are taken to be the folders in alphabetical order.")
        data.names = folders
        return in_order
    data.note(
        f"The folders ({', '.join(folders[:5])}) are not used as labels, as they are not the model's "
        f"{data.class_count} classes. They must have the names that the job file gives under classes."
    )
    return {}


def masks(data: Dataset) -> Labels | None:
    """Find a segmenter's masks. Each is named after its image, and holds a class number in each pixel."""
    listed: dict[Path, dict[str, Path]] = {}
    files: dict[Path, Path] = {}
    for image in data.images:
        for folder in filter(Path.is_dir, data.places_for_label(image)):
            if folder not in listed:
                found = [each for each in sorted(folder.iterdir()) if each.suffix.lower() in IMAGE_SUFFIXES]
                listed[folder] = {each.stem.removesuffix("_mask"): each for each in found}
            if image.stem in listed[folder]:
                files.setdefault(image, listed[folder][image.stem])
    if not files:
        return None
    data.note_unlabelled([image for image in data.images if image not in files])
    # Masks of two classes are often saved as black and white, so 255 then means class 1. Otherwise 255 marks
    # unlabelled pixels.
    white_is_one = data.class_count == 2 and not any((_read_mask(file) == 1).any() for file in files.values())

    def read(image: Path, size: tuple[int, int]) -> Array | None:
        if image not in files:
            return None
        mask, name = _read_mask(files[image]), files[image].name
        if mask.shape != size:
            raise InputError(
                f"The mask {name} is {len(mask)} by {mask.shape[1]}, and its image {size[0]} by {size[1]}.",
                "Give each mask its image's size.",
            )
        if data.class_count <= 255:
            mask[mask == 255] = 1 if white_is_one else UNLABELLED
        if mask.max() >= data.class_count:
            raise InputError(
                f"The mask {name} holds {mask.max()}, and the model's classes end at {data.class_count - 1}.",
                "Save class numbers from 0 as PNG or TIFF, with 255 for pixels that have no label.",
            )
        return mask

    return read


def _read_mask(file: Path) -> Array:
    pixels = read_pixels(file)[0]
    if file.suffix.lower() in (".png", ".tif", ".tiff"):
        try:
            with Image.open(file) as image:
                if image.mode in ("P", "1"):  # the palette's indices are the classes
                    return np.asarray(image).astype(bool if image.mode == "1" else int).astype(np.int32)
        except (OSError, ValueError):
            pass  # Pillow cannot read every TIFF, but those have no palette
    colours = pixels[..., : 1 if pixels.shape[2] < 3 else 3]
    if (colours != colours[..., :1]).any() or (colours != colours.round()).any():
        raise InputError(
            f"The mask {file.name} holds colours or fractions, not class numbers.",
            "Save it with one band of whole numbers, or with a palette.",
        )
    return colours[..., 0].astype(np.int32).clip(UNLABELLED)


def images_in(folder: Path, labels: Path | None) -> tuple[list[Path], list[Path]]:
    """As `list_images`, without what is in a folder of labels inside it."""
    inside = labels.resolve() if labels and folder.resolve() in labels.resolve().parents else None
    images, unread = (
        [file for file in files if not inside or inside not in file.resolve().parents]
        for files in list_images(folder)
    )
    return images, unread
