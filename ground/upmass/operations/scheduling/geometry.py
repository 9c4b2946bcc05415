"""The geometry of an orbit, places and the sun, for many times and places at once.

Positions are kilometres in the frame that turns with the Earth. UT1 is taken to be UTC, which moves a place
by under 420 m: less than a TLE's own error. Nothing is downloaded: no time tables, and no ephemeris.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sgp4.api import SGP4_ERRORS, Satrec

from upmass.core.errors import InputError
from upmass.core.times import DAY
from upmass.operations.scheduling.target import GroundTarget
from upmass.operations.scheduling.tle import Tle

Array = NDArray[Any]

_J2000 = 946_728_000  # 2000-01-01 12:00 UTC
_UNIX_EPOCH_JULIAN_DAY = 2_440_587.5
_EQUATOR_KM, _AXIS_RATIO_SQUARED = 6378.137, (1 - 1 / 298.257223563) ** 2  # WGS 84
_STEP = 60
_FASTEST_KM_S = 11.5  # no satellite of the Earth is faster, seen from the ground
_GOLDEN = (math.sqrt(5) - 1) / 2
_SAMPLES_AT_ONCE = 1_000_000


class Orbit:
    def __init__(self, tle: Tle) -> None:
        self._tle, self._model = tle, Satrec.twoline2rv(tle.line1, tle.line2)
        self.seconds: float = 60 * math.tau / max(self._model.no_kozai, math.tau / 1440)
        """The orbital period, limited to one day."""

    def positions(self, times: Array) -> Array:
        days, seconds = np.divmod(times, DAY)
        errors, inertial, _ = self._model.sgp4_array(days + _UNIX_EPOCH_JULIAN_DAY, seconds / DAY)
        if errors.any():
            raise InputError(
                f"The TLE of {self._tle.label} gives no orbit at that time ({SGP4_ERRORS[errors.max()]}).",
                self._tle.stale_warning(times.max()) or "Use another TLE.",
            )
        angle, (x, y, z) = _sidereal_angle(times), inertial.T
        cosine, sine = np.cos(angle), np.sin(angle)
        return np.column_stack([x * cosine + y * sine, y * cosine - x * sine, z])

    def points_below(self, times: Array) -> Array:
        """Rows of latitude and longitude, in degrees."""
        x, y, z = self.positions(times).T
        across = np.hypot(x, y)
        flattened = (1 - _AXIS_RATIO_SQUARED) * _EQUATOR_KM / np.hypot(across, z)
        return np.degrees([np.arctan2(z, across * (1 - flattened)), np.arctan2(y, x)]).T


def search(
    orbit: Orbit, targets: Sequence[GroundTarget], start: float, end: float, min_elevation: float
) -> Iterator[Array]:
    """Yield each target's passes that peak in that time, in order.

    A row has the times of the rise, the peak and the set, then the degrees of elevation, off nadir and of the
    sun at the peak.
    """
    # Sample on whole minutes, so that a pass gets the same times whatever period is searched.
    first, last = (start - orbit.seconds) // _STEP, (end + orbit.seconds) // _STEP
    times = np.arange(first, last + 2, dtype=float) * _STEP
    positions = orbit.positions(times)
    batch = max(1, _SAMPLES_AT_ONCE // len(times))
    for at in range(0, len(targets), batch):
        some = targets[at : at + batch]
        owners, rows = _passes(orbit, times, positions, some, min_elevation)
        wanted = (start <= rows[:, 1]) & (rows[:, 1] <= end)
        yield from np.split(rows[wanted], np.searchsorted(owners[wanted], range(1, len(some))))


def _passes(
    orbit: Orbit, times: Array, positions: Array, targets: Sequence[GroundTarget], min_elevation: float
) -> tuple[Array, Array]:
    """Find the peaks among the samples, then refine them all together. Heights are sines of elevation."""
    latitudes, longitudes = np.array([(each.latitude, each.longitude) for each in targets], float).T
    grounds, ups = _on_ground(latitudes, longitudes)
    least = math.sin(math.radians(min_elevation))

    def height(places: Array, at: Array) -> Array:
        return _cosine(orbit.positions(at) - grounds[places], ups[places])

    squares = (grounds**2).sum(1)[:, None] + (positions**2).sum(1) - 2 * np.inner(grounds, positions)
    distances = np.sqrt(squares)
    heights = (np.inner(ups, positions) - (ups * grounds).sum(1)[:, None]) / distances
    places, steps = np.nonzero((heights[:, 1:-1] >= heights[:, :-2]) & (heights[:, 1:-1] > heights[:, 2:]))
    steps += 1
    # The elevation can rise by only so much between two samples, so skip the peaks that are too low to reach
    # the minimum.
    near = heights[places, steps] + _FASTEST_KM_S * _STEP / distances[places, steps] >= least
    places, steps = places[near], steps[near]
    peaks, tops = _highest(lambda at: height(places, at), times[steps - 1], times[steps + 1])

    below = np.flatnonzero(np.pad(heights < least, ((0, 0), (1, 1)), constant_values=True))
    row_starts = places * (len(times) + 2) + 1
    following = np.searchsorted(below, row_starts + np.searchsorted(times, peaks))
    before, after = below[following - 1] - row_starts, below[following] - row_starts
    # A high orbit can have several peaks in one pass, or never set.
    order = np.lexsort((-tops, following))
    order = order[((tops >= least) & (before >= 0) & (after < len(times)))[order]]
    kept = order[np.unique(following[order], return_index=True)[1]]
    places, peaks, rising, setting = places[kept], peaks[kept], times[before[kept]], times[after[kept]]

    def is_up(at: Array) -> Array:
        return height(places, at) >= least

    there = orbit.positions(peaks)
    return places, np.column_stack(
        [
            _crossing(is_up, rising, np.minimum(rising + _STEP, peaks)),
            peaks,
            _crossing(is_up, setting, np.maximum(setting - _STEP, peaks)),
            np.degrees(np.arcsin(tops[kept])),
            np.degrees(np.arccos(_cosine(there - grounds[places], there))),
            sun_elevation(latitudes[places], longitudes[places], peaks),
        ]
    )


def _highest(height: Callable[[Array], Array], left: Array, right: Array) -> tuple[Array, Array]:
    """Golden-section search, to about a twentieth of a second. Returns the times and their heights."""
    best = left + (right - left) * _GOLDEN
    top = height(best)
    for _ in range(15):
        other = left + right - best
        tried = height(other)
        best, worse = np.where(tried > top, other, best), np.where(tried > top, best, other)
        left, right = np.where(worse < best, worse, left), np.where(worse < best, right, worse)
        top = np.maximum(top, tried)
    return best, top


def _crossing(is_up: Callable[[Array], Array], down: Array, up: Array) -> Array:
    for _ in range(9):
        middle = (down + up) / 2
        above = is_up(middle)
        down, up = np.where(above, down, middle), np.where(above, middle, up)
    return up


def _cosine(first: Array, second: Array) -> Array:
    """The cosine of the angle between each pair of corresponding rows."""
    dot, a, b = (np.einsum("ij,ij->i", *pair) for pair in ((first, second), (first, first), (second, second)))
    return np.asarray(np.clip(dot / np.sqrt(a * b), -1, 1))


def _on_ground(latitudes: Array, longitudes: Array) -> tuple[Array, Array]:
    """Each place's position at sea level, and its vertical."""
    north, east = np.radians(latitudes), np.radians(longitudes)
    ups = np.column_stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)])
    radii = _EQUATOR_KM / np.sqrt(1 - (1 - _AXIS_RATIO_SQUARED) * np.sin(north) ** 2)
    return ups * radii[:, None] * np.array([1, 1, _AXIS_RATIO_SQUARED]), ups


