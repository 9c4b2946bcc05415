"""Where a run stands, in plain words, and what comes next."""

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from upmass.core.times import DAY, HOUR, iso, utc
from upmass.operations.booking.deployment import CaptureWindow
from upmass.operations.ledger import Outcome
from upmass.operations.reconcile import empty_slot_warning, missing_gpu_window_warning
from upmass.operations.runs import Run
from upmass.operations.uplink import Inventory
from upmass.operations.window_arguments import windows_of
from upmass.tasking import CONTACT_SECONDS, Window

OVERDUE_SECONDS = 3 * DAY

Stage = Literal[
    "not booked",
    "booked",
    "queued",
    "uplinking",
    "on board",
    "synced",
    "window passed",
    "result down",
    "overdue",
    "cancelled",
]


class RunStatus(BaseModel):
    """Where one run stands. Times are Unix seconds.

    Attributes:
        run_id: The run's id.
        satellite_id: The satellite that it runs on.
        job: The job's name.
        release: The id of the release that it runs.
        window_id: The service's id for its GPU window, if that is known.
        start: The GPU window's start.
        duration: The GPU window's length, in seconds.
        capture: Its window on a sensor, if the job has one.
        stage: How far it has come. It is `booked` when the service could not be asked.
        verdict: The result's verdict, once that is down.
        next: What is expected next, in words.
        next_at: The time that `next` refers to, if it refers to one.
        warnings: What may go wrong, and what to do about it.
    """

    run_id: str
    satellite_id: str
    job: str
    release: str
    window_id: str | None
    start: int
    duration: int
    capture: CaptureWindow | None
    stage: Stage
    verdict: str | None
    next: str
    next_at: int | None
    warnings: list[str]


@dataclass(frozen=True)
class ServiceView:
    """What the service says of one satellite."""

    windows: list[Window]
    inventory: Inventory


def describe(
    run: Run, outcome: Outcome | None, view: ServiceView | None, now: float, bucket_read: bool
) -> RunStatus:
    stage, upcoming, at = _stage(run, outcome, view, now, bucket_read)
    return RunStatus(
        **run.model_dump(include={"run_id", "satellite_id", "job", "release"}),
        **run.window.model_dump(include={"window_id", "start", "duration"}),
        capture=CaptureWindow.model_validate(run.capture, from_attributes=True) if run.capture else None,
        stage=stage,
        verdict=outcome.verdict if outcome else None,
        next=upcoming,
        next_at=None if at is None else round(at),
        warnings=_warnings(run, view, now) if view and not outcome else [],
    )


def _stage(
    run: Run, outcome: Outcome | None, view: ServiceView | None, now: float, bucket_read: bool
) -> tuple[Stage, str, float | None]:
    end = run.window.end
    if outcome:
        return "result down", f"upmass review {run.run_id}", None
    if run.state == "cancelled":
        return "cancelled", "nothing", None
    if run.state != "booked":
        return "not booked", "its deploy did not finish: run the same command again", None
    if now >= end and not bucket_read:
        return "window passed", "set UPMASS_DOWNLINK to see its result", None
    if now >= end + OVERDUE_SECONDS:
        return "overdue", "no result after 3 days; the window may have been skipped: deploy again", None
    if now >= end + CONTACT_SECONDS:
        return "window passed", "no result yet; it may still come until", end + OVERDUE_SECONDS
    if now >= end:
        return "window passed", "the result should be down by", end + CONTACT_SECONDS
    if view is None:
        return "booked", "the window opens at", run.start
    if pending := view.inventory.pending_for(run):
        states = {state for (_, name), state in view.inventory.states.items() if name in run.uploads}
        stage: Stage = "uplinking" if states & {"UPLOADING", "UPLOADED"} else "queued"
        return stage, "the uploads should be up by", view.inventory.queue(now, pending)[1] + CONTACT_SECONDS
    if now >= run.start:
        return "synced", "the window closes at", end
    if any(window.state != "SYNCED" for window in windows_of(view.windows, run.run_id)):
        return "on board", "the satellite should have the window by", min(now + CONTACT_SECONDS, run.start)
    return "synced", "the window opens at", run.start


def _warnings(run: Run, view: ServiceView, now: float) -> list[str]:
    found = []
    if run.state != "booked":
        if windows_of(view.windows, run.run_id):
            found.append(missing_gpu_window_warning(run))
        if (
            run.state == "planned"
            and run.start > now
            and (empty := empty_slot_warning(run, view.windows, now))
        ):
            found.append(empty)
        return found
    for slot in run.slots:
        listed = windows_of(view.windows, run.run_id, slot.type)
        if slot.start > now and not listed:
            found.append(
                f"The service does not list its window at {utc(slot.start)}. Deploy again to book one."
            )
        if len(listed) > 1:
            found.append(f"It has {len(listed)} windows. `upmass cancel {run.run_id}` removes them all.")
    if run.start > now and (pending := view.inventory.pending_for(run)):
        ready = view.inventory.queue(now, pending)[1] + CONTACT_SECONDS
        if ready > run.start:
            later = "" if run.target else f" --start {iso(max(ready, now + DAY) // HOUR * HOUR + HOUR)}"
            found.append(
                f"An upload may miss the window: it is expected by {utc(ready)}."
                f" To move the window: upmass move {run.run_id}{later}"
            )
    return found
