"""Enforces the board's memory limit and the window's length on a running window."""

import math
import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import psutil

from upmass.core.board import BOARD
from upmass.core.conditions import Overrun
from upmass.emulator import Emulator, GpuMemory
from upmass.twin.payload.limits import WindowLimits
from upmass.twin.payload.processes import PidNamespace, ProcessTree, kill
from upmass.twin.payload.runaways import RunawayDetector

SAMPLE_SECONDS = 0.025
# Listing processes costs far more than reading their sizes, so it is done less often. A new process cannot
# fill the memory within this time.
LISTING_SECONDS = 0.2
TAIL_BYTES = 1000


class WindowMonitor:
    """Watches a window's processes. `report` is called with a sentence for each kill or failure.

    Attributes:
        overruns: The limits for which processes were killed.
        memory_warning: A sentence if the window fitted, but left the system too little.
    """

    def __init__(
        self,
        tree: PidNamespace | ProcessTree,
        emulator: Emulator | None,
        runaways: RunawayDetector,
        limits: WindowLimits,
        report: Callable[[str], None],
    ) -> None:
        self._tree = tree
        self._emulator = emulator
        self._runaways = runaways
        self._limits = limits
        self._report = report
        self._ran_away = False
        self._tail = b""
        self._freed = GpuMemory()
        self._peak_bytes = 0
        self._gpu_at_peak = GpuMemory()
        self.overruns: list[Overrun] = []
        self.memory_warning: str | None = None

    def watch(self, seconds: float, power_cut: float | None) -> None:
        """Wait until the command has ended or been killed, and no process of the window is left."""
        limit = min(seconds, math.inf if power_cut is None else power_cut)
        reader = threading.Thread(target=self._keep_tail, daemon=True)
        try:
            reader.start()
            ended = self._ends_within(limit)
        finally:
            self._tree.end()
        status = self._tree.process.wait()
        reader.join(1)
        if self._peak_bytes > self._limits.safe_memory_bytes and not self.overruns:
            self.memory_warning = (
                f"The window held {self._peak_bytes >> 20:,} MiB or more.{_gpu_share(self._gpu_at_peak)}"
                f" The board has {self._limits.memory_bytes >> 20:,} MiB before the system's share, so over"
                f" {self._limits.safe_memory_bytes >> 20:,} may not fit."
                " `upmass probe` shows how much is free."
            )
            self._report(self.memory_warning)
        if self._ran_away:
            return
        if not ended and limit < seconds:
            self._report(f"The power was cut {limit:g} s into the window.")
        elif not ended:
            self._report(f"The command was still running at the window's end ({seconds} s), and was killed.")
        elif status:
            # Show a signal as 128 plus its number, as bubblewrap does, so that the message is the same with
            # no sandbox.
            status = 128 - status if status < 0 else status
            output = self._tail.decode(errors="replace").strip()
            self._report(
                f"The window's command exited with status {status}."
                + (f" Its last output: {output}" if output else "")
            )

    def _keep_tail(self) -> None:
        assert self._tree.process.stdout
        with self._tree.process.stdout as output:
            while chunk := os.read(output.fileno(), 1 << 16):
                self._tail = (self._tail + chunk)[-TAIL_BYTES:]

    def _ends_within(self, limit: float) -> bool:
        started = counted = time.monotonic()
        members: list[psutil.Process] = []
        # Wait in a thread, because Popen.wait with a time limit polls, and so notices the end late.
        waiter = threading.Thread(target=self._tree.process.wait, daemon=True)
        waiter.start()
        while waiter.is_alive():
            now = time.monotonic()
            left = limit - (now - started) + (self._emulator.paused_seconds if self._emulator else 0)
            if left <= 0:
                return False
            if overrun := self._runaways.find(self._tree, members):
                self._ran_away = True
                self._add(overrun)
                return False
            if now - counted > LISTING_SECONDS:
                members, counted = self._tree.members(), now
            self._limit_memory(members)
            waiter.join(min(left, SAMPLE_SECONDS))
        return True

    def _gpu_memory(self) -> GpuMemory:
        held = self._emulator.memory if self._emulator else GpuMemory()
        # The emulator needs a moment to free what a killed process held. Do not kill another meanwhile.
        if held == self._freed:
            return GpuMemory()
        self._freed = GpuMemory()
        return held

    def _limit_memory(self, members: list[psutil.Process]) -> None:
        gpu = self._gpu_memory()
        device = sum(gpu)
        # Measuring PSS is slow. RSS is an upper bound on it, so PSS is measured only when RSS exceeds the
        # limit, or is above the safe amount and 2% above the peak so far.
        notable = min(self._limits.memory_bytes, max(self._limits.safe_memory_bytes, self._peak_bytes * 1.02))
        if device + sum(_sizes(members, _resident).values()) <= notable:
            return
        sizes = _sizes(members, _proportional)
        total = device + sum(sizes.values())
        if total > self._peak_bytes:
            self._peak_bytes, self._gpu_at_peak = total, gpu
        if total <= self._limits.memory_bytes or not sizes:
            return
        # Charge device memory to the steps' processes, never to the runner, which is the oldest.
        victim = max(sizes, key=lambda member: sizes[member] + (device if member != members[0] else 0))
        with suppress(psutil.Error):
            name = victim.name()
            kill([victim])
            self._freed = gpu
            message = (
                f"Killed {name} for memory: the window held {total >> 20:,} MiB, and the board has"
                f" {self._limits.memory_bytes >> 20:,} MiB.{_gpu_share(gpu)}"
            )
            self._add(Overrun("memory", message, "Work in pieces, or run fewer processes at once."))

    def _add(self, overrun: Overrun) -> None:
        self.overruns.append(overrun)
        self._report(overrun.message)


def _gpu_share(gpu: GpuMemory) -> str:
    if not any(gpu):
        return ""
    return (
        f" Device arrays took {gpu.arrays >> 20:,} MiB, and CUDA's libraries {gpu.libraries >> 20:,} MiB"
        f" ({BOARD.library_costs})."
    )


def _sizes(
    members: list[psutil.Process], measure: Callable[[psutil.Process], int]
) -> dict[psutil.Process, int]:
    sizes = {}
    for member in members:
        with suppress(psutil.Error):
            sizes[member] = measure(member)
    return sizes


def _resident(process: psutil.Process) -> int:
    return process.memory_info().rss


def _proportional(process: psutil.Process) -> int:
    """Measure memory so that shared pages count once. This is slow, and only Linux supports it."""
    return process.memory_full_info().pss if sys.platform == "linux" else _resident(process)
