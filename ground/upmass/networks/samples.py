"""Reads a model's samples: a .npy file, an .npz file for several inputs, or a folder of images."""

import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from upmass.job import ModelSpec
from upmass.networks.batches import HELD_OUT
from upmass.networks.duplicates import SeenSamples
from upmass.networks.errors import ModelError
from upmass.networks.graph import Array
from upmass.networks.lowering import Lowered
from upmass.networks.minimum_match import MIN_HELD_OUT
from upmass.networks.pixels import ImageInput, full_scale, list_images, name_unread, read_pixels
from upmass.networks.reference import Inputs
from upmass_onboard.nn_graph import Sizes, describe_shapes

# More samples than these would only make the rounding slower. They are chosen at random, with a fixed seed.
MAX_SAMPLES = 768
MAX_VALUES = 100_000_000
MIN_SAMPLES = 3


def _refusal(message: str, hint: str) -> ModelError:
    return ModelError(message, hint, "samples")


def read_samples(path: Path, lowered: Lowered, spec: ModelSpec, note: Callable[[str], None]) -> Inputs:
    """Each input's samples as float32, shuffled, with the samples along the first axis.

    `note` is told of any that are left out.
    """
    declared = lowered.graph.inputs
    if path.is_dir():
        arrays = _checked([_read_images(path, lowered, spec, note)], lowered)
    else:
        arrays = read_arrays(path, lowered, spec)
    chosen = _choose(len(arrays[0]), sum(array[0].size for array in arrays), spec, note)
    samples = {
        name: np.asarray(array[chosen], np.float32) for name, array in zip(declared, arrays, strict=True)
    }
    if not all(np.isfinite(values).all() for values in samples.values()):
        raise _refusal("The samples hold NaN or infinity.", "Take those samples out.")
    if all(values.min() == values.max() for values in samples.values()):
        raise _refusal("Every value in the samples is the same.", "Give real inputs.")
    samples = _without_duplicates(samples, lowered, note)
    batch = next(iter(declared.values()))[0] if lowered.document["batched"] else 1
    count, least = len(next(iter(samples.values()))), MIN_SAMPLES * (batch if isinstance(batch, int) else 1)
    if count < least:
        raise _refusal(
            f"There are {len(chosen)} samples{f', or {count} without copies' * (count < len(chosen))}.",
            f"Give each input at least {least}, and 200 if you can: some are kept back to measure the match.",
        )
    return samples


def _without_duplicates(samples: Inputs, lowered: Lowered, note: Callable[[str], None]) -> Inputs:
    """Drop duplicates. Otherwise a sample could be trained on while its copy is held out."""
    seen, is_duplicate = SeenSamples(lowered), []
    for row in zip(*samples.values(), strict=True):
        is_duplicate.append(row in seen)
        seen.add(row)
    if not any(is_duplicate):
        return samples
    note(
        f"{sum(is_duplicate):,} of the samples are copies of others, or mirrored or turned ones, "
        "and are left out."
    )
    return {name: x[~np.array(is_duplicate)] for name, x in samples.items()}


