"""What an operator's lowering can ask for: its inputs, and the nodes that follow it."""

from typing import Any

import numpy as np

from upmass.networks.errors import Unsupported
from upmass.networks.graph import Array, Graph, Node
from upmass.networks.program import Program, Tensor


class Context:
    def __init__(self, graph: Graph) -> None:
        self.graph, self.program = graph, Program()
        self.known: dict[str, Array] = dict(graph.constants)
        """Values that the ground knows. An array of objects holds sizes, some of which are free."""
        self.tensors: dict[str, Tensor] = {}
        self.consumers = graph.consumers()
        self.absorbed: set[int] = set()
        """The ids of the nodes that an earlier node's step has taken over."""

    def tensor(self, name: str) -> Tensor:
        if name not in self.known:
            return self.tensors[name]
        if self.known[name].dtype == object:
            raise Unsupported(
                "with an operand that is made from a free size", "Export the model with fixed sizes."
            )
        values = self.known[name]
        if values.dtype.kind in "iu":
            # Whole numbers, such as those added to a class number, are no weights that could be rounded.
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
            raise Unsupported(f"with `{attribute}` computed from the input's values", "Make that a constant.")
        return np.ravel(self.known[name]).tolist()

    def only_consumer(self, name: str) -> Node | None:
        return self.consumers[name][0] if len(self.consumers[name]) == 1 else None

    def absorb(self, node: Node) -> str:
        """Note that a node's work is done already, and return the name of its output."""
        self.absorbed.add(id(node))
        return node.outputs[0]
