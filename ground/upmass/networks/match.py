"""How closely a network with rounded weights follows the float32 one."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from upmass.networks.graph import Array
from upmass.networks.lowering import Lowered
from upmass.networks.reference import Inputs, Reference
from upmass.networks.store import Match
from upmass.networks.weights import Weights
from upmass_onboard.nn_graph import checksums, seeded_codes

# float32's own rounding. Results that are equal count as this, which JSON can hold.
BEST_DB = 140.0


class Comparison:
    """Holds float32's outputs for some samples, and measures other weights against them."""

    def __init__(self, lowered: Lowered, batches: Sequence[Inputs], wants_agreement: bool) -> None:
        self._batches = batches
        ends = zip(lowered.graph.outputs, lowered.scores, lowered.document["outputs"], strict=True)
        # Class numbers have no signal and no noise, so the scores that they come from stand for them.
        signals = [scores.name if end["dtype"] == "int64" else name for name, scores, end in ends]
        self._axes = [scores.class_axis for scores in lowered.scores]
        if wants_agreement and all(axis is None for axis in self._axes):
            self._axes = [-1 if lowered.document["channels_last"] else 1] * len(signals)
        self._reference = Reference(
            lowered.graph, [*signals, *(each.name for each in lowered.scores)], list(lowered.weights)
        )
        self._wanted = self._results(None)
        self.samples = sum(
            len(next(iter(batch.values()))) if lowered.document["batched"] else 1 for batch in batches
        )

    def _results(self, weights: Weights | None) -> list[Array]:
        """Each output's values, then each classifying output's top classes."""
        count, rows = len(self._axes), []
        for results in self._reference.run_all(self._batches, weights):
            scored = zip(results[count:], self._axes, strict=True)
            tops = [
                x.argmax(axis)
                for x, axis in scored
                if axis is not None and x.ndim > max(axis, 0) and x.shape[axis] > 1
            ]
            rows.append([each.ravel() for each in results[:count] + tops])
        return [np.concatenate(parts) for parts in zip(*rows, strict=True)]

    @property
    def has_classes(self) -> bool:
        return len(self._wanted) > len(self._axes)

    def measure(self, weights: Weights) -> Match:
        """Of several outputs, the worst counts."""
        pairs, count = list(zip(self._results(weights), self._wanted, strict=True)), len(self._axes)
        shares = [float(np.mean(found == wanted)) for found, wanted in pairs[count:]]
        decibels = min(_decibels(found, wanted) for found, wanted in pairs[:count])
        return Match(
            snr_db=round(decibels, 1),
            agreement=round(min(shares), 4) if shares else None,
            samples=self.samples,
        )


def _decibels(found: Array, wanted: Array) -> float:
    signal, noise = (float(np.square(each, dtype=np.float64).sum()) for each in (wanted, found - wanted))
    if not noise:
        return BEST_DB
    return float(
        np.clip(np.nan_to_num(10 * np.log10(signal / noise + 1e-30), nan=-BEST_DB), -BEST_DB, BEST_DB)
    )


def _usual_range(values: Array) -> tuple[float, float]:
    """For uniform noise like these values. It stays among them, as a network may divide by its input."""
    mean, reach = values.mean(), values.std() * 3**0.5
    return max(mean - reach, values.min()), min(mean + reach, values.max())


class SelfCheck:
    """The figures by which the board checks itself: checksums of the scores for a seeded input."""

    def __init__(self, lowered: Lowered, shapes: list[list[int]], samples: Inputs | None) -> None:
        self._reference = Reference(
            lowered.graph, [each.name for each in lowered.scores], list(lowered.weights)
        )
        self._shapes, self._ranges, self._inputs = shapes, [], {}
        for number, (name, shape) in enumerate(zip(lowered.graph.inputs, shapes, strict=True)):
            low, high = _usual_range(samples[name]) if samples else (0, 1)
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
            # Room for each value's own error, for a small one that they all share, and for a network that
            # magnifies errors in the last bits.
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
