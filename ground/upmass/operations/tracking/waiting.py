"""Polls until the results of one run or several are down."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Self, TypeVar

from pydantic import BaseModel

from upmass.core.errors import NoResultError, OutageError, ServiceError, UpmassError
from upmass.core.ids import RUN_ID
from upmass.core.times import utc
from upmass.operations.ledger import UnknownRunError
from upmass.operations.session import Session
from upmass.operations.tracking.reports import review_run
from upmass.operations.tracking.stages import RunStatus
from upmass.operations.tracking.tracker import Tracker
from upmass.results import Downlink, Report
from upmass.tasking import Unauthorized

_FIRST_POLL_SECONDS = 2.0
_SLOWEST_POLL_SECONDS = 300.0
_TWIN_STANDS_STILL = (
    "The twin's clock moves only when told. Press Ctrl-C, type this, and wait again:\n"
    '  curl -X POST -H "Authorization: Bearer $UPMASS_TOKEN" "$UPMASS_API_URL/twin/advance?until=idle"'
)
WILL_NOT_RUN = ("cancelled", "cancellation pending", "not booked")

T = TypeVar("T")


class NoResult(BaseModel):
    """Why a wait ended with no result for `run_id`: the error's `message` and `hint`."""

    run_id: str
    message: str
    hint: str

    @classmethod
    def of(cls, run_id: str, error: UpmassError) -> Self:
        """The entry for a wait that ended in this error."""
        return cls(run_id=run_id, message=error.message, hint=error.hint)


class Waited(BaseModel):
    """The outcome of a wait for several runs.

    Attributes:
        reports: The report of each run whose result came down.
        no_result: The runs that were cancelled or overdue, or had no readable result when the timeout passed.
        alarms: In a wait for all runs, the ids of those that did not pass, are overdue, or have a result that
            cannot be read. They stay here for 7 days, or until they are given to `acknowledge`.
        acknowledged: In such a wait, the ids of the last 7 days' runs that were left out as acknowledged.
    """

    reports: list[Report] = []
    no_result: list[NoResult] = []
    alarms: list[str] = []
    acknowledged: list[str] = []


def wait_for_result(session: Session, run_id: str, seconds: float) -> Report:
    """Raises NoResultError if no result will come, or none comes in time."""
    return _wait(session, run_id, session.clock.monotonic() + seconds)


def wait_for_results(session: Session, run_ids: Sequence[str], seconds: float) -> Waited:
    """Wait for each run in turn, under one deadline."""
    Downlink(session.settings)  # raises now if no bucket is set
    deadline, waited = session.clock.monotonic() + seconds, Waited()
    for run_id in _full_run_ids(session, run_ids, deadline):
        try:
            waited.reports.append(report := _wait(session, run_id, deadline))
            session.progress.note(f"{run_id}: {report.verdict}")
        except Unauthorized:
            raise
        except (NoResultError, ServiceError) as error:
            waited.no_result.append(NoResult.of(run_id, error))
    return waited


def _wait(session: Session, run_id: str, deadline: float) -> Report:
    downlink = Downlink(session.settings)  # raises now if no bucket is set, since nothing could ever arrive
    pauses, last_shown, is_explained = pauses_until(deadline, session), "", False
    with session.ledger(run_id) as ledger:
        tracker = Tracker(session, ledger)
        while True:
            try:
                run = _poll(tracker, downlink, run_id)
                if run and run.stage == "result down":
                    return review_run(session, run.run_id)
                if run:
                    summary, key = (
                        _pending_summary(run, tracker),
                        f"{run.stage} {run.verdict} {len(run.warnings)}",
                    )
                elif (report := review_run(session, run_id)).awaits_log:
                    summary = key = f"{run_id}: its result is down, and a whole log is not."
                else:
                    return report
            except OutageError as error:
                summary = key = f"{error.message} Still waiting."
            if key != last_shown:
                session.progress.note(summary)
                last_shown = key
            if session.clock.monotonic() >= deadline:
                raise timed_out(summary)
            if not is_explained and session.settings.token and session.client.is_twin:
                session.progress.note(_TWIN_STANDS_STILL)
                is_explained = True
            session.clock.sleep(next(pauses))
            ledger.try_read_store(run_id)


def _pending_summary(run: RunStatus, tracker: Tracker) -> str:
    """Describe an open run's status. Raises an error if there is no point in waiting for it."""
    if run.run_id in tracker.unreadable:
        raise tracker.unreadable[run.run_id]
    if run.stage in ("overdue", *WILL_NOT_RUN):
        raise NoResultError(f"No result. {summary_of(run)}")
    return summary_of(run)


def summary_of(run: RunStatus) -> str:
    upcoming = f"{run.next} {utc(run.next_at)}" if run.next_at else run.next
    if upcoming == "nothing":
        upcoming = "to fly it, deploy the job again"
    return "\n".join([f"{run.run_id}: {run.stage}; {upcoming}.", *run.warnings])


def timed_out(summary: str) -> NoResultError:
    return NoResultError(f"No result within the timeout. {summary}", "Wait again, or see `upmass status`.")


def pauses_until(deadline: float, session: Session) -> Iterator[float]:
    pause = _FIRST_POLL_SECONDS
    while True:
        yield max(0, min(pause, deadline - session.clock.monotonic()))
        pause = min(pause * 1.5, _SLOWEST_POLL_SECONDS)


def _full_run_ids(session: Session, typed: Sequence[str], deadline: float) -> list[str]:
    """Return the distinct full run ids. A mistyped one is refused now, not after waiting for the others."""
    found = []
    for each in typed:
        with session.ledger(each) as ledger:
            try:
                found.append(ledger.find_run(each).run_id)
            except UnknownRunError:
                poll = partial(_poll, Tracker(session, ledger), Downlink(session.settings), each)
                run = retry_outages(poll, session, deadline)
                found.append(run.run_id if run else each)
    return list(dict.fromkeys(found))


def retry_outages(call: Callable[[], T], session: Session, deadline: float) -> T:
    pauses = pauses_until(deadline, session)
    while True:
        try:
            return call()
        except OutageError as error:
            if session.clock.monotonic() >= deadline:
                raise
            session.progress.note(f"{error.message} Still waiting.")
        session.clock.sleep(next(pauses))


def _poll(tracker: Tracker, downlink: Downlink, run_id: str) -> RunStatus | None:
    """Return the run's status, or None for another machine's run whose result is in no satellite's folder."""
    try:
        return tracker.refresh(run_id).runs[0]
    except UnknownRunError:
        if not RUN_ID.fullmatch(run_id) or downlink.satellite_of(run_id) is None:
            raise
        return None
    except ServiceError:
        # Results come through S3, so look there even while the Tasking API fails.
        client, tracker.client = tracker.client, None
        try:
            if client and (run := tracker.refresh(run_id).runs[0]).stage == "result down":
                return run
        except UnknownRunError:
            pass
        finally:
            tracker.client = client
        raise
