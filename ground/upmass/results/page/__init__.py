"""Renders a report or a history as an HTML page that needs no network and runs no script."""

from collections.abc import Iterator
from pathlib import Path

from upmass.core.disk import disk_errors
from upmass.core.progress import SILENT, Progress
from upmass.results import layout
from upmass.results.history import History
from upmass.results.history_table import tabulate_history
from upmass.results.page.output_plots import output_plots
from upmass.results.page.pictures import pictures
from upmass.results.page.place_cards import places_on_page
from upmass.results.page.plots import plots
from upmass.results.page.rendering import render
from upmass.results.page.trends import release_changes, trends
from upmass.results.report import Event, Report
from upmass.results.report_files import save_reports

MAX_ROWS = 300
MAX_COLUMNS = 30
MAX_TABLES = 30
MAX_FIGURE_COLUMNS = 8


@disk_errors()
def write_html(report: Report | History, file: Path | str, *, progress: Progress = SILENT) -> None:
    """Write a report or a history as one self-contained HTML page, with its plots and images.

    Images are read from the run's files, so call this while those are still in place. A history's `reports`
    get pages of their own, which its page links to: those of `week.html` are in `week-runs/`.

    Args:
        report: What `review`, `rehearse`, `wait` or `history` returns.
        file: The file to write. Its folder is created if needed.
        progress: Hears if an earlier report is renamed aside, because it may have been edited.

    Raises:
        InputError: A file exists and is not such a page, or it cannot be written. None was changed.
    """
    file = Path(file)
    pages = _history_pages(report, file) if isinstance(report, History) else [(file, _page(report, file))]
    save_reports(pages, "html", progress)


def _page(report: Report, file: Path) -> str:
    drawn, undrawn = output_plots(report)
    shown_pictures, left_out = pictures([file for file in report.files if file.name not in drawn])
    return render(
        "page.html",
        file,
        report=report,
        attention=layout.needs_attention(report) + undrawn,
        drawn=list(drawn.values()),
        notes=layout.notes(report),
        background=layout.background(report),
        has_no_times=layout.has_no_times,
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


def _history_pages(history: History, file: Path) -> Iterator[tuple[Path, str]]:
    """Yield the pages one at a time, since a mission's pages may not fit in memory together."""
    pages = {run_id: file.parent / f"{file.stem}-runs" / f"{run_id}.html" for run_id in history.reports}
    columns, groups = tabulate_history(history, MAX_FIGURE_COLUMNS)
    shown, left_out = trends(history)
    text = render(
        "history.html",
        file,
        history=history,
        columns=columns,
        groups=groups,
        pages=pages,
        plots=shown,
        plots_left_out=left_out,
        changed=release_changes(history.runs),
        **places_on_page(history),
    )
    for run_id, page in pages.items():
        yield page, _page(history.reports[run_id], page)
    yield file, text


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
