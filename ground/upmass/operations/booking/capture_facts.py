"""Gathers, from a plan and the results that are down, the facts that `capture_checks.py` judges."""

from pathlib import Path, PurePosixPath

from upmass.core import ids
from upmass.operations.booking import capture_checks
from upmass.operations.booking.capture_checks import CaptureRun, StoredCapture
from upmass.operations.booking.plan import DeployContext, SatellitePlan
from upmass.operations.runs import Run
from upmass.operations.tracking import outcomes
from upmass.operations.tracking.on_board import latest_account, read_quietly
from upmass.results import CAPTURES_FOLDER, DiskAccount, Result, files_in


def check_captures(context: DeployContext, plan: SatellitePlan) -> None:
    """Refuse a plan in which a run would lack its capture. Call this before anything is sent or booked."""
    asked = plan.runs + plan.existing
    if not any(run.capture or run.input_from for run in asked):
        return
    ledger = context.ledger
    files = files_in(outcomes.results_folder(context.session.settings, plan.satellite_id))
    account = latest_account(ledger, plan.satellite_id, files)
    copies = outcomes.by_run(files, ids.RESULT)
    outcome = account and ledger.outcome(account.run_id)
    as_of = outcome.ran_at if outcome else 0
    known = {run.run_id: run for run in [*ledger.runs(plan.satellite_id), *plan.ahead, *plan.runs]}

    for name in {run.input_from for run in asked if run.input_from and context.asked.input_from}:
        path, source = f"{CAPTURES_FOLDER}{name}.bin", known.get(name)
        # An account that is older than the capture's own window says nothing of it.
        latest = account if source and source.window.start <= as_of else None
        has_failed = _has_failed(read_quietly(copies.get(name, []), name))
        capture_checks.require_there(name, _gone_by(path, latest, copies), has_failed)

    stored = [
        StoredCapture(name, _job_of(context, known[name]), file.bytes)
        for file in (account.captures.files if account and account.captures else [])
        if (name := PurePosixPath(file.path).stem) in known
    ]
    sizes = {c.job: c.bytes for c in sorted(stored, key=lambda c: known[c.run_id].start) if c.bytes}
    runs = [
        CaptureRun(
            run_id=run.run_id,
            job=_job_of(context, run),
            start=run.window.start,
            source=run.input_from or run.run_id,
            capture_start=run.capture.start if run.capture else None,
            expected_bytes=sizes.get(_job_of(context, run), 0),
            is_new=run.state == "planned" and not context.request.swaps(run),
        )
        for run in _runs_after(as_of, plan, known)
        if run.capture or run.input_from
    ]
    capture_checks.require_no_eviction(stored, runs)
    plan.notes += capture_checks.unknown_size_notes(runs)


def _runs_after(as_of: float, plan: SatellitePlan, known: dict[str, Run]) -> list[Run]:
    """The runs that the latest account does not show, once the plan is carried out."""
    ahead = {run.run_id for run in plan.ahead + plan.runs} - {run.replaces for run in plan.runs}
    return [
        run
        for run in known.values()
        if run.run_id in ahead or (run.state == "booked" and as_of < run.window.start <= plan.known.now)
    ]


def _job_of(context: DeployContext, run: Run) -> str:
    """Another machine's window shows only its job's slug. If that is this job's, it counts as this job."""
    is_slug = not run.deployed_at and run.job == ids.job_of(run.run_id)
    return context.release.job if is_slug and context.is_of_job(run.run_id) else run.job


def _gone_by(path: str, latest: DiskAccount | None, copies: dict[str, list[Path]]) -> str | None:
    if latest and (is_there := latest.has(path)) is not None:
        return None if is_there else latest.run_id
    # An account names only the newest captures, but the run that evicted one names it.
    for run_id in copies:
        account = result.account if (result := read_quietly(copies[run_id], run_id)) else None
        if account and any(file.path == path for file in account.dropped_captures):
            return run_id
    return None


def _has_failed(result: Result | None) -> bool:
    facts = result.input if result and result.verdict == "fail" else None
    return facts is not None and not (facts.get("bytes") and facts.get("exit_code") == 0)
