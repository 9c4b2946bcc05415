"""ONNX files as exporters write them, and those that cannot fly."""

import os

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper

import upmass
from support.networks import Builder, assert_close, by_onnxruntime, classifier, smooth_images, write_models
from upmass.core.progress import SILENT
from upmass.job import load_job
from upmass.networks import compile_models
from upmass.networks.conversion import convert
from upmass.networks.reading import to_graph

X = smooth_images(6)


def from_keras():
    """Channels last, a bias as an Add, BatchNorm as Mul and Add, and a Reshape by computed sizes."""
    b = Builder(opset=13)
    x = b("Transpose", b.input("unk__6", 16, 16, 3), perm=[0, 3, 1, 2])
    x = b("Conv", x, b.random(8, 3, 3, 3), auto_pad="SAME_UPPER", strides=[2, 2])
    x = b("Add", b("Mul", b("Add", x, b.random(1, 8, 1, 1)), b.random(1, 8, 1, 1)), b.random(1, 8, 1, 1))
    x = b("Transpose", b("Clip", x, 0.0, 6.0), perm=[0, 2, 3, 1])
    rows = b(
        "Cast", b("Slice", b("Cast", b("Shape", x), to=TensorProto.INT32), [0], [1]), to=TensorProto.INT64
    )
    x = b("Reshape", x, b("Concat", rows, [-1], axis=0))
    return b.model(b("Softmax", b("Add", b("MatMul", x, b.random(512, 4) / 20), b.random(4))))


def two_in_two_out():
    b = Builder(opset=11)
    image, extra = b.input("n", 3, "h", "w"), b.input("n", 4)
    x = b("BatchNormalization", b.conv(image, 3, 4), *np.abs(b.random(4, 4)))
    return b.model(b("Tanh", x), b("Sub", b("ReduceMean", x, axes=[2, 3], keepdims=0), extra))


def in_float16(model):
    """Returns it, and the float32 model with the same values."""
    half, same = (onnx.ModelProto.FromString(model.SerializeToString()) for _ in range(2))
    half.graph.input[0].type.tensor_type.elem_type = TensorProto.FLOAT16
    for short, long in zip(half.graph.initializer, same.graph.initializer, strict=True):
        values = numpy_helper.to_array(short).astype("float16")
        short.CopyFrom(numpy_helper.from_array(values, short.name))
        long.CopyFrom(numpy_helper.from_array(values.astype("float32"), long.name))
    return half, same


def save_with_external_data(model, path):
    onnx.save(model, path, save_as_external_data=True, location=f"{path.name}.data", size_threshold=0)


def test_files_as_exporters_write_them_give_onnxruntimes_outputs(board, tmp_path):
    half, same = in_float16(classifier())
    cases = {  # the model that flies, the one that says what is right, and the inputs
        "keras": (from_keras(), from_keras(), [X.transpose(0, 2, 3, 1)]),
        "two": (two_in_two_out(), two_in_two_out(), [X[:, :, :9], X[:, 0, 0, :4]]),
        "half": (half, same, [X]),
        "fixed": (classifier(batch=1), classifier(), [X]),
        "external": (classifier(), classifier(), [X]),
    }
    job = write_models(tmp_path, {name: case[0] for name, case in cases.items()})
    save_with_external_data(classifier(), job / "external.onnx")
    found = board.outputs(job, {name: [case[2]] for name, case in cases.items()})
    for name, (_, model, inputs) in cases.items():
        assert_close(found[name][0], by_onnxruntime(model, *inputs))


def test_a_network_that_divides_by_its_input_passes_its_self_check(board, tmp_path):
    b = Builder()
    red, infrared = b("Split", b.input("n", 2, 16, 16), axis=1, outputs=2)
    index = b("Div", b("Sub", infrared, red), b("Add", b("Add", infrared, red), 1e-6))
    model, cases = b.model(b.conv(index, 1, 2)), {}
    for seed in range(8):
        x = np.random.default_rng(seed).lognormal(-2, 1, (3, 2, 16, 16)).astype("float32")
        cases[f"index{seed}"] = [[x]]
    job = write_models(tmp_path, dict.fromkeys(cases, model), exact=True, samples="NAME.npy")
    for name, ((x,),) in cases.items():
        np.save(job / f"{name}.npy", x)
        (job / "upmass.toml").write_text((job / "upmass.toml").read_text().replace("NAME", name, 1))
    for name, (found,) in board.outputs(job, cases).items():
        assert_close(found, by_onnxruntime(model, *cases[name][0]))


