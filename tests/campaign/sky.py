"""The judge's own astronomy. It shares only the SGP4 propagator with the product."""

import functools
import math
from datetime import UTC, datetime

from sgp4.api import Satrec

from upmass.twin.orbit import make_tle
from upmass.twin.simulation import FIRST_NORAD_ID

EQUATOR_KM, FLATTENING = 6378.137, 1 / 298.257


@functools.cache
def orbit(satellite, epoch):
    """The orbit of FM1, FM2 or FM3 on a twin that started at `epoch`."""
    norad_id = str(FIRST_NORAD_ID + int(satellite[2:]) - 1)
    return Satrec.twoline2rv(*make_tle(satellite, norad_id, epoch).splitlines()[1:])


def elevation(orbit, place, time):
    """Degrees of the satellite above the horizon of `place`, which is a latitude and a longitude."""
    _, position, _ = orbit.sgp4(2440587.5, time / 86400)
    sidereal = math.radians(100.2296 + 360.98564736629 * time / 86400)
    latitude, longitude = math.radians(place[0]), math.radians(place[1]) + sidereal
    up = (
        math.cos(latitude) * math.cos(longitude),
        math.cos(latitude) * math.sin(longitude),
        math.sin(latitude),
    )
    squashed = (1 - FLATTENING) ** 2
    radius = EQUATOR_KM / math.sqrt(1 - (1 - squashed) * up[2] ** 2)
    ground = (radius * up[0], radius * up[1], radius * squashed * up[2])
    sight = [there - here for there, here in zip(position, ground, strict=True)]
    return math.degrees(math.asin(sum(a * b for a, b in zip(sight, up, strict=True)) / math.hypot(*sight)))


def sun_elevation(place, time):
    """Degrees, by Spencer's series for the declination and the equation of time. Good to half a degree."""
    year = (
        math.tau * (datetime.fromtimestamp(time, UTC).timetuple().tm_yday - 1.5 + time % 86400 / 86400) / 365
    )

    def series(constant, *pairs):
        terms = (a * math.cos(n * year) + b * math.sin(n * year) for n, (a, b) in enumerate(pairs, 1))
        return constant + sum(terms)

    declination = series(0.006918, (-0.399912, 0.070257), (-0.006758, 0.000907), (-0.002697, 0.00148))
    fast = series(0.000075, (0.001868, -0.032077), (-0.014615, -0.040849))
    hour = math.tau * (time % 86400 / 86400 - 0.5) + math.radians(place[1]) + fast
    latitude = math.radians(place[0])
    sine = math.sin(latitude) * math.sin(declination)
    return math.degrees(math.asin(sine + math.cos(latitude) * math.cos(declination) * math.cos(hour)))
