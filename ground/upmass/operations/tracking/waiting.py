"""Polls until the results of one run or several are down."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeVar

from pydantic import BaseModel

from upmass.core.errors import NoResultError, OutageError, ServiceError
from upmass.core.ids import RUN_ID
from upmass.core.times import DAY, utc
from upmass.operations.ledger import UnknownRunError
from upmass.operations.session import Session
from upmass.operations.tracking.reports import review_run
from upmass.operations.tracking.stages import RunStatus
from upmass.operations.tracking.tracker import Tracker
from upmass.results import Downlink, Report
from upmass.tasking import Unauthorized

_FIRST_POLL_SECONDS = 2.0
_SLOWEST_POLL_SECONDS = 300.0
_WILL_NOT_RUN = ("cancelled", "cancellation pending", "not booked")
# A key of `Run.seen`.
_REPORTED = "reported"

T = TypeVar("T")


class NoResult(BaseModel):
    """Why a wait ended with no result for `run_id`: the error's `message` and `hint`."""

    run_id: str
    message: str
    hint: str


class Waited(BaseModel):
    """The outcome of a wait for several runs.

    Attributes:
        reports: The report of each run whose result came down.
        no_result: The runs that were cancelled or overdue, or had no readable result when the timeout passed.
    """

    reports: list[Report] = []
    no_result: list[NoResult] = []


class _OverdueError(NoResultError):
    """That a run is overdue is all that will be reported of it."""


def wait_for_result(session: Session, run_id: str, seconds: float) -> Report:
    """Raises NoResultError if no result will come, or none comes in time."""
    try:
        report = _wait(session, run_id, time.monotonic() + seconds)
    except _OverdueError as error:
        _mark_reported(session, [run_id], only=run_id)
        raise NoResultError(error.message) from None
    _mark_reported(session, [report.run_id or run_id], only=run_id)
    return report


def wait_for_results(
    session: Session, run_ids: Sequence[str] | None, seconds: float, announce: Callable[[Waited], None]
) -> Waited:
    """Wait for each run in turn, under one deadline. None stands for all that are still to be reported."""
    Downlink(session.settings)  # raises now if no bucket is set
    deadline = time.monotonic() + seconds
    waited, settled = Waited(), []
    pending = _unreported(session, deadline) if run_ids is None else _known(session, run_ids, deadline)
    for run_id in pending:
        try:
            waited.reports.append(report := _wait(session, run_id, deadline))
            session.progress.note(f"{run_id}: {report.verdict}")
            settled.append(run_id)
        except Unauthorized:
            raise
        except (NoResultError, ServiceError) as error:
            if isinstance(error, _OverdueError):
                settled.append(run_id)
            elif run_ids is None and (later := _successors(session, run_id)):
                pending += [each for each in later if each not in pending]
                continue
            waited.no_result.append(NoResult(run_id=run_id, message=error.message, hint=error.hint))
    announce(waited)
    # Only now, so that a wait that is interrupted, or cannot show them, leaves them all for the next one.
    _mark_reported(session, settled)
    return waited


def _wait(session: Session, run_id: str, deadline: float) -> Report:
    downlink = Downlink(session.settings)  # raises now if no bucket is set, since nothing could ever arrive
    pauses, said = _pauses(deadline), ""
    with session.ledger(run_id) as ledger:
        tracker = Tracker(session, ledger)
        while True:
            try:
                run = _poll(tracker, downlink, run_id)
                if run and run.stage == "result down":
                    return review_run(session, run.run_id)
                if run:
                    news, key = _news(run, tracker), f"{run.stage} {run.verdict} {len(run.warnings)}"
                elif (report := review_run(session, run_id)).awaits_log:
                    news = key = f"{run_id}: its result is down, and a whole log is not."
                else:
                    return report
            except OutageError as error:
                news = key = f"{error.message} Still waiting."
            if key != said:
                session.progress.note(news)
                said = key
            if time.monotonic() >= deadline:
                raise NoResultError(
                    f"No result within the timeout. {news}", "Wait again, or see `upmass status`."
                )
            time.sleep(next(pauses))
            ledger.catch_up(run_id)


