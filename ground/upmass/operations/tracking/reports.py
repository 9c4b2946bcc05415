"""Fetches what a run sent down, for `pull`, `logs` and `review`. None of them calls the Tasking API."""

import os
import re
import time
from datetime import UTC, datetime
from pathlib import Path

from upmass.core.errors import InputError, NoResultError
from upmass.core.ids import RUN_ID, SHORT_RUN_ID
from upmass.core.times import Time, When, to_seconds, utc
from upmass.operations.ledger import Ledger, UnknownRunError
from upmass.operations.runs import Run
from upmass.operations.session import Session
from upmass.operations.tracking import outcomes
from upmass.results import Cause, Downlink, Event, Pulled, Report, find_log, read_result, review_path


def pull_files(session: Session, satellite: str, out: Path, since: Time | None, run_id: str | None) -> Pulled:
    with Ledger(session.settings) as ledger:
        run_id = run_id and _identify(ledger, run_id)[0]
        known = {run.satellite_id.upper(): run.satellite_id for run in ledger.runs()}
        satellite_id = known.get(satellite.strip().upper(), satellite.strip().upper())
        runs = [run.run_id for run in ledger.runs(satellite_id)]
        downlink = Downlink(session.settings)
        pulled = downlink.pull(satellite, out, _since(since), run_id, session.progress, runs=runs)
        outcomes.record_files(ledger, satellite_id, pulled.downloaded + pulled.already_had)
    return pulled


def fetch_log(session: Session, run_id: str) -> str:
    with Ledger(session.settings) as ledger:
        run_id, run = _identify(ledger, run_id)
        log = find_log(_fetched(session, ledger, run_id, run), run_id)
    if log is None:
        raise _nothing_yet(f"The log of {run_id}", run)
    return log.read_text(encoding="utf-8", errors="replace")


def review_run(session: Session, typed: str, run_id: str | None = None) -> Report:
    """`typed` is a run id or a path. `run_id` picks one of several runs in a folder."""
    if os.path.exists(typed):
        report = review_path(Path(typed), run_id)
        # A plain log needs no ledger.
        if report.run_id:
            with Ledger(session.settings) as ledger:
                ledger.turn_to_service_of(report.run_id)
                if (run := ledger.run(report.run_id)) and (result := read_result(Path(typed), run.run_id)):
                    outcomes.record(ledger, run.satellite_id, result)
                _add_history(ledger, report)
        return report
    if not re.fullmatch(rf"{RUN_ID.pattern}|{SHORT_RUN_ID.pattern}", typed.strip().lower()):
        raise InputError(
            "That is neither a run id nor a file or folder that exists.",
            "Name a log, a folder with a run's files, or a run from `upmass status`.",
        )
    with Ledger(session.settings) as ledger:
        run_id, run = _identify(ledger, typed)
        folder = _fetched(session, ledger, run_id, run)
        if not read_result(folder, run_id):
            raise _nothing_yet(f"The result of {run_id}", run)
        report = review_path(folder, run_id)
        _add_history(ledger, report)
    return report


def _add_history(ledger: Ledger, report: Report) -> None:
    if run := ledger.run(report.run_id or ""):
        report.satellite_id = run.satellite_id
        report.timeline = _timeline(ledger, run, report)
        if mix_up := outcomes.other_release_warning(run, report.release):
            hint = "Find out who else writes to the bucket, or books under this run id. Then deploy again."
            report.verdict = "unknown"
            report.causes.insert(0, Cause(message=mix_up, hint=hint))


def _timeline(ledger: Ledger, run: Run, report: Report) -> list[Event]:
    """A run's events by the service's clock. The board's own clock may be wrong."""
    arrivals = [sent.uploaded_at for sent in ledger.uploads(run.satellite_id) if sent.name in run.uploads]
    outcome = ledger.outcome(run.run_id)
    seen_up = max(filter(None, arrivals), default=0) if all(arrivals) else 0
    times = {
        "Uploaded and booked": run.deployed_at,
        # If they were first seen after the window, the time says only when the user happened to look.
        "Uploads seen on board": seen_up if (run.deployed_at or 0) < seen_up < run.start else None,
        "Window seen synced": run.seen.get("synced"),
        "Capture window opened": run.capture and run.capture.start,
        "Window opened": run.window.start,
        "Run ended": None if report.seconds is None else run.window.start + report.seconds,
        "Result came down": outcome and outcome.delivered_at,
    }
    events = [Event(time=datetime.fromtimestamp(at, UTC), label=label) for label, at in times.items() if at]
    return sorted(events, key=lambda event: event.time)


def _identify(ledger: Ledger, typed: str) -> tuple[str, Run | None]:
    ledger.turn_to_service_of(typed)
    try:
        run = ledger.find_run(typed)
    except UnknownRunError:
        if not RUN_ID.fullmatch(typed.strip().lower()):
            raise
        return typed.strip().lower(), None
    return run.run_id, run


def _fetched(session: Session, ledger: Ledger, run_id: str, run: Run | None) -> Path:
    """The folder in the cache with a run's files, brought up to date from the bucket."""
    settings = session.settings
    folder = outcomes.run_folder(settings, run_id)
    # A rehearsal's files are only ever in the cache.
    if folder.is_dir() and not (run and settings.downlink):
        return folder
    downlink = Downlink(settings)
    satellite_id = run.satellite_id if run else downlink.satellite_of(run_id)
    if satellite_id is None:
        raise NoResultError(
            f"{run_id} is not in this machine's ledger, and the bucket has no result for it.",
            "Check the id with `upmass status`, which also finds a teammate's runs.",
        )
    downlink.pull(satellite_id, folder, run_id=run_id, progress=session.progress)
    if satellite_id and (result := read_result(folder, run_id)):
        outcomes.record(ledger, satellite_id, result)
    return folder


def _nothing_yet(what: str, run: Run | None) -> NoResultError:
    if run and run.state == "cancelled":
        return NoResultError(
            f"{what} has not come down, as the run was cancelled, moved or replaced.",
            "`upmass status` lists the runs that are booked.",
        )
    window = f" Its window is at {utc(run.window.start)}." if run else ""
    return NoResultError(
        f"{what} has not come down.{window}", "`upmass status` says when to expect it; `upmass wait` waits."
    )


def _since(value: Time | None) -> datetime | None:
    if value is None:
        return None
    if isinstance(value, str) and re.fullmatch(r"\d{4}-\d\d-\d\d", value.strip()):
        value = f"{value.strip()}T00:00Z"
    elif isinstance(value, str) and value[-1:].isalpha() and to_seconds(value):
        value = f"-{value}"
    return datetime.fromtimestamp(When.parse(value, "--since").at(time.time()), UTC)
