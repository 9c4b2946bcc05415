"""Reads CSV as spreadsheets save it, so that it gives the rows and the numbers of a clean file."""

import csv
import io
import re
from collections.abc import Iterable
from dataclasses import dataclass

# A first line of `sep=;` is how Excel is told the separator. Saved again, it may gain quotes or empty cells.
_DECLARED = re.compile(r'\A"?sep=(.)"?[,;\t]*(?:\r\n?|\n|\Z)', re.IGNORECASE)
_QUOTED = re.compile(r'"[^"]*"')
_FORMATTED = re.compile(r"\d[,\s'\u2019]\d|\.\d{3}\.")
_SAMPLED_LINES = 50
# The pattern of a number, for each decimal mark. The other mark, a space or an apostrophe may separate the
# thousands.
_NUMBERS = {
    mark: re.compile(
        rf"[-+]?(?:\d+|[1-9]\d{{0,2}}(?:[{other}\s'\u2019]\d{{3}})+)(?:[{mark}]\d+)?(?:[eE][-+]?\d+)?"
    )
    for mark, other in (".,", ",.")
}


@dataclass(frozen=True)
class CsvTable:
    rows: dict[int, list[str]]
    """The rows that are not empty, by their numbers in the file."""
    separator: str

    @property
    def width(self) -> int:
        return max(map(len, self.rows.values()), default=0)

    @property
    def is_plain(self) -> bool:
        """Whether no cell has a decimal comma or digits in groups."""
        return not any(_FORMATTED.search(cell) for row in self.rows.values() for cell in row)

    def as_one_column(self) -> "CsvTable":
        """Undo the split if the file is one column, whose numbers were split at their decimal commas."""
        heading, *others = list(self.rows.values()) or [[]]
        was_split = self.separator == "," and len(heading) == 1 and self.width == 2
        if not (was_split and all(readings(",".join(row)) for row in others)):
            return self
        return CsvTable({number: [",".join(row)] for number, row in self.rows.items()}, ";")


def read_table(text: str) -> CsvTable:
    """Cells are separated by commas, semicolons or tabs. Empty columns at the right are left out.

    Raises:
        csv.Error: The text is not CSV.
    """
    declared = _DECLARED.match(text)
    text = text[declared.end() :] if declared else text
    separator = declared[1] if declared else _separator(text)
    numbered = enumerate(csv.reader(io.StringIO(text, newline=""), delimiter=separator), 2 if declared else 1)
    rows = {number: row for number, row in numbered if "".join(row).strip()}
    width = max((at for row in rows.values() for at, cell in enumerate(row, 1) if cell.strip()), default=0)
    return CsvTable({number: row[:width] for number, row in rows.items()}, separator)


def readings(cell: str) -> dict[str, str]:
    """Map each decimal mark with which the cell is a valid number to that number. `1,024` has two."""
    return {
        mark: re.sub(rf"[^-+\deE{mark}]", "", cell).replace(",", ".")
        for mark, number in _NUMBERS.items()
        if number.fullmatch(cell.strip())
    }


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The decimal marks of the cells that can be read in only one way, such as `1,5` and `1,234.5`."""
    return {mark for ways in map(readings, cells) if len(ways) == 1 for mark in ways}


def meanings(cell: str, marks: set[str], separator: str) -> list[str]:
    """The numbers that a cell may stand for in a file with these decimal marks, or else the cell's text."""
    ways = readings(cell)
    if not marks:
        # No cell shows the file's decimal mark, so guess it. Programs write a point, and a spreadsheet that
        # uses a decimal comma separates its cells with semicolons.
        marks = {"."} if "," not in cell else {","} if separator == ";" else {".", ","}
    return sorted({ways[mark] for mark in (marks & ways.keys() or ways)}) or [cell]


def _separator(text: str) -> str:
    """Return a semicolon or a tab if the first line and most others have one outside quotes, else a comma.

    csv.Sniffer will not do: it takes decimal commas for separators.
    """
    lines = [line for line in _QUOTED.sub("x", text).splitlines() if line.strip()][:_SAMPLED_LINES]
    for separator in ";\t":
        if lines and separator in lines[0] and 2 * sum(separator in line for line in lines) > len(lines):
            return separator
    return ","
