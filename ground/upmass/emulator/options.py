"""What the supervisor tells the server's process: where its caches are, and how much work it may do."""

import os
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class WorkLimits:
    """
    Attributes:
        launch_seconds: A launch that takes longer is stopped. The search for races ends at half of this.
        total_seconds: After this much work in one window, further work is refused.
        history_bytes: The most memory that the search for races may take in one launch.
    """

    launch_seconds: float = 120
    total_seconds: float = 1800
    history_bytes: int = 2 * 2**30


@dataclass(frozen=True)
class Caches:
    """
    Attributes:
        debug_info: The folder in which line maps and checked builds are looked for.
        machine_code: The folder that keeps translated kernels.
    """

    debug_info: str
    machine_code: str


def machine_code_folder(cache: Path) -> Path:
    """UPMASS_EMULATOR_CACHE lets several caches share their translated kernels, as the tests' do."""
    return Path(os.environ.get("UPMASS_EMULATOR_CACHE") or cache / "emulator").resolve()
