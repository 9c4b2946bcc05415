"""Downloads a run's files from S3, and turns them, or any log, into a report, an HTML page or CSV."""

from pathlib import Path

from upmass.core.conditions import Condition
from upmass.results import formatting, layout
from upmass.results.csv_export import write_csv
from upmass.results.disk import (
    CAPTURES_FOLDER,
    HELD_FOLDER,
    DiskAccount,
    FileOnBoard,
    FolderAccount,
    HeldOutput,
)
from upmass.results.downlink import (
    Delivery,
    Downlink,
    Pulled,
    RefusedKey,
    UnjoinedFile,
    UnreadKey,
    is_part,
    join_fetched,
)
from upmass.results.estimates import Estimate, EstimatePart
from upmass.results.files import files_in, find_log
from upmass.results.gaps import Gap
from upmass.results.geojson_export import write_geojson
from upmass.results.history import History, HistoryPlace, HistoryRun, HistoryTotals
from upmass.results.history_table import tabulate_history
from upmass.results.junit import write_junit
from upmass.results.lacking_tools import lacks_library
from upmass.results.losses import Loss
from upmass.results.mismatches import fail_for, save_mismatches
from upmass.results.page import write_html
from upmass.results.page.rendering import render
from upmass.results.page.world_map import MapPlace, MapTrack, world_map
from upmass.results.places import place_labels
from upmass.results.plot_records import OutputPlot
from upmass.results.printed_failures import is_log
from upmass.results.report import (
    Cause,
    Device,
    Event,
    Figure,
    File,
    Line,
    ModelRun,
    Report,
    Sample,
    Step,
    Table,
)
from upmass.results.report_files import check_report_file, save_reports
from upmass.results.result import Result, read_result, result_among
from upmass.results.review import review_files, review_path


def compare_with_reference(
    output: Path, reference: Path, tolerance: float, is_binary: bool = False
) -> str | None:
    """Return None if the files match, else a sentence on how they differ.

    This wraps `references.compare`, so that numpy and Pillow are imported only when they are needed.
    """
    from upmass.results.references import compare

    return compare(output, reference, tolerance, is_binary)


__all__ = [
    "CAPTURES_FOLDER",
    "HELD_FOLDER",
    "Cause",
    "Condition",
    "Delivery",
    "Device",
    "DiskAccount",
    "Downlink",
    "Estimate",
    "EstimatePart",
    "Event",
    "Figure",
    "File",
    "FileOnBoard",
    "FolderAccount",
    "Gap",
    "HeldOutput",
    "History",
    "HistoryPlace",
    "HistoryRun",
    "HistoryTotals",
    "Line",
    "Loss",
    "MapPlace",
    "MapTrack",
    "ModelRun",
    "OutputPlot",
    "Pulled",
    "RefusedKey",
    "Report",
    "Result",
    "Sample",
    "Step",
    "Table",
    "UnjoinedFile",
    "UnreadKey",
    "check_report_file",
    "compare_with_reference",
    "fail_for",
    "files_in",
    "find_log",
    "formatting",
    "is_log",
    "is_part",
    "join_fetched",
    "lacks_library",
    "layout",
    "place_labels",
    "read_result",
    "render",
    "result_among",
    "review_files",
    "review_path",
    "save_mismatches",
    "save_reports",
    "tabulate_history",
    "world_map",
    "write_csv",
    "write_geojson",
    "write_html",
    "write_junit",
]
