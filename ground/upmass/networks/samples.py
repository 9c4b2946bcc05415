"""Reads a model's samples: a .npy file, an .npz file for several inputs, or a folder of images."""

import zipfile
from pathlib import Path

import numpy as np
from PIL import Image

from upmass.core.images import IMAGE_SUFFIXES, decode_image
from upmass.networks.errors import ModelError
from upmass.networks.graph import Array
from upmass.networks.lowering import Lowered
from upmass.networks.reference import Inputs
from upmass_onboard.nn_graph import Sizes, describe_shapes

# More samples than these would only make the rounding slower. They are chosen at random, with a fixed seed.
MAX_SAMPLES = 768
MAX_VALUES = 60_000_000
MIN_SAMPLES = 3


def _refusal(message: str, hint: str) -> ModelError:
    return ModelError(message, hint, "samples")


def read_samples(path: Path, lowered: Lowered) -> Inputs:
    """Each input's samples as float32, shuffled, with the samples along the first axis."""
    declared = lowered.graph.inputs
    arrays = [_read_images(path, lowered)] if path.is_dir() else _read_arrays(path, list(declared))
    # A model whose rows are not independent takes each sample whole, so they are stacked on an extra axis.
    rows = [
        [shape[0] if isinstance(shape[0], int) else 1] if lowered.document["batched"] else []
        for shape in declared.values()
    ]
    # Samples that were each saved with their batch axis of 1 are the same samples.
    arrays = [
        array[:, 0] if row and array.ndim == len(shape) + 1 and array.shape[1] == 1 else array
        for array, row, shape in zip(arrays, rows, declared.values(), strict=True)
    ]
    try:
        Sizes(lowered.document, [[*row, *array.shape[1:]] for row, array in zip(rows, arrays, strict=True)])
    except ValueError as error:
        wanted = describe_shapes(
            [["samples", *shape[len(row) :]] for row, shape in zip(rows, declared.values(), strict=True)]
        )
        raise _refusal(
            f"The samples have the shape {describe_shapes([array.shape for array in arrays])}, but {error}.",
            f"Save them as {wanted}, just as the network takes them.",
        ) from None
    count, least = min(map(len, arrays)), MIN_SAMPLES * max([1, *rows[0]])
    if count < least or count < max(map(len, arrays)):
        raise _refusal(
            f"There are {' and '.join(str(len(array)) for array in arrays)} samples.",
            f"Give each input at least {least}, and 200 if you can: some are kept back to measure the match.",
        )
    chosen = _choose(count, sum(array[0].size for array in arrays))
    samples = {
        name: np.asarray(array[chosen], np.float32) for name, array in zip(declared, arrays, strict=True)
    }
    if not all(np.isfinite(values).all() for values in samples.values()):
        raise _refusal("The samples hold NaN or infinity.", "Take those samples out.")
    if all(values.min() == values.max() for values in samples.values()):
        raise _refusal("Every value in the samples is the same.", "Give real inputs.")
    return samples


def _choose(count: int, values_each: int) -> Array:
    most = max(MIN_SAMPLES, min(MAX_SAMPLES, MAX_VALUES // max(1, values_each)))
    return np.random.default_rng(0).permutation(count)[:most]


def _read_arrays(path: Path, names: list[str]) -> list[Array]:
    try:
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        found = {names[0]: loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile):
        raise _refusal(
            f"{path.name} is not a whole .npy or .npz file of numbers.",
            "Save one array with numpy.save, or name a folder of images.",
        ) from None
    # numpy.savez names the arrays that it is given without names arr_0, arr_1 and so on.
    unnamed = len(found) == len(names) and (len(names) == 1 or all(key.startswith("arr_") for key in found))
    if not unnamed and not found.keys() >= set(names):
        raise _refusal(
            f"The model's inputs are {', '.join(names)}, and {path.name} does not have an array for each.",
            "Save them with numpy.savez, under those names.",
        )
    arrays = list(found.values()) if unnamed else [found[name] for name in names]
    if any(array.dtype.kind not in "biuf" or not array.ndim for array in arrays):
        raise _refusal(f"{path.name} does not hold arrays of real numbers.", "Save them as float32.")
    return arrays


def _read_images(folder: Path, lowered: Lowered) -> Array:
    """Pixels as the model takes them. For a model that takes any size, their common middle part."""
    shape, *others = lowered.graph.inputs.values()
    if others or len(shape) != 4 or not lowered.document["batched"]:
        raise _refusal(
            "The samples are images, but the model does not take one batch of images.",
            "Save its inputs with numpy.",
        )
    last = lowered.document["channels_last"]
    height, width, channels = shape[1:] if last else (*shape[2:], shape[1])
    files = sorted(
        file
        for file in folder.rglob("*")
        if file.suffix.lower() in IMAGE_SUFFIXES and not file.name.startswith(".") and file.is_file()
    )
    if not files:
        raise _refusal(
            f"The folder {folder.name} holds no images.", "Put PNG, JPEG, TIFF or PNM files in it."
        )
    chosen = _choose(len(files), _read_image(files[0], height, width, channels).size)
    images = [_read_image(files[at], height, width, channels) for at in chosen]
    if not lowered.graph.integer_pixels:
        images = [x.astype(np.float32) / np.iinfo(x.dtype).max for x in images]
    height, width = (min(image.shape[axis] for image in images) for axis in (0, 1))
    stack = np.stack(
        [x[(len(x) - height) // 2 :][:height, (x.shape[1] - width) // 2 :][:, :width] for x in images]
    )
    return stack if last else stack.transpose(0, 3, 1, 2)


def _read_image(file: Path, height: int | str, width: int | str, channels: int | str) -> Array:
    try:
        pixels = np.atleast_3d(decode_image(file.read_bytes()))
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise _refusal(
            f"The sample {file.name} cannot be read: {error}.", "Replace it, or take it out."
        ) from None
    if pixels.shape[2] == 1 and channels == 3:
        pixels = pixels.repeat(3, 2)
    if pixels.shape[2] == 4 and channels == 3:
        pixels = pixels[:, :, :3]  # the fourth is alpha
    if any(
        isinstance(wanted, int) and wanted != size
        for wanted, size in zip((height, width, channels), pixels.shape, strict=True)
    ):
        raise _refusal(
            "The sample {} is {} high and {} wide, with {} channels.".format(file.name, *pixels.shape),
            f"Make the images what the model takes: {height} by {width}, with {channels} channels.",
        )
    return pixels
