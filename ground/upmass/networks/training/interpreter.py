"""Runs a graph in torch, so that gradients can flow through it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from upmass.networks.graph import Graph, Node
from upmass.networks.lowering import Lowered
from upmass.networks.simplify import fold
from upmass.networks.training.operators import BINDERS, Function, Site


@dataclass
class Edits:
    """How one run differs from the graph: other values for constants, and functions applied to tensors."""

    constants: dict[str, Tensor | None] = field(default_factory=dict)
    after: dict[str, Callable[[Tensor], Tensor]] = field(default_factory=dict)


class Interpreter:
    """For inputs of one shape. The first run works out all that does not depend on their values."""

    def __init__(self, lowered: Lowered, outputs: Sequence[str], device: torch.device) -> None:
        self._graph: Graph = lowered.graph
        self._outputs, self._device = outputs, device
        self._nodes = self._graph.needed_for(list(outputs))
        self._known = dict(self._graph.constants)
        self._constants: dict[str, Tensor] = {}
        self._functions: dict[int, Function | None] = {}
        self._last_use = {name: at for at, node in enumerate(self._nodes) for name in node.inputs}
        self._rows = fixed_rows(lowered)

    def __call__(self, inputs: Sequence[Tensor], edits: Edits | None = None) -> list[Tensor]:
        """Inputs and outputs have the samples on their first axis, whatever batch the graph takes."""
        edits = edits or Edits()
        if self._rows is None:
            return self._run(inputs, edits)
        grouped = [x.unflatten(0, (-1, self._rows)) if self._rows else x for x in inputs]
        results = torch.vmap(lambda *one: self._run(one, edits))(*grouped)
        return [y.flatten(0, 1) if self._rows else y for y in results]

    def _run(self, inputs: Sequence[Tensor], edits: Edits) -> list[Tensor]:
        values: dict[str, Tensor | None] = (
            dict(zip(self._graph.inputs, inputs, strict=True)) | edits.constants
        )
        for at, node in enumerate(self._nodes):
            if at not in self._functions:
                self._functions[at] = self._bind(node, values)
            if function := self._functions[at]:
                made = function(*(self._value(name, values) for name in node.inputs))
                for name, y in zip(node.outputs, [made] if isinstance(made, Tensor) else made, strict=False):
                    values[name] = edits.after[name](y) if name in edits.after else y
            for name in node.inputs:
                if self._last_use[name] == at and name not in self._outputs:
                    values.pop(name, None)
        return [self._value(name, values).float() for name in self._outputs]

    def _value(self, name: str, values: Mapping[str, Tensor | None]) -> Tensor:
        if name in values or not name:
            return values.get(name)
        if name not in self._constants:
            self._constants[name] = torch.tensor(self._known[name].astype(np.float32), device=self._device)
        return self._constants[name]

    def _bind(self, node: Node, values: Mapping[str, Tensor | None]) -> Function | None:
        """None for arithmetic on shapes, whose results are known from now on."""
        shapes = [tuple(self._value(name, values).shape) for name in node.inputs[:2] if name]
        if node.op in ("Shape", "Size"):
            (result,) = self._graph.run_node(
                node, {node.inputs[0]: np.broadcast_to(np.float32(0), shapes[0])}
            )
            self._known[node.outputs[0]] = result
            return None
        if all(name in self._known for name in node.inputs if name) and fold(self._graph, node, self._known):
            return None
        return BINDERS[node.op](Site(self._graph, node, shapes, self._known, self._device))


def fixed_rows(lowered: Lowered) -> int | None:
    """The batch that the graph insists on: None if it takes any, and 0 if it takes each sample whole."""
    if not lowered.document["batched"]:
        return 0
    first = next(iter(lowered.graph.inputs.values()))[0]
    return first if isinstance(first, int) else None
