"""Chooses when a run's windows are: the first free slot, or a pass over a target."""

from upmass.operations.scheduling.availability import Availability, join_spans
from upmass.operations.scheduling.calendar import LEAD_SECONDS, Calendar, WindowShape, padding
from upmass.operations.scheduling.passes import (
    MIN_ELEVATION,
    Pass,
    find_passes,
    find_passes_over,
    ground_track,
)
from upmass.operations.scheduling.placer import PassCriteria, Placer, attitude, clash
from upmass.operations.scheduling.target import GroundTarget, Place
from upmass.operations.scheduling.tle import Tle, load_tle

__all__ = [
    "LEAD_SECONDS",
    "MIN_ELEVATION",
    "Availability",
    "Calendar",
    "GroundTarget",
    "Pass",
    "PassCriteria",
    "Place",
    "Placer",
    "Tle",
    "WindowShape",
    "attitude",
    "clash",
    "find_passes",
    "find_passes_over",
    "ground_track",
    "join_spans",
    "load_tle",
    "padding",
]
