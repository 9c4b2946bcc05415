"""The stage that a run has reached, and what comes next."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from upmass.core.times import DAY, HOUR, iso, utc
from upmass.operations.deployment import CaptureWindow
from upmass.operations.known_windows import KnownWindows
from upmass.operations.ledger import Outcome
from upmass.operations.run_lookup import successor_of
from upmass.operations.runs import Run
from upmass.operations.slot_warnings import (
    empty_slot_warning,
    missing_gpu_window_warning,
    unlisted_window_warning,
)
from upmass.operations.tracking.reports import target_of
from upmass.operations.uplink import Inventory
from upmass.operations.window_removal import pending_warning
from upmass.results import Gap
from upmass.tasking import CONTACT_SECONDS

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
    "cancellation pending",
    "unconfirmed",
]


class RunStatus(BaseModel):
    """The status of one run. Times are Unix seconds.

    Attributes:
        run_id: The run's id.
        satellite_id: The satellite that it runs on.
        job: The job's name.
        release: The id of the release that it runs.
        window_id: The service's id for its GPU window, if that is known.
        start: The GPU window's start.
        duration: The GPU window's length, in seconds.
        capture: Its window on a sensor, if the job has one.
        stage: How far it has come. It is `booked` when the service could not be asked, or does not say.
        verdict: Its report's verdict, once the result is down. It is final at the stage `result down`.
        next: What is expected next, in words.
        next_at: The time that `next` refers to, if it refers to one.
        warnings: What may go wrong, and what to do about it.
        target: The latitude and longitude that it was booked over, in degrees.
        place: The name of the place there, if it has one.
        campaign: The campaign that booked it.
        gaps: Its skipped steps, and its outputs that are not down.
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
    target: tuple[float, float] | None = None
    place: str | None = None
    campaign: str | None = None
    gaps: list[Gap] = []


@dataclass(frozen=True)
class ServiceState:
    """What the service and the ledger show of one satellite's windows and uploads."""

    known: KnownWindows
    inventory: Inventory


def describe(
    run: Run, outcome: Outcome | None, service: ServiceState | None, now: float, bucket_read: bool
) -> RunStatus:
    stage, upcoming, at = _stage(run, outcome, service, now, bucket_read)
    return RunStatus(
        **run.model_dump(include={"run_id", "satellite_id", "job", "release", "campaign"}),
        target=target_of(run),
        **run.window.model_dump(include={"window_id", "start", "duration"}),
        capture=CaptureWindow.model_validate(run.capture, from_attributes=True) if run.capture else None,
        stage=stage,
        verdict=outcome.verdict if outcome else None,
        next=upcoming,
        next_at=None if at is None else round(at),
        warnings=outcome.warnings if outcome else _warnings(run, service, now) if service else [],
    )


def _stage(
    run: Run, outcome: Outcome | None, service: ServiceState | None, now: float, bucket_read: bool
) -> tuple[Stage, str, float | None]:
    end = run.window.end
    if outcome and outcome.awaits_log:
        last_chance = max(end, outcome.delivered_at or 0) + OVERDUE_SECONDS
        if now < last_chance:
            return "window passed", "its result is down; a whole log may still come until", last_chance
    if outcome:
        return "result down", f"upmass review {run.run_id}", None
    hidden = run.state != "booked" and service is not None and service.known.may_be_unlisted(run)
    if run.state == "cancelled" and service and (hidden or service.known.cancelling_of(run.run_id)):
        return "cancellation pending", "it may still run, until the service shows that it is gone", None
    if run.state == "cancelled":
        later = successor_of(service.known, run.run_id) if service else None
        return "cancelled", f"it has become {later.run_id}" if later else "nothing", None
    if hidden:
        return "unconfirmed", "it may be booked: run the same command again later", None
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
    windows = service.known.windows_of(run.run_id) if service else []
    if service is None or service.inventory.suspect_for(run) or service.inventory.unconfirmed_for(run):
        return "booked", "the window opens at", run.start
    if pending := service.inventory.pending_for(run):
        states = {state for (_, name), state in service.inventory.states.items() if name in run.uploads}
        stage: Stage = "uplinking" if states & {"UPLOADING", "UPLOADED"} else "queued"
        return stage, "the uploads should be up by", service.inventory.queue(pending)[1] + CONTACT_SECONDS
    if now >= run.start:
        return "synced", "the window closes at", end
    if any(window.state not in ("PENDING_SYNC", "SYNCED") for window in windows):
        return "booked", "the window opens at", run.start
    if any(window.state != "SYNCED" for window in windows):
        return "on board", "the satellite should have the window by", min(now + CONTACT_SECONDS, run.start)
    return "synced", "the window opens at", run.start


