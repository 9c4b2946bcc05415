"""Runs commands in a bubblewrap sandbox whose file system looks like the board's."""

import functools
import json
import os
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from upmass.core.board import BOARD
from upmass.core.images import image_libraries
from upmass.host import ISOLATION, trial_error
from upmass.twin.payload.gpu import device_nodes, driver_variables
from upmass.twin.payload.interpreter import PythonInstallation
from upmass.twin.payload.layout import WRITABLE, CachedFolder, FolderLayout, lacking_layout
from upmass.twin.payload.processes import PidNamespace, spawn
from upmass.twin.payload.resources import HostResources
from upmass.twin.payload.toolkit import CUDA

COMMAND_FOLDERS = tuple(map(Path, ("/usr/bin", "/bin", "/usr/sbin", "/sbin")))
SYSTEM_FOLDERS = tuple(
    map(Path, ("/usr/lib", "/usr/lib64", "/usr/libexec", "/usr/include", "/usr/share", "/lib", "/lib64"))
)
# This machine's programs and libraries are mounted here, where no job will look. The board's paths are links
# to them.
HOST = Path("/.host")
TOOLKIT = HOST / "cuda"
LIBRARIES = HOST / "emulated"
DRIVER = HOST / "driver"
CAPTURE = HOST / "capture"
IMAGE_LIBRARIES = HOST / "images"


@functools.cache
def python_problem(python: PythonInstallation, bubblewrap: Path | None) -> str | None:
    """Say why `python` does not start in the sandbox, or return None if it does."""
    with tempfile.TemporaryDirectory() as cache:
        sandbox = Sandbox(HostResources(python, frozenset(), bubblewrap=bubblewrap), Path(cache))
        error_text = trial_error(
            (*sandbox.base_arguments(), "--remount-ro", "/", "/usr/bin/python3", "-c", "")
        )
    return error_text and (
        f"{python.executable} does not start in the sandbox ({error_text}). "
        "Run `upmass install-python36`, whose Python is self-contained, and unset UPMASS_PYTHON36."
    )


class Sandbox:
    """Starts commands that see the board's folders and commands, and nothing else of this machine."""

    capture = CAPTURE

    def __init__(self, resources: HostResources, cache: Path) -> None:
        self._resources = resources
        self._mounts = _system_mounts() + _python_mounts(resources.python) + _resource_mounts(resources)
        self.image_libraries = dict(image_libraries())
        for name, file in image_libraries().items():
            # An image library loads its dependencies from its own folder, so the whole folder is mounted.
            if (path := Path(file)).is_absolute() and not _within(path, SYSTEM_FOLDERS):
                self._mounts += ["--ro-bind", str(path.parent), str(IMAGE_LIBRARIES / name)]
                self.image_libraries[name] = str(IMAGE_LIBRARIES / name / path.name)
        self._folder = CachedFolder(cache, _layout(resources))
        self._bwrap = str(resources.bubblewrap)

    def base_arguments(self, beneath: Sequence[str] = ()) -> list[str]:
        """Return the start of the bubblewrap command line. The system is mounted over `beneath`."""
        folder = self._folder.path()
        arguments = [self._bwrap, *ISOLATION, "--hostname", "payload", "--chdir", "/"]
        arguments += [*beneath, *self._mounts]
        for name in ("usr/bin", "usr/local/cuda", "etc/passwd", "etc/group", "etc/hosts"):
            arguments += ["--ro-bind-try", f"{folder}/{name}", f"/{name}"]
        if self._resources.samples:
            arguments += ["--ro-bind", str(self._resources.samples), "/usr/local/cuda/samples"]
        return arguments

    def start(self, root: Path, rehearsal: Path, command: list[str]) -> PidNamespace:
        # The root is the payload's disk, which lasts between windows. System folders are mounted read-only.
        folders, _ = self._top_level(rehearsal)
        arguments = self.base_arguments(
            ["--bind", str(root), "/", *(w for f in folders for w in ("--tmpfs", f))]
        )
        for name in WRITABLE:
            arguments += ["--bind", str(root / name), f"/{name}"]
        arguments += ["--bind", str(rehearsal), str(rehearsal)]
        arguments += (word for folder in folders for word in ("--remount-ro", folder))
        # bubblewrap sets PWD, so `env -u` removes it. That is skipped if the program's name has an =, which
        # env would take for an assignment.
        if "=" not in command[0]:
            command = ["/usr/bin/env", "-u", "PWD", "--", *command]
        reader, writer = os.pipe()
        with open(reader, "rb") as info:
            with open(writer, "wb"):
                arguments += ["--info-fd", str(writer), "--", *command]
                process = spawn(arguments, Path("/"), {"UPMASS_REHEARSAL": str(rehearsal)}, keep=(writer,))
            return PidNamespace(process, json.loads(info.read() or "{}").get("child-pid"))

    def remove_mount_points(self, root: Path, rehearsal: Path) -> None:
        """Take the sandbox's links and mount points off the payload's disk."""
        root.chmod(0o755)
        folders, links = self._top_level(rehearsal)
        for name in (*folders, *links, "/proc", "/dev"):
            path = root / name[1:]
            with suppress(OSError):
                path.rmdir() if path.is_dir() and not path.is_symlink() else path.unlink()

    def _top_level(self, rehearsal: Path) -> tuple[list[str], list[str]]:
        """Return the folders that the system needs directly under the root, and its links there."""
        targets, links = {"/usr", "/etc", str(rehearsal)}, []
        for index, word in enumerate(self._mounts):
            if word == "--dir":
                targets.add(self._mounts[index + 1])
            elif word in ("--ro-bind", "--ro-bind-try", "--symlink"):
                target = self._mounts[index + 2]
                if word == "--symlink" and target.count("/") == 1:
                    links.append(target)
                else:
                    targets.add(target)
        tops = {"/" + Path(target).parts[1] for target in targets}
        return sorted(tops - {*links, "/dev", "/proc"}), links


