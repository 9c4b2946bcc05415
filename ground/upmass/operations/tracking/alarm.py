"""`wait --all`, which CI uses as an alarm, and the acknowledgements that silence it.

Reading the alarm does not clear it, so it is the same on every machine and at every call.
"""

from collections.abc import Sequence

from pydantic import BaseModel

from upmass.core import ids
from upmass.core.errors import InputError, NoResultError, OutageError
from upmass.core.times import DAY
from upmass.operations.session import Session
from upmass.operations.tracking.listed_reports import listed_reports
from upmass.operations.tracking.reports import add_history
from upmass.operations.tracking.stages import OVERDUE_SECONDS, RunStatus
from upmass.operations.tracking.tracker import Tracker
from upmass.operations.tracking.waiting import (
    WILL_NOT_RUN,
    NoResult,
    Waited,
    pauses_until,
    retry_outages,
    summary_of,
    timed_out,
)
from upmass.results import Downlink, is_log

ALARM_SECONDS = 7 * DAY


class Acknowledged(BaseModel):
    """The runs that `wait_all` now leaves out.

    Attributes:
        run_ids: Their full ids.
        shared: Whether the store has them too. With no store, only this machine does.
    """

    run_ids: list[str]
    shared: bool


class _AllRuns:
    """The status of every run at one moment."""

    def __init__(self, tracker: Tracker) -> None:
        # An unreachable store is an error here, because a teammate's overdue run could otherwise go
        # unnoticed.
        tracker.ledger.read_store()
        status = tracker.refresh(None)
        self.now, self.runs = status.now, {run.run_id: run for run in status.runs}
        self.unreadable = tracker.unreadable
        self.acknowledged = tracker.ledger.acknowledged()
        self.replaces = {run.run_id: run.replaces for run in tracker.ledger.runs() if run.run_id in self.runs}
        self.ended = self._endings(tracker)
        """By run, when its outcome became known: its result came down, or it became overdue."""

    def _endings(self, tracker: Tracker) -> dict[str, float]:
        # Date a run by the delivery of its latest result or log, so that a late one raises the alarm however
        # old its window is.
        down: dict[str | None, float] = {}
        for delivery in (each for listed in tracker.listed.values() for each in listed):
            if delivery.result_of or is_log(delivery.name):
                run_id = ids.run_of(delivery.name)
                down[run_id] = max(down.get(run_id, 0), delivery.delivered.timestamp())
        ended = {run_id: down.get(run_id, self.now) for run_id in self.unreadable}
        lacks_log = {outcome.run_id for outcome in tracker.ledger.outcomes() if outcome.awaits_log}
        for run in self.runs.values():
            if run.stage in ("result down", "overdue"):
                grace = OVERDUE_SECONDS if run.stage == "overdue" or run.run_id in lacks_log else 0
                last_sign = 0 if run.stage == "overdue" else down.get(run.run_id, 0)
                ended[run.run_id] = max(run.start + run.duration, last_sign) + grace
        return ended

    def recent(self) -> list[str]:
        """The runs that ended in the last 7 days, in the order of their windows."""
        first = self.now - ALARM_SECONDS
        return [each for each in {**self.runs, **self.ended} if self.ended.get(each, first) > first]

    def pending(self) -> list[RunStatus]:
        """The runs for which waiting may still bring a result."""
        recent = set(self.recent()) - self.acknowledged
        retried = {each for each, error in self.unreadable.items() if isinstance(error, OutageError)} & recent
        return [
            run
            for run in self.runs.values()
            if run.run_id in retried or not (run.run_id in self.ended or run.stage in WILL_NOT_RUN)
        ]


