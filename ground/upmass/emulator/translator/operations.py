"""The table of instructions that only compute, and how undefined bits pass through each."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

from upmass.emulator.errors import Unsupported
from upmass.emulator.ptx.syntax import BITS, CARRY, Instruction, Register, registers
from upmass.emulator.translator.code import Code, Value, ones

INTEGERS = "s16 s32 s64 u16 u32 u64"
RAW = "b16 b32 b64"


class Spread(Enum):
    """Which bits of a result are undefined, given those of its operands."""

    ALL = auto()
    UPWARDS = auto()
    """Those from the lowest undefined bit up, as a carry goes."""
    ALONG = auto()
    """The instruction moves bits, and moves their shadows in the same way."""
    UNLESS_DECIDED = auto()
    """For `and` and `or`, where one defined operand can decide a bit alone."""
    SAME_BITS = auto()


class Operands:
    """An instruction's sources, as the function that gives its meaning asks for them.

    With `shadows`, `data` gives each operand's shadow in place of its value.
    """

    def __init__(self, code: Code, instruction: Instruction, shadows: bool = False) -> None:
        self.code, self.b, self.instruction = code, code.b, instruction
        self.has = instruction.has
        self.type = instruction.types[-1]
        self.bits, self.signed = BITS[self.type], self.type[0] == "s"
        self.count = len(instruction.operands) - 1
        self.controls: list[Register] = []
        self._read = code.shadow if shadows else code.value

    def data(self, number: int, kind: str = "") -> Value:
        return self._read(self.instruction.operands[number], kind or self.type)

    def all(self) -> list[Value]:
        return [self.data(number + 1) for number in range(self.count)]

    def control(self, number: int, kind: str = "u32") -> Value:
        """An operand that says what to do with the data, such as a shift's count."""
        self.controls += registers(self.instruction.operands[number])
        return self.code.value(self.instruction.operands[number], kind)


Meaning = Callable[[Operands], Value]


@dataclass(frozen=True)
class Operation:
    meaning: Meaning
    modifiers: frozenset[str]
    spread: Spread


OPERATIONS: dict[tuple[str, str], Operation] = {}
"""By an instruction's name and its last type."""


def operation(
    names: str, types: str, modifiers: str = "", spread: Spread = Spread.ALL
) -> Callable[[Meaning], Meaning]:
    """Register a function as the meaning of these instructions. Any other modifier is unsupported."""

    def register(meaning: Meaning) -> Meaning:
        for name in names.split():
            for kind in types.split():
                OPERATIONS[name, kind] = Operation(meaning, frozenset(modifiers.split()), spread)
        return meaning

    return register


def compute(code: Code, instruction: Instruction) -> None:
    found = OPERATIONS.get((instruction.name, instruction.types[-1] if instruction.types else ""))
    if not found or not found.modifiers.issuperset(instruction.modifiers):
        raise Unsupported(f"the instruction {instruction.opcode}")
    undefined = code.any_undefined(instruction.reads) if instruction.has("cc") else None
    value = found.meaning(Operands(code, instruction))
    shadow = None
    if code.tracked.intersection(instruction.reads):
        shadow = _shadow(code, instruction, found, value)
    code.assign(instruction.operands[0], value, shadow, signed=instruction.types[0][0] == "s")
    if undefined and CARRY in code.tracked:
        code.b.store(undefined, code.slots(CARRY)[1])


def _shadow(code: Code, instruction: Instruction, found: Operation, value: Value) -> Value:
    b, bits = code.b, value.type.width
    shadows = Operands(code, instruction, shadows=True)
    is_plain = not instruction.has("sat", "hi", "wide") and all(
        kind[0] != "f" for kind in instruction.types[:-1]
    )
    if found.spread == Spread.ALONG and is_plain:
        moved = found.meaning(shadows)
        return b.select(code.any_undefined(shadows.controls), ones(moved.type), moved)
    if found.spread == Spread.UNLESS_DECIDED:
        x, y = Operands(code, instruction).all()
        x, y = (b.not_(x), b.not_(y)) if instruction.name == "or" else (x, y)
        x_shadow, y_shadow = shadows.all()
        return b.or_(b.and_(x_shadow, b.or_(y, y_shadow)), b.and_(y_shadow, x))
    if found.spread in (Spread.UPWARDS, Spread.SAME_BITS) and is_plain:
        either, *others = shadows.all()
        for other in others:
            either = b.or_(either, other)
        return b.or_(either, b.neg(either)) if found.spread == Spread.UPWARDS else either
    return b.resize(code.any_undefined(instruction.reads), bits, signed=True)
