"""Runs a graph in torch, so that gradients can flow through it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from upmass.networks.graph import Graph, Node
from upmass.networks.lowering import Lowered
from upmass.networks.simplify import fold
from upmass.networks.training.operators import TORCH_OPERATORS, Function, NodeInfo


@dataclass
class Overrides:
    """Changes for one run of a graph: other values for constants, and hooks on tensors."""

    constants: dict[str, Tensor | None] = field(default_factory=dict)
    after: dict[str, Callable[[Tensor], Tensor]] = field(default_factory=dict)


class TorchInterpreter:
    """Runs a graph on inputs of one shape. The first run caches all that does not depend on their values."""

    def __init__(self, lowered: Lowered, outputs: Sequence[str], device: torch.device) -> None:
        self._graph: Graph = lowered.graph
        self._outputs, self._device = outputs, device
        self._nodes = self._graph.needed_for(list(outputs))
        self._known = dict(self._graph.constants)
        self._constants: dict[str, Tensor] = {}
        self._functions: dict[int, Function | None] = {}
        self._last_use = {name: at for at, node in enumerate(self._nodes) for name in node.inputs}
        self._rows = fixed_rows(lowered)

    def __call__(self, inputs: Sequence[Tensor], overrides: Overrides | None = None) -> list[Tensor]:
        """Inputs and outputs have the samples on their first axis, whatever batch the graph takes."""
        overrides = overrides or Overrides()
        if self._rows is None:
            return self._run(inputs, overrides)
        grouped = [x.unflatten(0, (-1, self._rows)) if self._rows else x for x in inputs]
        results = torch.vmap(lambda *one: self._run(one, overrides))(*grouped)
        return [y.flatten(0, 1) if self._rows else y for y in results]

    def _run(self, inputs: Sequence[Tensor], overrides: Overrides) -> list[Tensor]:
        values: dict[str, Tensor | None] = (
            dict(zip(self._graph.inputs, inputs, strict=True)) | overrides.constants
        )
        for at, node in enumerate(self._nodes):
            if at not in self._functions:
                self._functions[at] = self._bind(node, values)
            if function := self._functions[at]:
                made = function(*(self._value(name, values) for name in node.inputs))
                for name, y in zip(node.outputs, [made] if isinstance(made, Tensor) else made, strict=False):
                    values[name] = overrides.after[name](y) if name in overrides.after else y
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
        """Return a node's torch function, or None if it only computes a shape, which is then cached."""
        shapes = [tuple(self._value(name, values).shape) for name in node.inputs[:2] if name]
        if node.op in ("Shape", "Size"):
            (result,) = self._graph.run_node(
                node, {node.inputs[0]: np.broadcast_to(np.float32(0), shapes[0])}
            )
            self._known[node.outputs[0]] = result
            return None
        if all(name in self._known for name in node.inputs if name) and fold(self._graph, node, self._known):
            return None
        return TORCH_OPERATORS[node.op](NodeInfo(self._graph, node, shapes, self._known, self._device))


def fixed_rows(lowered: Lowered) -> int | None:
    """Return the graph's fixed batch size: None if it is dynamic, and 0 if the graph has no batch axis."""
    if not lowered.document["batched"]:
        return 0
    first = next(iter(lowered.graph.inputs.values()))[0]
    return first if isinstance(first, int) else None
