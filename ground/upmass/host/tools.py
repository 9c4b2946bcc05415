"""Finds the tools that the settings name, or else those that upmass installed."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from upmass.core.settings import Settings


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
    def existing(path: Path) -> Path | None:
        return path if path.exists() else None

    bubblewrap = shutil.which("bwrap")
    return Tools(
        settings.python36 or existing(settings.home / "python36" / "bin" / "python3.6"),
        Path(bubblewrap) if bubblewrap else None,
        settings.cuda,
        settings.samples,
    )
