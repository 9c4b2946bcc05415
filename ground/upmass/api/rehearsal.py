"""A rehearsal: the whole loop on a private twin, with the same code that deploys and reviews a real run."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from upmass.builder import BuiltJob, identify
from upmass.core import ids
from upmass.core.checkout import locate
from upmass.core.disk import drafting, require_room, scratch_folder
from upmass.core.errors import NoResultError
from upmass.core.settings import Settings
from upmass.job import Job, is_marked_binary
from upmass.operations import (
    REHEARSAL_MARK,
    DeployedRun,
    DeployInput,
    DeployRequest,
    Session,
    record_rehearsal,
    record_verdict,
    review_run,
    run_deployment,
    run_folder,
)
from upmass.results import (
    Cause,
    Report,
    compare_with_reference,
    fail_for,
    files_in,
    review_path,
    save_mismatches,
)
from upmass.twin import Twin
from upmass_onboard.outputs import plain_name

# How many rehearsals keep their files in the cache, for `upmass logs` and `upmass review`.
KEPT_REHEARSALS = 20
# If this much of the disk is still free, a step's "disk full" error was not caused by this machine's disk.
_AMPLE_ROOM = 10**9


def fly_on_twin(
    session: Session, twin: Twin, built: BuiltJob, request: DeployRequest, out: Path | None, references: bool
) -> Report:
    if out:
        out.mkdir(parents=True, exist_ok=True)
    identity = identify(built.release, built.kernels)
    # The twin gets a ledger of its own, so that rehearsals never show among the user's real runs.
    with scratch_folder() as home:
        private = Session(twin.settings(Path(home)))
        source = DeployInput(
            built.release,
            identity,
            built.job.spec.duration,
            "rehearsal",
            allow_secrets=built.job.allow_secrets,
        )
        run = run_deployment(private, "FM1", source, request).runs[0]
        session.progress.note(
            f"Uplinked {run.uplink_bytes:,} bytes to the twin. Skipping ahead to the window."
        )
        twin.advance_until_idle()
        try:
            flown = review_run(private, run.run_id)
        except NoResultError:
            record_verdict(session, identity.job_hash, run.run_id, passed=False)
            raise NoResultError("The twin's window left no result.", "\n".join(twin.board.events)) from None
        if any(cause.kind == "disk_full" for cause in flown.causes):
            require_room(twin.root("FM1"), _AMPLE_ROOM)
        with _removing_on_error(out or _cached_folder(session.settings, run.run_id), run.run_id) as folder:
            _copy(files_in(run_folder(private.settings, run.run_id)), folder)
            report = _judge(twin, built, flown, folder, run, references)
    if out:
        with _removing_on_error(_cached_folder(session.settings, run.run_id), run.run_id) as cached:
            _copy(list(out.glob(f"{run.run_id}*")), cached)
    record_rehearsal(session, identity, run.run_id, report)
    return report


def _judge(
    twin: Twin, built: BuiltJob, flown: Report, folder: Path, run: DeployedRun, references: bool
) -> Report:
    """Review the run's files in `folder`, and add what only the twin and the ground can see."""
    report = review_path(folder, run.run_id)
    report.satellite_id, report.timeline = flown.satellite_id, flown.timeline
    report.uplink_bytes = run.uplink_bytes
    report.conditions = twin.board.conditions()
    report.notes += twin.board.events + twin.history.notes
    report.alerts = report.alerts + twin.board.warnings
    if twin.board.overruns and report.verdict != "fail":
        # A step can pass although the twin killed one of its child processes for exceeding a limit. The run
        # still fails, because the board has that limit too.
        _fail(report, folder, run.run_id, [Cause(**overrun._asdict()) for overrun in twin.board.overruns])
    if report.verdict == "pass" and references:
        _match_references(built.job, report, folder, run.run_id, twin.root("FM1"))
    return report


@contextmanager
def _removing_on_error(folder: Path, run_id: str) -> Iterator[Path]:
    """Remove a run's files from `folder` after an error, as an incomplete set may get the wrong verdict."""
    try:
        yield folder
    except BaseException:
        for file in folder.glob(f"{run_id}*"):
            with suppress(OSError):
                file.unlink()
        raise


def _copy(files: list[Path], folder: Path) -> None:
    """Copy a run's files into `folder`. Their names have its random id, so no other file is replaced."""
    for file in files:
        with drafting(target := folder / ids.unstamped(file.name)) as draft:
            with file.open("rb") as original, draft.open("xb") as copy:
                shutil.copyfileobj(original, copy)
            draft.replace(target)


def _cached_folder(settings: Settings, run_id: str) -> Path:
    folder = run_folder(settings, run_id)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / REHEARSAL_MARK).touch()
    marks = sorted(folder.parent.glob(f"*/{REHEARSAL_MARK}"), key=lambda mark: mark.stat().st_mtime)
    for mark in marks[:-KEPT_REHEARSALS]:
        shutil.rmtree(mark.parent, ignore_errors=True)
    return folder


def _output_named(name: str, report: Report, board: Path) -> Path | None:
    """Find the output that a reference names, whether it came down or was held on the twin's board."""
    plain = plain_name(name)
    # Two outputs may have the same ASCII name, so first match by the name that the job wrote.
    sent = [file for file in report.files if file.written_as == name != plain]
    sent += (file for file in report.files if file.name == f"{report.run_id}_{plain}")
    held = [
        (board / each.path.lstrip("/")).resolve() for each in report.held if plain_name(each.name) == plain
    ]
    # A job can create symbolic links on the twin's board. Ignore any that lead out of it, to this machine's
    # own files.
    paths = [*(file.path for file in sent), *(path for path in held if path.is_relative_to(board.resolve()))]
    return next(filter(None, paths), None)


def _match_references(job: Job, report: Report, folder: Path, run_id: str, board: Path) -> None:
    mismatches = []
    for reference in job.spec.references:
        if output := _output_named(reference.output, report, board):
            wanted = locate(job.folder, reference.file)
            is_binary = is_marked_binary(job.folder, reference.file)
            difference = compare_with_reference(output, wanted, reference.tolerance, is_binary)
        elif any(step.status == "skipped" for step in report.steps):
            report.notes.append(
                f"{reference.output} was not compared: a skipped step may be the one that writes it."
            )
            continue
        else:
            difference = "No file of that name came down."
        if difference:
            message = f"The output {reference.output} does not match {reference.file}. {difference}"
            hint = (
                "Fix the job; or, if the output is right, make it the new reference."
                " For other inputs or parameters than the reference's, pass --no-references."
            )
            mismatches.append(Cause(kind="reference", message=message, hint=hint))
        else:
            report.notes.append(f"{reference.output} matches {reference.file}.")
    if mismatches:
        _fail(report, folder, run_id, mismatches)


def _fail(report: Report, folder: Path, run_id: str, causes: list[Cause]) -> None:
    """Fail a run for causes that the twin or the ground found, and save them for later reviews."""
    fail_for(report, causes)
    save_mismatches(folder, run_id, causes)
