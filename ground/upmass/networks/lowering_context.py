"""The state that the operators share while a graph is lowered."""

from typing import Any

import numpy as np

from upmass.networks.errors import UnsupportedNode
from upmass.networks.graph import Array, Graph, Node
from upmass.networks.program import NetworkProgram, Tensor


class LoweringContext:
    def __init__(self, graph: Graph) -> None:
        self.graph, self.program = graph, NetworkProgram()
        self.known: dict[str, Array] = dict(graph.constants)
        """Values that are known at compile time. An array of objects holds a shape with dynamic sizes."""
        self.tensors: dict[str, Tensor] = {}
        self.consumers = graph.consumers()
        self.absorbed: set[int] = set()
        """The ids of the nodes that were fused into an earlier node's step."""

    def tensor(self, name: str) -> Tensor:
        if name not in self.known:
            return self.tensors[name]
        if self.known[name].dtype == object:
            raise UnsupportedNode(
                "with an operand that is computed from a dynamic input size",
                "Export the model with fixed sizes.",
            )
        values = self.known[name]
        if values.dtype.kind in "iu":
            # Integers, such as an offset to a class number, must stay exact, so they are not stored as
            # weights.
            return Tensor({"type": "f", "values": values.ravel().tolist()}, values.shape, integers=True)
        return self.program.weight(name, values)

    def input(self, node: Node, position: int = 0) -> Tensor:
        return self.tensor(node.inputs[position])

    def setting(self, node: Node, position: int, attribute: str, default: Any = None) -> Any:
        """A list of numbers that older opsets give as an attribute, and newer ones as a constant input."""
        name = node.inputs[position] if position < len(node.inputs) else ""
        if not name:
            return node.get(attribute, default)
        if name not in self.known:
            raise UnsupportedNode(
                f"with `{attribute}` computed from the input's values", "Export it with a constant there."
            )
        return np.ravel(self.known[name]).tolist()

    def only_consumer(self, name: str) -> Node | None:
        return self.consumers[name][0] if len(self.consumers[name]) == 1 else None

    def absorb(self, node: Node) -> str:
        """Mark a node as fused into the current step, and return the name of its output."""
        self.absorbed.add(id(node))
        return node.outputs[0]
