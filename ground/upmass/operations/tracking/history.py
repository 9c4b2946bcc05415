"""Gathers a mission's history from the ledger, the service and the bucket."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from upmass.core import ids
from upmass.core.errors import InputError, NoResultError
from upmass.core.times import Time
from upmass.operations.ledger import Ledger
from upmass.operations.runs import Run
from upmass.operations.session import Session
from upmass.operations.tracking import outcomes
from upmass.operations.tracking.on_board import latest_account
from upmass.operations.tracking.reports import add_history, capture_of, past_time, target_of
from upmass.operations.tracking.stages import RunStatus
from upmass.operations.tracking.tracker import Tracker
from upmass.results import Delivery, History, HistoryRun, Report, is_log, review_files

_VERDICTS = ("pass", "fail", "incomplete", "unknown", "none")


@dataclass(frozen=True)
class HistoryFilter:
    job: str | None = None
    satellite: str | None = None
    verdict: str | None = None
    since: Time | None = None
    until: Time | None = None

    def verdicts(self) -> list[str]:
        wanted = [each.strip().lower() for each in self.verdict.split(",")] if self.verdict else _VERDICTS
        if not set(wanted) <= set(_VERDICTS):
            raise InputError(
                "--verdict is not a verdict.", f"Give any of {', '.join(_VERDICTS)}, with commas."
            )
        return list(wanted)

    def period(self, now: float) -> tuple[float, float]:
        first = 0 if self.since is None else past_time(self.since, "--since", now)
        last = float("inf") if self.until is None else past_time(self.until, "--until", now, end_of_day=True)
        if first > last:
            raise InputError("--since is after --until, so no run could match.", "Swap them, or drop one.")
        return first, last

    def has_job(self, run: RunStatus) -> bool:
        # A run that is known only from its window has its job's slug for a name.
        typed = (self.job or run.job).strip()
        return (
            typed.casefold() == run.job.casefold()
            or ids.slug(typed) == run.job
            or typed == ids.job_of(run.run_id)
        )


def read_history(session: Session, wanted: HistoryFilter, with_reports: bool) -> History:
    """Results and logs are downloaded once, into the cache; other files only `with_reports`."""
    verdicts = wanted.verdicts()
    with session.ledger() as ledger:
        tracker = Tracker(session, ledger)
        status = tracker.look(None, wanted.satellite and tracker.satellite_named(wanted.satellite))
        first, last = wanted.period(status.now)
        runs = [run for run in status.runs if wanted.has_job(run)]
        if status.runs and not runs:
            session.progress.note(
                f"No run is of that job. There are: {', '.join(sorted({r.job for r in status.runs}))}."
            )
        runs = [run for run in runs if first <= run.start <= last]
        reports: dict[str, Report] = {}
        for satellite_id in tracker.listed:
            chosen = {run.run_id for run in runs if run.satellite_id == satellite_id and run.verdict}
            reports |= _reports(session, tracker, satellite_id, chosen, with_reports)
        listed = [each for deliveries in tracker.listed.values() for each in deliveries]
        down = Counter[str | None]()
        for delivery in listed:
            down[ids.run_of(delivery.name)] += delivery.size
        names = {name for each in listed for name in (each.name, ids.unstamped(each.name))}
        records = _without_replaced(ledger, status.runs)
        rows = [
            _row(run, record, reports.get(run.run_id), down[run.run_id] if tracker.downlink else None, names)
            for run in runs
            if (record := records.get(run.run_id))
        ]
    rows = [row for row in rows if (row.verdict or "none") in verdicts]
    kept = {row.run_id: reports[row.run_id] for row in rows if with_reports and row.run_id in reports}
    return History(runs=rows, reports=kept)


def _without_replaced(ledger: Ledger, runs: list[RunStatus]) -> dict[str, Run]:
    """The runs' records. One that never flew, as another took its place, gives that one its uplink."""
    records = {run.run_id: record for run in runs if (record := ledger.run(run.run_id))}
    cancelled = {run.run_id for run in runs if run.stage == "cancelled"}
    replaced = {each.replaces for each in records.values()} & cancelled
    for record in [each for each in records.values() if each.run_id not in replaced]:
        earlier = record
        while earlier.replaces in replaced and earlier.replaces in records:
            earlier = records.pop(earlier.replaces)
            if earlier.uplink_bytes:
                record.uplink_bytes = (record.uplink_bytes or 0) + earlier.uplink_bytes
    return records


def _reports(
    session: Session, tracker: Tracker, satellite_id: str, run_ids: set[str], whole: bool
) -> dict[str, Report]:
    assert tracker.downlink

    def is_wanted(delivery: Delivery) -> bool:
        run_id = ids.run_of(delivery.name)
        is_needed = whole or is_log(delivery.name)
        return bool(delivery.result_of) or (run_id in run_ids and is_needed)

    folder = outcomes.results_folder(session.settings, satellite_id)
    pulled = tracker.downlink.mirror(tracker.listed[satellite_id], folder, is_wanted, session.progress, True)
    for unread in pulled.unread:
        session.progress.note(unread.message)
    account = latest_account(tracker.ledger, satellite_id, pulled.files)
    reports = {}
    for run_id, files in outcomes.by_run(pulled.files).items():
        if run_id in run_ids and (report := _review(session, tracker.ledger, files, run_id)):
            if account:
                report.check_held(account)
            reports[run_id] = report
    return reports


def _review(session: Session, ledger: Ledger, files: list[Path], run_id: str) -> Report | None:
    try:
        report = review_files(files, run_id)
    except (InputError, NoResultError) as error:
        session.progress.note(error.message)
        return None
    add_history(ledger, report)
    return report


def _row(
    run: RunStatus, record: Run, report: Report | None, down: int | None, listed: set[str]
) -> HistoryRun:
    capture = capture_of(record)
    if report and report.capture_start and report.capture_end:
        capture = int(report.capture_start.timestamp()), int(report.capture_end.timestamp())
    # A file that is in the bucket is down, even if it was not downloaded for this table.
    gaps = [gap for gap in report.gaps if gap.kind != "not_down" or gap.name not in listed] if report else []
    return HistoryRun(
        **run.model_dump(include={"run_id", "satellite_id", "job", "release", "start", "duration", "stage"}),
        parameters=report.parameters if report and report.parameters else record.parameters,
        target=report.target if report else target_of(record),
        capture_start=capture and capture[0],
        capture_end=capture and capture[1],
        verdict=report.verdict if report else run.verdict,
        gaps=gaps,
        seconds=report and report.seconds,
        figures=report.figures if report else [],
        bytes_up=record.uplink_bytes,
        bytes_down=down,
    )
