"""The inputs of a command that books windows: its release, its options, and the rules of its kind."""

from dataclasses import dataclass, field

from upmass.builder import JobIdentity, Release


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
class CommandKind:
    """How the commands that book differ from each other. The defaults are those of `deploy`."""

    activates_release: bool = True
    """Its release becomes the one in use, so earlier rollbacks and failed rehearsals apply to it."""
    is_rollback: bool = False
    follows_rollbacks: bool = False
    """If its release was rolled back, it books the release in use instead of refusing."""
    resumes_past_attempt: bool = False
    """It resumes an unfinished attempt even after all of that attempt's windows have begun."""
    spans_fleet: bool = False
    """Its satellites share one release, budget and revisit time, so a failure on one stops the others."""
    is_planned_ahead: bool = False
    """A planner has fitted its runs to the budget, so none may be shifted and no replacement skipped."""
    reports_own_total: bool = False
    is_repeated_daily: bool = False
    """Later calls correct its later runs by newer orbits, so only the first run needs a fresh orbit."""


DEPLOY = CommandKind()
STANDING_ORDER = CommandKind(follows_rollbacks=True)
ROLLBACK = CommandKind(is_rollback=True)
MOVE = CommandKind(activates_release=False, resumes_past_attempt=True)
APPLY = CommandKind(
    follows_rollbacks=True,
    spans_fleet=True,
    is_planned_ahead=True,
    reports_own_total=True,
    is_repeated_daily=True,
)


@dataclass(frozen=True)
class BookingCommand:
    """A booking command's options, apart from those that choose its windows."""

    keys: list[str]
    """The ledger's keys at which to look for an unfinished attempt. A new attempt uses the last key."""
    kind: CommandKind
    campaign: str | None = None
    """The campaign whose runs it may change. If None, it may change only runs outside any campaign."""
    takes_capture: bool = True
    resend: bool = False
    accept_long_uplink: bool = False
    despite_rehearsal: bool = False
