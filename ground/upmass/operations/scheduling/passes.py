"""When a satellite is over a place. Nothing is downloaded: no time tables, and no ephemeris."""

import math
from dataclasses import dataclass

from upmass.core.errors import InputError
from upmass.operations.scheduling.target import Target
from upmass.operations.scheduling.tle import Tle

MIN_ELEVATION = 10.0
MAX_SEARCH_DAYS = 366

_RISE, _PEAK, _SET = range(3)  # skyfield's event codes
_J2000 = 946_728_000  # 2000-01-01 12:00 UTC


@dataclass(frozen=True)
class Pass:
    """One pass of a satellite over a place. Times are Unix seconds.

    Attributes:
        rise: When the satellite climbs above the minimum elevation.
        peak: When it is highest.
        set: When it sinks below the minimum elevation again.
        elevation: Its elevation at the peak, in degrees.
        daylight: Whether the sun is above the place's horizon at the peak.
    """

    rise: float
    peak: float
    set: float
    elevation: float
    daylight: bool


def find_passes(
    tle: Tle,
    target: Target,
    start: float,
    end: float,
    min_elevation: float = MIN_ELEVATION,
    daylight_only: bool = False,
) -> list[Pass]:
    """The passes that peak between `start` and `end`, in order. Each is whole, even one under way."""
    if not 0 <= min_elevation < 90:
        raise InputError(f"The minimum elevation {min_elevation:g} is out of range.", "Give 0 to 89 degrees.")
    if not 0 <= end - start <= MAX_SEARCH_DAYS * 86400:
        raise InputError(
            f"Cannot search {(end - start) / 86400:g} days for passes.",
            f"Search 0 to {MAX_SEARCH_DAYS} days.",
        )
    from skyfield.api import EarthSatellite, load, wgs84

    timescale = load.timescale(builtin=True)
    satellite = EarthSatellite(tle.line1, tle.line2, ts=timescale)
    place = wgs84.latlon(target.latitude, target.longitude)
    orbit_seconds = 60 * math.tau / max(satellite.model.no_kozai, math.tau / 1440)
    # Days and seconds apart: skyfield would count leap seconds in a span of seconds, and Unix time has none.
    edges = [divmod(time, 86400) for time in (start - orbit_seconds, end + orbit_seconds)]
    first, last = (timescale.utc(1970, 1, 1 + int(days), 0, 0, seconds) for days, seconds in edges)
    if failure := satellite.at(first).message or satellite.at(last).message:
        raise InputError(
            f"The TLE of {tle.label} gives no orbit at that time ({failure}).",
            tle.stale_warning(end) or "Use another TLE.",
        )

    passes = []
    rise = None
    peaks: list[tuple[float, float]] = []  # elevation and time; a high orbit can have several
    for time, event in zip(*satellite.find_events(place, first, last, min_elevation), strict=True):
        at = time.utc_datetime().timestamp()
        if event == _RISE:
            rise, peaks = at, []
        elif event == _PEAK:
            peaks.append((float((satellite - place).at(time).altaz()[0].degrees), at))
        elif rise is not None and peaks:
            elevation, peak = max(peaks)
            passes.append(Pass(rise, peak, at, elevation, sun_elevation(target, peak) > 0))
    return [found for found in passes if start <= found.peak <= end and (found.daylight or not daylight_only)]


def sun_elevation(target: Target, at: float) -> float:
    """Degrees, without refraction, by the usual low-precision solar formulae."""
    days = (at - _J2000) / 86400
    anomaly = math.radians(357.529 + 0.98560028 * days)
    ecliptic_longitude = math.radians(
        280.459 + 0.98564736 * days + 1.915 * math.sin(anomaly) + 0.020 * math.sin(2 * anomaly)
    )
    obliquity = math.radians(23.439 - 0.00000036 * days)
    declination = math.asin(math.sin(obliquity) * math.sin(ecliptic_longitude))
    right_ascension = math.atan2(
        math.cos(obliquity) * math.sin(ecliptic_longitude), math.cos(ecliptic_longitude)
    )
    hour_angle = math.radians(280.46061837 + 360.98564736629 * days + target.longitude) - right_ascension
    latitude = math.radians(target.latitude)
    sine = math.sin(latitude) * math.sin(declination)
    sine += math.cos(latitude) * math.cos(declination) * math.cos(hour_angle)
    return math.degrees(math.asin(max(-1.0, min(1.0, sine))))
