"""Reads a list of places, as CSV or GeoJSON, into a table of text."""

import csv
import io
import itertools
import json
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from upmass.campaigns.limits import MAX_PLACES, MAX_PLACES_BYTES
from upmass.core.errors import JobError, Problem
from upmass.core.spreadsheets import read_table
from upmass.core.text import clipped, printable

_TITLE_LINES = 20
_LONGITUDE_FIRST = re.compile(r"(?i)CRS:?84|EPSG\W+(4326|4979|4269|4258|4283)\b")
_TO_WGS84 = "Export it with longitudes and latitudes in degrees (WGS 84, EPSG:4326)."
# Text in quotes is matched whole, so that no word inside it is taken for a feature's type.
_JSON_TEXT = re.compile(r'("type"\s*:\s*"Feature")|"(?:[^"\\]|\\.)*"')


@dataclass(frozen=True)
class PlaceRow:
    line: int
    cells: dict[int, str]
    """The row's cells, by the index of their column."""
    point: tuple[str, str] | None = None
    """A GeoJSON feature's latitude and longitude."""
    fault: tuple[str, str] | None = None
    """Why the row cannot be used as a place, and the fix."""


@dataclass(frozen=True)
class PlaceTable:
    headers: list[str]
    header_line: int
    rows: list[PlaceRow]
    separator: str | None
    """The CSV's separator, or None for GeoJSON."""


def read_place_table(path: Path, header_score: Callable[[list[str]], int]) -> PlaceTable:
    """Read the file. A CSV's header is whichever of its first rows has the highest `header_score`."""
    with path.open("rb") as file:
        data = file.read(MAX_PLACES_BYTES + 1)
    if len(data) > MAX_PLACES_BYTES:
        _refuse(path, None, f"It is over {MAX_PLACES_BYTES // 10**6} MB.", "Keep only the places to watch.")
    try:
        text = unicodedata.normalize("NFC", data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        line = data[: error.start].count(b"\n") + 1
        _refuse(path, line, "It is not UTF-8 text.", 'Save it as "CSV UTF-8", or as GeoJSON.')
    is_json = path.suffix.lower().endswith("json") or text.lstrip().startswith("{")
    table = _geojson(path, text) if is_json else _csv(path, text, header_score)
    if not table.rows:
        _refuse(
            path,
            table.header_line,
            "It has no places.",
            "Give a header, as name,lat,lon, and a row for each.",
        )
    if len(table.rows) > MAX_PLACES:
        message = f"It has {len(table.rows):,} places, and a campaign takes {MAX_PLACES:,}."
        _refuse(path, table.rows[MAX_PLACES].line, message, "Keep only the places to watch.")
    return table


def _refuse(path: Path, line: int | None, message: str, fix: str) -> NoReturn:
    raise JobError([Problem(path.name, line, message, fix)]) from None


def _csv(path: Path, text: str, header_score: Callable[[list[str]], int]) -> PlaceTable:
    lines = io.StringIO(text, newline="").readlines()

    def score(skipped: int) -> int:
        # A title above the header may lack the separator and mislead its detection, so each candidate line is
        # parsed as if the file began there.
        rows = read_table("".join(lines[skipped : skipped + _TITLE_LINES])).rows
        return header_score(rows[1]) if 1 in rows else -1

    try:
        skipped = max(range(min(len(lines), _TITLE_LINES)), key=score, default=0)
        table = read_table("".join(lines[skipped:]))
    except csv.Error as error:
        _refuse(path, None, f"It is not CSV: {error}.", "Look for a quote that is never closed.")
    headers = [cell.strip() for cell in table.rows.get(1, [])]
    while headers and not headers[-1]:
        headers.pop()
    rows, line_breaks = [], 0
    for number, cells in table.rows.items():
        fault = None
        if "".join(cells[len(headers) :]).strip():
            message = f"The row has more cells than the header's {len(headers)}."
            fault = (
                message,
                f'Put "quotes" around a cell that holds {table.separator!r}, or name every column.',
            )
        elif any(cell.count(table.separator) >= len(headers) - 1 and "\n" in cell for cell in cells):
            fault = "A cell runs on over whole rows.", "Look for a quote that is never closed."
        rows.append(PlaceRow(skipped + number + line_breaks, dict(enumerate(cells)), fault=fault))
        line_breaks += "".join(cells).count("\n")
    return PlaceTable(headers, skipped + 1, rows[1:], table.separator)


def _geojson(path: Path, text: str) -> PlaceTable:
    try:
        # Numbers stay as they were written, since parameters are text.
        document = json.loads(text, parse_float=str, parse_int=str, parse_constant=str)
    except (json.JSONDecodeError, RecursionError) as error:
        why = getattr(error, "msg", "its brackets are nested too deeply")
        _refuse(path, getattr(error, "lineno", None), f"It is not valid JSON: {why}.", "Export it again.")
    match document:
        case {"type": "Feature"}:
            features = [document]
        case {"features": list(features)}:
            pass
        case _:
            _refuse(path, 1, "It is JSON, but no GeoJSON FeatureCollection.", "Export it as GeoJSON, or CSV.")
    if document.get("crs") and not _LONGITUDE_FIRST.search(system := json.dumps(document["crs"])):
        line = text.count("\n", 0, text.find('"crs"')) + 1
        _refuse(path, line, f"Its coordinates are in another system: {clipped(system, 120)}.", _TO_WGS84)
    starts = [0, *(found.start() for found in _JSON_TEXT.finditer(text) if found[1])]
    gaps = (text.count("\n", *span) for span in itertools.pairwise(starts))
    lines = [1 + count for count in itertools.accumulate(gaps)]
    columns: dict[str, int] = {}
    rows = []
    for line, feature in zip(itertools.chain(lines, itertools.repeat(1)), features, strict=False):
        properties = feature.get("properties") if isinstance(feature, dict) else None
        given = properties.items() if isinstance(properties, dict) else ()
        cells = {columns.setdefault(name, len(columns)): _as_text(value) for name, value in given}
        rows.append(_feature(line, cells, feature))
    return PlaceTable(list(columns), rows[0].line if rows else 1, rows, None)


def _feature(line: int, cells: dict[int, str], feature: Any) -> PlaceRow:
    match feature:
        case {"geometry": {"type": "Point", "coordinates": [str(longitude), str(latitude), *_]}}:
            return PlaceRow(line, cells, (latitude, longitude))
        # GeoJSON that was converted from a shapefile often has each point as a MultiPoint with one member.
        case {"geometry": {"type": "MultiPoint", "coordinates": [[str(longitude), str(latitude), *_]]}}:
            return PlaceRow(line, cells, (latitude, longitude))
        case {"geometry": {"type": str(kind)}} if kind != "Point":
            message = f"The geometry is a {clipped(printable(kind), 30)}, and a place is one point."
            return PlaceRow(
                line, cells, fault=(message, "Give it a Point, such as its centroid, or remove it.")
            )
    return PlaceRow(line, cells, ("", ""))


def _as_text(value: Any) -> str:
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value)
    return "" if value is None else json.dumps(value)
