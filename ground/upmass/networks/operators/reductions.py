"""Pools, sums, means, maxima, normalisation, Softmax and ArgMax."""

from math import prod

from upmass.networks.activation import Activation
from upmass.networks.errors import UnsupportedNode
from upmass.networks.graph import Node
from upmass.networks.lowering_context import LoweringContext
from upmass.networks.operators.elementwise import (
    NONE,
    SQUARE,
    absorb_activation,
    apply_formula,
    combine,
)
from upmass.networks.operators.windows import sliding_axes
from upmass.networks.program import NetworkProgram, Tensor
from upmass.networks.sizes import ceiling, evaluate

# The modes of the kernel nn_pool.
_MAX, _AVERAGE, _AVERAGE_WITH_PADDING = range(3)
_WARP = 32


def pool(context: LoweringContext, node: Node) -> dict[str, Tensor]:
    program, x = context.program, context.input(node)
    axes = down, across = sliding_axes(node, x.shape[2:], node.get("kernel_shape", x.shape[2:]))
    counts = [axis.positions for axis in axes]
    if node.get("ceil_mode") and not node.get("auto_pad", "").startswith("SAME"):
        # A last window may hang over the edge, but not begin in the padding.
        reach = [ceiling(a.length + a.before + a.after - a.span, a.stride) + 1 for a in axes]
        counts = [
            evaluate("min({},{})", n, ceiling(a.length + a.before, a.stride))
            for n, a in zip(reach, axes, strict=True)
        ]
    for count in counts:
        program.require_positive(count)
    out = program.new((*x.shape[:2], *counts[4 - len(x.shape) :]))
    mode = _MAX if "Max" in node.op else _AVERAGE_WITH_PADDING if node.get("count_include_pad") else _AVERAGE
    pairs = [(a.length, a.span, a.stride, a.dilation, a.before, a.length + a.after) for a in (down, across)]
    geometry = [number for pair in zip(*pairs, strict=True) for number in pair]
    program.add("nn_pool", [x, out], prod(x.shape[:2]) * counts[0], counts[1], counts[0], *geometry, mode)
    return {node.outputs[0]: out}


def _sum_over(program: NetworkProgram, x: Tensor, first: int, last: int, mean: bool = False) -> Tensor:
    """Return the sum or the mean over the axes `first` to `last`, which are kept with a length of 1."""
    rows, count, columns = prod(x.shape[:first]), prod(x.shape[first : last + 1]), prod(x.shape[last + 1 :])
    out = program.new((*x.shape[:first], *[1] * (last + 1 - first), *x.shape[last + 1 :]), x.integers)
    length = count * columns
    if columns == 1 and not (isinstance(count, int) and count <= 2 * _WARP):
        # A warp first sums each long row, so that neighbouring threads read neighbouring values.
        sums = program.new((rows, _WARP))
        program.add("nn_sum", [x, sums], rows, _WARP, length, 1.0)
        x, length = sums, _WARP
    program.add("nn_sum", [x, out], rows, columns, length, evaluate("1/max({},1)", count) if mean else 1.0)
    return out


def _max_over(program: NetworkProgram, x: Tensor, first: int, last: int) -> Tensor:
    """Return the maximum over the axes `first` to `last`, by max pooling with a window that spans them."""
    rows, count, columns = prod(x.shape[:first]), prod(x.shape[first : last + 1]), prod(x.shape[last + 1 :])
    out = program.new((*x.shape[:first], *[1] * (last + 1 - first), *x.shape[last + 1 :]), x.integers)
    geometry = (count, columns, count, 1, 1, 1, 1, 1, 0, 0, count, columns)
    program.add("nn_pool", [x, out], rows, columns, 1, *geometry, _MAX)
    return out


def reduce(context: LoweringContext, node: Node) -> dict[str, Tensor]:
    x = context.input(node)
    if x.integers and node.op == "ReduceMean":
        raise UnsupportedNode("of integers", "Cast them to float first.")
    every = range(2 if node.op == "GlobalAveragePool" else 0, len(x.shape))
    axes = {
        axis % len(x.shape)
        for axis in context.setting(node, 1, "axes") or (() if node.get("noop_with_empty_axes") else every)
    }
    firsts, lasts = (sorted(axis for axis in axes if axis + side not in axes) for side in (-1, 1))
    for first, last in zip(firsts, lasts, strict=True):
        if node.op == "ReduceMax":
            x = _max_over(context.program, x, first, last)
        else:
            x = _sum_over(context.program, x, first, last, mean=node.op != "ReduceSum")
    shape = [size for axis, size in enumerate(x.shape) if node.get("keepdims", 1) or axis not in axes]
    return {node.outputs[0]: x.reshaped(*shape)}


def normalise(context: LoweringContext, node: Node) -> dict[str, Tensor]:
    """LayerNormalization and InstanceNormalization: both work on all the axes from some axis on."""
    program, (x, scale, *bias) = context.program, [context.tensor(name) for name in node.inputs if name]
    axes = range(len(x.shape))
    if node.op == "LayerNormalization":
        first = axes[node.get("axis", -1)]
    else:
        first, (scale, *bias) = (
            axes[2],
            [each.reshaped(each.size, *[1] * len(axes[2:])) for each in (scale, *bias)],
        )
    mean = _sum_over(program, x, first, axes[-1], mean=True)
    variance = _sum_over(program, combine(program, x, "Sub", mean, SQUARE), first, axes[-1], mean=True)
    combine(program, variance, then=Activation(shift=node.get("epsilon", 1e-5)), in_place=True)
    deviation = apply_formula(program, "Sqrt", [variance])
    out, (then, name) = combine(program, x, "Sub", mean), absorb_activation(context, node.outputs[0])
    combine(program, out, "Div", deviation, in_place=True)
    combine(program, out, "Mul", scale, NONE if bias else then, in_place=True)
    results = {name: combine(program, out, "Add", bias[0], then, in_place=True) if bias else out}
    if any(node.outputs[1:]):
        inverse = combine(program, Tensor({"type": "f", "values": [1]}, ()), "Div", deviation)
        results |= zip(node.outputs[1:], (mean, inverse), strict=False)
    return results


def softmax(context: LoweringContext, node: Node) -> dict[str, Tensor]:
    x, old = context.input(node), context.graph.opset < 13
    rows, count, columns = x.around(node.get("axis", 1 if old else -1))
    out = context.program.new(x.shape)
    # Before opset 13, it runs over the axis and all those after it together.
    context.program.add("nn_softmax", [x, out], rows, 1 if old else columns, count * columns)
    return {node.outputs[0]: out}


def argmax(context: LoweringContext, node: Node) -> dict[str, Tensor]:
    x = context.input(node)
    axis = node.get("axis", 0) % len(x.shape)
    rows, count, columns = x.around(axis)
    out = context.program.new(
        (*x.shape[:axis], *[1] * node.get("keepdims", 1), *x.shape[axis + 1 :]), integers=True
    )
    context.program.add(
        "nn_argmax", [x, out], rows, columns, count * columns, node.get("select_last_index", 0)
    )
    return {node.outputs[0]: out}
