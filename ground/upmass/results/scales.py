"""Finds the size that a reference's tolerance is relative to.

That is the number's magnitude, or its column's median magnitude if that is larger, not counting zeros. So a
rounding error near zero passes, but a peak or a column in other units does not loosen the check elsewhere.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from statistics import median_low
from typing import Any

import numpy as np
from numpy.typing import NDArray

# A last axis up to this long may hold a table's fields, even if it is the array's longest axis.
_MOST_FIELDS = 16


def column_axes(shape: Sequence[int]) -> set[int]:
    """The axes along which an array's columns may run. If there are two, the smaller scale is used."""
    by_length = sorted(range(len(shape)), key=lambda axis: -shape[axis])
    may_be_a_row = by_length[:1] == [len(shape) - 1] and shape[-1] <= _MOST_FIELDS
    return set(by_length[: 2 if may_be_a_row else 1])


def array_scales(values: NDArray[Any]) -> NDArray[np.float64]:
    """The scale of each of a reference's values."""
    sizes = np.abs(values.astype(np.complex128 if values.dtype.kind == "c" else np.float64))
    counted = np.where(np.isfinite(sizes) & (sizes > 0), sizes, np.inf)
    typical = np.full(values.shape, np.inf)
    for axis in column_axes(values.shape):
        middle = np.maximum(np.isfinite(counted).sum(axis, keepdims=True) - 1, 0) // 2
        typical = np.minimum(typical, np.take_along_axis(np.sort(counted, axis), middle, axis))
    return np.asarray(np.maximum(sizes, np.where(np.isfinite(typical), typical, 0)))


class ColumnScales:
    """Finds the scales of a reference that is read number by number. Any key may name a column."""

    def __init__(self) -> None:
        self._sizes: dict[Hashable, list[float]] = defaultdict(list)
        self._medians: dict[Hashable, float] = {}

    def add(self, value: float, columns: Sequence[Hashable]) -> None:
        for column in columns if 0 < abs(value) < math.inf else ():
            self._sizes[column].append(abs(value))

    def scale(self, value: float, columns: Sequence[Hashable]) -> float:
        """Call this only once every number has been added."""
        known = [column for column in columns if column in self._sizes]
        self._medians |= {each: median_low(self._sizes[each]) for each in known if each not in self._medians}
        return max(abs(value), min((self._medians[column] for column in known), default=0))
