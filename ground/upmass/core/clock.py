"""This machine's clock, as a value that a test can replace with a simulated one."""

import time as system
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Clock:
    time: Callable[[], float] = system.time
    monotonic: Callable[[], float] = system.monotonic
    sleep: Callable[[float], object] = system.sleep


SYSTEM_CLOCK = Clock()
