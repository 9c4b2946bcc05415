"""Turns `files` into what flies. Names are matched here, not by the file system, so every machine agrees."""

import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from upmass.core.errors import Problem
from upmass.core.spelling import nearest
from upmass.job.model import JobFile
from upmass.job.origin import Origin
from upmass.job.scripts import as_on_board
from upmass.job.spec import JOB_FILE, SCHEMA_FILE, JobSpec

MAX_JOB_BYTES = 100_000_000
COMPILED_FOLDER = "compiled"

_LITTER = re.compile(
    r"__pycache__|__MACOSX|\.git|\.DS_Store|Thumbs\.db|desktop\.ini|.*~|#.*#|\.#.*|\._.*|.*\.(sw[op]|bak|orig)"
)
_RESERVED = re.compile(r"kernels|kernels/[^/]*\.ptx|upmass_onboard(\.py|/.*)?")


def _entries(folder: Path) -> list[tuple[str, Path]]:
    return sorted((unicodedata.normalize("NFC", name), folder / name) for name in os.listdir(folder))


def find_file(folder: Path, name: str) -> Path | None:
    """The file with this name, in whichever Unicode form the disk keeps it, and in exactly this case."""
    for part in name.split("/"):
        try:
            folder = dict(_entries(folder))[part]
        except (OSError, KeyError):
            return None
    return folder if folder.is_file() else None


def _matches(root: Path, path: Path, name: str, parts: Sequence[str]) -> Iterator[tuple[str, Path]]:
    """What the rest of a pattern matches from `path` on. A folder stands for everything in it."""
    if not os.path.isdir(path):
        if not parts:
            yield name, path
        return
    if path.is_symlink():
        if not path.resolve().is_relative_to(root):
            yield name, path  # for the caller to refuse
            return
        if any(above.resolve() == path.resolve() for above in path.parents):
            return
    part, *rest = parts or ["*"]
    if part == "**":
        yield from _matches(root, path, name, rest)
        part, rest = "*", list(parts)
    entries = _entries(path)
    # A name such as "frame[1].raw" is a name first, and a glob only if nothing has it.
    found = [entry for entry in entries if entry[0] == part] or [
        (child, child_path)
        for child, child_path in entries
        if fnmatchcase(child, part) and child.startswith(".") == part.startswith(".")
    ]
    for child, child_path in found:
        if not _LITTER.fullmatch(child) and child_path != root / COMPILED_FOLDER:
            yield from _matches(root, child_path, f"{name}/{child}".lstrip("/"), rest)


def _objection(root: Path, name: str, path: Path) -> tuple[str, str] | None:
    if re.search(r"[\x00-\x1f\x7f\\\ud800-\udfff]", name):
        return (
            f"The name {name!a} has a control character, a backslash or bytes that are not UTF-8.",
            "Rename it.",
        )
    if not Path(os.path.realpath(path)).is_relative_to(root):
        return (
            f"{name} is a link that leads outside the job.",
            "Copy what it points to into the job's folder.",
        )
    if not os.path.isfile(path):
        return f"{name} is not a plain file, or is a broken link.", "Replace it with a file, or remove it."
    if _RESERVED.fullmatch(name):
        return (
            f"{name} would clash with what upmass puts in the job's folder on board.",
            "Rename it or move it.",
        )
    return None


def _why_nothing(root: Path, pattern: str) -> tuple[str, str]:
    parts = pattern.split("/")
    if parts[0] == COMPILED_FOLDER or any(map(_LITTER.fullmatch, parts)):
        return (
            f"{pattern} never flies: it is a cache or an editor's file.",
            "Take it out of `files`, or rename it.",
        )
    if re.search(r"[*?]", pattern) or os.path.isdir(root / pattern):
        return f"{pattern} matches no file that can fly.", "Correct it, or take it out of `files`."
    return f"{pattern} does not exist.", missing_file_fix(root, pattern)


def missing_file_fix(root: Path, name: str) -> str:
    parent, _, last = name.rpartition("/")
    try:
        meant = nearest(last, (child for child, _ in _entries(root / parent) if child.isprintable()))
    except OSError:
        meant = None
    if meant and meant != last:
        return f"Did you mean {name.removesuffix(last)}{meant}?"
    return "Create it, or correct the path, which starts at the job's folder."


def select_files(root: Path, spec: JobSpec, origin: Origin) -> tuple[dict[str, Path], list[Problem]]:
    """The files that `files` names, by their names on board."""
    stays_down = {JOB_FILE, origin.file, SCHEMA_FILE, spec.kernels and spec.kernels.module}
    selected: dict[str, Path] = {}
    problems = []
    for pattern in spec.files:
        try:
            matched = _matches(root, root, "", [part for part in pattern.split("/") if part != "."])
            found = [(name, path) for name, path in matched if name == pattern or name not in stays_down]
            objections = [] if found else [_why_nothing(root, pattern)]
        except OSError as error:
            found, objections = (
                [],
                [(f"{pattern} cannot be read: {error.strerror}.", "Check its permissions.")],
            )
        for name, path in found:
            if objection := _objection(root, name, path):
                objections.append(objection)
            elif selected.setdefault(name, path) != path:
                objections.append(
                    (f"Two files are named {name}, with accents typed differently.", "Rename one.")
                )
        problems += [origin.problem(("files",), *objection, holding=pattern) for objection in objections]
    return dict(sorted(selected.items())), problems


def read_files(
    paths: dict[str, Path], spec: JobSpec, origin: Origin
) -> tuple[dict[str, JobFile], list[Problem]]:
    """The files' contents. One that cannot be had is a problem, and is listed as empty."""
    problems = []
    sizes = {name: path.stat().st_size for name, path in paths.items()}
    too_large = sum(sizes.values()) > MAX_JOB_BYTES
    if too_large:
        largest = max(sizes, key=sizes.__getitem__)
        message = f"The job's files come to {sum(sizes.values()):,} bytes, and the limit is 100 MB."
        fix = f"The uplink carries 125 KB a day. Leave out {largest} ({sizes[largest]:,} bytes), for a start."
        problems.append(origin.problem(("files",), message, fix))
    files = {}
    # Of a job that is refused anyway, read only enough for the other checks to say something.
    allowance = 1_000_000 if too_large else MAX_JOB_BYTES
    for name in sorted(paths, key=sizes.__getitem__):
        allowance -= sizes[name]
        try:
            files[name] = as_on_board(name, paths[name].read_bytes() if allowance >= 0 else b"", spec)
        except OSError as error:
            files[name] = JobFile(b"", executable=False)
            problems.append(
                Problem(name, None, f"It cannot be read: {error.strerror}.", "Check its permissions.")
            )
    return dict(sorted(files.items())), problems
