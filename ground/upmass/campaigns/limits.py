"""How large a campaign may be. Past these, planning would take many minutes or gigabytes."""

from dataclasses import dataclass

MAX_NAME = 100
"""Characters in the name of a campaign or a place."""
MAX_AHEAD_DAYS = 60
MAX_PLACES = 5_000
MAX_PLACES_BYTES = 20_000_000
MAX_PRIORITIES = 300
"""The most distinct priorities. The solver treats each one as a separate objective."""
MAX_SEARCH = 300_000
"""The limit on the product of places, satellites and days ahead."""


@dataclass(frozen=True)
class PartSizes:
    """How many possible runs one integer program may have."""

    whole: int = 4_000
    """A campaign with more possible runs than this is solved in parts."""
    first_runs: int = 50_000
    """The size of a part that gives each place at most one run. That is much easier to solve."""
    further_runs: int = 1_000


PART_SIZES = PartSizes()
