"""Runs one launch of a translated kernel: it sets up the records and buffers, and calls the runtime."""

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from upmass.core.board import BOARD
from upmass.emulator.layout import round_up
from upmass.emulator.memory import Bytes, Memory
from upmass.emulator.native import NativeCode
from upmass.emulator.runtime import state as s
from upmass.emulator.translated import TranslatedKernel

EventHandler = Callable[[int, int, int, int], int]
_CALLBACK = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 5)
_COUNTERS = ("instructions", "warp_instructions", "longest_thread", "float64_instructions", "global_bytes")
# If a launch's race search used more memory than this, that memory is freed rather than kept for reuse.
_KEPT_POOL_BYTES = 64 * 2**20


@dataclass(frozen=True)
class LaunchRequest:
    """What the job asked for. `shared_bytes` is the dynamic shared memory, and `packed` the parameters."""

    grid: Sequence[int]
    block: Sequence[int]
    shared_bytes: int
    packed: bytes


@dataclass(frozen=True)
class ArrayArgument:
    """An array passed to a launch. A plain pointer has no shape, and extends to its allocation's end."""

    argument: int
    address: int
    size: int
    shape: tuple[int, ...] = ()


def _build_runtime() -> tuple[Any, dict[str, Any]]:
    from upmass.emulator.runtime.entries import runtime_module

    return runtime_module(), {}


class Processor:
    """Runs one launch at a time.

    Attributes:
        state: The launch's record, which also holds the counts of the work that it did.
        threads: The records of the running block's threads.
    """

    def __init__(self, cache: Path, history_bytes: int) -> None:
        exported = ["upmass_run_grid", "upmass_load", "upmass_store", "upmass_fence"]
        self._runtime = NativeCode(cache, b"runtime", exported, _build_runtime)
        self._runtime.share()
        self._run_grid = ctypes.CFUNCTYPE(None, ctypes.c_int64)(self._runtime.addresses["upmass_run_grid"])
        self._buffers: dict[str, Bytes] = {}
        self._record = np.zeros(1, s.LAUNCH)
        self.state: Any = self._record[0]
        self.threads: NDArray[Any] = np.zeros(s.MAX_THREADS, s.THREAD)
        self.threads["number"] = numbers = np.arange(s.MAX_THREADS)
        self.threads["synchronised"] = (
            self._buffer("synchronised", 8 * s.WARP * s.MAX_THREADS) + 8 * s.WARP * numbers
        )
        self.state["threads"] = self.threads.ctypes.data
        for name, size in {
            "scratch": 2 * s.SCRATCH_MASK,
            "shared": 2 * BOARD.max_shared_bytes,
            "shared_shadow": 2 * BOARD.max_shared_bytes,
            "no_pages": 8 * s.CELL_SLOTS,
            "pool": history_bytes,
        }.items():
            self.state[name] = self._buffer(name, size)
        self.state["pool_size"] = history_bytes

    @property
    def running(self) -> Any:
        """The record of the thread that is running, or that ran last."""
        return self.threads[max(self.state["running"] - self.state["threads"], 0) // s.THREAD.itemsize]

    def stop(self) -> None:
        """End the launch soon. Any thread may call this."""
        self.state["stop"] = 1

    def stop_race_search(self) -> None:
        """Run the rest of the launch without the race detector. Any thread may call this."""
        self.state["detects_races"] = 0

    def run(
        self,
        program: TranslatedKernel,
        variables: Sequence[int],
        launch: LaunchRequest,
        memory: Memory,
        on_event: EventHandler,
    ) -> None:
        """Run a launch with the options in `state`. `variables` has the layout's variables' addresses."""
        state, layout = self.state, program.layout
        for axis, blocks, threads in zip("xyz", launch.grid, launch.block, strict=True):
            state[f"nctaid_{axis}"], state[f"ntid_{axis}"] = blocks, threads
        for name in (*_COUNTERS, "running", "cells_visited", "pool_used"):
            state[name] = 0
        for space, size in layout.cell_bytes.items():
            state[f"{space}_cell_shift"] = size.bit_length() - 1
        state["thread_count"], state["threads_wait"] = prod(launch.block), layout.threads_wait
        state["updates_shadows"] = not program.is_checked_build

        # Machine code uses these by address, so they must stay referenced until the launch has ended.
        parameters = np.frombuffer(launch.packed + bytes(len(launch.packed) + 1), np.uint8)
        table, origins = np.array(variables, np.int64), np.zeros(len(program.instructions), np.int64)
        callback = _CALLBACK(on_event)
        state["parameters"] = start = parameters.ctypes.data
        state["variables"], state["origins"] = table.ctypes.data, origins.ctypes.data
        state["run_thread"], state["on_event"] = program.address, ctypes.cast(callback, ctypes.c_void_p).value
        state["regions"] = memory.regions.ctypes.data
        memory.regions[: s.SMALL_REGIONS] = 0
        memory.set_region(
            s.PARAMETER_REGION, start, start + len(launch.packed), len(launch.packed), writable=False
        )
        self._lay_out_shared_memory(program, launch.shared_bytes, memory)
        self._lay_out_stacks(program, prod(launch.block), memory)
        self._run_grid(self._record.ctypes.data)
        if state["pool_used"] > _KEPT_POOL_BYTES:
            del self._buffers["pool"]
            state["pool"] = self._buffer("pool", int(state["pool_size"]))

    def _lay_out_shared_memory(self, program: TranslatedKernel, dynamic_bytes: int, memory: Memory) -> None:
        sizes = {region: variable.size for variable, region in program.layout.shared.items()}
        sizes[s.DYNAMIC_SHARED_REGION] = self.state["dynamic_smem_size"] = dynamic_bytes
        data, shadow, end = int(self.state["shared"]), int(self.state["shared_shadow"]), 0
        for region, size in sizes.items():
            memory.set_region(region, data + end, shadow + end, size)
            end += size
        self.state["shared_bytes"] = end

    def _lay_out_stacks(self, program: TranslatedKernel, count: int, memory: Memory) -> None:
        layout = program.layout
        # Threads that never wait run one after another, and so can all use the same memory.
        owners = np.arange(count) * layout.threads_wait
        local = sum(round_up(frame.size, 16) for frame in layout.frames.values())
        for field, size in (("stack", layout.stack_bytes), ("local", local), ("local_shadow", local)):
            each = size * (layout.max_calls + 1 if layout.is_recursive else 1)
            self.threads[field][:count] = self._buffer(field, each * (int(owners[-1]) + 1)) + each * owners
        self.threads["local_size"] = 0
        memory.set_region(s.LOCAL_REGION, 0, 0, 0)

    def _buffer(self, name: str, size: int) -> int:
        """The address of a buffer of at least this size, which later launches reuse.

        The system backs it with memory only where it is used.
        """
        if name not in self._buffers or self._buffers[name].size < size:
            self._buffers[name] = np.zeros(size, np.uint8)
        return int(self._buffers[name].ctypes.data)
