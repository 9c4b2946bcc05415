"""Turns image files into a network's input, as `upmass_onboard.frames` does with a frame."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from upmass.core.images import IMAGE_SUFFIXES, read_image
from upmass.job import ModelSpec
from upmass.networks.errors import ModelError
from upmass.networks.graph import Array
from upmass.networks.lowering import Lowered

LABEL_FOLDERS = ("labels", "masks", "annotations")
# Files that often lie beside images, and need no note when skipped: labels, metadata and thumbnails.
_COMPANIONS = (".txt", ".json", ".xml", ".csv", ".md", ".yaml", ".yml", ".cache", ".db", ".ini", ".prj")
_GEOREFERENCES = (".tfw", ".jgw", ".pgw", ".ovr", ".geojson")


def list_images(folder: Path) -> tuple[list[Path], list[Path]]:
    """The images in a folder and below it, and the files that may be images of a kind that is not read."""
    files = sorted(_visible_files(folder, set()))
    others = [
        file for file in files if file.suffix.lower() not in (*IMAGE_SUFFIXES, *_COMPANIONS, *_GEOREFERENCES)
    ]
    return [file for file in files if file.suffix.lower() in IMAGE_SUFFIXES], others


def _visible_files(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """Yield a folder's files, skipping folders of labels. Links are followed, as data sets often use them."""
    seen.add(folder.resolve())
    entries = sorted(folder.iterdir())
    has_images = any(
        each.name.lower() == "images" or each.suffix.lower() in IMAGE_SUFFIXES for each in entries
    )
    for each in entries:
        if each.name.startswith(".") or each.name == "__MACOSX":
            continue
        if not each.is_dir():
            yield each
        elif each.resolve() not in seen and not (has_images and each.name.lower() in LABEL_FOLDERS):
            yield from _visible_files(each, seen)


def name_unread(files: list[Path], folder: Path) -> str:
    names = ", ".join(file.relative_to(folder).as_posix() for file in files[:5])
    more = f" and {len(files) - 5:,} more" if files[5:] else ""
    return f"Only PNG, JPEG, TIFF and PNM files are read, so {folder.name} is used without {names}{more}."


def read_pixels(file: Path) -> tuple[Array, float]:
    """An image's stored values as (height, width, bands), and the value that stands for full brightness."""
    try:
        if file.exists() and not file.is_file():
            raise ValueError("it is not a plain file")
        pixels, full = read_image(file)
    except (OSError, ValueError) as error:
        raise ModelError(
            f"The image {file.name} cannot be read: {error}.", "Replace it, or take it out.", "samples"
        ) from None
    return np.atleast_3d(pixels), full


def full_scale(pixels: Array) -> float:
    return float(np.iinfo(pixels.dtype).max) if pixels.dtype.kind in "iu" else 1.0


class ImageInput:
    """A network's one input of images, with the job's `bands`, `scale`, `mean` and `std`."""

    def __init__(self, lowered: Lowered, spec: ModelSpec) -> None:
        shape, *others = lowered.graph.inputs.values()
        if others or len(shape) != 4 or not lowered.document["batched"]:
            raise ModelError(
                "The model does not take one batch of images.",
                "Save its inputs with numpy, and give no scale, mean, std or bands.",
                next(iter(spec.pixel_settings()), "samples"),
            )
        self.channels_last: bool = lowered.document["channels_last"]
        sizes = shape[1:] if self.channels_last else [*shape[2:], shape[1]]
        self.height, self.width, self.channels = (None if isinstance(size, str) else size for size in sizes)
        self._spec, self._unscaled = spec, lowered.graph.integer_pixels
        for key in ("bands", "mean", "std"):
            given = getattr(spec, key)
            if isinstance(given, list) and self.channels not in (None, len(given)):
                raise ModelError(
                    f"{key} has {len(given)} numbers, and the model takes {self.channels} channels.",
                    "Give one for each channel.",
                    key,
                )

    def read(self, file: Path) -> Array:
        """float32, as (height, width, channels), of whatever size the image has."""
        pixels, full = read_pixels(file)
        return self.normalise(self.choose_bands(pixels, file.name), full)

    def choose_bands(self, pixels: Array, name: str) -> Array:
        given, bands = pixels.shape[-1], self._spec.bands
        if bands and max(bands) >= given:
            raise ModelError(
                f"{name} has no band {max(bands)}: its bands are numbered from 0 to {given - 1}.",
                "Correct `bands`, or take the image out.",
                "bands",
            )
        # A grey image is repeated to make RGB, and RGBA loses its alpha.
        bands = bands or {(1, 3): [0, 0, 0], (4, 3): [0, 1, 2]}.get((given, self.channels or given))
        if not bands and self.channels not in (None, given):
            raise ModelError(
                f"{name} has {given} bands, and the model takes {self.channels}.",
                "Say which it takes with `bands`, counting from 0; or take the image out.",
                "samples",
            )
        return pixels[..., bands] if bands else pixels

    def normalise(self, pixels: Array, full: float) -> Array:
        spec, values = self._spec, pixels.astype(np.float32)
        values = values * np.float32(spec.scale) if spec.scale else values / (1 if self._unscaled else full)
        try:
            return (values - np.asarray(spec.mean, np.float32)) / np.asarray(spec.std, np.float32)
        except ValueError:
            raise ModelError(
                f"The images have {pixels.shape[-1]} bands, and mean or std has another count of numbers.",
                "Give one number, or one for each band.",
                "mean",
            ) from None

    def stack(self, images: list[Array]) -> Array:
        """Images of one size, as a batch in the network's layout."""
        batch = np.stack(images)
        return batch if self.channels_last else batch.transpose(0, 3, 1, 2)
