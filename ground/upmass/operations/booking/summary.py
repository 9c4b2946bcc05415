"""Turns the satellites' plans into what the user is told."""

from upmass.builder import Release
from upmass.core.errors import UpmassError
from upmass.operations.booking.plan import SatellitePlan
from upmass.operations.deployment import (
    CaptureWindow,
    DeployedRun,
    Deployment,
    SatelliteFailure,
    Uplink,
)
from upmass.operations.runs import Run
from upmass.tasking import CONTACT_SECONDS


def describe(
    release: Release,
    plans: list[SatellitePlan],
    errors: dict[str, UpmassError],
    notes: list[str],
    planned: bool,
) -> Deployment:
    """Describe what would be done if `planned` is true, and otherwise what was done."""
    deployment = Deployment(job=release.job, release=release.id)
    for plan in plans:
        snapshot, uploads = plan.snapshot, plan.snapshot.uploads
        sent = uploads.plan.size if planned else plan.sent_bytes
        deployment.uplinks.append(
            Uplink(
                satellite_id=snapshot.satellite_id,
                files=uploads.plan.files,
                bytes=sent,
                queued_bytes=uploads.queued_bytes,
                seconds=round(uploads.end - snapshot.now),
            )
        )
        runs = [_describe_run(run, run.state) for run in plan.new_runs if planned or run.state == "booked"]
        kept = (action for action in plan.actions if action.kind == "keep")
        runs += [_describe_run(each.run, "kept" if each.differences else "already booked") for each in kept]
        runs.sort(key=lambda run: run.start)
        if runs:
            next((run for run in runs if run.state in ("planned", "booked")), runs[0]).uplink_bytes = sent
        deployment.runs += runs
        deployment.cancelled += [
            _describe_run(run, "cancelled")
            for run in plan.runs("cancel")
            if any(slot.window_id for slot in run.slots)
            and (planned or run.state in ("cancelled", "dropped"))
        ]
    deployment.notes = list(
        dict.fromkeys([*notes, *(note for plan in plans for note in plan.snapshot.notes)])
    )
    deployment.failures = [
        SatelliteFailure(
            satellite_id=name, message=error.message, hint=error.hint, exit_status=error.exit_status
        )
        for name, error in sorted(errors.items())
    ]
    return deployment


def _describe_run(run: Run, state: str) -> DeployedRun:
    return DeployedRun.model_validate(
        {
            **run.model_dump(include={"run_id", "satellite_id", "release", "replaces"}),
            **run.model_dump(include={"target", "place_name", "campaign"}),
            **run.window.model_dump(include={"window_id", "start", "duration"}),
            "uplink_bytes": 0,
            "state": state,
            "result_by": run.window.end + CONTACT_SECONDS,
            "capture": run.capture and CaptureWindow.model_validate(run.capture, from_attributes=True),
        }
    )


def total_note(plans: list[SatellitePlan]) -> str | None:
    """A note of the number and total length of the windows that are about to be booked, if there are any."""
    slots = [
        (slot.duration, bool(run.replaces))
        for plan in plans
        for run in plan.unbooked
        for slot in run.slots
        if not slot.window_id
    ]
    if not slots:
        return None
    windows = "1 window" if len(slots) == 1 else f"{len(slots)} windows"
    swapped = sum(seconds for seconds, replaces in slots if replaces)
    instead = f", of which {swapped:,} s take the place of booked ones" if swapped else ""
    return f"To book: {windows}, {sum(seconds for seconds, _ in slots):,} s in all{instead}."
