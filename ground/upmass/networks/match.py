"""Measures how closely a network with rounded weights matches the float32 original."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from upmass.networks.batches import HELD_OUT
from upmass.networks.errors import ModelError
from upmass.networks.graph import Array
from upmass.networks.lowering import Lowered
from upmass.networks.metrics import MatchCounter
from upmass.networks.minimum_match import MIN_HELD_OUT, MinimumMatch
from upmass.networks.predictions import Prediction, Predictor
from upmass.networks.reference import Inputs, Reference
from upmass.networks.store import Match
from upmass.networks.tasks import Task
from upmass.networks.weights import Weights
from upmass_onboard.nn_graph import checksums, seeded_codes


class Comparison:
    """Holds the original's predictions for some samples, and compares other weights or graphs with them."""

    def __init__(self, lowered: Lowered, batches: Sequence[Inputs], task: Task) -> None:
        self._batches, self._task, self._original = batches, task, Predictor(lowered, task)
        self._wanted = [prediction for batch in batches for prediction in self._original(batch)]
        self.samples = len(self._wanted)

    def measure(self, weights: Weights, pruned: Lowered | None = None) -> Match:
        """The match of these weights, in the original's graph or else in a `pruned` one."""
        network = Predictor(pruned, self._task) if pruned else self._original
        return self._compare(
            [prediction for batch in self._batches for prediction in network(batch, weights)]
        )

    def _compare(self, found: list[Prediction]) -> Match:
        counter = MatchCounter(self._task)
        for pair in zip(found, self._wanted, strict=True):
            counter.add(*pair)
        return counter.match()

    def require_enough_for(self, minimum: MinimumMatch) -> None:
        """Raise a ModelError if these samples are not enough to check the match against the minimum."""
        if minimum and self.samples < MIN_HELD_OUT:
            raise ModelError(
                f"Checking snr_db or agreement takes {MIN_HELD_OUT} held-out samples, not {self.samples}.",
                f"Give {HELD_OUT * MIN_HELD_OUT} samples or more, as a third are held out; or remove it.",
                "samples",
            )
        if self._compare(self._wanted).agreement is not None:
            return
        # A detector's SNR is dominated by the boxes' coordinates, and stays high even if its scores are
        # ruined.
        if self._task.kind == "detect" and (minimum.agreement is not None or minimum.snr_db is None):
            raise ModelError(
                "It finds no box in the held-out samples, so its match cannot be measured.",
                "Give samples that show objects, and check scale, mean and std. Or judge it by snr_db alone.",
                "samples",
            )
        if minimum.agreement is not None:
            raise ModelError(
                "The model's outputs have no classes to agree on.", "Use snr_db instead.", "agreement"
            )

    def has_one_class(self) -> bool:
        """Whether every sample has the same class. Then even a network that ignores its input agrees."""
        if self._task.kind == "detect" or not self._task.is_certain:
            return False
        outputs = zip(*(prediction.decisions for prediction in self._wanted), strict=True)
        ends = [(min(x.min() for x in each), max(x.max() for x in each)) for each in outputs]
        return bool(ends) and all(least == most for least, most in ends)


def _uniform_noise_range(values: Array) -> tuple[float, float]:
    """Return the range of uniform noise with these values' mean and spread.

    It is clipped to their range, because a network may divide by its input.
    """
    mean, reach = values.mean(), values.std() * 3**0.5
    return max(mean - reach, values.min()), min(mean + reach, values.max())


class SelfCheck:
    """Computes what the board's self-check expects: checksums of the scores for a seeded input."""

    def __init__(self, lowered: Lowered, shapes: list[list[int]], samples: Inputs | None) -> None:
        self._reference = Reference(
            lowered.graph, [each.name for each in lowered.scores], list(lowered.weights)
        )
        self._shapes, self._ranges, self._inputs = shapes, [], {}
        for number, (name, shape) in enumerate(zip(lowered.graph.inputs, shapes, strict=True)):
            low, high = _uniform_noise_range(samples[name]) if samples else (0, 1)
            self._ranges.append([float(f"{(low + high) / 2:.4g}"), float(f"{(high - low) / 65536:.3g}")])
            codes = np.frombuffer(seeded_codes(number, int(np.prod(shape))), "<u2").astype(np.int32)
            whole = ((codes >> 1) ^ -(codes & 1)).reshape(shape)
            self._inputs[name] = np.asarray(self._ranges[-1][0] + whole * self._ranges[-1][1], np.float32)

    def figures(self, weights: Weights) -> dict[str, Any]:
        sums = []
        nudged = {name: x * np.float32(1 + 1e-6) + np.float32(1e-7) for name, x in self._inputs.items()}
        runs = (self._reference.run(inputs, weights) for inputs in (self._inputs, nudged))
        for scores, moved in zip(*runs, strict=True):
            values, terms = scores.astype(np.float64).ravel(), scores.size / 7 + 1
            # The tolerance allows for random rounding errors, for a small bias that all values share, and for
            # a network that amplifies errors in the last bits.
            typical = np.sqrt(np.square(values).sum() / max(1, values.size))
            tolerance = typical * (1e-3 * terms**0.5 + 2e-5 * terms) + 1e-6
            with np.errstate(invalid="ignore"):
                tolerance += 10 * np.abs(moved.ravel() - values).max(initial=0)
            # Where the ground itself gets NaN or infinity, there is nothing to compare.
            sums.append(
                [float(f"{x:.7g}") for x in (tolerance, *checksums(values.tolist()))]
                if np.isfinite(tolerance)
                else [0]
            )
        return {"shapes": self._shapes, "inputs": self._ranges, "sums": sums}
