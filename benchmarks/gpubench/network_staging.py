"""Build the jobs that measure the real networks, with inputs for them and onnxruntime's outputs."""

import io
import json
import shutil
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
import onnxruntime
from PIL import Image

from gpubench import staging

NAMES = ("landcover", "landcover-tuned", "denoiser", "fastestdet")
JOB = """
name = "networks"
duration = 60
files = ["first_answer.py"]
steps = [{ name = "answer", run = ["python3", "first_answer.py"] }]
"""


def stage(networks: Path, folder: Path) -> None:
    """`exact` holds every network unrounded, and `first` landcover as a user would send it."""
    tiles, frames = (
        _images(networks / "eurosat-samples.zip", ""),
        _images(networks / "opssat-frames.zip", "in/"),
    )
    inputs = (tiles[:16], tiles[16:32], frames[:1], np.pad(frames[:1], [(0, 0), (0, 0), (64, 64), (64, 64)]))
    with TemporaryDirectory() as scratch:
        job = Path(scratch)
        shutil.copy(Path(__file__).with_name("job") / "first_answer.py", job)
        for name in NAMES:
            shutil.copyfile(networks / f"{name}.onnx", job / f"{name}.onnx")
        tables = [f'[models.{name}]\nfile = "{name}.onnx"\nexact = true\n' for name in NAMES]
        (job / "upmass.toml").write_text(JOB + "".join(tables))
        # Four networks in float32 are far over what one deploy may upload, so only their files are written.
        staging.write_job(job, folder / "exact")
        np.save(job / "tiles.npy", tiles)
        table = '[models.landcover]\nfile = "landcover.onnx"\nbudget = "75 KB"\nsamples = "tiles.npy"\n'
        (job / "upmass.toml").write_text(JOB + table)
        staging.stage(job, folder / "first")
    for name, x in zip(NAMES, inputs, strict=True):
        session = onnxruntime.InferenceSession(networks / f"{name}.onnx")
        np.savez(folder / f"{name}-case.npz", x=x, y=session.run(None, {session.get_inputs()[0].name: x})[0])
        _write_layers(onnx.load(networks / f"{name}.onnx"), folder / f"{name}-layers.npz")


def _images(archive: Path, prefix: str) -> Any:
    with zipfile.ZipFile(archive) as files:
        names = sorted(name for name in files.namelist() if name.startswith(prefix) and name.endswith("g"))
        pixels = np.stack([np.asarray(Image.open(io.BytesIO(files.read(name)))) for name in names])
    return np.ascontiguousarray(pixels.transpose(0, 3, 1, 2), "float32") / 255


def _write_layers(model: onnx.ModelProto, path: Path) -> None:
    """For the torch peer, which should not pay for importing onnx."""
    layers = [
        (
            node.op_type,
            list(node.input),
            node.output[0],
            {each.name: list(each.ints) for each in node.attribute},
        )
        for node in model.graph.node
    ]
    weights: dict[str, Any] = {
        each.name: onnx.numpy_helper.to_array(each) for each in model.graph.initializer
    }
    np.savez(path, layers=json.dumps([model.graph.input[0].name, layers]), **weights)
