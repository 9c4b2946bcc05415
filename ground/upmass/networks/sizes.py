"""Symbolic arithmetic on dynamic sizes, which depend on the input's shape and are known only on board.

A size is kept as `factor * product(names) + offset`. So two sizes that must be equal, such as the heights
before and after a padded convolution, compare equal. Any other expression gets a new name, and the board
evaluates it as Python.
"""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any


class SizeNames:
    """The expressions that have been given names, in the order in which the board must evaluate them."""

    def __init__(self) -> None:
        self.by_expression: dict[str, str] = {}

    def given(self, name: str) -> "DynamicSize":
        return DynamicSize(self, (name,))

    def derived(self, expression: str) -> "DynamicSize":
        return self.given(self.by_expression.setdefault(expression, f"s{len(self.by_expression)}"))


@dataclass(frozen=True)
class DynamicSize:
    table: SizeNames = field(compare=False, repr=False)
    names: tuple[str, ...]
    factor: int = 1
    offset: int = 0

    def __str__(self) -> str:
        product = "*".join([str(self.factor)] * (self.factor != 1) + list(self.names))
        text = f"{product}{self.offset:+}" if self.offset else product
        return text if text.isidentifier() else f"({text})"

    def _as_product(self) -> "DynamicSize":
        return self.table.derived(str(self)) if self.offset else self

    def __add__(self, other: Any) -> "Size":
        if isinstance(other, int):
            return replace(self, offset=self.offset + other)
        if isinstance(other, DynamicSize) and other.names == self.names:
            factor, offset = self.factor + other.factor, self.offset + other.offset
            return replace(self, factor=factor, offset=offset) if factor else offset
        return self.table.derived(f"{self}+{other}")

    def __mul__(self, other: Any) -> "Size":
        if isinstance(other, int):
            return replace(self, factor=self.factor * other, offset=self.offset * other) if other else 0
        if isinstance(other, DynamicSize):
            a, b = self._as_product(), other._as_product()
            return DynamicSize(self.table, tuple(sorted(a.names + b.names)), a.factor * b.factor)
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
        if isinstance(other, DynamicSize):
            a, b = self._as_product(), other._as_product()
            if a.factor % b.factor == 0 and Counter(b.names) <= Counter(a.names):
                left = tuple((Counter(a.names) - Counter(b.names)).elements())
                return DynamicSize(self.table, left, a.factor // b.factor) if left else a.factor // b.factor
        return self.table.derived(f"{self}//{other}")

    def __rfloordiv__(self, other: Any) -> "Size":
        return self.table.derived(f"{other}//{self}")


Size = int | DynamicSize
Shape = tuple[Size, ...]

_FUNCTIONS = {"min": min, "max": max, "int": int}


def evaluate(template: str, *values: Any) -> Any:
    """Evaluate a template such as `min({},{})`. The result is a number, or a symbol if a value is dynamic."""
    text = template.format(*values)
    free = next((value for value in values if isinstance(value, DynamicSize)), None)
    return free.table.derived(text) if free else eval(text, _FUNCTIONS.copy())


def ceiling(size: Size, divisor: int) -> Size:
    return (size + divisor - 1) // divisor
