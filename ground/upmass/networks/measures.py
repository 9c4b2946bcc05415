"""How closely answers follow others, by their task's own measure, and how sure that figure is.

Each sample gives a row of counts, and a measure is a function of their sums. So its interval comes from
drawing the samples again, which allows for pixels or boxes of one image that go wrong together.
"""

from collections.abc import Callable, Sequence

import numpy as np

from upmass.networks import boxes
from upmass.networks.answers import Answer
from upmass.networks.graph import Array
from upmass.networks.store import Match
from upmass.networks.tasks import Task

# float32's own rounding. Results that are equal count as this, which JSON can hold.
BEST_DB = 140.0
_DRAWS = 400

Measure = Callable[[Array], Array]
"""From sums of counts, along the last axis."""


def decibels(sums: Array) -> Array:
    """Of (signal, noise)."""
    with np.errstate(all="ignore"):
        ratio = np.nan_to_num(10 * np.log10(sums[..., 0] / sums[..., 1] + 1e-30), nan=-BEST_DB)
    return np.where(sums[..., 1] == 0, BEST_DB, ratio.clip(-BEST_DB, BEST_DB))


def share(sums: Array) -> Array:
    """Of (same, all)."""
    return np.asarray(sums[..., 0] / sums[..., 1])


def mean_iou(sums: Array) -> Array:
    """Of each class's intersection, then each one's union. Classes that neither side has are left out."""
    shared, either = np.split(sums, 2, -1)
    return np.asarray((shared / np.maximum(either, 1)).sum(-1) / np.maximum((either > 0).sum(-1), 1))


def f1(sums: Array) -> Array:
    """Of boxes (wanted, kept, added)."""
    return np.where(sums.sum(-1) > 0, 2 * sums[..., 1] / np.maximum(sums.sum(-1), 1), 1.0)


def tally(task: Task, found: Sequence[Array], wanted: Sequence[Array]) -> tuple[Array, Measure]:
    """A row of counts for each sample's decisions, and the measure that they are for."""
    pairs = list(zip(found, wanted, strict=True))
    if task.kind == "classify":
        return np.array([[np.sum(a == b), b.size] for a, b in pairs], float), share
    if task.kind == "detect":
        hits = [boxes.hits(a, b) for a, b in pairs]
        return np.array([[len(b), x.sum(), (~x).sum()] for x, b in zip(hits, wanted, strict=True)], float), f1
    count, rows = 1 + max(int(x.max(initial=0)) for pair in pairs for x in pair), []
    for a, b in pairs:
        shared, *each = (np.bincount(x.ravel(), minlength=count) for x in (a[a == b], a, b))
        rows.append([*shared, *(sum(each) - shared)])
    return np.array(rows, float), mean_iou


def energies(found: Array, wanted: Array) -> list[float]:
    """The counts for `decibels`."""
    with np.errstate(all="ignore"):
        return [float(np.square(each, dtype=np.float64).sum()) for each in (wanted, found - wanted)]


def interval(counts: Array, measure: Measure) -> tuple[float, float]:
    """In which the measure of all such samples lies, with 95% confidence."""
    count, total = len(counts), counts.sum(0)
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), _DRAWS)
    with np.errstate(all="ignore"):
        low, high = np.percentile(measure(draws @ counts), [2.5, 97.5])
    if measure in (share, f1):
        # Drawing again cannot show a fault that no sample had, and Wilson's interval can.
        trials = max(1, total[1] if measure is share else total.sum() / 2)
        centre = (float(measure(total)) * trials + 1.92) / (trials + 3.84)
        reach = 1.96 * np.sqrt(trials * measure(total) * (1 - measure(total)) + 0.96) / (trials + 3.84)
        if measure is share and trials == count:
            low = high = centre
        low, high = max(0, min(low, centre - reach)), min(1, max(high, centre + reach))
    return float(low), float(high)


def compare(task: Task, noise: Array, found: Sequence[list[Array]], wanted: Sequence[list[Array]]) -> Match:
    """`noise` has the `energies` of each sample and output, and the lists have each sample's decisions.

    Of several outputs, the worst counts.
    """
    noisiest = noise[:, decibels(noise.sum(0)).argmin()]
    match = Match(snr_db=round(float(decibels(noisiest.sum(0))), 1), samples=len(noise))
    tallies = [
        tally(task, ours, theirs)
        for ours, theirs in zip(zip(*found, strict=True), zip(*wanted, strict=True), strict=True)
        # Where the same output is always the largest, the numbers may well not be classes at all.
        if task.is_certain or len(np.unique(np.concatenate([x.ravel() for x in theirs]))) > 1
    ]
    if not any(counts.any() for counts, _ in tallies):
        low, high = interval(noisiest, decibels)
        match.interval = (round(low, 1), round(high, 1))
        return match
    counts, measure = min(tallies, key=lambda each: float(each[1](each[0].sum(0))))
    low, high = interval(counts, measure)
    match.task, match.agreement = task.kind, round(float(measure(counts.sum(0))), 4)
    match.interval = (round(low, 3), round(high, 3))
    if task.kind == "detect":
        total, kept, added = map(int, counts.sum(0))
        match.boxes = (total, kept, added)
    return match


def noise_of(found: Answer, wanted: Answer) -> list[list[float]]:
    return [energies(a, b) for a, b in zip(found.values, wanted.values, strict=True)]
