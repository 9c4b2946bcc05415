"""`--until`, a standing order: a run on each pass, or at each --every step, up to a time.

Any run of the job over the same place fills its pass or step, whatever its release and parameters, so that
editing the job never doubles the bill.
"""

import collections
import itertools
import math
from collections.abc import Iterator

from upmass.core.errors import InputError
from upmass.core.times import DAY, utc
from upmass.operations.booking.commands.series import Series
from upmass.operations.booking.commands.wanted_runs import WantedRunsBuilder
from upmass.operations.booking.unfinished import cancels_first
from upmass.operations.request import MAX_COUNT, DeployRequest
from upmass.operations.runs import Run

MAX_DAYS = 366


def want_until(builder: WantedRunsBuilder, requests: list[DeployRequest]) -> None:
    """Add the runs of a standing order to the wanted ones. There is one request for each place."""
    snapshot, request = builder.snapshot, requests[0]
    assert request.until
    until = request.until.at(snapshot.now)
    if not snapshot.now < until <= snapshot.now + MAX_DAYS * DAY:
        raise InputError(
            f"--until is {utc(until)}, and it is now {utc(snapshot.now)}.",
            f"Give a time within the next {MAX_DAYS} days, such as --until +7d.",
        )
    for run in snapshot.unfinished:
        is_begun = not run.has_no_window or cancels_first(run, snapshot.known)
        if is_begun or (run.start >= snapshot.uploads.safe_start and builder.placer.fits(run, run.start)):
            builder.add(run)
    orders = [_StandingOrder(builder, each, until) for each in requests]
    for order in orders:
        order.want_booked()
    # Add one run for each place in rotation, so that neighbours share the passes that they have in common.
    for _ in itertools.zip_longest(*(order.want_new() for order in orders)):
        if sum(len(order.new) for order in orders) > MAX_COUNT:
            reached = max(run.start for order in orders for run in order.new)
            raise InputError(
                f"--until would book over {MAX_COUNT} windows on {snapshot.satellite_id}: that many are"
                f" reached by {utc(reached)}.",
                "Give an earlier time, and type the command again later to add more.",
            )
    for order in orders:
        order.report()
    # With no target, check for windows that the service may not be listing. Such a window blocks its pass,
    # but a periodic run could shift past it and so be booked twice.
    if not request.asked.target:
        new = [run for run in builder.wanted.runs if not run.replaces]
        Series(builder, request).require_consent(new, orders[0].held)


