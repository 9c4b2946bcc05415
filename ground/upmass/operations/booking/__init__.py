"""Books each window exactly once.

For each satellite, a command reads a `snapshot` and says which runs it wants (`commands/`). `comparison`
turns those into actions, and `executor` carries them out. `deployer` drives these steps, and asks the user to
confirm before anything is carried out.
"""

from upmass.operations.booking.budget import seconds_by_day
from upmass.operations.booking.command import APPLY, BookingCommand, DeployInput
from upmass.operations.booking.commands.deploy import run_deployment
from upmass.operations.booking.commands.rebooking import move_run, roll_back
from upmass.operations.booking.comparison import differences
from upmass.operations.booking.deployer import Deployer
from upmass.operations.booking.manual import book_window, upload_file
from upmass.operations.booking.plan import WantedRuns
from upmass.operations.booking.snapshot import SatelliteSnapshot

__all__ = [
    "APPLY",
    "BookingCommand",
    "DeployInput",
    "Deployer",
    "SatelliteSnapshot",
    "WantedRuns",
    "book_window",
    "differences",
    "move_run",
    "roll_back",
    "run_deployment",
    "seconds_by_day",
    "upload_file",
]
