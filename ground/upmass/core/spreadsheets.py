"""Reads CSV as spreadsheets save it, so that it gives the rows of a clean file."""

import csv
import io
import re

# A first line of `sep=;` is how Excel is told the separator. Saved again, it may gain quotes or empty cells.
_DECLARED = re.compile(r'\A"?sep=(.)"?[,;\t]*(?:\r\n?|\n|\Z)', re.IGNORECASE)
_QUOTED = re.compile(r'"[^"]*"')
_DECIMAL_COMMA = re.compile(r"\s*[-+]?\d+,\d+(?:[eE][-+]?\d+)?\s*")
_SAMPLED_LINES = 50


def read_rows(text: str) -> list[list[str]]:
    """Return the rows, without empty ones and without empty columns at the right.

    Cells are separated by commas, semicolons or tabs. With the last two, `1,5` is read as `1.5`.

    Raises:
        csv.Error: The text is not CSV.
    """
    declared = _DECLARED.match(text)
    text = text[declared.end() :] if declared else text
    separator = declared[1] if declared else _separator(text)
    rows = [
        row for row in csv.reader(io.StringIO(text, newline=""), delimiter=separator) if "".join(row).strip()
    ]
    width = max((at for row in rows for at, cell in enumerate(row, 1) if cell.strip()), default=0)
    if separator == ",":
        return [row[:width] for row in rows]
    return [
        [cell.replace(",", ".") if _DECIMAL_COMMA.fullmatch(cell) else cell for cell in row[:width]]
        for row in rows
    ]


def plain_number(cell: str) -> str:
    """Return a number as `1234.5` if it was formatted as `1,234.5`, `1.234,5`, `1 234,5` or `1234,5`."""
    text = re.sub(r"(?<=\d)\s(?=\d{3}\b)", "", cell.strip())
    if re.fullmatch(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?", text):
        return text.replace(",", "")
    if re.fullmatch(r"[-+]?[1-9]\d{0,2}(\.\d{3})+,\d+", text) or _DECIMAL_COMMA.fullmatch(text):
        return text.replace(".", "").replace(",", ".")
    return text


def _separator(text: str) -> str:
    """Return a semicolon or a tab if the first line and most others have one outside quotes, else a comma.

    csv.Sniffer will not do: it takes decimal commas for separators.
    """
    lines = [line for line in _QUOTED.sub("x", text).splitlines() if line.strip()][:_SAMPLED_LINES]
    for separator in ";\t":
        if lines and separator in lines[0] and 2 * sum(separator in line for line in lines) > len(lines):
            return separator
    # One column has no separator to see, but a heading with no comma over numbers that have one.
    if (
        lines[1:]
        and "," not in lines[0]
        and all(re.fullmatch(r"[-+]?\d+(,\d+)?([eE][-+]?\d+)?", line) for line in lines[1:])
    ):
        return ";"
    return ","
