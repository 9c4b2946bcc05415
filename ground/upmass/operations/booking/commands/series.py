"""Plans a series (--every and --count), reusing the runs that are booked. A single run is a series of one."""

from collections.abc import Callable

from upmass.core.errors import InputError
from upmass.core.times import utc
from upmass.operations.booking.capture_facts import require_capture_on_board
from upmass.operations.booking.capture_sources import ready_at, require_after, usable_source
from upmass.operations.booking.commands.wanted_runs import WantedRunsBuilder
from upmass.operations.booking.comparison import differences
from upmass.operations.booking.unfinished import is_movable
from upmass.operations.known_windows import UNLISTED
from upmass.operations.request import DeployRequest
from upmass.operations.runs import Run
from upmass.operations.slot_warnings import unlisted_window_warning

Positions = list[Run | None]
"""The run at each position of the series, or None where one is lacking."""


def _filled(positions: Positions) -> int:
    return sum(run is not None for run in positions)


class Series:
    def __init__(self, builder: WantedRunsBuilder, request: DeployRequest) -> None:
        self.builder, self.snapshot, self.placer, self.request = (
            builder,
            builder.snapshot,
            builder.placer,
            request,
        )
        self.asked = request.asked
        self.source = usable_source(self.snapshot, self.asked.input_from) if self.asked.input_from else None
        if self.source:
            self.asked.input_from = self.source.run_id
        if self.asked.input_from:
            require_capture_on_board(self.snapshot, self.asked.input_from)
        self.criteria = self.snapshot.criteria(self.asked)
        self.sample = self.snapshot.new_run(self.asked, request.duration)
        # An interrupted attempt may have begun to replace a run whose pass had drifted. Count its replacement
        # in place of that run.
        begun = {name for run in self.snapshot.unfinished for name in (run.run_id, run.replaces)}
        others = [run for run in self.snapshot.runs if run.run_id not in begun]
        self.booked = self._runs_that_meet(others + [run for run in self.snapshot.unfinished if run.replaces])

    def want(self, unfinished: list[Run]) -> None:
        """Add this series' runs to the wanted ones. `unfinished` has those of an interrupted attempt."""
        new, booked = self._resume(unfinished) if unfinished else self._fill()
        for run in booked:
            if self.asked.min_elevation is not None and self.snapshot.owns(run):
                # Record the stricter conditions that this run happens to meet, so that `move` keeps them.
                run.min_elevation = max(run.min_elevation or 0, self.asked.min_elevation)
                run.daylight |= self.asked.daylight
            if run not in self.snapshot.unfinished:
                self.builder.keep(run, self.asked, self.request.duration)
        self.require_consent(new, booked)

    def _fill(self) -> tuple[list[Run], list[Run]]:
        """Plan a new run for each position that has none. Returns the new runs, and the booked ones."""
        request, snapshot, placer = self.request, self.snapshot, self.placer
        earliest = snapshot.earliest_start
        if self.source and (request.moves or self.asked.target):
            # Start after the capture is ready. A deploy with no target is refused below instead, by an error
            # that gives a start that would work.
            earliest = max(earliest, ready_at(self.source))
        positions, new = self._assign(self.booked), []
        due = previous = 0
        for index, run in enumerate(positions):
            if not run:
                new.append(run := snapshot.new_run(self.asked, request.duration))
                run.replaces = request.moves
                if request.start:
                    placer.pin(run, request.start.at(snapshot.now) + index * request.every, snapshot.now)
                elif not index:
                    placer.place(run, run.slots[0], earliest)
                else:
                    # Passes are not evenly spaced, so the nearest one may come a little before `due`.
                    half = request.every // 2
                    soonest = max(due - half, previous + half) if run.target else due
                    placer.place(run, run.slots[0], max(soonest, snapshot.uploads.safe_start), near=due)
                if self.source:
                    require_after(self.source, run)
                self.builder.add(run)
            elif index and run.replaces and not request.start and abs(run.start - due) > request.every / 4:
                snapshot.notes.append(
                    f"{run.run_id} is off the series' spacing, but counts as one of its runs."
                )
            # Due times count from the first run, so that one displaced window does not shift the rest. If a
            # run found no pass near its due time, they count from that run instead.
            if not index or (run.target and run.start > due + request.every / 2):
                due = run.start
            due, previous = due + request.every, run.start
        return new, list(filter(None, positions))

    def _resume(self, runs: list[Run]) -> tuple[list[Run], list[Run]]:
        """Plan the interrupted attempt's runs again, except any that another command has since booked."""
        snapshot, every, safe_start = self.snapshot, self.request.every, self.snapshot.uploads.safe_start
        late = [run for run in runs if is_movable(run) and run.start < safe_start]
        placed = [run for run in runs if run not in late]
        for run in late:
            # A run that is now too early moves to the end of its series, so that the others keep their
            # spacing.
            due = max((other.start + every for other in placed if every), default=0)
            after = snapshot.earliest_start if due < safe_start else due - every // 2 * bool(run.target)
            self.placer.place(run, run.slots[0], max(after, safe_start), due)
            self.placer.hold(run)
            placed.append(run)
        for run in runs:
            if self.source and run.state == "planned" and not run.window.in_doubt:
                run.input_from = self.source.run_id
                require_after(self.source, run)
        others = self.booked
        # Runs that are or may be booked get the series' positions first, so that none is paid for twice.
        chosen = self._assign(sorted(runs + others, key=lambda r: (r.state == "planned", r.has_no_window)))
        needed = [run for run in runs if run.state != "planned" or run in chosen]
        booked = [run for run in others if run in chosen][: max(0, self.request.count - len(needed))]
        self.builder.wanted.runs += (carried := needed if booked else runs)
        return carried, booked

    def require_consent(self, new: list[Run], booked: list[Run]) -> None:
        """Refuse to book a run that may be booked already, unless the user is asked or gave --again."""
        snapshot, known, request = self.snapshot, self.snapshot.known, self.request
        unbooked = (run for run in new if not any(slot.window_id for slot in run.slots))
        if request.again or all(run.state == "booked" or known.may_be_unlisted(run) for run in unbooked):
            return
        warnings = []
        if self._list_may_be_truncated(booked):
            warnings.append(
                "The service's list ends with another machine's series, whose next slot is taken."
                " upmass cannot tell whether the list is cut short."
            )
        if anonymous := [
            w for w in snapshot.anonymous_windows() if w.duration == self.sample.window.duration
        ]:
            warnings.append(
                f"{snapshot.satellite_id} has a window of this length at {utc(anonymous[0].start)} that this"
                " machine did not book. The list has no parameters, so upmass cannot tell which job it runs."
            )
        own = {run.run_id for run in snapshot.unfinished}
        planned = self._runs_that_meet(
            [r for r in snapshot.recorded if r.state == "planned" and r.run_id not in own]
        )
        warnings += [
            unlisted_window_warning(run, known)
            for run in planned
            if known.may_be_unlisted(known.reconcile(run))
        ]
        if warnings and not request.start:
            if not (snapshot.session.confirm or snapshot.session.dry_run):
                raise InputError(
                    " ".join([*warnings, "Nothing was sent or booked."]),
                    "To book all the same, add --again, or name a time with --start.",
                )
            snapshot.notes += warnings
        if any(window.state == UNLISTED for window in known.active):
            snapshot.notes.append(
                "The service's list lacks a window that it accepted, so upmass cannot tell whether another"
                " machine has booked this too."
            )

    def _list_may_be_truncated(self, booked: list[Run]) -> bool:
        """Whether the service's list may be truncated, hiding later runs of another machine's series.

        That is suspected if the list ends with a run of that series, and the series' next slot is taken.
        """
        known, every = self.snapshot.known, self.request.every
        end = max((window.start for window in known.listed.values()), default=None)
        last = next((run for run in booked if run.window.start == end and not run.deployed_at), None)
        if not last or not every:
            return False
        due = last.start + every
        starts = [] if self.criteria else [due]
        # The series' next run would be on a pass a little before its due time, or else the first one after.
        for start in self.placer.pass_starts(self.sample, due - every / 2):
            starts.append(start)
            if start >= due:
                break
        return not all(known.is_offered(last.slots[0].model_copy(update={"start": s})) for s in starts)

    def _runs_that_meet(self, runs: list[Run]) -> list[Run]:
        """The runs that meet the request, whatever their time."""
        return [
            run
            for run in ([] if self.request.again else runs)
            if not differences(self.snapshot, run, self.sample)
            if self.criteria is None or self.criteria.are_met_by(run)
        ]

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
                planned = [
                    (not o.has_no_window, -i) for i, o in enumerate(best) if o and o.state == "planned"
                ]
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
        every, placer = self.request.every, self.placer
        shape = placer.shape(first, first.slots[0])

        def has_nearer_pass(due: int, within: int) -> bool:
            return any(placer.free_pass_starts(first, due - within + 1, due + within - 1))

        def fills(run: Run, index: int) -> bool:
            due = first.start + index * every
            late = run.start - due
            if not index:
                return run is first
            if abs(late) < min(shape.length, every / 2):
                return True
            if self.asked.target:
                near = abs(late) < every / 2
                return near and (run.every == every or not has_nearer_pass(due, abs(late)))
            # A late run still fills its position if no earlier slot is free.
            return 0 < late < every and (placer.calendar.first_fit(shape, due) or run.start) >= run.start

        return self._take(runs, fills)

    def _is_at_typed_start(self, run: Run, index: int) -> bool:
        start = self.request.start
        assert start
        # A relative start such as `+36h` shifts each time that it is typed. So accept a run within one
        # window's length of it, since a second window would not fit there anyway.
        slack = self.placer.shape(run, run.slots[0]).length if start.relative else 1
        times = {self.snapshot.now, *self.snapshot.attempted_at}
        return any(abs(run.start - start.at(time) - index * self.request.every) < slack for time in times)
