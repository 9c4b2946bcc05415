"""Emulated device memory, allocated in the server's process and counted against the board's limit."""

import threading
from bisect import bisect_right, insort

import numpy as np
from numpy.typing import NDArray

from upmass.core.board import MEMORY_BYTES
from upmass.emulator.engine.state import GARBAGE
from upmass.emulator.errors import OUT_OF_MEMORY, JobFault
from upmass.emulator.meter import Meter

ALIGNMENT = 256  # as the driver's


class Budget:
    """The board's memory, which all the job's processes draw on."""

    def __init__(self, meter: Meter) -> None:
        self.used = 0
        self._meter = meter
        self._lock = threading.Lock()

    def take(self, size: int) -> None:
        """Reserve `size` bytes, or release them if `size` is negative."""
        with self._lock:
            if self.used + size > MEMORY_BYTES:
                raise JobFault(
                    f"out of memory: {size:,} bytes asked for with {self.used:,} in use on the GPU, "
                    f"and the board has {MEMORY_BYTES:,} for its GPU and CPU together",
                    OUT_OF_MEMORY,
                )
            self.used += size
            self._meter.set_device_bytes(self.used)


class Memory:
    """One process's allocations. Every address that the process sends is looked up here."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._blocks: dict[int, NDArray[np.uint8]] = {}
        self._starts: list[int] = []

    def allocate(self, size: int) -> int:
        if size <= 0:
            raise JobFault(f"an allocation of {size} bytes")
        self._budget.take(size)
        try:
            padded = np.full(size + ALIGNMENT, GARBAGE, np.uint8)
        except MemoryError:
            self._budget.take(-size)
            raise
        skip = -padded.ctypes.data % ALIGNMENT
        address = padded.ctypes.data + skip
        self._blocks[address] = padded[skip : skip + size]
        insort(self._starts, address)
        return address

    def free(self, address: int) -> None:
        if address not in self._blocks:
            raise JobFault(f"a free of {address:#x}, which is not the start of an allocation")
        self._starts.remove(address)
        self._budget.take(-self._blocks.pop(address).size)

    def free_all(self) -> None:
        size = sum(block.size for block in self._blocks.values())
        self._blocks.clear()
        self._starts.clear()
        self._budget.take(-size)

    def view(self, address: int, size: int, what: str) -> NDArray[np.uint8]:
        """Return a view of `size` bytes at `address`, which must lie inside one allocation."""
        if size == 0:
            return np.empty(0, np.uint8)
        position = bisect_right(self._starts, address)
        if position and size > 0:
            start = self._starts[position - 1]
            view = self._blocks[start][address - start : address - start + size]
            if view.size == size:
                return view
        raise JobFault(
            f"{what} is out of bounds: {size:,} bytes at {address:#x} are not inside one allocation"
        )
