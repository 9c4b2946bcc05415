"""The calls that book and cancel a job's windows."""

import dataclasses
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Unpack

from upmass import operations
from upmass.api.building import record_deployed_models
from upmass.api.deploy_input import check_capture_command, prepare_to_deploy
from upmass.api.keywords import spell_out_keywords
from upmass.core.disk import disk_errors
from upmass.core.errors import InputError
from upmass.core.progress import SILENT, Progress
from upmass.core.settings import Settings
from upmass.core.times import Time
from upmass.job import JOB_FILE, bundled_job
from upmass.operations import (
    MIN_ELEVATION,
    Announce,
    Cancelled,
    Confirm,
    Deployment,
    DeployOptions,
    DeployRequest,
    RunFilter,
    Session,
    find_satellite,
    move_run,
    roll_back,
    run_deployment,
    satellite_names,
)


class _Defaults:
    """What `help()` shows for the options whose default is neither None nor False."""

    count = 1
    min_elevation = MIN_ELEVATION


@disk_errors()
@spell_out_keywords(_Defaults)
def deploy(
    satellites: str | Sequence[str],
    job: Path | str | None = None,
    *,
    dry_run: bool = False,
    confirm: Confirm | None = None,
    announce: Announce | None = None,
    settings: Settings | None = None,
    progress: Progress = SILENT,
    **options: Unpack[DeployOptions],
) -> Deployment:
    """Check and build a job, upload what each satellite lacks, and book its windows.

    The same call again books nothing new: it reports the identical run, or finishes a deploy that was cut
    short.

    Args:
        satellites: A satellite's id, several ids, or `all`.
        job: A job's folder, its `upmass.toml`, or one script. Default: `./upmass.toml`, else the CUDA demo.
        dry_run: Return the plan, and send and book nothing.
        confirm: Called with the plan before anything is sent. If it returns False, nothing is.
        announce: Called with the outcome before the deploy is marked as finished, so that a caller that is
            killed before it has stored the outcome can call again without booking twice.
        settings: Where the service, the bucket and the ledger are. Default: the environment's.
        progress: Hears notes and progress.
        start: The window's exact start: a datetime with a zone, Unix seconds, ISO 8601 text, or `+36h`.
            Default: the first free slot that leaves time for the uplink.
        duration: The window's length: a timedelta, seconds, or text such as `3m`. Default: the job's.
        parameters: Values for the job's parameters, as `--set` gives them.
        again: Book another window, even if a run that meets this request is already booked, or if the
            service's lists cannot show whether one is.
        every: For a series, the time between its windows.
        count: For a series, how many windows it has.
        over: Centre the window on a pass over this place: `(latitude, longitude)` or `"LAT,LON"`. A list
            of places books each of them.
        tle: A file with the orbit, instead of Spire's: a TLE, or an OMM in CSV, JSON or XML.
        min_elevation: The lowest pass that counts, in degrees.
        daylight: Take only passes with the sun up at the place.
        aperture: What to point at the place, such as `IPI`.
        input_from: The id of a run whose capture to work on, instead of taking a new one. It must be
            booked, and come first.
        replace: Give the job's booked windows this release, instead of booking new ones. With `over`, only
            those over these places.
        accept_long_uplink: Accept more than 7 days of uplink.
        until: Book every pass of `over`, or every step of `every`, up to this time, except those that the job
            has already. With `replace`, those get this release too. After a rollback of this release, it
            books the one in use instead.
        resend: Send everything again, whatever is believed to be on board.
        despite_rehearsal: Book the release although its latest rehearsal failed.

    Returns:
        The runs, and what was sent.

    Raises:
        JobError: The job would fail in orbit.
        InputError: An argument or a setting is wrong; the latest rehearsal failed; the release was rolled
            back; `confirm` refused; or the window may be booked already, and there is neither `again` nor
            `confirm` to decide.
        DeployError: Part of the plan failed. Its `deployment` has what was booked.
        ServiceError: The service or the team's store refused, or was out of reach.
    """
    session = Session(settings, progress, dry_run, confirm, announce)
    request = DeployRequest.parse(options)
    if job is None and not os.path.lexists(JOB_FILE):
        progress.note(
            f"This folder has no {JOB_FILE}, so the CUDA demo is deployed. --job names your own job."
        )
    built, source = prepare_to_deploy(session, job)
    if not request.input_from:
        check_capture_command(built, request.parameters, has_all_parameters=not request.only_replaces)
    elif not built.job.spec.capture:
        raise InputError("--input-from reuses a capture, and this job has no [capture].", "Drop the option.")
    captured_by = None
    if request.input_from:
        with session.ledger(request.input_from) as ledger:
            captured_by = ledger.run(request.input_from) and ledger.find_run(request.input_from)
    if captured_by:
        if (
            find_satellite(session.client, ",".join(satellite_names(satellites))).id
            != captured_by.satellite_id
        ):
            raise InputError(
                f"The capture of {captured_by.run_id} is on {captured_by.satellite_id}.",
                "Deploy to that satellite.",
            )
        typed = request.typed | {"input_from": captured_by.input_from or captured_by.run_id}
        request = dataclasses.replace(request, typed=typed)
    try:
        return run_deployment(session, satellites, source, request)
    finally:
        record_deployed_models(session, built)


