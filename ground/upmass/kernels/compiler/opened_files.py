"""Finds the job's files that a library opens from C, as OpenCV does, which raises no audit event."""

import ctypes
import os
import re
import struct
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

_IN_OPEN, _IN_QUEUE_OVERFLOW, _IN_IS_FOLDER = 0x20, 0x4000, 0x40000000
_EVENT = struct.Struct("iIII")


class OpenedFiles:
    """Watches with Linux's inotify, which works on any disk.

    Args:
        places: Each folder whose files are watched, and each file that is watched alone.
    """

    def __init__(self, places: list[Path]) -> None:
        self._places = places
        self._watches: dict[int, Path] = {}
        self._descriptor = -1
        if sys.platform == "linux":
            libc = ctypes.CDLL(None)
            self._descriptor = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
            for place in places:
                self._watches[libc.inotify_add_watch(self._descriptor, bytes(place), _IN_OPEN)] = place

    def found(self, texts: Iterable[str]) -> set[Path]:
        """Return the files that were opened.

        On another system, or past Linux's limits, that is not known. Any file then counts whose name or
        ending closes a string in `texts`, so that kernels are compiled too often rather than too seldom.
        """
        if (opened := self._reported()) is not None:
            return opened
        endings = {each.lower() for text in texts for each in re.findall(r"""(\.?\w+)["']""", text)}
        files = (file for place in self._places for file in (place.iterdir() if place.is_dir() else [place]))
        return {file for file in files if (file.suffix or file.name).lower() in endings and file.is_file()}

    def _reported(self) -> set[Path] | None:
        if self._descriptor < 0 or -1 in self._watches:
            return None
        events, opened = b"", set()
        with suppress(BlockingIOError):
            while True:
                events += os.read(self._descriptor, 1 << 20)
        start = 0
        while start < len(events):
            watch, kind, _, length = _EVENT.unpack_from(events, start)
            start += _EVENT.size + length
            if kind & _IN_QUEUE_OVERFLOW:
                return None
            if kind & _IN_OPEN and not kind & _IN_IS_FOLDER:
                opened.add(self._watches[watch] / os.fsdecode(events[start - length : start].rstrip(b"\0")))
        return opened
