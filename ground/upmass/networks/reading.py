"""Reads an ONNX file as exporters write it, into a float32 `Graph`."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from google.protobuf.message import DecodeError
from onnx import TensorProto, external_data_helper, helper, numpy_helper

from upmass.networks.errors import ModelError
from upmass.networks.graph import NEWEST_OPSET, Array, Graph, Node
from upmass.networks.old_opsets import NATIVE_OPSET, upgraded
from upmass.networks.store import MAX_MODEL_BYTES, check_size

OLDEST_OPSET = 7
FLOAT_TYPES = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.DOUBLE)
_EXPORT_AGAIN = "Export it again, for example with torch.onnx.export or tf2onnx."


def read_model(path: Path) -> tuple[Graph, list[str]]:
    """The graph, and the names of the files beside it that hold its external data."""
    check_size([path])
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError:
        model = onnx.ModelProto()
    if not model.graph.output:
        raise ModelError(f"{path.name} is not an ONNX model, or is damaged.", _hint_for(path))
    external = [
        tensor for tensor in model.graph.initializer if external_data_helper.uses_external_data(tensor)
    ]
    try:
        files = sorted({external_data_helper.ExternalDataInfo(tensor).location for tensor in external})
        if lost := [name for name in files if not (path.parent / name).is_file()]:
            raise ModelError(
                f"{path.name} keeps its weights in {lost[0]}, which is missing.",
                "Copy that file into the model's folder.",
            )
        check_size([path, *(path.parent / name for name in files)])
        onnx.load_external_data_for_model(model, str(path.parent))
        return to_graph(model), files
    except (onnx.checker.ValidationError, ValueError, TypeError, KeyError, OSError, RuntimeError) as error:
        raise ModelError(f"{path.name} is damaged: {str(error).strip()[:300]}", _EXPORT_AGAIN) from None


def _hint_for(path: Path) -> str:
    with path.open("rb") as file:
        start = file.read(40)
    if start.startswith(b"version https://git-lfs"):
        return "It is a Git LFS pointer: run `git lfs pull`."
    if start.startswith((b"PK", b"\x89HDF")):
        return "It looks like a PyTorch or Keras file. Convert it with torch.onnx.export or tf2onnx."
    return _EXPORT_AGAIN


def to_graph(model: onnx.ModelProto) -> Graph:
    if model.functions:
        model = onnx.inliner.inline_local_functions(model)
    opset = next((each.version for each in model.opset_import if each.domain in ("", "ai.onnx")), 0)
    if opset < OLDEST_OPSET:
        raise ModelError(
            f"The model has opset {opset}, and upmass reads {OLDEST_OPSET} and later.",
            "Export it with opset 17.",
        )
    if sum(int(np.prod(tensor.dims, dtype=float)) for tensor in model.graph.initializer) > MAX_MODEL_BYTES:
        raise ValueError("its tensors claim more values than the file can hold")
    if opset < NATIVE_OPSET:
        model, opset = upgraded(model, opset), NATIVE_OPSET
    constants = {tensor.name: _array(tensor) for tensor in model.graph.initializer}
    nodes = [_node(node, index) for index, node in enumerate(model.graph.node)]
    given = [value for value in model.graph.input if value.name not in constants]
    known = {"", *constants, *(value.name for value in given)}
    outputs = [value.name for value in model.graph.output]
    for needed, made in [*((node.inputs, node.outputs) for node in nodes), (outputs, [])]:
        if unknown := set(needed) - known:
            raise ValueError(f"nothing makes the tensor {min(unknown)!r} before it is used")
        known.update(made)
    if not given:
        raise ModelError("The model has no input.", _EXPORT_AGAIN)
    integer_pixels = given[0].type.tensor_type.elem_type not in FLOAT_TYPES
    metadata = {each.key: each.value for each in model.metadata_props}
    return Graph(
        nodes, constants, _input_shapes(given), outputs, min(opset, NEWEST_OPSET), integer_pixels, metadata
    )


def _array(tensor: TensorProto) -> Array:
    array = numpy_helper.to_array(tensor)
    return array.astype(np.float32) if tensor.data_type in FLOAT_TYPES else array


def _node(node: onnx.NodeProto, index: int) -> Node:
    def plain(value: Any) -> Any:
        if isinstance(value, TensorProto):
            return _array(value)
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    # Protobuf gives bytes for a name that is not UTF-8.
    names = (node.op_type, node.name, *node.input, *node.output, *(each.name for each in node.attribute))
    if not all(isinstance(name, str) for name in names):
        raise ValueError(f"a name in node number {index} is not text")
    attributes = {each.name: plain(helper.get_attribute_value(each)) for each in node.attribute}
    if node.op_type == "Cast" and attributes.get("to") in FLOAT_TYPES:
        attributes["to"] = TensorProto.FLOAT
    op = node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"
    return Node(op, node.name or f"number {index}", list(node.input), list(node.output), attributes)


def _input_shapes(inputs: list[onnx.ValueInfoProto]) -> dict[str, list[int | str]]:
    """Return each input's shape.

    The board evaluates dynamic sizes as Python names, so they are renamed `batch`, `size1` and so on.
    """
    names: dict[object, str] = {}
    shapes: dict[str, list[int | str]] = {}
    for value in inputs:
        kind = value.type.tensor_type
        if kind.elem_type not in (*FLOAT_TYPES, TensorProto.UINT8, TensorProto.UINT16):
            raise ModelError(
                f"The input {value.name!r} is not a tensor of floats or pixels.",
                "Make it a constant of the model, or compute on the GPU what depends on it.",
            )
        if not kind.HasField("shape"):
            raise ModelError(f"The input {value.name!r} has no declared shape.", _EXPORT_AGAIN)
        shapes[value.name] = []
        for axis, size in enumerate(kind.shape.dim):
            key = size.dim_param if size.dim_param.strip("?") else (value.name, axis)
            if size.dim_value > 0 or (size.HasField("dim_value") and size.dim_value == 0):
                shapes[value.name].append(size.dim_value)
            else:
                shapes[value.name].append(names.setdefault(key, f"size{len(names)}" if axis else "batch"))
    return shapes
