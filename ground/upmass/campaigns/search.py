"""Finds the passes of a whole campaign."""

import math
from collections.abc import Mapping, Sequence

from upmass.campaigns.facts import CampaignSite, Passes, Rules
from upmass.campaigns.limits import MAX_SEARCH
from upmass.core.errors import InputError
from upmass.core.times import DAY
from upmass.operations import Pass, Tle, find_passes_over


def find_campaign_passes(
    sites: Sequence[CampaignSite], rules: Rules, orbits: Mapping[str, Tle], now: float
) -> Passes:
    """The passes above `min_elevation` in `rules.period(now)`, by day and by night.

    For a place with no usable pass, the passes at every elevation are returned instead, so that `choose` can
    say which limit to relax.

    Raises:
        InputError: The campaign is too large, or an orbit is of no use at that time.
    """
    days = math.ceil(rules.ahead / DAY)
    if (size := len(sites) * len(orbits) * days) > MAX_SEARCH:
        raise InputError(
            f"{len(sites):,} places, times {len(orbits)} satellites, times {days} days ahead, make {size:,}."
            f" A campaign takes {MAX_SEARCH:,}.",
            "Shorten `ahead`, name fewer satellites, or split the places between campaigns.",
        )
    passes: dict[str, dict[str, list[Pass]]] = {site.key: {} for site in sites}

    def search(some: Sequence[CampaignSite], least: float) -> None:
        for satellite_id, tle in orbits.items():
            found = find_passes_over(tle, [site.target for site in some], *rules.period(now), least)
            for site, own in zip(some, found, strict=True):
                passes[site.key][satellite_id] = own

    def is_in_reach(site: CampaignSite) -> bool:
        return any(rules.allow(each) for own in passes[site.key].values() for each in own)

    search(sites, rules.min_elevation)
    search([site for site in sites if not is_in_reach(site)], 0)
    return passes
