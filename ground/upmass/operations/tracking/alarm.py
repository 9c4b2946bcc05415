"""`wait --all`, which is CI's alarm, and the acknowledgements that silence it.

Looking changes nothing, so the alarm is the same for whoever looks, however often.
"""

import time
from collections.abc import Sequence

from pydantic import BaseModel

from upmass.core import ids
from upmass.core.errors import InputError, NoResultError, OutageError, ServiceError, UpmassError
from upmass.core.times import DAY
from upmass.operations.session import Session
from upmass.operations.tracking.reports import review_run
from upmass.operations.tracking.stages import OVERDUE_SECONDS, RunStatus
from upmass.operations.tracking.tracker import Tracker
from upmass.operations.tracking.waiting import (
    WILL_NOT_RUN,
    NoResult,
    Waited,
    news_of,
    pauses_until,
    through_outages,
    timed_out,
)
from upmass.results import Downlink, is_log
from upmass.tasking import Unauthorized

ALARM_SECONDS = 7 * DAY


class Acknowledged(BaseModel):
    """The runs that `wait_all` now leaves out.

    Attributes:
        run_ids: Their full ids.
        shared: Whether the store has them too. With no store, only this machine does.
    """

    run_ids: list[str]
    shared: bool


class _Look:
    """Every run as it stands at one moment."""

    def __init__(self, tracker: Tracker) -> None:
        # Without the team's records an overdue run could go unnoticed, so a store out of reach is an error.
        tracker.ledger.read_store()
        status = tracker.look(None)
        self.now, self.runs = status.now, {run.run_id: run for run in status.runs}
        self.unreadable = tracker.unreadable
        self.acknowledged = tracker.ledger.acknowledged()
        self.replaces = {run.run_id: run.replaces for run in tracker.ledger.runs() if run.run_id in self.runs}
        self.ended = self._endings(tracker)
        """By run, when its outcome became known: its result came down, or it became overdue."""

    def _endings(self, tracker: Tracker) -> dict[str, float]:
        # A result or a log that comes down late is news on that day, however old its window.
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
    look, awaited = _await_open_runs(session, time.monotonic() + seconds)
    waited = Waited()
    for run_id in look.recent():
        if run_id in look.acknowledged:
            waited.acknowledged.append(run_id)
        elif _report(session, look, run_id, waited) != "pass":
            waited.alarms.append(run_id)
    replaced = set(look.replaces.values())
    for run in look.runs.values():
        if run.run_id in awaited and run.run_id not in look.ended and run.run_id not in replaced:
            is_gone = run.stage in WILL_NOT_RUN
            error = NoResultError(f"No result. {news_of(run)}") if is_gone else timed_out(news_of(run))
            waited.no_result.append(NoResult.of(run.run_id, error))
    return waited


def _await_open_runs(session: Session, deadline: float) -> tuple[_Look, set[str]]:
    """Runs that are booked meanwhile are not awaited, or a daily standing order would make it endless."""
    pauses, said = pauses_until(deadline), ""
    with session.unread_ledger() as ledger:
        tracker = Tracker(session, ledger)
        look = through_outages(lambda: _Look(tracker), session, deadline)
        awaited = {run.run_id for run in look.pending()}
        while time.monotonic() < deadline and (left := [r for r in look.pending() if r.run_id in awaited]):
            if (news := f"Runs to wait for: {len(left):,}. The first is {news_of(left[0])}") != said:
                session.progress.note(said := news)
            time.sleep(next(pauses))
            look = through_outages(lambda: _Look(tracker), session, deadline)
            while later := {new for new, old in look.replaces.items() if old in awaited} - awaited:
                awaited |= later
    return look, awaited


def _report(session: Session, look: _Look, run_id: str, waited: Waited) -> str | None:
    """Add an ended run's report to `waited`, or why it has none. Returns its verdict, if that is known."""
    run = look.runs.get(run_id)
    error: UpmassError
    if run and run.stage == "result down":
        try:
            waited.reports.append(review_run(session, run_id))
            return waited.reports[-1].verdict
        except Unauthorized:
            raise
        except (NoResultError, ServiceError) as failure:
            error = failure
    elif run and run.stage == "overdue":
        error = NoResultError(f"No result. {news_of(run)}")
    else:
        error = look.unreadable[run_id]
    waited.no_result.append(NoResult.of(run_id, error))
    return run.verdict if run else None


def acknowledge_runs(session: Session, typed: Sequence[str]) -> Acknowledged:
    """All of them or none. A run that has not ended is refused, since its failure would go unseen."""
    if not typed:
        raise InputError("Name the runs to acknowledge.", "`upmass wait --all --timeout 0` lists them.")
    with session.unread_ledger() as ledger:
        look = _Look(Tracker(session, ledger))
        # A run whose result cannot be read may be in no ledger.
        ended = {name: run_id for run_id in look.ended for name in (run_id, run_id[-8:])}
        run_ids = [ended.get(each.strip().lower()) or ledger.find_run(each).run_id for each in typed]
        for run_id in run_ids:
            if run_id not in look.ended:
                where = news_of(look.runs[run_id]) if run_id in look.runs else f"{run_id}: not booked"
                raise InputError(
                    f"Only a run that has a result or is overdue can be acknowledged. {where}",
                    "Leave it out. Nothing was acknowledged.",
                )
        run_ids = list(dict.fromkeys(run_ids))
        ledger.acknowledge(run_ids)
    return Acknowledged(run_ids=run_ids, shared=bool(session.settings.store))
