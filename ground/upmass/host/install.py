"""Installs the tools for rehearsals. Each call does only what is not done yet."""

import platform
import shutil
from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel

from upmass.core.board import BOARD
from upmass.core.errors import InputError, UpmassError
from upmass.core.progress import Progress
from upmass.core.settings import Settings
from upmass.host.bubblewrap import is_new_enough
from upmass.host.conda import create_prefix
from upmass.host.samples_download import download_samples
from upmass.host.samples_layout import lay_out
from upmass.host.staging import Tool, install
from upmass.host.tools import (
    BUBBLEWRAP,
    GPU_LIBRARIES,
    PYTHON36,
    SAMPLES,
    TOOLKIT,
    TOOLKIT_FOR_GPU,
    TOOLKIT_PACKAGES,
)

# conda-forge has both Python 3.6 and bash 4.4 for these platforms.
_PYTHON36_PLATFORMS = ("Linux x86_64", "Linux aarch64", "Linux ppc64le", "Darwin x86_64")
_CUDA_PLATFORM = "Linux x86_64"
# gcc writes its prefix into each program as a library path. A rehearsal mounts the toolkit elsewhere, and a
# space in the real path would break the link command, so gcc is given the path of the board's toolkit.
_TOOLKIT_RUNS_AT = Path(BOARD.cuda_folder)
# The locale files are deleted, because they are nearly half of the toolkit's size and no compiler reads them.
_SYSROOT_LOCALES = "x86_64-conda-linux-gnu/sysroot/usr/lib64/locale"


class InstalledCuda(BaseModel):
    """What `install_cuda` installed.

    Attributes:
        cuda: The toolkit's folder. Its `bin` has nvcc, gcc 7 and make.
        samples: The folder of NVIDIA's samples, laid out as on the board.
    """

    cuda: Path
    samples: Path


def fetch_python36(settings: Settings, progress: Progress) -> Path:
    """Install Python 3.6 and bash 4.4, and bubblewrap unless Linux has a recent one. Return Python's path."""
    if _platform() not in _PYTHON36_PLATFORMS and not PYTHON36.is_installed(settings.home):
        raise InputError(
            f"conda-forge has no Python {BOARD.python} with bash for this machine ({_platform()}).",
            f"Set UPMASS_PYTHON36 to a Python {BOARD.python} that you have, or rehearse on Linux.",
        )
    folder = _install_packages(
        PYTHON36, [f"python={BOARD.python}", f"bash={BOARD.bash}"], settings.home, progress
    )
    system_bwrap = shutil.which("bwrap")
    if platform.system() == "Linux" and not (system_bwrap and is_new_enough(Path(system_bwrap))):
        _install_packages(BUBBLEWRAP, ["bubblewrap"], settings.home, progress)
    return folder / PYTHON36.main_file


def fetch_cuda(settings: Settings, progress: Progress, *, gpu: bool) -> InstalledCuda:
    """Install the toolkit, then the samples. With `gpu`, the toolkit has the libraries that need a GPU."""
    if _platform() != _CUDA_PLATFORM:
        raise InputError(
            f"upmass can install nvcc only on {_CUDA_PLATFORM}, and this machine is {_platform()}.",
            "Rehearse on such a machine, or name a toolkit of your own with --cuda.",
        )

    def make_toolkit(draft: Path, scratch: Path) -> None:
        create_prefix(
            draft,
            scratch,
            TOOLKIT_PACKAGES,
            runs_at=_TOOLKIT_RUNS_AT,
            task="Installing nvcc, gcc and make",
            progress=progress,
            leave_out=() if gpu else GPU_LIBRARIES,
        )
        shutil.rmtree(draft / _SYSROOT_LOCALES, ignore_errors=True)

    def make_samples(draft: Path, scratch: Path) -> None:
        lay_out(download_samples(scratch, progress), draft)

    cuda = install(TOOLKIT_FOR_GPU if gpu else TOOLKIT, settings.home, make_toolkit, progress)
    try:
        samples = install(SAMPLES, settings.home, make_samples, progress)
    except UpmassError as error:
        raise type(error)(
            f"nvcc is installed, and rehearsals can use it. {error.message}", error.hint
        ) from None
    return InstalledCuda(cuda=cuda, samples=samples)


def _install_packages(tool: Tool, specs: Sequence[str], home: Path, progress: Progress) -> Path:
    def make(draft: Path, scratch: Path) -> None:
        task = f"Installing {tool.name}"
        create_prefix(draft, scratch, specs, runs_at=home / tool.folder, task=task, progress=progress)

    return install(tool, home, make, progress)


def _platform() -> str:
    return f"{platform.system()} {platform.machine()}"
