"""Lists every run that a campaign could have (its *options*) as arrays, with the time that each would take.

A *lane* is a resource that only one run can use at a time: a satellite's payload, or a place, which a run
blocks for the revisit time. A *claim* is the interval for which a run uses a lane. The lanes are laid end to
end on one time axis, so that every conflict is an overlap of two intervals.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from upmass.campaigns.assessment import AssessedRun, is_on
from upmass.campaigns.facts import CampaignSite, KnownRun, Passes, Rules, SatelliteTime, TimedWindow
from upmass.campaigns.free_time import FreeStarts, free_starts
from upmass.core.times import DAY
from upmass.operations import Pass, WindowShape, seconds_by_day

Array = NDArray[Any]

_LANE = 2**34  # each lane's length, which exceeds any Unix time plus any revisit time


class Claims:
    """A set of occupied intervals, against which other intervals can be tested for overlap."""

    def __init__(self, intervals: Array) -> None:
        begins, ends = intervals.reshape(-1, 2)[np.argsort(intervals[..., 0], axis=None)].T
        self._begins, self._reach = begins, np.maximum.accumulate(np.append(-1, ends))

    def overlap(self, intervals: Array) -> Array:
        return np.asarray(self._reach[np.searchsorted(self._begins, intervals[..., 1])] > intervals[..., 0])


class Options:
    """Each array has a row for each option. A booked run that still matches the file is an option too."""

    def __init__(
        self,
        sites: Sequence[CampaignSite],
        rules: Rules,
        passes: Passes,
        fleet: Mapping[str, SatelliteTime],
        assessed: Sequence[AssessedRun],
        now: float,
    ) -> None:
        self.sites, self.rules, self.satellite_ids = sites, rules, sorted(fleet)
        self.period = rules.period(now)
        self._numbers = {site.key: number for number, site in enumerate(sites)}
        self._lanes: dict[tuple[str, str], int] = {}
        self.passes: list[Pass] = []
        tables = [np.empty((0, 6), int)]
        for satellite_id in self.satellite_ids:
            over = [
                (n, each) for key, n in self._numbers.items() for each in passes[key].get(satellite_id, ())
            ]
            allowed = [(number, each) for number, each in over if rules.allow(each)]
            tables += self._on_satellite(satellite_id, fleet[satellite_id], allowed, assessed)
        self.site, self.satellite, self.found, self.start, self.gpu_start, self.known_run = np.concatenate(
            tables
        ).T
        """`found` indexes `passes`. `known_run` indexes the booked run that is kept or replaced, or is -1."""
        self.priorities = np.array([site.priority for site in sites], float)
        """The priority of each place."""
        self.priority = self.priorities[self.site]
        self.elevation = np.array([each.elevation for each in self.passes], float)[self.found]
        lanes = np.array(
            [[self._lane(each, shape) for shape in rules.shapes] for each in self.satellite_ids], int
        )
        lanes = lanes.reshape(-1, len(rules.shapes))[self.satellite]
        starts = [self.start, self.gpu_start][: len(rules.shapes)]
        self.claims = self._claims(self.site, lanes.T, rules.shapes, starts)
        """The intervals that each option occupies, indexed by option, lane (the place's first) and end."""
        self.days = self._days(self.start, self.gpu_start + rules.gpu.duration)
        """For each option, the first and the last day of the period to whose budget it is charged."""
        self._count_fixed([each.run for each in assessed if each.state == "fixed"])

    def __len__(self) -> int:
        return len(self.site)

    def windows(self, option: int) -> list[TimedWindow]:
        starts = (int(self.start[option]), int(self.gpu_start[option]))
        return list(map(TimedWindow, self.rules.shapes, starts))

    def served(self, taken: Array) -> Array:
        """By place, whether it has a run in this period: a fixed one, or one of the options `taken`."""
        served = self._has_fixed_run.copy()
        served[self.site[taken]] = True
        return served

    @staticmethod
    def whole_lane(lanes: Array) -> Array:
        return np.column_stack([lanes * _LANE, (lanes + 1) * _LANE])

    def runs_by_day(self, options: Array) -> Array:
        first, last = self.days[options].T
        size = len(self.fixed_seconds) + 1
        return np.cumsum(np.bincount(first, minlength=size) - np.bincount(last + 1, minlength=size))[:-1]

    def room(self, taken: Array) -> Array:
        """For each day, how many more runs the budget allows beside the options `taken`."""
        left = (self.rules.daily_budget or np.inf) - self.fixed_seconds
        return np.asarray(np.maximum(np.floor(left / self.rules.run_seconds) - self.runs_by_day(taken), 0))

    def clear(self, options: Array, taken: Array) -> Array:
        """Return those of `options` that overlap neither a fixed run nor one of the options `taken`."""
        claims = Claims(np.concatenate([self.fixed_claims, self.claims[taken].reshape(-1, 2)]))
        return np.asarray(options[~claims.overlap(self.claims[options]).any(axis=1)])

    def fitting(self, options: Array, taken: Array) -> Array:
        """Return those of `options` that could each be added to `taken`, with no overlap and in budget."""
        full = np.append(0, np.cumsum(self.room(taken) < 1))
        first, last = self.days[options].T
        return self.clear(options[full[last + 1] == full[first]], taken)

    def most_runs(self, options: Array, taken: Array) -> int:
        """An upper bound on how many of `options` can be added to `taken`.

        It is the least of the bounds that the budget and each kind of lane give separately.
        """
        bounds = [self.room(taken)[np.unique(self.days[options])].sum()]
        for claims in self.claims[options].swapaxes(0, 1):
            count = reach = 0
            for begin, end in claims[np.argsort(claims[:, 1])].tolist():
                if begin >= reach:
                    count, reach = count + 1, end
            bounds.append(count)
        return int(min(bounds))

    def _on_satellite(
        self,
        satellite_id: str,
        time: SatelliteTime,
        over: list[tuple[int, Pass]],
        assessed: Sequence[AssessedRun],
    ) -> Iterator[Array]:
        rules, satellite = self.rules, self.satellite_ids.index(satellite_id)
        own = {n: each for n, each in enumerate(assessed) if each.run.satellite_id == satellite_id}
        first, gpu = free_starts(rules, time, own.values(), self.period[1])
        duration = rules.shapes[0].duration
        rows = [
            (site, satellite, n, each.window_start(duration), 0, -1)
            for n, (site, each) in enumerate(over, len(self.passes))
        ]
        self.passes += [each for _, each in over]
        new = np.array(rows, int).reshape(-1, 6)
        all_starts = np.sort(new[:, 3])
        yield from self._placed(new[new[:, 3] >= time.earliest], first, gpu, all_starts)

        kept, replacing = [], []
        for number, each in own.items():
            if each.found and each.state in ("valid", "outdated"):
                run, known = each.run, (self._numbers[each.run.site], satellite, len(self.passes))
                self.passes.append(each.found)
                stays = run.windows[0].shape.duration == duration and is_on(
                    each.found, run.start + duration / 2
                )
                if each.state == "valid":
                    kept.append((*known, run.start, run.windows[-1].start, number))
                else:
                    replacing.append(
                        (*known, run.start if stays else each.found.window_start(duration), 0, number)
                    )
        yield np.array(kept, int).reshape(-1, 6)
        yield from self._placed(np.array(replacing, int).reshape(-1, 6), first, gpu, all_starts)

    def _placed(self, rows: Array, first: FreeStarts, gpu: FreeStarts, all_starts: Array) -> Iterator[Array]:
        """Yield the rows whose windows fit in the free time, with the GPU window's start filled in.

        After a capture, the GPU window takes the first free slot. If GPU windows are longer than captures,
        that slot may still be in use by the previous run. So a capture that could closely follow another gets
        a second option, whose GPU window is delayed by the difference in length.
        """
        rows = rows[first.next(rows[:, 3]) == rows[:, 3]]
        rows[:, 4] = rows[:, 3]
        capture, shape = self.rules.capture, self.rules.gpu
        if not capture:
            yield rows
            return
        rows[:, 4] = gpu.next(capture.padded(0)[1] - shape.padded(0)[0] + rows[:, 3])
        rows = rows[rows[:, 4] >= 0]
        yield rows
        if (wait := shape.length - capture.length) > 0:
            since, until = (
                np.searchsorted(all_starts, rows[:, 3] - gap, "right")
                for gap in (shape.length + wait, capture.length)
            )
            waiting = rows[since < until]
            waiting[:, 4] = gpu.next(waiting[:, 4] + wait)
            yield waiting[waiting[:, 4] >= 0]

    def _lane(self, satellite_id: str, shape: WindowShape) -> int:
        return self._lanes.setdefault((satellite_id, shape.type), len(self.sites) + len(self._lanes))

    def _claims(
        self, site: Any, lanes: Iterable[Any], shapes: Sequence[WindowShape], starts: Sequence[Any]
    ) -> Array:
        """Return the intervals that a run occupies on its lanes. The arguments may be arrays of runs."""
        spans = [list(shape.padded(start)) for shape, start in zip(shapes, starts, strict=True)]
        # The capture is copied when the GPU window's padding begins, which fails if the sensor is then taking
        # another. So the run keeps the sensor's lane until that time.
        spans[0][1] = np.maximum(spans[0][1], spans[-1][0])
        spans.insert(0, [starts[0], starts[0] + min(max(self.rules.revisit, 1), _LANE // 2)])
        claims = [
            np.stack(span, -1) + _LANE * np.expand_dims(lane, -1)
            for span, lane in zip(spans, [site, *lanes], strict=True)
        ]
        return np.stack(claims, -2)

    def _days(self, start: Any, end: Any) -> Array:
        return np.asarray((np.stack([start, end - 1], -1) - self.period[0]) // DAY)

    def _count_fixed(self, runs: list[KnownRun]) -> None:
        claims = [np.empty((0, 2), int)]
        spent = seconds_by_day((run.start, run.windows[-1].end, run.seconds) for run in runs)
        self.fixed_seconds = np.array([spent[start // DAY] for start in range(*self.period, DAY)], int)
        self._has_fixed_run = np.zeros(len(self.sites), bool)
        self.last_days = np.zeros(len(self.sites), int)
        """By place, the day of its last fixed run, counted from 1970. 0 if it has none."""
        for run in runs:
            shapes, site = [window.shape for window in run.windows], self._numbers.get(run.site)
            lanes = [self._lane(run.satellite_id, shape) for shape in shapes]
            own = self._claims(site or 0, lanes, shapes, [window.start for window in run.windows])
            claims.append(own[1:] if site is None else own)
            if site is None:
                continue
            self.last_days[site] = max(self.last_days[site], run.start // DAY)
            # A place counts as served if it has a run in this period, or is not due for one until after it.
            if run.start >= self.period[0] or run.start + self.rules.revisit >= self.period[1]:
                self._has_fixed_run[site] = True
        self.fixed_claims = np.concatenate(claims)
