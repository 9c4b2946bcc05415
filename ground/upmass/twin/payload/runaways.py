"""Notices a window that is filling this machine's disk, or starting processes without end.

Each test first looks at a figure for the whole machine, which is quick, and measures the window only if that
has grown by enough.
"""

import os
import shutil
from contextlib import suppress
from pathlib import Path

import psutil

from upmass.core.conditions import Overrun
from upmass.core.errors import DiskError
from upmass.twin.payload.limits import WindowLimits
from upmass.twin.payload.processes import PidNamespace, ProcessTree

# Even an empty file uses up some of a disk.
_LEAST_FILE_BYTES = 4096


class RunawayDetector:
    """Watches one window. `folders` are the ones that it can write to."""

    def __init__(self, folders: list[Path], limits: WindowLimits) -> None:
        self._limits = limits
        self._folders = folders
        self._room = min(
            self._limits.disk_bytes, *(shutil.disk_usage(folder).free // 2 for folder in folders)
        )
        self._bytes_before = self._own_bytes([])
        self._next_measurement = [_used(folder) + self._room for folder in folders]
        self._tasks_before = _machine_tasks()

    def find(self, tree: PidNamespace | ProcessTree, members: list[psutil.Process]) -> Overrun | None:
        most = self._limits.tasks
        if _machine_tasks() - self._tasks_before > most and tree.count_tasks() > most:
            message = f"The window started over {most:,} processes and threads, and was stopped."
            return Overrun(
                "processes", message, "Look for a loop or a recursion that starts them without end."
            )
        if tree.shared_memory_bytes() > self._limits.memory_bytes:
            message = "The window put more in /dev/shm than the board has memory, and was stopped."
            return Overrun("memory", message, "Write large files under $TMPDIR.")
        if any(
            _used(folder) > mark for folder, mark in zip(self._folders, self._next_measurement, strict=True)
        ):
            left = self._room - (self._own_bytes(members) - self._bytes_before)
            if left <= 0 and self._room < self._limits.disk_bytes:
                # The limit came from this machine's free space, so this is the machine's error rather than a
                # failure of the job.
                raise DiskError(
                    f"The disk of {self._folders[0]} is too full: the window wrote over"
                    f" {self._room / 1e6:,.0f} MB, which is half of its free space, and was stopped.",
                    "Look for a loop that writes without end, or set TMPDIR to a folder with more room.",
                )
            if left <= 0:
                message = f"The window wrote over {self._room / 1e9:.3g} GB to the disk, and was stopped."
                return Overrun("disk_full", message, "Look for a loop that writes without end.")
            self._next_measurement = [_used(folder) + max(left, self._room // 16) for folder in self._folders]
        return None

    def _own_bytes(self, members: list[psutil.Process]) -> int:
        sizes = {}
        for top, folders, files in (entry for folder in self._folders for entry in os.walk(folder)):
            for name in folders + files:
                with suppress(OSError):
                    found = os.lstat(os.path.join(top, name))
                    sizes[found.st_dev, found.st_ino] = found.st_blocks * 512
        # A deleted or unnamed file still takes space while it is open, so count those too.
        for descriptor in (each for member in members for each in Path(f"/proc/{member.pid}/fd").glob("*")):
            with suppress(OSError):
                if not (found := descriptor.stat()).st_nlink:
                    sizes[found.st_dev, found.st_ino] = found.st_blocks * 512
        return sum(max(size, _LEAST_FILE_BYTES) for size in sizes.values())


def _used(folder: Path) -> int:
    disk = os.statvfs(folder)
    return (disk.f_blocks - disk.f_bfree) * disk.f_frsize + (disk.f_files - disk.f_ffree) * _LEAST_FILE_BYTES


def _machine_tasks() -> int:
    if not psutil.LINUX:
        return len(psutil.pids())
    return int(Path("/proc/loadavg").read_text().split()[3].partition("/")[2])
