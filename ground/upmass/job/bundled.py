"""The jobs that ship in the wheel, and the one that `init` copies."""

import json
import os
from pathlib import Path
from typing import Literal

from upmass.core.disk import write_whole
from upmass.core.errors import DiskError, InputError
from upmass.core.installed import BUNDLED_JOBS
from upmass.core.text import printable
from upmass.job.spec import JOB_FILE, SCHEMA_FILE, job_schema


def bundled_job(name: Literal["cuda_demo", "fetch", "probe", "starter", "starter_cuda_c"]) -> Path:
    """Return the folder of the job `name` that ships with upmass."""
    return BUNDLED_JOBS / name


def init_job(folder: Path, cuda_c: bool = False) -> list[Path]:
    """Write a small working job, named after its folder.

    Args:
        folder: Where to write it. The folder is created if needed.
        cuda_c: Whether its kernel is in CUDA C, and not in numba.

    Returns:
        The files that were written.

    Raises:
        InputError: One of the files exists already, or the folder cannot be written.
    """
    folder = Path(os.path.expanduser(folder))
    starter = bundled_job("starter_cuda_c" if cuda_c else "starter")
    # The compiled kernels are copied too, so that a machine with no compiler can deploy the job.
    compiled = [f"compiled/{path.name}" for path in sorted((starter / "compiled").iterdir())]
    texts = {
        name: (starter / name).read_text(encoding="utf-8")
        for name in (JOB_FILE, "main.py", "kernels.cu" if cuda_c else "kernels.py")
    }
    name = " ".join(printable(Path(os.path.abspath(folder)).name).split()) or "scale"
    texts[JOB_FILE] = texts[JOB_FILE].replace('"starter"', json.dumps(name, ensure_ascii=False))
    texts[SCHEMA_FILE] = json.dumps(job_schema(), indent=2) + "\n"
    files = {name: text.encode() for name, text in texts.items()}
    files |= {name: (starter / name).read_bytes() for name in compiled}
    if taken := [name for name in files if os.path.lexists(folder / name)]:
        raise InputError(
            f"{folder} already holds {taken[0]}, so nothing was written.",
            "Name a new or empty folder.",
        )
    try:
        write_whole({folder / name: data for name, data in files.items()})
    except OSError as error:
        raise DiskError(
            f"Cannot write a job in {folder}: {error.strerror}.", "Name a folder that you can write to."
        ) from None
    return [folder / name for name in files]
