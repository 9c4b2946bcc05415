"""How large a campaign may be. Past these, planning would take many minutes or gigabytes."""

from dataclasses import dataclass

MAX_NAME = 100
"""Characters in the name of a campaign or a place."""
MAX_AHEAD_DAYS = 60
MAX_PLACES = 5_000
MAX_PLACES_BYTES = 20_000_000
MAX_PRIORITIES = 300
"""Different ones. Each is a goal of its own for the solver."""
MAX_SEARCH = 300_000
"""Places, times satellites, times days ahead."""


@dataclass(frozen=True)
class PartSizes:
    """How many possible runs one integer program may have."""

    whole: int = 4_000
    """A campaign with more than this is solved in parts."""
    first_runs: int = 50_000
    """In a part that gives each place one run at most, which is much the easier program."""
    further_runs: int = 1_000


PART_SIZES = PartSizes()
