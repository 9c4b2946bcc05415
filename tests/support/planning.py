"""A campaign that is planned and applied in memory, and a judge of its runs that knows only the limits."""

import itertools
from collections import Counter
from dataclasses import dataclass, field, replace

from upmass.campaigns import CampaignSite, KnownRun, Rules, SatelliteTime, choose
from upmass.campaigns.limits import PART_SIZES, PartSizes
from upmass.operations import GroundTarget, Pass, WindowShape

HOUR, DAY = 3600, 86400
TODAY = 22_000 * DAY
GPU, CAMERA = "PAYLOAD_SABERTOOTH", "PAYLOAD_IPI"
PADDING = {GPU: (180, 210), CAMERA: (120, 210), "PAYLOAD_SDR": (120, 210)}
ALWAYS = [(TODAY - 9 * DAY, TODAY + 99 * DAY)]
MINUTE_ON_GPU = WindowShape(GPU, 60)


def site(name, priority=0):
    return CampaignSite(name, GroundTarget(0, 0), priority)


def overhead(hours, elevation=50, daylight=True):
    """A made-up pass, so many hours into today."""
    peak = TODAY + hours * HOUR
    return Pass(peak - 100, peak, peak + 100, elevation, daylight, 30, 20 if daylight else -20)


def satellite(free=ALWAYS, earliest=TODAY + DAY, others=()):
    return SatelliteTime({GPU: free, CAMERA: free}, earliest, others)


@dataclass
class World:
    sites: list
    rules: Rules
    passes: dict
    fleet: dict
    runs: list = field(default_factory=list)
    now: float = TODAY
    numbers: itertools.count = field(default_factory=itertools.count)
    sizes: PartSizes = PART_SIZES

    @classmethod
    def of(cls, passes, priorities=None, **rules):
        """One satellite, with its passes by the place's name."""
        sites = [site(name, (priorities or {}).get(name, 0)) for name in passes]
        by_key = {each.key: {"FM1": passes[each.name]} for each in sites}
        return cls(sites, Rules(**{"gpu": MINUTE_ON_GPU} | rules), by_key, {"FM1": satellite()})

    def plan(self):
        return choose(self.sites, self.rules, self.passes, self.fleet, self.runs, self.now, self.sizes)

    def apply(self):
        choice = self.plan()
        gone = [each.known for each in choice.changes]
        self.runs = [run for run in self.runs if run not in gone] + [
            KnownRun(f"run-{next(self.numbers)}", each.site.key, each.satellite_id, each.windows)
            for each in choice.changes
            if each.action != "cancel"
        ]
        return choice

    def edit(self, **rules):
        self.rules = replace(self.rules, **rules)

    def broken_limit(self, runs):
        """The first limit that these runs break together, if any."""
        for one, other in itertools.combinations(runs, 2):
            if one.site == other.site and abs(one.start - other.start) < self.rules.revisit:
                return "revisit"
            if one.satellite_id == other.satellite_id and _clash(one.windows, other.windows):
                return "overlap"
        seconds = Counter()
        for run in runs:
            time = self.fleet[run.satellite_id]
            if _clash(run.windows, time.others):
                return "another's window"
            if _padded(run.windows[0])[1] > _padded(run.windows[-1])[0] and run.windows[1:]:
                return "order"
            for window in run.windows:
                seconds[window.start // DAY] += window.shape.duration
                begin, end = _padded(window)
                if not any(since <= begin and end <= until for since, until in time.free[window.shape.type]):
                    return "free time"
        if self.rules.daily_budget and max(seconds.values(), default=0) > self.rules.daily_budget:
            return "budget"
        return None


def _padded(window):
    before, after = PADDING[window.shape.type]
    return window.start - before, window.start + window.shape.duration + after


def _clash(some, others):
    return any(
        (one.shape.type == other.shape.type or (one.shape.points and other.shape.points))
        and _padded(one)[0] < _padded(other)[1]
        and _padded(other)[0] < _padded(one)[1]
        for one in some
        for other in others
    )
