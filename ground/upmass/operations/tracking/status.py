"""`status`: the stage of each selected run, and what its result leaves unproved."""

from upmass.core import ids
from upmass.operations.session import Session
from upmass.operations.tracking.listed_reports import listed_gaps, listed_reports
from upmass.operations.tracking.selection import RunFilter
from upmass.operations.tracking.stages import RunStatus
from upmass.operations.tracking.tracker import Status, Tracker
from upmass.results import is_log


def read_status(session: Session, typed_run: str | None, selection: RunFilter) -> Status:
    with session.ledger(typed_run) as ledger:
        tracker = Tracker(session, ledger)
        status = tracker.refresh(typed_run)
        status.runs = selection.among(status.runs, ledger, session.progress)
        _add_gaps(tracker, status.runs)
        if typed_run and (kinds := {gap.kind for gap in status.runs[0].gaps} & {"not_down", "held"}):
            # Only the days around the run's result were listed so far. A later day may have the missing file,
            # or a result showing that a held file was deleted.
            tracker.list_later_days(status.runs[0].run_id, with_latest="held" in kinds)
            _add_gaps(tracker, status.runs)
    return status


def _add_gaps(tracker: Tracker, runs: list[RunStatus]) -> None:
    gaps = listed_gaps(tracker, listed_reports(tracker, runs, _is_output_log))
    for run in runs:
        run.gaps = gaps.get(run.run_id, [])


def _is_output_log(name: str) -> bool:
    """Whether a file is a log that the job wrote as an output, rather than the run's own log.

    `status` downloads these as `history` does, so that both report a damaged one as a gap.
    """
    return is_log(name) and ids.unstamped(name).startswith(f"{ids.run_of(name)}_")