def _choose(count: int, values_each: int, spec: ModelSpec, note: Callable[[str], None]) -> Array:
    has_minimum = spec.agreement is not None or spec.snr_db is not None
    least = HELD_OUT * MIN_HELD_OUT if has_minimum and not spec.exact else MIN_SAMPLES
    if least > MIN_SAMPLES and least * values_each > 4 * MAX_VALUES:
        raise _refusal(
            f"Checking snr_db or agreement takes {least} samples. At {values_each:,} values each, "
            "they would fill the memory.",
            "Cut the samples into tiles, or remove snr_db and agreement.",
        )
    most = max(least, min(MAX_SAMPLES, MAX_VALUES // max(1, values_each)))
    if most < count:
        note(f"{most:,} of the {count:,} samples are enough, and were chosen at random.")
    return np.random.default_rng(0).permutation(count)[:most]


def read_arrays(path: Path, lowered: Lowered, spec: ModelSpec) -> list[Array]:
    """Every sample of a .npy or .npz file. There is an array for each input."""
    arrays = _load(path, list(lowered.graph.inputs))
    # An integer array cannot have been normalised already, so treat it as raw pixels.
    if spec.pixel_settings() and arrays[0].dtype.kind in "iu" and arrays[0].ndim == 4 and len(arrays[0]):
        if arrays[0].itemsize > 2 and not spec.scale:
            raise _refusal(
                f"{path.name} holds {arrays[0].dtype}, which does not show what value is full brightness.",
                "Save it as uint8 or uint16, or give the model a scale.",
            )
        images = ImageInput(lowered, spec)
        pixels = images.choose_bands(np.moveaxis(arrays[0], -1 if images.channels_last else 1, -1), path.name)
        arrays = [images.stack([images.normalise(x, full_scale(x)) for x in pixels])]
    return _checked(arrays, lowered)


def _checked(arrays: list[Array], lowered: Lowered) -> list[Array]:
    declared = lowered.graph.inputs
    # If a model cannot be batched, each sample is a whole input, and the file has an extra first axis that
    # counts them.
    rows = [
        [shape[0] if isinstance(shape[0], int) else 1] if lowered.document["batched"] else []
        for shape in declared.values()
    ]
    # Samples that were each saved with a batch axis of length 1 lose that axis.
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
    if len(set(map(len, arrays))) > 1 or not len(arrays[0]):
        raise _refusal(
            f"There are {' and '.join(str(len(array)) for array in arrays)} samples.",
            "Give some, and as many for each input.",
        )
    return arrays


def _load(path: Path, names: list[str]) -> list[Array]:
    try:
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        found = {names[0]: loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile):
        raise _refusal(
            f"{path.name} is not a whole .npy or .npz file of numbers.",
            "Save one array with numpy.save, or name a folder of images.",
        ) from None
    if not all(isinstance(each, np.ndarray) for each in found.values()):
        raise _refusal(
            f"{path.name} is an archive of other files than arrays.", "Unpack it, and name the folder."
        )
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


def _read_images(folder: Path, lowered: Lowered, spec: ModelSpec, note: Callable[[str], None]) -> Array:
    """Read a folder's images as one batch. If their sizes differ, all are centre-cropped to the smallest."""
    images = ImageInput(lowered, spec)
    files, unread = list_images(folder)
    if not files:
        also = f" {name_unread(unread, folder)}" if unread else ""
        raise _refusal(
            f"The folder {folder.name} holds no images.{also}", "Put PNG, JPEG, TIFF or PNM files in it."
        )
    if unread:
        note(name_unread(unread, folder))
    chosen = _choose(len(files), _read_image(files[0], images).size, spec, note)
    read = [_read_image(files[at], images) for at in chosen]
    if odd := [files[at].name for at, x in zip(chosen, read, strict=True) if x.shape[2] != read[0].shape[2]]:
        raise _refusal(
            f"The samples {odd[0]} and {files[chosen[0]].name} have different counts of bands.",
            "Say which the model takes with `bands`.",
        )
    height, width = (min(x.shape[axis] for x in read) for axis in (0, 1))
    return images.stack(
        [x[(len(x) - height) // 2 :][:height, (x.shape[1] - width) // 2 :][:, :width] for x in read]
    )


def _read_image(file: Path, images: ImageInput) -> Array:
    x = images.read(file)
    if images.height not in (None, x.shape[0]) or images.width not in (None, x.shape[1]):
        raise _refusal(
            f"The sample {file.name} is {x.shape[0]} high and {x.shape[1]} wide.",
            f"Make the images what the model takes: {images.height or 'any'} by {images.width or 'any'}.",
        )
    return x


def full_scale_of(samples: Path) -> float | None:
    """Return the value of full brightness in a folder's first image, or None for a file of arrays."""
    return read_pixels(list_images(samples)[0][0])[1] if samples.is_dir() else None


def input_ranges(samples: Inputs | None, typical: bool = False) -> list[tuple[float, float]]:
    """Return each input's minimum and maximum, or with `typical` the medians of each sample's.

    They are rounded to three digits, since they are uplinked as text.
    """
    rows = [x.reshape(len(x) if typical else 1, -1) for x in (samples or {}).values()]
    return [(float(f"{np.median(x.min(1)):.3g}"), float(f"{np.median(x.max(1)):.3g}")) for x in rows]
