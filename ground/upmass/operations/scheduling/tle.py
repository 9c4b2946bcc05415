"""A satellite's orbit as a TLE (two-line element set): from Spire, or from a file of TLEs or OMMs."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path

from upmass.core import omm
from upmass.core.errors import InputError, ServiceError
from upmass.core.spelling import did_you_mean
from upmass.core.text import printable
from upmass.tasking import NoReply, send_request

MAX_FILE_BYTES = 20_000_000  # several times the whole public catalogue
STALE_DAYS = 7

_ANGLE = r"[ \d]{3}\.\d{4}"
_POWER = r"[ +-][ \d]{5}[ +-]\d"
# The layout is checked too, because the checksum does not detect a field that is shifted by a column, which
# SGP4 would misread.
_LAYOUTS = (
    rf"1 [ \w]{{5}}[ A-Z] .{{8}} \d\d[ \d]{{3}}\.\d{{8}} [ +0-]\.\d{{8}} {_POWER} {_POWER} . [ \d]{{4}}\d",
    rf"2 [ \w]{{5}} {_ANGLE} {_ANGLE} \d{{7}} {_ANGLE} {_ANGLE} [ \d]\d\.\d{{8}}[ \d]{{5}}\d",
)
_COPY_AGAIN = "Copy the TLE again from its source, with its spaces unchanged."


@dataclass(frozen=True)
class Tle:
    name: str
    line1: str
    line2: str
    number: str | None = None
    """The catalogue number of an orbit that came as an OMM. It may be too long for the lines."""

    @property
    def norad_id(self) -> str:
        return _normalised_id(self.line1[2:7] if self.number is None else self.number)

    @property
    def epoch(self) -> float:
        """When the orbit was measured, in Unix seconds."""
        year = int(self.line1[18:20])
        new_year = datetime(year + (1900 if year >= 57 else 2000), 1, 1, tzinfo=UTC)
        return new_year.timestamp() + (float(self.line1[20:32]) - 1) * 86400

    @property
    def label(self) -> str:
        return f"{self.name} ({self.norad_id})" if self.name and self.norad_id else self.name or self.norad_id

    def is_called(self, name: str) -> bool:
        """The catalogue gives some satellites two names, as in "ISS (ZARYA)", and either will do."""
        names = [self.name, *re.split(r"[()\[\]]", self.name)]
        return _normalised_name(name) in filter(None, map(_normalised_name, names))

    def owner_warning(self, satellite: str, norad_id: str | None) -> str | None:
        """A warning if this may be another satellite's orbit: by the NORAD ids, or else by the names."""
        norad_id = norad_id or (satellite if satellite.isdecimal() else None)
        if norad_id and self.norad_id:
            if _normalised_id(norad_id) == self.norad_id:
                return None
            return f"The TLE is of {self.label}, and the satellite's NORAD id is {_normalised_id(norad_id)}."
        if not self.name or self.is_called(satellite) or _normalised_id(satellite) == self.norad_id:
            return None
        return f"The TLE is of {self.label}, but is used for {printable(satellite)}. Check the file."

    def stale_warning(self, at: float) -> str | None:
        """A warning if a prediction for the time `at` is too far from the epoch to be trusted."""
        days = abs(at - self.epoch) / 86400
        if days <= STALE_DAYS:
            return None
        return (
            f"The TLE of {self.label} is stale: it dates from "
            f"{datetime.fromtimestamp(self.epoch, UTC):%Y-%m-%d} UTC, {days:.0f} days from the passes, "
            "so they may be minutes off, or worse. Use a set from nearer their time."
        )


def load_tle(file: Path | None, base_url: str, norad_id: str | None, name: str | None = None) -> Tle:
    """From the user's file if there is one, else from the service."""
    return read_tle(file, norad_id, name) if file else fetch_tle(base_url, norad_id)


