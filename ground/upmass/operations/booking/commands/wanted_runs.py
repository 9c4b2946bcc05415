"""Collects the runs that a command wants on one satellite, including replacements for booked runs."""

import os

from upmass.core.errors import InputError, ServiceError
from upmass.core.times import utc
from upmass.operations.booking.comparison import DRIFT_SECONDS, differences
from upmass.operations.booking.plan import WantedRuns
from upmass.operations.booking.snapshot import SatelliteSnapshot
from upmass.operations.request import DeployRequest
from upmass.operations.runs import Run, RunRequest
from upmass.operations.slot_warnings import is_filled, unlisted_window_warning

# A replacement keeps the old run's values of these fields, since they only choose the times of new windows.
_TIMING_FIELDS = {"min_elevation", "daylight", "every"}
# A run with no target keeps these fields too. --over can select such a run by the place of the capture that
# it uses, and must not give it a target.
_PLACE_FIELDS = {"target", "place_name", "aperture", "tle"}


class WantedRunsBuilder:
    def __init__(self, snapshot: SatelliteSnapshot) -> None:
        self.snapshot, self.placer, self.wanted = snapshot, snapshot.placer(), WantedRuns()
        self._lacks_orbit = False

    def add(self, run: Run) -> None:
        self.placer.hold(run)
        self.wanted.runs.append(run)

    def includes(self, run: Run) -> bool:
        return any(run.run_id in (each.run_id, each.replaces) for each in self.wanted.runs)

    def replace_named(self, request: DeployRequest) -> None:
        """Plan a replacement with this release for each run that the command selects.

        The replacement keeps the old run's options, except for those that the user gave.
        """
        snapshot, known = self.snapshot, self.snapshot.known
        emptied = [
            old
            for run in snapshot.given_up
            if run.state != "booked" and run.start > known.now
            if not (
                known.windows_of(run.replaces, run.window.type)
                or is_filled(run, known)
                or known.may_be_unlisted(run)
            )
            if (old := snapshot.ledger.run(run.replaces or ""))
        ]
        places = (request.asked.target,) if request.until else request.over

        def is_named(old: Run) -> bool:
            place = old.target or (old.source_capture and old.source_capture.target)
            return (not places or place in places) and snapshot.owns(old) and not self.includes(old)

        # A window that the list does not show has no known id, so it cannot be cancelled.
        for old in snapshot.recorded:
            if old.state == "planned" and is_named(old) and known.may_be_unlisted(known.reconcile(old)):
                snapshot.notes.append(
                    f"{unlisted_window_warning(old, known)} If it is booked, it is not replaced."
                )
        for old in sorted(snapshot.runs + emptied, key=lambda run: run.start):
            if is_named(old):
                own = old.model_dump(include=_TIMING_FIELDS if old.target else _TIMING_FIELDS | _PLACE_FIELDS)
                asked = request.applied_to(old.request).model_copy(update=own)
                self._refit(old, self._in_position_of(old, asked, request.duration or self._length_for(old)))

    def keep(self, old: Run, asked: RunRequest, duration: int | None) -> None:
        """Keep this booked run. If nothing differs except that its pass has drifted, move it to the pass."""
        snapshot, run = self.snapshot, self._in_position_of(old, asked, duration)
        drift, _ = (
            self._drift(old, run) if snapshot.owns(old) and not differences(snapshot, old, run) else (0, 0)
        )
        # If the run does not record its orbit's epoch, today's orbit may be the older one, so do not move it.
        if drift and old.orbit_epoch:
            own = old.request.model_copy(update={"tle": asked.tle})
            self._refit(old, self._in_position_of(old, own, duration))
        else:
            snapshot.notes += [f"{_drifted(old, drift)}. --replace moves it."] if drift else []
            self.wanted.runs.append(run)

    def _length_for(self, old: Run) -> int:
        """The replacement's duration. One that the user chose is kept, unless the job now needs longer."""
        needed, had = self.snapshot.source.duration, old.window.duration
        if old.job_duration == needed:
            return had
        return needed if had == old.job_duration else max(had, needed)

    def _in_position_of(self, old: Run, asked: RunRequest, duration: int | None) -> Run:
        """A new run in the old one's slot: with the same middle if it is on a pass, else the same start."""
        run = self.snapshot.new_run(asked, duration)
        run.replaces, run.pinned, run.peak, run.orbit_epoch = old.run_id, True, old.peak, old.orbit_epoch
        run.window.start, first = old.window.start, run.slots[0]
        first.start = old.start + ((old.slots[0].duration - first.duration) // 2 if old.target else 0)
        return run

    def _drift(self, old: Run, run: Run) -> tuple[int, int]:
        """Return how many seconds the run's pass has moved, and the TLE's epoch.

        The drift is 0 if it is small, or if the TLE is older than the one that placed the run.
        """
        snapshot = self.snapshot
        if run.tle and run.tle == old.tle and not os.path.exists(run.tle):
            run.tle = None
        if old.start < snapshot.uploads.safe_start or (self._lacks_orbit and not run.tle):
            return 0, 0
        try:
            criteria = snapshot.criteria(run)
        except ServiceError as error:
            # Carry on without the TLE, so that an outage of its server cannot block a fix to the job.
            snapshot.notes.append(
                f"{error.message} So the windows were not checked against the latest orbit."
            )
            criteria, self._lacks_orbit = None, True
        if not criteria:
            return 0, 0
        if (epoch := round(criteria.tle.epoch)) < (old.orbit_epoch or 0):
            snapshot.notes.append(
                "A newer orbit than this one placed some of the windows, so they keep their times."
            )
            return 0, 0
        drift = (criteria.peak_near(_peak(old)) or _peak(old)) - _peak(old)
        # Allow a second for rounding, so that `comparison` also counts each drift that is reported here.
        return drift if abs(drift) > DRIFT_SECONDS + 1 else 0, epoch

    def _refit(self, old: Run, run: Run) -> None:
        """Plan `run` in place of `old`, following any drift of its pass. Raise if it cannot fit."""
        snapshot, start = self.snapshot, run.start
        self.wanted.changeable.append(old)
        drift, epoch = self._drift(old, run)
        if drift and start + drift >= snapshot.uploads.safe_start and self._fit(old, run, start + drift):
            run.peak, run.orbit_epoch = _peak(old) + drift, epoch
            snapshot.notes.append(f"{_drifted(old, drift)}, so it is moved.")
        # Skip the check for room if it is too late to replace the old run, since `compare` then keeps it.
        elif old.start < snapshot.uploads.safe_start or self._fit(old, run, start):
            if drift:
                snapshot.notes.append(
                    f"{_drifted(old, drift)}, and has no room there. `upmass move` finds another."
                )
        else:
            lengths = " and ".join(f"{slot.duration} s" for slot in run.slots)
            raise InputError(
                f"{old.run_id} at {utc(old.start)} now needs {lengths}, and {snapshot.satellite_id} has"
                " no room for that there. Nothing was sent or booked.",
                f"Move or cancel {old.run_id}, or what is next to it, and type this command again.",
            )
        self.add(run)

    def _fit(self, old: Run, run: Run, start: int) -> bool:
        """Give the run this start, and return whether there is room once the old one is cancelled."""
        placer, run.slots[0].start = self.placer.without(old), start
        had, needs = ([(placer.shape(r, slot), slot.start) for slot in r.slots] for r in (old, run))
        if had == needs:
            return True
        if not placer.fits(run, start):
            return False
        placer.follow_capture(run, old.window.start)
        return True


def _peak(run: Run) -> int:
    return run.peak or round(run.slots[0].middle)


def _drifted(run: Run, seconds: int) -> str:
    return f"By the latest orbit, {run.run_id} at {utc(run.start)} is {abs(seconds)} s off its pass"
