"""What the payloads have on board. `BOARD` holds every fact of the GPU's board."""

from collections.abc import Sequence

from upmass.core.board.listings import names_in
from upmass.core.board.model import Board as Board, SoftwareVersion as SoftwareVersion
from upmass.core.board.x1 import BOARD as BOARD

GPU_PAYLOAD = "SABERTOOTH"
GPU_WINDOW = f"PAYLOAD_{GPU_PAYLOAD}"

SENSOR_COMMANDS = {
    "SDR": names_in("sensor_commands.txt", "sdr_commands.txt"),
    "IPI": names_in("sensor_commands.txt", "ipi_commands.txt"),
}

# A sensor's command is stopped this long before its window ends, so that its log can say so.
CAPTURE_MARGIN_SECONDS = 5


def is_placeholder(command: Sequence[str]) -> bool:
    """Whether a capture command is only a placeholder for one that Spire has not documented."""
    return any("PLACEHOLDER" in word for word in command)
