"""Runs one window at a time, and reports which of the board's conditions it could reproduce."""

import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from upmass.core.board import BOARD, GPU_PAYLOAD, SENSOR_COMMANDS
from upmass.core.conditions import Condition, Overrun
from upmass.core.disk import require_room, scratch_folder
from upmass.core.errors import InputError
from upmass.core.settings import Settings
from upmass.core.text import clipped
from upmass.emulator import Emulator
from upmass.host import find_tools, sandbox_problem
from upmass.twin.payload import sensor
from upmass.twin.payload.gpu import driver_folder
from upmass.twin.payload.interpreter import ground_python, python36
from upmass.twin.payload.layout import WRITABLE, wrapper, write
from upmass.twin.payload.limits import WindowLimits
from upmass.twin.payload.monitor import WindowMonitor
from upmass.twin.payload.resources import HostResources
from upmass.twin.payload.runaways import RunawayDetector
from upmass.twin.payload.sandbox import Sandbox, python_problem
from upmass.twin.payload.scratch import ScratchRoot, host_path
from upmass.twin.payload.toolkit import Toolkit

HOST_TOOLKIT = Path("/usr/local/cuda")


class NoSandboxError(InputError):
    """This machine cannot make the sandbox, and nobody asked to go without. `reason` says why it cannot."""

    def __init__(self, reason: str) -> None:
        super().__init__(
            f"The job cannot run in a sandbox. {reason}",
            "Or pass --no-sandbox (in Python, sandbox=False), which lets the job read and change your files"
            " and reach the network.",
        )
        self.reason = reason


@dataclass(frozen=True)
class BoardOptions:
    """How a twin runs the commands of its windows on this machine. Paths may be given as text.

    Attributes:
        cache: A folder for compiled kernels and the sandbox's layout.
        sandbox: Only False runs windows outside the bubblewrap sandbox, where a job can read and change your
            files and reach the network. If there is no sandbox, True is an error at once, and None when the
            first command is due to run.
        python36: A Python 3.6, or the folder it is installed in. Default: the running Python's installation.
        cuda: A CUDA toolkit to show as /usr/local/cuda. Default: this machine's, if its GPU is used.
        samples: A folder to show as /usr/local/cuda/samples. Default: the toolkit's, if it has one.
        gpu: True requires an NVIDIA GPU, False uses the emulator, and None uses a GPU if there is one.
        capture: A file that takes the place of the radio's or camera's recording.
        bubblewrap: The `bwrap` program. Default: the one that upmass installed, else the one on the PATH.
    """

    cache: Path | str
    sandbox: bool | None = None
    python36: Path | str | None = None
    cuda: Path | str | None = None
    samples: Path | str | None = None
    gpu: bool | None = None
    capture: Path | str | None = None
    bubblewrap: Path | str | None = None


