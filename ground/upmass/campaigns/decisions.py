"""The planner's output: a decision for each run, and the places that get no run."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from upmass.campaigns.facts import CampaignSite, KnownRun, TimedWindow
from upmass.operations import Pass

Action = Literal["book", "keep", "replace", "cancel"]
Cause = Literal["orbit", "elevation", "daylight", "upload", "free_time", "revisit", "budget", "taken"]


@dataclass(frozen=True)
class Decision:
    """What to do about one run."""

    action: Action
    site: CampaignSite | None
    """None if its place is no longer in the list."""
    satellite_id: str
    found: Pass | None
    """None for a known run that is on no wanted pass."""
    windows: Sequence[TimedWindow]
    """Any capture, then the GPU's. For `replace` they are the new ones."""
    known: KnownRun | None = None
    """The run to keep, replace or cancel."""
    reason: str = ""
    """Why it is replaced or cancelled, or why it is kept although it no longer matches the file."""

    @property
    def place_key(self) -> str:
        return self.site.key if self.site else self.known.site if self.known else ""

    @property
    def start(self) -> int:
        return self.windows[0].start

    @property
    def elevation(self) -> float | None:
        return self.found.elevation if self.found else None

    @property
    def seconds(self) -> int:
        return sum(window.shape.duration for window in self.windows)


@dataclass(frozen=True)
class Unserved:
    """A place with no run from today on."""

    site: CampaignSite
    cause: Cause
    reason: str
    remedy: str
    """What the user could change to get it a run."""


@dataclass(frozen=True)
class Solution:
    decisions: Sequence[Decision]
    """The decisions in order of time. Runs that have ended get none."""
    unserved: Sequence[Unserved]
    gap: float
    """The optimality gap: the largest share by which the number of new runs may be below the best."""

    @property
    def changes(self) -> list[Decision]:
        return [each for each in self.decisions if each.action != "keep"]
