"""Runs commands without a sandbox, with a plain folder of this machine as the payload's root."""

import os
import re
from pathlib import Path

from upmass.core.board import BOARD
from upmass.core.images import image_libraries
from upmass.twin.payload.gpu import driver_variables
from upmass.twin.payload.layout import WRITABLE, CachedFolder, FolderLayout, lacking_layout, write
from upmass.twin.payload.processes import ProcessTree
from upmass.twin.payload.resources import HostResources
from upmass.twin.payload.toolkit import CUDA

# Where a step looks for commands, after the folders of the payload.
SYSTEM_FOLDERS = ("/usr/local/bin", "/usr/bin", "/bin", "/usr/sbin", "/sbin")
PYTHON_SHEBANG = re.compile(
    rb"#! ?(?:/usr/bin/|/usr/bin/env +)python3(?:\.%d)?(?:[ \t]+(.*?))?[ \t]*\n" % BOARD.python.minor
)


def host_path(root: Path, argument: str) -> str:
    """Map a path in /persist, /inbox or /outbox to this machine, and leave anything else as it is."""
    return f"{root}{argument}" if f"{argument}/".startswith(tuple(f"/{n}/" for n in WRITABLE)) else argument


def _cuda_layout(resources: HostResources) -> FolderLayout:
    """Lay out /usr/local/cuda. Its bin is on the steps' PATH, so gcc, make and the stubs go there too."""
    layout: FolderLayout = {}
    if cuda := resources.cuda:
        layout = cuda.layout(cuda.folder, cuda.emulated or cuda.folder, f"{CUDA}/bin", Path("/"))
    if resources.samples:
        layout[f"{CUDA}/samples"] = resources.samples
    here = {name for folder in SYSTEM_FOLDERS if os.path.isdir(folder) for name in os.listdir(folder)}
    lacking = resources.commands - (here - BOARD.cuda_commands) - resources.python.commands().keys()
    return lacking_layout(f"{CUDA}/bin/{name}" for name in lacking) | layout


class ScratchRoot:
    """Starts commands that can see and change whatever the user can."""

    def __init__(self, resources: HostResources, cache: Path) -> None:
        self._resources = resources
        self.capture = resources.capture
        self.image_libraries = image_libraries()
        self._cuda = CachedFolder(cache, _cuda_layout(resources)) if resources.is_gpu_payload else None

    def start(self, root: Path, rehearsal: Path, command: list[str]) -> ProcessTree:
        self._lay_out(root)
        variables = {"UPMASS_REHEARSAL": str(rehearsal)}
        if self._resources.driver:
            variables |= driver_variables()
        if self._resources.driver or self._resources.cuda:
            folders = (variables.get("LD_LIBRARY_PATH"), f"{root}/usr/local/cuda/lib64")
            variables["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))
        return ProcessTree(self._mapped(root, command), root, variables)

    def _lay_out(self, root: Path) -> None:
        python = self._resources.python
        layout: FolderLayout = {f"bin/{name}": program for name, program in python.commands().items()}
        # This makes <root>/usr a virtual environment, which hides the installation's site-packages.
        layout["pyvenv.cfg"] = f"home = {python.executable.parent}\ninclude-system-site-packages = false\n"
        if self._cuda:
            layout["local/cuda"] = self._cuda.path() / CUDA
        # The last window over this root may have had other resources.
        for name in (*layout, "bin/bash", "local/cuda"):
            (root / "usr" / name).unlink(missing_ok=True)
        write(root / "usr", layout)

    def _mapped(self, root: Path, command: list[str]) -> list[str]:
        python = str(root / "usr/bin/python3")
        program, *arguments = (host_path(root, argument) for argument in command)
        if program in ("/usr/bin/python3", "python3"):
            return [python, *arguments]
        if program != command[0]:
            with open(program, "rb") as file:
                shebang = PYTHON_SHEBANG.match(file.read(256))
            if shebang:
                options = [os.fsdecode(shebang[1])] if shebang[1] else []
                return [python, *options, program, *arguments]
        return [program, *arguments]
