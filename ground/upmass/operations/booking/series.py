"""Plans the runs that a request lacks, counting those already booked. A single run is a series of one."""

from collections.abc import Callable

from upmass.core.errors import InputError
from upmass.core.times import utc
from upmass.operations.booking.capture_sources import ready_at, require_after, usable_source
from upmass.operations.booking.plan import DeployContext, SatellitePlan
from upmass.operations.known_windows import UNLISTED
from upmass.operations.runs import Run
from upmass.operations.scheduling import LEAD_SECONDS, attitude
from upmass.operations.slot_warnings import hidden_window_warning

Positions = list[Run | None]
"""The run at each position of the series, or None where one is lacking."""


def _filled(positions: Positions) -> int:
    return sum(run is not None for run in positions)


class Series:
    def __init__(self, context: DeployContext, plan: SatellitePlan) -> None:
        self.context, self.plan, self.request = context, plan, context.request
        self.asked = context.asked.model_copy()
        self.source = usable_source(plan, self.asked.input_from) if self.asked.input_from else None
        if self.source:
            self.asked.input_from = self.source.run_id

    def plan_runs(self) -> None:
        request, plan, now = self.request, self.plan, self.context.now
        earliest = max(now + LEAD_SECONDS, plan.safe_start)
        if self.source and (request.moves or self.asked.target):
            # The user has left the time to upmass. A plain deploy is refused instead, and told the time.
            earliest = max(earliest, ready_at(self.source))
        due = previous = 0
        for index, run in enumerate(self._assign(self._runs_that_meet(plan.ahead))):
            if run:
                plan.existing.append(self._tighten(run))
                if index and run.replaces and not request.start and abs(run.start - due) > request.every / 4:
                    plan.notes.append(f"{run.run_id} is out of step with the series, and still counts in it.")
            else:
                run = self.context.new_run(plan, self.asked)
                if request.start:
                    plan.placer.pin(run, request.start.at(now) + index * request.every, now)
                elif not index:
                    plan.placer.place(run, run.slots[0], earliest)
                else:
                    self._place_step(run, due, previous)
                if self.source:
                    require_after(self.source, run)
                plan.placer.hold(run)
                plan.runs.append(run)
            # Steps count from the first run, so that one displaced window does not shift the rest. They start
            # afresh after a step that had no pass.
            if not index or (self.asked.target and run.start > due + request.every / 2):
                due = run.start
            due, previous = due + request.every, run.start

    def _place_step(self, run: Run, due: int, previous: int) -> None:
        plan, half = self.plan, self.request.every // 2
        # Passes do not keep to the clock: the day's pass may come a little before it is due.
        soonest = max(due - half, previous + half) if self.asked.target else due
        plan.placer.place(run, run.slots[0], max(soonest, plan.safe_start), near=due)

    def _may_run_off_list(self) -> bool:
        """Whether the list ends with another machine's run of this series, whose next slot is taken."""
        plan, every, criteria = self.plan, self.request.every, self.plan.placer.pass_criteria
        end = max((window.start for window in plan.known.listed.values()), default=None)
        last = next(
            (run for run in plan.existing + plan.kept if run.window.start == end and not run.deployed_at),
            None,
        )
        if not last or not every:
            return False
        slot, due = last.slots[0], last.start + every
        starts = [] if criteria else [due]
        # A step takes a pass a little before it is due, or else the first one after.
        for found in criteria.passes(due - every / 2) if criteria else ():
            starts.append(round(found.peak - slot.duration / 2))
            if starts[-1] >= due:
                break
        return not all(plan.known.is_offered(slot.model_copy(update={"start": start})) for start in starts)

    def drop_runs_booked_meanwhile(self) -> None:
        """Since the plan was made, another command or a teammate may have booked what it still lacks."""
        plan = self.plan
        for run in plan.runs:
            if self.source and run.state == "planned" and not run.window.in_doubt:
                run.input_from = self.source.run_id
                require_after(self.source, run)
        if not (others := self._runs_that_meet(plan.ahead)):
            return
        # Whatever is, or may be, paid for fills the positions first.
        ranked = sorted(plan.runs + others, key=lambda run: (run.state == "planned", run.is_untouched))
        chosen = self._assign(ranked)
        needless = [run for run in plan.runs if run.state == "planned" and run not in chosen]
        kept = [run for run in plan.runs if run not in needless]
        plan.existing += [run for run in others if run in chosen][: max(0, self.request.count - len(kept))]
        if plan.existing:
            plan.abandoned += needless
            plan.runs = kept

    def require_consent(self) -> None:
        """Spend nothing on a window that may exist already, unless the user says so."""
        plan, session = self.plan, self.context.session
        unbooked = (run for run in plan.runs if not any(slot.window_id for slot in run.slots))
        if self.request.again or all(run.state == "booked" or plan.known.may_hide(run) for run in unbooked):
            return
        doubts = []
        if not self.request.start and self._may_run_off_list():
            doubts.append(
                "The list ends with another machine's series, and the next slot of that series is taken."
                " upmass cannot tell whether the list is cut short."
            )
        anonymous = [
            window for window in plan.anonymous_windows() if window.duration == self.context.duration
        ]
        if anonymous and not self.request.start:
            doubts.append(
                f"{plan.satellite_id} has a window of this length at {utc(anonymous[0].start)} that this"
                " machine did not book. The list has no parameters, so upmass cannot tell which job it runs."
            )
        unfinished = [r for r in self.context.ledger.runs(plan.satellite_id) if r.state == "planned"]
        for run in self._runs_that_meet(unfinished):
            if plan.known.may_hide(plan.known.update(run)) and not self.request.start:
                doubts.append(hidden_window_warning(run))
        if doubts and not (session.confirm or session.dry_run):
            raise InputError(
                " ".join([*doubts, "Nothing was sent or booked."]),
                "To book all the same, add --again, or name a time with --start.",
            )
        plan.notes += doubts
        if any(window.state == UNLISTED for window in plan.known.standing):
            plan.notes.append(
                "The service's list lacks a window that it accepted, so upmass cannot tell whether another"
                " machine has booked this too."
            )

    def _runs_that_meet(self, runs: list[Run]) -> list[Run]:
        """Those of another command's runs that are what was asked for, wherever they are in a series."""
        own = {run.run_id for run in self.plan.runs}
        return [] if self.request.again else [r for r in runs if r.run_id not in own and self._meets(r)]

    def _meets(self, run: Run) -> bool:
        asked, context, criteria = self.asked, self.context, self.plan.placer.pass_criteria
        wanted = (asked.parameters, context.duration, asked.target, asked.input_from)
        if (
            not context.is_same_job(run)
            or (run.parameters, run.window.duration, run.target, run.input_from) != wanted
        ):
            return False
        pointed = run.model_copy(update={"aperture": asked.aperture})
        pointing = attitude(pointed, pointed.slots[0], context.release)
        if pointing and pointing != attitude(run, run.slots[0], context.release):
            return False
        return criteria is None or criteria.are_met_by(run)

    def _tighten(self, run: Run) -> Run:
        """A run that happens to meet stricter conditions takes them on, so that `move` keeps them."""
        if self.asked.min_elevation is not None:
            run.min_elevation = max(run.min_elevation or 0, self.asked.min_elevation)
            run.daylight |= self.asked.daylight
        return run

    def _assign(self, runs: list[Run]) -> Positions:
        """Give each position of the series the first of these runs that can fill it."""
        request = self.request
        if request.start:
            return self._take(runs, self._is_at_typed_start)
        if request.count == 1:
            return [next(iter(runs), None)]
        best: Positions = [None] * request.count
        for skipped, first in enumerate(sorted(runs, key=lambda run: run.start)):
            if _filled(best) < min(request.count, len(runs) - skipped):
                best = max(best, self._in_step_with(first, runs), key=_filled)
        # A run that was booked with this spacing still counts after a refusal or `move` has displaced it.
        for run in [run for run in runs if run.every == request.every and run not in best]:
            places = [i for i, other in enumerate(best) if other is None]
            if run.state == "booked":
                planned = [(not o.is_untouched, -i) for i, o in enumerate(best) if o and o.state == "planned"]
                places += [-i for _, i in sorted(planned)]
            if places:
                best[places[0]] = run
        return best

    def _take(self, runs: list[Run], fills: Callable[[Run, int], bool]) -> Positions:
        positions: Positions = []
        for index in range(self.request.count):
            positions.append(next((run for run in runs if fills(run, index)), None))
            runs = [run for run in runs if run is not positions[-1]]
        return positions

    def _in_step_with(self, first: Run, runs: list[Run]) -> Positions:
        every, placer = self.request.every, self.plan.placer
        shape = placer.shape(first, first.slots[0])

        def fills(run: Run, index: int) -> bool:
            due = first.start + index * every
            late = run.start - due
            if not index:
                return run is first
            if abs(late) < min(shape.length, every / 2):
                return True
            if self.asked.target:
                near = abs(late) < every / 2
                return near and (run.every == every or not placer.has_free_pass(shape, due, abs(late)))
            # A late run is in step if there is no room for one sooner.
            return 0 < late < every and (placer.calendar.first_fit(shape, due) or run.start) >= run.start

        return self._take(runs, fills)

    def _is_at_typed_start(self, run: Run, index: int) -> bool:
        start = self.request.start
        assert start
        # `+36h` typed again a minute later means the same window: another would not even fit.
        slack = self.plan.placer.shape(run, run.slots[0]).length if start.relative else 1
        times = {self.context.now, *self.context.first_attempt_times}
        return any(abs(run.start - start.at(time) - index * self.request.every) < slack for time in times)
