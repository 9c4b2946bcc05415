"""The emulated GPU that the job's processes share. It does one thing at a time, with their clock paused."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from upmass.emulator.errors import Unsupported
from upmass.emulator.memory import Budget
from upmass.emulator.meter import Meter
from upmass.emulator.module import Image, Kernel
from upmass.emulator.processor import Processor

COMPILE_SECONDS = 300


def _abort_compile(name: str) -> None:
    """Exit, since LLVM cannot be interrupted. The supervisor passes this message on to the job."""
    os.write(2, f"\nafter compiling kernel {name} for {COMPILE_SECONDS} s".encode())
    os._exit(1)


class EmulatedDevice:
    def __init__(self, cache: Path, meter: Meter, launch_seconds: float, total_seconds: float) -> None:
        self.budget = Budget(meter)
        self.too_long = f"a launch that takes the emulator more than {launch_seconds:g} s"
        self._cache = cache
        self._meter = meter
        self._launch_seconds = launch_seconds
        self._total_seconds = total_seconds
        self._lock = threading.RLock()
        self._is_working = False
        self._images: dict[tuple[bytes, tuple[str, ...]], Image] = {}
        self._processor: Processor | None = None
        self._running: tuple[Processor, float, Callable[[], bool]] | None = None
        threading.Thread(target=self._watch, daemon=True).start()

    @contextmanager
    def working(self) -> Iterator[None]:
        """Hold the device and pause the job's clock. Raises Unsupported once the time allowed is used up."""
        with self._lock:
            if self._is_working:  # this thread holds it already
                yield
                return
            if self._meter.paused_seconds > self._total_seconds:
                raise Unsupported(
                    f"more than {self._total_seconds:g} s of work for the emulator in one window"
                )
            self._is_working = True
            try:
                with self._meter.paused():
                    yield
            finally:
                self._is_working = False

    def load(self, ptx: bytes, lines: Sequence[str] = (), registers: Mapping[str, int] = {}) -> Image:
        with self.working():
            key = ptx, tuple(lines)
            if key not in self._images:
                self._images[key] = Image(ptx, self._cache, lines, registers)
            return self._images[key]

    def translate(self, image: Image, name: str) -> Kernel:
        limit = threading.Timer(COMPILE_SECONDS, _abort_compile, [name])
        with self.working():
            limit.start()
            try:
                self._start_processor()  # kernels link to its runtime
                return image.kernel(name)
            finally:
                limit.cancel()

    @contextmanager
    def running(self, abandoned: Callable[[], bool]) -> Iterator[Processor]:
        """Hold the device for one launch, and stop the kernel at the time limit or once `abandoned()`."""
        with self.working():
            processor = self._start_processor()
            processor.state["stop"] = 0
            self._running = processor, time.monotonic() + self._launch_seconds, abandoned
            try:
                yield processor
            finally:
                self._running = None

    def _start_processor(self) -> Processor:
        self._processor = self._processor or Processor(self._cache)
        return self._processor

    def _watch(self) -> None:
        while True:
            time.sleep(0.1)
            if running := self._running:
                processor, deadline, abandoned = running
                if (time.monotonic() > deadline or abandoned()) and running is self._running:
                    processor.stop()
