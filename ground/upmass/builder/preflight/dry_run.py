"""Runs `make -n` on a copy of the uploaded files, with stubs that answer as the board's commands would.

Even with -n, make runs `$(shell ...)`, lines marked with + and recursive makes, so it always runs in the
sandbox.
"""

import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from upmass.core.board import BOARD
from upmass.core.disk import scratch_folder
from upmass.host import ConfinedRun, Limits, Tools, run_confined
from upmass.job import Job

RECURSIVE_MAKE = "/opt/upmass/make"
"""What `$(MAKE)` expands to in a dry run."""

_SYSTEM_PATH = "/usr/bin:/bin:/usr/sbin:/sbin"
_ENVIRONMENT = {
    "PATH": "/usr/local/cuda/bin:/usr/local/bin",
    "HOME": "/persist/home",
    "TMPDIR": "/tmp",
    "OUTBOX": "/outbox",
    "INBOX": "/inbox",
    "PERSIST": "/persist",
}
# Makefiles find the toolkit by testing for these files, so the dry run gets empty ones.
_TOOLKIT_FILES = (
    "include/cuda.h",
    "include/cuda_runtime.h",
    "lib64/libcudart.so",
    "lib64/libcudart_static.a",
)
_COMPILERS = ("gcc", "g++", "cc", "c++", f"{BOARD.target}-gcc", f"{BOARD.target}-g++")
_NVCC_RELEASE = f"release {BOARD.cuda}, V{BOARD.cuda}.{BOARD.nvcc_build}"
_STUBBED = {*_COMPILERS, *BOARD.cuda_commands, "uname", "arch", "which"}
# One script stands in for all those commands. As a compiler, it prints its version and compiles nothing.
_STUB = f"""#!/bin/sh
case "${{0##*/}} $*" in
  "uname " | "uname -s") echo Linux ;;
  "uname -m" | "uname -p" | "uname -i" | "uname --machine" | "arch ") echo {BOARD.processor} ;;
  uname*) echo Linux {BOARD.processor} ;;
  which*) command -v "$@" ;;
  "nvcc -V" | "nvcc --version") echo "Cuda compilation tools, {_NVCC_RELEASE}" ;;
  *" --version") echo "${{0##*/}} {BOARD.gcc}.0" ;;
  *" -dumpversion") echo {BOARD.gcc.major} ;;
  *" -dumpmachine") echo {BOARD.target} ;;
esac
"""


def find_make(tools: Tools) -> Path | None:
    """Return the toolkit's make, or else this machine's."""
    found = (tools.cuda and shutil.which(tools.cuda / "bin/make")) or shutil.which("make")
    return Path(found).resolve() if found else None


def dry_run(
    job: Job,
    arguments: Sequence[str],
    environment: Mapping[str, str],
    bubblewrap: Path,
    make: Path,
    seconds: float,
) -> ConfinedRun:
    with scratch_folder("upmass-make-") as scratch:
        files, local = Path(scratch, "job"), Path(scratch, "local")
        _write_files(job, files)
        _write_commands(local)
        # A step's own PATH is ignored, as it names folders on the board. LC_ALL keeps make's messages in
        # English.
        variables = {**_ENVIRONMENT, **environment, "PATH": _ENVIRONMENT["PATH"], "LC_ALL": "C"}
        readable = {"/usr/local": local, RECURSIVE_MAKE: make}
        command = [RECURSIVE_MAKE, *arguments]
        return run_confined(bubblewrap, command, files, readable, variables, Limits(seconds))


def _write_files(job: Job, folder: Path) -> None:
    for name, file in job.files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(file.data)
        path.chmod(0o755 if file.executable else 0o644)
        # With equal times, what make finds out of date does not depend on the order of writing.
        os.utime(path, (1e9, 1e9))


def _write_commands(local: Path) -> None:
    """Fill /usr/local with the board's commands, so that a search of PATH finds those and no others."""
    for name in _TOOLKIT_FILES:
        (local / "cuda" / name).parent.mkdir(parents=True, exist_ok=True)
        (local / "cuda" / name).touch()
    for name in ("bin", "cuda/bin", "cuda/samples"):
        (local / name).mkdir()
    (local / f"cuda-{BOARD.cuda}").symlink_to("cuda")
    (local / "stub").write_text(_STUB)
    (local / "stub").chmod(0o755)
    programs = {
        name: f"{folder}/{name}"
        for folder in filter(os.path.isdir, reversed(_SYSTEM_PATH.split(":")))
        for name in os.listdir(folder)
    }
    programs |= {**dict.fromkeys(_STUBBED, "/usr/local/stub"), "make": RECURSIVE_MAKE}
    for name in BOARD.commands:
        folder = "cuda/bin" if name in BOARD.cuda_commands else "bin"
        os.symlink(programs.get(name, "/bin/false"), f"{local}/{folder}/{name}")
