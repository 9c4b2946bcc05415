"""Writes a history as GeoJSON (RFC 7946)."""

import json
from pathlib import Path

from upmass.core.disk import disk_errors
from upmass.core.progress import SILENT, Progress
from upmass.results.cells import Value
from upmass.results.history import History
from upmass.results.history_rows import history_rows
from upmass.results.report_files import save_reports


@disk_errors()
def write_geojson(history: History, file: Path | str, *, progress: Progress = SILENT) -> None:
    """Write a history as GeoJSON, with a point for each run, and the CSV's columns as its properties.

    A run with no place has a null geometry.

    Args:
        history: What `history` returns.
        file: The file to write. Its folder is created if needed.
        progress: Hears if an earlier file is renamed aside, because it may have been edited.

    Raises:
        InputError: The file is not such a history, cannot be written, or would have over 10 million values.
    """
    header, rows = history_rows(history)
    mixed = {name for name in header if len({_kind(row.get(name)) for row in rows} - {None}) > 1}
    features = [
        {
            "type": "Feature",
            "geometry": run.target and {"type": "Point", "coordinates": [run.target[1], run.target[0]]},
            "properties": {name: _property(row.get(name), as_text=name in mixed) for name in header},
        }
        for run, row in zip(history.runs, rows, strict=True)
    ]
    lines = ",\n".join(json.dumps(feature, ensure_ascii=False, allow_nan=False) for feature in features)
    text = f'{{"type": "FeatureCollection", "generator": "upmass", "format": 1, "features": [\n{lines}\n]}}\n'
    save_reports([(Path(file), text)], "geojson", progress)


def _kind(value: Value) -> type | None:
    return None if value is None else float if type(value) is int else type(value)


def _property(value: Value, as_text: bool) -> Value:
    """Convert a value for GIS tools, which need one type in each column and integers that fit in int64."""
    if value is None or isinstance(value, str):
        return value
    return json.dumps(value) if as_text else float(value) if abs(value) >= 2**63 else value
