"""Results go to standard output; progress, notes and errors to standard error. All of it as plain text."""

import json
import sys
import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from upmass.core.progress import Progress
from upmass.core.text import escaped

if TYPE_CHECKING:
    import rich.console
    import rich.progress

Rows = Iterable[Sequence[object]]


def console(stderr: bool = False) -> "rich.console.Console":
    from rich.console import Console

    # In a pipe, folding would break the ids and commands that scripts and people copy.
    wide = None if (sys.stderr if stderr else sys.stdout).isatty() else 200
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, width=wide)


def say(text: str = "", style: str = "") -> None:
    console().print(escaped(text), style=style, soft_wrap=True)


def note(text: str, style: str = "yellow") -> None:
    console(stderr=True).print(escaped(text), style=style, soft_wrap=True)


def table(columns: Sequence[str], rows: Rows, empty: str = "", stderr: bool = False) -> None:
    """Print a table, or `empty` if it has no rows. A heading that starts with `>` aligns its column right."""
    from rich.table import Table

    shown = Table(box=None, pad_edge=False, header_style="dim")
    for column in columns:
        justify: rich.console.JustifyMethod = "right" if column[:1] == ">" else "left"
        # People copy run ids, times and window types, so those are never folded.
        shown.add_column(
            column.lstrip(">"),
            justify=justify,
            overflow="fold",
            no_wrap=column in ("run", "type", "window (UTC)"),
        )
    for row in rows:
        shown.add_row(*(escaped(str(cell)) for cell in row))
    print_unpadded(console(stderr), shown if shown.rows else empty)


def print_unpadded(terminal: "rich.console.Console", body: "rich.console.RenderableType") -> None:
    """Print without rich's padding at the ends of lines, which shows in a file or a narrowed window."""
    from rich.text import Text

    for segments in terminal.render_lines(body):
        line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        line.rstrip()
        terminal.print(line)


def print_json(document: Any) -> None:
    from pydantic_core import to_jsonable_python

    print(json.dumps(to_jsonable_python(document), indent=2), flush=True)


def show(flags: Mapping[str, Any], document: Any, text: str) -> None:
    """Print a command's result: the document with `--json`, else the text."""
    if flags["json"]:
        print_json(document)
    else:
        say(text)


def show_list(
    flags: Mapping[str, Any], document: Any, columns: Sequence[str], rows: Rows, empty: str = ""
) -> None:
    """Print a command's result: the document with `--json`, else a table."""
    if flags["json"]:
        print_json(document)
    else:
        table(columns, rows, empty)


class _Terminal(Progress):
    """Shows each note once, and progress bars if standard error is a terminal."""

    def __init__(self) -> None:
        self.bars: rich.progress.Progress | None = None
        self._tasks: dict[str, rich.progress.TaskID] = {}
        self._lock = threading.Lock()
        self._said: set[str] = set()

    def note(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            note(text)

    def advance(self, task: str, done: int, total: int) -> None:
        if not sys.stderr.isatty():
            return
        import rich.progress

        with self._lock:
            if self.bars is None:
                self.bars = rich.progress.Progress(
                    console=console(stderr=True), transient=True, redirect_stdout=False
                )
                self.bars.start()
            if task not in self._tasks:
                self._tasks[task] = self.bars.add_task(task)
            self.bars.update(self._tasks[task], completed=done, total=total)
            if done == total:
                self.stop()

    def stop(self) -> None:
        if self.bars:
            self.bars.stop()
        self.bars, self._tasks = None, {}


TERMINAL = _Terminal()
