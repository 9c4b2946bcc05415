"""Converts a model with an old opset to the oldest that `operators/` understands."""

import onnx
import onnx.version_converter
from onnx import helper

from upmass.networks.errors import ModelError

NATIVE_OPSET = 11


def upgraded(model: onnx.ModelProto, opset: int) -> onnx.ModelProto:
    # Before IR version 4, each constant also had to be listed as an input.
    model.ir_version = max(model.ir_version, 4)
    context = onnx.checker.C.CheckerContext()
    context.ir_version = model.ir_version
    context.opset_imports = {each.domain: each.version for each in model.opset_import} | {"": opset}
    try:
        # The converter trusts its input, and would crash on a node that lacks an input or an attribute.
        for node in model.graph.node:
            if not any(each.HasField("g") for each in node.attribute):
                onnx.checker.check_node(node, context)
        model = onnx.version_converter.convert_version(model, NATIVE_OPSET)
    except Exception as error:  # its errors have no other common base
        reason = " ".join(str(error).split())[-200:]
        raise ModelError(
            f"The model has opset {opset}, and onnx cannot convert it to {NATIVE_OPSET}: {reason}",
            "Export it with opset 17.",
        ) from None
    for node in model.graph.node:
        if node.op_type == "Resize":
            _keep_old_positions(node, can_shrink=opset == 10)
    return model


def _keep_old_positions(resize: onnx.NodeProto, can_shrink: bool) -> None:
    """Keep the sampling positions of Upsample and of opset 10's Resize, which onnx's converter changes."""
    mode = next((each.s for each in resize.attribute if each.name == "mode"), b"nearest")
    attributes = {
        "mode": mode.replace(b"bilinear", b"linear"),
        "coordinate_transformation_mode": "asymmetric",
        # With an empty mode, onnxruntime keeps the old rule: round up on an axis that shrinks, else down.
        "nearest_mode": "" if can_shrink else "floor",
    }
    del resize.attribute[:]
    resize.attribute.extend(helper.make_attribute(*each) for each in attributes.items())
