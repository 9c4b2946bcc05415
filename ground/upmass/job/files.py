"""Expands a job's `files` list. Names are matched here, not by the file system, so all machines agree."""

import os
import re
from collections.abc import Iterator, Sequence, Set
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from upmass.core.checkout import entries, find_file, git_may_convert, with_lf
from upmass.core.errors import Problem
from upmass.core.own_outputs import is_own_output
from upmass.core.spelling import nearest
from upmass.job.git_attributes import is_marked_binary
from upmass.job.locator import KeyLocator, KeyPath
from upmass.job.model import Job, JobFile
from upmass.job.scripts import as_on_board, language_of
from upmass.job.spec import JOB_FILE, SCHEMA_FILE, JobSpec

MAX_JOB_BYTES = 100_000_000
COMPILED_FOLDER = "compiled"

_IGNORED = re.compile(
    r"__pycache__|__MACOSX|\.git|\.DS_Store|Thumbs\.db|desktop\.ini|.*~|#.*#|\.#.*|\._.*|.*\.(sw[op]|bak|orig)"
)
_RESERVED = re.compile(r"kernels|kernels/[^/]*\.ptx|upmass_onboard(\.py|/.*)?")


def _matches(root: Path, path: Path, name: str, parts: Sequence[str]) -> Iterator[tuple[str, Path]]:
    """Yield the files under `path` that match the rest of a pattern. A folder matches all its files."""
    if not os.path.isdir(path):
        if not parts:
            yield name, path
        return
    if path.is_symlink():
        if not path.resolve().is_relative_to(root):
            yield name, path  # The caller reports a link that leads outside.
            return
        if any(above.resolve() == path.resolve() for above in path.parents):
            return
    part, *rest = parts or ["*"]
    if part == "**":
        yield from _matches(root, path, name, rest)
        part, rest = "*", list(parts)
    children = entries(path)
    names = {child for child, _ in children}
    # A name such as "frame[1].raw" is matched literally first, and as a glob only if no file has it. Globs
    # skip upmass's own reports and builds, which would otherwise change the release after every command.
    found = [entry for entry in children if entry[0] == part] or [
        (child, child_path)
        for child, child_path in children
        if fnmatchcase(child, part)
        and child.startswith(".") == part.startswith(".")
        and not is_own_output(child_path, names)
    ]
    for child, child_path in found:
        if not _IGNORED.fullmatch(child) and child_path != root / COMPILED_FOLDER:
            yield from _matches(root, child_path, f"{name}/{child}".lstrip("/"), rest)


def _outside_link(root: Path, name: str, path: Path) -> tuple[str, str] | None:
    if Path(os.path.realpath(path)).is_relative_to(root):
        return None
    return f"{name} is a link that leads outside the job.", "Copy what it points to into the job's folder."


def ground_file_problem(job: Job, key: KeyPath, name: str) -> Problem | None:
    """Check that a file which `key` names, and which is not uploaded, exists inside the job's folder."""
    path = find_file(job.folder, name)
    found = _outside_link(job.folder, name, path) if path else missing_file(job.folder, name)
    return job.locator.problem(key, *found, holding=name) if found else None


def unreadable(subject: str, error: OSError) -> tuple[str, str]:
    return f"{subject} cannot be read: {error.strerror}.", "Check its permissions."


def missing_file(root: Path, name: str) -> tuple[str, str]:
    """Return the message and the fix for a file that does not exist, with a similar name if there is one."""
    parent, _, last = name.rpartition("/")
    fix = "Create it, or correct the path, which starts at the job's folder."
    with suppress(OSError):
        meant = nearest(last, (child for child, _ in entries(root / parent) if child.isprintable()))
        if meant and meant != last:
            fix = f"Did you mean {name.removesuffix(last)}{meant}?"
    return f"{name} does not exist.", fix


