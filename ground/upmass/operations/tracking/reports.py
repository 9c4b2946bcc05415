"""Fetches what a run sent down, for `pull`, `logs` and `review`. None of them calls the Tasking API."""

import os
import re
from datetime import UTC, datetime
from pathlib import Path

from upmass.core.errors import InputError, NoResultError
from upmass.core.ids import RESULT, RUN_ID, SHORT_RUN_ID, belongs_to, unstamped
from upmass.core.times import DAY, Time, When, to_seconds, utc
from upmass.operations.ledger import Ledger, UnknownRunError
from upmass.operations.runs import Run
from upmass.operations.session import Session
from upmass.operations.tracking import outcomes
from upmass.operations.tracking.on_board import update_held_outputs
from upmass.results import (
    Cause,
    Downlink,
    Event,
    Pulled,
    Report,
    files_in,
    find_log,
    is_log,
    is_part,
    join_fetched,
    read_result,
    result_among,
    review_files,
    review_path,
)


def pull_files(session: Session, satellite: str, out: Path, since: Time | None, run_id: str | None) -> Pulled:
    with session.ledger(run_id) as ledger:
        run_id, run = (None, None) if run_id is None else _identify(session, ledger, run_id)
        known = {run.satellite_id.upper(): run.satellite_id for run in ledger.runs()}
        satellite_id = known.get(satellite.strip().upper(), satellite.strip().upper())
        if run and run.satellite_id != satellite_id:
            raise InputError(f"{run.run_id} is a run of {run.satellite_id}.", "Pull from that satellite.")
        downlink = Downlink(session.settings)
        first = (
            None
            if since is None
            else datetime.fromtimestamp(past_time(since, "--since", session.clock.time()), UTC)
        )
        if run and not first:
            pulled = _pull_run(session, ledger, downlink, run, out)
        else:
            runs = [run.run_id for run in ledger.runs(satellite_id)]
            pulled = downlink.pull(satellite, out, first, run_id, session.progress, runs=runs)
        outcomes.record_files(ledger, satellite_id, pulled.files)
    if any(map(is_part, pulled.files)):
        pulled.joined, pulled.unjoined, kept = join_fetched(out, session.progress)
        pulled.set_aside += kept
    return pulled


def _pull_run(session: Session, ledger: Ledger, downlink: Downlink, run: Run, out: Path) -> Pulled:
    """Pull from the days around the run's result, and from later ones only if something is lacking."""
    days = outcomes.days_of(run, ledger.outcome(run.run_id))

    def pull(stop_early: bool) -> Pulled:
        found = downlink.finder.of_run(run.satellite_id, run.run_id, days, stop_early, session.progress)
        return downlink.mirror(
            found, out, lambda each: belongs_to(each.name, run.run_id), session.progress, limit_results=False
        )

    pulled = pull(stop_early=True)
    result = result_among(pulled.files, run.run_id)
    names = {name for file in pulled.files for name in (file.name, unstamped(file.name))}
    is_short = result and (result.verdict == "incomplete" or any(f.name not in names for f in result.files))
    if result and (is_short or _has_damaged_log(pulled.files, run.run_id)):
        later = pull(stop_early=False)
        pulled.downloaded += later.downloaded
        pulled.set_aside += later.set_aside
        pulled.downloaded_bytes += later.downloaded_bytes
        pulled.already_had = [file for file in later.already_had if file not in pulled.downloaded]
    return pulled


def _has_damaged_log(files: list[Path], run_id: str) -> bool:
    logs = [file for file in files if is_log(file.name) or unstamped(file.name) == run_id + RESULT]
    return review_files(logs, run_id).awaits_log


def fetch_log(session: Session, run_id: str) -> str:
    with session.ledger(run_id) as ledger:
        run_id, run = _identify(session, ledger, run_id)
        log = find_log(_fetched(session, ledger, run_id, run), run_id)
    if log is None:
        raise _nothing_yet(f"The log of {run_id}", run)
    return log.read_text(encoding="utf-8", errors="replace")


