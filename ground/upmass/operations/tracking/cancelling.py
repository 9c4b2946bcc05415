"""Cancels a run, or a single window."""

from pydantic import BaseModel

from upmass.core.errors import InputError
from upmass.core.times import utc
from upmass.operations.ledger import Ledger, UnknownRunError
from upmass.operations.satellites import find_satellite
from upmass.operations.session import Session
from upmass.operations.tracking.tracker import Tracker
from upmass.operations.window_arguments import run_id_of
from upmass.operations.window_removal import remove_run, remove_windows, synced_warning


class Cancelled(BaseModel):
    """What was taken off the schedule.

    Attributes:
        run_id: The run, or None for a window that belongs to no run.
        window_ids: The service's ids for the windows that were removed.
        warnings: What the user should know, such as that a synced window may still run.
    """

    run_id: str | None
    window_ids: list[str]
    warnings: list[str]


def cancel_run(session: Session, run_id: str) -> Cancelled:
    client = session.client
    with Ledger(session.settings) as ledger:
        try:
            run = ledger.find_run(run_id)
        except UnknownRunError:
            # It may be a teammate's run, which the service's list adds to the ledger.
            without_bucket = Session(session.settings.model_copy(update={"downlink": None}), session.progress)
            Tracker(without_bucket, ledger).look(run_id)
            run = ledger.find_run(run_id)
        windows = remove_run(client, run.satellite_id, run.run_id)
        if not windows and run.state == "booked" and run.window.start <= client.now():
            raise InputError(
                f"The window of {run.run_id} began at {utc(run.window.start)}, too late to cancel.",
                f"`upmass status {run.run_id}` says what became of it.",
            )
        run.state = "cancelled"
        ledger.save_runs(run)
    warning = synced_warning(run.run_id, windows)
    return Cancelled(
        run_id=run.run_id, window_ids=[w.id for w in windows], warnings=[warning] if warning else []
    )


def cancel_window(session: Session, satellite: str, window_id: str) -> Cancelled:
    client = session.client
    satellite_id = find_satellite(client, satellite).id
    found = [window for window in client.windows(satellite_id) if window.id == window_id.strip()]
    if not found:
        raise InputError(
            f"{satellite_id} has no such window ahead.", f"`upmass windows {satellite_id}` lists them."
        )
    if run_id := run_id_of(found[0]):
        return cancel_run(session, run_id)
    remove_windows(client, satellite_id, found)
    warning = synced_warning(f"Window {found[0].id}", found)
    return Cancelled(run_id=None, window_ids=[found[0].id], warnings=[warning] if warning else [])
