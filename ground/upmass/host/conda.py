"""Makes a conda prefix from conda-forge's packages."""

import json
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from upmass.core.progress import Progress
from upmass.host.downloader import run_downloader

_WORKER = Path(__file__).with_name("conda_worker.py")


def create_prefix(
    draft: Path,
    scratch: Path,
    specs: Sequence[str],
    *,
    runs_at: Path,
    task: str,
    progress: Progress,
    leave_out: Sequence[str] = (),
) -> None:
    """Install packages into `draft`. Their files are hard links to a package cache in `scratch`.

    Args:
        draft: The folder to create.
        scratch: A folder on the same disk, which may be deleted afterwards.
        specs: The packages, as conda's match specs.
        runs_at: The path to write into the files that name their own prefix.
        task: What the progress bar is called.
        progress: The listener.
        leave_out: The names of packages to leave out, although others depend on them.

    Raises:
        DownloadError: The packages could not be had.
    """
    request = {"specs": specs, "leave_out": leave_out, "prefix": str(draft), "runs_at": str(runs_at)}

    def show(output: str) -> None:
        counts = re.findall(r"(\d+) of (\d+)\s", output[-100:])
        done, total = map(int, counts[-1] if counts else (0, 1))
        progress.advance(task, min(done, total - 1), total)

    run_downloader([sys.executable, "-P", _WORKER, json.dumps(request)], scratch, show)
    progress.advance(task, 1, 1)
