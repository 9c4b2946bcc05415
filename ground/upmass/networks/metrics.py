"""The metrics by which two sets of predictions are compared, and their confidence intervals.

Each sample gives a row of counts, and a metric is a function of their sums. Intervals are bootstrapped over
whole samples, because the pixels or boxes of one image tend to go wrong together.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import stdtrit

from upmass.networks import boxes
from upmass.networks.graph import Array
from upmass.networks.minimum_match import POOR_AGREEMENT
from upmass.networks.predictions import Prediction
from upmass.networks.store import Match
from upmass.networks.tasks import Task

# This SNR is about float32's own precision. Identical outputs are given it, since JSON has no infinity.
BEST_DB = 140.0
_DRAWS = 400

Metric = Callable[[Array], Array]
"""Computes a metric from summed counts, which lie along the last axis."""


def decibels(sums: Array) -> Array:
    """Return the SNR from sums of (signal, noise)."""
    with np.errstate(all="ignore"):
        ratio = np.nan_to_num(10 * np.log10(sums[..., 0] / sums[..., 1] + 1e-30), nan=-BEST_DB)
    return np.where(sums[..., 1] == 0, BEST_DB, ratio.clip(-BEST_DB, BEST_DB))


def share(sums: Array) -> Array:
    """Return the accuracy from sums of (equal, total)."""
    return np.asarray(sums[..., 0] / sums[..., 1])


def mean_iou(sums: Array) -> Array:
    """Return the mean IoU from each class's (intersection, union). Classes that neither has are skipped."""
    shared, either = sums[..., ::2], sums[..., 1::2]
    return np.asarray((shared / np.maximum(either, 1)).sum(-1) / np.maximum((either > 0).sum(-1), 1))


def f1(sums: Array) -> Array:
    """Return the F1 score from sums of boxes (wanted, kept, added)."""
    return np.where(sums.sum(-1) > 0, 2 * sums[..., 1] / np.maximum(sums.sum(-1), 1), 1.0)


def class_counts(found: Array, wanted: Array) -> Array:
    return np.array([np.sum(found == wanted), wanted.size], float)


def mask_counts(found: Array, wanted: Array) -> Array:
    count = 1 + max(found.max(initial=0), wanted.max(initial=0))
    shared, *each = (np.bincount(x.ravel(), minlength=count) for x in (found[found == wanted], found, wanted))
    return np.column_stack([shared, sum(each) - shared]).ravel().astype(float)


def box_counts(found: Array, wanted: Array) -> Array:
    kept = boxes.hits(found, wanted).sum()
    return np.array([len(wanted), kept, len(found) - kept], float)


def noise_of(found: Prediction, wanted: Prediction) -> list[list[float]]:
    """Return each output's (signal, noise) for `decibels`."""
    with np.errstate(all="ignore"):
        pairs = zip(found.values, wanted.values, strict=True)
        return [[float(np.square(x, dtype=np.float64).sum()) for x in (b, a - b)] for a, b in pairs]


def table(rows: Sequence[Array]) -> Array:
    """Stack the rows, padded with zeros: a mask's row ends at the highest class that occurs in it."""
    width = max(map(len, rows))
    return np.array([np.pad(row, (0, width - len(row))) for row in rows])


def interval(counts: Array, metric: Metric) -> tuple[float, float] | None:
    """Return the metric's 95% confidence interval, or None if one sample is too few to give one."""
    count, total = len(counts), counts.sum(0)
    estimate = float(metric(total))
    if metric is share and total[1] == count:
        return _wilson(estimate, count)
    if count < 2:
        return None
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), _DRAWS)
    with np.errstate(all="ignore"):
        ends = np.percentile(metric(draws @ counts), [2.5, 97.5])
    # The bootstrap is too narrow for few samples, so widen it by Student's t.
    low, high = estimate + (ends - estimate) * stdtrit(count - 1, 0.975) / 1.96 * (count / (count - 1)) ** 0.5
    if metric is decibels:
        return round(float(low), 1), round(min(float(high), BEST_DB), 1)
    if metric is not mean_iou:
        # The bootstrap has no width if no sample was wrong, so also cover Wilson's interval.
        least, most = _wilson(estimate, max(1, total[1] if metric is share else total.sum() / 2))
        low, high = min(low, least), max(high, most)
    return round(max(float(low), 0), 3), round(min(float(high), 1), 3)


def _wilson(part: float, trials: float) -> tuple[float, float]:
    centre = (part * trials + 1.92) / (trials + 3.84)
    reach = 1.96 * (trials * part * (1 - part) + 0.96) ** 0.5 / (trials + 3.84)
    return round(max(float(centre - reach), 0), 3), round(min(float(centre + reach), 1), 3)


_BY_TASK: dict[str, tuple[Callable[[Array, Array], Array], Metric]] = {
    "classify": (class_counts, share),
    "segment": (mask_counts, mean_iou),
    "detect": (box_counts, f1),
}


class MatchCounter:
    """Sums how one network's predictions differ from another's. With several outputs, the worst counts."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._count, self._metric = _BY_TASK.get(task.kind, (class_counts, share))
        self._noise: list[list[list[float]]] = []
        self._rows: list[list[Array]] = []
        self._classes_seen: defaultdict[int, set[int]] = defaultdict(set)

    def add(self, found: Prediction, wanted: Prediction) -> None:
        self._noise.append(noise_of(found, wanted))
        self._rows.append(
            [self._count(*pair) for pair in zip(found.decisions, wanted.decisions, strict=True)]
        )
        for number, classes in enumerate([] if self._task.is_certain else wanted.decisions):
            self._classes_seen[number].update(np.unique(classes).tolist())

    def latest_error(self) -> tuple[float, float]:
        """Return the last sample's error in its classes or boxes, and in its values. Equal results give 0."""
        # Masks use the share of wrong pixels, since a rare class would dominate one sample's mean IoU.
        faults = [
            row[0] - row[1] + row[2] if self._metric is f1 else 1 - row[::2].sum() / row[1::2].sum()
            for row in self._rows[-1]
        ]
        return float(max(faults, default=0)), BEST_DB - float(decibels(np.array(self._noise[-1])).min())

    def match(self) -> Match:
        noise = np.array(self._noise)
        noisiest = noise[:, decibels(noise.sum(0)).argmin()]
        match = Match(snr_db=round(float(decibels(noisiest.sum(0))), 1), samples=len(noise))
        tables = [
            table(rows)
            for number, rows in enumerate(zip(*self._rows, strict=True))
            # If the same element is the largest in every sample, the output probably does not hold class
            # scores.
            if self._task.is_certain or len(self._classes_seen[number]) > 1
        ]
        if not any(counts.any() for counts in tables):
            match.interval = interval(noisiest, decibels)
            return match
        counts = min(tables, key=lambda each: float(self._metric(each.sum(0))))
        match.task, match.agreement = self._task.kind, round(float(self._metric(counts.sum(0))), 4)
        match.interval = interval(counts, self._metric)
        match.doubtful = not self._task.is_certain and match.agreement < POOR_AGREEMENT[self._task.kind]
        if self._metric is f1:
            total, kept, added = map(int, counts.sum(0))
            match.boxes = (total, kept, added)
        return match
