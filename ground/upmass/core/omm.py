"""Reads orbits written as OMM (Orbit Mean-Elements Messages) in CSV, JSON or XML, with sgp4."""

import io
import json
import math
import re
from collections.abc import Mapping
from csv import Error as CsvError
from datetime import UTC, datetime
from itertools import dropwhile
from xml.etree.ElementTree import ParseError

from upmass.core.errors import InputError
from upmass.core.spreadsheets import read_table

Message = dict[str, str]
"""One orbit's fields, by their names in the standard."""

_ANGLES = ("RA_OF_ASC_NODE", "ARG_OF_PERICENTER", "MEAN_ANOMALY")
# These are the ranges that a TLE's columns can hold.
_RANGES = {
    "MEAN_MOTION": (1e-8, 99),
    "ECCENTRICITY": (0, 0.9999999),
    "INCLINATION": (0, 180),
    "BSTAR": (-1e8, 1e8),
}
_LEAST_BSTAR = 1e-10
_ELEMENTS = (*_RANGES, *_ANGLES)
# SGP4 makes no use of these, so a file may leave them out. A TLE has no room for a long catalogue number.
_UNUSED = {
    **dict.fromkeys(("EPHEMERIS_TYPE", "ELEMENT_SET_NO", "REV_AT_EPOCH", "NORAD_CAT_ID"), "0"),
    **dict.fromkeys(("MEAN_MOTION_DOT", "MEAN_MOTION_DDOT"), "0"),
    "CLASSIFICATION_TYPE": "U",
    "OBJECT_ID": "",
}
_HINT = "Download it again, as a TLE or as an OMM in CSV, JSON or XML."


def read_messages(text: str, source: str) -> list[Message]:
    """Return the text's messages, or none if it is not an OMM. `source` names it in errors."""
    from sgp4 import omm

    text = text.strip()
    if "MEAN_MOTION" not in text.upper():
        return []
    try:
        if text.startswith("<"):
            records = list(omm.parse_xml(io.StringIO(re.sub(r'\sxmlns="[^"]*"', "", text))))
        elif text.startswith(("[", "{")):
            loaded = json.loads(text)
            records = loaded if isinstance(loaded, list) else [loaded]
        else:
            records = _csv_records(text)
        return [_message(record) for record in records]
    except (ValueError, TypeError, AttributeError, RecursionError, ParseError, CsvError) as error:
        raise InputError(f"{source} cannot be read as an OMM: {error}.", _HINT) from None


def _csv_records(text: str) -> list[dict[str, str]]:
    # A title may stand above the header.
    rows = read_table(text).rows.values()
    header, *orbits = dropwhile(lambda row: "MEAN_MOTION" not in "".join(row).upper(), rows)
    # No orbital element reaches 1,000, so a comma in a number can only be a decimal mark.
    return [
        {
            name: re.sub(r"^(\s*[-+]?\d*),(?=\d)", r"\1.", cell)
            for name, cell in zip(header, row, strict=False)
        }
        for row in orbits
        if len(header) > len(_ELEMENTS)
    ]


def _message(record: Mapping[str, object]) -> Message:
    return {
        name.strip().upper(): str(value).strip() for name, value in record.items() if value not in (None, "")
    }


def tle_lines(message: Message, source: str) -> tuple[str, str]:
    """Return the same orbit as a TLE's lines, with 0 for its catalogue number."""
    from sgp4 import exporter, omm
    from sgp4.api import Satrec

    for name in ("EPOCH", *_ELEMENTS):
        if not _is_readable(name, message.get(name, "")):
            wanted = "a time such as 2026-12-20T06:00:00" if name == "EPOCH" else "a number"
            fault = f"{message[name][:40]!r}, not {wanted}" if name in message else "missing"
            raise InputError(f"{source}: the orbit's {name} is {fault}.", _HINT)
    if (theory := message.get("MEAN_ELEMENT_THEORY", "SGP4")).upper() not in ("SGP4", "SGP/SGP4", "TLE"):
        raise InputError(f"{source}: the orbit is for the theory {theory[:20]!r}, not for SGP4.", _HINT)
    epoch = _time(message["EPOCH"])
    model = Satrec()
    omm.initialize(
        model, message | _UNUSED | _elements(message, source) | {"EPOCH": f"{epoch:%Y-%m-%dT%H:%M:%S.%f}"}
    )
    if model.error or not 1957 <= epoch.year <= 2056:
        raise InputError(f"{source}: the elements describe no orbit.", _HINT)
    line1, line2 = exporter.export_tle(model)
    return line1, line2


def _elements(message: Message, source: str) -> dict[str, float]:
    """The elements as a TLE can hold them, since an OMM is free to write 90 degrees as -270."""
    elements = {name: float(message[name]) + 0.0 for name in _ELEMENTS}  # the sum turns -0.0 into 0.0
    for name, (least, most) in _RANGES.items():
        if not least <= elements[name] <= most:
            raise InputError(
                f"{source}: the elements describe no orbit: {name} is {elements[name]:g}.", _HINT
            )
    if abs(elements["BSTAR"]) < _LEAST_BSTAR:
        elements["BSTAR"] = 0
    return elements | {name: elements[name] % 360 for name in _ANGLES}


def _time(text: str) -> datetime:
    """A time in UTC. The standard lets its date be a day of the year, as 2026-354."""
    if re.match(r"\d{4}-\d{3}T", text):
        text = f"{datetime.strptime(text[:8], '%Y-%j'):%Y-%m-%d}{text[8:]}"
    time = datetime.fromisoformat(text)
    return time.astimezone(UTC) if time.tzinfo else time


def _is_readable(name: str, text: str) -> bool:
    try:
        return bool(_time(text)) if name == "EPOCH" else math.isfinite(float(text))
    except (ValueError, OverflowError):
        return False
