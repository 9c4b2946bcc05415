"""Runs one window at a time, and says which of the board's conditions it could keep."""

import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from upmass.core.board import COMMANDS, GPU_PAYLOAD, MEMORY_BYTES, SENSOR_COMMANDS
from upmass.core.errors import InputError
from upmass.emulator import StandIn
from upmass.twin.payload import sensor
from upmass.twin.payload.equipment import Equipment
from upmass.twin.payload.gpu import driver_folder
from upmass.twin.payload.interpreter import ground_python, python36
from upmass.twin.payload.layout import WRITABLE
from upmass.twin.payload.sandbox import Sandbox, python_problem, sandbox_problem
from upmass.twin.payload.scratch import Scratch, under
from upmass.twin.payload.window import Window

HOST_TOOLKIT = Path("/usr/local/cuda")


@dataclass(frozen=True)
class BoardOptions:
    """`sandbox` and `gpu` are used where they work, when None. `capture` stands in for the sensor."""

    cache: Path | str
    sandbox: bool | None = None
    python36: Path | str | None = None
    cuda: Path | str | None = None
    samples: Path | str | None = None
    gpu: bool | None = None
    capture: Path | str | None = None


@dataclass(frozen=True)
class Condition:
    """One way in which the board differs from a desk, and whether rehearsal was like the board in it."""

    name: str
    held: bool
    detail: str


class Board:
    """A satellite's payloads. `events` says what had to be done to their windows, in order."""

    def __init__(self, options: BoardOptions) -> None:
        self.options = options
        self.events: list[str] = []
        self._cache = Path(options.cache).absolute()
        self._equipment = _equipment(options)
        self._capture = _existing(options.capture, Path.is_file, "capture file")
        self._no_sandbox = (
            "It was turned off."
            if options.sandbox is False
            else sandbox_problem() or python_problem(self._equipment.python)
        )
        if options.sandbox and self._no_sandbox:
            raise InputError(
                f"The job cannot run in a sandbox. {self._no_sandbox}",
                "Or pass --no-sandbox, which lets the job read and change your files and reach the network.",
            )
        self._places: dict[str, Sandbox | Scratch] = {}

    def run(
        self, root: Path, payload: str, command: list[str], seconds: int, power_cut: float | None = None
    ) -> None:
        """Runs one window over root/persist, root/inbox and root/outbox. No process outlives the call."""
        if sys.platform == "win32":
            raise InputError("A payload's programs cannot run on Windows.", "Rehearse under WSL 2.")
        root = root.resolve()
        for name in WRITABLE:
            (root / name).mkdir(parents=True, exist_ok=True)
        if fault := _executable_fault(root, command[0]):
            self.events.append(f"The window's executable {command[0]} {fault}, so nothing ran.")
            return
        place = self._place(payload)
        with ExitStack() as stack:
            rehearsal = Path(stack.enter_context(_short_lived_folder()))
            stand_in = None
            if payload in SENSOR_COMMANDS:
                command = sensor.with_stand_in(command, rehearsal, self._capture and place.capture)
            elif payload == GPU_PAYLOAD and not self._equipment.driver:
                stand_in = stack.enter_context(StandIn(rehearsal, self._cache))
            try:
                tree = place.start(root, rehearsal, command)
            except (OSError, ValueError) as error:
                self.events.append(f"The window's command could not start: {error}.")
                return
            Window(tree, stand_in, self.events.append).watch(seconds, power_cut)

    def conditions(self) -> list[Condition]:
        def sandboxed(name: str, held: str, otherwise: str) -> Condition:
            return Condition(name, not self._no_sandbox, otherwise if self._no_sandbox else held)

        python, real_gpu = self._equipment.python, bool(self._equipment.driver)
        version = ".".join(map(str, python.version))
        return [
            sandboxed(
                "read-only system",
                "Files could be kept only in /persist, /inbox and /outbox.",
                f"The job ran in a scratch folder, with no sandbox. {self._no_sandbox}",
            ),
            sandboxed(
                "board's commands",
                "Only the board's commands were there: those that this machine has, in its versions.",
                "With no sandbox, this machine's commands were there.",
            ),
            sandboxed("no network", "There was only a private loopback.", "With no sandbox, it was open."),
            Condition(
                "memory",
                True,
                f"{MEMORY_BYTES >> 30} GB for all processes, "
                + ("not counting the GPU's own memory." if real_gpu else "device arrays included."),
            ),
            Condition(
                "window's length",
                True,
                "At this machine's speed" + ("." if real_gpu else ", not counting the stand-in's time."),
            ),
            Condition(
                "Python 3.6",
                python.is_the_boards,
                f"Python {version}, with its standard library only."
                + ("" if python.is_the_boards else " Set UPMASS_PYTHON36 to rehearse on 3.6."),
            ),
            Condition(
                "real GPU",
                real_gpu,
                "Kernels had this machine's GPU." if real_gpu else "Kernels had a stand-in on the CPU.",
            ),
        ]

    def _place(self, payload: str) -> Sandbox | Scratch:
        if payload not in self._places:
            equipment = self._equipment
            if payload != GPU_PAYLOAD:
                commands = SENSOR_COMMANDS.get(payload, frozenset.intersection(*SENSOR_COMMANDS.values()))
                equipment = Equipment(equipment.python, commands, capture=self._capture)
            self._places[payload] = (Scratch if self._no_sandbox else Sandbox)(equipment, self._cache)
        return self._places[payload]


