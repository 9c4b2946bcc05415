"""The device that all the job's processes share. It does one thing at a time, off the job's clock."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from upmass.kernels import find_source

from . import launch
from .engine.kernel import Kernel
from .memory import Budget, Memory
from .meter import Meter
from .problems import Unsupported

COMPILE_SECONDS = 300


def _give_up(name: str) -> None:
    """LLVM cannot be interrupted. The supervisor passes these last words on to the job."""
    os.write(2, f"\nafter compiling kernel {name} for {COMPILE_SECONDS} s".encode())
    os._exit(1)


class Device:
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

    def launch(
        self,
        kernel: Kernel,
        grid: Sequence[int],
        block: Sequence[int],
        shared_bytes: int,
        packed: bytes,
        memory: Memory,
        abandoned: Callable[[], bool],
        show: Callable[[str], None],
    ) -> None:
        launch.check_shape(kernel, grid, block, shared_bytes)
        launch.check_arrays(kernel, packed, memory)
        with self.working():
            self._running = kernel, time.monotonic() + self._launch_seconds, abandoned
            try:
                kernel.run(grid, block, shared_bytes, packed)
            finally:
                self._running = None
                show(kernel.printed)

    def _compile(self, ptx: bytes) -> Kernel:
        source = find_source(ptx, self._cache)
        if source is None:
            raise Unsupported(
                "PTX that upmass did not compile from a numba kernel: the stand-in runs Python source"
            )
        name = ptx.partition(b".entry")[2].partition(b"(")[0].strip().decode()
        limit = threading.Timer(COMPILE_SECONDS, _give_up, [name])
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
