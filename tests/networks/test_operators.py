"""What ONNX's own cases leave out: old opsets, quantised weights, free sizes and the ends of ranges."""

import numpy as np
import onnx

from support.networks import Builder, assert_close, by_onnxruntime, smooth_images, write_models
from upmass.kernels import formulas
from upmass.networks.conversion import convert
from upmass.networks.reading import to_graph

X = smooth_images(2)[:, :, :7, :10]


def old(opset):
    """Each of these operators has changed since: its settings became inputs, or it was replaced."""
    b = Builder(opset)
    x = b("BatchNormalization", b.conv(b.input("n", 3, 7, 10), 3, 4), *np.abs(b.random(4, 4)))
    x = b("Pad", b("Clip", b("Dropout", x), min=-1.0, max=2.0), pads=[0, 0, 1, 0, 0, 0, 0, 2], value=0.5)
    x = b("Slice", x, starts=[1], ends=[4], axes=[1]) if opset < 10 else b("Slice", x, [1], [4], [1])
    op, outputs = "Upsample" if opset < 10 else "Resize", []
    for mode in ("nearest", "linear"):
        for scales in [[1.0, 1.0, 2.0, 2.5], *[[1.0, 1.0, 0.6, 0.5], [1.0, 1.0, 2.5, 0.6]] * (opset == 10)]:
            outputs.append(b(op, x, scales=scales, mode=mode) if opset < 9 else b(op, x, scales, mode=mode))
    model = b.model(*outputs, b("Softmax", x))
    if opset == 7:
        model.ir_version = 3
        for each in model.graph.initializer:
            model.graph.input.append(onnx.helper.make_tensor_value_info(each.name, each.data_type, each.dims))
    return model


def quantised(opset):
    b = Builder(opset)
    codes, steps = b.rng.integers(-127, 127, (4, 3, 3, 3), np.int8), b.rng.random(4) / 100
    weights = b("DequantizeLinear", codes, steps, np.int8([0, 3, -2, 0]), axis=0)
    x = b("Conv", b.input("n", 3, 7, 10), weights, b("DequantizeLinear", np.int32([5, -900, 0, 70]), 0.001))
    trained = b("QuantizeLinear", b.random(2, 4, 1, 1), 0.02, np.uint8(128))
    return b.model(b("Conv", x, b("DequantizeLinear", trained, 0.02, np.uint8(128))))


def of_any_size():
    b = Builder(20)
    x = b("InstanceNormalization", b.conv(b.input("n", 3, "h", "w"), 3, 8), b.random(8), b.random(8))
    x = b("PRelu", b("DepthToSpace", b("Tanh", x), blocksize=2, mode="CRD"), b.random(2, 1, 1))
    x = b("LayerNormalization", b("Transpose", b("Pow", x, 3.0), perm=[0, 2, 3, 1]), b.random(2), epsilon=0.1)
    return b.model(b("Gelu", x, approximate="tanh"), b("ReduceSum", b("Pow", b("Neg", x), 2.0), [1, 2]))


def of_class_numbers():
    b = Builder()
    classes = b("ArgMax", b.input("n", 3, 7, 10), axis=1)
    return b.model(b("Min", b("Add", classes, np.int64(1)), np.int64(2)), b("ReduceSum", classes, [2, 3]))


def test_they_give_onnxruntimes_outputs(board, tmp_path):
    models = {f"old{opset}": old(opset) for opset in (7, 9, 10)}
    models |= {"quantised13": quantised(13), "quantised21": quantised(21), "free": of_any_size()}
    models["classes"] = of_class_numbers()
    for name, (found,) in board.outputs(
        write_models(tmp_path, models), {name: [[X]] for name in models}
    ).items():
        assert_close(found, by_onnxruntime(models[name], X))


def test_each_formula_holds_for_huge_and_tiny_values_and_keeps_a_nan(board, tmp_path):
    b = Builder(20)
    x = b.input(1, "n")
    names = [name for name in formulas.FORMULAS if "_" not in name]
    binary = {name for name in names if onnx.defs.get_schema(name).max_input > 1}
    model = b.model(*(b(name, x, *[3.0] * (name in binary)) for name in names))
    values = np.float32([[-1e6, -100, -3, -1e-3, 0, 1e-3, 0.5, 30, 100, 1e6, np.nan]])
    together = b.model(b("Concat", *(each.name for each in model.graph.output), axis=0))
    ((found,),) = board.outputs(write_models(tmp_path, {"net": together}), {"net": [[values]]})["net"]
    for name, row, (wanted,) in zip(names, found, by_onnxruntime(model, values), strict=True):
        np.testing.assert_allclose(row[:-1], wanted[:-1], rtol=1e-4, atol=1e-6, err_msg=name)
        assert np.isnan(row[-1]), name


def test_an_exponent_is_no_weight_that_could_be_rounded():
    b = Builder()
    assert convert(to_graph(b.model(b("Pow", b.input(1, 2), [3.0, 2.0])))).weights == {}
