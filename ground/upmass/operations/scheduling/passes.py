"""When a satellite is over a place. `geometry` is imported late, because it needs numpy."""

from collections.abc import Sequence
from dataclasses import dataclass

from upmass.core.errors import InputError
from upmass.core.times import DAY
from upmass.operations.scheduling.target import GroundTarget
from upmass.operations.scheduling.tle import Tle

MIN_ELEVATION = 10.0
MAX_SEARCH_DAYS = 366


@dataclass(frozen=True)
class Pass:
    """One pass of a satellite over a place. Times are Unix seconds, and angles are degrees.

    Attributes:
        rise: When the satellite climbs above the minimum elevation.
        peak: When it is highest.
        set: When it sinks below the minimum elevation again.
        elevation: Its elevation at the peak.
        daylight: Whether the sun is above the place's horizon at the peak.
        off_nadir: The angle at the satellite between the Earth's centre and the place, at the peak.
        sun_elevation: The sun's elevation at the place, at the peak.
    """

    rise: float
    peak: float
    set: float
    elevation: float
    daylight: bool
    off_nadir: float
    sun_elevation: float

    def window_start(self, duration: int) -> int:
        """The start of a window of this length that is centred on the peak."""
        return round(self.peak - duration / 2)


def find_passes(
    tle: Tle,
    target: GroundTarget,
    start: float,
    end: float,
    min_elevation: float = MIN_ELEVATION,
    daylight_only: bool = False,
) -> list[Pass]:
    """The passes that peak between `start` and `end`, in order. Their rise and set may lie outside."""
    return find_passes_over(tle, [target], start, end, min_elevation, daylight_only)[0]


def find_passes_over(
    tle: Tle,
    targets: Sequence[GroundTarget],
    start: float,
    end: float,
    min_elevation: float = MIN_ELEVATION,
    daylight_only: bool = False,
) -> list[list[Pass]]:
    """What `find_passes` gives for each of many targets. The orbit is sampled once for them all."""
    if not 0 <= min_elevation < 90:
        raise InputError(f"The minimum elevation {min_elevation:g} is out of range.", "Give 0 to 89 degrees.")
    if not 0 <= end - start <= MAX_SEARCH_DAYS * DAY:
        raise InputError(
            f"Cannot search {(end - start) / DAY:g} days for passes.", f"Search 0 to {MAX_SEARCH_DAYS} days."
        )
    from upmass.operations.scheduling import geometry

    return [
        [
            Pass(rise, peak, sets, elevation, sun > 0, off_nadir, sun)
            for rise, peak, sets, elevation, off_nadir, sun in rows.tolist()
            if sun > 0 or not daylight_only
        ]
        for rows in geometry.search(geometry.Orbit(tle), targets, start, end, min_elevation)
    ]


def ground_track(tle: Tle, start: float, end: float, step: float = 15) -> list[tuple[float, float]]:
    """The latitude and longitude below the satellite, every `step` seconds."""
    import numpy as np

    from upmass.operations.scheduling import geometry

    points = geometry.Orbit(tle).points_below(np.arange(start, end + step, step, dtype=float))
    return [(latitude, longitude) for latitude, longitude in points.tolist()]
