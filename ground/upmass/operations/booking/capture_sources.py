"""`--input-from`: which run takes the capture that another works on, and whether that can work."""

from upmass.core.errors import InputError
from upmass.core.ids import new_run_id
from upmass.core.times import iso, utc
from upmass.operations.booking.snapshot import SatelliteSnapshot
from upmass.operations.runs import Run, Slot
from upmass.operations.scheduling import padding


def takes_capture(snapshot: SatelliteSnapshot, run: Run) -> bool:
    """Whether the run is booked or has a result. A run that was cancelled too late still has a result."""
    return run.state == "booked" or snapshot.known.ledger.outcome(run.run_id) is not None


def source_of(snapshot: SatelliteSnapshot, run_id: str, new_runs: list[Run]) -> Run | None:
    """The run that takes this run's capture: itself, or the run that has replaced it."""
    known = snapshot.known
    runs = {run.run_id: known.reconcile(run) for run in known.ledger.runs(snapshot.satellite_id)}
    runs |= {run.run_id: run for run in [*snapshot.ahead, *new_runs]}
    planned = {run.run_id for run in new_runs}

    def follow(name: str) -> Run | None:
        run = runs.get(name)
        successors = [other for other in runs.values() if other.replaces == name]
        if run and (name in planned or takes_capture(snapshot, run)):
            ahead = run.window.start > known.now
            return next((other for other in successors if other.run_id in planned and ahead), run)
        return next(filter(None, (follow(other.run_id) for other in successors)), None)

    return follow(run_id) or runs.get(run_id)


def usable_source(snapshot: SatelliteSnapshot, run_id: str) -> Run | None:
    """Return the run whose capture a new run will use, or None if that run is unknown.

    It raises if that run will take no capture.
    """
    source = source_of(snapshot, run_id, snapshot.unfinished)
    if source is None:
        snapshot.notes.append(
            f"{run_id} is not known here, so upmass cannot tell whether its capture is there."
        )
        return None
    if source.input_from:
        return usable_source(snapshot, source.input_from)
    # Trust a missing capture only in the record of the machine that planned the run. A record that was
    # rebuilt from the service's list lacks a capture window that is already past.
    if not source.capture and source.deployed_at:
        raise InputError(f"{source.run_id} takes no capture.", "Name a run of a job with a [capture].")
    if not takes_capture(snapshot, source):
        state = "was cancelled" if source.state == "cancelled" else "is not booked"
        raise InputError(
            f"{source.run_id} {state}, so its capture will not be there.",
            "Name another run, or drop --input-from to take a new capture.",
        )
    if source.run_id != run_id:
        snapshot.notes.append(f"{run_id} has become {source.run_id}, whose capture is used.")
    return source


def ready_at(source: Run) -> int:
    """The earliest start for a run on this capture, which reaches the GPU only in the source's GPU window."""
    pad = padding(source.window.type)
    return source.window.end + pad.after + pad.before


def require_after(source: Run, run: Run) -> None:
    if run.start < ready_at(source):
        raise InputError(
            f"A run at {utc(run.start)} would come before its capture, which {source.run_id} has"
            f" from {utc(source.window.end)}.",
            f"Give --start {iso(ready_at(source))} or later.",
        )


def rebook_dependent(snapshot: SatelliteSnapshot, old: Run, source: Run) -> Run:
    """A replacement for `old` in the same slot, which reads the capture under the source's new run id."""
    uses = f"{old.run_id} at {utc(old.start)} works on the capture of {old.input_from}"
    if old.start < ready_at(source):
        raise InputError(f"{uses}, and would come before it.", f"Move or cancel {old.run_id} first.")
    if not snapshot.ledger.release(old.release):
        raise InputError(
            f"{uses}, and must be rebooked with it. This machine has no copy of its release.",
            f"Cancel {old.run_id} first, or do this on the machine that booked it.",
        )
    run = old.model_copy(update={"seen": {}, "choices": [], "uplink_bytes": 0, "deployed_at": snapshot.now})
    run.run_id, run.replaces, run.input_from = new_run_id(old.job), old.run_id, source.run_id
    run.window = Slot(**old.window.model_dump(include={"type", "start", "duration", "program"}))
    run.state, run.pinned = "planned", True
    snapshot.notes.append(f"{uses}, so it is rebooked in its slot as {run.run_id}.")
    return run
