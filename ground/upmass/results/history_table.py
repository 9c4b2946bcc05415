"""A history as rows of text, for both the terminal and the HTML page."""

from datetime import UTC, datetime

from upmass.results import formatting
from upmass.results.history import History, HistoryRun

Group = list[tuple[HistoryRun, list[str]]]


def tabulate_history(history: History, max_figures: int) -> tuple[list[str], list[Group]]:
    """Return the headings, each after `<` or `>` for its alignment, and the rows. No column is empty.

    The rows are in groups: the failures, then each place's other runs, then those with no place.
    Each figure has a column, unless there are over `max_figures`. Then one column has each run's first few.
    """
    if not history.runs:
        return [], []
    labels, places = history.figure_labels, history.places
    where = {run.run_id: place.label for place in places for run in place.runs}
    cells = {run.run_id: _cells(run, where.get(run.run_id, ""), labels, max_figures) for run in history.runs}
    first = cells[history.runs[0].run_id]
    kept = [at for at in range(len(first)) if any(row[at][1] for row in cells.values())]
    by_place = [*(place.runs for place in places), [run for run in history.runs if not run.target]]
    groups = [history.failures, *([run for run in runs if not run.is_failure] for runs in by_place)]
    return [first[at][0] for at in kept], [
        [(run, [cells[run.run_id][at][1] for at in kept]) for run in runs] for runs in groups if runs
    ]


def _cells(run: HistoryRun, place: str, labels: list[str], max_figures: int) -> list[tuple[str, str]]:
    values = {label: formatting.cell(value) for label, value in run.values.items() if value is not None}
    if len(labels) > max_figures:
        first = [f"{label}={value}" for label, value in values.items()]
        figures = [
            ("<figures", ", ".join(first[:max_figures]) + (", ..." if len(first) > max_figures else ""))
        ]
    else:
        figures = [(f">{label}", values.get(label, "")) for label in labels]
    capture = ""
    if run.capture_start and run.capture_end:
        # A run may work on the capture of an earlier day.
        same_day = _time(run.capture_start, "%F") == _time(run.start, "%F")
        capture = f"{_time(run.capture_start, '%T' if same_day else '%F %T')}-{_time(run.capture_end, '%T')}"
    return [
        ("<run", run.run_id),
        ("<place", place),
        ("<window (UTC)", formatting.minute(run.start)),
        ("<satellite", run.satellite_id),
        ("<release", formatting.short_release(run.release)),
        (
            "<parameters",
            ", ".join(f"{name}={formatting.cell(value)}" for name, value in run.parameters.items()),
        ),
        ("<capture", capture),
        ("<verdict", formatting.with_gaps(run.outcome, run.gaps)),
        *figures,
        (">bytes up", "" if run.bytes_up is None else f"{run.bytes_up:,}"),
        (">bytes down", f"{run.bytes_down:,}" if run.bytes_down else ""),
    ]


def _time(seconds: int, form: str) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime(form)
