"""Everything that involves the service: which windows to book, what to uplink, and where each run stands.

A deploy goes request > scheduling and uplink > booking, and is recorded in the ledger. tracking follows it.
"""

from upmass.operations.booking import (
    CaptureWindow,
    DeployedRun,
    DeployError,
    DeployInput,
    Deployment,
    SatelliteFailure,
    Uplink,
    book_window,
    move_run,
    roll_back,
    run_deployment,
    upload_file,
)
from upmass.operations.ledger import Ledger, SharedLedger
from upmass.operations.parameter_hints import unused_parameter_notes
from upmass.operations.rehearsals import record_rehearsal, record_verdict, rehearsal_note
from upmass.operations.request import DeployOptions, DeployRequest
from upmass.operations.satellites import find_satellite, find_satellites, satellite_names
from upmass.operations.scheduling import MIN_ELEVATION, Pass, Place, Target, find_passes, load_tle
from upmass.operations.secret_checks import refuse_secret_parameters
from upmass.operations.session import Announce, Confirm, Session
from upmass.operations.tracking import (
    REHEARSAL_MARK,
    Cancelled,
    FilesOnBoard,
    HistoryFilter,
    NoResult,
    RunStatus,
    Status,
    Tracker,
    Waited,
    cancel_run,
    cancel_window,
    fetch_log,
    files_on_board,
    plan_fetch,
    pull_files,
    read_history,
    review_run,
    run_folder,
    wait_for_result,
    wait_for_results,
)
from upmass.operations.uplink import SECONDS_PER_BYTE, FileSent, Packer, UploadPlan, refuse_long_uplink
from upmass.operations.window_arguments import run_id_of

__all__ = [
    "MIN_ELEVATION",
    "REHEARSAL_MARK",
    "SECONDS_PER_BYTE",
    "Announce",
    "Cancelled",
    "CaptureWindow",
    "Confirm",
    "DeployError",
    "DeployInput",
    "DeployOptions",
    "DeployRequest",
    "DeployedRun",
    "Deployment",
    "FileSent",
    "FilesOnBoard",
    "HistoryFilter",
    "Ledger",
    "NoResult",
    "Packer",
    "Pass",
    "Place",
    "RunStatus",
    "SatelliteFailure",
    "Session",
    "SharedLedger",
    "Status",
    "Target",
    "Tracker",
    "Uplink",
    "UploadPlan",
    "Waited",
    "book_window",
    "cancel_run",
    "cancel_window",
    "fetch_log",
    "files_on_board",
    "find_passes",
    "find_satellite",
    "find_satellites",
    "load_tle",
    "move_run",
    "plan_fetch",
    "pull_files",
    "read_history",
    "record_rehearsal",
    "record_verdict",
    "refuse_long_uplink",
    "refuse_secret_parameters",
    "rehearsal_note",
    "review_run",
    "roll_back",
    "run_deployment",
    "run_folder",
    "run_id_of",
    "satellite_names",
    "unused_parameter_notes",
    "upload_file",
    "wait_for_result",
    "wait_for_results",
]
