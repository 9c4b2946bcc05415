"""Evaluates at compile time the nodes that only compute shapes, even if some sizes are dynamic."""

import operator
from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np
from onnx import TensorProto

from upmass.networks.errors import UnsupportedNode
from upmass.networks.graph import Array, Node
from upmass.networks.lowering_context import LoweringContext
from upmass.networks.simplify import fold
from upmass.networks.sizes import DynamicSize, evaluate

_MOVES = (
    "Identity",
    "Gather",
    "Slice",
    "Concat",
    "Split",
    "Squeeze",
    "Unsqueeze",
    "Reshape",
    "Transpose",
    "Expand",
)
_FIX = "Export the model with fixed sizes, or compute this outside it."


def _by(template: str) -> Callable[..., Any]:
    return lambda *values: evaluate(template, *values)


_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Neg": operator.neg,
    "Mod": _by("{}%{}"),
    "Min": _by("min({},{})"),
    "Max": _by("max({},{})"),
    "Floor": _by("{}//1"),
    "Ceil": _by("-(-{}//1)"),
    "Equal": _by("{}=={}"),
    "Where": _by("{1} if {0} else {2}"),
}


class ShapeArithmetic:
    def __init__(self, context: LoweringContext) -> None:
        self._context, self._known = context, context.known
        self._floats: set[str] = set()
        """The names of the object arrays that hold floats, for which Div must not truncate."""

    def compute(self, node: Node) -> bool:
        """Add the node's outputs to the known values. Returns False if it needs the values on the GPU."""
        if node.op in ("Shape", "Size"):
            name = node.inputs[0]
            shape = (self._known[name] if name in self._known else self._context.tensors[name]).shape
            value = shape[node.get("start", 0) : node.get("end")] if node.op == "Shape" else prod(shape)
            self._keep(node.outputs[0], np.array(value, object), floats=False)
            return True
        if not all(name in self._known for name in node.inputs if name):
            return False
        if all(self._known[name].dtype != object for name in node.inputs if name):
            return fold(self._context.graph, node, self._known)
        floats = self._is_float(node.inputs[-1 if node.op == "Where" else 0])
        if node.op == "Cast":
            floats = node.get("to") == TensorProto.FLOAT
        results = self._moved(node) if node.op in _MOVES else [self._calculated(node)]
        for name, result in zip(node.outputs, results, strict=True):
            self._keep(name, result, floats)
        return True

    def _is_float(self, name: str) -> bool:
        return name in self._floats or self._known[name].dtype.kind == "f"

    def _keep(self, name: str, value: Array, floats: bool) -> None:
        free = any(isinstance(item, DynamicSize) for item in value.flat)
        self._known[name] = value if free else value.astype(np.float32 if floats else np.int64)
        if floats:
            self._floats.add(name)

    def _moved(self, node: Node) -> list[Array]:
        """Run a node that only moves values.

        ONNX's reference cannot handle dynamic sizes, so it is run on indices, which are then replaced by the
        sizes.
        """
        data = node.inputs if node.op == "Concat" else node.inputs[:1]
        values = {name: self._known[name] for name in node.inputs if name}
        pool: list[Any] = []
        for name in dict.fromkeys(data):
            start, pool = len(pool), pool + values[name].ravel().tolist()
            values[name] = np.arange(start, len(pool)).reshape(values[name].shape)
        if any(value.dtype == object for value in values.values()):
            raise UnsupportedNode("of a constant by a dynamic input size", _FIX)
        return [
            np.array(np.array(pool, object)[places], object)
            for places in self._context.graph.run_node(node, values)
        ]

    def _calculated(self, node: Node) -> Array:
        values, floats = (
            [self._known[name].astype(object) for name in node.inputs if name],
            self._is_float(node.inputs[0]),
        )
        if node.op == "ReduceProd" and values[0].ndim == 1:
            return np.array(prod(values[0]), object).reshape([1] * node.get("keepdims", 1))
        function: Callable[..., Any]
        if node.op == "Cast":
            function = _by("int({})") if floats and node.get("to") != TensorProto.FLOAT else lambda same: same
        elif node.op == "Div":
            # ONNX's integers divide towards 0, and Python's downwards.
            function = _by("{}/{}") if floats else _towards_zero
        elif node.op in _ELEMENTWISE:
            function = _ELEMENTWISE[node.op]
        else:
            raise UnsupportedNode("of a dynamic input size", _FIX)
        return np.array(np.frompyfunc(function, len(values), 1)(*values), object)


def _towards_zero(a: Any, b: Any) -> Any:
    exact = isinstance(a, DynamicSize) and isinstance(b, int) and a.factor % b == a.offset % b == 0
    return a // b if exact else evaluate("int({}/{})", a, b)
