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

import upmass
from gpubench import staging

# fastestdet is the detector at github.com/dog-qiuqiu/FastestDet.
NAMES = ("landcover", "landcover-tuned", "denoiser", "fastestdet", "mobilenet", "ships")
IN_TORCH = ("landcover", "denoiser", "mobilenet", "ships")
MEAN, STD = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], "float32")[:, :, None, None]
JOB = """
name = "networks"
duration = 60
files = ["first_answer.py"]
steps = [{ name = "answer", run = ["python3", "first_answer.py"] }]
"""


def stage(networks: Path, folder: Path) -> None:
    """`exact` holds every network unrounded, and `first` landcover as a user would send it."""
    tiles, inputs = _images(networks / "eurosat-samples.zip", ""), _inputs(networks)
    with TemporaryDirectory() as scratch:
        job = Path(scratch)
        shutil.copy(Path(__file__).with_name("job") / "first_answer.py", job)
        for name in NAMES:
            shutil.copyfile(networks / f"{name}.onnx", job / f"{name}.onnx")
        tables = [f'[models.{name}]\nfile = "{name}.onnx"\nexact = true\n' for name in NAMES]
        (job / "upmass.toml").write_text(JOB + "".join(tables))
        # These networks in float32 are far over what one deploy may upload, so only their files are written.
        staging.write_job(job, folder / "exact")
        np.save(job / "tiles.npy", tiles)
        table = '[models.landcover]\nfile = "landcover.onnx"\nbudget = "75 KB"\nsamples = "tiles.npy"\n'
        (job / "upmass.toml").write_text(JOB + table)
        staging.stage(job, folder / "first")
    for name in NAMES:
        _write_case(networks / f"{name}.onnx", inputs[name], folder / f"exact-{name}-case.npz")
    for name in IN_TORCH:
        _write_layers(networks / f"{name}.onnx", folder / f"{name}-layers.npz")


def stage_trained(networks: Path, job: Path, folder: Path) -> None:
    """A job whose models are named as the real networks are. Each is held to the network that flies."""
    for model in sorted(job.glob("compiled/models/*")):
        staging.write_job(job, folder / f"trained-{model.name}")
        with TemporaryDirectory() as scratch:
            flown = Path(scratch) / "flown.onnx"
            upmass.evaluate(job, model=model.name, onnx=flown)
            _write_case(flown, _inputs(networks)[model.name], folder / f"trained-{model.name}-case.npz")


def _inputs(networks: Path) -> dict[str, Any]:
    tiles = _images(networks / "eurosat-samples.zip", "")[::8]
    frame = _images(networks / "opssat-frames.zip", "in/")[:1]
    return {
        "landcover": tiles[:16],
        "landcover-tuned": tiles[16:],
        "denoiser": frame,
        "fastestdet": np.pad(frame, [(0, 0), (0, 0), (64, 64), (64, 64)]),
        "mobilenet": (tiles[::2] - MEAN) / STD,
        "ships": _images(networks / "ssdd-samples.zip", "", 4),
    }


def _write_case(model: Path, x: Any, path: Path) -> None:
    """Row by row, as a file may have a fixed batch of 1."""
    session = onnxruntime.InferenceSession(model)
    rows = [session.run(None, {session.get_inputs()[0].name: row[None]})[0] for row in x]
    np.savez_compressed(path, x=x, y=np.concatenate(rows))


def _images(archive: Path, prefix: str, count: int | None = None) -> Any:
    with zipfile.ZipFile(archive) as files:
        names = sorted(name for name in files.namelist() if name.startswith(prefix) and name.endswith("g"))
        pictures = [Image.open(io.BytesIO(files.read(name))).convert("RGB") for name in names[:count]]
    pixels = np.stack([np.asarray(picture) for picture in pictures])
    return np.ascontiguousarray(pixels.transpose(0, 3, 1, 2), "float32") / 255


def _write_layers(source: Path, path: Path) -> None:
    """For the torch peer, which should not pay for importing onnx. onnxruntime folds the constants."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    with TemporaryDirectory() as scratch:
        options.optimized_model_filepath = f"{scratch}/folded.onnx"
        onnxruntime.InferenceSession(source, options)
        graph = onnx.load(options.optimized_model_filepath).graph
    layers: dict[str, Any] = {}
    for node in graph.node:
        kind, inputs = node.op_type, list(node.input)
        if kind == "Mul" and layers.get(inputs[1], [])[:2] == ["Sigmoid", inputs[:1]]:
            del layers[inputs.pop()]
            kind = "SiLU"
        attributes = {each.name: list(each.ints) or each.i for each in node.attribute}
        layers[node.output[0]] = [kind, inputs, list(node.output), attributes]
    constants = {each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer}
    weights: dict[str, Any] = {name: x for name, x in constants.items() if x.dtype == "float32" and x.ndim}
    settings = {name: x.tolist() for name, x in constants.items() if name not in weights}
    text = json.dumps([graph.input[0].name, list(layers.values()), settings])
    np.savez_compressed(path, layers=text, **weights)
