"""Plans and books campaigns, which are repeated runs of one job over a list of places.

`load_campaign` reads the file, `find_campaign_passes` finds the passes, and `choose` decides what to book.
None of the three talks to the service or reads the clock.
"""

from upmass.campaigns.applying import Applier
from upmass.campaigns.decisions import Decision, Solution, Unserved
from upmass.campaigns.facts import (
    CampaignSite,
    KnownRun,
    Passes,
    Rules,
    SatelliteTime,
    TimedWindow,
    place_key,
)
from upmass.campaigns.file import Campaign, load_campaign
from upmass.campaigns.outcome import CampaignAction, CampaignPlan, UnservedPlace
from upmass.campaigns.page import plan_page, write_plan_page
from upmass.campaigns.planner import choose
from upmass.campaigns.search import find_campaign_passes

__all__ = [
    "Applier",
    "Campaign",
    "CampaignAction",
    "CampaignPlan",
    "CampaignSite",
    "Decision",
    "KnownRun",
    "Passes",
    "Rules",
    "SatelliteTime",
    "Solution",
    "TimedWindow",
    "Unserved",
    "UnservedPlace",
    "choose",
    "find_campaign_passes",
    "load_campaign",
    "place_key",
    "plan_page",
    "write_plan_page",
]