@disk_errors()
@spell_out_keywords(_Defaults)
def probe(
    satellites: str | Sequence[str],
    *,
    dry_run: bool = False,
    confirm: Confirm | None = None,
    announce: Announce | None = None,
    settings: Settings | None = None,
    progress: Progress = SILENT,
    **options: Unpack[DeployOptions],
) -> Deployment:
    """Deploy the bundled job that reports the board's GPU, memory, disk, Python modules and commands.

    Args:
        satellites: A satellite's id, several ids, or `all`.
        dry_run, confirm, announce, settings, progress: As for `deploy`.
        **options: Any option of `deploy`, such as `start` or `again`.

    Returns:
        The runs, and what was sent.

    Raises:
        UpmassError: As for `deploy`.
    """
    return deploy(
        satellites,
        bundled_job("probe"),
        dry_run=dry_run,
        confirm=confirm,
        announce=announce,
        settings=settings,
        progress=progress,
        **options,
    )


@disk_errors()
@spell_out_keywords(_Defaults)
def rollback(
    satellite: str | None = None,
    to: str | None = None,
    *,
    campaign: str | None = None,
    job: str | None = None,
    dry_run: bool = False,
    confirm: Confirm | None = None,
    announce: Announce | None = None,
    settings: Settings | None = None,
    progress: Progress = SILENT,
    **options: Unpack[DeployOptions],
) -> Deployment:
    """Book an earlier release of a job, with the parameters, target and pointing that it had.

    With `replace`, each booked run keeps its own. The release stays in use until a new one is deployed.

    Args:
        satellite: The satellite's id. With `campaign` or `job`, the default is each with such a run ahead.
        to: The id of a run whose release to book. Default: the one in use there before the present one.
        campaign: Give that campaign's booked windows the release, and book no other.
        job: The name of the job to roll back. Default: the one that was deployed last.
        dry_run, confirm, announce, settings, progress: As for `deploy`.
        **options: Any option of `deploy`, such as `start` or `replace`.

    Returns:
        The runs that were booked.

    Raises:
        InputError: The ledger has no earlier release, or no copy of it; or its latest rehearsal failed.
        ServiceError: The service refused, or was out of reach.
    """
    session = Session(settings, progress, dry_run, confirm, announce)
    return roll_back(session, satellite, to, DeployRequest.parse(options), RunFilter(job, campaign))


@disk_errors()
def move(
    run_id: str,
    start: Time | None = None,
    *,
    dry_run: bool = False,
    confirm: Confirm | None = None,
    announce: Announce | None = None,
    settings: Settings | None = None,
    progress: Progress = SILENT,
) -> Deployment:
    """Book a run in another slot, under a new run id, then cancel the old run.

    It keeps its release, parameters, target, pointing and pass conditions. Runs on its capture follow it.

    Args:
        run_id: The run's id, or its last 8 characters.
        start: The new start, as for `deploy`. Default: the first free slot or pass.
        dry_run, confirm, announce, settings, progress: As for `deploy`.

    Returns:
        The new run.

    Raises:
        InputError: The run is unknown or cancelled, or the new start does not fit or is off the pass.
        ServiceError: The service refused, or was out of reach.
    """
    return move_run(Session(settings, progress, dry_run, confirm, announce), run_id, start)


@disk_errors()
def cancel(
    run_id: str | None = None,
    *,
    campaign: str | None = None,
    job: str | None = None,
    confirm: Callable[[list[str]], bool] | None = None,
    settings: Settings | None = None,
    progress: Progress = SILENT,
) -> Cancelled:
    """Remove all of a run's windows, and see whether the service then shows that they are gone.

    Args:
        run_id: The run's id, or its last 8 characters.
        campaign: Instead of one run, all that are ahead in the campaign of this name, on every satellite.
        job: Likewise, all those of the job of this name, in a campaign or not.
        confirm: Called with the ids that `campaign` and `job` select. If it returns False, none is cancelled.
        settings: Where the service, the bucket and the ledger are. Default: the environment's.
        progress: Hears notes and progress.

    Returns:
        The windows, and whether their cancellation is still pending.

    Raises:
        InputError: The run is unknown or another service's, or its window has begun; or `confirm` refused.
        ServiceError: The service was out of reach, or refused.
    """
    session, selection = Session(settings, progress), RunFilter(job, campaign)
    if (run_id is not None) == bool(selection):
        raise InputError("`cancel` takes a run, or else --campaign or --job.", "Give one or the other.")
    if run_id is None:
        return operations.cancel_runs(session, selection, confirm)
    return operations.cancel_run(session, run_id)


@disk_errors()
def cancel_window(
    satellite: str, window_id: str, *, settings: Settings | None = None, progress: Progress = SILENT
) -> Cancelled:
    """Remove one window, such as one from `book`. A window of a run takes the whole run with it.

    Args:
        satellite: The satellite's id.
        window_id: The service's id for the window, as `windows` lists it.
        settings: Where the service, the bucket and the ledger are. Default: the environment's.
        progress: Hears notes and progress.

    Returns:
        The windows, and whether their cancellation is still pending.

    Raises:
        InputError: The satellite has no such window ahead.
        ServiceError: The service was out of reach, or refused.
    """
    return operations.cancel_window(Session(settings, progress), satellite, window_id)