def _file_problem(root: Path, name: str, path: Path) -> tuple[str, str] | None:
    if re.search(r"[\x00-\x1f\x7f\\\ud800-\udfff]", name):
        return (
            f"The name {name!a} has a control character, a backslash or bytes that are not UTF-8.",
            "Rename it.",
        )
    if outside := _outside_link(root, name, path):
        return outside
    if not os.path.isfile(path):
        return f"{name} is not a plain file, or is a broken link.", "Replace it with a file, or remove it."
    if _RESERVED.fullmatch(name):
        return (
            f"{name} would clash with what upmass puts in the job's folder on board.",
            "Rename it or move it.",
        )
    return None


def _no_match_problem(root: Path, pattern: str) -> tuple[str, str]:
    parts = pattern.split("/")
    if parts[0] == COMPILED_FOLDER or any(map(_IGNORED.fullmatch, parts)):
        return (
            f"{pattern} is never uploaded: it is a cache or an editor's file.",
            "Take it out of `files`, or rename it.",
        )
    if re.search(r"[*?]", pattern) or os.path.isdir(root / pattern):
        return f"{pattern} matches no file that can be uploaded.", "Correct it, or take it out of `files`."
    return missing_file(root, pattern)


def _is_among(name: str, paths: Set[str | None]) -> bool:
    return name in paths or any(str(folder) in paths for folder in PurePosixPath(name).parents[:-1])


def _as_uploaded(root: Path, name: str, data: bytes, spec: JobSpec) -> JobFile:
    """Text gets the line endings that git stores, so that every checkout gives the same release."""
    file = as_on_board(name, data, spec)
    if language_of(name, data, spec) or not git_may_convert(name, data) or is_marked_binary(root, name):
        return file
    return JobFile(with_lf(data), file.executable, on_disk=data)


def read_files(root: Path, spec: JobSpec, locator: KeyLocator, problems: list[Problem]) -> dict[str, JobFile]:
    """Return the files that `files` selects, by their names on board, and add what is wrong to `problems`."""
    ground_only: set[str | None] = {
        JOB_FILE,
        locator.file,
        SCHEMA_FILE,
        *(spec.kernels.modules if spec.kernels else ()),
    }
    ground_only |= {
        name for model in spec.models.values() for name in (model.file, f"{model.file}.data", model.samples)
    }
    paths: dict[str, Path] = {}
    for pattern in spec.files:
        try:
            matched = _matches(root, root, "", [part for part in pattern.split("/") if part != "."])
            found = [
                (name, path) for name, path in matched if name == pattern or not _is_among(name, ground_only)
            ]
            objections = [] if found else [_no_match_problem(root, pattern)]
        except OSError as error:
            found = []
            objections = [unreadable(pattern, error)]
        for name, path in found:
            if objection := _file_problem(root, name, path):
                objections.append(objection)
            elif paths.setdefault(name, path) != path:
                objections.append(
                    (f"Two files are named {name}, with accents typed differently.", "Rename one.")
                )
        problems += [locator.problem(("files",), *objection, holding=pattern) for objection in objections]

    sizes = {name: path.stat().st_size for name, path in sorted(paths.items())}
    too_large = sum(sizes.values()) > MAX_JOB_BYTES
    if too_large:
        largest = max(sizes, key=sizes.__getitem__)
        message = f"The job's files come to {sum(sizes.values()):,} bytes, and the limit is 100 MB."
        fix = f"The uplink carries 125 KB a day. Leave out {largest} ({sizes[largest]:,} bytes), for a start."
        problems.append(locator.problem(("files",), message, fix))
    files = {}
    # An oversized job is refused anyway, so read only its small files, for the other checks.
    allowance = 1_000_000 if too_large else MAX_JOB_BYTES
    for name in sorted(paths, key=sizes.__getitem__):
        allowance -= sizes[name]
        try:
            files[name] = _as_uploaded(root, name, paths[name].read_bytes() if allowance >= 0 else b"", spec)
        except OSError as error:
            files[name] = JobFile(b"", executable=False)
            problems.append(Problem(name, None, *unreadable("It", error)))
    return dict(sorted(files.items()))
