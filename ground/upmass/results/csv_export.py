"""Writes a report's figures and tables as CSV."""

import csv
import io
from pathlib import Path

from upmass.core.errors import InputError
from upmass.core.text import printable
from upmass.results.files import write_text
from upmass.results.report import Report, Value

MAX_CELLS = 10_000_000
# A spreadsheet takes a cell that starts so for a formula.
_FORMULA = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")


def write_csv(report: Report, file: Path | str) -> None:
    """Write a report's figures and tables as one CSV file.

    There is a row for each figure and for each row of each table, and the `table` column says which. Text
    that a spreadsheet would take for a formula gets a leading `'`.

    Args:
        report: The report, as `review`, `rehearse` or `wait` returns it.
        file: The file to write. Its folder is created if needed.

    Raises:
        InputError: The file cannot be written, or it would have over 10 million cells.
    """
    widths = sum(table.width for table in report.tables)
    if widths * max((len(table.rows) for table in report.tables), default=0) > MAX_CELLS:
        raise InputError(f"The tables would take over {MAX_CELLS:,} cells.", "Use --json for this run.")
    header = dict.fromkeys(["table", "step", "name", "value", "unit"])
    records: list[dict[str, Value]] = [{"table": "figures", **item.model_dump()} for item in report.figures]
    for table in report.tables:
        columns, rows = table.grid(len(table.rows), table.width)
        keys = ["table", "step"]
        for place, column in enumerate(columns, 1):
            keys.append(f"{column} ({place})" if column in keys else column)
        header.update(dict.fromkeys(keys))
        records += (dict(zip(keys, [table.name, table.step, *row], strict=True)) for row in rows)

    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_safe_cell, header))
    writer.writerows([_safe_cell(record.get(key)) for key in header] for record in records)
    write_text(Path(file), text.getvalue())


def _safe_cell(value: Value) -> Value:
    if not isinstance(value, str):
        return value
    text = " ".join(printable(value).split())
    return "'" + text if text.startswith(_FORMULA) else text