class _StandingOrder:
    """The standing order for one place, or for a deploy with no target."""

    def __init__(self, builder: WantedRunsBuilder, request: DeployRequest, until: int) -> None:
        self.builder, self.snapshot, self.placer = builder, builder.snapshot, builder.placer
        self.request, self.asked, self.every, self.until = request, request.asked, request.every, until
        self.sample = self.snapshot.new_run(self.asked, request.duration)
        self.held = [run for run in self.snapshot.runs + builder.wanted.runs if self._is_of_order(run)]
        """The runs, wholly or partly booked, that already fill a pass or a step of this order."""
        self.new: list[Run] = []
        self.taken: list[int] = []
        """The passes and steps for which the satellite has no room."""
        ahead = sorted({run.start for run in self.held if run.start > self.snapshot.now})
        self.held_starts = ahead or self._last_flown()

    def _is_of_order(self, run: Run) -> bool:
        return run.target == self.asked.target and not run.input_from

    def _last_flown(self) -> list[int]:
        """The start of the order's latest past run. Steps count from it while no run is booked ahead."""
        starts = [
            run.start
            for run in self.snapshot.recorded
            if self._is_of_order(run) and run.state == "booked" and run.every == self.every
            if 0 <= self.snapshot.now - run.start < 2 * self.every
        ]
        return sorted(starts)[-1:]

    def want_booked(self) -> None:
        if self.request.replace:
            self.builder.replace_named(self.request)
            # The replacement may have refilled a slot that an earlier attempt left empty, so count those
            # starts too.
            refilled = [run for run in self.builder.wanted.runs if self._is_of_order(run)]
            self.held_starts = sorted(
                {*self.held_starts, *(r.start for r in refilled if r.start > self.snapshot.now)}
            )
        for run in self.held:
            if not self.builder.includes(run):
                self.builder.keep(run, self.asked, self.request.duration)

    def want_new(self) -> Iterator[Run]:
        """Add each missing run to the wanted ones, yielding after each so that places can take turns."""
        if not self.asked.target:
            starts = self._steps()
        else:
            starts = self._nearest_passes() if self.every else self._free_passes(self.until)
        for start in starts:
            self.new.append(run := self.snapshot.new_run(self.asked, self.request.duration))
            # If the service refuses this time, the run must not move, since the next pass or step has a run
            # of its own.
            run.pinned = True
            self.placer.put(run, start)
            self.builder.add(run)
            yield run

    def _free_passes(self, until: int) -> Iterator[int]:
        for start in self.placer.pass_starts(self.sample, self.snapshot.earliest_start, until):
            if self.placer.is_held(self.sample, start):
                continue
            if self.placer.fits(self.sample, start):
                yield start
            elif start <= self.until:
                self.taken.append(start)

    def _nearest_passes(self) -> Iterator[int]:
        """Yield the start of the free pass nearest to each --every step.

        Each step is measured from the previous run, so that repeating the command later finds the same
        passes.
        """
        held, half = self.held_starts, self.every / 2
        starts = sorted([*held, *self._free_passes(self.until + min(self.every, 14 * DAY))])
        start = next(iter(held or starts), None)
        while start is not None and (start in held or start <= self.until):
            if start not in held:
                yield start
            previous, due = start, start + self.every
            # Check again that each pass is free, because another place may have taken it in the meantime.
            later = [each for each in starts if each >= previous + half]
            later = [each for each in later if each in held or self.placer.fits(self.sample, each)]
            nearest = min(later, key=lambda each: abs(each - due), default=None)
            start = next((each for each in held if previous < each < (nearest or math.inf) + half), nearest)

    def _steps(self) -> Iterator[int]:
        typed, now, calendar = self.request.start, self.snapshot.now, self.placer.calendar
        shape = self.placer.shape(self.sample, self.sample.slots[0])
        if self.every < shape.length:
            raise InputError(
                f"--every is {self.every} s, and each window takes {shape.length} s with its padding.",
                "Give a longer --every.",
            )
        lowest = typed.at(now) if typed and typed.at(now) > now else self.snapshot.earliest_start
        # Align the steps with the booked runs, unless --start gives an absolute time.
        if self.held_starts and not (typed and not typed.relative):
            phase = collections.Counter(each % self.every for each in self.held_starts).most_common(1)[0][0]
        else:
            phase = typed.at(now) if typed else calendar.first_fit(shape, lowest) or lowest
        half = self.every / 2
        for due in range(lowest + (phase - lowest) % self.every, self.until + 1, self.every):
            if not any(-half <= start - due < half for start in self.held_starts):
                start = calendar.first_fit(shape, due)
                if start and start <= self.until and start - due < (1 if typed else half):
                    yield start
                else:
                    self.taken.append(due)

    def report(self) -> None:
        """Note the passes or steps that have no room, and refuse an order that ends up with no run at all."""
        snapshot, target = self.snapshot, self.asked.target
        what, has_runs = f"pass over {target}" if target else "step", self.new or self.held
        no_room = ""
        if self.taken and not (target and self.every and has_runs):
            times = ", ".join(map(utc, self.taken[:3]))
            more = f" and {len(self.taken) - 3} more" if len(self.taken) > 3 else ""
            snapshot.notes.append(
                no_room := f"{snapshot.satellite_id} has no room for the {what} at {times}{more}."
            )
        criteria = snapshot.criteria(self.asked)
        if low := [run.run_id for run in self.held if criteria and not criteria.are_met_by(run)]:
            snapshot.notes.append(
                f"These stay booked, on passes that are too low or at night: {', '.join(low)}."
            )
        if has_runs or any(map(self._is_of_order, self.builder.wanted.runs)):
            return
        if self.held_starts and (not self.taken or (target and self.every)):
            snapshot.notes.append(
                f"No {what} is due on {snapshot.satellite_id} by {utc(self.until)}: the last run was at"
                f" {utc(self.held_starts[-1])}."
            )
        elif no_room:
            raise InputError(
                f"{no_room} So --until has no run to book there, and nothing was sent or booked.",
                "Give a later --until or another satellite, or cancel what is in the way. Places that share"
                " their passes get alternate ones if one command has an --over for each.",
            )
        else:
            raise InputError(
                f"{snapshot.satellite_id} has no free {what} before {utc(self.until)}:"
                f" the earliest start is {utc(snapshot.earliest_start)}.",
                "Give a later --until. `upmass passes` lists the passes.",
            )
