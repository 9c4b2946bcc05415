"""Emulated device memory, allocated in the server's process and counted against the board's limit."""

import ctypes
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, cycle

import numpy as np
from numpy.typing import NDArray

from upmass.core.board import BOARD
from upmass.emulator.errors import OUT_OF_MEMORY, JobFault, SilentFault, UnsupportedFeature
from upmass.emulator.meter import GpuMemory, Meter
from upmass.emulator.runtime import state as s

Bytes = NDArray[np.uint8]
PAGE = 4096
# Allocations are this many regions apart, so that even a very wrong index does not reach another one.
SPACING = 64


def spread(first: int, end: int) -> Iterator[int]:
    """Yield the regions' numbers in the order of use: every SPACING-th one first, then those between."""
    return chain(*(range(first + offset, end, SPACING) for offset in range(SPACING)))


# A region is reused as late as possible, so that a freed pointer or another process's stays invalid.
_REGION_NUMBERS = cycle(spread(s.FIRST_DEVICE_REGION, s.REGIONS))


def region_of(address: int) -> int:
    return (address >> s.LARGE_SHIFT) % s.REGIONS or (address >> s.SMALL_SHIFT) % s.SMALL_REGIONS


class MemoryBudget:
    """The board's memory, which all the job's processes draw on."""

    def __init__(self, meter: Meter) -> None:
        self.used = self._mapped = self._libraries = 0
        self._meter = meter
        self._lock = threading.Lock()

    def take(self, size: int, mapped: bool) -> None:
        """Reserve `size` bytes, or release them if negative. `mapped` says that the job maps them too."""
        with self._lock:
            if self.used + size > BOARD.memory_bytes:
                raise JobFault(self._shortage(f"{size:,} bytes asked for"), OUT_OF_MEMORY)
            self._mapped += size * mapped
            self._add(size)

    def charge(self, library: str) -> None:
        """Reserve what a library takes for itself in one process."""
        size = BOARD.library_bytes[library]
        with self._lock:
            if self.used + size > BOARD.memory_bytes:
                # On board the system would kill the program, so it gets no error that it could handle.
                raise SilentFault(self._shortage(f"{library} takes {size >> 20} MiB to start"), OUT_OF_MEMORY)
            self._libraries += size
            self._add(size)

    def refund(self, library: str) -> None:
        with self._lock:
            self._libraries -= BOARD.library_bytes[library]
            self._add(-BOARD.library_bytes[library])

    def _add(self, size: int) -> None:
        self.used += size
        # The server and the job share mapped pages, so the job's own size already counts half of them.
        arrays = self.used - self._libraries - self._mapped // 2
        self._meter.set_memory(GpuMemory(arrays, self._libraries))

    def _shortage(self, wanted: str) -> str:
        return (
            f"out of memory: {wanted}, with {(self.used - self._libraries) >> 20:,} MiB in device arrays and"
            f" {self._libraries >> 20:,} MiB taken by CUDA's libraries ({BOARD.library_costs}). The board has"
            f" {BOARD.memory_bytes >> 20:,} MiB for its GPU and CPU together"
        )


@dataclass(frozen=True)
class Allocation:
    data: Bytes
    shadow: Bytes
    mapped: bool = False


