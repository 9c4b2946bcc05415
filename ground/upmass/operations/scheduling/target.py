"""A place on the ground."""

import re
from dataclasses import dataclass
from typing import Self

from upmass.core.errors import InputError

Place = str | tuple[float, float]
"""A latitude and a longitude in degrees, north and east positive: a pair, or text such as `51.48,-0.01`."""

_HOW = "Write LAT,LON in degrees with a decimal point, north and east positive: 51.48,-0.01 or 51.48N,0.01W."

# Maps the typographic signs that maps, web pages and word processors use to their plain forms.
_TYPOGRAPHY = str.maketrans("\u2212\u2013\u00ba\u2032\u2019\u2033\u201d", "--°''\"\"")
_NUMBER = r"\d+(?:\.\d*)?|\.\d+"
_COORDINATE = rf"""([+-]?)({_NUMBER})(?: ?°(?: ?({_NUMBER})'(?: ?({_NUMBER})(?:"|''))?)?)?(?: ?([NSEW]))?"""
_PAIR = re.compile(rf"{_COORDINATE}(?: ?[,;] ?| ){_COORDINATE}")


@dataclass(frozen=True)
class GroundTarget:
    """Geodetic degrees: north and east are positive."""

    latitude: float
    longitude: float

    def __post_init__(self) -> None:
        if not -90 <= self.latitude <= 90:
            raise InputError(
                f"The latitude {self.latitude:g} is not between -90 and 90.", f"Are the two swapped? {_HOW}"
            )
        if not -180 <= self.longitude <= 180:
            raise InputError(f"The longitude {self.longitude:g} is not between -180 and 180.", _HOW)

    def __str__(self) -> str:
        return f"{round(self.latitude, 6):.9g},{round(self.longitude, 6):.9g}"

    @property
    def position(self) -> str:
        """`LAT,LON` to about a metre, as a run records it, so that one place has one spelling."""
        # Adding 0 turns -0.0 into 0.0.
        return f"{round(self.latitude, 5) + 0:.5f},{round(self.longitude, 5) + 0:.5f}"

    @classmethod
    def parse(cls, place: Place) -> Self:
        """`51.48,-0.01`, `51.48N 0.01W`, or degrees, minutes and seconds with their signs."""
        text = place if isinstance(place, str) else _as_text(place)
        plain = " ".join(text.translate(_TYPOGRAPHY).upper().split()).strip("()[] ")
        match = _PAIR.fullmatch(plain) if len(plain) < 100 else None
        if not match:
            raise InputError(f"Cannot read {text[:60]!r} as a latitude and a longitude.", _HOW)
        first, second = match.groups("")[:5], match.groups("")[5:]
        if first[4] in ("E", "W") and second[4] in ("N", "S"):
            first, second = second, first
        if first[4] in ("E", "W") or second[4] in ("N", "S"):
            raise InputError(f"In {text!r}, the latitude must take N or S, and the longitude E or W.", _HOW)
        longitude = _degrees(*second)
        return cls(_degrees(*first), longitude - 360 if 180 < longitude <= 360 else longitude)


def _as_text(pair: tuple[float, float]) -> str:
    try:
        return ",".join(f"{float(degrees):.9f}" for degrees in pair)
    except (TypeError, ValueError):
        return repr(pair)


def _degrees(sign: str, degrees: str, minutes: str, seconds: str, hemisphere: str) -> float:
    if sign == "-" and hemisphere:
        raise InputError(f"-{degrees}{hemisphere} has both a sign and a hemisphere.", f"Keep one. {_HOW}")
    parts = [float(part or 0) for part in (minutes, seconds)]
    if max(parts) >= 60:
        raise InputError("Minutes and seconds of arc must be under 60.", _HOW)
    size = float(degrees) + parts[0] / 60 + parts[1] / 3600
    return -size if sign == "-" or hemisphere in ("S", "W") else size
