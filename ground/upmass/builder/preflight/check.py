"""Runs every check over a job."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from upmass.builder.preflight.native import native_problems
from upmass.builder.preflight.scripts import script_problems
from upmass.builder.preflight.secrets import secret_problems
from upmass.builder.preflight.steps import step_problems
from upmass.builder.preflight.window import window_problems
from upmass.core.errors import JobError, Problem
from upmass.core.text import escaped
from upmass.job import Job
from upmass.job.files import find_file
from upmass.job.load import Reading, read_job
from upmass.kernels import CompiledKernel, compile_kernels


class Checked(NamedTuple):
    """A job that may fly."""

    job: Job
    kernels: list[CompiledKernel]
    warnings: list[Problem]


def check_job(path: Path | None, cache: Path) -> Checked:
    """Load a job, check it and compile its kernels. One JobError lists every problem, warnings too."""
    reading = read_job(path)
    job = reading.job
    found = [*reading.problems, *_problems(reading)]
    kernels: list[CompiledKernel] = []
    try:
        if compilable := _compilable(job):
            kernels = compile_kernels(compilable, cache)
    except JobError as error:
        found += [_placed(problem, reading) for problem in error.problems]
    found += [warning for kernel in kernels for warning in kernel.warnings]
    problems = sorted(
        dict.fromkeys(map(_printable, found)),
        key=lambda problem: (problem.file != job.source.name, problem.file, problem.line or 0),
    )
    if any(problem.severity == "error" for problem in problems):
        raise JobError(problems)
    return Checked(job, kernels, problems)


def _problems(reading: Reading) -> Iterator[Problem]:
    job, origin = reading.job, reading.origin
    yield from window_problems(job.spec, origin)
    yield from step_problems(job, origin)
    yield from script_problems(job)
    yield from native_problems(job)
    yield from secret_problems(job, origin)


def _compilable(job: Job) -> Job | None:
    """The job without a kernels module that is already reported as missing or outside it."""
    kernels = job.spec.kernels
    if not kernels:
        return None
    module = kernels.module and find_file(job.folder, kernels.module)
    if kernels.module and not (module and module.resolve().is_relative_to(job.folder)):
        if not kernels.library:
            return None
        kernels = kernels.model_copy(update={"module": None, "signatures": {}})
    return replace(job, spec=job.spec.model_copy(update={"kernels": kernels}))


def _placed(problem: Problem, reading: Reading) -> Problem:
    if problem.file == reading.origin.file and problem.line is None:
        return replace(problem, line=reading.origin.line(("kernels",)))
    return problem


def _printable(problem: Problem) -> Problem:
    """Messages quote the user's files, whose escape sequences must not reach a terminal."""
    return replace(problem, message=escaped(problem.message), fix=escaped(problem.fix))