class WindowRunner:
    """Runs the windows of a twin's payloads on this machine.

    Args:
        options: How to run them.
        limits: What each may use, if not the board's memory and the usual amounts of the rest.
        make_emulator: Makes a window's emulator from its folder and the cache.

    Attributes:
        options: The options that it was made with.
        events: A sentence for each thing that went wrong in a window, such as a kill at its end, in order.
        overruns: The events in which a process was killed for passing a limit.
        warnings: The events about something that worked here, but may not on board.

    Raises:
        InputError: A path in `options` is unusable, or a required sandbox or GPU is not available.
    """

    def __init__(
        self,
        options: BoardOptions,
        limits: WindowLimits | None = None,
        make_emulator: Callable[[Path, Path], Emulator] = Emulator,
    ) -> None:
        self.options = options
        self._limits, self._make_emulator = limits or WindowLimits(), make_emulator
        self.events: list[str] = []
        self.overruns: list[Overrun] = []
        self.warnings: list[str] = []
        self._cache = Path(options.cache).absolute()
        self._resources = _resources(options)
        self._capture = _existing(options.capture, Path.is_file, "capture file")
        self._no_sandbox = (
            "It was turned off."
            if options.sandbox is False
            else sandbox_problem(self._resources.bubblewrap)
            or python_problem(self._resources.python, self._resources.bubblewrap)
        )
        if options.sandbox:
            self.require_sandbox()
        self._launchers: dict[str, Sandbox | ScratchRoot] = {}

    def require_sandbox(self) -> None:
        """Raise `NoSandboxError` unless the sandbox works, or the user turned it off."""
        if self._no_sandbox and self.options.sandbox is not False:
            raise NoSandboxError(self._no_sandbox)

    def run(
        self, root: Path, payload: str, command: list[str], seconds: int, power_cut: float | None = None
    ) -> None:
        """Run one window's command. No process outlives the call, and failures are added to `events`.

        Args:
            root: The folder that holds the payload's persist, inbox and outbox.
            payload: The payload's name, such as `SDR`.
            command: The executable and its arguments, with paths as they are on board.
            seconds: The window's length, after which the command is killed.
            power_cut: Kill everything this many seconds after the start.

        Raises:
            InputError: This machine runs Windows, or cannot make the sandbox.
        """
        if sys.platform == "win32":
            raise InputError("A payload's programs cannot run on Windows.", "Rehearse under WSL 2.")
        self.require_sandbox()
        root = root.resolve()
        for name in WRITABLE:
            (root / name).mkdir(parents=True, exist_ok=True)
        require_room(root)
        if reason := _why_not_executable(root, command[0]):
            self.events.append(f"The window's executable {command[0]} {reason}, so nothing ran.")
            return
        launcher = self._launcher(payload)
        with ExitStack() as stack:
            rehearsal = Path(stack.enter_context(_rehearsal_folder()))
            emulator = None
            if payload in SENSOR_COMMANDS:
                command = sensor.with_simulated_sensor(command, rehearsal, self._capture and launcher.capture)
            elif payload == GPU_PAYLOAD and not self._resources.driver:
                emulator = stack.enter_context(self._make_emulator(rehearsal, self._cache))
            if payload == GPU_PAYLOAD:
                write(rehearsal, {name: Path(file) for name, file in launcher.image_libraries.items()})
                (rehearsal / "input_range.py").write_text(wrapper("input_range.py"), encoding="utf-8")
            if isinstance(launcher, Sandbox):
                launcher.remove_mount_points(root, rehearsal)
                stack.callback(self._report_stray_files, root, set(os.listdir(root)))
                stack.callback(launcher.remove_mount_points, root, rehearsal)
            runaways = RunawayDetector([root, rehearsal], self._limits)
            try:
                tree = launcher.start(root, rehearsal, command)
            except (OSError, ValueError) as error:
                self.events.append(f"The window's command could not start: {error}.")
                return
            monitor = WindowMonitor(tree, emulator, runaways, self._limits, self.events.append)
            monitor.watch(seconds, power_cut)
            self.overruns += monitor.overruns
            self.warnings += filter(None, [monitor.memory_warning])

    def _report_stray_files(self, root: Path, before: set[str]) -> None:
        # This is only a warning. Spire's guide says that the root is writable, but names only three folders
        # for a job's use.
        if made := sorted(set(os.listdir(root)) - before):
            names = clipped(", ".join(ascii("/" + name)[1:-1] for name in made), 300)
            self.warnings.append(
                f"The job made {names}, outside /persist, /inbox and /outbox. The board may refuse that, or"
                " not keep it. Write in the job's folder, or under $OUTBOX, $PERSIST or $TMPDIR."
            )
            self.events.append(self.warnings[-1])

    def conditions(self) -> list[Condition]:
        """Return each property of the real board, and whether windows on this machine reproduce it."""

        def sandboxed(name: str, held: str, otherwise: str) -> Condition:
            return Condition(
                name=name, held=not self._no_sandbox, detail=otherwise if self._no_sandbox else held
            )

        python, real_gpu = self._resources.python, bool(self._resources.driver)
        version = ".".join(map(str, python.version))
        return [
            sandboxed(
                "read-only system",
                "The system's folders could not be written.",
                f"The job ran in a scratch folder, with no sandbox. {self._no_sandbox}",
            ),
            sandboxed(
                "board's commands",
                "Only the board's commands were there: those that this machine has, in its versions.",
                "With no sandbox, this machine's commands were there.",
            ),
            sandboxed(
                "no network",
                "There was only a private loopback.",
                "With no sandbox, the network was reachable.",
            ),
            Condition(
                name="memory",
                held=not real_gpu,
                detail=f"{self._limits.memory_bytes >> 20:,} MiB for all processes, "
                + (
                    "not counting what they held on this machine's GPU. With --no-gpu it all counts."
                    if real_gpu
                    else "with their device arrays and what CUDA, cuBLAS and cuDNN themselves take."
                ),
            ),
            Condition(
                name="window's length",
                held=True,
                detail="At this machine's speed"
                + ("." if real_gpu else ", not counting the emulator's time."),
            ),
            Condition(
                name=f"Python {BOARD.python}",
                held=python.is_boards_version,
                detail=f"Python {version}, with its standard library only."
                + ("" if python.is_boards_version else f" `upmass install-python36` gets {BOARD.python}."),
            ),
            Condition(
                name="real GPU",
                held=real_gpu,
                detail="Kernels ran on this machine's GPU."
                if real_gpu
                else "There was none, so any kernels ran on the emulator.",
            ),
        ]

    def _launcher(self, payload: str) -> Sandbox | ScratchRoot:
        if payload not in self._launchers:
            resources = self._resources
            if payload != GPU_PAYLOAD:
                commands = SENSOR_COMMANDS.get(payload, frozenset.intersection(*SENSOR_COMMANDS.values()))
                resources = HostResources(
                    resources.python, commands, capture=self._capture, bubblewrap=resources.bubblewrap
                )
            self._launchers[payload] = (ScratchRoot if self._no_sandbox else Sandbox)(resources, self._cache)
        return self._launchers[payload]


