"""`--until`: plans a run on each pass or step up to a time, except where the job has one already.

Any run of the job counts, whatever its release and parameters, so that an edit never doubles the bill.
"""

import collections
import itertools
import math
from collections.abc import Iterator

from upmass.core.errors import InputError
from upmass.core.times import DAY, utc
from upmass.operations.booking.plan import DeployContext, SatellitePlan
from upmass.operations.request import MAX_COUNT
from upmass.operations.runs import Run
from upmass.operations.scheduling import LEAD_SECONDS, PassCriteria

MAX_DAYS = 366


class StandingOrder:
    def __init__(self, context: DeployContext, plan: SatellitePlan) -> None:
        assert context.request.until
        self.context, self.plan, self.every = context, plan, context.request.every
        self.until = context.request.until.at(context.now)
        self.earliest = math.ceil(max(context.now + LEAD_SECONDS, plan.safe_start))
        sample = context.new_run(plan, context.asked)
        self.shape = plan.placer.shape(sample, sample.slots[0])
        self.of_job = [run for run in plan.ahead + plan.runs if context.is_of_job(run.run_id)]
        self.held = [run for run in self.of_job if run.target == context.asked.target]
        """The runs that this order leaves in place of new ones."""
        ahead = sorted({run.start for run in self.held if run.start > context.now})
        self.held_starts = ahead or self._last_flown()
        self.taken: list[int] = []
        """The passes and steps for which the satellite has no room."""

    def _last_flown(self) -> list[int]:
        """The start of the order's latest run, which keeps the rhythm while no run is booked ahead."""
        context = self.context
        starts = [
            run.start
            for run in context.ledger.runs(self.plan.satellite_id)
            if context.is_of_job(run.run_id) and run.target == context.asked.target and run.state == "booked"
            if run.every == self.every and 0 <= context.now - run.start < 2 * self.every
        ]
        return sorted(starts)[-1:]

    def plan_runs(self) -> None:
        context, plan, criteria = self.context, self.plan, self.plan.placer.pass_criteria
        if not context.now < self.until <= context.now + MAX_DAYS * DAY:
            raise InputError(
                f"--until is {utc(self.until)}, and it is now {utc(context.now)}.",
                f"Give a time within the next {MAX_DAYS} days, such as --until +7d.",
            )
        if criteria:
            starts = self._nearest_passes(criteria) if self.every else self._free_passes(criteria, self.until)
        else:
            starts = self._steps()
        runs: list[Run] = []
        for start in starts:
            if len(runs) == MAX_COUNT:
                raise InputError(
                    f"--until would book over {MAX_COUNT} windows on {plan.satellite_id}: that many are"
                    f" reached by {utc(start)}.",
                    "Give an earlier time, and type the command again later to add more.",
                )
            runs.append(run := context.new_run(plan, context.asked))
            # A refused run must not move, since the next pass or step has a run of its own.
            run.slots[0].start, run.pinned = start, True
            plan.placer.follow_capture(run)
            plan.placer.hold(run)
        # New windows go first, so that a replacement that must wait for a contact does not hold them up.
        plan.runs[:0] = runs
        self._report("pass" if criteria else "step")

    def _free_passes(self, criteria: PassCriteria, until: float) -> Iterator[int]:
        placer = self.plan.placer
        for found in criteria.passes(self.earliest, until + self.shape.duration):
            start = round(found.peak - self.shape.duration / 2)
            if not self.earliest <= start <= until:
                continue
            if placer.holds(found):
                self.held += [run for run in self.of_job if placer.is_on(run, found) and run not in self.held]
            elif placer.calendar.fits(self.shape, start):
                yield start
            elif not self.every:
                self.taken.append(start)

    def _nearest_passes(self, criteria: PassCriteria) -> Iterator[int]:
        """Each step counts from the run before it, so that the same command later finds the same passes."""
        held, half = self.held_starts, self.every / 2
        starts = sorted([*held, *self._free_passes(criteria, self.until + min(self.every, 14 * DAY))])
        start = next(iter(held or starts), None)
        while start is not None and (start in held or start <= self.until):
            if start not in held:
                yield start
            previous, due = start, start + self.every
            later = [(abs(each - due), each) for each in starts if each >= previous + half]
            nearest = min(later)[1] if later else None
            start = next((each for each in held if previous < each < (nearest or math.inf) + half), nearest)

    def _steps(self) -> Iterator[int]:
        typed, now, calendar = self.context.request.start, self.context.now, self.plan.placer.calendar
        if self.every < self.shape.length:
            raise InputError(
                f"--every is {self.every} s, and each window takes {self.shape.length} s with its padding.",
                "Give a longer --every.",
            )
        lowest = typed.at(now) if typed and typed.at(now) > now else self.earliest
        # The runs that are booked set the rhythm, unless --start names a time of its own.
        if self.held_starts and not (typed and not typed.relative):
            phase = collections.Counter(each % self.every for each in self.held_starts).most_common(1)[0][0]
        else:
            phase = typed.at(now) if typed else calendar.first_fit(self.shape, lowest) or lowest
        half = self.every / 2
        for due in range(lowest + (phase - lowest) % self.every, self.until + 1, self.every):
            if not any(-half <= start - due < half for start in self.held_starts):
                start = calendar.first_fit(self.shape, due)
                if start and start <= self.until and start - due < (1 if typed else half):
                    yield start
                else:
                    self.taken.append(due)

    def _differences(self, run: Run) -> list[str]:
        """What the run has that was not asked for, and that even --replace leaves as it is."""
        asked, found = self.context.asked, []
        if run.window.duration != self.context.duration:
            found.append(f"a window of {run.window.duration} s")
        if run.target != asked.target:
            found.append(f"the target {run.target}")
        if run.aperture != asked.aperture:
            found.append(f"the aperture {run.aperture}" if run.aperture else "no --aperture")
        return found

    def _report(self, what: str) -> None:
        context, plan = self.context, self.plan
        told = {run.run_id for run in plan.runs + plan.existing + plan.kept}
        replaced = {run.replaces for run in plan.runs}
        held = [run for run in self.held if run.run_id not in replaced]
        untold = [run for run in held if run.run_id not in told]
        for run in untold:
            as_asked = run.parameters == context.asked.parameters and not self._differences(run)
            (plan.existing if as_asked and context.is_same_job(run) else plan.kept).append(run)
        if others := [run.run_id for run in untold if run.parameters != context.asked.parameters]:
            plan.notes.append(
                f"These keep the parameters that they were booked with: {', '.join(others)}."
                " --replace changes them."
            )
        if differing := [run for run in held if self._differences(run)]:
            kept = dict.fromkeys(each for run in differing for each in self._differences(run))
            names = ", ".join(run.run_id for run in differing)
            plan.notes.append(
                f"These keep {' and '.join(kept)}, as first booked: {names}."
                " To change that, cancel them and type this command again."
            )
        if self.taken:
            times = ", ".join(map(utc, itertools.islice(self.taken, 3)))
            more = f" and {len(self.taken) - 3} more" if len(self.taken) > 3 else ""
            plan.notes.append(f"{plan.satellite_id} has no room for the {what} at {times}{more}.")
        if plan.runs or plan.existing or plan.kept or plan.abandoned:
            return
        if self.held_starts and not self.taken:
            plan.notes.append(
                f"No {what} is due on {plan.satellite_id} by {utc(self.until)}: the last run was at"
                f" {utc(self.held_starts[-1])}."
            )
        else:
            raise InputError(
                f"{plan.satellite_id} has no free {what} before {utc(self.until)}:"
                f" the earliest start is {utc(self.earliest)}.",
                "Give a later --until. `upmass passes` lists the passes.",
            )
