"""Protects the user's files in the folders that upmass also writes to."""

import itertools
import json
import os
import re
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path

from upmass.core.progress import Progress

_FORMAT = 1
_ASIDE = ".upmass-aside"
_ASIDE_NAME = re.compile(rf"{re.escape(_ASIDE)}(-\d+)?$")


def aside_name(path: Path) -> Path:
    """A free name beside `path`: `NAME.upmass-aside`, then `NAME.upmass-aside-2`, and so on."""
    endings = itertools.chain([_ASIDE], (f"{_ASIDE}-{number}" for number in itertools.count(2)))
    return next(name for ending in endings if not os.path.lexists(name := Path(f"{path}{ending}")))


def set_aside(path: Path, why: str, progress: Progress) -> Path:
    """Rename a file that is in the way, and tell the user. `why` follows its name in that note."""
    kept = path.rename(aside_name(path))
    progress.note(f"{path} {why}, so it was kept as {kept.name}.")
    return kept


def is_aside(path: Path) -> bool:
    return bool(_ASIDE_NAME.search(path.name))


class WrittenFiles:
    """A hidden record of what upmass wrote, for files that cannot carry a checksum of their own.

    The record is in the same folder as the files, so that another machine can also tell which were edited.
    """

    def __init__(self, record: Path) -> None:
        self._record = record
        try:
            document = json.loads(record.read_bytes())
            self._checksums = dict(document["sha256"]) if document["format"] == _FORMAT else {}
        except (OSError, ValueError, KeyError, TypeError):
            self._checksums = {}

    def unedited(self) -> set[Path]:
        """The files that still hold what upmass wrote. One that lies outside the folder never counts."""
        folder, found = self._record.parent, set()
        for name, checksum in self._checksums.items():
            file = folder / name
            is_inside = file.is_file() and file.resolve().is_relative_to(folder.resolve())
            if is_inside and sha256(file.read_bytes()).hexdigest() == checksum:
                found.add(file)
        return found

    def record_of(self, files: Mapping[Path, bytes]) -> tuple[Path, bytes]:
        """The record's path and its new content, to be written together with these files."""
        checksums = {
            file.relative_to(self._record.parent).as_posix(): sha256(data).hexdigest()
            for file, data in files.items()
        }
        return self._record, json.dumps({"format": _FORMAT, "sha256": checksums}, indent=1).encode() + b"\n"
