"""Adds up a rehearsal's estimates of the board's GPU time, and warns of those that would not fit."""

from collections.abc import Iterator, Mapping

from pydantic import BaseModel, Field

from upmass.core.board import BOARD
from upmass_onboard.runner import closing_seconds


class EstimatePart(BaseModel, allow_inf_nan=False):
    """The least time that one kernel or library call of one step would take on the board.

    Attributes:
        step: The step that made the launches.
        name: The kernel or the library call.
        launches: How many there were.
        seconds: The least time for all of them together.
        longest_seconds: The least time for the longest one.
        instructions: The instructions or operations that were counted.
        bytes: The memory traffic that was counted.
    """

    step: str = ""
    name: str
    launches: int = Field(default=0, ge=0)
    seconds: float = Field(default=0, ge=0)
    longest_seconds: float = Field(default=0, ge=0)
    instructions: int = Field(default=0, ge=0)
    bytes: int = Field(default=0, ge=0)


class Estimate(BaseModel):
    """A lower bound on a rehearsed run's GPU time on the board. It is counted, not measured.

    Attributes:
        floor_seconds: The least that all its launches would take.
        parts: The same for each kernel or library call of each step, largest first.
        warnings: Where that time exceeds the window, a step's timeout, or what the watchdog may allow.
    """

    floor_seconds: float
    parts: list[EstimatePart]
    warnings: list[str] = []


def add_up(records: list[EstimatePart]) -> Estimate | None:
    """Merge the records by step and name: each process writes its own, and may repeat a name."""
    merged: dict[tuple[str, str], EstimatePart] = {}
    for record in records:
        part = merged.setdefault((record.step, record.name), EstimatePart(step=record.step, name=record.name))
        for field in ("launches", "seconds", "instructions", "bytes"):
            setattr(part, field, getattr(part, field) + getattr(record, field))
        part.longest_seconds = max(part.longest_seconds, record.longest_seconds)
    parts = sorted(merged.values(), key=lambda part: -part.seconds)
    return Estimate(floor_seconds=sum(part.seconds for part in parts), parts=parts) if parts else None


def overruns(estimate: Estimate, window: float | None, timeouts: Mapping[str, float]) -> Iterator[str]:
    """Yield a warning for each limit that even the lower bound exceeds. `timeouts` are by step."""
    if window and estimate.floor_seconds > (usable := window - closing_seconds(int(window))):
        yield (
            f"By estimate the kernels need at least {estimate.floor_seconds:,.1f} s on the board, and a"
            f" window of {window:g} s leaves its steps {usable:g} s. Raise --duration, or do less."
        )
    for step, timeout in timeouts.items():
        if (floor := sum(part.seconds for part in estimate.parts if part.step == step)) > timeout:
            yield (
                f"By estimate the kernels of step {step} need at least {floor:,.1f} s on the board, and its"
                f" timeout is {timeout:g} s. Raise the timeout, or do less."
            )
    for part in estimate.parts:
        if part.longest_seconds >= BOARD.watchdog_warning_seconds:
            yield (
                f"By estimate one launch of {part.name} needs at least {part.longest_seconds:,.1f} s on the"
                " board, whose watchdog may stop it. Split it into launches of well under a second."
            )
