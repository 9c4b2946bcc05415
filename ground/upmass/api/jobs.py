"""The calls that work on a job on the ground: start one, check it, build it and rehearse it."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Unpack

from upmass.api.building import build_in
from upmass.api.built import Built, describe_built
from upmass.api.keywords import spell_out_keywords
from upmass.api.machine import BoardKeywords, start_twin
from upmass.api.rehearsal import fly_on_twin
from upmass.api.trial_build import try_building
from upmass.builder import BuiltJob, assemble_release
from upmass.core.disk import disk_errors
from upmass.core.errors import InputError, JobError, Problem
from upmass.core.progress import SILENT, Progress
from upmass.core.settings import Settings
from upmass.core.times import Duration
from upmass.job import bundled_job, init_job, read_job
from upmass.operations import (
    DeployRequest,
    Packer,
    Place,
    Session,
    UploadPlan,
    refuse_long_uplink,
    refuse_secret_parameters,
    unused_parameter_notes,
)
from upmass.results import Report
from upmass.twin import BoardOptions, Inbox, NoSandboxError


@disk_errors()
def init(folder: Path | str, *, cuda_c: bool = False) -> list[Path]:
    """Write a small working job, with one kernel, to start from.

    Args:
        folder: Where to write it. The job takes the folder's name.
        cuda_c: Write the kernel in CUDA C, and not in numba.

    Returns:
        The files that were written.

    Raises:
        InputError: One of the files exists already, so nothing was written.
    """
    return init_job(Path(folder), cuda_c)


@disk_errors()
def check(
    job: Path | str | None = None,
    *,
    accept_long_uplink: bool = False,
    settings: Settings | None = None,
    progress: Progress = SILENT,
) -> Built:
    """Find everything in a job that would fail in orbit, compile its kernels, and round its models.

    Args:
        job: A job's folder, its `upmass.toml`, or one script. Default: `./upmass.toml`, else the CUDA demo.
        accept_long_uplink: Accept more than 7 days of uplink.
        settings: Where the service, the bucket and the ledger are. Default: the environment's.
        progress: Hears notes, and the progress of rounding a model.

    Returns:
        What would fly, and its cost.

    Raises:
        JobError: The job would fail in orbit. Its `problems` lists every one.
        InputError: There is no job at that path.
    """
    session = Session(settings, progress)
    built, uploads = _build_and_pack(session, job, accept_long_uplink)
    try_building(session, built)
    return describe_built(built, uploads)


@disk_errors()
def build(
    job: Path | str | None, out: Path | str, *, settings: Settings | None = None, progress: Progress = SILENT
) -> Built:
    """Check a job, and write its files as its steps will see them on board.

    Args:
        job: As for `check`.
        out: The folder to write them to. An earlier build is replaced, and its edited files renamed aside.
        settings: Where the service, the bucket and the ledger are. Default: the environment's.
        progress: Hears notes, and the progress of rounding a model.

    Returns:
        What would fly, and its cost.

    Raises:
        JobError: The job would fail in orbit.
        InputError: `out` holds files of the same names that no build wrote, or cannot be written.
    """
    session = Session(settings, progress)
    built, uploads = _build_and_pack(session, job, accept_long_uplink=True)
    if Path(out).resolve() == built.job.folder.resolve():
        raise InputError("--out is the job's own folder, whose files would be overwritten.", "Name another.")
    built.release.write(Path(out), progress)
    return describe_built(built, uploads)


@disk_errors()
@spell_out_keywords(BoardOptions)
def rehearse(
    job: Path | str | None = None,
    *,
    out: Path | str | None = None,
    parameters: Mapping[str, object] | None = None,
    duration: Duration | None = None,
    over: Place | None = None,
    inbox: Inbox | None = None,
    sandbox: bool | None = True,
    references: bool = True,
    accept_long_uplink: bool = False,
    settings: Settings | None = None,
    progress: Progress = SILENT,
    **board: Unpack[BoardKeywords],
) -> Report:
    """Check a job, and fly the very bytes that would be uploaded on a private twin.

    Args:
        job: As for `check`.
        out: A folder in which to keep the files that come down.
        parameters: Values for the job's parameters, as `--set` gives them.
        duration: The window's length. Default: the job's.
        over: A target for the steps to read: `(latitude, longitude)` or `"LAT,LON"`.
        inbox: A file or a folder to put in /inbox, or a list of them. No two may bring the same name.
        sandbox: Only False runs the job outside the bubblewrap sandbox.
        references: Whether to compare the outputs with the job's `[[references]]`.
        accept_long_uplink: Accept more than 7 days of uplink.
        settings: Where the service, the bucket and the ledger are. Default: the environment's.
        progress: Hears notes and progress.
        python36: A Python 3.6 for the payload. Default: the settings', else `install_python36`'s.
        cuda: A CUDA toolkit's folder, for jobs that build with nvcc.
        samples: A folder of NVIDIA's CUDA samples.
        capture: A file that stands in for what the sensor records.
        gpu: Whether kernels run on this machine's GPU. Default: they do if there is one.

    Returns:
        The run's report. A failed run is no error: its report has the verdict `fail`.

    Raises:
        JobError: The job would fail in orbit, and was not run.
        InputError: An argument is wrong, or this machine cannot make the sandbox.
    """
    session = Session(settings, progress)
    request = DeployRequest.parse(
        {"parameters": parameters, "duration": duration, "over": over, "accept_long_uplink": True}
    )
    built, _ = _build_and_pack(session, job, accept_long_uplink)
    for warning in built.warnings:
        progress.note(str(warning))
    refuse_secret_parameters(request.parameters, session.own_secrets, built.job.allow_secrets)
    request.check_parameters(built.job.spec.parameters)
    for note in unused_parameter_notes(built.release, request.parameters):
        progress.note(note)
    if (capture := built.job.spec.capture) and not board.get("capture"):
        sensor = "camera" if capture.payload == "IPI" else "radio"
        raise InputError(
            f"This job works on what the {sensor} records, and a rehearsal has no sensor.",
            "Add --capture FILE, with data as the sensor would write it. The steps find it at $CAPTURE.",
        )
    if board.get("capture") and not capture:
        raise InputError(
            "--capture stands in for the sensor of a job with [capture], and this job has none.",
            "Drop it, or use --inbox to give the job a file in /inbox.",
        )
    confined = sandbox is not False
    with start_twin(["FM1"], inbox=inbox, sandbox=confined, settings=session.settings, **board) as twin:
        return fly_on_twin(session, twin, built, request, Path(out) if out else None, references)


@disk_errors()
@spell_out_keywords(BoardOptions)
def demo(
    *,
    out: Path | str | None = None,
    sandbox: bool | None = None,
    settings: Settings | None = None,
    progress: Progress = SILENT,
    **board: Unpack[BoardKeywords],
) -> Report:
    """Rehearse the bundled CUDA demo. It needs no account and no GPU.

    Args:
        out: A folder in which to keep the files that come down.
        sandbox: Whether to confine the job with bubblewrap. Default: it is confined where that is possible.
        settings: Where the service, the bucket and the ledger are. Default: the environment's.
        progress: Hears notes and progress.
        python36: A Python 3.6 for the payload. Default: the settings', else `install_python36`'s.
        cuda: A CUDA toolkit's folder, for jobs that build with nvcc.
        samples: A folder of NVIDIA's CUDA samples.
        capture: A file that stands in for what the sensor records.
        gpu: Whether kernels run on this machine's GPU. Default: they do if there is one.

    Returns:
        The run's report.

    Raises:
        InputError: An argument is wrong.
    """
    fly = partial(rehearse, bundled_job("cuda_demo"), out=out, settings=settings, progress=progress, **board)
    try:
        return fly(sandbox=sandbox)
    except NoSandboxError as error:
        if sandbox:
            raise
        progress.note(f"{error.reason} The demo is upmass's own job, so it runs with no sandbox.")
        return fly(sandbox=False)


def _build_and_pack(
    session: Session, job: Path | str | None, accept_long_uplink: bool
) -> tuple[BuiltJob, UploadPlan]:
    """Build a job, and plan its uploads to a satellite that has none of its files.

    If the job is too large to uplink, that is reported together with its other problems.
    """
    problems: list[Problem] = []
    try:
        built = build_in(session, job)
    except JobError as error:
        # The files that could be read are still packed, so that every problem is reported at once.
        try:
            problems, partial = error.problems, read_job(None if job is None else Path(job)).job
        except JobError:
            raise error from None  # the first error has the same problems, with secrets masked
        if not partial.files:
            raise
        built = BuiltJob(partial, [], [], assemble_release(partial, []))
    try:
        uploads = Packer(built.release).plan(None, capture=True)
        if not accept_long_uplink:
            refuse_long_uplink(uploads)
    except InputError as error:
        problem = Problem(built.job.source.name, None, error.message, error.hint)
        raise JobError([*problems, *built.warnings, problem]) from None
    if problems:
        raise JobError(problems)
    return built, uploads
