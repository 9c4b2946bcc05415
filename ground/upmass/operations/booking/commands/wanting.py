"""Gathers the runs that a command wants on one satellite, and states a booked run anew for --replace."""

import os

from upmass.core.errors import InputError, ServiceError
from upmass.core.times import utc
from upmass.operations.booking.comparison import DRIFT_SECONDS, differences
from upmass.operations.booking.plan import Wanted
from upmass.operations.booking.view import SatelliteView
from upmass.operations.request import DeployRequest
from upmass.operations.runs import Run, RunRequest
from upmass.operations.slot_warnings import hidden_window_warning, is_filled

# What a standing order types that a booked run does not take on: these only choose the times of new windows.
_OF_THE_TIME = {"min_elevation", "daylight", "every"}
# Nor does a run take these that is named only because it works on a capture of the place.
_OF_THE_PLACE = {"target", "place_name", "aperture", "tle"}


class Wanting:
    def __init__(self, view: SatelliteView) -> None:
        self.view, self.placer, self.wanted = view, view.placer(), Wanted()
        self._lacks_orbit = False

    def add(self, run: Run) -> None:
        self.placer.hold(run)
        self.wanted.runs.append(run)

    def is_stated(self, run: Run) -> bool:
        return any(run.run_id in (each.run_id, each.replaces) for each in self.wanted.runs)

    def replace_named(self, request: DeployRequest) -> None:
        """Want this release for each run that the command names, with its own options and any typed ones."""
        view, known = self.view, self.view.known
        emptied = [
            old
            for run in view.given_up
            if run.state != "booked" and run.start > known.now
            if not (known.of(run.replaces, run.window.type) or is_filled(run, known) or known.may_hide(run))
            if (old := view.ledger.run(run.replaces or ""))
        ]
        places = (request.asked.target,) if request.until else request.over

        def is_named(old: Run) -> bool:
            place = old.target or (old.source_capture and old.source_capture.target)
            return (not places or place in places) and view.owns(old) and not self.is_stated(old)

        # A window that the list does not show has no known id, so it cannot be cancelled.
        for old in view.recorded:
            if old.state == "planned" and is_named(old) and known.may_hide(known.update(old)):
                view.notes.append(f"{hidden_window_warning(old, known)} If it is booked, it is not replaced.")
        for old in sorted(view.runs + emptied, key=lambda run: run.start):
            if is_named(old):
                own = old.model_dump(include=_OF_THE_TIME if old.target else _OF_THE_TIME | _OF_THE_PLACE)
                asked = request.applied_to(old.request).model_copy(update=own)
                self._refit(old, self._in_position_of(old, asked, request.duration or self._length_for(old)))

    def keep(self, old: Run, asked: RunRequest, duration: int | None) -> None:
        """Want a run where this booked one is. That is left as it is, unless it has only drifted."""
        view, run = self.view, self._in_position_of(old, asked, duration)
        drift, _ = self._drift(old, run) if view.owns(old) and not differences(view, old, run) else (0, 0)
        # Where a run does not say which orbit placed it, this one may not be the newer.
        if drift and old.orbit_epoch:
            own = old.request.model_copy(update={"tle": asked.tle})
            self._refit(old, self._in_position_of(old, own, duration))
        else:
            view.notes += [f"{_drifted(old, drift)}. --replace moves it."] if drift else []
            self.wanted.runs.append(run)

    def _length_for(self, old: Run) -> int:
        """A length that the user chose stays, unless the job now needs more than it did."""
        needed, had = self.view.source.duration, old.window.duration
        if old.job_duration == needed:
            return had
        return needed if had == old.job_duration else max(had, needed)

    def _in_position_of(self, old: Run, asked: RunRequest, duration: int | None) -> Run:
        """A run over a place has the old one's middle, and any other its start."""
        run = self.view.new_run(asked, duration)
        run.replaces, run.pinned, run.peak, run.orbit_epoch = old.run_id, True, old.peak, old.orbit_epoch
        run.window.start, first = old.window.start, run.slots[0]
        first.start = old.start + ((old.slots[0].duration - first.duration) // 2 if old.target else 0)
        return run

    def _drift(self, old: Run, run: Run) -> tuple[int, int]:
        """By how many seconds an orbit no older than the run's own has moved its pass, and its epoch."""
        view = self.view
        if run.tle and run.tle == old.tle and not os.path.exists(run.tle):
            run.tle = None
        if old.start < view.uploads.safe_start or (self._lacks_orbit and not run.tle):
            return 0, 0
        try:
            criteria = view.criteria(run)
        except ServiceError as error:
            # A fix to the job must not have to wait for the orbits' server.
            view.notes.append(f"{error.message} So the windows were not checked against the latest orbit.")
            criteria, self._lacks_orbit = None, True
        if not criteria:
            return 0, 0
        if (epoch := round(criteria.tle.epoch)) < (old.orbit_epoch or 0):
            view.notes.append(
                "A newer orbit than this one placed some of the windows, so they keep their times."
            )
            return 0, 0
        drift = (criteria.peak_near(_peak(old)) or _peak(old)) - _peak(old)
        # A middle may be rounded by a second, and the comparison must see every drift that is seen here.
        return drift if abs(drift) > DRIFT_SECONDS + 1 else 0, epoch

    def _refit(self, old: Run, run: Run) -> None:
        """Want this run instead of the old one, on its pass and with room for its windows."""
        view, start = self.view, run.start
        self.wanted.changeable.append(old)
        drift, epoch = self._drift(old, run)
        if drift and start + drift >= view.uploads.safe_start and self._fit(old, run, start + drift):
            run.peak, run.orbit_epoch = _peak(old) + drift, epoch
            view.notes.append(f"{_drifted(old, drift)}, so it is moved.")
        # The comparison keeps a run that is too soon to replace, so that one needs no room.
        elif old.start < view.uploads.safe_start or self._fit(old, run, start):
            if drift:
                view.notes.append(
                    f"{_drifted(old, drift)}, and has no room there. `upmass move` finds another."
                )
        else:
            lengths = " and ".join(f"{slot.duration} s" for slot in run.slots)
            raise InputError(
                f"{old.run_id} at {utc(old.start)} now needs {lengths}, and {view.satellite_id} has no room"
                " for that there. Nothing was sent or booked.",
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
    return f"By this orbit, {run.run_id} at {utc(run.start)} is {abs(seconds)} s off its pass"
