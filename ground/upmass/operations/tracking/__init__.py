"""Follows runs after their deploy: how far each is, what it sent down, and cancelling it."""

from upmass.operations.tracking.alarm import Acknowledged, acknowledge_runs, wait_for_all
from upmass.operations.tracking.cancelling import Cancelled, cancel_run, cancel_runs, cancel_window
from upmass.operations.tracking.fetching import FetchPlan, FilesOnBoard, files_on_board, plan_fetch
from upmass.operations.tracking.history import HistoryFilter, read_history
from upmass.operations.tracking.outcomes import REHEARSAL_MARK, run_folder
from upmass.operations.tracking.reports import fetch_log, pull_files, review_run
from upmass.operations.tracking.selection import RunFilter
from upmass.operations.tracking.stages import RunStatus
from upmass.operations.tracking.status import read_status
from upmass.operations.tracking.tracker import Status, Tracker
from upmass.operations.tracking.waiting import NoResult, Waited, wait_for_result, wait_for_results

__all__ = [
    "REHEARSAL_MARK",
    "Acknowledged",
    "Cancelled",
    "FetchPlan",
    "FilesOnBoard",
    "HistoryFilter",
    "NoResult",
    "RunFilter",
    "RunStatus",
    "Status",
    "Tracker",
    "Waited",
    "acknowledge_runs",
    "cancel_run",
    "cancel_runs",
    "cancel_window",
    "fetch_log",
    "files_on_board",
    "plan_fetch",
    "pull_files",
    "read_history",
    "read_status",
    "review_run",
    "run_folder",
    "wait_for_all",
    "wait_for_result",
    "wait_for_results",
]
