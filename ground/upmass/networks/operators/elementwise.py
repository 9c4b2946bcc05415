"""Arithmetic and activations. One kernel does an operation and the activation that follows it."""

import math
from collections.abc import Callable
from functools import reduce

import numpy as np

from upmass.kernels import formulas
from upmass.networks.activation import Activation
from upmass.networks.errors import UnsupportedNode
from upmass.networks.graph import Node
from upmass.networks.lowering_context import LoweringContext
from upmass.networks.program import NetworkProgram, Tensor, broadcast_strides, rows_and_columns
from upmass.networks.simplify import batch_norm_as_affine

OPERATIONS = {each.name: each.value for each in formulas.Operation}


NONE, RELU, SQUARE = Activation(), Activation(low=0.0), Activation(gated=1)


def _clip(context: LoweringContext, node: Node) -> Activation:
    (low,), (high,) = (
        context.setting(node, 1, "min", [-math.inf]),
        context.setting(node, 2, "max", [math.inf]),
    )
    return Activation(low=float(low), high=float(high))


# These are fused into the layer or arithmetic before them. Other functions go in `formulas.FORMULAS`.
ACTIVATIONS: dict[str, Activation | Callable[[LoweringContext, Node], Activation]] = {
    "Relu": RELU,
    "LeakyRelu": lambda _, node: Activation(slope=node.get("alpha", 0.01)),
    "Clip": _clip,
    "HardSigmoid": lambda _, node: Activation(
        scale=node.get("alpha", 0.2), shift=node.get("beta", 0.5), low=0.0, high=1.0
    ),
    "HardSwish": Activation(gated=1, scale=1 / 6, shift=0.5, low=0.0, high=1.0),
    "Neg": Activation(scale=-1.0),
    "Abs": Activation(slope=-1.0),
    **{each.name: Activation(curve=each.value) for each in formulas.Curve},
}


def _activation_of(context: LoweringContext, node: Node) -> Activation:
    entry = ACTIVATIONS[node.op]
    return entry if isinstance(entry, Activation) else entry(context, node)


def absorb_activation(context: LoweringContext, name: str) -> tuple[Activation, str]:
    """Fuse the activation that is a tensor's only reader. Returns it and its output, or NONE and `name`."""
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
    program: NetworkProgram,
    a: Tensor,
    op: str = "",
    b: Tensor | None = None,
    then: Activation = NONE,
    in_place: bool = False,
) -> Tensor:
    return _map(program, "nn_map", a, b or a, in_place, OPERATIONS.get(op, 0), *then)


def apply_formula(
    program: NetworkProgram, name: str, inputs: list[Tensor], node: Node | None = None
) -> Tensor:
    given, (a, b) = node.attributes if node else {}, inputs if inputs[1:] else inputs * 2
    settings = [float(given.get(key, default)) for key, default in formulas.settings_of(name).items()]
    return _map(program, formulas.kernel_name(name), a, b, False, *[*settings, 0.0, 0.0][:2])


def _map(
    program: NetworkProgram, kernel: str, a: Tensor, b: Tensor, in_place: bool, *numbers: float
) -> Tensor:
    shape = program.broadcast(a.shape, b.shape)
    out = a if in_place else program.new(shape, a.integers and b.integers)
    strides = (broadcast_strides(each, len(shape)) for each in (a, b))
    axes, rows, (columns, *steps) = rows_and_columns(shape, *strides)
    program.add(kernel, [a, b, axes, out], rows, columns, *steps, *numbers)
    return out


def arithmetic(context: LoweringContext, node: Node) -> dict[str, Tensor]:
    a, b = context.input(node, 0), context.input(node, 1)
    if node.op == "Div" and a.integers:
        raise UnsupportedNode("of integers", "Cast them to float first.")
    then, name = absorb_activation(context, node.outputs[0])
    return {name: combine(context.program, a, node.op, b, then)}


def activation(context: LoweringContext, node: Node) -> dict[str, Tensor]:
    return {
        node.outputs[0]: combine(context.program, context.input(node), then=_activation_of(context, node))
    }


def formula(context: LoweringContext, node: Node) -> dict[str, Tensor]:
    name = node.op if node.get("approximate", "none") == "none" else f"{node.op}_{node.get('approximate')}"
    inputs = [context.tensor(each) for each in node.inputs]
    return {node.outputs[0]: apply_formula(context.program, name, inputs, node)}


def extreme(context: LoweringContext, node: Node) -> dict[str, Tensor]:
    """Lower Min or Max, which take any number of inputs, as a chain of pairs."""
    inputs = map(context.tensor, node.inputs)
    return {node.outputs[0]: reduce(lambda a, b: apply_formula(context.program, node.op, [a, b]), inputs)}


def power(context: LoweringContext, node: Node) -> dict[str, Tensor]:
    x, exponent = context.input(node), context.known.get(node.inputs[1])
    if x.integers:
        raise UnsupportedNode("of integers", "Cast them to float first.")
    if exponent is None or exponent.dtype == object:
        return formula(context, node)
    if exponent.ndim == 0 and exponent == 2:
        return {node.outputs[0]: combine(context.program, x, then=SQUARE)}
    # The exponent must not be rounded like a weight: a negative number to a fractional power is NaN.
    table = Tensor({"type": "f", "values": exponent.astype(float).ravel().tolist()}, exponent.shape)
    return {node.outputs[0]: apply_formula(context.program, "Pow", [x, table])}


def batch_norm(context: LoweringContext, node: Node) -> dict[str, Tensor]:
    """Lower a BatchNormalization that follows no convolution, and so was not folded into one."""
    if not all(name in context.known for name in node.inputs[1:]):
        raise UnsupportedNode("with statistics that are not constants", "Call model.eval() before exporting.")
    x, program = context.input(node), context.program
    factor, offset = (
        program.weight(f"{node.outputs[0]}/{role}", np.reshape(values, (-1, *[1] * (len(x.shape) - 2))))
        for role, values in zip(("factor", "offset"), batch_norm_as_affine(node, context.known), strict=True)
    )
    then, name = absorb_activation(context, node.outputs[0])
    return {name: combine(program, combine(program, x, "Mul", factor), "Add", offset, then, in_place=True)}
