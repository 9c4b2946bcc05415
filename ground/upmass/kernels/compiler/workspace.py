"""The scratch folder in which a numba module runs, with a copy of the job's folder."""

import math
import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

# Under bubblewrap nothing can be written through a link, so the rest of a large job is linked, to save time.
_BYTES_WORTH_COPYING = 100_000_000
_BYTES_COUNTED_FOR_AN_ENTRY = 50_000


@dataclass(frozen=True)
class CompilerWorkspace:
    """Where and how the compiler's child process works.

    Attributes:
        scratch: The only folder that it may change.
        original: The job's own folder.
        statement_seconds: The time limit for each statement of a module.
        is_confined: Whether it runs under bubblewrap.
    """

    scratch: Path
    original: Path
    statement_seconds: float
    is_confined: bool = False

    @property
    def copy(self) -> Path:
        """The job's folder in the copy, which repeats its whole path so that `..` leads to the same files."""
        return self._root / self.original.relative_to(self.original.anchor)

    @property
    def _root(self) -> Path:
        return self.scratch / "root"

    def original_of(self, path: Path) -> Path:
        """Return the user's file for an absolute path, which may lead into the copy."""
        is_copied = path.is_relative_to(self._root)
        return self.original.anchor / path.relative_to(self._root) if is_copied else path

    def copy_job(self) -> None:
        """Copy the job's folder, and link whatever lies beside it and beside each folder above it."""
        self.copy.mkdir(parents=True)
        for original, copied in zip(self.original.parents, self.copy.parents, strict=False):
            with suppress(OSError):
                for name in os.listdir(original):
                    _link(copied / name, original / name)
        budget = _BYTES_WORTH_COPYING if self.is_confined else math.inf
        queue = list(self.original.iterdir())
        for source in queue:
            target = self.copy / source.relative_to(self.original)
            with suppress(OSError):
                size = source.stat().st_size + _BYTES_COUNTED_FOR_AN_ENTRY
                if size > budget or not self._is_worth_copying(source):
                    _link(target, source)
                    continue
                budget -= size
                if source.is_dir():
                    target.mkdir()
                    queue += source.iterdir()
                else:
                    shutil.copy2(source, target)

    def places_to_watch(self) -> list[Path]:
        """Return the copy's folders, and the files that are linked, since no folder of it holds those."""
        places = [self.copy]
        for place in places:
            with suppress(OSError):
                entries = (each for each in place.iterdir() if each.is_dir() or each.is_symlink())
                places += [each for each in entries if self._is_worth_copying(self.original_of(each))]
        return places

    def is_unchanged(self, path: Path) -> bool:
        """Whether a file in the copy is still the user's, as opposed to one that the module wrote."""
        try:
            return path.stat().st_mtime_ns == self.original_of(path).stat().st_mtime_ns
        except OSError:
            return False

    def _is_worth_copying(self, path: Path) -> bool:
        """A repository's history, a virtual environment and a linked folder are not the job's own."""
        if not path.is_dir():
            return path.is_file()
        is_environment = (path / "pyvenv.cfg").exists() or (path / "conda-meta").exists()
        return not (path.name[0] == "." or is_environment or path.is_symlink() or path == self.scratch)


def _link(link: Path, target: Path) -> None:
    # Windows lets few users make links, and the folders that lead to the copy exist already.
    with suppress(OSError):
        link.symlink_to(target, target.is_dir())
