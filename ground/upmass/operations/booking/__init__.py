"""Books each window exactly once.

For each satellite, a command reads a `view` and states the runs that it wants (`commands/`). `comparison`
turns those into actions, and `executor` carries them out. `deployer` drives the steps, and asks in between.
"""

from upmass.operations.booking.commands.deploying import run_deployment
from upmass.operations.booking.commands.rebooking import move_run, roll_back
from upmass.operations.booking.comparison import differences
from upmass.operations.booking.deployer import Deployer
from upmass.operations.booking.deployment import (
    CaptureWindow,
    DeployedRun,
    DeployError,
    Deployment,
    SatelliteFailure,
    Uplink,
)
from upmass.operations.booking.plain import book_window, upload_file
from upmass.operations.booking.plan import Command, DeployInput, Wanted
from upmass.operations.booking.view import SatelliteView

__all__ = [
    "CaptureWindow",
    "Command",
    "DeployError",
    "DeployInput",
    "DeployedRun",
    "Deployer",
    "Deployment",
    "SatelliteFailure",
    "SatelliteView",
    "Uplink",
    "Wanted",
    "book_window",
    "differences",
    "move_run",
    "roll_back",
    "run_deployment",
    "upload_file",
]
