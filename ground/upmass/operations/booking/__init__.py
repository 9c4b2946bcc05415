"""Books each window exactly once.

`deployer` drives a deploy. For each satellite, `planner` decides what to upload and book without changing
anything, and `booker` then carries that plan out. The planner leaves the runs to `series`, `standing` or
`replacing`. `rebooking` makes a deploy from an earlier run.
"""

from upmass.operations.booking.deployer import DeployInput, run_deployment
from upmass.operations.booking.deployment import (
    CaptureWindow,
    DeployedRun,
    DeployError,
    Deployment,
    SatelliteFailure,
    Uplink,
)
from upmass.operations.booking.plain import book_window, upload_file
from upmass.operations.booking.rebooking import move_run, roll_back

__all__ = [
    "CaptureWindow",
    "DeployError",
    "DeployInput",
    "DeployedRun",
    "Deployment",
    "SatelliteFailure",
    "Uplink",
    "book_window",
    "move_run",
    "roll_back",
    "run_deployment",
    "upload_file",
]
