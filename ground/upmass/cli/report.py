"""A report in the terminal. Every string goes through `_text`, so none is read as markup or control."""

from collections.abc import Iterator

from rich import box
from rich.console import Console, Group, JustifyMethod, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from upmass import results
from upmass.core.text import clipped, printable
from upmass.results import Cause, Report, formatting

MAX_ROWS = 40
MAX_COLUMNS = 12
MAX_TABLES = 10

_COLOURS = {
    **dict.fromkeys(["pass", "whole"], "green"),
    **dict.fromkeys(["fail", "timeout", "damaged"], "red"),
    **dict.fromkeys(["incomplete", "interrupted", "unknown", "on_its_way"], "yellow"),
}


def show_report(report: Report, console: Console) -> None:
    console.print(headline(report), soft_wrap=True)
    for alert in report.alerts[:MAX_ROWS]:
        console.print(_text(f"! {alert}", "bold yellow"), soft_wrap=True)
    for title, body in _sections(report):
        console.print()
        show_section(console, title, body)


def headline(report: Report) -> Text:
    verdict = _text(report.verdict.upper(), f"bold {_COLOURS[report.verdict]}")
    gaps = _text(f" {formatting.gaps(report)}".rstrip(), "yellow")
    return Text.assemble(verdict, gaps, "  ", _text(formatting.subject(report), "bold"))


def show_section(console: Console, title: str, body: RenderableType) -> None:
    if title:
        console.print(_text(title, "bold"))
    for segments in console.render_lines(Padding(body, (0, 0, 0, 2))):
        line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        line.rstrip()  # tables pad their lines, which shows in a file or a narrowed window
        console.print(line)


def text_grid(rows: list[tuple[str, str]], labels: str = "dim") -> RenderableType:
    return _grid([[_text(label, labels), _text(value)] for label, value in rows]) if rows else Group()


def _sections(report: Report) -> Iterator[tuple[str, RenderableType]]:
    if report.steps:
        rows = [
            [
                _text(step.name),
                _state(step.status),
                _text(formatting.seconds(step.seconds)),
                _text(formatting.remark(step), "dim"),
            ]
            for step in report.steps
        ]
        yield "Steps", _grid(rows, right=2)
    if facts := formatting.facts(report):
        yield "", text_grid(facts)
    if report.figures:
        rows = [
            [_text(item.name), _text(formatting.cell(item.value)), _text(item.unit)]
            for item in report.figures
        ]
        yield "Figures", _grid(rows, right=1)
    for table in report.tables[:MAX_TABLES]:
        yield table.name, _table(table)
    if len(report.tables) > MAX_TABLES:
        yield "", _more(len(report.tables) - MAX_TABLES, "tables")
    if report.files:
        rows = [
            [
                _text(file.name),
                _text(f"{file.bytes:,} bytes"),
                _state(file.state, formatting.FILE_STATES[file.state]),
            ]
            for file in sorted(report.files, key=lambda file: file.state == "whole")
        ]
        yield "Files", _grid(rows, right=1)
    if rows := [[_text(item.name), _text(item.detail, "dim")] for item in report.conditions if not item.held]:
        yield "The board's conditions not held", _grid(rows)
    shown = report.alerts[:MAX_ROWS]
    if notes := [note for note in report.notes + report.emulator_notes if note not in shown]:
        yield "Notes", _grid([[_text(note)] for note in notes])
    for cause in report.causes[:MAX_ROWS]:
        yield f"Cause, in step {cause.step}" if cause.step else "Cause", _cause(cause)


def _cause(cause: Cause) -> RenderableType:
    lines = [[_text(str(line.number), "dim"), _text(line.text, "red")] for line in cause.lines]
    return Group(
        _text(cause.summary or cause.message),
        *([Padding(_grid(lines, right=0), (0, 0, 0, 2), expand=False)] if lines else []),
        *([_text(cause.hint, "cyan")] if cause.hint else []),
    )


def _table(table: results.Table) -> RenderableType:
    columns, rows = formatting.filled_grid(table, MAX_ROWS, MAX_COLUMNS)
    shown = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, header_style="dim")
    for column, numeric in zip(columns, formatting.numeric_columns(columns, rows), strict=True):
        justify: JustifyMethod = "right" if numeric else "left"
        shown.add_column(_text(formatting.heading(column)), justify=justify, overflow="fold")
    for row in rows:
        shown.add_row(*(_text(formatting.cell(value)) for value in row))
    hidden = {"rows": len(table.rows) - MAX_ROWS, "columns": table.width - MAX_COLUMNS}
    return Group(shown, *(_more(count, what) for what, count in hidden.items() if count > 0))


def _grid(rows: list[list[Text]], right: int | None = None) -> RenderableType:
    grid = Table.grid(padding=(0, 2))
    for at in range(len(rows[0])):
        grid.add_column(justify="right" if at == right else "left", overflow="fold")
    for row in rows[:MAX_ROWS]:
        grid.add_row(*row)
    return Group(grid, _more(len(rows) - MAX_ROWS, "rows")) if len(rows) > MAX_ROWS else grid


def _more(count: int, what: str) -> Text:
    return _text(f"and {count:,} more {what}: --json has them all", "dim")


def _state(state: str, words: str = "") -> Text:
    return _text(words or state.replace("_", " "), _COLOURS.get(state, "dim"))


def _text(text: str, style: str = "") -> Text:
    return Text(clipped(printable(text), 2000), style)
