"""Choose the starts of a run's windows: the first free slot, or the first free pass over a target."""

from dataclasses import dataclass
from typing import Any

from upmass.builder import Release
from upmass.core.errors import InputError, ServiceError
from upmass.core.times import DAY, utc
from upmass.operations.runs import Run, Slot
from upmass.operations.scheduling.calendar import SEARCH_SECONDS, Calendar, WindowShape, padding
from upmass.operations.scheduling.passes import find_passes
from upmass.operations.scheduling.target import Target
from upmass.operations.scheduling.tle import Tle


@dataclass(frozen=True)
class PassCriteria:
    """Which passes over a target a window may be placed on."""

    tle: Tle
    target: Target
    min_elevation: float
    daylight_only: bool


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
    def __init__(self, calendar: Calendar, release: Release, pass_criteria: PassCriteria | None) -> None:
        self._calendar = calendar
        self._release = release
        self._pass_criteria = pass_criteria

    def shape(self, run: Run, slot: Slot) -> WindowShape:
        pointing = attitude(run, slot, self._release)
        return WindowShape(slot.type, slot.duration, pointing is not None and pointing.get("mode") != "NOOP")

    def hold(self, run: Run) -> None:
        for slot in run.slots:
            self._calendar.hold(self.shape(run, slot), slot.start)

    def pin(self, run: Run, start: int, now: float) -> None:
        """Place a run at exactly this start, or raise an error that offers others."""
        self._calendar.require(self.shape(run, run.slots[0]), start, now)
        run.slots[0].start, run.pinned = start, True
        self.follow_capture(run)

    def place(self, run: Run, slot: Slot, earliest: float) -> None:
        shape = self.shape(run, slot)
        if self._pass_criteria and slot is run.slots[0]:
            slot.start = self._first_pass(shape, earliest, self._pass_criteria)
        elif (start := self._calendar.first_fit(shape, earliest)) is not None:
            slot.start = start
        else:
            raise ServiceError(
                f"{run.satellite_id} has no room for {slot.duration} s of {slot.type}"
                f" in the week from {utc(earliest)}.",
                "Try a shorter --duration, a later --start, or another satellite.",
            )
        if slot is run.capture:
            self.follow_capture(run)

    def follow_capture(self, run: Run) -> None:
        """Place the GPU's window in the first slot after the run's capture."""
        if run.capture:
            gap = padding(run.capture.type).after + padding(run.window.type).before
            self.place(run, run.window, run.capture.end + gap)

    def _first_pass(self, shape: WindowShape, earliest: float, over: PassCriteria) -> int:
        end = earliest + SEARCH_SECONDS
        passes = find_passes(over.tle, over.target, earliest, end, over.min_elevation, over.daylight_only)
        for found in passes:
            start = round(found.peak - shape.duration / 2)
            if start >= earliest and self._calendar.fits(shape, start):
                return start
        raise InputError(
            f"{over.tle.label} has no {'free ' * bool(passes)}pass over {over.target}"
            f" in the {SEARCH_SECONDS // DAY} days from {utc(earliest)}.",
            "Lower --min-elevation, drop --daylight, or try another satellite. `upmass passes` lists them.",
        )
