"""Finds a job and reads it: a folder, its `upmass.toml`, or one script."""

import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from upmass.core.errors import InputError, JobError, Problem
from upmass.job.bundled import bundled_job
from upmass.job.cuda_program import cuda_program_steps
from upmass.job.files import ground_file_problem, read_files
from upmass.job.locator import KeyLocator
from upmass.job.model import Job
from upmass.job.parse import parse_job_file
from upmass.job.scripts import ELF_MAGIC, shebang
from upmass.job.spec import JOB_FILE, JobSpec, StepSpec

_MOST_SOURCE_BYTES = 10_000_000


class JobWithProblems(NamedTuple):
    """A job as far as it could be read. If it has problems, use it only to look for more."""

    job: Job
    problems: list[Problem]


def load_job(path: Path | None = None) -> Job:
    """Read a job, without running the pre-flight checks.

    Args:
        path: A job's folder, its `upmass.toml`, or one script. Default: `./upmass.toml`, else the CUDA demo.

    Returns:
        The job, with the contents of its files.

    Raises:
        InputError: There is no job at `path`.
        JobError: The job file or the files that it names have problems.
    """
    job, problems = read_job(path)
    if problems:
        raise JobError(problems)
    return job


def read_job(path: Path | None) -> JobWithProblems:
    """Read a job as `load_job` does, but return the problems with its files.

    Errors in its keys still raise.
    """
    source = _source(path)
    if source.suffix.lower() == ".toml":
        spec, locator = parse_job_file(source)
    else:
        source = source.resolve()
        name = unicodedata.normalize("NFC", source.name)
        spec, locator = _script_spec(source, name), KeyLocator(name)
    problems: list[Problem] = []
    job = Job(spec, source.parent, source, read_files(source.parent, spec, locator, problems), locator)
    return JobWithProblems(job, [*problems, *_repeated_names(job), *_ground_files(job)])


def _source(path: Path | None) -> Path:
    if path is None:
        path = Path(JOB_FILE) if os.path.lexists(JOB_FILE) else bundled_job("cuda_demo")
    path = Path(os.path.expanduser(path))
    if os.path.isdir(path):
        path /= JOB_FILE
    if not os.path.isfile(path):
        raise InputError(
            f"There is no job at {path.absolute()}: no such file.",
            f"Name a folder that holds {JOB_FILE}, or one script. `upmass init DIR` starts a job.",
        )
    return path.parent.resolve() / path.name


def _script_spec(source: Path, name: str) -> JobSpec:
    try:
        with source.open("rb") as file:
            head = file.read(_MOST_SOURCE_BYTES if source.suffix == ".cu" else 256)
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror}.", "Check its permissions.") from None
    argument = f"./{name}" if name.startswith(("-", "+")) else name
    suffix = source.suffix.lower()
    run = None
    if suffix == ".py":
        run = ["python3", argument]
    elif shebang(head) or head.startswith(ELF_MAGIC):
        run = [f"./{name}"]
    elif suffix in (".sh", ".bash", ""):
        run = ["bash", argument]
    elif source.suffix != ".cu":
        raise InputError(
            f"{source} is neither a job file nor a script.",
            "Name a job's folder, a .py, .sh or .cu file, or a file that begins with a #! line.",
        )
    stem = Path(name).stem
    try:
        if run:
            return JobSpec(name=stem, files=[name], steps=[StepSpec(name=stem, run=run)])
        steps = cuda_program_steps(source, head.decode(errors="replace"), argument)
        return JobSpec(name=stem, files=[name], steps=steps)
    except ValueError:
        raise InputError(f"The name {name!a} cannot be used on board.", "Rename the script.") from None


def _repeated_names(job: Job) -> Iterator[Problem]:
    names = [step.name for step in job.spec.steps]
    for index, name in enumerate(names):
        if name in names[:index]:
            yield job.locator.problem(
                ("steps", index, "name"), f"Two steps are named {name!r}.", "Rename one."
            )


def _ground_files(job: Job) -> Iterator[Problem]:
    """Check the files that a job names but does not upload: references and the modules of kernels."""
    for index, reference in enumerate(job.spec.references):
        if problem := ground_file_problem(job, ("references", index, "file"), reference.file):
            yield problem
    for module in job.spec.kernels.modules if job.spec.kernels else ():
        if problem := ground_file_problem(job, ("kernels", "module"), module):
            yield problem
