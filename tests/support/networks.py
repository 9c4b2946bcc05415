"""Small ONNX models, and jobs that run many of them on the emulator through the on-board code."""

import json
import os
import tempfile
from contextlib import ExitStack
from ctypes.util import find_library
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

from support.emulator import Steps, link_image_libraries
from upmass.builder import build_job
from upmass.emulator import Emulator

HAS_GPU = bool(find_library("cuda"))
SHARED = Path(os.environ.get("UPMASS_NETWORKS", "/nonexistent"))
needs_shared = pytest.mark.skipif(
    not SHARED.is_dir(), reason="needs UPMASS_NETWORKS to name the real networks"
)

# It runs each model on each of its cases, and saves the outputs or the error's text.
RUN_ALL = """
import json
from upmass_onboard import files, nn
for name, cases in json.load(open("cases.json")).items():
    for number, shapes in enumerate(cases):
        stem = "%s-%d" % (name, number)
        try:
            given = [files.load("%s-in%d" % (stem, at), "float32", shape) for at, shape in enumerate(shapes)]
            results = nn.Network(name)(*given)
            for at, result in enumerate(results if isinstance(results, tuple) else [results]):
                files.save_npy("%s-out%d.npy" % (stem, at), result)
        except Exception as error:
            open(stem + "-error", "w").write(repr(error))
print("null")
"""


