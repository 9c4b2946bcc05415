"""Cancels a run's duplicate window, which appears when a request that was thought lost arrives late."""

from upmass.core.errors import UpmassError
from upmass.core.times import utc
from upmass.operations.booking.plan import SatellitePlan
from upmass.operations.known_windows import KnownWindows
from upmass.operations.leases import reacquire_lease
from upmass.operations.ledger import WindowEntry
from upmass.operations.runs import Run
from upmass.operations.session import Session
from upmass.operations.window_removal import remove_windows


def remove_duplicates(known: KnownWindows, run: Run) -> list[str]:
    """Cancel a run's windows other than those that its record names, and return notes for the user."""
    kept = {slot.type: slot.window_id for slot in run.slots if slot.window_id}
    duplicates = [
        window for window in known.windows_of(run.run_id) if window.id != kept.get(window.type, window.id)
    ]
    removal = remove_windows(known, duplicates, f"a duplicate of {run.run_id}")
    notes = [
        f"Window {window.id} at {utc(window.start)} was a duplicate of {run.run_id}, from a request that"
        " landed late. upmass has asked the service to cancel it."
        for window in removal.windows
    ]
    return notes + removal.warnings


def resolve_late_window(session: Session, plan: SatellitePlan, late: WindowEntry) -> None:
    """Record a window that was booked after the lease was lost, and cancel it if the run now has another.

    The machine that resumed the plan may have finished before this window existed, so nobody else knows of
    it. The plan adopts that machine's record of the run, so that the user is told the window that stays.
    """
    window = late.window
    try:
        with reacquire_lease(session) as ledger:
            run = ledger.run(late.run_id or "")
            if not run or any(slot.window_id == window.id for slot in run.slots):
                return
            ledger.save_window(late)
            for action in plan.actions:
                action.run = run if action.run.run_id == run.run_id else action.run
            plan.snapshot.notes += remove_duplicates(
                KnownWindows(session.client, ledger, run.satellite_id), run
            )
    except UpmassError as error:
        plan.snapshot.notes += [
            f"Window {window.id} at {utc(window.start)} may be a duplicate of {late.run_id}. {error.message}"
            f" If it is, type `upmass cancel {window.satellite_id} --window {window.id}`."
        ]