def _news(run: RunStatus, tracker: Tracker) -> str:
    """Say where an open run stands. Raises an error if there is no point in waiting for it."""
    if run.run_id in tracker.unreadable:
        raise tracker.unreadable[run.run_id]
    news = f"{run.run_id}: {run.stage}; {run.next} {utc(run.next_at) if run.next_at else ''}".strip()
    if run.stage in ("overdue", *_WILL_NOT_RUN):
        raise (_OverdueError if run.stage == "overdue" else NoResultError)(f"No result. {news}.")
    return "\n".join([news, *run.warnings])


def _pauses(deadline: float) -> Iterator[float]:
    pause = _FIRST_POLL_SECONDS
    while True:
        yield max(0, min(pause, deadline - time.monotonic()))
        pause = min(pause * 1.5, _SLOWEST_POLL_SECONDS)


def _mark_reported(session: Session, typed: list[str], only: str | None = None) -> None:
    """The ledger is opened anew, since the store takes a write only from one that has just read it."""
    with session.ledger(only) as ledger:
        for each in typed:
            with suppress(UnknownRunError):
                run = ledger.find_run(each)
                ledger.note_stage(run.run_id, _REPORTED, run.start)


def _successors(session: Session, run_id: str) -> list[str]:
    """The runs that `move` or --replace has made of this one, if it is cancelled."""
    with session.ledger(run_id) as ledger:
        run = ledger.run(run_id)
        later = ledger.runs(run.satellite_id) if run and run.state == "cancelled" else []
    return [each.run_id for each in later if each.replaces == run_id and each.state != "dropped"]


def _known(session: Session, typed: Sequence[str], deadline: float) -> list[str]:
    """Each run's full id, once. A mistyped one is refused now, and not after a day's wait for the others."""
    found = []
    for each in typed:
        with session.ledger(each) as ledger:
            try:
                found.append(ledger.find_run(each).run_id)
            except UnknownRunError:
                poll = partial(_poll, Tracker(session, ledger), Downlink(session.settings), each)
                run = _through_outages(poll, session, deadline)
                found.append(run.run_id if run else each)
    return list(dict.fromkeys(found))


def _unreported(session: Session, deadline: float) -> list[str]:
    """The runs that are still to fly or come down, and the last week's that `wait` has not reported."""
    with session.ledger() as ledger:
        status = _through_outages(partial(Tracker(session, ledger).look, None), session, deadline)
        reported = {run.run_id for run in ledger.runs() if _REPORTED in run.seen}
    return [
        run.run_id
        for run in status.runs
        if run.stage not in _WILL_NOT_RUN and run.run_id not in reported and run.start > status.now - 7 * DAY
    ]


def _through_outages(call: Callable[[], T], session: Session, deadline: float) -> T:
    pauses = _pauses(deadline)
    while True:
        try:
            return call()
        except OutageError as error:
            if time.monotonic() >= deadline:
                raise
            session.progress.note(f"{error.message} Still waiting.")
        time.sleep(next(pauses))


def _poll(tracker: Tracker, downlink: Downlink, run_id: str) -> RunStatus | None:
    """None for another machine's run whose result was delivered outside its satellite's folder."""
    try:
        return tracker.look(run_id).runs[0]
    except UnknownRunError:
        if not RUN_ID.fullmatch(run_id) or downlink.satellite_of(run_id) is None:
            raise
        return None
    except ServiceError:
        # Results come through S3, so look there even while the Tasking API fails.
        client, tracker.client = tracker.client, None
        try:
            if client and (run := tracker.look(run_id).runs[0]).stage == "result down":
                return run
        except UnknownRunError:
            pass
        finally:
            tracker.client = client
        raise
