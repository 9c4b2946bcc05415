"""A report in the terminal. All text goes through `_text`, so none is read as markup or escape codes."""

from collections.abc import Iterator

from rich import box
from rich.console import Console, Group, JustifyMethod, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from upmass import results
from upmass.cli.output import print_unpadded
from upmass.core.text import clipped, printable
from upmass.results import Cause, Report, formatting, layout

MAX_ROWS = 40
# Without --verbose, a table shows only this many rows, so that it does not hide what follows.
BRIEF_ROWS = 12
MAX_COLUMNS = 12
MAX_TABLES = 10

Section = tuple[str, RenderableType]

_COLOURS = {
    **dict.fromkeys(["pass", "whole"], "green"),
    **dict.fromkeys(["fail", "timeout", "damaged"], "red"),
    **dict.fromkeys(["incomplete", "interrupted", "unknown", "on_its_way"], "yellow"),
}


def show_report(report: Report, console: Console, verbose: bool = False) -> None:
    console.print(headline(report), soft_wrap=True)
    for cause in layout.causes(report)[:MAX_ROWS]:
        console.print()
        show_section(console, f"Cause, in step {cause.step}" if cause.step else "Cause", _cause(cause))
    for title, body in [*_answer(report, verbose), *_remarks(report), *_run(report, verbose)]:
        console.print()
        show_section(console, title, body)
    if not verbose and report.verdict == "pass" and (count := len(report.emulator_notes)):
        console.print()
        notes = "1 note" if count == 1 else f"{count:,} notes"
        console.print(_text(f"--verbose adds {notes} on what the emulator left unchecked or allowed.", "dim"))


def headline(report: Report) -> Text:
    styles = f"bold {_COLOURS[report.verdict]}", "yellow", "bold"
    return Text.assemble(*map(_text, formatting.headline(report), styles))


def show_section(console: Console, title: str, body: RenderableType) -> None:
    if title:
        console.print(_text(title, "bold"), soft_wrap=True)
    print_unpadded(console, Padding(body, (0, 0, 0, 2)))


def text_grid(rows: list[tuple[str, str]], labels: str = "dim") -> RenderableType:
    return _grid([[_text(label, labels), _text(value)] for label, value in rows]) if rows else Group()


def _answer(report: Report, verbose: bool) -> Iterator[Section]:
    if report.figures:
        rows = [(item.name, f"{formatting.cell(item.value)} {item.unit}") for item in report.figures]
        yield "Figures", text_grid(rows, labels="")
    tables = [table for table in report.tables if verbose or not layout.has_no_times(table)]
    for table in tables[:MAX_TABLES]:
        yield table.name, _table(table, MAX_ROWS if verbose else BRIEF_ROWS)
    if len(tables) > MAX_TABLES:
        yield "", _more(len(tables) - MAX_TABLES, "tables")
    if files := report.files if verbose else layout.outputs(report):
        plotted = {plot.file for plot in report.plots}
        listing = [_file(file, file.name in plotted) for file in files]
        folders = {file.path.parent for file in files if file.path}
        where = f", in {folders.pop()}" if len(folders) == 1 else ""
        yield f"{'Files' if verbose else 'Outputs'}{where}", _grid(listing, right=1)


def _file(file: results.File, is_plotted: bool) -> list[Text]:
    if file.state == "whole":
        state = _text("--html FILE plots it" if is_plotted else "", "dim")
    else:
        state = _state(file.state, formatting.FILE_STATES[file.state])
    return [_text(file.name), _text(f"{file.bytes:,} bytes"), state]


def _remarks(report: Report) -> Iterator[Section]:
    if sentences := layout.needs_attention(report):
        yield "Needs attention", bullets(sentences, "yellow")
    if sentences := layout.notes(report):
        yield "Notes", bullets(sentences)


def _run(report: Report, verbose: bool) -> Iterator[Section]:
    if report.steps:
        # A cause, or "Needs attention", has already given these steps' reasons.
        explained = {cause.step for cause in report.causes}
        explained.update(step.name for step in report.steps if step.status == "skipped")
        rows = [
            [
                _text(step.name),
                _state(step.status),
                _text(formatting.seconds(step.seconds)),
                _text("" if step.reason and step.name in explained else formatting.remark(step), "dim"),
            ]
            for step in report.steps
        ]
        yield "Steps", _grid(rows, right=2)
    if facts := formatting.facts(report) + (formatting.background_facts(report) if verbose else []):
        yield "Run", text_grid(facts)
    if verbose and (sentences := layout.background(report)):
        yield "Limits of this rehearsal", bullets(sentences)


def bullets(sentences: list[str], style: str = "") -> RenderableType:
    return _grid([[_text("-", style), _text(sentence, style)] for sentence in sentences], gap=1)


def _cause(cause: Cause) -> RenderableType:
    lines = [[_text(f"log:{line.number}", "dim"), _text(line.text, "red")] for line in layout.evidence(cause)]
    return Group(
        _text(cause.summary or cause.message),
        *([_text(cause.finding, "red")] if cause.finding else []),
        *([Padding(_grid(lines, right=0), (0, 0, 0, 2), expand=False)] if lines else []),
        *([_text(cause.hint, "cyan")] if cause.hint else []),
    )


def _table(table: results.Table, max_rows: int) -> RenderableType:
    columns, rows = formatting.filled_grid(table, max_rows, MAX_COLUMNS)
    shown = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, header_style="dim")
    for column, numeric in zip(columns, formatting.numeric_columns(columns, rows), strict=True):
        justify: JustifyMethod = "right" if numeric else "left"
        shown.add_column(_text(formatting.heading(column)), justify=justify, overflow="fold")
    for row in rows:
        shown.add_row(*(_text(formatting.cell(value)) for value in row))
    hidden = {"rows": len(table.rows) - max_rows, "columns": table.width - MAX_COLUMNS}
    return Group(shown, *(_more(count, what) for what, count in hidden.items() if count > 0))


def _grid(rows: list[list[Text]], right: int | None = None, gap: int = 2) -> RenderableType:
    grid = Table.grid(padding=(0, gap))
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