def _resources(options: BoardOptions) -> HostResources:
    python = python36(Path(options.python36).expanduser().absolute()) if options.python36 else ground_python()
    driver = None if options.gpu is False else driver_folder()
    if options.gpu and not driver:
        raise InputError(
            "No working NVIDIA GPU was found on this machine.",
            "Check that nvidia-smi lists one, or let the kernels run on the emulator.",
        )
    cuda = _existing(options.cuda, _is_toolkit, "CUDA toolkit (a folder with bin/nvcc)")
    if not cuda and driver and _is_toolkit(HOST_TOOLKIT):
        cuda = HOST_TOOLKIT.resolve()
    samples = _existing(options.samples, Path.is_dir, "folder of CUDA samples")
    if not samples and cuda and (cuda / "samples").is_dir():
        samples = (cuda / "samples").resolve()
    toolkit = Toolkit.prepare(cuda, bool(driver), Path(options.cache).absolute()) if cuda else None
    bubblewrap = options.bubblewrap or find_tools(Settings()).bubblewrap
    return HostResources(
        python, BOARD.commands, toolkit, samples, driver, bubblewrap=Path(bubblewrap) if bubblewrap else None
    )


def _is_toolkit(folder: Path) -> bool:
    return (folder / "bin" / "nvcc").is_file()


def _existing(path: Path | str | None, is_right: Callable[[Path], bool], what: str) -> Path | None:
    if path is None:
        return None
    found = Path(path).expanduser().resolve()
    if not (os.access(found, os.R_OK) and is_right(found)):
        raise InputError(f"There is no readable {what} at {path}.", "Check the path.")
    return found


def _rehearsal_folder() -> tempfile.TemporaryDirectory[str]:
    # The emulator's socket goes in this folder, and a Unix socket's path is limited to about 100 bytes.
    parent = None if len(tempfile.gettempdir()) < 60 else "/tmp"
    return scratch_folder(parent=parent)


def _why_not_executable(root: Path, executable: str) -> str | None:
    """Say why an uploaded file cannot be started, or return None if it can."""
    path = host_path(root, executable)
    # A symbolic link resolves differently inside the sandbox, so only starting it can tell.
    if path == executable or os.path.islink(path):
        return None
    if not os.path.isfile(path):
        return "is missing"
    if not os.access(path, os.R_OK | os.X_OK):
        return "was not uploaded as executable"
    with open(path, "rb") as file:
        # bubblewrap would run any other file through a shell, which the board does not do.
        return None if file.read(4).startswith((b"#!", b"\x7fELF")) else "does not begin with #!"
