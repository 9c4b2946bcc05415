"""Follows runs after their deploy: where each stands, what it sent down, and cancelling it."""

from upmass.operations.tracking.cancelling import Cancelled, cancel_run, cancel_window
from upmass.operations.tracking.outcomes import run_folder
from upmass.operations.tracking.reports import fetch_log, pull_files, review_run
from upmass.operations.tracking.stages import RunStatus
from upmass.operations.tracking.tracker import Status, Tracker
from upmass.operations.tracking.waiting import wait_for_result

__all__ = [
    "Cancelled",
    "RunStatus",
    "Status",
    "Tracker",
    "cancel_run",
    "cancel_window",
    "fetch_log",
    "pull_files",
    "review_run",
    "run_folder",
    "wait_for_result",
]
