"""The function being built, with access to the thread's registers and to the records of the launch."""

from typing import Any

import numpy as np
from llvmlite import ir

from upmass.core.board import BOARD
from upmass.emulator.errors import UnsupportedFeature
from upmass.emulator.layout import Frame, KernelLayout
from upmass.emulator.ptx.syntax import BITS, Address, Immediate, Name, Negated, Operand, PtxVariable, Register
from upmass.emulator.runtime import state as s

Value = Any
"""A value of LLVM's."""

BIT, BYTE, INT, WORD = (ir.IntType(bits) for bits in (1, 8, 32, 64))
FLOATS = {16: ir.HalfType(), 32: ir.FloatType(), 64: ir.DoubleType()}
# The special registers that never change. Every block runs on the first multiprocessor.
_FIXED = {
    "WARP_SZ": s.WARP,
    "%smid": 0,
    "%nsmid": BOARD.multiprocessors,
    "%nwarpid": BOARD.resident_threads // s.WARP,
}


def ones(kind: Any) -> Value:
    return kind((1 << kind.width) - 1)


def _offset(record: np.dtype[Any], name: str) -> int:
    assert record.fields
    return int(record.fields[name][1])


class IrBuilder(ir.IRBuilder):  # type: ignore[misc]
    """LLVM's builder, with what every part of the translator needs. Host addresses are plain integers."""

    def pointer(self, address: Value, kind: Any, offset: int = 0) -> Value:
        return self.inttoptr(self.add(address, WORD(offset)) if offset else address, kind.as_pointer())

    def read(self, address: Value, kind: Any = WORD, offset: int = 0) -> Value:
        return self.load(self.pointer(address, kind, offset), align=1)

    def write(self, value: Value, address: Value, offset: int = 0) -> None:
        self.store(value, self.pointer(address, value.type, offset), align=1)

    def get(self, address: Value, record: np.dtype[Any], name: str) -> Value:
        return self.read(address, WORD, _offset(record, name))

    def put(self, address: Value, record: np.dtype[Any], name: str, value: Value | int) -> None:
        self.write(
            WORD(value) if isinstance(value, int) else self.resize(value, 64), address, _offset(record, name)
        )

    def resize(self, value: Value, bits: int, signed: bool = False) -> Value:
        if bits < value.type.width:
            return self.trunc(value, ir.IntType(bits))
        return (self.sext if signed else self.zext)(value, ir.IntType(bits))

    def is_set(self, value: Value) -> Value:
        return self.icmp_unsigned("!=", value, value.type(0))

    def split(self, value: Value, count: int) -> list[Value]:
        """Equal parts of a value, the lowest first."""
        bits = value.type.width // count
        return [
            self.resize(self.lshr(value, value.type(bits * n)) if n else value, bits) for n in range(count)
        ]

    def join(self, items: list[Value]) -> Value:
        bits = items[0].type.width
        whole = self.resize(items[0], bits * len(items))
        for n, item in enumerate(items[1:], 1):
            whole = self.or_(whole, self.shl(self.resize(item, whole.type.width), whole.type(bits * n)))
        return whole

    def external(self, name: str, returns: Any, *arguments: Value) -> Value:
        """Call a function of the runtime, of the C library, or of LLVM."""
        kind = ir.FunctionType(returns, [argument.type for argument in arguments])
        return self.call(self.module.globals.get(name) or ir.Function(self.module, kind, name), arguments)

    def intrinsic(self, name: str, *arguments: Value) -> Value:
        """Call one of LLVM's functions whose result has its first argument's type."""
        kind = arguments[0].type
        return self.external(f"llvm.{name}.{kind.intrinsic_name}", kind, *arguments)


