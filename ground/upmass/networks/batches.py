"""Splits a model's samples into batches for calibration, and held-out batches to measure the match on."""

from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from upmass.networks.duplicates import short_hashes
from upmass.networks.graph import Array
from upmass.networks.lowering import Lowered
from upmass.networks.minimum_match import MIN_HELD_OUT
from upmass.networks.reference import Inputs
from upmass_onboard.nn_graph import Sizes

# One sample in this many is held out of calibration, to measure the match.
HELD_OUT = 3
# Training needs more samples, so it holds out fewer, as long as MIN_HELD_OUT remain.
HELD_OUT_OF_TRAINING = 6
# These limit the multiply-adds of one batch and of all samples together, to bound memory and time.
BATCH_WORK, TOTAL_WORK = 2_000_000_000, 300_000_000_000
MAX_BATCH = 32


class Batches(NamedTuple):
    used: list[Inputs]
    held_out: list[Inputs]
    shapes: list[list[int]]
    """The shape of each input for one sample."""
    batch_work: int
    """The multiply-adds of one batch of `used`."""


def _held_out(lowered: Lowered, samples: Inputs, one_in: int) -> Array:
    """Choose which samples to hold out.

    They are evenly spaced by brightness, so that both sets span the range. The darkest and the brightest stay
    for calibration.
    """
    first = next(iter(samples.values()))
    held, ranks = np.zeros(len(first), bool), np.arange(1, len(first) - 1, one_in)
    # A model with a fixed batch size can only run whole batches, so round the count up.
    if missing := -len(ranks) % (_min_batch_size(lowered) or 1):
        ranks = np.linspace(1, len(first) - 2, len(ranks) + missing).round().astype(int)
    held[np.argsort(first.reshape(len(first), -1).mean(1), kind="stable")[ranks]] = True
    return held


def _held_out_batches(lowered: Lowered, samples: Inputs) -> list[Inputs]:
    cropped = _cropped(lowered, samples, TOTAL_WORK // 10)
    return _batches(lowered, cropped, max(TOTAL_WORK // HELD_OUT, MIN_HELD_OUT * _work(lowered, cropped)))[0]


class TrainingSet(NamedTuple):
    used: Inputs
    hashes: list[str]
    """A short hash of each sample in `used`."""
    held_out: list[Inputs]
    shapes: list[list[int]]
    """The shape of each input for one sample."""
    sample_work: int
    """The multiply-adds of one sample of `used`."""


def for_training(lowered: Lowered, samples: Inputs, trained_on: Collection[str] = ()) -> TrainingSet:
    """Split the samples for training.

    Those that earlier versions were `trained_on` would make an update's match look too good, so others are
    held out where possible.
    """
    count = len(next(iter(samples.values())))
    held = _held_out(lowered, samples, min(HELD_OUT_OF_TRAINING, max(HELD_OUT, count // (MIN_HELD_OUT + 1))))
    hashes = np.array(short_hashes(samples))
    known = np.array([each in trained_on for each in hashes])
    for old, new in zip(np.flatnonzero(held & known), np.flatnonzero(~held & ~known), strict=False):
        held[old], held[new] = False, True
    used = _cropped(lowered, {name: x[~held] for name, x in samples.items()}, BATCH_WORK)
    held_out = _held_out_batches(lowered, {name: x[held] for name, x in samples.items()})
    work = _work(lowered, used) // (_min_batch_size(lowered) or 1) or 1
    return TrainingSet(used, hashes[~held].tolist(), held_out, _shapes(lowered, samples), work)


def divide(lowered: Lowered, samples: Inputs) -> Batches:
    held = _held_out(lowered, samples, HELD_OUT)
    used = _cropped(lowered, {name: x[~held] for name, x in samples.items()}, BATCH_WORK)
    held_out = _held_out_batches(lowered, {name: x[held] for name, x in samples.items()})
    batches, work = _batches(lowered, used, TOTAL_WORK)
    return Batches(batches, held_out, _shapes(lowered, samples), work)


def _min_batch_size(lowered: Lowered) -> int:
    """Return the smallest batch size that the model takes, or 0 if its inputs have no batch axis."""
    first = next(iter(lowered.graph.inputs.values()))
    return 0 if not lowered.document["batched"] else first[0] if isinstance(first[0], int) else 1


def _shapes(lowered: Lowered, samples: Inputs) -> list[list[int]]:
    rows = _min_batch_size(lowered)
    return [[rows] * bool(rows) + list(x.shape[1:]) for x in samples.values()]


def _work(lowered: Lowered, samples: Inputs) -> int:
    return max(
        1, int(sum(Sizes(lowered.document, _shapes(lowered, samples))(lowered.document["multiply_adds"])))
    )


def _batches(lowered: Lowered, samples: Inputs, total_work: int) -> tuple[list[Inputs], int]:
    count, rows, work = len(next(iter(samples.values()))), _min_batch_size(lowered), _work(lowered, samples)
    if not rows:
        return [
            {name: x[at] for name, x in samples.items()} for at in range(min(count, total_work // work + 2))
        ], work
    count = min(count // rows, total_work // work + 2) * rows
    fixed = isinstance(next(iter(lowered.graph.inputs.values()))[0], int)
    size = rows if fixed else max(1, min(MAX_BATCH, BATCH_WORK // work))
    parts = [slice(at, min(at + size, count)) for at in range(0, count, size)]
    return [{name: x[part] for name, x in samples.items()} for part in parts], work * size // rows


def _cropped(lowered: Lowered, samples: Inputs, work: int) -> Inputs:
    """Crop large samples, if the model takes any size.

    For the same work, many small crops calibrate better than a few whole images.
    """
    (name, x), *others = samples.items()
    declared = lowered.graph.inputs[name][1:]
    free = (
        [axis for axis, size in enumerate(declared) if isinstance(size, str)]
        if _min_batch_size(lowered)
        else []
    )
    share = work / _work(lowered, samples)
    if others or not free or share >= 1:
        return samples
    shape, rng = list(x.shape[1:]), np.random.default_rng(0)
    for axis in free:
        shape[axis] = min(shape[axis], max(64, int(shape[axis] * share ** (1 / len(free))) // 32 * 32))
    corners = rng.integers(0, np.array(x.shape[1:]) - shape + 1, (len(x), len(shape)))
    cut = {
        name: np.stack(
            [each[tuple(map(slice, corner, corner + shape))] for each, corner in zip(x, corners, strict=True)]
        )
    }
    with suppress(ValueError):  # the network may not take that size
        _work(lowered, cut)
        return cut
    return samples
