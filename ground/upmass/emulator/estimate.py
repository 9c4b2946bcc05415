"""A lower bound on the time that work would take on the board, from counts of what was done.

Each figure assumes the chip's best case, so the real time is longer.
"""

from collections import defaultdict
from dataclasses import asdict, dataclass
from typing import Any

from upmass.core.board import BOARD
from upmass.emulator.runtime.state import WARP

WARPS_AT_ONCE = BOARD.cores // WARP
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
    """The totals of one process's work, by the name of the kernel or library.

    Attributes:
        all_seconds: The lower bound for all its work so far, including the totals already taken.
    """

    def __init__(self) -> None:
        self.all_seconds = 0.0
        self._totals: dict[str, Total] = defaultdict(Total)
        self._seconds = 0.0

    def add_launch(self, name: str, counts: Any, reachable_bytes: int, share_done: float) -> None:
        """Add a launch from its record, `counts`.

        Its memory traffic is capped at `reachable_bytes`, since the GPU may serve repeated accesses from its
        cache.
        """
        issuing = max(
            counts["warp_instructions"] / WARPS_AT_ONCE, counts["float64_instructions"] / BOARD.float64_units
        )
        cycles = max(issuing / share_done, counts["longest_thread"])
        self._add(
            name, int(counts["instructions"]), cycles, min(int(counts["global_bytes"]), reachable_bytes)
        )

    def add_call(self, name: str, multiply_adds: float, size: int) -> None:
        """Add a copy or a call of a library, which is taken to keep every core busy."""
        self._add(name, int(multiply_adds), multiply_adds / BOARD.cores, size)

    def take(self, everything: bool) -> list[dict[str, Any]]:
        """Return the totals and reset them, if they have grown enough or `everything` is asked for."""
        if not everything and self._seconds < REPORT_SECONDS:
            return []
        totals, self._totals, self._seconds = self._totals, defaultdict(Total), 0.0
        return [{"name": name, **asdict(total)} for name, total in totals.items()]

    def _add(self, name: str, instructions: int, cycles: float, size: int) -> None:
        seconds, total = (
            max(float(cycles) / BOARD.clock_hz, size / BOARD.copy_bytes_per_second),
            self._totals[name],
        )
        total.launches += 1
        total.seconds += seconds
        total.longest_seconds = max(total.longest_seconds, seconds)
        total.instructions += instructions
        total.bytes += size
        self._seconds += seconds
        self.all_seconds += seconds