def wait_for_all(session: Session, seconds: float) -> Waited:
    """Wait for the open runs, then report them and the last week's, apart from the acknowledged ones."""
    Downlink(session.settings)  # raises now if no bucket is set
    with session.unsynced_ledger() as ledger:
        tracker = Tracker(session, ledger)
        latest, awaited = _await_open_runs(session, tracker, session.clock.monotonic() + seconds)
        waited = _report_recent(tracker, latest)
    replaced = set(latest.replaces.values())
    for run in latest.runs.values():
        if run.run_id in awaited and run.run_id not in latest.ended and run.run_id not in replaced:
            is_gone = run.stage in WILL_NOT_RUN
            error = NoResultError(f"No result. {summary_of(run)}") if is_gone else timed_out(summary_of(run))
            waited.no_result.append(NoResult.of(run.run_id, error))
    return waited


def _await_open_runs(session: Session, tracker: Tracker, deadline: float) -> tuple[_AllRuns, set[str]]:
    """Wait for the runs that are open now, and for their replacements.

    Other runs that are booked meanwhile are ignored, or a daily standing order would make the wait endless.
    """
    pauses, last_shown = pauses_until(deadline, session), ""
    latest = retry_outages(lambda: _AllRuns(tracker), session, deadline)
    awaited = {run.run_id for run in latest.pending()}
    while session.clock.monotonic() < deadline and (
        left := [run for run in latest.pending() if run.run_id in awaited]
    ):
        if (summary := f"Runs to wait for: {len(left):,}. The first is {summary_of(left[0])}") != last_shown:
            session.progress.note(last_shown := summary)
        session.clock.sleep(next(pauses))
        latest = retry_outages(lambda: _AllRuns(tracker), session, deadline)
        while later := {new for new, old in latest.replaces.items() if old in awaited} - awaited:
            awaited |= later
    return latest, awaited


def _report_recent(tracker: Tracker, latest: _AllRuns) -> Waited:
    waited = Waited(acknowledged=[run_id for run_id in latest.recent() if run_id in latest.acknowledged])
    recent = {
        run_id: latest.runs.get(run_id) for run_id in latest.recent() if run_id not in latest.acknowledged
    }
    down = [run for run in recent.values() if run and run.stage == "result down"]
    reports = listed_reports(tracker, down, needs=lambda name: True)
    for run_id, run in recent.items():
        report, verdict = reports.get(run_id), run.verdict if run else None
        # Keep a recorded pass, which was based on the complete log, even if that log cannot be read now.
        if report and not (report.awaits_log and verdict == "pass"):
            add_history(tracker.ledger, report)
            waited.reports.append(report)
            verdict = report.verdict
        else:
            overdue = run and run.stage == "overdue" and NoResultError(f"No result. {summary_of(run)}")
            error = latest.unreadable.get(run_id) or overdue or NoResultError("Its files could not be read.")
            waited.no_result.append(NoResult.of(run_id, error))
        if verdict != "pass":
            waited.alarms.append(run_id)
    return waited


def acknowledge_runs(session: Session, typed: Sequence[str]) -> Acknowledged:
    """Acknowledge all these runs or none.

    A run that has not ended is refused, since its failure would then go unnoticed.
    """
    if not typed:
        raise InputError("Name the runs to acknowledge.", "`upmass wait --all --timeout 0` lists them.")
    with session.unsynced_ledger() as ledger:
        latest = _AllRuns(Tracker(session, ledger))
        # A run whose result cannot be read may be in no ledger.
        ended = {name: run_id for run_id in latest.ended for name in (run_id, run_id[-8:])}
        run_ids = [ended.get(each.strip().lower()) or ledger.find_run(each).run_id for each in typed]
        for run_id in run_ids:
            if run_id not in latest.ended:
                where = summary_of(latest.runs[run_id]) if run_id in latest.runs else f"{run_id}: not booked"
                raise InputError(
                    f"Only a run that has a result or is overdue can be acknowledged. {where}",
                    "Leave it out. Nothing was acknowledged.",
                )
        run_ids = list(dict.fromkeys(run_ids))
        ledger.acknowledge(run_ids)
    return Acknowledged(run_ids=run_ids, shared=bool(session.settings.store))
