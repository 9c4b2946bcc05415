"""Draws how the service behaves in one schedule."""

import dataclasses

from upmass import Quirks
from upmass.core.times import DAY

LONGEST_LAG = 10
# Real lists would be cut later, but a schedule has only a few windows and uploads.
LIST_LIMITS = [2, 3, 5]
OTHER_KEYS = [
    "deliveries/{satellite}/downlink/{date}/{stamp}_{name}",
    "ops/{satellite}/{stamp}_{name}",
    "ops/{stamp}_{name}",
    "{name}",
]


def plain_service(**quirks):
    # Only the simulated clock ends a lag, so that a seed plays alike on a slow machine and a fast one.
    return Quirks(real_time=False, **quirks)


def draw_service(rng):
    """A quarter of the services are plain. The rest have each behaviour by chance, and so often several."""
    behaviours = [
        {"list_lag": rng.choice([2, 5, LONGEST_LAG])},
        {"list_limit": rng.choice(LIST_LIMITS)},
        {"omit_parameters": True},
        {"null_when_empty": True},
        {
            "list_cancelled": True,
            "cancelled_state": rng.choice([None, "DELETING"]),
            "cancelled_blocks": rng.random() < 0.4,
        },
        {"pending_status": "QUEUED"},
        {"availability_cap": rng.choice([DAY, 2 * DAY]), "clip_availability": rng.random() < 0.5},
        {"no_upload_list": True},
        {"keys": rng.choice(OTHER_KEYS)},
    ]
    chance = rng.choice([0, 0.15, 0.25, 0.4])
    drawn = [behaviour for behaviour in behaviours if rng.random() < chance]
    return plain_service(**{name: value for behaviour in drawn for name, value in behaviour.items()})


def described(quirks):
    """The fields that differ from a plain service's."""
    plain = dataclasses.asdict(plain_service())
    return {name: value for name, value in dataclasses.asdict(quirks).items() if value != plain[name]}
