"""Searches for the quantisation step that meets a model's budget or its minimum match."""

import itertools
import math
from collections.abc import Callable, Set
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache

import numpy as np

from upmass.core.progress import Progress
from upmass.networks import calibration, rounding
from upmass.networks.batches import TOTAL_WORK, Batches, divide
from upmass.networks.conversion import small_shapes
from upmass.networks.lowering import Lowered
from upmass.networks.match import Comparison, SelfCheck
from upmass.networks.minimum_match import MinimumMatch
from upmass.networks.reference import Inputs
from upmass.networks.store import Match
from upmass.networks.tasks import Task
from upmass.networks.weights import Changes, Weights, apply, encode

# The number of bisection steps in each kind of search over the logarithm of the coarseness.
BUDGET_STEPS, MINIMUM_STEPS, PROBE_STEPS = 12, 8, 6
# Above MANY_WEIGHTS a search takes minutes. So it gives up once a file of over FAR_OVER times the budget
# still misses the minimum match by FAR_SHORT_DB or FAR_SHORT_AGREEMENT. The factor is large because the
# search's quick rounding can take over twice the bytes of the final one.
MANY_WEIGHTS, FAR_OVER, FAR_SHORT_DB, FAR_SHORT_AGREEMENT = 500_000, 3, 3, 0.05
# The search does not yet know the final match, so it sizes the header with this one, which is about as long
# as any.
_LONGEST_MATCH = Match(
    snr_db=12.3, agreement=0.1234, samples=123, task="detect", interval=(0.567, 0.891), boxes=(245, 236, 17)
)


@dataclass(frozen=True)
class Candidate:
    """A weights file, and how well the network then matches float32."""

    data: bytes
    match: Match
    graph: bytes = b""
    channels: str = ""
    """For a trained base: the mask of the channels that its pruned `graph` keeps."""
    trained_on: str = ""


class BudgetTooSmall(Exception):
    """The search gave up: even `size` bytes, which are over the budget, gave only `match`."""

    def __init__(self, size: int, match: Match) -> None:
        super().__init__(size, match)
        self.size, self.match = size, match


