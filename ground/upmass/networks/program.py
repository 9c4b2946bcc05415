"""Collects the steps that the board will run. `upmass_onboard.nn_graph` reads the result."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np

from upmass.networks.errors import UnsupportedNode
from upmass.networks.graph import Array
from upmass.networks.sizes import DynamicSize, Shape, Size, SizeNames

Step = dict[str, Any]


@dataclass(frozen=True)
class Tensor:
    """Contiguous float32 values on the GPU.

    `operand` is a tensor's number, "wN" for weight N, or a table of constants.
    """

    operand: int | str | dict[str, Any]
    shape: Shape
    integers: bool = False
    """Whether it holds class numbers, which are converted to int64 if they are an output."""

    @property
    def size(self) -> Size:
        return prod(self.shape)

    @property
    def strides(self) -> Shape:
        return tuple(prod(self.shape[axis + 1 :]) for axis in range(len(self.shape)))

    def reshaped(self, *shape: Size) -> "Tensor":
        return replace(self, shape=shape)

    def around(self, axis: int) -> tuple[Size, Size, Size]:
        """Return the product of the sizes before an axis, its own size, and the product of those after it."""
        axis = range(len(self.shape))[axis]
        return prod(self.shape[:axis]), self.shape[axis], prod(self.shape[axis + 1 :])


class NetworkProgram:
    def __init__(self) -> None:
        self.names = SizeNames()
        self.tensors: list[Size] = []
        self.weights: dict[str, Array] = {}
        self.steps: list[Step] = []
        self.requirements: dict[str, str] = {}
        self.multiply_adds: list[Size] = []

    def new(self, shape: Sequence[Size], integers: bool = False) -> Tensor:
        self.tensors.append(prod(shape))
        return Tensor(len(self.tensors) - 1, tuple(shape), integers)

    def weight(self, name: str, values: Array) -> Tensor:
        self.weights.setdefault(name, values.astype(np.float32))
        return Tensor(f"w{list(self.weights).index(name)}", values.shape, values.dtype.kind != "f")

    def require(self, left: Size, comparison: str, right: Size, why: str) -> None:
        """Check a condition on sizes now, or if one is dynamic, on board once the input's shape is known."""
        if left == right:
            return
        if isinstance(left, DynamicSize) or isinstance(right, DynamicSize):
            self.requirements.setdefault(f"{left}{comparison}{right}", why)
        elif comparison == "==" or left < right:
            raise UnsupportedNode(
                f"with sizes that do not fit ({left} and {right})", "Check the model with onnxruntime."
            )

    def require_equal(self, left: Size, right: Size) -> None:
        self.require(left, "==", right, "its layers' sizes do not match. Try sides that are multiples of 32")

    def require_positive(self, size: Size) -> None:
        self.require(size, ">=", 1, "it is too small")

    def add(self, call: str, arrays: Sequence[Tensor | dict[str, Any]], *numbers: Any) -> Step:
        """Add a step.

        `call` names a library call, or a kernel whose first two numbers are rows and columns.
        """
        operands = [each.operand if isinstance(each, Tensor) else each for each in arrays]
        self.steps.append({"call": call, "arrays": operands, "numbers": list(numbers)})
        return self.steps[-1]

    def copy(
        self,
        source: Tensor,
        out: Tensor,
        shape: Sequence[Size],
        strides: tuple[Sequence[Size], Sequence[Size]],
        starts: tuple[Size, Size] = (0, 0),
    ) -> Tensor:
        """Copy a strided view of `source` to one of `out`. `strides` and `starts` are (source, out)."""
        axes, rows, (columns, source_step, out_step) = rows_and_columns(shape, *strides)
        self.add("nn_copy", [source, axes, out], rows, columns, starts[0], source_step, starts[1], out_step)
        return out

    def view(self, source: Tensor, shape: Sequence[Size], strides: Sequence[Size], start: Size = 0) -> Tensor:
        """A strided view of `source`, as a contiguous tensor. It is copied unless it is all of the source."""
        contiguous = Tensor(0, tuple(shape)).strides
        in_order = all(length == 1 or a == b for length, a, b in zip(shape, strides, contiguous, strict=True))
        if in_order and prod(shape) == source.size:
            return source.reshaped(*shape)
        return self.copy(source, self.new(shape, source.integers), shape, (strides, contiguous), (start, 0))

    def broadcast(self, *shapes: Shape) -> Shape:
        rank = max(map(len, shapes))
        result = []
        for lengths in zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True):
            first, *others = [length for length in lengths if length != 1] or [1]
            for other in others:
                self.require_equal(first, other)
            result.append(next((length for length in others if isinstance(length, int)), first))
        return tuple(result)


def broadcast_strides(tensor: Tensor, rank: int) -> Shape:
    own = (0 if length == 1 else stride for length, stride in zip(tensor.shape, tensor.strides, strict=True))
    return (*[0] * (rank - len(tensor.shape)), *own)


def rows_and_columns(
    shape: Sequence[Size], first: Sequence[Size], second: Sequence[Size]
) -> tuple[dict[str, Any], Size, Shape]:
    """Describe two strided views for a kernel: a table of outer axes, the row count, and the inner axis.

    Neighbouring axes are merged where both views allow it, since each axis costs a thread a division.
    """
    axes: list[Shape] = []
    for length, a, b in reversed(list(zip(shape, first, second, strict=True))):
        if axes and (a, b) == (axes[-1][0] * axes[-1][1], axes[-1][0] * axes[-1][2]):
            axes[-1] = (axes[-1][0] * length, *axes[-1][1:])
        elif length != 1:
            axes.append((length, a, b))
    inner, *outer = axes or [(1, 0, 0)]
    table = {"type": "i", "values": [number for axis in outer or [(1, 0, 0)] for number in axis]}
    return table, prod(axis[0] for axis in outer), inner
