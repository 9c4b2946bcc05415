"""Choose the starts of a run's windows: the first free slot, or the first free pass over a target."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from upmass.builder import Release
from upmass.core.errors import InputError, ServiceError
from upmass.core.times import DAY, HOUR, iso, utc
from upmass.operations.runs import Run, Slot
from upmass.operations.scheduling.availability import SEARCH_SECONDS
from upmass.operations.scheduling.calendar import Calendar, WindowShape, padded, padding
from upmass.operations.scheduling.passes import Pass, find_passes
from upmass.operations.scheduling.target import GroundTarget
from upmass.operations.scheduling.tle import Tle

# In low Earth orbit, two passes over one place are more than twice this many seconds apart.
_SAME_PASS_SECONDS = 2400


@dataclass(frozen=True)
class PassCriteria:
    """Which passes over a target a window may be placed on."""

    tle: Tle
    target: GroundTarget
    min_elevation: float
    daylight_only: bool

    def passes(self, since: float, until: float | None = None) -> Iterator[Pass]:
        """Yield the passes in order, computing two days at a time, as callers usually need only the first."""
        for start in range(int(since), int(until or since + SEARCH_SECONDS), 2 * DAY):
            end = start + 2 * DAY
            yield from find_passes(self.tle, self.target, start, end, self.min_elevation, self.daylight_only)

    def pass_at(self, time: float) -> Pass | None:
        """The pass that is under way at this time, if it meets the criteria."""
        start, end = time - HOUR, time + HOUR
        found = find_passes(self.tle, self.target, start, end, self.min_elevation, self.daylight_only)
        return next((each for each in found if each.rise <= time <= each.set), None)

    def peak_near(self, time: float) -> int | None:
        """The peak of the pass at about this time, however low or dark it is."""
        found = find_passes(self.tle, self.target, time - _SAME_PASS_SECONDS, time + _SAME_PASS_SECONDS, 0)
        return round(found[0].peak) if found else None

    def are_met_by(self, run: Run) -> bool:
        """Whether the run's pass meets the criteria.

        It does if the run was booked with criteria at least as strict, even if a newer TLE has shifted the
        pass.
        """
        as_strict = (run.min_elevation or 0) >= self.min_elevation and run.daylight >= self.daylight_only
        return as_strict or self.pass_at(run.slots[0].middle) is not None


def clash(one: Run, other: Run) -> bool:
    """Whether two runs overlap on a payload, or in their first windows, which may both set the attitude."""
    pairs = [(a, b) for a in one.slots for b in other.slots if a.type == b.type]
    spans = ((padded(a), padded(b)) for a, b in [*pairs, (one.slots[0], other.slots[0])])
    return any(a[0] < b[1] and b[0] < a[1] for a, b in spans)


def is_on_pass(run: Run, target: str | None, time: float) -> bool:
    """Whether a run is for the pass over this place at about this time."""
    return bool(target) and run.target == target and abs(run.slots[0].middle - time) < _SAME_PASS_SECONDS


def attitude(run: Run, slot: Slot, release: Release) -> dict[str, Any] | None:
    """A window's `adcs_config`. In a job with a capture, only the sensor's window points."""
    settings = release.plan
    if settings.capture and slot is not run.capture:
        return None
    configured = settings.adcs_config or {}
    aperture = run.aperture or (settings.capture and settings.capture.aperture) or configured.get("aperture")
    if not (run.target and aperture):
        return settings.adcs_config
    target = GroundTarget.parse(run.target)
    return {
        "mode": "TRACKING",
        "aperture": aperture,
        "target_latitude_north": target.latitude,
        "target_longitude_east": target.longitude,
    }


@dataclass
class Placer:
    calendar: Calendar
    release: Release
    criteria_of: Callable[[Run], PassCriteria | None]
    held: list[Run]
    """The job's future runs, which are checked so that no place gets the same pass twice."""

    def shape(self, run: Run, slot: Slot) -> WindowShape:
        pointing = attitude(run, slot, self.release)
        return WindowShape(slot.type, slot.duration, pointing is not None and pointing.get("mode") != "NOOP")

    def without(self, run: Run) -> "Placer":
        """A copy in which this run's windows have been cancelled."""
        return replace(self, calendar=self.calendar.without(run.slots))

    def hold(self, run: Run) -> None:
        self.held.append(run)
        for slot in run.slots:
            self.calendar.hold(self.shape(run, slot), slot.start)

    def fits(self, run: Run, start: int) -> bool:
        """Whether the run's first window could start then."""
        return self.calendar.fits(self.shape(run, run.slots[0]), start)

    def is_held(self, run: Run, start: int) -> bool:
        """Whether the job has a run over this one's place, on the pass at this time."""
        return any(is_on_pass(other, run.target, start + run.slots[0].duration / 2) for other in self.held)

    def pass_starts(self, run: Run, since: float, until: float | None = None) -> Iterator[int]:
        """Each start from `since` that would centre the run on a pass."""
        over, length = self.criteria_of(run), run.slots[0].duration
        for found in over.passes(since, until and until + length) if over else ():
            if since <= (start := found.window_start(length)) <= (until or start):
                yield start

    def free_pass_starts(self, run: Run, since: float, until: float | None = None) -> Iterator[int]:
        starts = self.pass_starts(run, since, until)
        return (start for start in starts if not self.is_held(run, start) and self.fits(run, start))

    def put(self, run: Run, start: int) -> None:
        """Give the run's first window this start. With a target, the start must come from `pass_starts`."""
        run.slots[0].start = start
        if over := self.criteria_of(run):
            run.peak, run.orbit_epoch = round(run.slots[0].middle), round(over.tle.epoch)
        self.follow_capture(run)

    def pin(self, run: Run, start: int, now: float) -> None:
        """Place a run at exactly this start, or raise an error that offers others."""
        shape, over = self.shape(run, run.slots[0]), self.criteria_of(run)
        found = over and over.pass_at(start + shape.duration / 2)
        if over and start > now and not found:
            light = " in daylight" if over.daylight_only else ""
            raise InputError(
                f"This run is for a pass over {over.target}, above {over.min_elevation:g} degrees{light},"
                f" and there is none at {utc(start)}.",
                f"The next that is free: --start {iso(self._best_pass(run, start, start, over))}.",
            )
        self.calendar.require(shape, start, now)
        self.put(run, start)
        run.pinned, run.peak = True, round(found.peak) if found else None

    def place(self, run: Run, slot: Slot, earliest: float, near: float = 0) -> None:
        """Put the window in the first free slot from `earliest`, or on the free pass nearest to `near`."""
        if slot is run.slots[0] and (over := self.criteria_of(run)):
            self.put(run, self._best_pass(run, earliest, near, over))
        elif (start := self.calendar.first_fit(self.shape(run, slot), earliest)) is None:
            raise ServiceError(
                f"{run.satellite_id} has no room for {slot.duration} s of {slot.type}"
                f" in the {SEARCH_SECONDS // DAY} days from {utc(earliest)}.",
                "Try a shorter --duration, a later --start, or another satellite.",
            )
        elif slot is run.capture:
            self.put(run, start)
        else:
            slot.start = start

    def follow_capture(self, run: Run, earliest: int = 0) -> None:
        """Place the GPU's window in the first slot after the run's capture."""
        if run.capture:
            gap = padding(run.capture.type).after + padding(run.window.type).before
            self.place(run, run.window, max(earliest, run.capture.end + gap))

    def _best_pass(self, run: Run, earliest: float, near: float, over: PassCriteria) -> int:
        starts = []
        for start in self.free_pass_starts(run, earliest):
            starts.append(start)
            if start >= near:
                break
        if starts:
            return min(starts, key=lambda start: abs(start - near))
        free = "free " * any(self.pass_starts(run, earliest))
        raise InputError(
            f"{over.tle.label} has no {free}pass over {over.target}"
            f" in the {SEARCH_SECONDS // DAY} days from {utc(earliest)}.",
            "Lower --min-elevation, drop --daylight, or try another satellite. `upmass passes` lists them.",
        )
