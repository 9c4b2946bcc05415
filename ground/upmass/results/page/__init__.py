"""Renders a report as one HTML page that needs no network and runs no script."""

from pathlib import Path
from typing import Any

from upmass.core.text import clipped, printable
from upmass.results import formatting
from upmass.results.files import write_text
from upmass.results.report import Event, Report

MAX_ROWS = 300
MAX_COLUMNS = 30
MAX_TABLES = 30


def write_html(report: Report, file: Path | str) -> None:
    """Write a report as one self-contained HTML page, with its plots and images.

    Images are read from the run's files, so call this while those are still in place.

    Args:
        report: The report, as `review`, `rehearse` or `wait` returns it.
        file: The file to write. Its folder is created if needed.

    Raises:
        InputError: The file cannot be written.
    """
    import jinja2

    from upmass.results.page.pictures import pictures
    from upmass.results.page.plots import plots

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "."),
        autoescape=True,
        finalize=_shown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    shown_pictures, left_out = pictures(report.files)
    page = environment.get_template("page.html").render(
        report=report,
        words=formatting,
        timeline=_timeline(report.timeline),
        span=max([(step.started or 0) + (step.seconds or 0) for step in report.steps], default=0) or 1,
        plots=plots(report.tables[:MAX_TABLES]),
        pictures=shown_pictures,
        pictures_left_out=left_out,
        log=report.excerpt,
        marked={line.number for cause in report.causes for line in cause.lines},
        max_rows=MAX_ROWS,
        max_columns=MAX_COLUMNS,
        max_tables=MAX_TABLES,
    )
    write_text(Path(file), page)


def _shown(value: Any) -> Any:
    """Clean and shorten any text that is not the template's own markup. Jinja then escapes it."""
    return clipped(printable(value), 2000) if type(value) is str else value


def _timeline(events: list[Event]) -> list[tuple[Event, str]]:
    """Sort the events, and pair each with the time since the previous one."""
    ordered = sorted(events, key=lambda event: event.time.timestamp())
    times = [event.time.timestamp() for event in ordered]
    return [(event, _gap(times[at] - times[at - 1]) if at else "") for at, event in enumerate(ordered)]


def _gap(seconds: float) -> str:
    if seconds < 120:
        return f"+{seconds:.0f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"+{hours} h {minutes} min" if hours else f"+{minutes} min"
