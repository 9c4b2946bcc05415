"""Checks each of a campaign's booked or past runs against its file."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from upmass.campaigns.facts import KnownRun, Passes, Rules, SatelliteTime
from upmass.operations import Pass
from upmass.tasking import CONTACT_SECONDS

# A pass that is within this many seconds of a run is taken to be that run's pass, shifted by a newer TLE. The
# next pass is a whole orbit later.
_MOST_DRIFT_SECONDS = 600


@dataclass(frozen=True)
class AssessedRun:
    run: KnownRun
    state: Literal["fixed", "valid", "outdated", "unwanted"]
    """A `fixed` run is past or cannot be changed. An `outdated` one may be replaced on its pass."""
    fault: str
    """Why it no longer matches the campaign's file, or empty if it does."""
    found: Pass | None
    """Its pass, if that is still wanted."""


def assess(
    run: KnownRun, rules: Rules, passes: Passes, fleet: Mapping[str, SatelliteTime], now: float
) -> AssessedRun:
    """Compare a run with the campaign's file. `passes` must have exactly one key for each listed place."""
    middle = run.start + run.windows[0].shape.duration / 2
    over = passes.get(run.site, {}).get(run.satellite_id, ())
    near = (
        each
        for each in over
        if rules.allow(each) and each.rise - _MOST_DRIFT_SECONDS < middle < each.set + _MOST_DRIFT_SECONDS
    )
    found = min(near, key=lambda each: abs(each.peak - middle), default=None)
    fault = ""
    if run.site not in passes:
        fault = "Its place is no longer in the list."
    elif run.satellite_id not in fleet:
        fault, found = "Its satellite is no longer in the campaign.", None
    elif run.windows[-1].end > rules.period(now)[1]:
        fault, found = "It is later than `ahead` reaches.", None
    elif not found:
        fault = f"It is on no pass above {rules.min_elevation:g} degrees{' in daylight' * rules.daylight}."
    elif not is_on(found, middle):
        fault = "A newer orbit has moved its pass."
    elif [window.shape for window in run.windows] != rules.shapes:
        fault = "The job's windows have changed."
    else:
        fault = run.outdated

    # A cancellation reaches the satellite only at its next ground contact, which may come after this run.
    if run.windows[0].padded[0] < now + CONTACT_SECONDS:
        return AssessedRun(run, "fixed", fault and f"{fault} It is too late to cancel it.", found)
    if run.obstacle:
        return AssessedRun(run, "fixed", fault and f"{fault} {run.obstacle}", found)
    if not fault:
        return AssessedRun(run, "valid", "", found)
    if not found:
        return AssessedRun(run, "unwanted", fault, None)
    time = fleet[run.satellite_id]
    if min(run.start, found.window_start(rules.shapes[0].duration)) < (
        time.earliest_replacement or time.earliest
    ):
        return AssessedRun(run, "fixed", f"{fault} It cannot be replaced in time.", found)
    return AssessedRun(run, "outdated", fault, found)


def is_on(found: Pass, middle: float) -> bool:
    """Whether a window with this middle is on the pass.

    A second of slack is allowed, because windows start on whole seconds and a marginal pass may be shorter.
    """
    return found.rise - 1 <= middle <= found.set + 1
