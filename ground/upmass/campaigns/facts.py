"""The planner's inputs. Times are Unix seconds."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from upmass.core.times import DAY
from upmass.operations import MIN_ELEVATION, GroundTarget, Pass, WindowShape

Span = tuple[int, int]
Passes = Mapping[str, Mapping[str, Sequence[Pass]]]
"""The passes, indexed by a place's key and then by a satellite's id."""


def place_key(name: str, target: GroundTarget) -> str:
    """What identifies a place: its name and its position together, to about a metre."""
    return f"{name} ({target.position})"


@dataclass(frozen=True)
class CampaignSite:
    """One of a campaign's places."""

    name: str
    target: GroundTarget
    priority: float = 0
    """Places with a higher number are served first."""
    parameters: Mapping[str, str] = field(default_factory=dict)
    """The job's parameters that its row sets."""

    @property
    def key(self) -> str:
        return place_key(self.name, self.target)


@dataclass(frozen=True)
class Rules:
    """What every run of a campaign must meet."""

    gpu: WindowShape
    capture: WindowShape | None = None
    ahead: int = 7 * DAY
    revisit: int = DAY
    daily_budget: int | None = None
    min_elevation: float = MIN_ELEVATION
    daylight: bool = False

    @property
    def shapes(self) -> list[WindowShape]:
        """A run's windows in order. The first is centred on the pass."""
        return [self.capture, self.gpu] if self.capture else [self.gpu]

    @property
    def run_seconds(self) -> int:
        return sum(shape.duration for shape in self.shapes)

    def period(self, now: float) -> Span:
        """The period to plan. It consists of whole UTC days from today, so it changes only at midnight."""
        today = int(now // DAY)
        return today * DAY, (today + 1 + math.ceil(self.ahead / DAY)) * DAY

    def allow(self, found: Pass) -> bool:
        return found.elevation >= self.min_elevation and (found.daylight or not self.daylight)


@dataclass(frozen=True)
class TimedWindow:
    shape: WindowShape
    start: int

    @property
    def end(self) -> int:
        return self.start + self.shape.duration

    @property
    def padded(self) -> Span:
        return self.shape.padded(self.start)


@dataclass(frozen=True)
class SatelliteTime:
    """The time that one satellite has for the campaign."""

    free: Mapping[str, Sequence[Span]]
    """The service's free spans in `Rules.period`, by window type.

    A window must fit in one with its padding. The time of the campaign's own runs need not be included.
    """
    earliest: int
    """The earliest start of a new run, after the lead time and the upload."""
    others: Sequence[TimedWindow] = ()
    """Its booked windows that are not this campaign's."""
    earliest_replacement: int | None = None
    """The earliest start of a run that takes over an outdated run's pass. Default: `earliest`."""


@dataclass(frozen=True)
class KnownRun:
    """A run of the campaign that is booked, or past."""

    run_id: str
    site: str
    """Its `place_key`, which need not be in the list any more."""
    satellite_id: str
    windows: Sequence[TimedWindow]
    """In order: any capture, then the GPU's."""
    outdated: str = ""
    """Why it needs new windows, such as for another release. `choose` checks its times and lengths itself."""
    obstacle: str = ""
    """Why it can be neither replaced nor cancelled, if something other than its time stands in the way."""

    @property
    def start(self) -> int:
        return self.windows[0].start

    @property
    def seconds(self) -> int:
        return sum(window.shape.duration for window in self.windows)