def _warnings(run: Run, service: ServiceState, now: float) -> list[str]:
    if run.state != "booked":
        return list(_warnings_of_unbooked(run, service.known))
    found = list(_window_warnings(run, service.known))
    return found + list(_upload_warnings(run, service.inventory, now)) if run.start > now else found


def _warnings_of_unbooked(run: Run, known: KnownWindows) -> Iterator[str]:
    if known.may_be_unlisted(run):
        yield unlisted_window_warning(run, known)
    elif run.state == "planned" and run.start > known.now and (empty := empty_slot_warning(run, known)):
        yield empty
    if known.windows_of(run.run_id):
        yield missing_gpu_window_warning(run)
    if pending := known.cancelling_of(run.run_id):
        yield pending_warning(run.run_id, pending)
    elif (
        run.state == "cancelled" and run.may_run_though_cancelled and known.now < run.start + OVERDUE_SECONDS
    ):
        yield "It was cancelled less than 6 hours before its start, so it may still run, or have run."


def _command(run: Run) -> str:
    return "apply" if run.campaign else "deploy"


def _window_warnings(run: Run, known: KnownWindows) -> Iterator[str]:
    for slot in (slot for slot in run.slots if slot.start > known.now):
        windows = known.windows_of(run.run_id, slot.type)
        yield from filter(None, map(known.uncertainty, windows))
        if not windows:
            yield f"Its window at {utc(slot.start)} is gone. Cancel the run, and {_command(run)} again."
        if len(windows) > 1:
            yield f"It has {len(windows)} windows. `upmass cancel {run.run_id}` removes them all."
    if any(window.start > known.now for window in known.windows_of(run.replaces)):
        yield f"It replaces a run that is still booked. `upmass cancel {run.replaces}` removes that."
    source = run.input_from and run.start > known.now and known.ledger.run(run.input_from)
    if source and source.state == "cancelled" and not known.ledger.outcome(source.run_id):
        yield f"It works on the capture of {source.run_id}, which was cancelled or renamed, so it will fail."


def _upload_warnings(run: Run, inventory: Inventory, now: float) -> Iterator[str]:
    for name, state in inventory.suspect_for(run).items():
        how = f"{_command(run)} again" if run.campaign or name in run.awaits else "deploy with --replace"
        yield f"The upload {name} is listed as {state!a}, so it may never arrive. To send it again, {how}."
    if inventory.unconfirmed_for(run):
        yield "The service does not list all of its uploads, so upmass cannot tell whether they are up."
    if pending := inventory.pending_for(run):
        states = {state for (_, name), state in inventory.states.items() if name in pending}
        for state in sorted(states - {"PENDING", "UPLOADING"}):
            yield f"An upload is listed as {state!a}, which is not documented. It counts as waiting."
        ready = inventory.queue(pending)[1] + CONTACT_SECONDS
        if ready > run.start:
            later = "" if run.target else f" --start {iso(max(ready, now + DAY) // HOUR * HOUR + HOUR)}"
            yield (
                f"An upload may miss the window: it is expected by {utc(ready)}."
                f" To move the window: upmass move {run.run_id}{later}"
            )
