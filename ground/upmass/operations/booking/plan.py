"""The data passed between the steps of booking: the runs that a command wants, and the resulting actions."""

from dataclasses import dataclass, field
from typing import Literal

from upmass.operations.booking.snapshot import SatelliteSnapshot
from upmass.operations.ledger import WindowEntry
from upmass.operations.runs import Run


@dataclass
class WantedRuns:
    """The windows that a command wants on one satellite."""

    runs: list[Run] = field(default_factory=list)
    """Runs from the snapshot's `new_run` or `unfinished`. Each one's `replaces` names any run in its slot."""
    changeable: list[Run] = field(default_factory=list)
    """The booked runs that may be replaced."""
    kept: list[Run] = field(default_factory=list)
    """Booked runs that are wanted as they are."""
    cancelled: list[Run] = field(default_factory=list)
    """Booked runs that are no longer wanted."""


@dataclass
class Action:
    kind: Literal["keep", "book", "replace", "cancel"]
    run: Run
    """The run that stays, is booked or is cancelled. An earlier attempt may have booked some of it."""
    differences: list[str] = field(default_factory=list)
    """For `keep`: the properties in which the run differs from the wanted one."""
    cancels_first: bool = False
    """For `replace`: whether the old windows overlap the new, and so must be cancelled before booking."""


@dataclass
class SatellitePlan:
    snapshot: SatelliteSnapshot
    actions: list[Action]
    """In the order in which to carry them out."""
    sent_bytes: int = 0
    late_windows: list[WindowEntry] = field(default_factory=list)
    """Windows that were booked after the lease was lost, and that the store therefore lacks."""

    def runs(self, *kinds: str) -> list[Run]:
        return [action.run for action in self.actions if action.kind in kinds]

    @property
    def new_runs(self) -> list[Run]:
        """The runs that this command books, or has booked in an earlier attempt."""
        return self.runs("book", "replace")

    @property
    def unbooked(self) -> list[Run]:
        return [run for run in self.new_runs if run.state == "planned"]

    @property
    def as_wanted(self) -> list[Run]:
        """The runs that were already booked exactly as wanted."""
        return [action.run for action in self.actions if action.kind == "keep" and not action.differences]
