"""Compares the ledger's runs with the service's list of windows, which is believed where they differ."""

from upmass.core.board import GPU_WINDOW
from upmass.core.ids import job_of
from upmass.core.times import iso, utc
from upmass.operations.ledger import Ledger
from upmass.operations.runs import Run, Slot
from upmass.operations.scheduling import padding
from upmass.operations.window_arguments import run_id_of, runs_in, windows_of
from upmass.tasking import Window


def reconcile_with_service(run: Run, windows: list[Window], now: float) -> None:
    """Update a run from the listed windows, which show whether a request with a lost reply took effect."""
    for slot in run.slots:
        if found := windows_of(windows, run.run_id, slot.type):
            slot.window_id, slot.start, slot.in_doubt = found[0].id, found[0].start, False
            if slot is run.window:
                run.state = "booked"
    # A window that has begun is no longer listed. Assume it was booked, so that no second one is paid for.
    if run.state == "planned" and (run.window.window_id or (run.window.in_doubt and run.window.start <= now)):
        run.state = "booked"


def complete_record(ledger: Ledger, run_id: str) -> Run | None:
    """The ledger's record of a run, unless it was made from a capture window alone and so has no release."""
    run = ledger.run(run_id)
    return run if run and run.release else None


def captures_without_gpu_window(windows: list[Window]) -> list[Run]:
    """A partial record of each run that has a capture window and no GPU window. Its release is unknown."""
    whole = {run.run_id for run in runs_in(windows)}
    return [
        Run(
            run_id=run_id,
            satellite_id=window.satellite_id,
            job=job_of(run_id),
            release="",
            capture=Slot(type=window.type, start=window.start, duration=window.duration, window_id=window.id),
            window=Slot(type=GPU_WINDOW, start=window.end + padding(window.type).after, duration=0),
        )
        for window in windows
        if (run_id := run_id_of(window)) and run_id not in whole
    ]


def missing_gpu_window_warning(run: Run) -> str:
    return (
        f"The capture window of {run.run_id} at {utc(run.start)} has no GPU window after it."
        f" Unless its deploy is finished, `upmass cancel {run.run_id}` removes it."
    )


def doubt_warning(run: Run, replacing: bool) -> str | None:
    """A warning if the run counts as booked only because it is too late to find out."""
    if run.state != "booked" or run.window.window_id:
        return None
    empty = ", or left its slot EMPTY" * replacing
    return f"An earlier try may have booked {run.run_id} at {utc(run.start)}{empty}: see `upmass status`."


def is_filled(run: Run, windows: list[Window]) -> bool:
    """Whether some run, this or another, has the slot of its GPU window."""
    return any(other.window.start == run.window.start for other in runs_in(windows))


def empty_slot_warning(run: Run, windows: list[Window], now: float) -> str | None:
    """A warning if --replace cancelled a window and did not book this run in its place."""
    if not run.replaces or windows_of(windows, run.replaces, GPU_WINDOW) or is_filled(run, windows):
        return None
    slot = f"An unfinished --replace of {run.replaces}"
    if run.window.start <= now:
        return f"{slot} may have left the slot at {utc(run.start)} EMPTY."
    return f"{slot} left the slot at {utc(run.start)} EMPTY. A deploy with --start {iso(run.start)} fills it."
