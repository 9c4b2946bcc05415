"""Books each window exactly once.

For each satellite, a command reads a `view` and states the runs that it wants (`commands/`). `comparison`
turns those into actions, and `executor` carries them out. `deployer` drives the steps, and asks in between.
"""

from upmass.operations.booking.commands.deploying import run_deployment
from upmass.operations.booking.commands.rebooking import move_run, roll_back
from upmass.operations.booking.deployment import (
    CaptureWindow,
    DeployedRun,
    DeployError,
    Deployment,
    SatelliteFailure,
    Uplink,
)
from upmass.operations.booking.plain import book_window, upload_file
from upmass.operations.booking.plan import DeployInput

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
