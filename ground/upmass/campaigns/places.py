"""Turns the rows of a list into a campaign's places. Each row that cannot be one is reported."""

import math
import re
from collections.abc import Mapping
from pathlib import Path

from upmass.campaigns.columns import PlaceColumns, header_score
from upmass.campaigns.facts import CampaignSite
from upmass.campaigns.limits import MAX_NAME, MAX_PRIORITIES
from upmass.campaigns.place_files import PlaceRow, PlaceTable, read_place_table
from upmass.core.errors import InputError, JobError, Problem
from upmass.core.spreadsheets import decimal_marks, meanings, readings
from upmass.core.text import clipped, printable
from upmass.job import KeyLocator
from upmass.operations import GroundTarget, check_parameters

_MAX_PROBLEMS = 20
_IN_DEGREES = "Write degrees, north and east positive, as 51.48 or 51°29'N."


def read_places(
    path: Path, named: Mapping[str, str], defaults: Mapping[str, str], locator: KeyLocator
) -> list[CampaignSite]:
    """`named` is the campaign's `columns`, and `defaults` are the job's parameters."""
    table = read_place_table(path, lambda cells: header_score(cells, named.values()))
    reader = _RowReader(table, PlaceColumns(path.name, table, named, defaults, locator), defaults)
    sites: dict[str, tuple[CampaignSite, int]] = {}
    problems = []
    for number, row in enumerate(table.rows, 1):
        try:
            site = reader.site(row)
            first, line = sites.setdefault(site.key, (site, row.line))
            if first != site:
                raise InputError(
                    f"{site.key} is also at line {line}, with another priority or other parameters.",
                    "Remove one, or give it another name.",
                )
        except InputError as error:
            # Name the feature, since a line number is no help when the GeoJSON is all on one line.
            feature = "" if table.separator else f"Feature {number}: "
            problems.append(Problem(path.name, row.line, feature + error.message, error.hint))
    if more := problems[_MAX_PROBLEMS:]:
        rest = Problem(
            path.name, more[0].line, f"{len(more):,} more places are wrong.", "Fix those above first."
        )
        problems[_MAX_PROBLEMS:] = [rest]
    if (priorities := len({site.priority for site, _ in sites.values()})) > MAX_PRIORITIES:
        message = f"It has {priorities:,} different priorities, and a campaign takes {MAX_PRIORITIES}."
        problems.append(Problem(path.name, None, message, "Group them into levels, such as 1 to 5."))
    if problems:
        raise JobError(problems)
    return [site for site, _ in sites.values()]


class _RowReader:
    def __init__(self, table: PlaceTable, columns: PlaceColumns, defaults: Mapping[str, str]) -> None:
        self._columns, self._defaults, self._separator = columns, defaults, table.separator or ","
        numeric = [at for role, at in columns.roles.items() if role != "name"]
        self._marks = decimal_marks(row.cells.get(at, "") for row in table.rows for at in numeric)

    def site(self, row: PlaceRow) -> CampaignSite:
        if row.fault:
            raise InputError(*row.fault)
        cells = {role: row.cells.get(at, "").strip() for role, at in self._columns.roles.items()}
        name = " ".join(printable(cells.get("name", "")).split())
        target = _target(name, *(row.point or (cells["lat"], cells["lon"])))
        parameters = {
            parameter: self._parameter(parameter, text)
            for parameter, at in self._columns.parameters.items()
            if (text := row.cells.get(at, "").strip())
        }
        check_parameters(parameters, self._defaults)
        priority = _finite(self._plain_number(cells.get("priority") or "0"))
        if priority is None:
            message = f"The priority {clipped(cells['priority'], 30)!r} is not a number."
            raise InputError(message, "Write a number, or nothing for 0. A higher one comes first.")
        return CampaignSite(clipped(name, MAX_NAME) or target.position, target, priority, parameters)

    def _parameter(self, name: str, text: str) -> str:
        """Undo a spreadsheet's formatting of a number or a boolean, if the parameter's default is one."""
        default = self._defaults[name]
        if not all(letter.isprintable() or letter in "\t\n" for letter in text):
            raise InputError(f"The value of {name} holds a control character.", "Type it again.")
        if default in ("true", "false") and text.lower() in ("true", "false"):
            return text.lower()
        if _finite(default) is None:
            return text
        number = self._plain_number(text)
        # Tools such as pandas write 60 as 60.0 in a column with empty cells, and the job's int() would refuse
        # that.
        return number if "." in default else re.sub(r"^(-?\d+)\.0+$", r"\1", number)

    def _plain_number(self, text: str) -> str:
        text = re.sub(r"^\u2212", "-", text)
        if set(readings(text).values()) == {text}:
            return text
        number, *others = meanings(text, self._marks, self._separator)
        if others:
            raise InputError(f"{text} may mean {number} or {others[0]}.", "Write it with no thousands mark.")
        return number


def _target(name: str, latitude: str, longitude: str) -> GroundTarget:
    if not (latitude and longitude):
        raise InputError(f"{clipped(name, 40) or 'The row'} has no coordinates.", "Give both, or remove it.")
    # Coordinates never reach 1,000 degrees, so a comma can only be the decimal mark.
    texts = [text.replace(",", ".") for text in (latitude, longitude)]
    shown = " and ".join(repr(clipped(text, 30)) for text in (latitude, longitude))
    numbers = list(map(_finite, texts))
    if any(number and abs(number) > 360 for number in numbers):
        raise InputError(
            f"The coordinates {shown} are not degrees: they look projected, or have lost their decimal mark.",
            "Export the list in WGS 84 (EPSG:4326), or name the columns that have degrees in `columns`.",
        )
    try:
        plain = (
            text if number is None else f"{number:.9f}" for text, number in zip(texts, numbers, strict=True)
        )
        return GroundTarget.parse(GroundTarget.parse(";".join(plain)).position)
    except InputError as error:
        message = f"Cannot read {shown} as a position." if "Cannot read" in error.message else error.message
        raise InputError(
            message, f"Are the two swapped? {_IN_DEGREES}" if "swapped" in error.hint else _IN_DEGREES
        ) from None


def _finite(text: str) -> float | None:
    try:
        return number if math.isfinite(number := float(text)) else None
    except ValueError:
        return None
