"""Sizes that depend on the input's, which only the board will know.

A free size is kept as `factor * product(names) + offset`, so that two sizes that must be equal, such as the
heights before and after a padded convolution, can be seen to be equal. Anything else gets a new name, whose
Python expression the board evaluates.
"""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any


class SizeNames:
    """The expressions that have been given names, in the order in which the board must evaluate them."""

    def __init__(self) -> None:
        self.by_expression: dict[str, str] = {}

    def given(self, name: str) -> "FreeSize":
        return FreeSize(self, (name,))

    def derived(self, expression: str) -> "FreeSize":
        return self.given(self.by_expression.setdefault(expression, f"s{len(self.by_expression)}"))


@dataclass(frozen=True)
class FreeSize:
    table: SizeNames = field(compare=False, repr=False)
    names: tuple[str, ...]
    factor: int = 1
    offset: int = 0

    def __str__(self) -> str:
        product = "*".join([str(self.factor)] * (self.factor != 1) + list(self.names))
        text = f"{product}{self.offset:+}" if self.offset else product
        return text if text.isidentifier() else f"({text})"

    def _as_product(self) -> "FreeSize":
        return self.table.derived(str(self)) if self.offset else self

    def __add__(self, other: Any) -> "Size":
        if isinstance(other, int):
            return replace(self, offset=self.offset + other)
        if isinstance(other, FreeSize) and other.names == self.names:
            factor, offset = self.factor + other.factor, self.offset + other.offset
            return replace(self, factor=factor, offset=offset) if factor else offset
        return self.table.derived(f"{self}+{other}")

    def __mul__(self, other: Any) -> "Size":
        if isinstance(other, int):
            return replace(self, factor=self.factor * other, offset=self.offset * other) if other else 0
        if isinstance(other, FreeSize):
            a, b = self._as_product(), other._as_product()
            return FreeSize(self.table, tuple(sorted(a.names + b.names)), a.factor * b.factor)
        return self.table.derived(f"{self}*{other}")

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Size":
        return self * -1

    def __sub__(self, other: Any) -> "Size":
        return self + -other  # type: ignore[no-any-return]

    def __rsub__(self, other: Any) -> "Size":
        return -self + other  # type: ignore[no-any-return]

    def __floordiv__(self, other: Any) -> "Size":
        if isinstance(other, int) and self.factor % other == 0:
            return replace(self, factor=self.factor // other, offset=self.offset // other)
        if isinstance(other, FreeSize):
            a, b = self._as_product(), other._as_product()
            if a.factor % b.factor == 0 and Counter(b.names) <= Counter(a.names):
                left = tuple((Counter(a.names) - Counter(b.names)).elements())
                return FreeSize(self.table, left, a.factor // b.factor) if left else a.factor // b.factor
        return self.table.derived(f"{self}//{other}")

    def __rfloordiv__(self, other: Any) -> "Size":
        return self.table.derived(f"{other}//{self}")


Size = int | FreeSize
Shape = tuple[Size, ...]

_FUNCTIONS = {"min": min, "max": max, "int": int}


def evaluate(template: str, *values: Any) -> Any:
    """An expression such as `min({},{})` of these values: a number now if they are all known, else a name."""
    text = template.format(*values)
    free = next((value for value in values if isinstance(value, FreeSize)), None)
    return free.table.derived(text) if free else eval(text, _FUNCTIONS.copy())


def ceiling(size: Size, divisor: int) -> Size:
    return (size + divisor - 1) // divisor
