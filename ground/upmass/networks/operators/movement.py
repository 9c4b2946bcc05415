"""The operators that move values and compute nothing. A change of shape alone costs no step."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
from onnx import TensorProto

from upmass.networks.errors import UnsupportedNode
from upmass.networks.graph import Node
from upmass.networks.lowering_context import LoweringContext
from upmass.networks.program import NetworkProgram, Tensor, broadcast_strides
from upmass.networks.sizes import Size, ceiling, evaluate

# Exporters write "to the end" as a huge index.
_HUGE_INDEX = 2**31 - 1
# For each mode of Pad, the input index that an output reads. `at` is its index less the leading padding, and
# `n` is the length of the axis.
_PADDED_POSITION = {
    "edge": "min(max({at},0),{n}-1)",
    "reflect": "abs(({at}+{n}-1)%max(2*{n}-2,1)-{n}+1)",
    "wrap": "{at}%{n}",
}


def identity(context: LoweringContext, node: Node) -> dict[str, Tensor]:
    x = context.input(node)
    if node.op == "Dropout" and any(context.setting(node, 2, "training_mode", [False])):
        raise UnsupportedNode("in training mode", "Call model.eval() before exporting.")
    if node.op == "Cast" and node.get("to") == TensorProto.FLOAT:
        x = replace(x, integers=False)
    elif node.op == "Cast" and (not x.integers or node.get("to") == TensorProto.BOOL):
        raise UnsupportedNode(
            "from floats to another type", "End the model before it, and convert in your script."
        )
    return {node.outputs[0]: x}


def reshape(context: LoweringContext, node: Node) -> dict[str, Tensor]:
    x, wanted = context.input(node), context.setting(node, 1, "shape")
    shape = [
        x.shape[axis] if size == 0 and not node.get("allowzero") else size for axis, size in enumerate(wanted)
    ]
    if -1 in shape:
        shape[shape.index(-1)] = x.size // prod(size for size in shape if size != -1)
    context.program.require_equal(prod(shape), x.size)
    return {node.outputs[0]: x.reshaped(*shape)}


def flatten(context: LoweringContext, node: Node) -> dict[str, Tensor]:
    x, axis = context.input(node), node.get("axis", 1)
    return {node.outputs[0]: x.reshaped(prod(x.shape[:axis]), prod(x.shape[axis:]))}


def squeeze(context: LoweringContext, node: Node) -> dict[str, Tensor]:
    x = context.input(node)
    ones = [axis for axis, size in enumerate(x.shape) if size == 1]
    gone = {axis % len(x.shape) for axis in context.setting(node, 1, "axes") or ones}
    for axis in gone:
        context.program.require_equal(x.shape[axis], 1)
    return {node.outputs[0]: x.reshaped(*(size for axis, size in enumerate(x.shape) if axis not in gone))}


def unsqueeze(context: LoweringContext, node: Node) -> dict[str, Tensor]:
    x, axes = context.input(node), context.setting(node, 1, "axes")
    shape = list(x.shape)
    for axis in sorted(axis % (len(x.shape) + len(axes)) for axis in axes):
        shape.insert(axis, 1)
    return {node.outputs[0]: x.reshaped(*shape)}


def transpose(context: LoweringContext, node: Node) -> dict[str, Tensor]:
    x = context.input(node)
    order = node.get("perm") or range(len(x.shape))[::-1]
    if len(order) != len(x.shape):
        raise UnsupportedNode(
            f"with {len(order)} axes to swap in a tensor of {len(x.shape)}", "Use Transpose and MatMul."
        )
    return {
        node.outputs[0]: context.program.view(
            x, [x.shape[at] for at in order], [x.strides[at] for at in order]
        )
    }


def depth_to_space(context: LoweringContext, node: Node) -> dict[str, Tensor]:
    x, side = context.input(node), node.get("blocksize")
    batch, depth, height, width = x.shape
    channels = depth // side**2
    context.program.require_equal(channels * side**2, depth)
    if node.get("mode", "DCR") == "DCR":
        x, order = x.reshaped(batch, side, side, channels, height, width), (0, 3, 4, 1, 5, 2)
    else:
        x, order = x.reshaped(batch, channels, side, side, height, width), (0, 1, 4, 2, 5, 3)
    out = context.program.view(x, [x.shape[at] for at in order], [x.strides[at] for at in order])
    return {node.outputs[0]: out.reshaped(batch, channels, height * side, width * side)}


def _bound(index: Size, length: Size, step: int) -> Any:
    """Return a slice's start or end with a negative index resolved, clamped to the axis as Python does."""
    low, high = (0, length) if step > 0 else (-1, length - 1)
    if isinstance(index, int) and abs(index) >= _HUGE_INDEX:
        return high if index > 0 else low
    if index == 0:
        return 0
    return evaluate("min(max({0}+{1}*({0}<0),{2}),{3})", index, length, low, high)


def slice_(context: LoweringContext, node: Node) -> dict[str, Tensor]:
    x, starts, ends = (
        context.input(node),
        context.setting(node, 1, "starts"),
        context.setting(node, 2, "ends"),
    )
    axes, steps = (
        context.setting(node, 3, "axes", range(len(starts))),
        context.setting(node, 4, "steps", [1] * len(starts)),
    )
    shape, strides, offset = list(x.shape), list(x.strides), 0
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        start, end = (_bound(index, shape[axis], step) for index in (start, end))
        count = ceiling(end - start if step > 0 else start - end, abs(step))
        offset += start * strides[axis]
        shape[axis] = count if count == shape[axis] else evaluate("max({},0)", count)
        strides[axis] *= step
    return {node.outputs[0]: context.program.view(x, shape, strides, offset)}


