"""The operators with weights: convolutions, which cuDNN computes, and matrix products, which cuBLAS does."""

from math import prod

from upmass.networks.graph import Node
from upmass.networks.lowering_context import LoweringContext
from upmass.networks.operators.elementwise import NONE, RELU, absorb_activation, combine
from upmass.networks.operators.movement import pad_with
from upmass.networks.operators.windows import Axis, as_2d, axes_of, sliding_axes
from upmass.networks.program import NetworkProgram, Step, Tensor, broadcast_strides
from upmass.networks.sizes import Shape, Size


def _call_cudnn(
    program: NetworkProgram, call: str, x: Tensor, w: Tensor, out: Tensor, groups: int, axes: list[Axis]
) -> Step:
    settings = [groups, *(a.before for a in axes), *(a.stride for a in axes), *(a.dilation for a in axes)]
    step = program.add(call, [x, w, out], *(as_2d(each.shape) for each in (x, w, out)), settings)
    step.update(finish=[], fuse="")
    return step


def _bias(context: LoweringContext, node: Node, out: Tensor) -> list[Tensor]:
    return (
        [context.input(node, 2).reshaped(out.shape[1], *[1] * (len(out.shape) - 2))]
        if any(node.inputs[2:])
        else []
    )


def _finish(context: LoweringContext, name: str, out: Tensor, added: list[Tensor]) -> tuple[str, str]:
    """Add tensors to `out` and activate it in place. Returns its new name and cuDNN's fusing mode."""
    then, name = absorb_activation(context, name)
    for tensor in added:
        combine(context.program, out, "Add", tensor, then if tensor is added[-1] else NONE, in_place=True)
    if then != NONE and not added:
        combine(context.program, out, then=then, in_place=True)
    return name, {RELU: "relu", NONE: "identity"}.get(then, "")


def convolution(context: LoweringContext, node: Node) -> dict[str, Tensor]:
    program, x, w, groups = (
        context.program,
        context.input(node, 0),
        context.input(node, 1),
        node.get("group", 1),
    )
    axes, rank = sliding_axes(node, x.shape[2:], w.shape[2:]), len(x.shape)
    program.require_equal(x.shape[1], w.shape[1] * groups)
    out = program.new((x.shape[0], w.shape[0], *(axis.positions for axis in axes[4 - rank :])))
    for axis in axes:
        program.require_positive(axis.positions)
    if any(axis.before != axis.after for axis in axes):
        # cuDNN can only pad both sides equally, so uneven padding is done in a separate step.
        x = pad_with(program, x, [(0, 0), (0, 0), *((a.before, a.after) for a in axes[4 - rank :])], 0.0)
        axes = [Axis(a.length, a.kernel, a.stride, a.dilation) for a in axes]
    program.multiply_adds.append(out.size * prod(w.shape[1:]))
    name, added = node.outputs[0], _bias(context, node, out)
    # cuDNN's fused call can also add a residual, if the other operand has already been computed.
    after = context.only_consumer(name)
    other = after and after.op == "Add" and context.tensors.get(after.inputs[after.inputs[0] == name])
    if added and after and other and other.shape == out.shape:
        name, added = context.absorb(after), [*added, other]
    step, first = _call_cudnn(program, "conv", x, w, out, groups, axes), len(program.steps)
    name, fuse = _finish(context, name, out, added)
    step["arrays"] += [tensor.operand for tensor in added]
    step.update(finish=program.steps[first:], fuse=fuse if added else "")
    del program.steps[first:]
    return {name: out}


def transposed_convolution(context: LoweringContext, node: Node) -> dict[str, Tensor]:
    program, x, w, groups = (
        context.program,
        context.input(node, 0),
        context.input(node, 1),
        node.get("group", 1),
    )
    axes, count, mode = axes_of(node, x.shape[2:], w.shape[2:]), len(x.shape) - 2, node.get("auto_pad", "")
    own, extras = axes[-count:], node.get("output_padding", [0] * count)
    program.require_equal(x.shape[1], w.shape[0])
    program.multiply_adds.append(x.size * prod(w.shape[1:]))
    full = [(axis.length - 1) * axis.stride + axis.span for axis in own]
    wanted = node.get("output_shape") or (
        [a.length * a.stride for a in own] if mode.startswith("SAME") else None
    )
    for axis, length, extra, target in zip(own, full, extras, wanted[-count:], strict=True) if wanted else ():
        total = length + extra - target
        if isinstance(total, int) and total < 0:
            axis.before, axis.after = 0, total
        else:
            axis.share_padding(total, mode == "SAME_UPPER")
    # cuDNN crops both sides equally, and can only add less than one stride at the end. Other cases are padded
    # afterwards.
    spare = [axis.before - axis.after + extra for axis, extra in zip(own, extras, strict=True)]
    direct = all(
        isinstance(more, int) and 0 <= more < axis.stride for more, axis in zip(spare, own, strict=True)
    )
    edges: list[tuple[Size, Size]] = [
        (-a.before, extra - a.after) for a, extra in zip(own, extras, strict=True)
    ]
    lengths = [length + sum(edge) for length, edge in zip(full, edges, strict=True)]
    for length in lengths:
        program.require_positive(length)
    out = program.new((x.shape[0], w.shape[1] * groups, *(lengths if direct else full)))
    _call_cudnn(
        program,
        "deconv",
        x,
        w,
        out,
        groups,
        [Axis(1, 1, a.stride, a.dilation, a.before if direct else 0) for a in axes],
    )
    if not direct:
        out = pad_with(program, out, [(0, 0), (0, 0), *edges], 0.0)
    return {_finish(context, node.outputs[0], out, _bias(context, node, out))[0]: out}


def matrix_product(context: LoweringContext, node: Node) -> dict[str, Tensor]:
    program, a, b = context.program, context.input(node, 0), context.input(node, 1)
    # As in numpy, a vector is one row on the left or one column on the right, and the result lacks that axis.
    kept = (*a.shape[-2:-1], *(b.shape[-1:] if b.shape[1:] else ()))
    a, b = a if a.shape[1:] else a.reshaped(1, *a.shape), b if b.shape[1:] else b.reshaped(*b.shape, 1)
    (m, k), n = a.shape[-2:], b.shape[-1]
    program.require_equal(k, b.shape[-2])
    batch = program.broadcast(a.shape[:-2], b.shape[:-2])
    out = program.new((*batch, *kept))
    program.multiply_adds.append(out.size * k)
    if prod(b.shape[:-2]) == 1:
        program.add("matmul", [a, b, out], 1, prod(batch) * m, k, n)
    else:
        program.add(
            "matmul", [_repeated(program, a, batch), _repeated(program, b, batch), out], prod(batch), m, k, n
        )
    return {node.outputs[0]: out}


def _repeated(program: NetworkProgram, matrices: Tensor, batch: Shape) -> Tensor:
    return program.view(matrices, (*batch, *matrices.shape[-2:]), broadcast_strides(matrices, len(batch) + 2))
