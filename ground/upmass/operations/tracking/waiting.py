"""Polls until a run's result is down."""

import time

from upmass.core.errors import NoResultError, OutageError, ServiceError
from upmass.core.ids import RUN_ID
from upmass.core.times import utc
from upmass.operations.ledger import Ledger, UnknownRunError
from upmass.operations.session import Session
from upmass.operations.tracking.reports import review_run
from upmass.operations.tracking.stages import RunStatus
from upmass.operations.tracking.tracker import Tracker
from upmass.results import Downlink, Report

_FIRST_POLL_SECONDS = 2.0
_SLOWEST_POLL_SECONDS = 300.0


def wait_for_result(session: Session, run_id: str, seconds: float) -> Report:
    """Raises NoResultError if no result will come, or none comes in time."""
    downlink = Downlink(session.settings)  # raises now if no bucket is set, since nothing could ever arrive
    deadline = time.monotonic() + seconds
    pause, said = _FIRST_POLL_SECONDS, ""
    with Ledger(session.settings) as ledger:
        tracker = Tracker(session, ledger)
        while True:
            try:
                run = _poll(tracker, downlink, run_id)
                if run is None:
                    return review_run(session, run_id)
                if run.stage == "result down":
                    return review_run(session, run.run_id)
                if run.run_id in tracker.unreadable:
                    raise tracker.unreadable[run.run_id]
                news = (
                    f"{run.run_id}: {run.stage}; {run.next} {utc(run.next_at) if run.next_at else ''}".strip()
                )
                if run.stage in ("overdue", "cancelled", "cancellation pending", "not booked"):
                    raise NoResultError(f"No result. {news}.")
                news = "\n".join([news, *run.warnings])
                key = run.stage + str(len(run.warnings))
            except OutageError as error:
                news = key = f"{error.message} Still waiting."
            if key != said:
                session.progress.note(news)
                said = key
            if time.monotonic() >= deadline:
                raise NoResultError(
                    f"No result within the timeout. {news}", "Wait again, or see `upmass status`."
                )
            time.sleep(max(0, min(pause, deadline - time.monotonic())))
            pause = min(pause * 1.5, _SLOWEST_POLL_SECONDS)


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
