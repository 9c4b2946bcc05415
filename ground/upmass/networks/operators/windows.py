"""The geometry that convolutions and pools share. One dimension is treated as two, with a height of 1."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from upmass.networks.errors import UnsupportedNode
from upmass.networks.graph import Node
from upmass.networks.sizes import Shape, Size, ceiling, evaluate


def as_2d(shape: Shape) -> Shape:
    return (*shape[:2], 1, shape[2]) if len(shape) == 3 else shape


def refuse_3d(dimensions: int) -> None:
    if dimensions not in (1, 2):
        raise UnsupportedNode(
            f"in {dimensions} dimensions", "Fold the extra axis into the batch or the channels."
        )


@dataclass
class Axis:
    """How a window moves along one axis of the input."""

    length: Size
    kernel: Size
    stride: int = 1
    dilation: int = 1
    before: Size = 0
    after: Size = 0

    @property
    def span(self) -> Size:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def positions(self) -> Size:
        return (self.length + self.before + self.after - self.span) // self.stride + 1

    def share_padding(self, total: Size, more_after: bool) -> None:
        halves = total // 2, total - total // 2
        self.before, self.after = halves if more_after else halves[::-1]


def axes_of(node: Node, lengths: Shape, kernel: Sequence[Size]) -> list[Axis]:
    """Return the window's vertical and horizontal axes, with the padding that the node's `pads` gives."""
    count = len(lengths)
    refuse_3d(count)
    pads = node.get("pads", [0] * 2 * count)
    settings: list[Any] = [
        node.get("strides", [1] * count),
        node.get("dilations", [1] * count),
        pads[:count],
        pads[count:],
    ]
    return [Axis(1, 1)] * (2 - count) + [Axis(*each) for each in zip(lengths, kernel, *settings, strict=True)]


def sliding_axes(node: Node, lengths: Shape, kernel: Sequence[Size]) -> list[Axis]:
    """Return the axes as `axes_of` does, but with the padding that `auto_pad` asks for, if it is set."""
    axes, mode = axes_of(node, lengths, kernel), node.get("auto_pad", "")
    for axis in axes if mode.startswith("SAME") else ():
        needed = (ceiling(axis.length, axis.stride) - 1) * axis.stride + axis.span - axis.length
        axis.share_padding(evaluate("max({},0)", needed), mode == "SAME_UPPER")
    return axes
