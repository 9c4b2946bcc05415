"""The emulated GPU that the job's processes share. It does one thing at a time, with their clock paused."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from upmass.emulator.engine.kernel import Kernel
from upmass.emulator.errors import Unsupported
from upmass.emulator.memory import Budget
from upmass.emulator.meter import Meter
from upmass.kernels import find_source

COMPILE_SECONDS = 300


def _abort_compile(name: str) -> None:
    """Exit, since LLVM cannot be interrupted. The supervisor passes this message on to the job."""
    os.write(2, f"\nafter compiling kernel {name} for {COMPILE_SECONDS} s".encode())
    os._exit(1)


class EmulatedDevice:
    def __init__(self, cache: Path, meter: Meter, launch_seconds: float, total_seconds: float) -> None:
        self.budget = Budget(meter)
        self._cache = cache
        self._meter = meter
        self._launch_seconds = launch_seconds
        self._total_seconds = total_seconds
        self._lock = threading.Lock()
        self._loaded: dict[bytes, Kernel] = {}
        self._running: tuple[Kernel, float, Callable[[], bool]] | None = None
        threading.Thread(target=self._watch, daemon=True).start()

    @contextmanager
    def working(self) -> Iterator[None]:
        """Hold the device and pause the job's clock. Raises Unsupported once the time allowed is used up."""
        with self._lock:
            if self._meter.paused_seconds > self._total_seconds:
                raise Unsupported(
                    f"more than {self._total_seconds:g} s of work for the CPU stand-in in one window"
                )
            with self._meter.paused():
                yield

    def load(self, ptx: bytes) -> Kernel:
        with self.working():
            if ptx not in self._loaded:
                self._loaded[ptx] = self._compile(ptx)
            return self._loaded[ptx]

    @contextmanager
    def running(self, kernel: Kernel, abandoned: Callable[[], bool]) -> Iterator[None]:
        """Hold the device for one launch, and stop the kernel at the time limit or once `abandoned()`."""
        with self.working():
            self._running = kernel, time.monotonic() + self._launch_seconds, abandoned
            try:
                yield
            finally:
                self._running = None

    def _compile(self, ptx: bytes) -> Kernel:
        source = find_source(ptx, self._cache)
        if source is None:
            raise Unsupported(
                "PTX that upmass did not compile from a numba kernel: the stand-in runs Python source"
            )
        name = ptx.partition(b".entry")[2].partition(b"(")[0].strip().decode()
        limit = threading.Timer(COMPILE_SECONDS, _abort_compile, [name])
        limit.start()
        try:
            return Kernel(name, source, ptx, self._cache)
        except Unsupported as feature:
            raise Unsupported(f"kernel {name} uses {feature}") from None
        except Exception as error:
            raise Unsupported(
                f"kernel {name} does not compile for the CPU: {str(error).strip()[:600]}"
            ) from None
        finally:
            limit.cancel()

    def _watch(self) -> None:
        while True:
            time.sleep(0.1)
            if running := self._running:
                kernel, deadline, abandoned = running
                if (time.monotonic() > deadline or abandoned()) and running is self._running:
                    kernel.stop(f"a launch that takes the CPU stand-in more than {self._launch_seconds:g} s")