class Shrinker:
    """Quantises the difference between a network's weights and those already `sent` (zeros for a base)."""

    def __init__(
        self,
        lowered: Lowered,
        sent: Weights,
        samples: Inputs | None,
        task: Task,
        progress: Progress,
        title: str,
        unchanged: Set[str] = frozenset(),
    ) -> None:
        """The weights named in `unchanged` keep the values that they have on board."""
        self._layers = [each for each in calibration.find_layers(lowered) if each.name not in unchanged]
        self._kept_as_sent = {name: sent[name] for name in unchanged - {each.bias for each in self._layers}}
        self._lowered = replace(lowered, weights=lowered.weights | self._kept_as_sent)
        self._sent, self._task = sent, task
        self._count = sum(x.size for name, x in lowered.weights.items() if name not in self._kept_as_sent)
        self.is_large = self._count > MANY_WEIGHTS
        self._check = SelfCheck(lowered, small_shapes(lowered), samples)
        parts = divide(lowered, samples) if samples else Batches([], [], small_shapes(lowered), 1)
        self._used, held, self.shapes, self._batch_work = parts
        self._total = len(self._used) + 2 * len(self._layers) * bool(samples) + BUDGET_STEPS + 1
        self._report: Callable[[int], None] = lambda done: progress.advance(title, done, self._total)
        self._done = itertools.count(1)
        self.comparison = Comparison(lowered, held, task) if samples else None
        self._changes = lru_cache(2)(self._round)

    def _advance(self) -> None:
        self._report(min(next(self._done), self._total - 1))

    def finish(self) -> None:
        self._report(self._total)

    def _round(self, level: float) -> Changes:
        """`level` is the logarithm of the coarseness. At 0, the weights have about 8 bits each."""
        if not self._used or not self._layers:
            return rounding.round_uncalibrated(
                self._lowered.weights, self._sent, self._layers, math.exp(level)
            )
        coarseness = self._eight_bit_coarseness * math.exp(level)
        return rounding.round_calibrated(self._lowered.weights, self._sent, self._layers, coarseness)

    def _round_finely(self, level: float) -> Changes:
        """Round more accurately, by refitting each layer in turn, on as many samples as TOTAL_WORK allows."""
        count = TOTAL_WORK // (self._batch_work * max(1, len(self._layers)))
        if not (count and self._used and self._layers):
            return self._changes(level)
        coarseness = self._eight_bit_coarseness * math.exp(level)
        return rounding.round_with_refit(
            self._lowered, self._sent, self._layers, coarseness, self._used[:count], self._advance
        )

    @cached_property
    def _eight_bit_coarseness(self) -> float:
        """The coarseness that gives about 8 bits a weight.

        Finding it runs the calibration. That is put off until first use, since exact models do not need it.
        """
        calibration.measure_inputs(self._lowered, self._layers, self._used, self._advance)
        calibration.measure_steps(self._lowered, self._layers, self._used, self._task, self._advance)
        weights = [self._lowered.weights[each.name] for each in self._layers]
        steps = [
            float(np.abs(w).max()) / 127 / layer.step for w, layer in zip(weights, self._layers, strict=True)
        ]
        return math.exp(np.average(np.log(np.maximum(steps, 1e-30)), weights=[each.size for each in weights]))

    def _candidate(self, changes: Changes, exact: bool = False) -> Candidate:
        weights = apply(changes, self._sent)
        match = self.comparison.measure(weights) if self.comparison else Match()
        match.exact = exact
        header = {"match": match.model_dump(exclude_defaults=True), "check": self._check.figures(weights)}
        return Candidate(encode(changes, header), match)

    def exact(self) -> Candidate:
        """Keep the weights as float32, except those that stay as they were sent."""
        changes = rounding.keep_exact(self._lowered.weights) | dict.fromkeys(self._kept_as_sent)
        return self._candidate(changes, exact=not self._kept_as_sent)

    def eight_bits(self) -> Candidate:
        return self._candidate(self._changes(0.0))

    def within(self, budget: int, minimum: MinimumMatch) -> Candidate:
        """Return the closest match within the budget, or the smallest rounding if none fits.

        Raises BudgetTooSmall as soon as it is clear that a large network will not meet the minimum.
        """
        if self._count < budget and len((exact := self.exact()).data) <= budget:
            return exact
        header = {
            "match": _LONGEST_MATCH.model_dump(exclude_defaults=True),
            "check": self._check.figures(self._lowered.weights),
        }

        lenient = MinimumMatch(
            None if minimum.snr_db is None else minimum.snr_db - FAR_SHORT_DB,
            None if minimum.agreement is None else minimum.agreement - FAR_SHORT_AGREEMENT,
        )

        @cache
        def size_at(level: float) -> int:
            size = len(encode(self._changes(level), header))
            if self.is_large and self.comparison and size > FAR_OVER * budget:
                match = self.comparison.measure(apply(self._changes(level), self._sent))
                if not lenient.is_met_by(match):
                    raise BudgetTooSmall(size, match)
            return size

        def level_for(room: float) -> float:
            return self._search(lambda level: size_at(level) <= room, BUDGET_STEPS, coarser_passes=True)

        if self.is_large:
            # First search near FAR_OVER times the budget, where a hopeless network shows itself. The search
            # for the budget itself may skip those sizes.
            self._search(lambda level: size_at(level) <= FAR_OVER * budget, PROBE_STEPS, coarser_passes=True)
        # The finer rounding may take more bytes than the quick one of the search, so it gets a second try.
        room = budget * 0.995 - 20
        for _ in range(2):
            found = self._candidate(self._round_finely(level_for(room)))
            if len(found.data) <= budget:
                return found
            if self.is_large and not lenient.is_met_by(found.match):
                raise BudgetTooSmall(len(found.data), found.match)
            room -= 1.5 * (len(found.data) - budget)
        return self._candidate(self._changes(level_for(budget - 20)))

    def meeting(self, minimum: MinimumMatch) -> Candidate:
        """Return the smallest rounding that meets the minimum, or float32 if none does."""
        assert self.comparison
        # Agreement on few samples is noisy, so it must hold on the calibration samples too.
        comparisons = [
            self.comparison,
            *([Comparison(self._lowered, self._used, self._task)] if minimum.agreement else []),
        ]

        def passes(level: float) -> bool:
            weights = apply(self._changes(level), self._sent)
            return all(minimum.is_met_by(comparison.measure(weights)) for comparison in comparisons)

        found = self._candidate(self._changes(self._search(passes, MINIMUM_STEPS, coarser_passes=False)))
        return found if minimum.is_met_by(found.match) else self.exact()

    def _search(self, passes: Callable[[float], bool], steps: int, coarser_passes: bool) -> float:
        """Bisect for the level at which `passes` changes, and return the side on which it passes.

        The levels range from about 14 bits a weight to almost none.
        """
        good, bad = (8.0, -4.0) if coarser_passes else (-4.0, 8.0)
        for _ in range(steps):
            middle = (good + bad) / 2
            good, bad = (middle, bad) if passes(middle) else (good, middle)
            self._advance()
        return good
