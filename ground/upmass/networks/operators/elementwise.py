"""Arithmetic and activations. One kernel does an operation and the activation that follows it."""

import math
from typing import NamedTuple

import numpy as np

from upmass.networks.context import Context
from upmass.networks.errors import Unsupported
from upmass.networks.graph import Node
from upmass.networks.program import Program, Tensor, broadcast_strides, rows_and_columns
from upmass.networks.simplify import batch_norm_as_line

# The numbers that the kernel nn_map knows them by.
OPERATIONS = {"Add": 1, "Sub": 2, "Mul": 3, "Div": 4}
_CURVES = {"Sigmoid": 1, "Tanh": 2}
ACTIVATIONS = ("Relu", "LeakyRelu", "Clip", "HardSigmoid", "HardSwish", *_CURVES)


class Activation(NamedTuple):
    """y = clip(leaky(curve(x * scale + shift))), and then times x if it is gated."""

    curve: int = 0
    gated: int = 0
    scale: float = 1.0
    shift: float = 0.0
    slope: float = 1.0
    low: float = -math.inf
    high: float = math.inf


NONE, RELU = Activation(), Activation(low=0.0)


def _activation_of(context: Context, node: Node) -> Activation:
    match node.op:
        case "Relu":
            return RELU
        case "LeakyRelu":
            return Activation(slope=node.get("alpha", 0.01))
        case "Clip":
            (low,), (high,) = (
                context.setting(node, 1, "min", [-math.inf]),
                context.setting(node, 2, "max", [math.inf]),
            )
            return Activation(low=float(low), high=float(high))
        case "HardSigmoid":
            return Activation(scale=node.get("alpha", 0.2), shift=node.get("beta", 0.5), low=0.0, high=1.0)
        case "HardSwish":
            return Activation(gated=1, scale=1 / 6, shift=0.5, low=0.0, high=1.0)
    return Activation(curve=_CURVES[node.op])


def absorb_activation(context: Context, name: str) -> tuple[Activation, str]:
    """The activation that alone reads a tensor, if there is one, and the name of the tensor after it."""
    readers = context.consumers[name]
    first = readers[0] if readers else None
    if not (
        first
        and first.op in ACTIVATIONS
        and all(not each or each in context.known for each in first.inputs[1:])
    ):
        return NONE, name
    found = _activation_of(context, first)
    if len(readers) == 1:
        return found, context.absorb(first)
    # SiLU, and HardSwish before opset 14, are written as x * activation(x).
    gate = context.only_consumer(first.outputs[0])
    if len(readers) == 2 and gate is readers[1] and gate and gate.op == "Mul" and not found.gated:
        context.absorb(first)
        return found._replace(gated=1), context.absorb(gate)
    return NONE, name


def combine(
    program: Program,
    a: Tensor,
    op: str = "",
    b: Tensor | None = None,
    then: Activation = NONE,
    in_place: bool = False,
) -> Tensor:
    b = b or a
    shape = program.broadcast(a.shape, b.shape)
    out = a if in_place else program.new(shape, a.integers and b.integers)
    strides = (broadcast_strides(each, len(shape)) for each in (a, b))
    axes, rows, (columns, *steps) = rows_and_columns(shape, *strides)
    program.add("nn_map", [a, b, axes, out], rows, columns, *steps, OPERATIONS.get(op, 0), *then)
    return out


def arithmetic(context: Context, node: Node) -> dict[str, Tensor]:
    a, b = context.input(node, 0), context.input(node, 1)
    if node.op == "Div" and a.integers:
        raise Unsupported("of integers", "Cast them to float first.")
    then, name = absorb_activation(context, node.outputs[0])
    return {name: combine(context.program, a, node.op, b, then)}


def activation(context: Context, node: Node) -> dict[str, Tensor]:
    return {
        node.outputs[0]: combine(context.program, context.input(node), then=_activation_of(context, node))
    }


def batch_norm(context: Context, node: Node) -> dict[str, Tensor]:
    """One that follows no convolution, and so could not be folded into it."""
    if not all(name in context.known for name in node.inputs[1:]):
        raise Unsupported("with statistics that are not constants", "Call model.eval() before exporting.")
    x, program = context.input(node), context.program
    factor, offset = (
        program.weight(f"{node.outputs[0]}/{role}", np.reshape(values, (-1, *[1] * (len(x.shape) - 2))))
        for role, values in zip(("factor", "offset"), batch_norm_as_line(node, context.known), strict=True)
    )
    then, name = absorb_activation(context, node.outputs[0])
    return {name: combine(program, combine(program, x, "Mul", factor), "Add", offset, then, in_place=True)}