def _part(program: NetworkProgram, x: Tensor, axis: int, start: Size, length: Size) -> Tensor:
    shape = list(x.shape)
    shape[axis] = length
    return program.view(x, shape, x.strides, start * x.strides[axis])


def split(context: LoweringContext, node: Node) -> dict[str, Tensor]:
    x, axis, count = context.input(node), node.get("axis", 0), len(node.outputs)
    each = ceiling(x.shape[axis], count)
    lengths = context.setting(node, 1, "split") or [*[each] * (count - 1), x.shape[axis] - each * (count - 1)]
    context.program.require_equal(sum(lengths), x.shape[axis])
    return {
        name: _part(context.program, x, axis, sum(lengths[:index]), lengths[index])
        for index, name in enumerate(node.outputs)
    }


def concat(context: LoweringContext, node: Node) -> dict[str, Tensor]:
    program, parts = context.program, [context.tensor(name) for name in node.inputs]
    shape, axis = list(parts[0].shape), node.get("axis") % len(parts[0].shape)
    shape[axis] = sum(part.shape[axis] for part in parts)
    out, start = program.new(shape, parts[0].integers), 0
    for part in parts:
        for other in set(range(len(shape))) - {axis}:
            program.require_equal(part.shape[other], shape[other])
        before, length, after = part.around(axis)
        width, full_width = length * after, shape[axis] * after
        program.copy(part, out, (before, width), ((width, 1), (full_width, 1)), (0, start))
        start += width  # type: ignore[assignment]
    return {node.outputs[0]: out}


def expand(context: LoweringContext, node: Node) -> dict[str, Tensor]:
    x = context.input(node)
    shape = context.program.broadcast(x.shape, tuple(context.setting(node, 1, "shape")))
    return {node.outputs[0]: context.program.view(x, shape, broadcast_strides(x, len(shape)))}


def tile(context: LoweringContext, node: Node) -> dict[str, Tensor]:
    x = context.input(node)
    pairs = list(zip(context.setting(node, 1, "repeats"), x.shape, strict=True))
    strides = [each for stride in x.strides for each in (0, stride)]
    tiled = context.program.view(x, [size for pair in pairs for size in pair], strides)
    return {node.outputs[0]: tiled.reshaped(*map(prod, pairs))}


def take(
    program: NetworkProgram, x: Tensor, axis: int, table: dict[str, Any], count: Size, kernel: str = "nn_take"
) -> Tensor:
    """Resample one axis at the `count` positions of a table."""
    shape, (before, length, after) = list(x.shape), x.around(axis)
    shape[axis] = count
    out = program.new(shape, x.integers)
    program.add(kernel, [x, table, table, out], before * count, after, length, after, 0)
    return out


def gather(context: LoweringContext, node: Node) -> dict[str, Tensor]:
    x, indices = context.input(node), context.setting(node, 1, "indices")
    axis = node.get("axis", 0) % len(x.shape)
    positions = [evaluate("{0}+{1}*({0}<0)", index, x.shape[axis]) for index in indices]
    for position in set(positions):
        context.program.require_positive(position + 1)
        context.program.require_positive(x.shape[axis] - position)
    if len(positions) == 1:
        out = _part(context.program, x, axis, positions[0], 1)
    else:
        out = take(context.program, x, axis, {"type": "f", "values": positions}, len(positions))
    return {
        node.outputs[0]: out.reshaped(
            *x.shape[:axis], *context.known[node.inputs[1]].shape, *x.shape[axis + 1 :]
        )
    }


def pad_with(program: NetworkProgram, x: Tensor, edges: Sequence[tuple[Size, Size]], value: float) -> Tensor:
    """Pad each axis with `value`, by its (before, after) counts in `edges`. A negative count crops."""
    if all(edge == (0, 0) for edge in edges):
        return x
    out = program.new([length + sum(edge) for length, edge in zip(x.shape, edges, strict=True)], x.integers)
    cropped = [[evaluate("max({},0)", -side) for side in edge] for edge in edges]
    kept = [length - sum(sides) for length, sides in zip(x.shape, cropped, strict=True)]
    if tuple(kept) != out.shape:
        program.copy(program.weight(f"padding {value}", np.array([value])), out, [out.size], ([0], [1]))
    source_start = sum(sides[0] * stride for sides, stride in zip(cropped, x.strides, strict=True))
    out_start = sum(
        (edge[0] + sides[0]) * stride for edge, sides, stride in zip(edges, cropped, out.strides, strict=True)
    )
    return program.copy(x, out, kept, (x.strides, out.strides), (source_start, out_start))


def pad(context: LoweringContext, node: Node) -> dict[str, Tensor]:
    x, pads, mode = context.input(node), context.setting(node, 1, "pads"), node.get("mode", "constant")
    axes = context.setting(node, 3, "axes", range(len(x.shape)))
    edges: list[tuple[Size, Size]] = [(0, 0)] * len(x.shape)
    for index, axis in enumerate(axes):
        edges[axis] = pads[index], pads[index + len(axes)]
    if mode == "constant":
        value = (context.setting(node, 2, "constant_value") or [0])[0]
        return {node.outputs[0]: pad_with(context.program, x, edges, float(value))}
    # A negative number crops first, and what is left is then mirrored or repeated.
    x = pad_with(
        context.program, x, [(evaluate("min({},0)", a), evaluate("min({},0)", b)) for a, b in edges], 0.0
    )
    for axis, edge in enumerate(edges):
        before, after = (evaluate("max({},0)", side) for side in edge)
        if (before, after) != (0, 0):
            count = x.shape[axis] + before + after
            each = _PADDED_POSITION[mode].format(at=f"(i-{before})", n=x.shape[axis])
            x = take(context.program, x, axis, {"type": "f", "count": count, "each": each}, count)
    return {node.outputs[0]: x}
