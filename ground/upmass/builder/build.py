"""The one way from a job's folder to a release, which `check`, `build`, `rehearse` and `deploy` all take."""

from dataclasses import dataclass
from pathlib import Path

from upmass.builder.preflight import check_job
from upmass.builder.release import Release, assemble_release
from upmass.core.errors import Problem
from upmass.job import Job
from upmass.kernels import CompiledKernel


@dataclass(frozen=True)
class BuiltJob:
    """A job that passed the pre-flight checks, and the release made from it."""

    job: Job
    kernels: list[CompiledKernel]
    warnings: list[Problem]
    release: Release


def build_job(path: Path | str | None, cache: Path) -> BuiltJob:
    """Read, check and compile a job. One JobError lists every problem, warnings included."""
    job, kernels, warnings = check_job(None if path is None else Path(path), cache)
    return BuiltJob(job, kernels, warnings, assemble_release(job, kernels))
