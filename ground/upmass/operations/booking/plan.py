"""What passes between the steps of booking: a command, the runs that it wants, and the actions."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from upmass.builder import JobIdentity, Release
from upmass.operations.ledger import WindowEntry
from upmass.operations.runs import Run

if TYPE_CHECKING:
    from upmass.operations.booking.view import SatelliteView


@dataclass(frozen=True)
class DeployInput:
    """A release to deploy, and what it brings from its job file or from an earlier run."""

    release: Release
    identity: JobIdentity
    duration: int
    """The length that its GPU window needs."""
    origin: str
    """The job file's path, or the command that chose the release. It is part of the resume key."""
    loader_hash: str | None = None
    """An older loader to use if it is on board, so that a rollback sends nothing."""
    notes: list[str] = field(default_factory=list)
    allow_secrets: list[str] = field(default_factory=list)
    """The release's files that may look like secrets."""


@dataclass(frozen=True)
class Command:
    """What a command asks apart from its windows."""

    keys: list[str]
    """Where its unfinished attempt may be recorded, in order. A new attempt is recorded under the last."""
    kind: Literal["deploy", "standing order", "apply", "rollback", "move"]
    """A deploy of a rolled-back release is refused. A standing order and `apply` book the one in use."""
    campaign: str | None = None
    """The campaign whose runs it may change. With none, it may change only runs that have none."""
    takes_capture: bool = True
    resend: bool = False
    accept_long_uplink: bool = False
    despite_rehearsal: bool = False


@dataclass
class Wanted:
    """The windows that a command wants on one satellite."""

    runs: list[Run] = field(default_factory=list)
    """From `SatelliteView.new_run`, or from its `unfinished`. `replaces` may name a run in that place."""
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
    """For `keep`: how the run falls short of what was wanted."""
    cancels_first: bool = False
    """For `replace`: the old windows are in the way of the new. Otherwise they are cancelled afterwards."""


@dataclass
class SatellitePlan:
    view: "SatelliteView"
    actions: list[Action]
    """In the order in which to carry them out."""
    sent_bytes: int = 0
    late_windows: list[WindowEntry] = field(default_factory=list)
    """Windows that were booked after another machine took the turn, and that the store therefore lacks."""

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
        """The runs that were already booked."""
        return [action.run for action in self.actions if action.kind == "keep" and not action.differences]
