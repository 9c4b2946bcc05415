"""An ONNX graph in a form that is easy to rewrite: a list of nodes, and its constants as numpy arrays."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

Array = NDArray[Any]

# A model of a later opset is read as this one, since onnxruntime lags behind. If it uses an attribute that
# was added later, onnxruntime refuses it.
NEWEST_OPSET = 22
_IR_VERSION = 10


@dataclass
class Node:
    op: str
    name: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]
    written_as: str = ""
    """The operator in the user's file, if this node is one of several that took its place."""

    def get(self, attribute: str, default: Any = None) -> Any:
        return self.attributes.get(attribute, default)

    def to_onnx(self) -> onnx.NodeProto:
        attributes: dict[str, Any] = {
            key: numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
            for key, value in self.attributes.items()
            if not isinstance(value, list) or value
        }
        return helper.make_node(self.op, self.inputs, self.outputs, **attributes)


@dataclass
class Graph:
    """A network with float32 inputs. In an input's shape, a string names a dynamic size."""

    nodes: list[Node]
    constants: dict[str, Array]
    inputs: dict[str, list[int | str]]
    outputs: list[str]
    opset: int
    integer_pixels: bool
    """Whether the file declares its first input as uint8 or uint16, so that pixels must not be scaled."""
    metadata: dict[str, str] = field(default_factory=dict)

    def consumers(self) -> dict[str, list[Node | None]]:
        """Return the nodes that read each tensor. The list of a graph's output also holds a None."""
        found: dict[str, list[Node | None]] = defaultdict(list, {name: [None] for name in self.outputs})
        for node in self.nodes:
            for name in node.inputs:
                found[name].append(node)
        return found

    def producers(self) -> dict[str, Node]:
        return {name: node for node in self.nodes for name in node.outputs}

    def needed_for(self, outputs: list[str]) -> list[Node]:
        wanted, kept = set(outputs), []
        for node in reversed(self.nodes):
            if wanted.intersection(filter(None, node.outputs)):
                wanted.update(node.inputs)
                kept.append(node)
        return kept[::-1]

    def run_node(self, node: Node, values: dict[str, Array]) -> list[Array]:
        """One node's outputs, by ONNX's own definition of its operator."""
        names = list(dict.fromkeys(filter(None, node.inputs)))
        inputs, outputs = (
            [helper.make_empty_tensor_value_info(name) for name in each if name]
            for each in (names, node.outputs)
        )
        # ONNX's reference evaluator lacks the early versions of these operators. The newest version can stand
        # in, as it only adds features.
        opset = NEWEST_OPSET if node.op in ("QuantizeLinear", "DequantizeLinear") else self.opset
        evaluator = ReferenceEvaluator(
            helper.make_graph([node.to_onnx()], "node", inputs, outputs), opsets={"": opset}
        )
        return [np.asarray(value) for value in evaluator.run(None, {name: values[name] for name in names})]

    def to_onnx(self, outputs: list[str], replaceable: list[str]) -> onnx.ModelProto:
        """A model with these outputs, whose `replaceable` constants can also be given as inputs."""
        shapes = {**self.inputs, **{name: self.constants[name].shape for name in replaceable}}
        graph = helper.make_graph(
            [node.to_onnx() for node in self.needed_for(outputs)],
            "network",
            [
                helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
                for name, shape in shapes.items()
            ],
            [helper.make_empty_tensor_value_info(name) for name in outputs],
            [numpy_helper.from_array(value, name) for name, value in self.constants.items()],
        )
        return helper.make_model(
            graph, ir_version=_IR_VERSION, opset_imports=[helper.make_opsetid("", self.opset)]
        )
