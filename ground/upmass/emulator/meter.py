"""The job's clock and the device memory in use, kept in files so that other processes read them live.

The clock is one float64, so that it changes all at once. From 0 up, it is how far the job's clock is
behind time.monotonic(). Below 0, the clock stands still at minus that. client/stand_in.py reads it too.
"""

import os
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager

CLOCK_AT, DEVICE_BYTES_AT, LAST_WORDS_AT = 0, 8, 16


class Meter:
    """Writes both open files, and reads only `private`: the job can write to `public`."""

    def __init__(self, private: int, public: int) -> None:
        self.files = private, public

    def reset(self) -> None:
        self._write(CLOCK_AT, bytes(LAST_WORDS_AT))

    @property
    def paused_seconds(self) -> float:
        clock = self._clock()
        return clock if clock >= 0 else time.monotonic() + clock

    @property
    def device_bytes(self) -> int:
        return int.from_bytes(os.pread(self.files[0], 8, DEVICE_BYTES_AT), "little")

    def set_device_bytes(self, count: int) -> None:
        self._write(DEVICE_BYTES_AT, count.to_bytes(8, "little"))

    def pause(self) -> None:
        if (behind := self._clock()) >= 0:
            self._write(CLOCK_AT, struct.pack("d", behind - time.monotonic()))

    def resume(self) -> None:
        self._write(CLOCK_AT, struct.pack("d", self.paused_seconds))

    @contextmanager
    def paused(self) -> Iterator[None]:
        self.pause()
        try:
            yield
        finally:
            self.resume()

    def leave_last_words(self, text: str) -> None:
        """Tell the clients of a server that has died how it died."""
        self._write(LAST_WORDS_AT, text.encode() + b"\n")

    def _clock(self) -> float:
        return float(struct.unpack("d", os.pread(self.files[0], 8, CLOCK_AT))[0])

    def _write(self, offset: int, data: bytes) -> None:
        for file in self.files:
            os.pwrite(file, data, offset)
