"""Runs every check over a job."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeVar

from upmass.builder.preflight.make import MakeChecker
from upmass.builder.preflight.native import native_problems
from upmass.builder.preflight.references import reference_problems
from upmass.builder.preflight.scripts import script_problems
from upmass.builder.preflight.secrets import secret_problems
from upmass.builder.preflight.shell import ShellChecker
from upmass.builder.preflight.steps import step_problems
from upmass.builder.preflight.unknown_names import unknown_name_problems
from upmass.builder.preflight.window import window_problems
from upmass.builder.secrets import OwnSecrets, masked
from upmass.core.errors import JobError, Problem
from upmass.core.progress import SILENT, Progress
from upmass.core.settings import Settings
from upmass.core.text import escaped
from upmass.host import Tools
from upmass.job import Job, read_job
from upmass.kernels import CompiledKernel, char_warnings, compile_kernels
from upmass.networks import CompiledModel

Compiled = TypeVar("Compiled", CompiledKernel, CompiledModel)
PrepareModels = Callable[[Job], list[CompiledModel]]


class CheckedJob(NamedTuple):
    """A job that passed every check, with its compiled kernels and any warnings."""

    job: Job
    kernels: list[CompiledKernel]
    warnings: list[Problem]
    models: list[CompiledModel]


def check_job(
    path: Path | None,
    cache: Path,
    prepare_models: PrepareModels = lambda job: [],
    tools: Tools | None = None,
    progress: Progress = SILENT,
    own: OwnSecrets | None = None,
) -> CheckedJob:
    """Load a job, run every check on it and compile its kernels.

    Args:
        path: A job's folder, its `upmass.toml`, or one script. None: `./upmass.toml`, else the CUDA demo.
        cache: The cache folder for compiled kernels.
        prepare_models: Gets the job's models, whose problems are then reported with the others.
        tools: Where bubblewrap and make are, to check Makefiles. None: those on the PATH.
        progress: Receives notes for the user.
        own: The user's token and AWS secret. None: the environment's.

    Returns:
        The job, its kernels and the warnings.

    Raises:
        InputError: There is no job at `path`.
        JobError: A check found an error. It lists every problem, including the warnings.
    """
    own = own or OwnSecrets(Settings())
    with masking_secrets(own):
        job, found = read_job(path)
    bubblewrap = shutil.which("bwrap")
    tools = tools or Tools(bubblewrap=Path(bubblewrap) if bubblewrap else None)
    shell = ShellChecker(job, MakeChecker(job, tools))
    found += [*window_problems(job), *step_problems(job, shell), *script_problems(job, shell)]
    found += [*native_problems(job), *reference_problems(job)]
    kernels = _collecting(found, lambda: compile_kernels(job, cache, progress, tools.bubblewrap))
    found += char_warnings({path: file.data for path, file in job.files.items()})
    found += unknown_name_problems(job, _kernel_names(job, kernels))
    models = _collecting(found, lambda: prepare_models(job))
    compiled = {kernel.path: kernel.ptx for kernel in kernels}
    compiled |= {name: data for model in models for name, data in model.files.items()}
    found += secret_problems(job, compiled, own)
    problems = sorted(
        dict.fromkeys(_printable(problem, own) for problem in found),
        key=lambda problem: (problem.file != job.source.name, problem.file, problem.line or 0),
    )
    if any(problem.severity == "error" for problem in problems):
        raise JobError(problems)
    return CheckedJob(job, kernels, problems, models)


def _kernel_names(job: Job, compiled: list[CompiledKernel]) -> set[str] | None:
    """Return the names that `gpu.kernel` accepts, or None if a failed compilation leaves them unknown."""
    spec = job.spec.kernels
    if spec and spec.module and not spec.signatures and not compiled:
        return None
    declared = [*spec.signatures, *(entry.partition(":")[0] for entry in spec.library)] if spec else []
    return {*declared, *(kernel.name for kernel in compiled)}


def _collecting(found: list[Problem], work: Callable[[], list[Compiled]]) -> list[Compiled]:
    """Call `work` and return its results. Its warnings, or its errors if it fails, are added to `found`."""
    try:
        results = work()
    except JobError as error:
        found += error.problems
        return []
    found += [warning for each in results for warning in each.warnings]
    return results


@contextmanager
def masking_secrets(own: OwnSecrets) -> Iterator[None]:
    """Make the problems of a JobError that is raised inside safe to print."""
    try:
        yield
    except JobError as error:
        raise JobError(_printable(problem, own) for problem in error.problems) from None


def _printable(problem: Problem, own: OwnSecrets) -> Problem:
    """Hide secrets and escape control characters, since a message may quote the user's files."""
    message, fix = (escaped(masked(text, own)) for text in (problem.message, problem.fix))
    return replace(problem, file=masked(problem.file, own), message=message, fix=fix)
