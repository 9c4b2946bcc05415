"""Choose the starts of a run's windows: the first free slot, or the first free pass over a target."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from upmass.builder import Release
from upmass.core.errors import InputError, ServiceError
from upmass.core.times import DAY, HOUR, iso, utc
from upmass.operations.runs import Run, Slot
from upmass.operations.scheduling.availability import SEARCH_SECONDS
from upmass.operations.scheduling.calendar import Calendar, WindowShape, padding
from upmass.operations.scheduling.passes import Pass, find_passes
from upmass.operations.scheduling.target import Target
from upmass.operations.scheduling.tle import Tle

# From a low orbit, a place is in sight for less than twice this. The next pass is an orbit later.
_HALF_PASS_SECONDS = 600


@dataclass(frozen=True)
class PassCriteria:
    """Which passes over a target a window may be placed on."""

    tle: Tle
    target: Target
    min_elevation: float
    daylight_only: bool

    def passes(self, since: float, until: float | None = None) -> Iterator[Pass]:
        """In order. They are computed a few days at a time, as the first few usually do."""
        for start in range(int(since), int(until or since + SEARCH_SECONDS), 2 * DAY):
            end = start + 2 * DAY
            yield from find_passes(self.tle, self.target, start, end, self.min_elevation, self.daylight_only)

    def hold_at(self, time: float) -> bool:
        """Whether such a pass is under way."""
        start, end = time - HOUR, time + HOUR
        found = find_passes(self.tle, self.target, start, end, self.min_elevation, self.daylight_only)
        return any(each.rise <= time <= each.set for each in found)

    def are_met_by(self, run: Run) -> bool:
        """A newer TLE shifts a pass a little, which must not disown a run that was booked for it."""
        as_strict = (run.min_elevation or 0) >= self.min_elevation and run.daylight >= self.daylight_only
        return as_strict or self.hold_at(run.slots[0].middle)


def attitude(run: Run, slot: Slot, release: Release) -> dict[str, Any] | None:
    """A window's `adcs_config`. In a job with a capture, only the sensor's window points."""
    settings = release.plan
    if settings.capture and slot is not run.capture:
        return None
    configured = settings.adcs_config or {}
    aperture = run.aperture or (settings.capture and settings.capture.aperture) or configured.get("aperture")
    if not (run.target and aperture):
        return settings.adcs_config
    target = Target.parse(run.target)
    return {
        "mode": "TRACKING",
        "aperture": aperture,
        "target_latitude_north": target.latitude,
        "target_longitude_east": target.longitude,
    }


class Placer:
    def __init__(
        self,
        calendar: Calendar,
        release: Release,
        pass_criteria: PassCriteria | None,
        booked: Iterable[Run] = (),
    ) -> None:
        """`booked` are the job's runs ahead, whose passes it must not be given again."""
        self._held = list(booked)
        self.calendar = calendar
        self._release = release
        self.pass_criteria = pass_criteria

    def shape(self, run: Run, slot: Slot) -> WindowShape:
        pointing = attitude(run, slot, self._release)
        return WindowShape(slot.type, slot.duration, pointing is not None and pointing.get("mode") != "NOOP")

    def holds(self, found: Pass) -> bool:
        """Whether the job has a run on this pass, wherever in it and for whichever target."""
        return any(self.is_on(run, found) for run in self._held)

    @staticmethod
    def is_on(run: Run, found: Pass) -> bool:
        return abs(run.slots[0].middle - found.peak) < _HALF_PASS_SECONDS

    def hold(self, run: Run) -> None:
        self._held.append(run)
        for slot in run.slots:
            self.calendar.hold(self.shape(run, slot), slot.start)

    def pin(self, run: Run, start: int, now: float) -> None:
        """Place a run at exactly this start, or raise an error that offers others."""
        shape, over = self.shape(run, run.slots[0]), self.pass_criteria
        if over and start > now and not over.hold_at(start + shape.duration / 2):
            light = " in daylight" if over.daylight_only else ""
            raise InputError(
                f"This run is for a pass over {over.target}, above {over.min_elevation:g} degrees{light},"
                f" and there is none at {utc(start)}.",
                f"The next that is free: --start {iso(self._best_pass(shape, start, start, over))}.",
            )
        self.calendar.require(shape, start, now)
        run.slots[0].start, run.pinned = start, True
        self.follow_capture(run)

    def place(self, run: Run, slot: Slot, earliest: float, near: float = 0) -> None:
        """Take the first free slot from `earliest`; or, of the free passes, the nearest to `near`."""
        shape = self.shape(run, slot)
        if self.pass_criteria and slot is run.slots[0]:
            slot.start = self._best_pass(shape, earliest, near, self.pass_criteria)
        elif (start := self.calendar.first_fit(shape, earliest)) is not None:
            slot.start = start
        else:
            raise ServiceError(
                f"{run.satellite_id} has no room for {slot.duration} s of {slot.type}"
                f" in the {SEARCH_SECONDS // DAY} days from {utc(earliest)}.",
                "Try a shorter --duration, a later --start, or another satellite.",
            )
        if slot is run.capture:
            self.follow_capture(run)

    def follow_capture(self, run: Run) -> None:
        """Place the GPU's window in the first slot after the run's capture."""
        if run.capture:
            gap = padding(run.capture.type).after + padding(run.window.type).before
            self.place(run, run.window, run.capture.end + gap)

    def has_free_pass(self, shape: WindowShape, near: int, within: int) -> bool:
        """Whether a window on some pass could start less than `within` seconds from `near`."""
        for found in self.pass_criteria.passes(near - within) if self.pass_criteria else ():
            start = found.window_start(shape.duration)
            if start >= near + within:
                break
            if start > near - within and not self.holds(found) and self.calendar.fits(shape, start):
                return True
        return False

    def _best_pass(self, shape: WindowShape, earliest: float, near: float, over: PassCriteria) -> int:
        starts, any_pass = [], False
        for found in over.passes(earliest):
            start, any_pass = found.window_start(shape.duration), True
            if start >= earliest and not self.holds(found) and self.calendar.fits(shape, start):
                starts.append(start)
                if start >= near:
                    break
        if starts:
            return min(starts, key=lambda start: abs(start - near))
        raise InputError(
            f"{over.tle.label} has no {'free ' if any_pass else ''}pass over {over.target}"
            f" in the {SEARCH_SECONDS // DAY} days from {utc(earliest)}.",
            "Lower --min-elevation, drop --daylight, or try another satellite. `upmass passes` lists them.",
        )
