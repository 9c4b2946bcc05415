"""Tell the ledger what came down, so that the next deploy knows what the board has."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, date, datetime
from pathlib import Path
from urllib.parse import quote, unquote

from upmass.core import ids
from upmass.core.board import GPU_WINDOW
from upmass.core.errors import InputError
from upmass.core.ids import job_of
from upmass.core.settings import Settings
from upmass.core.times import DAY
from upmass.operations.ledger import Ledger, Outcome
from upmass.operations.runs import Run, Slot
from upmass.results import Report, Result, is_log, result_among, review_files
from upmass.tasking import CONTACT_SECONDS

# The exit codes of a damaged capture script: 125 from its self-check, the others if that check is damaged.
_DAMAGED_SCRIPT = (None, 0, 2, 125, 126, 127)
# A command about one run searches this long after its window. A file that comes down later is found only by
# commands that list the satellite's whole folder.
_LATE_SECONDS = 14 * DAY
# This file marks a run's folder in the cache as a rehearsal's, which no bucket has.
REHEARSAL_MARK = ".rehearsal"


def run_folder(settings: Settings, run_id: str) -> Path:
    return settings.cache / "runs" / run_id


def results_folder(settings: Settings, satellite_id: str) -> Path:
    """The cache's mirror of a satellite's folder, which has every result that was ever read."""
    return settings.cache / "results" / quote(satellite_id, safe="")


def days_of(run: Run, outcome: Outcome | None) -> tuple[date, date]:
    """The days in whose folders a command about one run looks for its files."""
    last = max(run.window.end, (outcome and outcome.delivered_at) or 0) + _LATE_SECONDS
    return datetime.fromtimestamp(max(0, run.start - DAY), UTC).date(), datetime.fromtimestamp(
        last, UTC
    ).date()


def by_run(files: Iterable[Path], suffix: str = "") -> dict[str, list[Path]]:
    """Group files by their run. With a suffix, take only each run's own file of that kind."""
    found = defaultdict(list)
    for file in files:
        if (run_id := ids.run_of(file.name)) and (not suffix or ids.unstamped(file.name) == run_id + suffix):
            found[run_id].append(file)
    return found


def record_files(ledger: Ledger, satellite_id: str, files: Iterable[Path]) -> dict[str, InputError]:
    """Record each run's verdict as `review` gives it from these files. Returns, by run, what failed."""
    unreadable = {}
    for run_id, own in by_run(files).items():
        paths = by_run(own, ids.RESULT).get(run_id, [])
        marks = sorted(f"{path.name} {path.stat().st_size} {path.stat().st_mtime:.0f}" for path in paths)
        logs = [file for file in own if is_log(file.name)]
        if not _may_have_changed(ledger.outcome(run_id), set(marks), bool(logs)):
            continue
        try:
            if result := result_among(paths, run_id):
                _record(ledger, satellite_id, result, review_files(paths + logs, run_id), marks)
        except InputError as error:
            unreadable[run_id] = error
    return unreadable


def _may_have_changed(recorded: Outcome | None, copies: set[str], has_logs: bool) -> bool:
    if not recorded or not copies <= set(recorded.copies):
        return True
    # Finding fewer copies than were recorded is not a change, because a command about one run lists only some
    # days' folders.
    if recorded.settled or copies < set(recorded.copies):
        return False
    return has_logs or not recorded.awaits_log


def other_release_warning(run: Run, release: str | None) -> str | None:
    """Warn if a result is for another release than the one that was booked. It then gives no verdict."""
    if release and run.release and release != run.release:
        return f"The result is of release {release[:20]!a}, and {run.run_id} was booked with {run.release}."
    return None


def _record(ledger: Ledger, satellite_id: str, result: Result, report: Report, copies: list[str]) -> None:
    delivered = result.path and ids.delivery_time(result.path.name)
    delivered_at = delivered.timestamp() if delivered else None
    run = ledger.complete_run(result.run_id) or _rebuild(satellite_id, result, delivered_at)
    if run.state in ("planned", "dropped"):
        run.state = "booked"
    mismatch = other_release_warning(run, result.release)
    if result.job and run.job == ids.slug(result.job) and not mismatch:
        run.job = result.job  # a teammate's window gave only the slug
    store = result.store.model_dump() if result.store and not mismatch else {}
    exit_code = (result.input or {}).get("exit_code")
    captured = not result.input or (exit_code == 0 and result.input.get("bytes"))
    if run.capture and not captured and exit_code in _DAMAGED_SCRIPT:
        # The script may be damaged or missing. It is small, so it is sent again without further proof.
        store["damaged"] = [*store.get("damaged", []), run.capture.program]
    outcome = Outcome(
        run_id=run.run_id,
        satellite_id=run.satellite_id,
        release=run.release,
        verdict="unknown" if mismatch else report.verdict,
        ran_at=run.window.start,
        delivered_at=delivered_at,
        unpacked=bool(result.store and not result.store.lacking and not mismatch),
        warnings=[mismatch] if mismatch else [],
        copies=copies,
        settled=bool(mismatch) or _has_its_logs(result, report),
        awaits_log=report.awaits_log and not mismatch,
        **store,
    )
    recorded = ledger.outcome(run.run_id)
    if recorded and recorded.settled and not outcome.settled and _is_of_same_copy(outcome, recorded):
        # Keep the recorded verdict, because the earlier command had a log that this one lacks.
        outcome.verdict, outcome.settled, outcome.awaits_log = recorded.verdict, True, False
    if outcome != recorded:
        ledger.save_runs(run)
        ledger.save_outcome(outcome)


def _has_its_logs(result: Result, report: Report) -> bool:
    """Whether the report was made with every log that could change its verdict."""
    if not any(step.check_log for step in result.steps):
        return True
    logs = [file for file in report.files if is_log(file.name)]
    return not report.awaits_log and all(file.state in ("whole", "unchecked") for file in logs)


def _is_of_same_copy(outcome: Outcome, recorded: Outcome) -> bool:
    """Whether both come from one delivery. A copy with no time matches any recorded one that was complete."""
    return recorded.verdict != "incomplete" and outcome.delivered_at in (None, recorded.delivered_at)


def _rebuild(satellite_id: str, result: Result, delivered_at: float | None) -> Run:
    """A record, made from its result, of a run that this machine never saw booked."""
    start, duration = result.started or 0, int(result.window_seconds or 0)
    # The board's clock may be wrong. If its time is implausible, estimate the start, since results must be in
    # the right order.
    if delivered_at and not delivered_at - 4 * CONTACT_SECONDS < start < delivered_at:
        # With no capture before it, the GPU's window was centred on the pass.
        start = result.peak - duration / 2 if result.peak and not result.capture else delivered_at
    source = str((result.input or {}).get("run_id") or result.run_id)
    return Run(
        run_id=result.run_id,
        satellite_id=satellite_id,
        job=result.job or job_of(result.run_id),
        release=result.release or "",
        window=Slot(type=GPU_WINDOW, start=int(start), duration=duration),
        peak=None if result.peak is None else int(result.peak),
        parameters={name: str(value) for name, value in result.parameters.items()},
        target=result.target and "{:.5f},{:.5f}".format(*result.target),
        place_name=unquote(result.place),
        campaign=unquote(result.campaign) or None,
        input_from=source if source != result.run_id else None,
        state="booked",
    )
