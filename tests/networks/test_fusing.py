"""The graph that flies makes fewer passes than the stored one, and gives the same results."""

import json

import numpy as np
import pytest

from support.networks import Builder, assert_close, by_onnxruntime, write_models
from upmass.builder import build_job, identify


def silu(b, x):
    return b("Mul", x, b("Sigmoid", x))


def yolo_block(batch):
    b = Builder()
    x = silu(b, b.conv(b.input(batch, 3, 5, 7), 3, 6, 1))
    parts = b("Split", x, [2, 4], axis=1, outputs=2)
    for _ in range(2):
        parts.append(b("Add", parts[-1], silu(b, b.conv(parts[-1], 4, 4))))
    return b.model(b.conv(b("Concat", *parts, axis=1), 14, 3, 1))


def tangle(seed):
    """Layers, cuts, joins and sums at random, on maps of one size. Any tensor may be used again."""
    b = Builder(seed=seed)
    rng, tensors = b.rng, [(b.input(["n", 1, 2][seed % 3], 4, 3, 5), 4)]

    def some(channels=None):
        fitting = [each for each in tensors if channels in (None, each[1])]
        return fitting[-min(rng.geometric(0.5), len(fitting))]

    for kind in rng.choice(["conv", "conv", "depthwise", "split", "concat", "concat", "add", "pad"], 12):
        x, channels = some()
        if kind == "conv":
            y = b.conv(x, channels, 4)
            tensors.append((silu(b, y) if rng.random() < 0.5 else b(rng.choice(["Relu", "Tanh"]), y), 4))
        elif kind == "depthwise":
            tensors.append(
                (b("Conv", x, b.random(channels, 1, 3, 3), group=channels, pads=[1] * 4), channels)
            )
        elif kind == "split" and channels > 1:
            sizes = [channels // 2, channels - channels // 2]
            tensors += zip(b("Split", x, sizes, axis=1, outputs=2), sizes, strict=True)
        elif kind == "concat":
            names, sizes = zip(some(), (x, channels), some(), strict=True)
            tensors.append((b("Concat", *names, axis=1), sum(sizes)))
        elif kind == "add":
            tensors.append((b("Add", x, some(channels)[0]), channels))
        elif kind == "pad":
            tensors.append((b("Pad", x, [0, 1, 0, 0, 0, 0, 0, 0]), channels + 1))
    return b.model(*dict.fromkeys(name for name, _ in [tensors[-1], *tensors[-3:0:-4]]))


def test_split_concat_and_residuals_cost_no_step_and_change_no_result(board, tmp_path):
    models = {"free": yolo_block("n"), **{f"m{seed}": tangle(seed) for seed in range(24)}}
    rng, cases = np.random.default_rng(0), {}
    for name, model in models.items():
        shape = [axis.dim_value or 3 for axis in model.graph.input[0].type.tensor_type.shape.dim]
        cases[name] = [[rng.normal(size=shape).astype("float32")]]
    for name, (found,) in board.outputs(write_models(tmp_path, models), cases).items():
        assert_close(found, by_onnxruntime(models[name], *cases[name][0]))
    flown = json.loads((board.folder / "compiled/models/free/graph.json").read_text())
    assert [step["call"] for step in flown["steps"]] == ["conv"] * 4
    stored = json.loads((tmp_path / "compiled/models/free/graph.json").read_text())
    assert "nn_copy" in [step["call"] for step in stored["steps"]]


def layer(share, groups, activation=silu):
    b, shape = Builder(), (70, 64 // groups, 2, 4)
    weights = b.random(*shape) * (b.rng.random(shape) < share) + 0.0
    weights[5] = 0
    settings = {"group": groups, "strides": [2, 1], "dilations": [1, 2], "pads": [1, 3, 1, 3]}
    return b.model(activation(b, b("Conv", b.input("n", 64, 9, 11), weights, b.random(70), **settings)))


@pytest.mark.parametrize(("kernel", "model"), [("nn_sparse", layer(0.008, 2)), ("nn_dense", layer(1, 1))])
def test_our_own_convolutions_give_onnxruntimes_result(kernel, model, board, tmp_path):
    x = np.random.default_rng(0).normal(size=(3, 64, 9, 11)).astype("float32")
    x.tofile(board.stage(write_models(tmp_path, {"net": model})).folder / "x")
    script = f"""
from upmass_onboard import files, nn
net, x = nn.load("net"), files.load("x", "float32", (3, 64, 9, 11))
(layer,) = net._prepare([x.shape]).layers
layer.choices = [choice for choice in layer.choices if choice.algorithm == {kernel!r}]
files.save_npy("y.npy", net(x))
print("null")
"""
    assert board.run(script).value is None
    assert_close([np.load(board.folder / "y.npy")], by_onnxruntime(model, x))


def test_a_network_that_cudnn_fuses_is_sent_no_convolution_of_ours(tmp_path, kernel_cache):
    model = layer(1, 1, lambda b, x: b("Relu", x))
    files = build_job(write_models(tmp_path, {"net": model}), kernel_cache).release.files
    assert {path[12:-4] for path in files if path.endswith(".ptx")} == {"nn_decode", "nn_finish"}


def test_a_job_is_the_same_job_however_its_graph_is_fused(tmp_path, kernel_cache, monkeypatch):
    job = write_models(tmp_path, {"net": yolo_block("n")})
    fused = build_job(job, kernel_cache).release
    monkeypatch.setattr("upmass.networks.build.fuse", lambda stored, base_bytes: stored)
    plain = build_job(job, kernel_cache).release
    assert fused.id != plain.id and identify(fused).job_hash == identify(plain).job_hash
