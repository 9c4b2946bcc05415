"""The table of instructions that only compute, and how undefined bits pass through each."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

from upmass.emulator.errors import UnsupportedFeature
from upmass.emulator.ptx.syntax import BITS, CARRY, Instruction, Register, registers
from upmass.emulator.translator.code import KernelBuilder, Value, ones

INTEGERS = "s16 s32 s64 u16 u32 u64"
RAW = "b16 b32 b64"


class ShadowRule(Enum):
    """Which bits of a result are undefined, given those of its operands."""

    ALL = auto()
    UPWARDS = auto()
    """The lowest undefined bit and all above it, which a carry can reach."""
    MOVED = auto()
    """The instruction moves bits, and moves their shadows in the same way."""
    UNLESS_MASKED = auto()
    """For `and` and `or`, where one defined operand can decide a bit alone."""
    SAME_BITS = auto()


class Operands:
    """An instruction's source operands, for the function that emits its code.

    With `shadows`, `data` gives each operand's shadow in place of its value.
    """

    def __init__(self, code: KernelBuilder, instruction: Instruction, shadows: bool = False) -> None:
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


Emitter = Callable[[Operands], Value]


@dataclass(frozen=True)
class InstructionSemantics:
    emit: Emitter
    modifiers: frozenset[str]
    rule: ShadowRule


OPERATIONS: dict[tuple[str, str], InstructionSemantics] = {}
"""By an instruction's name and its last type."""


def operation(
    names: str, types: str, modifiers: str = "", rule: ShadowRule = ShadowRule.ALL
) -> Callable[[Emitter], Emitter]:
    """Register a function as the emitter of these instructions. Any other modifier is unsupported."""

    def register(emit: Emitter) -> Emitter:
        for name in names.split():
            for kind in types.split():
                OPERATIONS[name, kind] = InstructionSemantics(emit, frozenset(modifiers.split()), rule)
        return emit

    return register


def compute(code: KernelBuilder, instruction: Instruction) -> None:
    found = OPERATIONS.get((instruction.name, instruction.types[-1] if instruction.types else ""))
    if not found or not found.modifiers.issuperset(instruction.modifiers):
        raise UnsupportedFeature(f"the instruction {instruction.opcode}")
    undefined = code.any_undefined(instruction.reads) if instruction.has("cc") else None
    value = found.emit(Operands(code, instruction))
    shadow = None
    if code.tracked.intersection(instruction.reads):
        shadow = _shadow(code, instruction, found, value)
    code.assign(instruction.operands[0], value, shadow, signed=instruction.types[0][0] == "s")
    if undefined and CARRY in code.tracked:
        code.b.store(undefined, code.slots(CARRY)[1])


def _shadow(
    code: KernelBuilder, instruction: Instruction, found: InstructionSemantics, value: Value
) -> Value:
    b, bits = code.b, value.type.width
    shadows = Operands(code, instruction, shadows=True)
    is_plain = not instruction.has("sat", "hi", "wide") and all(
        kind[0] != "f" for kind in instruction.types[:-1]
    )
    if found.rule == ShadowRule.MOVED and is_plain:
        moved = found.emit(shadows)
        return b.select(code.any_undefined(shadows.controls), ones(moved.type), moved)
    if found.rule == ShadowRule.UNLESS_MASKED:
        x, y = Operands(code, instruction).all()
        x, y = (b.not_(x), b.not_(y)) if instruction.name == "or" else (x, y)
        x_shadow, y_shadow = shadows.all()
        return b.or_(b.and_(x_shadow, b.or_(y, y_shadow)), b.and_(y_shadow, x))
    if found.rule in (ShadowRule.UPWARDS, ShadowRule.SAME_BITS) and is_plain:
        either, *others = shadows.all()
        for other in others:
            either = b.or_(either, other)
        return b.or_(either, b.neg(either)) if found.rule == ShadowRule.UPWARDS else either
    return b.resize(code.any_undefined(instruction.reads), bits, signed=True)
