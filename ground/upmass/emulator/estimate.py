"""A floor on the time that work would take on the Tegra X1, from counts of what was done.

Each figure assumes the chip's best case, so the real time is longer. A launch takes at least the longest of
the times for its warps' instructions, its longest thread's, its float64 operations and the global memory that
it touches, up to its arrays' size. Copies and library calls count their bytes and their multiply-adds.
"""

from collections import defaultdict
from dataclasses import asdict, dataclass
from typing import Any

CLOCK_HZ = 922e6
# The one multiprocessor has 128 cores, so four warps issue at a time, and 4 units for float64.
CORES, WARPS_AT_ONCE, FLOAT64_UNITS = 128, 4, 4
# The fastest copy in a Jetson Nano's bandwidthTest, which has the same chip. Reads and writes both count.
BYTES_A_SECOND = 15.7e9
# Totals are sent on once they have grown by this much, so that little is lost if the process is killed.
REPORT_SECONDS = 0.05


@dataclass
class Total:
    launches: int = 0
    seconds: float = 0.0
    longest_seconds: float = 0.0
    instructions: int = 0
    bytes: int = 0


class Estimates:
    """What one process's work comes to, by the name of the kernel or library.

    Attributes:
        all_seconds: The floor for all of it, whether or not it has been taken.
    """

    def __init__(self) -> None:
        self.all_seconds = 0.0
        self._totals: dict[str, Total] = defaultdict(Total)
        self._seconds = 0.0

    def add_launch(self, name: str, counts: Any, reachable_bytes: int, share_done: float) -> None:
        """`counts` is the launch's record. A cache may serve repeated reads, so no byte counts twice."""
        issuing = max(
            counts["warp_instructions"] / WARPS_AT_ONCE, counts["float64_instructions"] / FLOAT64_UNITS
        )
        cycles = max(issuing / share_done, counts["longest_thread"])
        self._add(
            name, int(counts["instructions"]), cycles, min(int(counts["global_bytes"]), reachable_bytes)
        )

    def add_call(self, name: str, multiply_adds: float, size: int) -> None:
        """Add a copy or a call of a library, which is taken to keep every core busy."""
        self._add(name, int(multiply_adds), multiply_adds / CORES, size)

    def take(self, everything: bool) -> list[dict[str, Any]]:
        """Return the totals that are due, and start again from nothing."""
        if not everything and self._seconds < REPORT_SECONDS:
            return []
        totals, self._totals, self._seconds = self._totals, defaultdict(Total), 0.0
        return [{"name": name, **asdict(total)} for name, total in totals.items()]

    def _add(self, name: str, instructions: int, cycles: float, size: int) -> None:
        seconds, total = max(float(cycles) / CLOCK_HZ, size / BYTES_A_SECOND), self._totals[name]
        total.launches += 1
        total.seconds += seconds
        total.longest_seconds = max(total.longest_seconds, seconds)
        total.instructions += instructions
        total.bytes += size
        self._seconds += seconds
        self.all_seconds += seconds
