"""Watches a list of places from one file.

`load_campaign` reads the file, `find_campaign_passes` finds the passes, and `choose` decides what to book.
None of the three talks to the service or reads the clock.
"""

from upmass.campaigns.applying import Applier
from upmass.campaigns.choosing import choose
from upmass.campaigns.decisions import Choice, Decision, Unserved
from upmass.campaigns.facts import (
    KnownRun,
    Passes,
    Rules,
    SatelliteTime,
    Site,
    TimedWindow,
    place_key,
    position,
)
from upmass.campaigns.file import Campaign, load_campaign
from upmass.campaigns.outcome import CampaignAction, CampaignPlan, UnservedPlace
from upmass.campaigns.page import plan_page, write_plan_page
from upmass.campaigns.search import find_campaign_passes

__all__ = [
    "Applier",
    "Campaign",
    "CampaignAction",
    "CampaignPlan",
    "Choice",
    "Decision",
    "KnownRun",
    "Passes",
    "Rules",
    "SatelliteTime",
    "Site",
    "TimedWindow",
    "Unserved",
    "UnservedPlace",
    "choose",
    "find_campaign_passes",
    "load_campaign",
    "place_key",
    "plan_page",
    "position",
    "write_plan_page",
]
