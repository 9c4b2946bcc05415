"""Sets up a job around one of the real networks in $UPMASS_NETWORKS, for the benchmarks of networks."""

import os
import shutil
import sys
from pathlib import Path
from typing import Any

from PIL import Image

_DATA_SETS = {"landcover": "eurosat", "mobilenet": "eurosat", "ships": "ssdd"}
_JOB = """
name = "{name}"
duration = 600
files = ["main.py"]
outputs = [{output}]
steps = [{{ name = "run", run = ["python3", "main.py"] }}]

[models.{name}]
file = "{name}.onnx"
samples = "samples"
{settings}
"""
_SCRIPT = """
import json, os
from upmass_onboard import files, frames, nn
net, frame = nn.load("{name}"), files.load_image(os.environ["INBOX"] + "/frame.png")
{work}
"""


def write_job(job: Path, name: str, settings: str, work: str, output: str = "") -> None:
    """Write a job for the network `name`, with its images in `samples/` and `test/`.

    `settings` are lines of the model's table. `work` is the script's code, which has `net` and `frame`.
    """
    if not (networks := Path(os.environ.get("UPMASS_NETWORKS", "/nonexistent"))).is_dir():
        sys.exit("Set UPMASS_NETWORKS to the folder of real networks.")
    job.mkdir(parents=True, exist_ok=True)
    listed = f'"{output}"' if output else ""
    (job / "upmass.toml").write_text(_JOB.format(name=name, output=listed, settings=settings))
    (job / "main.py").write_text(_SCRIPT.format(name=name, work=work))
    shutil.copyfile(networks / f"{name}.onnx", job / f"{name}.onnx")
    for part in ("samples", "test"):
        shutil.unpack_archive(networks / f"{_DATA_SETS[name]}-{part}.zip", job / part)


def write_frame(job: Path, tiles: Any, columns: int) -> None:
    """Save RGB tiles of one size as the mosaic `frame.png`, row by row."""
    _, height, width, _ = tiles.shape
    mosaic = tiles.reshape(-1, columns, height, width, 3).swapaxes(1, 2).reshape(-1, columns * width, 3)
    Image.fromarray(mosaic).save(job / "frame.png", compress_level=1)