class Builder:
    """Writes a model node by node. An array among a node's inputs becomes a constant."""

    def __init__(self, opset=17, seed=0):
        self.opset, self.rng = opset, np.random.default_rng(seed)
        self.inputs, self.nodes, self.constants = [], [], []

    def input(self, *shape, dtype=onnx.TensorProto.FLOAT):
        self.inputs.append(helper.make_tensor_value_info(f"x{len(self.inputs)}", dtype, shape))
        return self.inputs[-1].name

    def random(self, *shape):
        return (self.rng.normal(size=shape) * (2 / np.prod(shape[1:])) ** 0.5).astype("float32")

    def __call__(self, op, *inputs, outputs=1, **attributes):
        names = []
        for value in inputs:
            if not isinstance(value, str):
                array = np.asarray(value)
                array = array.astype("float32") if array.dtype == float else array
                self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
            names.append(value if isinstance(value, str) else self.constants[-1].name)
        name = f"{op}_{len(self.nodes)}"
        made = [f"{name}_{number}" for number in range(outputs)]
        self.nodes.append(helper.make_node(op, names, made, name, **attributes))
        return made if outputs > 1 else made[0]

    def conv(self, x, channels, out, size=3, **attributes):
        attributes.setdefault("pads", [size // 2] * 4)
        return self("Conv", x, self.random(out, channels, size, size), self.random(out) / 10, **attributes)

    def model(self, *outputs):
        ends = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self.nodes, "test", self.inputs, ends, self.constants)
        return helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", self.opset)])


def classifier(seed=0, batch="n", width=24):
    """About 18,000 weights, for 16 x 16 images in 5 classes."""
    b = Builder(seed=seed)
    x = b("Relu", b.conv(b.input(batch, 3, 16, 16), 3, width, strides=[2, 2]))
    x = b("Relu", b("Add", b.conv(x, width, width), x))
    x = b("Relu", b.conv(x, width, 2 * width, strides=[2, 2]))
    x = b("Flatten", b("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2]))
    dense = b.random(5, 8 * width)
    return b.model(b("Gemm", x, dense - dense.mean(1, keepdims=True), b.random(5) / 10, transB=1))


def fine_tuned(model, amount=0.02, seed=1):
    changed, rng = onnx.ModelProto.FromString(model.SerializeToString()), np.random.default_rng(seed)
    for tensor in changed.graph.initializer:
        values = numpy_helper.to_array(tensor)
        nudged = values + rng.normal(0, amount * values.std(), values.shape)
        tensor.CopyFrom(numpy_helper.from_array(nudged.astype(values.dtype), tensor.name))
    return changed


def smooth_images(count, seed=0):
    """Neighbouring pixels are alike, as in real pictures, which calibrated rounding makes use of."""
    coarse = np.random.default_rng(seed).normal(size=(count, 3, 4, 4))
    return (
        coarse.repeat(4, 2).repeat(4, 3) + np.random.default_rng(seed).normal(0, 0.1, (count, 3, 16, 16))
    ).astype("float32")


def by_onnxruntime(model, *inputs):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return session.run(None, {each.name: x for each, x in zip(session.get_inputs(), inputs, strict=True)})


def by_training(model, *inputs):
    """What the interpreter that trains networks gives. Gradients must flow through it."""
    import torch

    from upmass.networks.lowering import lower
    from upmass.networks.reading import to_graph
    from upmass.networks.simplify import simplify
    from upmass.networks.training.interpreter import TorchInterpreter

    lowered, given = (
        lower(simplify(to_graph(model))),
        [torch.tensor(x)[None].requires_grad_() for x in inputs],
    )
    results = TorchInterpreter(lowered, lowered.graph.outputs, torch.device("cpu"))(given)
    if lowered.document["outputs"][0]["dtype"] != "int64":
        sum(y.sum() for y in results).backward()
        assert given[0].grad is not None
    return [y.detach().numpy()[0] for y in results]


def write_models(folder, models, script=RUN_ALL, **settings):
    """A job with these models, by name. The settings, which are exact by default, apply to each."""
    folder.mkdir(parents=True, exist_ok=True)
    lines = [
        'name = "net"',
        "duration = 300",
        'files = ["main.py"]',
        'steps = [{name = "main", run = ["python3", "main.py"]}]',
    ]
    for name, model in models.items():
        onnx.save(model, folder / f"{name}.onnx")
        lines += [f"[models.{name}]", f'file = "{name}.onnx"']
        lines += [f"{key} = {json.dumps(value)}" for key, value in (settings or {"exact": True}).items()]
    (folder / "main.py").write_text(script)
    (folder / "upmass.toml").write_text("\n".join(lines) + "\n")
    return folder


class Board:
    """Runs scripts beside a job's release: on this machine's GPU if it has one, else on the emulator."""

    def __init__(self, python, cache):
        self.python, self.cache, self._stack = python, cache, ExitStack()

    def __enter__(self):
        self.rehearsal = Path(self._stack.enter_context(tempfile.TemporaryDirectory()))
        link_image_libraries(self.rehearsal)
        if not HAS_GPU:
            self._stack.enter_context(Emulator(self.rehearsal, self.cache))
        return self

    def __exit__(self, *error):
        self._stack.close()

    def stage(self, job):
        self.folder = job / "board"
        build_job(job, self.cache).release.write(self.folder)
        return self

    def run(self, script):
        return Steps(self.python, self.folder, self.rehearsal).run(script)

    def outputs(self, job, cases):
        """For each model's name, and each list of inputs for it: the list of outputs, or an error's text."""
        self.stage(job)
        for name, lists in cases.items():
            for number, inputs in enumerate(lists):
                for at, x in enumerate(inputs):
                    np.asarray(x, "float32").tofile(self.folder / f"{name}-{number}-in{at}")
        shapes = {name: [[np.shape(x) for x in inputs] for inputs in lists] for name, lists in cases.items()}
        (self.folder / "cases.json").write_text(json.dumps(shapes))
        assert self.run(RUN_ALL).value is None
        return {
            name: [self._read(f"{name}-{number}") for number in range(len(cases[name]))] for name in cases
        }

    def _read(self, stem):
        if (self.folder / f"{stem}-error").exists():
            return (self.folder / f"{stem}-error").read_text()
        return [np.load(file) for file in sorted(self.folder.glob(f"{stem}-out*.npy"))]


def assert_close(found, wanted, within=1e-4):
    """Each output is within that share of its largest value."""
    assert not isinstance(found, str), found
    assert [(x.shape, x.dtype) for x in found] == [(x.shape, x.dtype) for x in wanted]
    for a, b in zip(found, wanted, strict=True):
        np.testing.assert_allclose(a, b, rtol=0, atol=within * np.abs(b[np.isfinite(b)]).max(initial=0))
