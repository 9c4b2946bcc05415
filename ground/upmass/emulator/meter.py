"""The job's clock and the device memory in use, kept in files so that other processes can read them live.

The clock is one float64, so that it changes atomically. A value of 0 or more is how far the job's clock is
behind time.monotonic(). A negative value means that the clock is paused, at minus that value.
client/hook.py reads it too.
"""

import os
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

CLOCK_AT, MEMORY_AT, EXIT_REASON_AT = 0, 8, 24


class GpuMemory(NamedTuple):
    """The bytes that the job's processes hold for the GPU."""

    arrays: int = 0
    libraries: int = 0
    """The memory that CUDA, cuBLAS and cuDNN take for their own use."""


class Meter:
    """Writes to both file descriptors, but reads only `private`, because the job can alter `public`."""

    def __init__(self, private: int, public: int) -> None:
        self.files = private, public

    def reset(self) -> None:
        self._write(CLOCK_AT, bytes(EXIT_REASON_AT))

    @property
    def paused_seconds(self) -> float:
        clock = self._clock()
        return clock if clock >= 0 else time.monotonic() + clock

    @property
    def memory(self) -> GpuMemory:
        return GpuMemory(*struct.unpack("2Q", os.pread(self.files[0], 16, MEMORY_AT)))

    def set_memory(self, held: GpuMemory) -> None:
        self._write(MEMORY_AT, struct.pack("2Q", *held))

    def resume(self) -> None:
        self._write(CLOCK_AT, struct.pack("d", self.paused_seconds))

    @contextmanager
    def paused(self) -> Iterator[None]:
        if (behind := self._clock()) >= 0:
            self._write(CLOCK_AT, struct.pack("d", behind - time.monotonic()))
        try:
            yield
        finally:
            self.resume()

    def set_exit_reason(self, text: str) -> None:
        """Record how the server ended, for its clients to report."""
        self._write(EXIT_REASON_AT, text.encode() + b"\n")

    def _clock(self) -> float:
        return float(struct.unpack("d", os.pread(self.files[0], 8, CLOCK_AT))[0])

    def _write(self, offset: int, data: bytes) -> None:
        for file in self.files:
            os.pwrite(file, data, offset)
