"""The parts of this machine that a payload may use."""

from dataclasses import dataclass
from pathlib import Path

from upmass.twin.payload.interpreter import PythonInstallation
from upmass.twin.payload.toolkit import Toolkit


@dataclass(frozen=True)
class HostResources:
    """What a window gets from this machine. The paths exist and contain no symbolic links.

    Attributes:
        python: The interpreter to offer as python3.
        commands: The names of the commands that the payload has.
        cuda: A CUDA toolkit.
        samples: A folder of CUDA samples.
        driver: The folder of a real GPU's driver.
        capture: The file that replaces a sensor's recording.
        bubblewrap: The program that makes the sandbox.
    """

    python: PythonInstallation
    commands: frozenset[str]
    cuda: Toolkit | None = None
    samples: Path | None = None
    driver: Path | None = None
    capture: Path | None = None
    bubblewrap: Path | None = None

    @property
    def is_gpu_payload(self) -> bool:
        return "nvcc" in self.commands
