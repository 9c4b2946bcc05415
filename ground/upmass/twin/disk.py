"""A payload's disk, as the satellite's bus reads and writes it between windows.

A job can leave symbolic links anywhere. This code runs outside the sandbox, so it follows none that leads off
the disk.
"""

import os
import shutil
from pathlib import Path

from upmass.core.board import BOARD
from upmass.core.disk import require_room
from upmass.core.user_files import aside_name
from upmass.twin.payload.layout import WRITABLE

SYSTEM_FOLDERS = frozenset([*BOARD.read_only_folders, "/dev", "/sys"])


class PayloadDisk:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        for name in WRITABLE:
            (self.root / name).mkdir(parents=True, exist_ok=True)

    def read(self, path: str) -> tuple[bytes, bool]:
        """Return a regular file's content, and whether it is executable."""
        file = self._locate(path)
        if not file.is_file():
            raise FileNotFoundError(2, "no such file")
        return file.read_bytes(), bool(file.stat().st_mode & 0o100)

    def write(self, path: str, data: bytes, executable: bool) -> None:
        """Write an uploaded file, and create its parent folders."""
        self._writable(path).parent.mkdir(parents=True, exist_ok=True)
        self.copy_in(path, data, executable)

    def copy_in(self, path: str, data: bytes, executable: bool) -> None:
        """Write a file that is copied from another payload.

        Missing folders are not created, since Spire does not promise that they are.
        """
        file = self._writable(path)
        file.unlink(missing_ok=True)
        file.write_bytes(data)
        file.chmod(0o755 if executable else 0o644)

    def fill_inbox(self, source: Path) -> None:
        if source.is_dir():
            # copytree would report a full disk as text, among the files that it could not read.
            require_room(self.root, sum(file.stat().st_size for file in source.rglob("*") if file.is_file()))
            shutil.copytree(source, self.root / "inbox", dirs_exist_ok=True)
        else:
            shutil.copyfile(source, self.root / "inbox" / source.name)

    def read_outbox(self) -> tuple[dict[str, bytes], list[str]]:
        """Return the outbox's regular files, and the names of its other entries."""
        outbox = self.root / "outbox"
        files: dict[str, bytes] = {}
        others: list[str] = []
        if outbox.is_symlink() or not outbox.is_dir():
            return files, others
        outbox.chmod(0o755)
        for entry in sorted(outbox.iterdir()):
            name = os.fsencode(entry.name).decode(errors="replace")
            if entry.is_file() and not entry.is_symlink():
                entry.chmod(0o644)
                files[name] = entry.read_bytes()
            else:
                others.append(name)
        return files, others

    def back_up_inbox_and_outbox(self) -> list[str]:
        """Back up any files in /inbox and /outbox, which the window will delete. Return a note for each."""
        notes = []
        for box in (self.root / "inbox", self.root / "outbox"):
            if box.is_dir() and not box.is_symlink() and any(box.iterdir()):
                kept = shutil.copytree(box, aside_name(Path(f"{self.root}-{box.name}")), symlinks=True)
                notes.append(f"{box} is emptied after each window, so its files were copied to {kept}.")
        return notes

    def empty_inbox_and_outbox(self) -> None:
        for name in ("inbox", "outbox"):
            _remove(self.root / name)
            (self.root / name).mkdir()

    def _writable(self, path: str) -> Path:
        file = self._locate(path)
        if f"/{file.relative_to(self.root).parts[0]}" in SYSTEM_FOLDERS:
            raise PermissionError(13, "system folders are read-only")
        return file

    def _locate(self, path: str) -> Path:
        file = Path(os.path.realpath(self.root / path.lstrip("/")))
        if self.root not in file.parents:
            raise PermissionError(13, "the path leads off the payload's disk")
        return file


def _remove(path: Path) -> None:
    """Delete a file or a tree. Unlike shutil.rmtree, this also works if a job made folders read-only."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    path.chmod(0o700)
    for entry in path.iterdir():
        _remove(entry)
    path.rmdir()
