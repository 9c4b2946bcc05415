"""Resize. The board works out a table of positions for each axis, and a kernel reads at those positions."""

from math import prod
from typing import Any

import numpy as np

from upmass.networks.errors import UnsupportedNode
from upmass.networks.graph import Node
from upmass.networks.lowering_context import LoweringContext
from upmass.networks.operators.movement import take
from upmass.networks.program import Tensor
from upmass.networks.sizes import Size, evaluate

# For each mode, the input position of output i. f32 rounds as onnxruntime does, so that ties match.
POSITIONS = {
    "half_pixel": "f32((i+.5)/{scale})-.5",
    "half_pixel_symmetric": "{n}/2*(1-{count}/{scale}/{n})+f32((i+.5)/{scale})-.5",
    "pytorch_half_pixel": "(f32((i+.5)/{scale})-.5)*({count}>1)",
    "align_corners": "f32(i*({n}-1)/max({count}-1,1))",
    "asymmetric": "f32(i/{scale})",
    "tf_half_pixel_for_nn": "f32((i+.5)/{scale})",
}
_ROUNDINGS = {
    "round_prefer_floor": "ceil({}-.5)",
    "round_prefer_ceil": "floor({}+.5)",
    "floor": "floor({})",
    "ceil": "ceil({})",
    "": "(ceil if {scale}<1 else floor)({})",  # see old_opsets.py
}


def _counts_and_scales(context: LoweringContext, node: Node, lengths: list[Size]) -> list[tuple[Size, Any]]:
    sizes, policy = context.setting(node, 3, "sizes"), node.get("keep_aspect_ratio_policy", "stretch")
    if not sizes:
        scales = context.setting(node, 2, "scales")
        return [(_scaled(n, scale), scale) for n, scale in zip(lengths, scales, strict=True)]
    ratios = [1 if size == n else f"{size}/{n}" for size, n in zip(sizes, lengths, strict=True)]
    if policy == "stretch":
        return [
            (size, ratio if ratio == 1 else f"f32({ratio})")
            for size, ratio in zip(sizes, ratios, strict=True)
        ]
    template = f"{'min' if policy == 'not_larger' else 'max'}([{','.join(['{}/{}'] * len(sizes))}])"
    scale = evaluate(template, *(each for pair in zip(sizes, lengths, strict=True) for each in pair))
    return [(evaluate("int({}*{}+.5)", n, scale), scale) for n in lengths]


def _scaled(length: Size, scale: Any) -> Any:
    if isinstance(scale, float) and scale.is_integer():
        return length * int(scale)
    if isinstance(length, int) and isinstance(scale, float):
        return int(np.float32(length) * np.float32(scale))
    return evaluate("int(f32({}*{}))", length, scale)


def resize(context: LoweringContext, node: Node) -> dict[str, Tensor]:
    program, x = context.program, context.input(node)
    axes = [axis % len(x.shape) for axis in node.get("axes", range(len(x.shape)))]
    mode, nearest = (
        node.get("coordinate_transformation_mode", "half_pixel"),
        node.get("mode", "nearest") == "nearest",
    )
    rounding = _ROUNDINGS[node.get("nearest_mode", "round_prefer_floor")] if nearest else "{}"
    tables: dict[int, dict[str, Any]] = {}
    for axis, (count, scale) in zip(
        axes, _counts_and_scales(context, node, [x.shape[a] for a in axes]), strict=True
    ):
        n = x.shape[axis]
        if scale == 1:
            continue
        if (
            mode == "align_corners"
            and isinstance(n, int)
            and isinstance(scale, float)
            and abs(n * scale - round(n * scale)) > 1e-4
        ):
            raise UnsupportedNode(
                "with align_corners and a scale that gives no whole size, on which runtimes disagree,",
                "Give the output's size instead of a scale.",
            )
        program.require_positive(count)
        position = rounding.format(POSITIONS[mode].format(n=n, count=count, scale=scale), scale=scale)
        tables[axis] = {"type": "f", "count": count, "each": f"min(max({position},0),{n}-1)"}
    kernel, last = "nn_take" if nearest else "nn_bilinear", len(x.shape) - 1
    if {last - 1, last} <= tables.keys():
        ys, xs = tables.pop(last - 1), tables.pop(last)
        out = program.new((*x.shape[:-2], ys["count"], xs["count"]), x.integers)
        program.add(kernel, [x, ys, xs, out], prod(out.shape[:-1]), xs["count"], *x.shape[-2:], 1)
        x = out
    for axis, table in tables.items():
        x = take(program, x, axis, table, table["count"], kernel)
    return {node.outputs[0]: x}
