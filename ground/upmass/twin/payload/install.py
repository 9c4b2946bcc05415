"""The board's Python and bash, from conda-forge."""

import shutil
import subprocess
from pathlib import Path

from upmass.core.errors import InputError, ServiceError
from upmass.core.settings import Settings


def _installed_at(settings: Settings) -> Path:
    return settings.home / "python36" / "bin" / "python3.6"


def find_python36(settings: Settings) -> Path | None:
    return settings.python36 or (_installed_at(settings) if _installed_at(settings).exists() else None)


def fetch_python36(settings: Settings) -> Path:
    """Put Python 3.6 and bash 4.4 where rehearsals find them, with micromamba, mamba or conda."""
    python = _installed_at(settings)
    if python.exists():
        return python
    tool = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if tool is None:
        raise InputError(
            "Python 3.6 comes from conda-forge, and none of micromamba, mamba and conda is on the PATH.",
            "Install one, or set UPMASS_PYTHON36 to a Python 3.6 that you have.",
        )
    command = [
        tool,
        "create",
        "-y",
        "-q",
        "-p",
        str(python.parents[1]),
        "--override-channels",
        "-c",
        "conda-forge",
    ]
    done = subprocess.run(
        [*command, "python=3.6", "bash=4.4"], capture_output=True, text=True, errors="replace"
    )
    if done.returncode:
        raise ServiceError(
            f"{tool} could not install Python 3.6:\n{done.stderr[-1000:]}", "Check the network."
        )
    return python
