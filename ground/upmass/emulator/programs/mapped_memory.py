"""Pinned and managed memory, which a program maps at the same address that its kernels use."""

import ctypes
import fcntl
import mmap
import os
from itertools import cycle

import numpy as np

from upmass.emulator.errors import SilentFault, UnsupportedFeature
from upmass.emulator.memory import Allocation, Memory, region_of, spread
from upmass.emulator.programs.padding import UNTOUCHED, origin_apart_from_padding
from upmass.emulator.runtime import state as s

# These regions lie below the addresses at which Linux puts a program, its heap and its libraries.
_NUMBERS = list(spread(s.SMALL_REGIONS, 0x5000_0000_0000 >> s.LARGE_SHIFT))
# Looking for the host's writes reads a whole allocation. After this many scans, all of it counts as written.
_MOST_SCANS = 8

# These are Linux's constants. conda-forge's Python defines neither them nor `os.memfd_create`.
_MFD_ALLOW_SEALING, _F_ADD_SEALS, _F_SEAL_SHRINK, _F_SEAL_GROW = 2, 1033, 2, 4


def _sealed_file(size: int) -> int:
    """The descriptor of a file in memory, whose size the program cannot change."""
    file: int = ctypes.CDLL(None, use_errno=True).memfd_create(b"mapped", _MFD_ALLOW_SEALING)
    if file < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    os.ftruncate(file, size)
    fcntl.fcntl(file, _F_ADD_SEALS, _F_SEAL_SHRINK | _F_SEAL_GROW)
    return file


class MappedMemory:
    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._numbers = cycle(_NUMBERS)
        self._allocations: dict[int, Allocation] = {}
        self._scans_left: dict[int, int] = {}

    def allocate(self, size: int) -> tuple[int, int]:
        """Return the address, and a file descriptor for the program to map there. The caller closes it."""
        if len(self._allocations) == len(_NUMBERS):
            raise UnsupportedFeature(
                f"over {len(_NUMBERS):,} allocations of pinned or managed memory at once"
            )
        number = next(number for number in self._numbers if number not in self._allocations)
        with self._memory.reserving(size, mapped=True):
            file = _sealed_file(-(-size // 4) * 4)
            words = np.frombuffer(mmap.mmap(file, 0), np.uint32)
            words[:] = UNTOUCHED
            allocation = Allocation(words.view(np.uint8)[:size], np.full(size, s.UNWRITTEN, np.uint8), True)
        self._allocations[number], self._scans_left[number] = allocation, _MOST_SCANS
        return self._memory.adopt(number, allocation), file

    def forget(self, address: int) -> None:
        self._allocations.pop(region_of(address), None)
        self._scans_left.pop(region_of(address), None)

    def detect_host_writes(self, address: int | None = None) -> None:
        """Mark what the host has written, in the allocation at this address or else in all of them."""
        numbers = set(self._scans_left) if address is None else self._scans_left.keys() & {region_of(address)}
        for number in numbers:
            allocation = self._allocations[number]
            self._scans_left[number] -= 1
            whole = allocation.data.size // 4 * 4
            untouched = allocation.data[:whole].view(np.uint32) == UNTOUCHED
            written = allocation.shadow == s.UNWRITTEN
            if self._scans_left[number] and untouched.any():
                written[:whole] &= ~untouched.repeat(4)
            else:
                del self._scans_left[number]
            allocation.shadow[written] = s.WRITTEN

    def check_results(self) -> None:
        """The host may now read this memory, so none of it may have been computed from unwritten memory."""
        for allocation in self._allocations.values():
            if origin := origin_apart_from_padding(self._memory, allocation):
                allocation.shadow[:] = s.WRITTEN
                read = self._memory.describe_origin(origin)
                raise SilentFault(f"{read}, and a result in pinned or managed memory depends on that")