def review_run(session: Session, typed: str, run_id: str | None = None) -> Report:
    """Report on `typed`, which is a run id or a path. `run_id` picks one of several runs in a folder."""
    if os.path.exists(typed):
        report = review_path(Path(typed), run_id)
        if run_id and os.path.isfile(typed) and report.run_id != run_id:
            raise InputError(
                "--run chooses among a folder's runs, and that file is of another run.", "Drop --run."
            )
        # A plain log needs no ledger.
        if report.run_id:
            with session.ledger(report.run_id) as ledger:
                ledger.switch_to_service_of(report.run_id)
                if run := ledger.run(report.run_id):
                    own = outcomes.by_run(files_in(Path(typed)))[run.run_id]
                    outcomes.record_files(ledger, run.satellite_id, own)
                add_history(ledger, report)
                update_held_outputs(session, ledger, report, Path(typed), ask_bucket=False)
        return report
    if not re.fullmatch(rf"{RUN_ID.pattern}|{SHORT_RUN_ID.pattern}", typed.strip().lower()):
        raise InputError(
            "That is neither a run id nor a file or folder that exists.",
            "Name a log, a folder with a run's files, or a run from `upmass status`.",
        )
    if run_id and not run_id.strip().lower().endswith(typed.strip().lower()):
        raise InputError("Two runs are named: one by its id, and another with --run.", "Drop --run.")
    with session.ledger(typed) as ledger:
        run_id, run = _identify(session, ledger, typed)
        folder = _fetched(session, ledger, run_id, run)
        if not read_result(folder, run_id):
            raise _nothing_yet(f"The result of {run_id}", run)
        report = review_path(folder, run_id)
        add_history(ledger, report)
        update_held_outputs(session, ledger, report, folder, ask_bucket=True)
    return report


def add_history(ledger: Ledger, report: Report) -> None:
    """Add what only the ledger knows of a run: its satellite, its place and times, and its booked release."""
    if run := ledger.run(report.run_id or ""):
        report.satellite_id = run.satellite_id
        report.target = report.target or target_of(run)
        report.place = place_name_of(ledger, run)
        if (capture := capture_of(run)) and not report.capture_start:
            report.capture_start, report.capture_end = (datetime.fromtimestamp(at, UTC) for at in capture)
        report.timeline = _timeline(ledger, run, report)
        if mismatch := outcomes.other_release_warning(run, report.release):
            hint = "Find out who else writes to the bucket, or books under this run id. Then deploy again."
            report.verdict = "unknown"
            report.causes.insert(0, Cause(message=mismatch, hint=hint))


def target_of(run: Run) -> tuple[float, float] | None:
    """The latitude and longitude of a run's target. With --input-from, those of its capture's."""
    text = run.target or (run.source_capture and run.source_capture.target)
    # Another machine's run has this from a window's arguments, which may hold anything.
    found = re.fullmatch(r"(-?\d+(?:\.\d+)?),(-?\d+(?:\.\d+)?)", text or "")
    return (float(found[1]), float(found[2])) if found else None


def place_name_of(ledger: Ledger, run: Run) -> str | None:
    """The name of the place at `target_of`."""
    source = ledger.run(run.input_from) if run.input_from and not run.place_name else None
    return (source or run).place_name or None


def capture_of(run: Run) -> tuple[int, int] | None:
    capture = run.capture or run.source_capture
    return (capture.start, capture.end) if capture else None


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


def _identify(session: Session, ledger: Ledger, typed: str) -> tuple[str, Run | None]:
    ledger.switch_to_service_of(typed)
    try:
        run = ledger.find_run(typed)
    except UnknownRunError:
        run_id = typed.strip().lower()
        # A rehearsal is in no ledger, only in the cache.
        cache = outcomes.run_folder(session.settings, run_id).parent
        if SHORT_RUN_ID.fullmatch(run_id) and (folder := next(cache.glob(f"*-{run_id}"), None)):
            return folder.name, None
        if not RUN_ID.fullmatch(run_id):
            raise
        return run_id, None
    return run.run_id, run


def _fetched(session: Session, ledger: Ledger, run_id: str, run: Run | None) -> Path:
    """The folder in the cache with a run's files, brought up to date from the bucket."""
    settings = session.settings
    folder = outcomes.run_folder(settings, run_id)
    # A rehearsal's files are only ever in the cache.
    if (folder / outcomes.REHEARSAL_MARK).exists() or (folder.is_dir() and not settings.downlink):
        return folder
    downlink = Downlink(settings)
    satellite_id = run.satellite_id if run else downlink.satellite_of(run_id)
    if satellite_id is None and folder.is_dir():
        return folder
    if satellite_id is None:
        raise NoResultError(
            f"{run_id} is not in this machine's ledger, and the bucket has no result for it.",
            "Check the id with `upmass status`, which also finds a teammate's runs.",
        )
    if run:
        pulled = _pull_run(session, ledger, downlink, run, folder)
    else:
        pulled = downlink.pull(satellite_id, folder, run_id=run_id, progress=session.progress)
    if satellite_id:
        outcomes.record_files(ledger, satellite_id, pulled.files)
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


def past_time(value: Time, option: str, now: float, end_of_day: bool = False) -> int:
    """Parse a time in the past, which may also be a UTC date, or an age such as `2d`."""
    if isinstance(value, str) and re.fullmatch(r"\d{4}-\d\d-\d\d", value.strip()):
        return When.parse(f"{value.strip()}T00:00Z", option).at(now) + end_of_day * (DAY - 1)
    if isinstance(value, str) and value[-1:].isalpha() and to_seconds(value):
        value = f"-{value}"
    return When.parse(value, option).at(now)
