"""Builds folders of links and small files that put this machine's programs at the board's paths."""

import hashlib
import os
import shlex
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from upmass.core.disk import disk_errors

WRITABLE = ("persist", "inbox", "outbox")

# By relative path: a Path is a link's target, text is a file's content, and None is an empty folder.
FolderLayout = dict[str, Path | str | None]


class CachedFolder:
    """A layout on disk, named by its content so that windows and processes can share it."""

    def __init__(self, cache: Path, layout: FolderLayout) -> None:
        self._layout = layout
        digest = hashlib.sha256(ascii(sorted(layout.items())).encode()).hexdigest()
        self._path = cache / "board" / digest[:16]

    def path(self) -> Path:
        """Return the folder, creating it if it is missing. The cache may be cleared at any time."""
        if not self._path.exists():
            with disk_errors(self._path.parent):
                self._make()
        return self._path

    def _make(self) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self._path.parent) as scratch:
            write(draft := Path(scratch, "draft"), self._layout)
            with suppress(OSError):  # another window made it first
                draft.rename(self._path)


def write(folder: Path, layout: FolderLayout) -> None:
    for parent in {os.path.dirname(name) for name in layout}:
        (folder / parent).mkdir(parents=True, exist_ok=True)
    for name, entry in layout.items():
        path = folder / name
        if entry is None:
            path.mkdir(exist_ok=True)
        elif isinstance(entry, Path):
            path.symlink_to(entry)
        else:
            path.write_bytes(os.fsencode(entry))
            path.chmod(0o755 if entry.startswith("#!") else 0o644)


def wrapper(name: str, **variables: object) -> str:
    """The text of a script in wrappers/. A shell script gets `variables` set on its first empty line."""
    text = (Path(__file__).parent / "wrappers" / name).read_text(encoding="utf-8")
    values = " ".join(f"{key}={shlex.quote(str(value))}" for key, value in variables.items())
    return text.replace("\n\n", f"\n{values}\n", 1) if variables else text


def lacking_layout(paths: Iterable[str]) -> FolderLayout:
    """Link the paths of commands that this machine lacks to a script that records each call.

    The on-board runner recognises that script by its name.
    """
    script = "usr/local/cuda/.lacking"
    links: FolderLayout = {path: Path(os.path.relpath(script, os.path.dirname(path))) for path in paths}
    return links | {script: wrapper("lacking.sh")} if links else {}
