"""The emulated GPU that the job's processes share. It does one thing at a time, with their clock paused."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from upmass.emulator.errors import UnsupportedFeature
from upmass.emulator.memory import MemoryBudget
from upmass.emulator.meter import Meter
from upmass.emulator.module import LoadedKernel, ModuleImage
from upmass.emulator.options import Caches, WorkLimits
from upmass.emulator.processor import Processor

COMPILE_SECONDS = 300


def _abort_compile(name: str) -> None:
    """Exit, since LLVM cannot be interrupted. The supervisor passes this message on to the job."""
    os.write(2, f"\nafter compiling kernel {name} for {COMPILE_SECONDS} s".encode())
    os._exit(1)


class EmulatedDevice:
    def __init__(self, caches: Caches, meter: Meter, limits: WorkLimits) -> None:
        self.budget = MemoryBudget(meter)
        self.limits = limits
        self._caches = caches
        self._meter = meter
        self._lock = threading.RLock()
        self._is_working = False
        self._images: dict[tuple[bytes, tuple[str, ...]], ModuleImage] = {}
        self._processor: Processor | None = None
        self._running: tuple[Processor, float, float, Callable[[], bool]] | None = None
        threading.Thread(target=self._watch, daemon=True).start()

    @contextmanager
    def working(self) -> Iterator[None]:
        """Hold the device and pause the job's clock. Raises once the window's allowance is used up."""
        with self._lock:
            if self._is_working:  # a nested call, in the thread that holds the device
                yield
                return
            if self._meter.paused_seconds > self.limits.total_seconds:
                raise UnsupportedFeature(
                    f"more than {self.limits.total_seconds:g} s of work for the emulator in one window."
                    " Rehearse with a smaller input"
                )
            self._is_working = True
            try:
                with self._meter.paused():
                    yield
            finally:
                self._is_working = False

    def load(self, ptx: bytes, lines: Sequence[str] = (), registers: Mapping[str, int] = {}) -> ModuleImage:
        with self.working():
            key = ptx, tuple(lines)
            if key not in self._images:
                self._images[key] = ModuleImage(ptx, self._caches, lines, registers)
            return self._images[key]

    def translate(self, image: ModuleImage, name: str) -> LoadedKernel:
        limit = threading.Timer(COMPILE_SECONDS, _abort_compile, [name])
        with self.working():
            limit.start()
            try:
                self._start_processor()  # kernels link to its runtime
                return image.kernel(name)
            finally:
                limit.cancel()

    @contextmanager
    def running(self, seconds: float, abandoned: Callable[[], bool]) -> Iterator[Processor]:
        """Hold the device for one run of a kernel, and stop that after `seconds` or once `abandoned()`.

        The search for races is several times slower than a plain run, so it ends when half the time is gone.
        """
        with self.working():
            processor = self._start_processor()
            processor.state["stop"] = 0
            self._running = processor, time.monotonic(), seconds, abandoned
            try:
                yield processor
            finally:
                self._running = None

    def _start_processor(self) -> Processor:
        self._processor = self._processor or Processor(
            Path(self._caches.machine_code), self.limits.history_bytes
        )
        return self._processor

    def _watch(self) -> None:
        while True:
            time.sleep(0.1)
            if running := self._running:
                processor, started, seconds, abandoned = running
                elapsed = time.monotonic() - started
                if (elapsed > seconds or abandoned()) and running is self._running:
                    processor.stop()
                elif elapsed > seconds / 2 and running is self._running:
                    processor.stop_race_search()