def read_tle(path: Path, norad_id: str | None = None, name: str | None = None) -> Tle:
    """The newest orbit of the file's only satellite or, of several, of that with this NORAD id or name."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.", "Name a TLE or an OMM file.") from None
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"{path} is over {MAX_FILE_BYTES:,} bytes.", "Keep only this satellite's lines.")
    return parse_tle(data.decode("utf-8-sig", "replace"), str(path), norad_id, name)


def fetch_tle(base_url: str, norad_id: str | None) -> Tle:
    """Fetch the TLE at `<base_url>/<norad id>`, sending neither the token nor credentials from ~/.netrc."""
    hint = "Check UPMASS_TLE_URL, or give the TLE with --tle FILE."
    if not norad_id or not re.fullmatch(r"[0-9A-Z]+", norad_id):
        raise ServiceError(
            "The service gives no NORAD id for this satellite.", "Give its orbit with --tle FILE."
        )
    url = f"{base_url.rstrip('/')}/{norad_id}"
    reply = send_request(
        "GET", url, timeout=15, limit=100_000, auth=lambda request: request
    )  # skips ~/.netrc
    if isinstance(reply, NoReply) or reply.status != 200:
        reason = reply.reason if isinstance(reply, NoReply) else f"HTTP {reply.status}"
        raise ServiceError(f"Cannot fetch a TLE from {url}: {reason}.", hint)
    try:
        tle = parse_tle(reply.text, url, norad_id)
    except InputError as error:
        raise ServiceError(error.message, hint) from None
    if tle.norad_id != _normalised_id(norad_id):
        raise ServiceError(f"{url} gave the TLE of another satellite, {tle.label}.", hint)
    return tle


def parse_tle(text: str, source: str, norad_id: str | None = None, name: str | None = None) -> Tle:
    """`source` names the text in messages."""
    if messages := omm.read_messages(text, source):
        # Only the wanted satellite's orbits are converted: a catalogue has tens of thousands.
        owners = [
            Tle(printable(each.get("OBJECT_NAME", "")[:40]), "", "", each.get("NORAD_CAT_ID", ""))
            for each in messages
        ]
        wanted = _choose(owners, source, norad_id, name)
        orbits = (
            Tle(owner.name, *omm.tle_lines(message, source), owner.number)
            for owner, message in zip(owners, messages, strict=True)
            if owner in wanted
        )
        return max(orbits, key=lambda tle: tle.epoch)
    found = _find_sets(text)
    if not found:
        raise InputError(
            f"{source} holds no TLE and no OMM.",
            "It must be UTF-8 text: an OMM in CSV, JSON or XML, or a line that starts `1 ` and then one that "
            "starts `2 `, 69 characters each, with a name before them if you like.",
        )
    sets = {tle: found[tle] for tle in _choose(list(found), source, norad_id, name)}
    for tle, numbers in sets.items():
        for line, number, layout in zip((tle.line1, tle.line2), numbers, _LAYOUTS, strict=True):
            _check_line(line, layout, f"{source}:{number}")
        if _normalised_id(tle.line2[2:7]) != tle.norad_id:
            raise InputError(
                f"{source}:{numbers[1]}: the two lines are of different satellites.", _COPY_AGAIN
            )
    return max(sets, key=lambda tle: tle.epoch)


def _choose(orbits: list[Tle], source: str, norad_id: str | None, name: str | None) -> list[Tle]:
    """The orbits of the one satellite that is meant."""
    typed = _normalised_name(name or norad_id or "")
    for matches in (
        lambda tle: True,
        lambda tle: norad_id and tle.norad_id == _normalised_id(norad_id),
        lambda tle: typed and _normalised_name(tle.name) == typed,
        lambda tle: tle.is_called(typed),
    ):
        chosen = list(filter(matches, orbits))
        if len({tle.norad_id or tle.name for tle in chosen}) == 1:
            return chosen
        if chosen and len(chosen) < len(orbits):
            orbits = chosen
            break
    labels = list(dict.fromkeys(tle.label for tle in orbits))
    lack = f", and none for NORAD id {norad_id}" if norad_id and norad_id.isdecimal() and not chosen else ""
    guess = did_you_mean((name or "").upper(), [tle.name for tle in orbits]) if not chosen else ""
    raise InputError(
        f"{source} holds {len(labels)} TLEs{lack}: {', '.join(labels[:5])}{', ...' if labels[5:] else ''}.",
        f"{guess} Give one satellite's name or NORAD id, or keep only its orbit in the file.".strip(),
    )


def _normalised_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


def _normalised_id(norad_id: str) -> str:
    """The id as a number. From 100,000 on, a TLE writes it with a letter first: A0001 is 100001."""
    from sgp4.alpha5 import from_alpha5

    text = printable(norad_id).strip().removesuffix(".0")  # pandas adds ".0" if a column has empty cells
    return str(from_alpha5(text)) if re.fullmatch(r"[A-Z][0-9]{4}", text) else text.lstrip("0")


def _find_sets(text: str) -> dict[Tle, tuple[int, int]]:
    """Find the TLEs in the text, and map each to the line numbers of its two lines."""
    # A set copied from a web page has no-break spaces.
    numbered = enumerate(text.replace("\N{NO-BREAK SPACE}", " ").splitlines(), 1)
    lines = [(number, line.strip()) for number, line in numbered if line.strip()]
    sets = {}
    before = ""
    for (number1, line1), (number2, line2) in pairwise(lines):
        if line1.startswith("1 ") and line2.startswith("2 "):
            name = "" if before.startswith("2 ") else printable(before.removeprefix("0 ")[:40]).strip()
            sets[Tle(name, line1, line2)] = (number1, number2)
        before = line1
    return sets


def _check_line(line: str, layout: str, place: str) -> None:
    from sgp4.io import compute_checksum

    if len(line) != 69:
        raise InputError(f"{place}: the line has {len(line)} characters, and must have 69.", _COPY_AGAIN)
    if not (line.isascii() and re.fullmatch(layout, line)):
        raise InputError(f"{place}: the line's fields are not numbers in their proper columns.", _COPY_AGAIN)
    checksum = compute_checksum(line)
    if checksum != int(line[68]):
        raise InputError(
            f"{place}: the line's checksum is {checksum}, but it ends in {line[68]}: it was altered.",
            _COPY_AGAIN,
        )