class Memory:
    """One process's allocations. Every address from the process or from its kernels is looked up here.

    Attributes:
        regions: The table in which running kernels look addresses up: see runtime/state.py.
    """

    def __init__(self, budget: MemoryBudget) -> None:
        self.budget = budget
        self.regions = np.zeros(s.REGIONS, s.REGION)
        self._allocations: dict[int, Allocation] = {}
        self._origins: dict[str, int] = {}
        self._saved: dict[int, list[tuple[Bytes, Bytes]]] = {}

    def allocate(self, size: int) -> int:
        if len(self._allocations) >= s.REGIONS - s.FIRST_DEVICE_REGION:
            raise UnsupportedFeature("a million allocations at once")
        with self.reserving(size, mapped=False):
            allocation = Allocation(np.full(size, s.GARBAGE, np.uint8), np.full(size, s.UNWRITTEN, np.uint8))
        return self.adopt(next(each for each in _REGION_NUMBERS if each not in self._allocations), allocation)

    @contextmanager
    def reserving(self, size: int, mapped: bool) -> Iterator[None]:
        """Take an allocation's bytes from the budget, and give them back if it cannot be made."""
        if size <= 0:
            raise JobFault(f"an allocation of {size} bytes. The size must be positive")
        self.budget.take(size, mapped)
        try:
            yield
        except (MemoryError, OSError):
            self.budget.take(-size, mapped)
            raise

    def adopt(self, number: int, allocation: Allocation) -> int:
        """Put an allocation in a region, and return its address."""
        self._allocations[number] = allocation
        data, shadow = allocation.data, allocation.shadow
        self.set_region(number, data.ctypes.data, shadow.ctypes.data, data.size)
        return s.region_start(number)

    def set_region(self, number: int, data: int, shadow: int, size: int, writable: bool = True) -> None:
        start = s.region_start(number)
        self.regions[number] = start, size, start, size * writable, data - start, shadow - start, 0, 0

    def free(self, address: int) -> None:
        number = region_of(address)
        if number not in self._allocations or address != s.region_start(number):
            raise JobFault(
                f"a free of {address:#x}, which is not the start of an allocation. Free each pointer once"
            )
        self.set_region(number, 0, 0, 0)
        allocation = self._allocations.pop(number)
        self.budget.take(-allocation.data.size, allocation.mapped)

    def free_all(self) -> None:
        for number in list(self._allocations):
            self.free(s.region_start(number))

    def view(self, address: int, size: int, what: str) -> Allocation:
        """Return views of `size` bytes at `address`, which must lie inside one allocation."""
        if size == 0:
            return Allocation(np.empty(0, np.uint8), np.empty(0, np.uint8))
        whole, offset = (
            self._allocations.get(region_of(address)),
            address - s.region_start(region_of(address)),
        )
        if not whole or not 0 <= offset < offset + size <= whole.data.size:
            raise JobFault(
                f"{what} is out of bounds: {size:,} bytes at {address:#x} are not inside one allocation"
            )
        return Allocation(whole.data[offset : offset + size], whole.shadow[offset : offset + size])

    def bytes_from(self, address: int) -> int:
        """How many bytes a running kernel may read from this address on, in any kind of memory."""
        start, size, *_ = self.regions[region_of(address)].item()
        return int(start + size - address) if start <= address < start + size else 0

    def peek(self, address: int, size: int, plane: str = "data") -> bytes:
        """Read as a running kernel would, but stop at the end of the region."""
        size = min(size, self.bytes_from(address))
        return ctypes.string_at(int(self.regions[region_of(address)][plane]) + address, size) if size else b""

    def new_origin(self, description: str) -> int:
        """Return the number by which shadows refer to this read of unwritten memory."""
        if len(self._origins) >= s.UNWRITTEN - 2 and description not in self._origins:
            description = "a kernel read memory that nothing wrote"
        return self._origins.setdefault(description, len(self._origins) + 1)

    def describe_origin(self, number: int) -> str:
        return next(
            (text for text, each in self._origins.items() if each == number), "memory was read unwritten"
        )

    def origin_in(self, shadow: Bytes) -> int:
        """The origin of a byte here that was computed from unwritten memory, or 0 if there is none."""
        if not self._origins or not shadow.size:
            return 0
        # Adding one wraps UNWRITTEN round to 0.
        return max(int((shadow + np.uint8(1)).max()) - 1, 0)

    def origin_of_inputs(self, reader: str, *shadows: Bytes) -> int:
        """The origin of what a library computes from these inputs, or 0 if they are all written."""
        undefined = [shadow for shadow in shadows if np.count_nonzero(shadow)]
        if not undefined:
            return 0
        return max(map(self.origin_in, undefined)) or self.new_origin(
            f"{reader} read memory that nothing wrote"
        )

    @contextmanager
    def read_only(self, addresses: Iterable[int], written: Iterable[int] | None) -> Iterator[None]:
        """Skip the race search in the allocations at `addresses` that the kernel only reads.

        `written` has the addresses that it may write. If that is None, they are unknown, and nothing is
        skipped.
        """
        numbers = (
            [] if written is None else list(set(map(region_of, addresses)) - set(map(region_of, written)))
        )
        self.regions["read_only_size"][numbers] = self.regions["size"][numbers]
        try:
            yield
        finally:
            self.regions["read_only_size"][numbers] = 0

    @contextmanager
    def scratch_writes(self, addresses: Iterable[int]) -> Iterator[None]:
        """Undo, at the end, what a kernel writes to these addresses' allocations.

        They start read-only, and `make_writable` saves as much of each as the kernel turns out to write.
        """
        self._saved = {number: [] for number in map(region_of, addresses) if number in self._allocations}
        for number in self._saved:
            self.regions[number]["write_size"] = 0
        try:
            yield
        finally:
            for number, pieces in self._saved.items():
                for piece, before in pieces:
                    piece[:] = before
                region = self.regions[number]
                region["write_start"], region["write_size"] = region["start"], region["size"]
            self._saved = {}

    def make_writable(self, address: int, size: int) -> bool:
        number = region_of(address)
        if number not in self._saved or self.bytes_from(address) < size or address % size:
            return False
        data, region, start = self._allocations[number].data, self.regions[number], s.region_start(number)
        page, span = (address - start) // PAGE * PAGE, int(region["write_size"])
        low = int(region["write_start"]) - start if span else page
        high = low + span
        # The saved range at least doubles each time, so that a launch calls this only a few times.
        new_low = max(0, min(page, (low - span) // PAGE * PAGE)) if page < low else low
        new_high = min(data.size, max(page + PAGE, high + span)) if address - start + size > high else high
        self._saved[number] += [(piece, piece.copy()) for piece in (data[new_low:low], data[high:new_high])]
        region["write_start"], region["write_size"] = start + new_low, new_high - new_low
        return True
