"""Writes a report's figures and tables, or a history, as CSV."""

import csv
import io
from pathlib import Path

from upmass.core.errors import InputError
from upmass.core.progress import SILENT, Progress
from upmass.core.text import one_line
from upmass.results.cells import Value
from upmass.results.history import History
from upmass.results.history_rows import MAX_CELLS, history_rows
from upmass.results.report import Report
from upmass.results.report_files import save_reports

# A spreadsheet treats a cell that starts with one of these as a formula.
_FORMULA = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")


def write_csv(report: Report | History, file: Path | str, *, progress: Progress = SILENT) -> None:
    """Write a report's figures and tables, or a history, as one CSV file.

    A report has a row for each figure and for each row of each table, and the `table` column says which. A
    history has a row for each run, with its place, and a column for each parameter and each figure. Text that
    a spreadsheet would take for a formula gets a leading `'`.

    Args:
        report: What `review`, `rehearse`, `wait` or `history` returns.
        file: The file to write. Its folder is created if needed.
        progress: Hears if an earlier report is renamed aside, because it may have been edited.

    Raises:
        InputError: The file is not such a report, cannot be written, or would have over 10 million cells.
    """
    header, records = history_rows(report) if isinstance(report, History) else _report(report)
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_safe_cell, header))
    writer.writerows([_safe_cell(record.get(key)) for key in header] for record in records)
    save_reports([(Path(file), text.getvalue())], "csv", progress)


def _report(report: Report) -> tuple[list[str], list[dict[str, Value]]]:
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
    return list(header), records


def _safe_cell(value: Value) -> Value:
    if not isinstance(value, str):
        return value
    text = one_line(value)
    return "'" + text if text.startswith(_FORMULA) else text
