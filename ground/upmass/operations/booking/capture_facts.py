"""Collects the inputs of `capture_checks.py` from a plan and from the downloaded results."""

from pathlib import Path, PurePosixPath

from upmass.core import ids
from upmass.operations.booking import capture_checks
from upmass.operations.booking.capture_checks import CaptureRun, StoredCapture
from upmass.operations.booking.plan import SatellitePlan
from upmass.operations.booking.snapshot import SatelliteSnapshot
from upmass.operations.runs import Run
from upmass.operations.tracking import outcomes
from upmass.operations.tracking.on_board import latest_account, read_if_valid
from upmass.results import CAPTURES_FOLDER, DiskAccount, Result, files_in


def _results(snapshot: SatelliteSnapshot) -> tuple[list[Path], DiskAccount | None, float]:
    """The downloaded files, the latest report of the board's disk, and the time of that report."""
    files = files_in(outcomes.results_folder(snapshot.session.settings, snapshot.satellite_id))
    account = latest_account(snapshot.ledger, snapshot.satellite_id, files)
    outcome = account and snapshot.ledger.outcome(account.run_id)
    return files, account, outcome.ran_at if outcome else 0


def require_capture_on_board(snapshot: SatelliteSnapshot, run_id: str) -> None:
    """Refuse to work on a capture that a result shows to have failed, or to be gone."""
    files, account, as_of = _results(snapshot)
    copies, source = outcomes.by_run(files, ids.RESULT), snapshot.ledger.run(run_id)
    # A disk report from before the capture was taken cannot show that it is gone.
    latest = account if source and source.window.start <= as_of else None
    has_failed = _has_failed(read_if_valid(copies.get(run_id, []), run_id))
    capture_checks.require_capture(
        run_id, _gone_by(f"{CAPTURES_FOLDER}{run_id}.bin", latest, copies), has_failed
    )


def check_captures(plan: SatellitePlan) -> None:
    """Refuse a plan in which a run's capture would be evicted before it is used."""
    snapshot = plan.snapshot
    if not any(run.capture or run.input_from for run in plan.new_runs):
        return
    _, account, as_of = _results(snapshot)
    known = {
        run.run_id: run
        for run in [*snapshot.ledger.runs(snapshot.satellite_id), *snapshot.ahead, *plan.new_runs]
    }
    added = {a.run.run_id for a in plan.actions if a.run.state == "planned" and not a.cancels_first}
    stored = [
        StoredCapture(name, _job_of(snapshot, known[name]), file.bytes)
        for file in (account.captures.files if account and account.captures else [])
        if (name := PurePosixPath(file.path).stem) in known
    ]
    sizes = {c.job: c.bytes for c in sorted(stored, key=lambda c: known[c.run_id].start) if c.bytes}
    runs = [
        CaptureRun(
            run_id=run.run_id,
            job=_job_of(snapshot, run),
            start=run.window.start,
            source=run.input_from or run.run_id,
            capture_start=run.capture.start if run.capture else None,
            expected_bytes=sizes.get(_job_of(snapshot, run), 0),
            is_new=run.run_id in added,
        )
        for run in _runs_after(as_of, plan, known)
        if run.capture or run.input_from
    ]
    capture_checks.require_no_eviction(stored, runs)
    snapshot.notes += capture_checks.unknown_size_notes(runs)


def _runs_after(as_of: float, plan: SatellitePlan, known: dict[str, Run]) -> list[Run]:
    """The runs that come after the latest disk report, once the plan is carried out."""
    leaving = {run.replaces for run in plan.new_runs} | {run.run_id for run in plan.runs("cancel")}
    ahead = {run.run_id for run in plan.snapshot.ahead + plan.new_runs} - leaving
    return [
        run
        for run in known.values()
        if run.run_id in ahead
        or (run.state == "booked" and as_of < run.window.start <= plan.snapshot.known.now)
    ]


def _job_of(snapshot: SatelliteSnapshot, run: Run) -> str:
    """The job's full name if the run is of this job. Another machine's run may have only a short form."""
    return snapshot.release.job if run.may_be_of(snapshot.release.job) else run.job


def _gone_by(path: str, latest: DiskAccount | None, copies: dict[str, list[Path]]) -> str | None:
    if latest and (is_there := latest.has(path)) is not None:
        return None if is_there else latest.run_id
    # A disk report lists only the newest captures, so also search for a result that reports the eviction.
    for run_id in copies:
        account = result.account if (result := read_if_valid(copies[run_id], run_id)) else None
        if account and any(file.path == path for file in account.dropped_captures):
            return run_id
    return None


def _has_failed(result: Result | None) -> bool:
    facts = result.input if result and result.verdict == "fail" else None
    return facts is not None and not (facts.get("bytes") and facts.get("exit_code") == 0)
