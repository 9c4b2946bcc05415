"""The calls that look at a mission as a whole: its runs side by side, and the files on board."""

from collections.abc import Sequence

from pydantic import ByteSize, TypeAdapter, ValidationError

from upmass.api.building import build_in
from upmass.builder import identify
from upmass.core.disk import disk_errors
from upmass.core.errors import InputError
from upmass.core.progress import SILENT, Progress
from upmass.core.settings import Settings
from upmass.core.times import HOUR, Duration, Time, When
from upmass.job import bundled_job
from upmass.operations import (
    Announce,
    Confirm,
    DeployInput,
    Deployment,
    DeployOptions,
    DeployRequest,
    FilesOnBoard,
    HistoryFilter,
    RunFilter,
    Session,
    files_on_board,
    plan_fetch,
    read_history,
    run_deployment,
)
from upmass.results import History

_LARGEST_CAP = 1_000_000_000


@disk_errors()
def history(
    *,
    job: str | None = None,
    campaign: str | None = None,
    satellite: str | None = None,
    verdict: str | None = None,
    since: Time | None = None,
    until: Time | None = None,
    reports: bool = False,
    settings: Settings | None = None,
    progress: Progress = SILENT,
) -> History:
    """Put runs side by side, with their figures. What it downloads is cached, and never downloaded again.

    Args:
        job: Only the runs of the job with this name.
        campaign: Only the runs that the campaign with this name booked.
        satellite: Only this satellite's runs.
        verdict: Only the runs with this verdict, or any of several with commas. `none` is no result.
        since: Only the windows from this time on. It may also be a UTC date, or an age such as `7d`.
        until: Only the windows up to this time, or to the end of this UTC date.
        reports: Also download all the runs' outputs and keep their reports, for `write_html` to link to.
        settings: Where the service, the bucket and the ledger are. Default: the environment's.
        progress: Hears notes and progress.

    Returns:
        A row for each run, the places, and the totals.

    Raises:
        InputError: A filter is wrong, or no run is of that job or campaign.
        ServiceError: The service or S3 refused, or was out of reach.
    """
    session = Session(settings, progress)
    if not session.settings.downlink:
        progress.note("UPMASS_DOWNLINK is not set, so there are no figures, and no new verdicts.")
    wanted = HistoryFilter(RunFilter(job, campaign), satellite, verdict, since, until)
    return read_history(session, wanted, reports)


@disk_errors()
def files(satellite: str, *, settings: Settings | None = None, progress: Progress = SILENT) -> FilesOnBoard:
    """List what is on a board's disk, as its latest result reported. It needs no window and no token.

    Args:
        satellite: The satellite's id.
        settings: Where the service, the bucket and the ledger are. Default: the environment's.
        progress: Hears notes and progress.

    Returns:
        The free space, the held outputs and the captures.

    Raises:
        NoResultError: No result has listed the disk yet.
        InputError: The satellite is unknown, or no bucket is set.
        ServiceError: S3 refused, or was out of reach.
    """
    return files_on_board(Session(settings, progress), satellite)


@disk_errors()
def fetch(
    satellite: str,
    paths: str | Sequence[str],
    *,
    cap: int | str = 20_000_000,
    start: Time | None = None,
    duration: Duration | None = None,
    again: bool = False,
    dry_run: bool = False,
    confirm: Confirm | None = None,
    announce: Announce | None = None,
    settings: Settings | None = None,
    progress: Progress = SILENT,
) -> Deployment:
    """Book the windows that bring files down from the board, `cap` bytes in each. `pull` joins the parts.

    Until all the parts are down, the same call again books only those that are neither booked nor flown.

    Args:
        satellite: The satellite's id.
        paths: Files, folders or patterns on board. A held file's or a capture's name alone will do.
        cap: The most that one window brings down, in bytes or as `5 MB`.
        start: The first part's exact start, as for `deploy`. The others follow, an hour apart.
        duration: The length of each window. Default: 180 s.
        again: Book every part, even those that are booked or have flown.
        dry_run, confirm, announce, settings, progress: As for `deploy`.

    Returns:
        A run for each part.

    Raises:
        InputError: An argument is wrong, the latest result shows that a file is gone, or `confirm` refused.
        DeployError: Some of the parts were not booked. Its `deployment` has those that were.
        ServiceError: The service refused, or was out of reach.
    """
    session = Session(settings, progress, dry_run, confirm, announce)
    session.client  # noqa: B018  (raises now if there is no token)
    typed = [paths] if isinstance(paths, str) else [str(path) for path in paths]
    plan = plan_fetch(session, satellite, typed, _bytes(cap), again)
    built = build_in(session, bundled_job("fetch"))
    if not plan.windows:
        nothing = Deployment(job=built.release.job, release=built.release.id, notes=plan.notes)
        if announce:
            announce(nothing)
        return nothing

    def request(parameters: dict[str, str], at: Time | None) -> DeployRequest:
        # Ignore any failed rehearsal of this job, because a twin has none of the files that it is meant to
        # fetch.
        options: DeployOptions = {"duration": duration, "again": again, "despite_rehearsal": True}
        return DeployRequest.parse({**options, "parameters": parameters, "start": at})

    parts = [request(each, _start_of(start, each["part"])) for each in plan.windows]
    seconds = len(parts) * (parts[0].duration or built.job.spec.duration)
    windows = f"{len(parts)} windows, one for each part" if parts[1:] else "1 window"
    notes = [*plan.notes, f"This fetch takes {windows}: {seconds:,} s in all."]
    source = DeployInput(
        built.release, identify(built.release), built.job.spec.duration, "fetch", notes=notes
    )
    return run_deployment(
        session, plan.satellite_id, source, request(plan.windows[0] | {"part": ""}, start), parts
    )


def _bytes(cap: int | str) -> int:
    try:
        size = int(
            TypeAdapter(ByteSize).validate_python(cap.replace(",", "?") if isinstance(cap, str) else cap)
        )
    except ValidationError:
        size = 0
    if not 0 < size <= _LARGEST_CAP:
        raise InputError("--cap is not a size from 1 byte to 1 GB.", "Write it as 500000, 500KB or 5MB.")
    return size


def _start_of(first: Time | None, part: str) -> Time | None:
    if first is None:
        return None
    when = When.parse(first)
    seconds = when.seconds + (int(part) - 1) * HOUR
    return f"{seconds:+}" if when.relative else seconds
