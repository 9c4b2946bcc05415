"""Finds the rounding that meets a model's budget or floor."""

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
from upmass.networks.floors import Floor
from upmass.networks.lowering import Lowered
from upmass.networks.match import Comparison, SelfCheck
from upmass.networks.reference import Inputs
from upmass.networks.store import Match
from upmass.networks.tasks import Task
from upmass.networks.weights import Changes, Weights, apply, encode

# A search halves the range of the coarseness's logarithm this often.
BUDGET_STEPS, FLOOR_STEPS, PROBE_STEPS = 12, 8, 6
# With more weights than this a search takes minutes, so it ends once a rounding that is far over the budget
# is still far short of the floor. The search's quick rounding may need over twice the bytes of the last one.
MANY_WEIGHTS, FAR_OVER, FAR_SHORT_DB, FAR_SHORT_AGREEMENT = 500_000, 3, 3, 0.05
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
    """A trained base has a graph of its own, with only these channels."""
    trained_on: str = ""


class Hopeless(Exception):
    """Even `size` bytes, which are over the budget, give only `match`."""

    def __init__(self, size: int, match: Match) -> None:
        super().__init__(size, match)
        self.size, self.match = size, match


class Shrinker:
    """Rounds one network's weights against those that were `sent`, which are zeros for a base."""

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
        """The `unchanged` weights stay as they were sent."""
        self._layers = [each for each in calibration.find_layers(lowered) if each.name not in unchanged]
        self._staying = {name: sent[name] for name in unchanged - {each.bias for each in self._layers}}
        self._lowered = replace(lowered, weights=lowered.weights | self._staying)
        self._sent, self._task = sent, task
        self._count = sum(x.size for name, x in lowered.weights.items() if name not in self._staying)
        self.is_large = self._count > MANY_WEIGHTS
        self._check = SelfCheck(lowered, small_shapes(lowered), samples)
        parts = divide(lowered, samples) if samples else Batches([], [], small_shapes(lowered), 1)
        self._used, held, self.shapes, self._batch_work = parts
        self._total = len(self._used) + 2 * len(self._layers) * bool(samples) + BUDGET_STEPS + 1
        self._report: Callable[[int], None] = lambda done: progress.advance(title, done, self._total)
        self._done = itertools.count(1)
        self.judge = Comparison(lowered, held, task) if samples else None
        self._changes = lru_cache(2)(self._round)

    def _advance(self) -> None:
        self._report(min(next(self._done), self._total - 1))

    def finish(self) -> None:
        self._report(self._total)

    def _round(self, level: float) -> Changes:
        """`level` is the logarithm of the coarseness. At 0, the weights have about 8 bits each."""
        if not self._used or not self._layers:
            return rounding.round_blindly(self._lowered.weights, self._sent, self._layers, math.exp(level))
        coarseness = self._eight_bit_coarseness * math.exp(level)
        return rounding.round_calibrated(self._lowered.weights, self._sent, self._layers, coarseness)

    def _round_finely(self, level: float) -> Changes:
        """The slower and closer rounding, with as many samples as its time allows."""
        count = TOTAL_WORK // (self._batch_work * max(1, len(self._layers)))
        if not (count and self._used and self._layers):
            return self._changes(level)
        coarseness = self._eight_bit_coarseness * math.exp(level)
        return rounding.round_in_turn(
            self._lowered, self._sent, self._layers, coarseness, self._used[:count], self._advance
        )

    @cached_property
    def _eight_bit_coarseness(self) -> float:
        """Working this out calibrates the layers, which an exact model has no need of."""
        calibration.measure_inputs(self._lowered, self._layers, self._used, self._advance)
        calibration.measure_steps(self._lowered, self._layers, self._used, self._task, self._advance)
        weights = [self._lowered.weights[each.name] for each in self._layers]
        steps = [
            float(np.abs(w).max()) / 127 / layer.step for w, layer in zip(weights, self._layers, strict=True)
        ]
        return math.exp(np.average(np.log(np.maximum(steps, 1e-30)), weights=[each.size for each in weights]))

    def _candidate(self, changes: Changes, exact: bool = False) -> Candidate:
        weights = apply(changes, self._sent)
        match = self.judge.measure(weights) if self.judge else Match()
        match.exact = exact
        header = {"match": match.model_dump(exclude_defaults=True), "check": self._check.figures(weights)}
        return Candidate(encode(changes, header), match)

    def exact(self) -> Candidate:
        """The closest match that there is."""
        changes = rounding.keep_exact(self._lowered.weights) | dict.fromkeys(self._staying)
        return self._candidate(changes, exact=not self._staying)

    def eight_bits(self) -> Candidate:
        return self._candidate(self._changes(0.0))

    def within(self, budget: int, floor: Floor) -> Candidate:
        """The closest match in that many bytes. If nothing is so small, the smallest that there is.

        Raises Hopeless as soon as it is plain that a large network will not meet the floor.
        """
        if self._count < budget and len((exact := self.exact()).data) <= budget:
            return exact
        header = {
            "match": _LONGEST_MATCH.model_dump(exclude_defaults=True),
            "check": self._check.figures(self._lowered.weights),
        }

        lenient = Floor(
            None if floor.snr_db is None else floor.snr_db - FAR_SHORT_DB,
            None if floor.agreement is None else floor.agreement - FAR_SHORT_AGREEMENT,
        )

        @cache
        def size_at(level: float) -> int:
            size = len(encode(self._changes(level), header))
            if self.is_large and self.judge and size > FAR_OVER * budget:
                match = self.judge.measure(apply(self._changes(level), self._sent))
                if not lenient.is_met_by(match):
                    raise Hopeless(size, match)
            return size

        def level_for(room: float) -> float:
            return self._search(lambda level: size_at(level) <= room, BUDGET_STEPS, coarser_passes=True)

        if self.is_large:
            # The search for the budget itself may step over all the roundings that would show it hopeless.
            self._search(lambda level: size_at(level) <= FAR_OVER * budget, PROBE_STEPS, coarser_passes=True)
        # The finer rounding may take more bytes than the quick one of the search, so it gets a second try.
        room = budget * 0.995 - 20
        for _ in range(2):
            found = self._candidate(self._round_finely(level_for(room)))
            if len(found.data) <= budget:
                return found
            if self.is_large and not lenient.is_met_by(found.match):
                raise Hopeless(len(found.data), found.match)
            room -= 1.5 * (len(found.data) - budget)
        return self._candidate(self._changes(level_for(budget - 20)))

    def meeting(self, floor: Floor) -> Candidate:
        """The fewest bytes that meet the floor: float32 itself, if no rounding does."""
        assert self.judge
        # A share of few samples is a rough figure, so agreement must also hold on all the other samples.
        judges = [
            self.judge,
            *([Comparison(self._lowered, self._used, self._task)] if floor.agreement else []),
        ]

        def passes(level: float) -> bool:
            weights = apply(self._changes(level), self._sent)
            return all(floor.is_met_by(judge.measure(weights)) for judge in judges)

        found = self._candidate(self._changes(self._search(passes, FLOOR_STEPS, coarser_passes=False)))
        return found if floor.is_met_by(found.match) else self.exact()

    def _search(self, passes: Callable[[float], bool], steps: int, coarser_passes: bool) -> float:
        """The level that passes and is nearest to one that does not, from 14 bits a weight to nearly none."""
        good, bad = (8.0, -4.0) if coarser_passes else (-4.0, 8.0)
        for _ in range(steps):
            middle = (good + bad) / 2
            good, bad = (middle, bad) if passes(middle) else (good, middle)
            self._advance()
        return good