def _sidereal_angle(times: Array) -> Array:
    """Greenwich mean sidereal time, in radians."""
    return np.asarray(np.radians(280.46061837 + 360.98564736629 * (times - _J2000) / DAY))


def sun_elevation(latitudes: Array, longitudes: Array, times: Array) -> Array:
    """Degrees, without refraction, by the usual low-precision solar formulae."""
    days = (times - _J2000) / DAY
    anomaly = np.radians(357.529 + 0.98560028 * days)
    ecliptic_longitude = np.radians(
        280.459 + 0.98564736 * days + 1.915 * np.sin(anomaly) + 0.020 * np.sin(2 * anomaly)
    )
    obliquity = np.radians(23.439 - 0.00000036 * days)
    declination = np.arcsin(np.sin(obliquity) * np.sin(ecliptic_longitude))
    right_ascension = np.arctan2(np.cos(obliquity) * np.sin(ecliptic_longitude), np.cos(ecliptic_longitude))
    hour_angle = _sidereal_angle(times) + np.radians(longitudes) - right_ascension
    north = np.radians(latitudes)
    sine = np.sin(north) * np.sin(declination) + np.cos(north) * np.cos(declination) * np.cos(hour_angle)
    return np.asarray(np.degrees(np.arcsin(np.clip(sine, -1, 1))))
