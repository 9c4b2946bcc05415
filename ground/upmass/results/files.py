"""Finds a run's files in a folder, with or without delivery stamps, and checks them against its result."""

import errno
import hashlib
import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import BaseModel

from upmass.core import ids
from upmass.core.errors import InputError
from upmass.core.user_files import is_aside
from upmass.results.report import File

MAX_FILES = 200_000
REFERENCES = ".references.json"
# These errors mean that one name from orbit is unusable. Any other OSError concerns the whole output folder.
UNUSABLE_NAME = {errno.ENAMETOOLONG, errno.ENOTDIR, errno.EISDIR, errno.EEXIST, errno.EINVAL, errno.EILSEQ}

_DAY = re.compile(r"\d{4}/\d\d/\d\d")


class ListedFile(BaseModel):
    """A file's name, size and hash, as the run's result lists them."""

    name: str
    bytes: int
    sha256: str
    written_as: str | None = None


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn an OSError raised while reading `path` into an InputError."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot read {error.filename or path}: {error.strerror}.",
            "Name a log, a result file, or a folder that holds a run's files.",
        ) from error


def check_size(path: Path, limit: int, what: str) -> None:
    found = path.stat()
    if not stat.S_ISREG(found.st_mode):
        raise InputError(f"{path} is not a plain file.", f"Save the {what} to a file, and name that.")
    if found.st_size > limit:
        raise InputError(
            f"{path} has {found.st_size:,} bytes; the limit for a {what} is {limit:,}.",
            "Check that it is the right file. Of a log, review the end: `tail -c 100M LOG > end.log`.",
        )


def files_in(path: Path) -> list[Path]:
    """List the files under a folder, or those delivered alongside a file, in order of delivery."""
    if path.is_dir():
        found = _walk(path)
    elif _DAY.fullmatch("/".join(path.absolute().parts[-4:-1])):
        found = _walk(path.absolute().parents[3])  # a run's files may come down on different days
    else:
        found = [file for file in path.parent.glob("*") if file.is_file()] if path.exists() else []
    wanted = (file for file in found if not (file.name.startswith(".") or is_aside(file)))
    return sorted(wanted, key=lambda file: (_delivered(file), file))


def _walk(folder: Path) -> list[Path]:
    found: list[Path] = []
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        found += (Path(parent, name) for name in files)
        if len(found) > MAX_FILES:
            raise InputError(f"{folder} holds over {MAX_FILES:,} files.", "Name a folder nearer to the run.")
    return [file for file in found if file.is_file()]


def _delivered(file: Path) -> float:
    time = ids.delivery_time(file.name)
    return time.timestamp() if time else 0


class RunFiles:
    """The files of one run. A file that was delivered twice has two copies."""

    def __init__(self, files: list[Path], run_id: str) -> None:
        self.run_id = run_id
        self._copies: dict[str, list[Path]] = {}
        for file in files:
            if ids.belongs_to(file.name, run_id):
                self._copies.setdefault(ids.unstamped(file.name), []).append(file)

    def __bool__(self) -> bool:
        return bool(self._copies)

    def copies(self, suffix: str) -> list[Path]:
        return self._copies.get(self.run_id + suffix, [])

    def largest(self, suffix: str) -> Path | None:
        """Return the largest copy of a file. A log only grows, so that is its most complete copy."""
        return max(reversed(self.copies(suffix)), key=lambda file: file.stat().st_size, default=None)

    def check(self, listed: list[ListedFile]) -> list[File]:
        """Return the state of each listed file, followed by the run's other files as `unchecked`."""
        others = dict(self._copies)
        for suffix in (ids.RESULT, REFERENCES):
            others.pop(self.run_id + suffix, None)
        checked = []
        for item in listed:
            # A job may put a time in an output's own name, which looks like a delivery stamp.
            keys = {item.name, ids.unstamped(item.name)}
            copies = [
                file for key in keys for file in self._copies.get(key, []) if item.name in (key, file.name)
            ]
            for key in keys:
                others.pop(key, None)
            checked.append(_check(item, copies))
        # Spire may alter a name that is not ASCII, so such a file is also looked for by its hash.
        for item, file in zip(listed, checked, strict=True):
            for name in list(others) if not (file.path or item.name.isascii()) else ():
                if (found := _check(item, others[name])).state == "whole":
                    file.state, file.path = found.state, found.path
                    del others[name]
                    break
        return checked + [
            File(name=name, state="unchecked", bytes=copies[-1].stat().st_size, path=copies[-1])
            for name, copies in others.items()
            if not name.endswith(ids.TEMPORARY)
        ]


def _check(item: ListedFile, copies: list[Path]) -> File:
    file = File(name=item.name, state="on_its_way", bytes=item.bytes, written_as=item.written_as)
    for copy in copies:
        is_whole = copy.stat().st_size == item.bytes and sha256_of(copy) == item.sha256
        file.state, file.path = "whole" if is_whole else "damaged", copy
        if is_whole:
            break
    return file


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def find_log(path: Path | str, run_id: str) -> Path | None:
    """Find the run's log under `path`, else its capture window's log. Return None if neither is there."""
    with reading(Path(path)):
        files = RunFiles(files_in(Path(path)), run_id)
        return files.largest(ids.LOG) or files.largest(ids.CAPTURE_LOG)


def leaves_folder(path: str) -> bool:
    """Whether the path could escape the folder on any system, since a mirror may be copied to another."""
    parts = path.replace("\\", "/").split("/")
    return "\0" in path or any(not part.strip(". ") or part[1:2] == ":" for part in parts)
