"""The resources that one window may use."""

from dataclasses import dataclass

from upmass.core.board import BOARD


@dataclass(frozen=True)
class WindowLimits:
    """Memory is limited as on the board. The other limits protect this machine from a runaway job.

    Attributes:
        memory_bytes: Above this, the window's largest process is killed.
        safe_memory_bytes: Above this, the window gets a warning.
        disk_bytes: A window that writes more is stopped.
        tasks: A window that starts more processes and threads is stopped.
    """

    memory_bytes: int = BOARD.memory_bytes
    safe_memory_bytes: int = BOARD.safe_memory_bytes
    disk_bytes: int = 8 * 10**9
    tasks: int = 1000
