"""The report as one HTML page that needs no network and runs no script."""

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
    """Call it while the run's files are still in place: the pictures are read from them."""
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
    """Whatever is not the template's own markup is cleaned and bounded before it is escaped."""
    return clipped(printable(value), 2000) if type(value) is str else value


def _timeline(events: list[Event]) -> list[tuple[Event, str]]:
    """Each event in order, with the time since the one before."""
    ordered = sorted(events, key=lambda event: event.time.timestamp())
    times = [event.time.timestamp() for event in ordered]
    return [(event, _gap(times[at] - times[at - 1]) if at else "") for at, event in enumerate(ordered)]


def _gap(seconds: float) -> str:
    if seconds < 120:
        return f"+{seconds:.0f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"+{hours} h {minutes} min" if hours else f"+{minutes} min"
