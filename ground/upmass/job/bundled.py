"""The jobs that ship in the wheel, and the one that `init` copies."""

import json
import os
from pathlib import Path
from typing import Literal

import upmass_onboard
from upmass.core.errors import InputError
from upmass.core.text import printable
from upmass.job.spec import JOB_FILE, SCHEMA_FILE, job_schema

# The wheel holds the bundled jobs in upmass/jobs. A checkout holds them in payload/.
_IN_WHEEL = Path(__file__).parents[1] / "jobs"
BUNDLED_JOBS = (_IN_WHEEL if _IN_WHEEL.is_dir() else Path(upmass_onboard.__file__).parents[1]).resolve()


def bundled_job(name: Literal["cuda_demo", "probe", "starter"]) -> Path:
    """Return the folder of the job `name` that ships with upmass."""
    return BUNDLED_JOBS / name


def init_job(folder: Path) -> list[Path]:
    """Write a small working job, named after its folder.

    Args:
        folder: Where to write it. The folder is created if needed.

    Returns:
        The files that were written.

    Raises:
        InputError: One of the files exists already, or the folder cannot be written.
    """
    folder = Path(os.path.expanduser(folder))
    starter = bundled_job("starter")
    # The compiled kernels are copied too, so that a machine with no compiler can deploy the job.
    compiled = [f"compiled/{path.name}" for path in sorted((starter / "compiled").iterdir())]
    names = [JOB_FILE, "main.py", "kernels.py", *compiled]
    texts = {name: (starter / name).read_text(encoding="utf-8") for name in names}
    name = " ".join(printable(Path(os.path.abspath(folder)).name).split()) or "scale"
    texts[JOB_FILE] = texts[JOB_FILE].replace('"starter"', json.dumps(name, ensure_ascii=False))
    texts[SCHEMA_FILE] = json.dumps(job_schema(), indent=2) + "\n"
    if taken := [name for name in texts if os.path.lexists(folder / name)]:
        raise InputError(
            f"{folder} already holds {', '.join(taken)}, so nothing was written.",
            "Name a new or empty folder.",
        )
    try:
        for name, text in texts.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with (folder / name).open("x", encoding="utf-8", newline="\n") as file:
                file.write(text)
    except OSError as error:
        raise InputError(
            f"Cannot write a job in {folder}: {error.strerror}.", "Name a folder that you can write to."
        ) from None
    return [folder / name for name in texts]
