"""Protects the user's files in the folders that upmass also writes to."""

import itertools
import os
import re
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from upmass.core.disk import write_whole
from upmass.core.progress import Progress

_ASIDE = ".upmass-aside"
_ASIDE_NAME = re.compile(rf"{re.escape(_ASIDE)}(-\d+)?$")


def aside_name(path: Path) -> Path:
    """A free name beside `path`: `NAME.upmass-aside`, then `NAME.upmass-aside-2`, and so on."""
    endings = itertools.chain([_ASIDE], (f"{_ASIDE}-{number}" for number in itertools.count(2)))
    return next(name for ending in endings if not os.path.lexists(name := Path(f"{path}{ending}")))


def set_aside(path: Path, why: str, progress: Progress) -> Path:
    """Rename a file that is in the way, and say so. `why` goes on from the file's name."""
    kept = path.rename(aside_name(path))
    progress.note(f"{path} {why}, so it was kept as {kept.name}.")
    return kept


def is_aside(path: Path) -> bool:
    return bool(_ASIDE_NAME.search(path.name))


class Checksums:
    """Checksums by name, kept in the cache. They only spare work, so one that cannot be kept is no error."""

    def __init__(self, cache: Path) -> None:
        self._folder = cache / "checksums"

    def get(self, name: object) -> str | None:
        try:
            return self._file(name).read_text("ascii", errors="replace")
        except OSError:
            return None

    def put(self, name: object, checksum: str) -> None:
        with suppress(OSError):
            write_whole({self._file(name): checksum.encode()})

    def remember(self, file: Path, data: bytes) -> None:
        """Record what upmass has written to one of the user's folders."""
        self.put(file.resolve(), sha256(data).hexdigest())

    def is_unedited(self, file: Path) -> bool:
        """Whether the file still holds what `remember` was last told of it."""
        return self.get(file.resolve()) == sha256(file.read_bytes()).hexdigest()

    def _file(self, name: object) -> Path:
        return self._folder / sha256(os.fsencode(str(name))).hexdigest()[:32]
