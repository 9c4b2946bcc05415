"""The torch version of each supported operator. A factory reads a node once, and returns its function."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from upmass.networks.graph import Array, Graph, Node
from upmass.networks.operators.windows import sliding_axes
from upmass.networks.reference import Reference

Function = Callable[..., Any]
"""Takes a tensor for each of a node's inputs, or None for an omitted one. Returns one for each output."""


@dataclass
class NodeInfo:
    """A node, with the shapes of its first two inputs."""

    graph: Graph
    node: Node
    shapes: list[tuple[int, ...]]
    known: dict[str, Array]
    device: torch.device

    def get(self, attribute: str, default: Any = None) -> Any:
        return self.node.get(attribute, default)

    def setting(self, position: int, attribute: str, default: Any = None) -> Any:
        """Numbers that older opsets give as an attribute, and newer ones as a constant input."""
        name = self.node.inputs[position] if position < len(self.node.inputs) else ""
        return np.ravel(self.known[name]).tolist() if name else self.get(attribute, default)

    def probe(self, x: Array) -> list[Array]:
        """Run the node alone in onnxruntime on `x`.

        This saves implementing ONNX's many modes a second time.
        """
        first, *rest = self.node.inputs
        constants = {name: self.known[name] for name in rest if name}
        outputs = [name for name in self.node.outputs if name]
        alone = replace(
            self.graph, nodes=[self.node], constants=constants, inputs={first: list(x.shape)}, outputs=outputs
        )
        return Reference(alone, outputs).run({first: np.ascontiguousarray(x, np.float32).reshape(x.shape)})

    def output_shapes(self) -> list[tuple[int, ...]]:
        return [each.shape for each in self.probe(np.zeros(self.shapes[0], np.float32))]


def _pad(x: Tensor, edges: list[tuple[Any, Any]], value: float = 0.0) -> Tensor:
    """Pad the last axes, each by its (before, after) counts in `edges`. A negative count crops."""
    sides = [side for edge in reversed(edges) for side in edge]
    return functional.pad(x, sides, value=value) if any(sides) else x