def _equipment(options: BoardOptions) -> Equipment:
    python = python36(Path(options.python36).expanduser().absolute()) if options.python36 else ground_python()
    driver = None if options.gpu is False else driver_folder()
    if options.gpu and not driver:
        raise InputError(
            "No working NVIDIA GPU was found on this machine.",
            "Check that nvidia-smi lists one, or let the kernels run on the CPU stand-in.",
        )
    cuda = _existing(options.cuda, _is_toolkit, "CUDA toolkit (a folder with bin/nvcc)")
    if not cuda and driver and _is_toolkit(HOST_TOOLKIT):
        cuda = HOST_TOOLKIT.resolve()
    samples = _existing(options.samples, Path.is_dir, "folder of CUDA samples")
    if not samples and cuda and (cuda / "samples").is_dir():
        samples = (cuda / "samples").resolve()
    return Equipment(python, COMMANDS, cuda, samples, driver)


def _is_toolkit(folder: Path) -> bool:
    return (folder / "bin" / "nvcc").is_file()


def _existing(path: Path | str | None, is_right: Callable[[Path], bool], what: str) -> Path | None:
    if path is None:
        return None
    found = Path(path).expanduser().resolve()
    if not (os.access(found, os.R_OK) and is_right(found)):
        raise InputError(f"There is no readable {what} at {path}.", "Check the path.")
    return found


def _short_lived_folder() -> tempfile.TemporaryDirectory[str]:
    # The stand-in's socket goes here, and a socket's path has room for about 100 bytes.
    parent = None if len(tempfile.gettempdir()) < 60 else "/tmp"
    return tempfile.TemporaryDirectory(prefix="upmass-", dir=parent, ignore_cleanup_errors=True)


def _executable_fault(root: Path, executable: str) -> str | None:
    """What keeps an uploaded file from starting."""
    path = under(root, executable)
    # A link means what it does on board, which only starting it can tell.
    if path == executable or os.path.islink(path):
        return None
    if not os.path.isfile(path):
        return "is missing"
    if not os.access(path, os.R_OK | os.X_OK):
        return "was not uploaded as executable"
    with open(path, "rb") as file:
        # bubblewrap would hand such a file to a shell, and the board uses none.
        return None if file.read(4).startswith((b"#!", b"\x7fELF")) else "does not begin with #!"
