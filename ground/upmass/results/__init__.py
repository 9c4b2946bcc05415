"""What came down from orbit: S3 to a folder, and a run's files or any log to a report, a page or CSV."""

from pathlib import Path

from upmass.results import formatting
from upmass.results.downlink import Downlink, Pulled, RefusedKey
from upmass.results.files import find_log
from upmass.results.judge import review_path
from upmass.results.mismatches import save_mismatches
from upmass.results.page import write_html
from upmass.results.report import (
    Cause,
    Condition,
    Device,
    Event,
    Figure,
    File,
    Line,
    Report,
    Sample,
    Step,
    Table,
)
from upmass.results.result import Result, read_result
from upmass.results.spreadsheet import write_csv


def compare_with_reference(output: Path, reference: Path, tolerance: float) -> str | None:
    """None if the files match, else a sentence on how they differ. numpy and Pillow load only now."""
    from upmass.results.references import compare

    return compare(output, reference, tolerance)


__all__ = [
    "Cause",
    "Condition",
    "Device",
    "Downlink",
    "Event",
    "Figure",
    "File",
    "Line",
    "Pulled",
    "RefusedKey",
    "Report",
    "Result",
    "Sample",
    "Step",
    "Table",
    "compare_with_reference",
    "find_log",
    "formatting",
    "read_result",
    "review_path",
    "save_mismatches",
    "write_csv",
    "write_html",
]