def _convolution(info: NodeInfo) -> Function:
    x_shape, w_shape = info.shapes
    axes = sliding_axes(info.node, x_shape[2:], w_shape[2:])[4 - len(x_shape) :]
    even = all(a.before == a.after for a in axes)
    settings = [a.stride for a in axes], [a.before * even for a in axes], [a.dilation for a in axes]
    convolve = functional.conv2d if len(axes) == 2 else functional.conv1d

    def run(x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
        x = (x if even else _pad(x, [(a.before, a.after) for a in axes])).to(w.dtype)
        if w.dtype == torch.bfloat16 and x.ndim == 4:
            x = x.contiguous(memory_format=torch.channels_last)  # as tensor cores want it
        return convolve(x, w, bias, *settings, info.get("group", 1))

    return run


def _transposed_convolution(info: NodeInfo) -> Function:
    count, mode = len(info.shapes[0]) - 2, info.get("auto_pad", "")
    strides, dilations = info.get("strides", [1] * count), info.get("dilations", [1] * count)
    pads, extras = info.get("pads", [0] * 2 * count), info.get("output_padding", [0] * count)
    edges = []
    for at, (length, kernel) in enumerate(zip(info.shapes[0][2:], info.shapes[1][2:], strict=True)):
        before, after = pads[at], pads[at + count]
        if info.get("output_shape") or mode.startswith("SAME"):
            wanted = (
                info.get("output_shape")[at - count] if info.get("output_shape") else length * strides[at]
            )
            total = (length - 1) * strides[at] + (kernel - 1) * dilations[at] + 1 + extras[at] - wanted
            before = max(0, total // 2 if mode == "SAME_UPPER" else total - total // 2)
            after = total - before
        edges.append((-before, extras[at] - after))
    convolve = functional.conv_transpose2d if count == 2 else functional.conv_transpose1d

    def run(x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
        y = _pad(convolve(x.float(), w, None, strides, 0, 0, info.get("group", 1), dilations), edges)
        return y if bias is None else y + _per_channel(bias, y)

    return run


def _per_channel(values: Tensor, x: Tensor) -> Tensor:
    return values.reshape(-1, *[1] * (x.ndim - 2))


def _pool(info: NodeInfo) -> Function:
    shape, (out,) = info.shapes[0], info.output_shapes()
    axes: list[Any] = sliding_axes(info.node, shape[2:], info.get("kernel_shape"))
    # With ceil_mode, the last window may reach past the padding.
    counts = (1, *out[2:])[-2:]
    beyond = [(n - 1) * a.stride + a.span - a.before - a.length for a, n in zip(axes, counts, strict=True)]
    edges = [(a.before, more) for a, more in zip(axes, beyond, strict=True)]
    kernel, strides, dilations = ([getattr(a, key) for a in axes] for key in ("kernel", "stride", "dilation"))
    lengths = [a.length for a in axes]
    if info.node.op == "MaxPool":
        return lambda x: functional.max_pool2d(
            _pad(x.reshape(*shape[:2], *lengths), edges, -math.inf), kernel, strides, 0, dilations
        ).reshape(out)
    window = torch.ones(1, 1, *kernel, device=info.device)

    def sums(x: Tensor) -> Tensor:
        return functional.conv2d(
            _pad(x.float().reshape(-1, 1, *lengths), edges), window, None, strides, 0, dilations
        )

    # Pool an image of ones in both onnxruntime and torch. Their ratio is the divisor, for any padding mode.
    share = torch.tensor(info.probe(np.ones(shape))[0][0, 0], device=info.device).reshape(counts)
    factor = share / sums(torch.ones(lengths, device=info.device)).clamp(min=1)
    return lambda x: (sums(x) * factor).reshape(out)


def _reduction(function: Function, first_axis: int = 0) -> Callable[[NodeInfo], Function]:
    def bind(info: NodeInfo) -> Function:
        every = () if info.get("noop_with_empty_axes") else range(first_axis, len(info.shapes[0]))
        axes, keep = list(info.setting(1, "axes") or every), bool(info.get("keepdims", 1))
        return lambda x, *_: function(x, axes, keep) if axes else x

    return bind


def _softmax(info: NodeInfo) -> Function:
    if info.graph.opset < 13:
        return lambda x: x.flatten(info.get("axis", 1)).softmax(-1).reshape(x.shape)
    return lambda x: x.softmax(info.get("axis", -1))


def _argmax(info: NodeInfo) -> Function:
    axis, keep = info.get("axis", 0), bool(info.get("keepdims", 1))
    if info.get("select_last_index"):
        return lambda x: x.shape[axis] - 1 - x.flip(axis).argmax(axis, keep).float()
    return lambda x: x.argmax(axis, keep).float()


def _reshape(info: NodeInfo) -> Function:
    (shape,) = info.output_shapes()
    return lambda x, *_: x.reshape(shape)


def _split(info: NodeInfo) -> Function:
    axis = info.get("axis", 0)
    lengths = [shape[axis] for shape in info.output_shapes()]
    return lambda x, *_: x.split(lengths, axis)


def _resample(info: NodeInfo) -> Function:
    """Bind an operator that resamples each axis separately. Running it on a ramp shows where it reads."""
    shape, steps = info.shapes[0], []
    for axis, length in enumerate(shape):
        ramp = np.arange(length).reshape(-1, *[1] * (len(shape) - axis - 1))
        (read,) = info.probe(np.broadcast_to(ramp, shape))
        positions = np.moveaxis(read, axis, 0).reshape(read.shape[axis], -1)[:, 0].round(4)
        if not np.array_equal(positions, np.arange(length)):
            steps.append(_reader(axis, len(shape), positions, info.device))
    return lambda x, *_: reduce(lambda y, step: step(y), steps, x)


def _reader(axis: int, rank: int, positions: Array, device: torch.device) -> Callable[[Tensor], Tensor]:
    if np.array_equal(positions, int(positions[0]) + np.arange(len(positions))):
        return lambda x: x.narrow(axis, int(positions[0]), len(positions))
    low, high = (torch.tensor(f(positions), device=device).long() for f in (np.floor, np.ceil))
    if not (positions % 1).any():
        return lambda x: x.index_select(axis, low)
    share = torch.tensor(positions % 1, device=device).reshape(-1, *[1] * (rank - axis - 1))
    return lambda x: x.index_select(axis, low) * (1 - share) + x.index_select(axis, high) * share


def _rearrange(info: NodeInfo) -> Function:
    """Bind an operator that only moves values. Running it on their indices shows where each one goes."""
    numbers = np.arange(math.prod(info.shapes[0])).reshape(info.shapes[0])
    # The indices go in two halves, as float32 is exact only up to 16 million.
    high, low = (info.probe(part)[0].astype(np.int64) for part in np.divmod(numbers, 4096))
    places = torch.tensor(high * 4096 + low, device=info.device)
    return lambda x, *_: x.reshape(-1).index_select(0, places.reshape(-1)).reshape(places.shape)


def _padding(info: NodeInfo) -> Function:
    if info.get("mode", "constant") != "constant":
        return _resample(info)
    pads, rank = info.setting(1, "pads"), len(info.shapes[0])
    axes, edges = info.setting(3, "axes", range(rank)), [(0, 0)] * rank
    for at, axis in enumerate(axes):
        edges[axis] = pads[at], pads[at + len(axes)]
    value = float((info.setting(2, "constant_value") or [info.get("value", 0)])[0])
    return lambda x, *_: _pad(x, edges, value)


def _clip(info: NodeInfo) -> Function:
    low, high = np.ravel(info.setting(1, "min", -math.inf))[0], np.ravel(info.setting(2, "max", math.inf))[0]
    return lambda x, *_: functional.hardtanh(x, float(min(low, high)), float(high))


def _batch_norm(info: NodeInfo) -> Function:
    def run(x: Tensor, scale: Tensor, offset: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
        factor = scale / (variance + info.get("epsilon", 1e-5)).sqrt()
        return x * _per_channel(factor, x) + _per_channel(offset - mean * factor, x)

    return run


def _standardised(info: NodeInfo, x: Tensor, first_axis: int) -> tuple[Tensor, Tensor, Tensor]:
    """Return `x` standardised over the axes from `first_axis` on, its mean, and 1 / standard deviation."""
    variance, mean = torch.var_mean(x.float(), list(range(x.ndim))[first_axis:], correction=0, keepdim=True)
    inverse = (variance + info.get("epsilon", 1e-5)).rsqrt()
    return (x - mean) * inverse, mean, inverse


def _layer_norm(info: NodeInfo) -> Function:
    def run(x: Tensor, scale: Tensor, offset: Tensor | None = None) -> tuple[Tensor, ...]:
        y, *statistics = _standardised(info, x, info.get("axis", -1))
        return y * scale + (0 if offset is None else offset), *statistics

    return run


def _instance_norm(info: NodeInfo) -> Function:
    return lambda x, scale, offset: (
        _standardised(info, x, 2)[0] * _per_channel(scale, x) + _per_channel(offset, x)
    )


def _selu(info: NodeInfo) -> Function:
    return lambda x: (
        info.get("gamma", 1.0507009873554805) * functional.elu(x, info.get("alpha", 1.6732632423543772))
    )


_WITHOUT_SETTINGS: dict[str, Function] = {
    **{
        op: getattr(torch, op.lower())
        for op in ["Add", "Sub", "Mul", "Div", "Pow", "Relu", "Sigmoid", "Tanh"]
    },
    **{
        op: getattr(torch, op.lower())
        for op in ["Exp", "Log", "Sqrt", "Erf", "Neg", "Abs", "Sin", "Cos", "Reciprocal"]
    },
    **dict.fromkeys(["Identity", "Dropout", "Cast", "CastLike"], lambda x, *_: x),
    "HardSwish": functional.hardswish,
    "Softplus": functional.softplus,
    "PRelu": lambda x, slope: torch.where(x < 0, x * slope, x),
    "Min": lambda *parts: reduce(torch.minimum, parts),
    "Max": lambda *parts: reduce(torch.maximum, parts),
    "MatMul": lambda a, b: a.float() @ b.float(),
}


def _always(function: Function) -> Callable[[NodeInfo], Function]:
    return lambda info: function


TORCH_OPERATORS: dict[str, Callable[[NodeInfo], Function]] = {
    **{op: _always(function) for op, function in _WITHOUT_SETTINGS.items()},
    "LeakyRelu": lambda info: partial(functional.leaky_relu, negative_slope=info.get("alpha", 0.01)),
    "HardSigmoid": lambda info: lambda x: (x * info.get("alpha", 0.2) + info.get("beta", 0.5)).clamp(0, 1),
    "Elu": lambda info: partial(functional.elu, alpha=info.get("alpha", 1.0)),
    "Gelu": lambda info: partial(functional.gelu, approximate=info.get("approximate", "none")),
    "Selu": _selu,
    "Clip": _clip,
    "BatchNormalization": _batch_norm,
    "LayerNormalization": _layer_norm,
    "InstanceNormalization": _instance_norm,
    "Conv": _convolution,
    "ConvTranspose": _transposed_convolution,
    **dict.fromkeys(["MaxPool", "AveragePool"], _pool),
    "GlobalAveragePool": _reduction(torch.mean, 2),
    "GlobalMaxPool": _reduction(torch.amax, 2),
    "ReduceMean": _reduction(torch.mean),
    "ReduceMax": _reduction(torch.amax),
    "ReduceSum": _reduction(torch.sum),
    "Softmax": _softmax,
    "ArgMax": _argmax,
    **dict.fromkeys(["Reshape", "Flatten", "Squeeze", "Unsqueeze"], _reshape),
    "Transpose": lambda info: lambda x: x.permute(*(info.get("perm") or range(x.ndim)[::-1])),
    "Concat": lambda info: lambda *parts: torch.cat(parts, info.get("axis")),
    "Split": _split,
    "Pad": _padding,
    **dict.fromkeys(["Resize", "Slice", "Tile"], _resample),
    **dict.fromkeys(["Gather", "Expand", "DepthToSpace"], _rearrange),
}
