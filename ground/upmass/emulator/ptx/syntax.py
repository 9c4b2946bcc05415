"""The parts of a PTX module, as the parser gives them."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

BITS = {
    "pred": 1,
    **{f"{kind}{bits}": bits for kind in "bus" for bits in (8, 16, 32, 64)},
    **{f"f{bits}": bits for bits in (16, 32, 64)},
    "f16x2": 32,
}
SPACES = ("global", "shared", "local", "const", "param")
_FLOATS = {"f32": "<f", "f64": "<d"}
_NO_RESULT = {"st", "red", "bra", "call", "ret", "exit", "trap", "membar", "fence", "bar", "barrier"}


@dataclass(eq=False)
class Register:
    name: str
    type: str


@dataclass(eq=False)
class PtxVariable:
    """Named memory. An `.extern .shared` array has size 0, because each launch sets its size.

    Attributes:
        scope: The number of the pair of braces that declares it, or 0 at the top of the module.
        initial: Its first elements. The rest are zero.
    """

    name: str
    space: str
    type: str
    size: int
    alignment: int
    scope: int = 0
    initial: list["Operand"] = field(default_factory=list)


@dataclass(eq=False)
class Label:
    """`position` indexes the function's instructions."""

    position: int


@dataclass(frozen=True)
class Immediate:
    """A literal. A float is held as its bits, so that a NaN keeps them."""

    bits: int
    type: str = "s64"

    def bits_as(self, kind: str) -> int:
        """Its bits as an operand of that type. A float32 or a float64 keeps its value, not its bits."""
        if kind not in _FLOATS or kind == self.type:
            return self.bits
        value = self.bits
        if self.type in _FLOATS:
            (value,) = struct.unpack(_FLOATS[self.type], value.to_bytes(BITS[self.type] // 8, "little"))
        return int.from_bytes(struct.pack(_FLOATS[kind], value), "little")


@dataclass(frozen=True)
class Name:
    """A special register, a function, or the `_` that discards a result."""

    text: str


@dataclass(frozen=True)
class Address:
    base: "Operand"
    offset: int


@dataclass(frozen=True)
class Negated:
    predicate: "Operand"


Operand = Register | PtxVariable | Label | Immediate | Name | Address | Negated | tuple["Operand", ...]
"""A tuple is a vector `{a, b}`, a pair of results `a|p`, or a call's list `(a, b)`."""

CARRY = Register("carry", "pred")


def parts(operand: Operand) -> Iterator[Operand]:
    """Yield the registers, variables, names and literals inside an operand."""
    match operand:
        case tuple():
            for item in operand:
                yield from parts(item)
        case Address(inner) | Negated(inner):
            yield from parts(inner)
        case _:
            yield operand


def registers(operand: Operand) -> list[Register]:
    return [part for part in parts(operand) if isinstance(part, Register)]


@dataclass(eq=False)
class Instruction:
    """One instruction. Only a branch has a guard: the parser turns any other guard into a branch.

    Attributes:
        opcode: All of it, such as `ld.global.f32`.
        line: Its line in the PTX, from 0.
        site: Its number in the module, by which running code refers to it.
    """

    opcode: str
    operands: tuple[Operand, ...]
    line: int
    site: int
    guard: Operand | None = None

    def __post_init__(self) -> None:
        self.name, *words = self.opcode.split(".")
        self.types = [word for word in words if word in BITS]
        self.modifiers = [word for word in words if word not in BITS]
        self.space = next((word for word in words if word in SPACES), "generic")

    def has(self, *modifiers: str) -> bool:
        return any(modifier in self.modifiers for modifier in modifiers)

    @property
    def is_access(self) -> bool:
        return self.name in ("ld", "ldu", "st", "atom", "red")

    @property
    def has_result(self) -> bool:
        return bool(self.operands) and (self.name not in _NO_RESULT or self.has("red"))

    @cached_property
    def writes(self) -> list[Register]:
        return (registers(self.operands[0]) if self.has_result else []) + [CARRY] * self.has("cc")

    @cached_property
    def reads(self) -> list[Register]:
        sources = self.operands[self.has_result :] + ((self.guard,) if self.guard else ())
        return registers(sources) + [CARRY] * (self.name in ("addc", "subc", "madc"))

    @property
    def callee(self) -> str:
        """The function that a call names, or nothing for a call through a pointer."""
        return next((operand.text for operand in self.operands if isinstance(operand, Name)), "")

    @property
    def arguments(self) -> tuple[Operand, ...]:
        last = self.operands[-1]
        return last if isinstance(last, tuple) else ()

    @property
    def results(self) -> tuple[Operand, ...]:
        first = self.operands[0]
        return first if isinstance(first, tuple) else ()


@dataclass(eq=False)
class Function:
    """A kernel or a device function.

    Attributes:
        max_threads: The most threads in a block that its `.maxntid` allows, or 0 for no limit.
    """

    name: str
    is_kernel: bool
    parameters: list[PtxVariable]
    results: list[PtxVariable]
    max_threads: int = 0
    instructions: list[Instruction] = field(default_factory=list)


@dataclass
class Module:
    """`functions` has only those with a body, and `instructions` is indexed by site."""

    functions: dict[str, Function] = field(default_factory=dict)
    variables: list[PtxVariable] = field(default_factory=list)
    instructions: list[Instruction] = field(default_factory=list)
