"""Builds a release from a job's folder. `check`, `build`, `rehearse` and `deploy` all call this."""

import threading
from dataclasses import dataclass, field
from pathlib import Path

from upmass.builder.preflight import check_job
from upmass.builder.release import FRAME_KERNELS, Release, assemble_release, modules_used
from upmass.builder.secrets import OwnSecrets
from upmass.core.errors import Problem
from upmass.core.progress import SILENT, Progress
from upmass.host import Tools
from upmass.job import Job
from upmass.kernels import CompiledKernel, network_kernels
from upmass.networks import CompiledModel, WasDeployed, compile_models

# Python 3.11's `ast.parse` can fail in two threads at once, and two builds may share a `compiled/`.
_ONE_AT_A_TIME = threading.RLock()


@dataclass(frozen=True)
class BuiltJob:
    """A job that passed the pre-flight checks, and the release made from it."""

    job: Job
    kernels: list[CompiledKernel]
    warnings: list[Problem]
    release: Release
    models: list[CompiledModel] = field(default_factory=list)


def build_job(
    path: Path | str | None,
    cache: Path,
    was_deployed: WasDeployed = lambda key: False,
    progress: Progress = SILENT,
    tools: Tools | None = None,
    own: OwnSecrets | None = None,
) -> BuiltJob:
    """Read, check and compile a job. One JobError lists every problem, warnings included."""
    with _ONE_AT_A_TIME:
        job, kernels, warnings, models = check_job(
            None if path is None else Path(path),
            cache,
            lambda job: compile_models(job, was_deployed, progress, cache),
            tools,
            progress,
            own,
        )
        release = assemble_release(job, kernels, models)
        needed = {name for model in models for name in model.kernels}
        if models:
            used = modules_used(release.plan, release.files)
            needed |= {kernel for module, kernel in FRAME_KERNELS.items() if module in used}
        if needed:
            release = assemble_release(job, [*kernels, *network_kernels(job, needed, cache)], models)
        return BuiltJob(job, kernels, warnings, release, models)
