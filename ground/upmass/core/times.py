"""Parses and formats times and durations. The rest of upmass handles them as Unix seconds."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from upmass.core.errors import InputError

Time = datetime | int | str
"""A datetime with a zone, Unix seconds, ISO 8601 text with a zone, or text such as `+36h`."""
Duration = timedelta | int | str
"""A timedelta, seconds, or text such as `3m` or `1h30m`."""

HOUR = 3600
DAY = 24 * HOUR

_UNITS = {"d": DAY, "h": HOUR, "m": 60, "s": 1, "": 1}
_PART = re.compile(
    r"(\d+(?:\.\d+)?)\s*(d(?:ays?)?|h(?:rs?|ours?)?|m(?:ins?|inutes?)?|s(?:ecs?|econds?)?|$)\s*"
)
_LATEST = 4_102_444_800  # the year 2100
_EXAMPLES = "Write it as 2030-03-17T18:00Z, 2030-03-17T20:00+02:00, epoch seconds, or +36h from now."


def to_seconds(value: object) -> int | None:
    """Convert a duration such as 180, 3m or 1h30m. Return None unless it is 1 or more whole seconds."""
    text = str(value.total_seconds() if isinstance(value, timedelta) else value).strip().lower()
    parts = [] if len(text) > 60 or _PART.sub("", text) else _PART.findall(text)
    # "1h30" is refused, because some people mean 30 minutes by it and others 30 seconds.
    ambiguous = len(parts) > 1 and text[-1].isdigit()
    total = sum(float(number) * _UNITS[unit[:1]] for number, unit in parts)
    return None if ambiguous or not 1 <= total < 2**31 or abs(total - round(total)) > 1e-6 else round(total)


def parse_duration(value: Duration, option: str) -> int:
    seconds = to_seconds(value)
    if seconds is None:
        raise InputError(
            f"{option} is not a whole number of seconds from 1 up.", "Write it as 180, 3m or 12h."
        )
    return seconds


@dataclass(frozen=True)
class When:
    """A time as the user gave it. A relative one is resolved later, against the service's clock."""

    seconds: int
    relative: bool

    @classmethod
    def parse(cls, value: Time, option: str = "--start") -> "When":
        text = value.isoformat() if isinstance(value, datetime) else str(value).strip()
        if text[:1] in ("+", "-"):
            return cls(parse_duration(text[1:], option) * (1 if text[0] == "+" else -1), True)
        # Unix seconds need at least nine digits, because eight digits are a date, such as 20300317.
        if re.fullmatch(r"[0-9]{9,20}(\.[0-9]*)?", text):
            seconds = int(float(text))
        else:
            try:
                time = datetime.fromisoformat(re.sub(r"\s*(UTC|GMT|Z)$", "Z", text.upper()))
            except ValueError:
                raise InputError(f"{option} is not a time.", _EXAMPLES) from None
            if time.tzinfo is None:
                raise InputError(
                    f"{option} {text} has no time zone.",
                    f"Write {time.isoformat()}Z for UTC, or add your offset, as in {time.isoformat()}+02:00.",
                )
            seconds = int(time.timestamp())
        if not 0 <= seconds < _LATEST:
            raise InputError(f"{option} {text} is out of range. Is it in milliseconds?", _EXAMPLES)
        return cls(seconds, False)

    def at(self, now: float) -> int:
        return int(now) * self.relative + self.seconds


def utc(time: float) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M:%S} UTC"


def iso(time: float) -> str:
    """Format a time in the form that --start takes."""
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%dT%H:%M:%SZ}"


def span(seconds: float) -> str:
    if seconds >= 2 * DAY:
        return f"{seconds / DAY:.1f} days"
    return f"{seconds / HOUR:.1f} h" if seconds >= HOUR else f"{max(1, round(seconds / 60))} min"
