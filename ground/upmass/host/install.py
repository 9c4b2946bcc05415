"""Finds or installs the board's versions of Python and bash, from conda-forge."""

import shutil
import subprocess
from pathlib import Path

from upmass.core.errors import InputError, ServiceError
from upmass.core.settings import Settings

_PACKAGES = ("--override-channels", "-c", "conda-forge", "python=3.6", "bash=4.4")


def _installed_at(settings: Settings) -> Path:
    return settings.home / "python36" / "bin" / "python3.6"


def fetch_python36(settings: Settings) -> Path:
    """Install Python 3.6 and bash 4.4 under `settings.home`, with micromamba, mamba or conda.

    Returns:
        The interpreter's path. If it is already there, nothing is installed.

    Raises:
        InputError: None of those tools is on the PATH.
        ServiceError: The installation failed.
    """
    python = _installed_at(settings)
    if python.exists():
        return python
    tool = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if tool is None:
        raise InputError(
            "Python 3.6 comes from conda-forge, and none of micromamba, mamba and conda is on the PATH.",
            "Install one, or set UPMASS_PYTHON36 to a Python 3.6 that you have.",
        )
    command = [tool, "create", "-y", "-q", "-p", str(python.parents[1]), *_PACKAGES]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise ServiceError(
            f"{tool} could not install Python 3.6:\n{done.stderr[-1000:]}", "Check the network."
        )
    return python
