"""Each operator that can fly, in torch. A binder looks at a node once, and returns the function to run."""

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
"""Takes a tensor for each of a node's inputs, or None for one left out. Gives one for each output."""


@dataclass
class Site:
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
        """What onnxruntime makes of that first input. It spares us a second reading of ONNX's many modes."""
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
    """`edges` are for the last axes. A negative number crops."""
    sides = [side for edge in reversed(edges) for side in edge]
    return functional.pad(x, sides, value=value) if any(sides) else x


def _convolution(site: Site) -> Function:
    x_shape, w_shape = site.shapes
    axes = sliding_axes(site.node, x_shape[2:], w_shape[2:])[4 - len(x_shape) :]
    even = all(a.before == a.after for a in axes)
    settings = [a.stride for a in axes], [a.before * even for a in axes], [a.gap for a in axes]
    convolve = functional.conv2d if len(axes) == 2 else functional.conv1d

    def run(x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
        x = (x if even else _pad(x, [(a.before, a.after) for a in axes])).to(w.dtype)
        if w.dtype == torch.bfloat16 and x.ndim == 4:
            x = x.contiguous(memory_format=torch.channels_last)  # as tensor cores want it
        return convolve(x, w, bias, *settings, site.get("group", 1))

    return run


def _transposed_convolution(site: Site) -> Function:
    count, mode = len(site.shapes[0]) - 2, site.get("auto_pad", "")
    strides, gaps = site.get("strides", [1] * count), site.get("dilations", [1] * count)
    pads, extras = site.get("pads", [0] * 2 * count), site.get("output_padding", [0] * count)
    edges = []
    for at, (length, taps) in enumerate(zip(site.shapes[0][2:], site.shapes[1][2:], strict=True)):
        before, after = pads[at], pads[at + count]
        if site.get("output_shape") or mode.startswith("SAME"):
            wanted = (
                site.get("output_shape")[at - count] if site.get("output_shape") else length * strides[at]
            )
            total = (length - 1) * strides[at] + (taps - 1) * gaps[at] + 1 + extras[at] - wanted
            before = max(0, total // 2 if mode == "SAME_UPPER" else total - total // 2)
            after = total - before
        edges.append((-before, extras[at] - after))
    convolve = functional.conv_transpose2d if count == 2 else functional.conv_transpose1d

    def run(x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
        y = _pad(convolve(x.float(), w, None, strides, 0, 0, site.get("group", 1), gaps), edges)
        return y if bias is None else y + _per_channel(bias, y)

    return run


def _per_channel(values: Tensor, x: Tensor) -> Tensor:
    return values.reshape(-1, *[1] * (x.ndim - 2))


def _pool(site: Site) -> Function:
    shape, (out,) = site.shapes[0], site.output_shapes()
    axes: list[Any] = sliding_axes(site.node, shape[2:], site.get("kernel_shape"))
    # With ceil_mode, the last window may reach past the padding.
    counts = (1, *out[2:])[-2:]
    beyond = [(n - 1) * a.stride + a.span - a.before - a.length for a, n in zip(axes, counts, strict=True)]
    edges = [(a.before, more) for a, more in zip(axes, beyond, strict=True)]
    taps, strides, gaps = ([getattr(a, key) for a in axes] for key in ("taps", "stride", "gap"))
    lengths = [a.length for a in axes]
    if site.node.op == "MaxPool":
        return lambda x: functional.max_pool2d(
            _pad(x.reshape(*shape[:2], *lengths), edges, -math.inf), taps, strides, 0, gaps
        ).reshape(out)
    window = torch.ones(1, 1, *taps, device=site.device)

    def sums(x: Tensor) -> Tensor:
        return functional.conv2d(
            _pad(x.float().reshape(-1, 1, *lengths), edges), window, None, strides, 0, gaps
        )

    # onnxruntime's mean of ones, over our sum of ones, is the divisor however the padding counts.
    share = torch.tensor(site.probe(np.ones(shape))[0][0, 0], device=site.device).reshape(counts)
    factor = share / sums(torch.ones(lengths, device=site.device)).clamp(min=1)
    return lambda x: (sums(x) * factor).reshape(out)


def _reduction(function: Function, first_axis: int = 0) -> Callable[[Site], Function]:
    def bind(site: Site) -> Function:
        every = () if site.get("noop_with_empty_axes") else range(first_axis, len(site.shapes[0]))
        axes, keep = list(site.setting(1, "axes") or every), bool(site.get("keepdims", 1))
        return lambda x, *_: function(x, axes, keep) if axes else x

    return bind


def _softmax(site: Site) -> Function:
    if site.graph.opset < 13:
        return lambda x: x.flatten(site.get("axis", 1)).softmax(-1).reshape(x.shape)
    return lambda x: x.softmax(site.get("axis", -1))


def _argmax(site: Site) -> Function:
    axis, keep = site.get("axis", 0), bool(site.get("keepdims", 1))
    if site.get("select_last_index"):
        return lambda x: x.shape[axis] - 1 - x.flip(axis).argmax(axis, keep).float()
    return lambda x: x.argmax(axis, keep).float()


def _reshape(site: Site) -> Function:
    (shape,) = site.output_shapes()
    return lambda x, *_: x.reshape(shape)


def _split(site: Site) -> Function:
    axis = site.get("axis", 0)
    lengths = [shape[axis] for shape in site.output_shapes()]
    return lambda x, *_: x.split(lengths, axis)


def _resample(site: Site) -> Function:
    """For operators that treat each axis alone. Given each value's position, they say where they read."""
    shape, steps = site.shapes[0], []
    for axis, length in enumerate(shape):
        ramp = np.arange(length).reshape(-1, *[1] * (len(shape) - axis - 1))
        (read,) = site.probe(np.broadcast_to(ramp, shape))
        positions = np.moveaxis(read, axis, 0).reshape(read.shape[axis], -1)[:, 0].round(4)
        if not np.array_equal(positions, np.arange(length)):
            steps.append(_reader(axis, len(shape), positions, site.device))
    return lambda x, *_: reduce(lambda y, step: step(y), steps, x)


def _reader(axis: int, rank: int, positions: Array, device: torch.device) -> Callable[[Tensor], Tensor]:
    if np.array_equal(positions, int(positions[0]) + np.arange(len(positions))):
        return lambda x: x.narrow(axis, int(positions[0]), len(positions))
    low, high = (torch.tensor(f(positions), device=device).long() for f in (np.floor, np.ceil))
    if not (positions % 1).any():
        return lambda x: x.index_select(axis, low)
    share = torch.tensor(positions % 1, device=device).reshape(-1, *[1] * (rank - axis - 1))
    return lambda x: x.index_select(axis, low) * (1 - share) + x.index_select(axis, high) * share


def _rearrange(site: Site) -> Function:
    """For any operator that only moves values: given each value's number, it says where each goes."""
    numbers = np.arange(math.prod(site.shapes[0])).reshape(site.shapes[0])
    # In two parts, as float32 counts only to 16 million.
    high, low = (site.probe(part)[0].astype(np.int64) for part in np.divmod(numbers, 4096))
    places = torch.tensor(high * 4096 + low, device=site.device)
    return lambda x, *_: x.reshape(-1).index_select(0, places.reshape(-1)).reshape(places.shape)


def _padding(site: Site) -> Function:
    if site.get("mode", "constant") != "constant":
        return _resample(site)
    pads, rank = site.setting(1, "pads"), len(site.shapes[0])
    axes, edges = site.setting(3, "axes", range(rank)), [(0, 0)] * rank
    for at, axis in enumerate(axes):
        edges[axis] = pads[at], pads[at + len(axes)]
    value = float((site.setting(2, "constant_value") or [site.get("value", 0)])[0])
    return lambda x, *_: _pad(x, edges, value)


def _clip(site: Site) -> Function:
    low, high = np.ravel(site.setting(1, "min", -math.inf))[0], np.ravel(site.setting(2, "max", math.inf))[0]
    return lambda x, *_: functional.hardtanh(x, float(min(low, high)), float(high))


def _batch_norm(site: Site) -> Function:
    def run(x: Tensor, scale: Tensor, offset: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
        factor = scale / (variance + site.get("epsilon", 1e-5)).sqrt()
        return x * _per_channel(factor, x) + _per_channel(offset - mean * factor, x)

    return run


def _standardised(site: Site, x: Tensor, first_axis: int) -> tuple[Tensor, Tensor, Tensor]:
    """Also the mean, and the inverse of the spread."""
    variance, mean = torch.var_mean(x.float(), list(range(x.ndim))[first_axis:], correction=0, keepdim=True)
    inverse = (variance + site.get("epsilon", 1e-5)).rsqrt()
    return (x - mean) * inverse, mean, inverse


def _layer_norm(site: Site) -> Function:
    def run(x: Tensor, scale: Tensor, offset: Tensor | None = None) -> tuple[Tensor, ...]:
        y, *statistics = _standardised(site, x, site.get("axis", -1))
        return y * scale + (0 if offset is None else offset), *statistics

    return run


def _instance_norm(site: Site) -> Function:
    return lambda x, scale, offset: (
        _standardised(site, x, 2)[0] * _per_channel(scale, x) + _per_channel(offset, x)
    )


def _selu(site: Site) -> Function:
    return lambda x: (
        site.get("gamma", 1.0507009873554805) * functional.elu(x, site.get("alpha", 1.6732632423543772))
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


def _always(function: Function) -> Callable[[Site], Function]:
    return lambda site: function


BINDERS: dict[str, Callable[[Site], Function]] = {
    **{op: _always(function) for op, function in _WITHOUT_SETTINGS.items()},
    "LeakyRelu": lambda site: partial(functional.leaky_relu, negative_slope=site.get("alpha", 0.01)),
    "HardSigmoid": lambda site: lambda x: (x * site.get("alpha", 0.2) + site.get("beta", 0.5)).clamp(0, 1),
    "Elu": lambda site: partial(functional.elu, alpha=site.get("alpha", 1.0)),
    "Gelu": lambda site: partial(functional.gelu, approximate=site.get("approximate", "none")),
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
    "Transpose": lambda site: lambda x: x.permute(*(site.get("perm") or range(x.ndim)[::-1])),
    "Concat": lambda site: lambda *parts: torch.cat(parts, site.get("axis")),
    "Split": _split,
    "Pad": _padding,
    **dict.fromkeys(["Resize", "Slice", "Tile"], _resample),
    **dict.fromkeys(["Gather", "Expand", "DepthToSpace"], _rearrange),
}
