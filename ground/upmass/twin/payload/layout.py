"""Builds folders of links and small files that put this machine's programs at the board's paths."""

import hashlib
import os
import shlex
import shutil
import tempfile
from pathlib import Path

from upmass.core.board import CUDA_COMMANDS

WRITABLE = ("persist", "inbox", "outbox")

# By relative path: a Path is a link's target, text is a file's content, and None is an empty folder.
Layout = dict[str, Path | str | None]


class CachedFolder:
    """A layout on disk, named by its content so that windows and processes can share it."""

    def __init__(self, cache: Path, layout: Layout) -> None:
        self._layout = layout
        digest = hashlib.sha256(ascii(sorted(layout.items())).encode()).hexdigest()
        self._path = cache / "board" / digest[:16]

    def path(self) -> Path:
        """Return the folder, creating it if it is missing. The cache may be cleared at any time."""
        if not self._path.exists():
            self._path.parent.mkdir(parents=True, exist_ok=True)
            draft = Path(tempfile.mkdtemp(dir=self._path.parent))
            write(draft, self._layout)
            try:
                draft.rename(self._path)
            except OSError:  # another window made it first
                shutil.rmtree(draft)
        return self._path


def write(folder: Path, layout: Layout) -> None:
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


def toolkit_layout(toolkit: Path, seen_at: Path) -> Layout:
    """Lay out /usr/local/cuda, without samples, for a toolkit that the job sees at `seen_at`."""
    layout: Layout = {
        entry.name: seen_at / entry.name
        for entry in toolkit.iterdir()
        if entry.name not in ("bin", "samples")
    }
    layout.setdefault("lib64", seen_at / "lib")
    # Not all of bin: it leads the steps' PATH, and a conda prefix has other programs there.
    for name in CUDA_COMMANDS:
        if (toolkit / "bin" / name).exists():
            # Not a link: nvcc looks for its parts beside the path that it was called by.
            layout[f"bin/{name}"] = f'#!/bin/sh\nexec {shlex.quote(str(seen_at / "bin" / name))} "$@"\n'
    return layout
