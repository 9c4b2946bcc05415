"""Seeded random layers, with fixed and with free sizes, against onnxruntime."""

import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, RuntimeException

from support.networks import Builder, assert_close, by_onnxruntime, by_training, write_models

COUNT = 40


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def whole(rng, low, high, count):
    return rng.integers(low, high + 1, count).tolist()


def after_layer(b, x):
    op = pick(b.rng, None, "Relu", "LeakyRelu", "Sigmoid", "Tanh", "HardSwish", "Clip", "SiLU")
    if op == "SiLU":
        return b("Mul", x, b("Sigmoid", x))
    return b("Clip", x, -0.5, 0.7) if op == "Clip" else b(op, x) if op else x


def convolution(b, x, channels, axes, transposed=False):
    rng = b.rng
    groups = pick(rng, *(n for n in (1, 1, 2, channels) if channels % n == 0))
    out, taps, strides = groups * pick(rng, 1, 2, 3), whole(rng, 1, 4, axes), whole(rng, 1, 3, axes)
    attributes = {"group": groups, "strides": strides}
    if rng.random() < 0.3 and not transposed:
        attributes["auto_pad"] = pick(rng, "SAME_UPPER", "SAME_LOWER", "VALID")
    else:
        attributes |= {
            "pads": pick(rng, whole(rng, 0, 2, axes) * 2, whole(rng, 0, 2, 2 * axes)),
            "dilations": whole(rng, 1, 2, axes),
        }
    if transposed:
        attributes["output_padding"] = [int(rng.integers(stride)) for stride in strides]
    shape = (channels, out // groups) if transposed else (out, channels // groups)
    weights = [b.random(*shape, *taps), *([b.random(out)] if rng.random() < 0.7 else [])]
    y = b("ConvTranspose" if transposed else "Conv", x, *weights, **attributes)
    if rng.random() < 0.3:
        y = b("BatchNormalization", y, b.random(out), b.random(out), b.random(out), rng.uniform(0.5, 2, out))
    return after_layer(b, y)


def transposed_convolution(b, x, channels, axes):
    return convolution(b, x, channels, axes, transposed=True)


def pool(b, x, channels, axes):
    rng, op, taps = b.rng, pick(b.rng, "MaxPool", "AveragePool"), whole(b.rng, 1, 4, axes)
    attributes = {"kernel_shape": taps, "strides": whole(rng, 1, 3, axes)}
    if rng.random() < 0.2:
        attributes |= {
            "auto_pad": pick(rng, "SAME_UPPER", "SAME_LOWER"),
            "strides": [min(pair) for pair in zip(taps, attributes["strides"], strict=True)],
        }
    else:
        attributes |= {
            "pads": [int(rng.integers(size // 2 + 1)) for size in taps * 2],
            "ceil_mode": pick(rng, 0, 1),
        }
    if op == "AveragePool":
        attributes["count_include_pad"] = pick(rng, 0, 1)
    return b(op, x, **attributes)


def resize(b, x, channels, axes):
    rng = b.rng
    attributes = {
        "mode": pick(rng, "nearest", "linear"),
        "coordinate_transformation_mode": pick(
            rng, "half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel"
        ),
        "nearest_mode": pick(rng, "floor", "ceil", "round_prefer_floor", "round_prefer_ceil"),
    }
    if rng.random() < 0.5 and attributes["coordinate_transformation_mode"] != "align_corners":
        return b(
            "Resize",
            x,
            "",
            [1.0, 1.0, *(pick(rng, 0.5, 0.6, 1.0, 1.5, 2.0, 3.0) for _ in range(axes))],
            **attributes,
        )
    first = b("Slice", b("Shape", x), [0], [2])
    return b("Resize", x, "", "", b("Concat", first, whole(rng, 1, 30, axes), axis=0), **attributes)


def padding(b, x, channels, axes):
    pads = [0, 0, *whole(b.rng, 0, 3, axes), 0, 0, *whole(b.rng, 0, 3, axes)]
    padded = b("Pad", x, pads, mode=pick(b.rng, "constant", "edge", "reflect"))
    step = pick(b.rng, 1, 2, -1, -3)
    return b(
        "Slice",
        padded,
        [pick(b.rng, 1, -6) if step > 0 else -2],
        [pick(b.rng, -1, 2**62) if step > 0 else -(2**62)],
        [-1],
        [step],
    )


@pytest.mark.parametrize("layer", [convolution, transposed_convolution, pool, resize, padding])
def test_against_onnxruntime(layer, board, tmp_path):
    models, cases, wanted = {}, {}, {}
    for seed in range(COUNT):
        b = Builder(opset=19, seed=seed)
        axes, channels, free = pick(b.rng, 1, 2, 2), pick(b.rng, 1, 4, 6), seed % 2
        shapes = [[pick(b.rng, 1, 3), channels, *whole(b.rng, 8, 19, axes)] for _ in range(1 + free)]
        model = b.model(
            layer(b, b.input(*(["n", channels, *"hw"[:axes]] if free else shapes[0])), channels, axes)
        )
        inputs = [[b.rng.normal(size=shape).astype("float32")] for shape in shapes]
        try:
            wanted[f"m{seed}"] = [by_onnxruntime(model, *each) for each in inputs]
        except (Fail, InvalidArgument, RuntimeException):
            continue  # the draw was no valid layer
        models[f"m{seed}"], cases[f"m{seed}"] = model, inputs
    assert len(models) > 0.9 * COUNT
    wrong = {}
    for name, results in board.outputs(write_models(tmp_path, models), cases).items():
        try:
            for found, expected in zip(results, wanted[name], strict=True):
                assert_close(found, expected)
            assert_close(by_training(models[name], *cases[name][0]), wanted[name][0], 2e-4)
        except AssertionError as error:
            wrong[name] = str(error)[:200]
    assert wrong == {}