class KernelBuilder:
    """The state of one kernel's translation.

    Attributes:
        tracked: The registers that have a shadow.
        frame: The frame of the function being translated.
        tracks_unwritten: Whether memory's shadow is read and written at all.
        tracks_branches: Whether a thread can be under a branch that depended on an undefined value.
    """

    def __init__(self, layout: KernelLayout, tracks_unwritten: bool) -> None:
        self.layout = layout
        self.tracks_unwritten = tracks_unwritten
        self.tracks_branches = False
        self.access_numbers = {access: number for number, access in enumerate(layout.accesses)}
        self.tracked: set[Register] = set()
        self.frame = Frame()
        self.module = ir.Module()
        self.function = ir.Function(self.module, ir.FunctionType(WORD, [WORD] * 4), "run_thread")
        self.launch, self.thread = self.function.args[:2]
        self.prologue = IrBuilder(self.function.append_basic_block())
        self.b = IrBuilder(self.function.append_basic_block())
        self._slots: dict[object, Value] = {}
        self.regions = self.prologue.get(self.launch, s.LAUNCH, "regions")
        self.parameters = self.prologue.get(self.launch, s.LAUNCH, "parameters")
        self.detects_races = self.prologue.is_set(self.prologue.get(self.launch, s.LAUNCH, "detects_races"))
        # A mask for each region's size. While races are detected it is zero, so every access fails the inline
        # bounds check and takes the slow path.
        self.unwatched = self.prologue.sext(self.prologue.not_(self.detects_races), WORD)

    def slot(self, key: object, kind: Any) -> Value:
        """A variable of the function, which starts at zero."""
        if key not in self._slots:
            self._slots[key] = self.prologue.alloca(kind)
            self.prologue.store(kind(0), self._slots[key])
        return self._slots[key]

    def slots(self, register: Register) -> list[Value]:
        """The register's value, and its shadow if it has one."""
        keys = [register, (register, "shadow")] if register in self.tracked else [register]
        return [self.slot(key, ir.IntType(BITS[register.type])) for key in keys]

    def of_launch(self, name: str) -> Value:
        return self.b.get(self.launch, s.LAUNCH, name)

    def of_thread(self, name: str) -> Value:
        return self.b.get(self.thread, s.THREAD, name)

    def set_thread(self, **fields: Value | int) -> None:
        for name, value in fields.items():
            self.b.put(self.thread, s.THREAD, name, value)

    def stopping(self) -> Value:
        """Whether the launch is to end. Another thread may say so, so this must be read every time."""
        flag = self.b.pointer(self.launch, WORD, _offset(s.LAUNCH, "stop"))
        return self.b.is_set(self.b.load_atomic(flag, "monotonic", 8))

    def report(self, event: int, site: int, first: Value | None = None) -> Value:
        handler = self.b.inttoptr(self.of_launch("on_event"), ir.FunctionType(WORD, [WORD] * 4).as_pointer())
        return self.b.call(handler, [WORD(event), WORD(site), first or WORD(0), WORD(0)])

    def in_frame(self, offset: int, plane: str = "local") -> Value:
        """The host's address of a byte of the present frame, or with "local_shadow" of its shadow."""
        return self.b.add(self.b.add(self.of_thread(plane), self.of_thread("frame")), WORD(offset))

    def value(self, operand: Operand, kind: str) -> Value:
        b, bits = self.b, BITS[kind]
        match operand:
            case Register():
                return b.resize(b.load(self.slots(operand)[0]), bits)
            case Negated(predicate):
                return b.not_(self.value(predicate, kind))
            case Immediate():
                return ir.IntType(bits)(
                    operand.bits_as(kind) % 2**bits if bits > 1 else int(operand.bits != 0)
                )
            case Address(Register() as base, offset):
                moved = b.add(self.value(base, base.type), ir.IntType(BITS[base.type])(offset))
                return b.resize(moved, bits)
            case Address(base, offset):
                return b.resize(b.add(self.value(base, "u64"), WORD(offset)), bits)
            case PtxVariable():
                return b.resize(self._address(operand), bits)
            case Name(text):
                return b.resize(self._special(text), bits)
            case tuple() if len(operand) in (2, 4) and bits >= 8 * len(operand):
                return b.join([self.value(item, f"b{bits // len(operand)}") for item in operand])
        raise UnsupportedFeature("an operand of that form")

    def shadow(self, operand: Operand, kind: str) -> Value:
        bits = BITS[kind]
        match operand:
            case Register() if operand in self.tracked:
                return self.b.resize(self.b.load(self.slots(operand)[1]), bits)
            case Negated(inner) | Address(inner):
                return self.shadow(inner, kind)
            case tuple():
                return self.b.join([self.shadow(item, f"b{bits // len(operand)}") for item in operand])
        return ir.IntType(bits)(0)

    def any_undefined(self, registers: list[Register]) -> Value:
        found = BIT(0)
        for register in filter(self.tracked.__contains__, registers):
            found = self.b.or_(found, self.b.is_set(self.b.load(self.slots(register)[1])))
        return found

    def assign(self, target: Operand, value: Value, shadow: Value | None, signed: bool = False) -> None:
        """Set a register, or those of a vector to the value's parts. No shadow means that it is defined."""
        shadow = shadow or value.type(0)
        if isinstance(target, tuple):
            values, shadows = self.b.split(value, len(target)), self.b.split(shadow, len(target))
            for item, part, part_shadow in zip(target, values, shadows, strict=True):
                self.assign(item, part, part_shadow, signed)
        elif isinstance(target, Register):
            for slot, content in zip(self.slots(target), (value, shadow), strict=False):
                self.b.store(self.b.resize(content, BITS[target.type], signed), slot)
        elif target != Name("_"):
            raise UnsupportedFeature("a result that is not a register")

    def _address(self, variable: PtxVariable) -> Value:
        b, layout = self.b, self.layout
        if variable in layout.shared:
            return WORD(s.region_start(layout.shared[variable]))
        if variable in layout.parameters:
            return WORD(s.region_start(s.PARAMETER_REGION) + layout.parameters[variable])
        if variable in self.frame.offsets:
            start = s.region_start(s.LOCAL_REGION) + self.frame.offsets[variable]
            return b.add(self.of_thread("frame"), WORD(start))
        return b.read(self.of_launch("variables"), WORD, 8 * layout.variables.index(variable))

    def _special(self, name: str) -> Value:
        b, field = self.b, name[1:].replace(".", "_")
        if name in _FIXED:
            return WORD(_FIXED[name])
        if field.startswith("tid_"):
            return self.of_thread(field)
        if field.startswith(("ntid_", "ctaid_", "nctaid_", "dynamic_smem_size")):
            return self.of_launch(field)
        if name == "%warpid":
            return b.lshr(self.of_thread("number"), WORD(5))
        lane = b.and_(self.of_thread("number"), WORD(s.WARP - 1))
        if name == "%laneid":
            return lane
        if name == "%lanemask_eq":
            return b.shl(WORD(1), lane)
        if name in ("%lanemask_lt", "%lanemask_le", "%lanemask_ge", "%lanemask_gt"):
            above = b.shl(WORD(-2 if name.endswith(("le", "gt")) else -1), lane)
            return above if name[-2] == "g" else b.not_(above)
        raise UnsupportedFeature(name if name.startswith("%") else f"the address of the function {name}")