def _within(path: Path, folders: tuple[Path, ...]) -> bool:
    return any(f"{path}/".startswith(f"{folder}/") for folder in folders)


def _inside(program: Path) -> Path:
    """Return the path at which a program of this machine appears in the sandbox."""
    return HOST / program.relative_to("/") if _within(program, COMMAND_FOLDERS) else program


@functools.cache
def _host_commands(names: frozenset[str]) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for folder in filter(Path.is_dir, reversed(COMMAND_FOLDERS)):
        for name in names.intersection(os.listdir(folder)):
            program = (folder / name).resolve()
            if _within(program, COMMAND_FOLDERS + SYSTEM_FOLDERS) and program.is_file():
                found[name] = program
    # These are Python 2's on board, but probably Python 3's on this machine, so leave them out.
    for name in ("python", "pip", "pytest", "py.test"):
        found.pop(name, None)
    for name, on_board in (("python", "python2.7"), ("sh", "dash")):
        if on_board in found:
            found[name] = found[on_board]
    return found


def _layout(resources: HostResources) -> FolderLayout:
    commands = _host_commands(resources.commands - BOARD.cuda_commands) | resources.python.commands()
    layout: FolderLayout = {f"usr/bin/{name}": _inside(program) for name, program in commands.items()}
    layout["etc/passwd"] = f"user:x:{os.getuid()}:{os.getgid()}::/home:/bin/bash\n"
    layout["etc/group"] = f"user:x:{os.getgid()}:\n"
    layout["etc/hosts"] = "127.0.0.1 localhost payload\n"
    if resources.cuda:
        layout |= resources.cuda.layout(TOOLKIT, LIBRARIES, "usr/bin", HOST)
    if resources.is_gpu_payload:
        paths = (
            f"{CUDA}/bin/{name}" if name in BOARD.cuda_commands else f"usr/bin/{name}"
            for name in resources.commands
        )
        layout |= lacking_layout(path for path in paths if path not in layout)
    if resources.samples:
        layout["usr/local/cuda/samples"] = None
    return layout


def _system_mounts() -> list[str]:
    arguments = ["--proc", "/proc", "--dev", "/dev"]
    for empty in ("/tmp", "/home", "/var/log"):
        arguments += ["--dir", empty]
    for path in (*SYSTEM_FOLDERS, Path("/etc/ld.so.cache"), Path("/etc/alternatives")):
        if path.is_symlink() and _within(path.resolve(), SYSTEM_FOLDERS):
            arguments += ["--symlink", str(path.resolve()), str(path)]
        elif path.exists():
            arguments += ["--ro-bind", str(path), str(path)]
    for folder in COMMAND_FOLDERS:
        if folder.is_dir() and not folder.is_symlink():
            arguments += ["--ro-bind", str(folder), str(_inside(folder))]
    for alias in COMMAND_FOLDERS[1:]:
        arguments += ["--symlink", "/usr/bin", str(alias)]
    # gcc, cmake and Python find their own files relative to their real paths.
    for folder in SYSTEM_FOLDERS:
        arguments += ["--symlink", str(folder), f"{HOST}{folder}"]
    return arguments


def _python_mounts(python: PythonInstallation) -> list[str]:
    """Mount Python at its own paths, which may be compiled into it, and hide its site-packages."""
    libraries = [folder for folder in (python.prefix / "lib", python.prefix / "lib64") if folder.is_dir()]
    arguments = []
    for path in sorted({*libraries, *python.commands().values()}):
        if not _within(path, COMMAND_FOLDERS + SYSTEM_FOLDERS):
            arguments += ["--ro-bind", str(path), str(path)]
    packages = {found for folder in libraries for found in folder.glob("python3*/*-packages")}
    for path in sorted(packages):
        if path.is_dir() and not path.is_symlink() and not path.parent.is_symlink():
            arguments += ["--tmpfs", str(path), "--remount-ro", str(path)]
    return arguments


def _resource_mounts(resources: HostResources) -> list[str]:
    arguments = []
    if resources.cuda:
        arguments += ["--ro-bind", str(resources.cuda.folder), str(TOOLKIT)]
    if resources.cuda and resources.cuda.emulated:
        arguments += ["--ro-bind", str(resources.cuda.emulated), str(LIBRARIES)]
        arguments += ["--setenv", "LD_LIBRARY_PATH", f"/{CUDA}/lib64"]
    if resources.is_gpu_payload:
        arguments += ["--symlink", "cuda", BOARD.cuda_folder]
    if resources.capture:
        arguments += ["--ro-bind", str(resources.capture), str(CAPTURE)]
    if resources.driver:
        for node in device_nodes():
            arguments += ["--dev-bind", str(node), str(node)]
        arguments += ["--ro-bind-try", "/sys", "/sys", "--ro-bind", str(resources.driver), str(DRIVER)]
        # The user's library folders are not mounted. cuFFT and cuBLAS come from the toolkit's lib64.
        variables = driver_variables() | {"LD_LIBRARY_PATH": f"{DRIVER}:/usr/local/cuda/lib64"}
        for name, value in variables.items():
            arguments += ["--setenv", name, value]
    return arguments