def test_a_small_patch_of_many_bands_is_not_taken_for_channels_last():
    b = Builder()
    bands = b.model(b.conv(b("Sub", b.input(1, 13, 9, 9), 0.5), 13, 2))
    assert [convert(to_graph(x)).document["channels_last"] for x in (bands, from_keras())] == [False, True]


def test_new_external_data_is_noticed_and_missing_data_is_named(tmp_path):
    job, releases = write_models(tmp_path, {"net": classifier()}), set()
    for seed in (0, 1):
        save_with_external_data(classifier(seed), job / "net.onnx")
        releases.add(upmass.check(job).release)
        (job / "net.onnx.data").unlink()
    assert len(releases) == 2
    with pytest.raises(upmass.JobError, match=r"keeps its weights in net\.onnx\.data, which is missing"):
        upmass.check(job)


def test_only_the_kernels_that_a_model_uses_fly(tmp_path):
    b = Builder()
    job = write_models(tmp_path / "job", {"net": b.model(b("Softmax", b.input("n", 5)))})
    flown = [file.path for file in upmass.build(job, tmp_path / "out").files]
    assert sorted(path.split("/")[-1].split(".")[0] for path in flown if ".ptx" in path) == [
        "nn_decode",
        "nn_softmax",
    ]
    assert not any(path.endswith(".onnx") for path in flown)


def test_all_that_cannot_fly_is_refused_at_once_with_its_node_and_a_way_out(tmp_path):
    b = Builder()
    x = b("Resize", b("Softsign", b.input(1, 3, 8, 8)), "", [1.0, 1.0, 2.0, 2.0], mode="cubic")
    job = write_models(tmp_path, {"net": b.model(b("LpNormalization", x))})
    with pytest.raises(upmass.JobError) as refusal:
        upmass.check(job)
    for words in (
        "Softsign_0",
        "Use ReLU",
        "Resize_1",
        "cubic",
        "Use bilinear",
        "LpNormalization_2",
        "BatchNorm",
    ):
        assert words in str(refusal.value)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is not an ONNX model"),
        (classifier().SerializeToString()[:9000], "is not an ONNX model, or is damaged"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"PK\3\4" + bytes(99), "torch.onnx.export"),
        (classifier().SerializeToString()[:-1] + b"\x06", "has opset 6"),
    ],
    ids=["empty", "cut short", "LFS pointer", "checkpoint", "old opset"],
)
def test_a_file_that_is_no_usable_model_is_named(tmp_path, data, message):
    job = write_models(tmp_path, {"net": classifier()})
    (job / "net.onnx").write_bytes(data)
    with pytest.raises(upmass.JobError, match=message):
        upmass.check(job)


@pytest.mark.parametrize("opset", [9, 17])
def test_a_model_with_bytes_changed_at_random_builds_or_is_refused(tmp_path, opset):
    b = Builder(opset)
    x = b("MaxPool", b("Relu", b.conv(b.input("n", 1, 4, 4), 1, 1, 1)), kernel_shape=[2, 2])
    model = b.model(b("Softmax", b("Reshape", x, [0, -1])))
    job, rng, refused = write_models(tmp_path, {"net": model}), np.random.default_rng(0), 0
    loaded = load_job(job)
    for _ in range(150):
        data = bytearray(model.SerializeToString())
        data[rng.integers(len(data))] = rng.choice([0, 1, 2, 7, 127, 255])
        (job / "net.onnx").write_bytes(data)
        try:
            compile_models(loaded, lambda key: False, SILENT, tmp_path)
        except upmass.JobError:
            refused += 1
    assert refused > 50


def test_an_oversized_file_is_refused_unread(tmp_path):
    job = write_models(tmp_path, {"net": classifier()})
    os.truncate(job / "net.onnx", 50_000_000_000)
    with pytest.raises(upmass.JobError, match="50,000,000,000 bytes, and the limit is 200 MB"):
        upmass.check(job)


@pytest.mark.parametrize("heading", ["[models]", "[[models]]"])
def test_a_model_with_no_name_is_shown_where_one_goes(tmp_path, heading):
    job_file = write_models(tmp_path, {"net": classifier()}) / "upmass.toml"
    job_file.write_text(job_file.read_text().replace("[models.net]", heading))
    with pytest.raises(upmass.JobError, match=r"as \[models\.clouds\]"):
        upmass.check(tmp_path)


def test_a_misspelt_model_is_caught_before_it_flies(tmp_path):
    job = write_models(
        tmp_path, {"clouds": classifier()}, "from upmass_onboard import nn\nnn.load('cloud')\n"
    )
    with pytest.raises(upmass.JobError, match=r"(?s)main\.py:2.*the model 'cloud'.*Did you mean.*clouds"):
        upmass.check(job)
