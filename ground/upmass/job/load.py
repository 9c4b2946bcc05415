"""Finds a job and reads it: a folder, its `upmass.toml`, or one script."""

import os
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from upmass.core.errors import InputError, JobError, Problem
from upmass.job.bundled import bundled_job
from upmass.job.files import find_file, missing_file_fix, read_files, select_files
from upmass.job.model import Job
from upmass.job.origin import Key, Origin
from upmass.job.parse import parse_job_file
from upmass.job.scripts import ELF_MAGIC, shebang
from upmass.job.spec import JOB_FILE, JobSpec, Step


@dataclass(frozen=True)
class Reading:
    """A job as far as it could be read. With any problem, it is good only for finding more of them."""

    job: Job
    origin: Origin
    problems: list[Problem]


def load_job(path: Path | None = None) -> Job:
    """Read a job folder, a job file or one script. With no path: ./upmass.toml, else the CUDA demo."""
    reading = read_job(path)
    if reading.problems:
        raise JobError(reading.problems)
    return reading.job


def read_job(path: Path | None) -> Reading:
    source = _source(path)
    if source.suffix.lower() != ".toml":
        return _read_script(source.resolve())
    spec, origin, problems = parse_job_file(source)
    paths, unselected = select_files(source.parent, spec, origin)
    files, unread = read_files(paths, spec, origin)
    problems += [
        *unselected,
        *unread,
        *_repeated_names(spec, origin),
        *_ground_files(source.parent, spec, origin),
    ]
    return Reading(Job(spec, source.parent, source, files), origin, problems)


def _source(path: Path | None) -> Path:
    if path is None:
        path = Path(JOB_FILE) if os.path.lexists(JOB_FILE) else bundled_job("cuda_demo")
    path = Path(os.path.expanduser(path))
    if os.path.isdir(path):
        path /= JOB_FILE
    if not os.path.isfile(path):
        raise InputError(
            f"There is no job at {path}: no such file.",
            f"Name a folder that holds {JOB_FILE}, or one script. `upmass init DIR` starts a job.",
        )
    return path.parent.resolve() / path.name


def _read_script(source: Path) -> Reading:
    name = unicodedata.normalize("NFC", source.name)
    try:
        with source.open("rb") as file:
            head = file.read(256)
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror}.", "Check its permissions.") from None
    argument = f"./{name}" if name.startswith(("-", "+")) else name
    suffix = source.suffix.lower()
    if suffix == ".py":
        run = ["python3", argument]
    elif shebang(head) or head.startswith(ELF_MAGIC):
        run = [f"./{name}"]
    elif suffix in (".sh", ".bash", ""):
        run = ["bash", argument]
    else:
        raise InputError(
            f"{source} is neither a job file nor a script.",
            "Name a job's folder, a .py or .sh file, or a file that begins with a #! line.",
        )
    stem = Path(name).stem
    try:
        spec = JobSpec(name=stem, files=[name], steps=[Step(name=stem, run=run)])
    except ValueError:
        raise InputError(f"The name {name!a} cannot be used on board.", "Rename the script.") from None
    origin = Origin(name)
    paths, unselected = select_files(source.parent, spec, origin)
    files, unread = read_files(paths, spec, origin)
    return Reading(Job(spec, source.parent, source, files), origin, unselected + unread)


def _repeated_names(spec: JobSpec, origin: Origin) -> Iterator[Problem]:
    names = [step.name for step in spec.steps]
    for index, name in enumerate(names):
        if name in names[:index]:
            yield origin.problem(("steps", index, "name"), f"Two steps are named {name!r}.", "Rename one.")


def _ground_files(folder: Path, spec: JobSpec, origin: Origin) -> Iterator[Problem]:
    """The files that a job names but does not fly."""
    named: list[tuple[Key, str]] = [
        (("references", index, "file"), reference.file) for index, reference in enumerate(spec.references)
    ]
    if spec.kernels and spec.kernels.module:
        named.append((("kernels", "module"), spec.kernels.module))
    for key, name in named:
        path = find_file(folder, name)
        if not path:
            yield origin.problem(key, f"{name} does not exist.", missing_file_fix(folder, name))
        elif not path.resolve().is_relative_to(folder):
            fix = "Copy what it points to into the job's folder."
            yield origin.problem(key, f"{name} is a link that leads outside the job.", fix)
