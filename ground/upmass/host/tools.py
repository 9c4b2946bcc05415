"""The tools that upmass installs, and where to find them or those that the settings name instead."""

import re
import shutil
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path

from upmass.core.board import BOARD
from upmass.core.errors import InputError
from upmass.core.settings import Settings
from upmass.host.staging import Tool

_CHECK_TOOL = "Check that path in your settings. `upmass doctor` shows which tools are in use."

PYTHON36 = Tool(f"Python {BOARD.python}", "python36", f"bin/python{BOARD.python}", megabytes=350)
BUBBLEWRAP = Tool("bubblewrap", "bubblewrap", "bin/bwrap", megabytes=80)

TOOLKIT_PACKAGES = (
    "make",
    f"gxx_impl_linux-64={BOARD.gcc.major}",
    "sysroot_linux-64=2.28",
    "cuda-version=12.4",
    "cuda-nvcc-tools=12.4",
    "cuda-nvcc-dev_linux-64=12.4",
    "cuda-cudart-dev=12.4",
    "cuda-cccl=12.4",
    "cuda-profiler-api=12.4",
    "cuda-driver-dev=12.4",
    "libcublas-dev",
    "libcufft-dev",
    "libcurand-dev",
)
# The packages of the headers above depend on these libraries. They make up three quarters of the download,
# and are useful only with a real GPU.
GPU_LIBRARIES = ("libcublas", "libcufft", "libcurand", "cuda-nvrtc")
TOOLKIT = Tool("nvcc", "cache/cuda", "bin/nvcc", megabytes=1100, contents=TOOLKIT_PACKAGES)
TOOLKIT_FOR_GPU = replace(TOOLKIT, megabytes=2200, contents=TOOLKIT_PACKAGES + GPU_LIBRARIES)

SAMPLES_VERSION = "11.8"
# Raise the layout's number when samples_layout.py changes, so that `install-cuda` renews older trees.
SAMPLES = Tool(
    "NVIDIA's samples",
    "cache/cuda-samples",
    "Makefile",
    megabytes=600,
    contents=(SAMPLES_VERSION, "layout 4"),
)


@dataclass(frozen=True)
class Tools:
    """Where each tool is. None means that this machine lacks it.

    Attributes:
        python36: A Python 3.6 interpreter.
        bubblewrap: The `bwrap` program.
        cuda: A CUDA toolkit: a folder with `bin/nvcc`. The one that upmass installs also has gcc 7 and make.
        samples: NVIDIA's CUDA samples.
    """

    python36: Path | None = None
    bubblewrap: Path | None = None
    cuda: Path | None = None
    samples: Path | None = None


def find_tools(settings: Settings) -> Tools:
    def folder(tool: Tool) -> Path | None:
        return settings.home / tool.folder if tool.is_installed(settings.home) else None

    def program(tool: Tool) -> Path | None:
        return (found := folder(tool)) and found / tool.main_file

    system_bwrap = shutil.which("bwrap")
    return Tools(
        settings.python36 or program(PYTHON36),
        program(BUBBLEWRAP) or (Path(system_bwrap) if system_bwrap else None),
        settings.cuda or folder(TOOLKIT),
        settings.samples or folder(SAMPLES),
    )


def version_of(program: Path) -> str:
    """Return the first version number that `program --version` prints.

    Raises:
        InputError: The program does not run, or prints no version.
    """
    try:
        answer = subprocess.run(
            [program, "--version"], stdin=subprocess.DEVNULL, capture_output=True, timeout=60, check=True
        )
    except (OSError, subprocess.SubprocessError) as error:
        raise InputError(f"Cannot run {program}: {str(error).rstrip('.')}.", _CHECK_TOOL) from None
    # gcc names its packager's version first, in brackets.
    if not (version := re.search(rb"\d+(\.\d+)+", re.sub(rb"\(.*?\)", b"", answer.stdout))):
        raise InputError(f"{program} --version prints no version number.", _CHECK_TOOL)
    return version[0].decode()
