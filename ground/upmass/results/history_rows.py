"""A history as a flat table with a row for each run, for CSV and GeoJSON."""

from upmass.core.errors import InputError
from upmass.core.text import one_line
from upmass.core.times import iso
from upmass.results.cells import Value
from upmass.results.gaps import summary
from upmass.results.history import History

MAX_CELLS = 10_000_000
_RUN_COLUMNS = (
    *("run_id", "satellite_id", "job", "start", "duration", "release", "latitude", "longitude"),
    *("capture_start", "capture_end", "stage", "verdict", "gaps", "seconds", "bytes_up", "bytes_down"),
    *("place", "campaign", "capture_seconds"),
)
# GIS tools treat a column with one of these names as the row's geometry or id.
_RESERVED = ("geometry", "wkt", "id", "fid")
# A report gives these as text, which would turn a whole column of numbers into text.
_NOT_NUMBERS = ("NaN", "Infinity", "-Infinity")


def history_rows(history: History) -> tuple[list[str], list[dict[str, Value]]]:
    """Return the headings, and the rows, earliest first. A row leaves out the values that its run lacks."""
    taken = {*_RUN_COLUMNS, *_RESERVED}

    def heading(kind: str, wanted: str) -> str:
        # GIS tools do not tell headings apart by their case.
        name = one_line(wanted)
        while not name or name.casefold() in taken:
            name = f"{kind} {name}".strip()
        taken.add(name.casefold())
        return name

    names = dict.fromkeys(name for run in history.runs for name in run.parameters)
    parameters = {name: heading("parameter", f"parameter {name}") for name in names}
    figures = {label: heading("figure", label) for label in history.figure_labels}
    if (len(figures) + len(parameters)) * len(history.runs) > MAX_CELLS:
        raise InputError(f"The table would take over {MAX_CELLS:,} cells.", "Use --json, or fewer runs.")
    rows: list[dict[str, Value]] = []
    for run in history.runs:
        row = run.model_dump(include=set(_RUN_COLUMNS))
        row |= {name: row[name] and iso(row[name]) for name in ("start", "capture_start", "capture_end")}
        row |= zip(("latitude", "longitude"), run.target or (), strict=False)
        row |= {parameters[name]: value for name, value in run.parameters.items()}
        row |= {figures[label]: value for label, value in run.values.items() if value not in _NOT_NUMBERS}
        rows.append(row | {"gaps": summary(run.gaps)})
    return [*_RUN_COLUMNS, *parameters.values(), *figures.values()], rows
