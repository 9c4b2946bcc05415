"""`python -m upmass.kernels.prebuild [NAME...]` rewrites the PTX that ships in the package.

NAME is a library kernel or a bundled job; with none, all of them.
"""

import sys
from pathlib import Path
from typing import NamedTuple

from upmass.core.errors import InputError, JobError, Problem, UpmassError
from upmass.core.spelling import suggest
from upmass.job import BUNDLED_JOBS, load_job
from upmass.kernels import compiler, store
from upmass.kernels.debug_info import LIBRARY_COMPILED
from upmass.kernels.library.catalog import LIBRARY, NETWORK_KERNELS
from upmass.kernels.model import CompileRequest
from upmass.kernels.requests import library_request, module_requests


class PrebuildTarget(NamedTuple):
    """A library kernel or a bundled job: its request, its source folder and its JSON record."""

    request: CompileRequest
    folder: Path
    record: Path


def shipped() -> dict[str, PrebuildTarget]:
    """Return everything whose PTX ships in the package, by name."""
    folder = LIBRARY_COMPILED
    found = {
        name: PrebuildTarget(library_request(name), folder, folder / f"{name}.json")
        for name in LIBRARY | NETWORK_KERNELS
    }
    for file in sorted(BUNDLED_JOBS.glob("*/upmass.toml")):
        job = load_job(file)
        problems: list[Problem] = []
        for record, request in module_requests(job, problems).items():
            found[file.parent.name] = PrebuildTarget(request, job.folder, record)
        if problems:
            raise JobError(problems)
    return found


def prebuild(names: list[str]) -> None:
    known = shipped()
    for name in names or known:
        if name not in known:
            raise InputError(f"The package ships no {name!r}.", suggest(name, known))
        request, folder, record = known[name]
        build = compiler.run(request, folder)
        problems = build.problems + [warning for kernel in build.kernels for warning in kernel.warnings]
        if problems:
            raise JobError(problems)
        store.save(build, record)


if __name__ == "__main__":
    try:
        prebuild(sys.argv[1:])
    except UpmassError as error:
        sys.exit(str(error))
