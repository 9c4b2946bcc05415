"""Record figures, tables and plots for the report, and read the run's parameters."""

import json
import os
from typing import Any, Iterable, Optional, Sequence


def emit(**fields: Any) -> None:
    """Append one line for the runner to read. Outside a run this does nothing."""
    with open(os.environ.get("UPMASS_RECORDS", os.devnull), "a") as records:
        records.write(json.dumps(fields) + "\n")


def figure(name: str, value: Any, unit: str = "") -> None:
    """Record one named number (or text) for the report."""
    emit(figures={"name": name, "value": value, "unit": unit})


def table(name: str, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Record a named table for the report."""
    emit(tables={"name": name, "columns": list(columns), "rows": [list(row) for row in rows]})


def plot(path: Any, **how: Any) -> None:
    """Have the report's page draw an output with axes: a grey image, or a .npy file of one or two dimensions.

    x, y: ("label (unit)", first, last), the positions of the first and last column and row.
    values: the label of the values. For an image, ("label (unit)", black, white) also gives their range.
    decibels: True shows powers as 10 log10 of each.
    classes: for a map of class numbers, their names. `colours` may give a "#rrggbb" for each.
    """
    emit(plots=dict(how, file=os.fsdecode(path)))


def parameter(name: str, default: Optional[str] = None) -> Optional[str]:
    """The value from `--set name=value`, else from the job's `[parameters]`."""
    return os.environ.get("PARAM_" + name, default)
