"""How large a campaign may be. Past these, planning would take many minutes or gigabytes."""

MAX_NAME = 100
"""Characters in the name of a campaign or a place."""
MAX_AHEAD_DAYS = 60
MAX_PLACES = 5_000
MAX_PLACES_BYTES = 20_000_000
MAX_PRIORITIES = 300
"""Different ones. Each is a goal of its own for the solver."""
MAX_SEARCH = 300_000
"""Places, times satellites, times days ahead."""
