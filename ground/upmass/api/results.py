"""The calls that follow a run and read what it sent down."""

import math
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path

from upmass.core.disk import disk_errors
from upmass.core.errors import InputError
from upmass.core.progress import SILENT, Progress
from upmass.core.settings import Settings
from upmass.core.times import Duration, Time, parse_duration
from upmass.operations import (
    Acknowledged,
    RunFilter,
    Session,
    Status,
    Waited,
    acknowledge_runs,
    fetch_log,
    pull_files,
    read_status,
    review_run,
    wait_for_all,
    wait_for_result,
    wait_for_results,
)
from upmass.results import Pulled, Report


@disk_errors()
def status(
    run_id: str | None = None,
    *,
    job: str | None = None,
    campaign: str | None = None,
    settings: Settings | None = None,
    progress: Progress = SILENT,
) -> Status:
    """Give the status of runs: this machine's, and any that the service or the bucket knows.

    Args:
        run_id: One run's id, or its last 8 characters. Default: every run.
        job: Only the runs of the job with this name.
        campaign: Only the runs that the campaign with this name booked.
        settings: Where the service, the bucket and the ledger are. Default: the environment's.
        progress: Hears notes and progress.

    Returns:
        Each run's stage, and what is expected next.

    Raises:
        InputError: The run is unknown, or no run is of that job or campaign.
        ServiceError: The service or S3 refused, or was out of reach.
    """
    session, selection = Session(settings, progress), RunFilter(job, campaign)
    if run_id and selection:
        raise InputError("`status` takes a run, or --job or --campaign, but not both.", "Drop one of them.")
    if not session.settings.token:
        progress.note("UPMASS_TOKEN is not set, so the service was not asked about uploads and windows.")
    return read_status(session, run_id, selection)


@disk_errors()
def wait(
    run_id: str,
    timeout: float | Duration | None = None,
    *,
    settings: Settings | None = None,
    progress: Progress = SILENT,
) -> Report:
    """Poll, through any outage, until a run's result is down, and review it.

    Args:
        run_id: The run's id, or its last 8 characters.
        timeout: When to give up: a timedelta, seconds, or text such as `30h`. Default: never.
        settings: Where the service, the bucket and the ledger are. Default: the environment's.
        progress: Hears notes and progress.

    Returns:
        The run's report. A failed run is no error: its report has the verdict `fail`.

    Raises:
        NoResultError: The timeout passed, or the run is cancelled or overdue.
        InputError: The run is unknown or another service's, or no bucket is set.
    """
    return wait_for_result(Session(settings, progress), run_id, _seconds(timeout))


@disk_errors()
def wait_all(
    run_ids: Sequence[str] | None = None,
    timeout: float | Duration | None = None,
    *,
    settings: Settings | None = None,
    progress: Progress = SILENT,
) -> Waited:
    """Wait for several runs. One that has no result does not stop the wait for the others.

    Args:
        run_ids: The runs. Default: every open run, and the last 7 days' that are not acknowledged.
        timeout: When to give up on them all, as for `wait`.
        settings: Where the service, the bucket and the ledger are. Default: the environment's.
        progress: Hears notes and progress.

    Returns:
        The reports, why any run has none, and with no `run_ids`, the runs that raise the alarm.

    Raises:
        InputError: A run is unknown or another service's, or no bucket is set.
        ServiceError: With no `run_ids`, the service, the bucket or the store refused, or was out of reach.
    """
    session = Session(settings, progress)
    if run_ids is None:
        return wait_for_all(session, _seconds(timeout))
    return wait_for_results(session, [run_ids] if isinstance(run_ids, str) else run_ids, _seconds(timeout))


@disk_errors()
def acknowledge(
    run_ids: str | Sequence[str], *, settings: Settings | None = None, progress: Progress = SILENT
) -> Acknowledged:
    """Take runs out of the alarm of `wait_all`, on every machine that shares the store. Their verdicts stay.

    Args:
        run_ids: The runs' ids, or their last 8 characters.
        settings: Where the service, the bucket and the ledger are. Default: the environment's.
        progress: Hears notes and progress.

    Returns:
        Their full ids, and whether the store has them.

    Raises:
        InputError: A run is unknown, or has no result and is not overdue. None was acknowledged.
        ServiceError: The service, the bucket or the store refused, or was out of reach.
    """
    return acknowledge_runs(Session(settings, progress), [run_ids] if isinstance(run_ids, str) else run_ids)


def _seconds(timeout: float | Duration | None) -> float:
    if isinstance(timeout, str):
        timeout = 0 if timeout == "0" else parse_duration(timeout, "--timeout")
    seconds = timeout.total_seconds() if isinstance(timeout, timedelta) else timeout
    return math.inf if seconds is None else seconds


@disk_errors()
def review(
    run_or_path: Path | str,
    run_id: str | None = None,
    *,
    settings: Settings | None = None,
    progress: Progress = SILENT,
) -> Report:
    """Give the verdict, the figures and the causes of a run, or of any log. It needs no token.

    Args:
        run_or_path: A run's id, a folder with a run's files, or a log file.
        run_id: Which run to review, in a folder that holds several.
        settings: Where the service, the bucket and the ledger are. Default: the environment's.
        progress: Hears notes and progress.

    Returns:
        The report, which `write_html` and `write_csv` can save.

    Raises:
        NoResultError: Nothing has come down for the run yet.
        InputError: There is no such run or path.
        ServiceError: S3 refused, or was out of reach.
    """
    return review_run(Session(settings, progress), str(run_or_path), run_id)


@disk_errors()
def logs(run_id: str, *, settings: Settings | None = None, progress: Progress = SILENT) -> str:
    """Fetch one run's log.

    Args:
        run_id: The run's id, or its last 8 characters.
        settings: Where the service, the bucket and the ledger are. Default: the environment's.
        progress: Hears notes and progress.

    Returns:
        The log as it came down, control characters included.

    Raises:
        NoResultError: The log has not come down yet.
        ServiceError: S3 refused, or was out of reach.
    """
    return fetch_log(Session(settings, progress), run_id)


@disk_errors()
def pull(
    satellite: str,
    out: Path | str,
    since: Time | None = None,
    run_id: str | None = None,
    *,
    settings: Settings | None = None,
    progress: Progress = SILENT,
) -> Pulled:
    """Mirror a satellite's downlink folder from S3, fetching only what is new.

    The parts that `fetch` brought down are joined under `out/fetched`, and verified. A file in `out` that
    differs from the bucket's is renamed aside, and fetched again.

    Args:
        satellite: The satellite's id.
        out: The folder to bring up to date.
        since: Take only files delivered since a time, a UTC date, or an age such as `2d`.
        run_id: Take only this run's files.
        settings: Where the service, the bucket and the ledger are. Default: the environment's.
        progress: Hears notes and progress.

    Returns:
        The files that were downloaded, were there already, were set aside, or were refused.

    Raises:
        InputError: No bucket is set, the run is another satellite's, or `out` cannot be written.
        ServiceError: S3 refused, or was out of reach.
    """
    return pull_files(Session(settings, progress), satellite, Path(out), since, run_id)
