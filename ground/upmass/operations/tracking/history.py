"""Gathers a mission's history from the ledger, the service and the bucket."""

from collections import Counter
from dataclasses import dataclass

from upmass.core import ids
from upmass.core.errors import InputError
from upmass.core.times import Time
from upmass.operations.ledger import Ledger
from upmass.operations.runs import Run
from upmass.operations.session import Session
from upmass.operations.tracking.listed_reports import listed_gaps, listed_reports
from upmass.operations.tracking.reports import add_history, capture_of, past_time
from upmass.operations.tracking.selection import RunFilter
from upmass.operations.tracking.stages import RunStatus
from upmass.operations.tracking.tracker import Tracker
from upmass.results import History, HistoryRun, Report, is_log

_VERDICTS = ("pass", "fail", "incomplete", "unknown", "none")


@dataclass(frozen=True)
class HistoryFilter:
    selection: RunFilter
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


def read_history(session: Session, wanted: HistoryFilter, with_reports: bool) -> History:
    """Build the history. Results and logs are cached; other files are downloaded only if `with_reports`."""
    verdicts = wanted.verdicts()
    with session.ledger() as ledger:
        tracker = Tracker(session, ledger)
        status = tracker.refresh(None, wanted.satellite and tracker.satellite_named(wanted.satellite))
        first, last = wanted.period(status.now)
        runs = wanted.selection.among(status.runs, ledger, session.progress)
        runs = [run for run in runs if first <= run.start <= last]
        reports = listed_reports(tracker, runs, lambda name: with_reports or is_log(name))
        for report in reports.values():
            add_history(ledger, report)
        gaps = listed_gaps(tracker, reports)
        down = Counter[str | None]()
        for delivery in (each for listed in tracker.listed.values() for each in listed):
            down[ids.run_of(delivery.name)] += delivery.size
        records = _without_replaced(ledger, status.runs)
        rows = []
        for run in (run for run in runs if run.run_id in records):
            run.gaps, size = gaps.get(run.run_id, []), down[run.run_id] if tracker.downlink else None
            rows.append(_row(run, records[run.run_id], reports.get(run.run_id), size))
    rows = [row for row in rows if (row.verdict or "none") in verdicts]
    kept = {row.run_id: reports[row.run_id] for row in rows if with_reports and row.run_id in reports}
    return History(runs=rows, reports=kept)


def _without_replaced(ledger: Ledger, runs: list[RunStatus]) -> dict[str, Run]:
    """The runs' records, without the replaced ones. Their uplink bytes are added to their replacements'."""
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


def _row(run: RunStatus, record: Run, report: Report | None, down: int | None) -> HistoryRun:
    capture = capture_of(record)
    if report and report.capture_start and report.capture_end:
        capture = int(report.capture_start.timestamp()), int(report.capture_end.timestamp())
    row = HistoryRun(
        **run.model_dump(include={"run_id", "satellite_id", "job", "release", "start", "duration", "stage"}),
        **run.model_dump(include={"place", "campaign", "gaps"}),
        parameters=report.parameters if report and report.parameters else record.parameters,
        target=report.target if report else run.target,
        capture_start=capture and capture[0],
        capture_end=capture and capture[1],
        verdict=report.verdict if report else run.verdict,
        seconds=report and report.seconds,
        figures=report.figures if report else [],
        bytes_up=record.uplink_bytes,
        bytes_down=down,
    )
    if capture and _paid_for_capture(row, record, report):
        row.capture_seconds = capture[1] - capture[0]
    if row.is_failure:
        row.cause = report.causes[0].message if report and report.causes else None
        row.cause = "No result came down within 3 days." if run.stage == "overdue" else row.cause
    return row


def _paid_for_capture(row: HistoryRun, record: Run, report: Report | None) -> bool:
    if not (capture := record.capture):
        # For a run that this machine never saw booked, only the result says whose capture it was.
        return bool(report and report.input and report.input.get("run_id") == row.run_id)
    # The sensor's window is paid for even if the GPU's was refused, or cancelled after the capture began.
    is_cancelled = record.state == "cancelled" and (record.cancelled_at or 0) < capture.start
    return row.is_booked or bool(capture.window_id and not is_cancelled)
