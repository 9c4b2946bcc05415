"""Integer arithmetic."""

from llvmlite import ir

from upmass.emulator.ptx.syntax import CARRY
from upmass.emulator.translator.code import BIT, IrBuilder, Value, ones
from upmass.emulator.translator.operations import INTEGERS, Operands, ShadowRule, operation


def clamp(b: IrBuilder, value: Value, bits: int, signed: bool) -> Value:
    """Narrow a signed value to the nearest integer of that many bits."""
    low, high = (-(1 << bits - 1), (1 << bits - 1) - 1) if signed else (0, (1 << bits) - 1)
    return b.resize(b.intrinsic("smax", b.intrinsic("smin", value, value.type(high)), value.type(low)), bits)


def _sum(op: Operands, x: Value, y: Value) -> Value:
    """Add or subtract, with the carry and the saturation that the instruction asks for."""
    b, name = op.b, op.instruction.name
    combine = b.sub if name.startswith("sub") else b.add
    if op.has("sat"):
        return clamp(b, combine(b.resize(x, 64, True), b.resize(y, 64, True)), 32, True)
    if not op.has("cc") and not name.endswith("c"):
        return combine(x, y)
    wide = op.bits + 1
    total = combine(b.resize(x, wide), b.resize(y, wide))
    if name.endswith("c"):
        total = combine(total, b.resize(op.code.value(CARRY, "pred"), wide))
    if op.has("cc"):
        b.store(b.trunc(b.lshr(total, total.type(op.bits)), BIT), op.code.slots(CARRY)[0])
    return b.resize(total, op.bits)


@operation("addc subc", "s32 u32 s64 u64", "cc")
@operation("add sub", INTEGERS, "sat cc", ShadowRule.UPWARDS)
def add(op: Operands) -> Value:
    return _sum(op, *op.all())


@operation("madc", "s32 u32 s64 u64", "lo hi cc")
@operation("mul mad", INTEGERS, "lo hi wide sat cc", ShadowRule.UPWARDS)
def multiply(op: Operands) -> Value:
    b, x, y = op.b, op.data(1), op.data(2)
    if op.has("hi", "wide"):
        product = b.mul(b.resize(x, 2 * op.bits, op.signed), b.resize(y, 2 * op.bits, op.signed))
        product = product if op.has("wide") else b.split(product, 2)[1]
    else:
        product = b.mul(x, y)
    return _sum(op, product, op.data(3, f"b{product.type.width}")) if op.count == 3 else product


@operation("mul24 mad24", "s32 u32", "lo hi")
def multiply_24_bits(op: Operands) -> Value:
    b = op.b
    x, y = (b.resize(b.resize(op.data(number), 24), 48, op.signed) for number in (1, 2))
    product = b.resize(b.lshr(b.mul(x, y), x.type(16 * op.has("hi"))), 32)
    return b.add(product, op.data(3)) if op.count == 3 else product


@operation("sad", INTEGERS)
def sum_of_absolute_differences(op: Operands) -> Value:
    b, (x, y, z) = op.b, op.all()
    return b.add(z, b.sub(b.intrinsic(f"{op.type[0]}max", x, y), b.intrinsic(f"{op.type[0]}min", x, y)))


@operation("div rem", INTEGERS)
def divide(op: Operands) -> Value:
    """The host would trap on a zero divisor or an overflow. A GPU gives all ones, or wraps around."""
    b, (x, y) = op.b, op.all()
    is_division = op.instruction.name == "div"
    by_zero = b.not_(b.is_set(y))
    by_minus_one = b.icmp_signed("==", y, ones(y.type)) if op.signed else BIT(0)
    safe = b.select(b.or_(by_zero, by_minus_one), y.type(1), y)
    if is_division:
        result = b.select(by_minus_one, b.neg(x), (b.sdiv if op.signed else b.udiv)(x, safe))
    else:
        result = (b.srem if op.signed else b.urem)(x, safe)
    return b.select(by_zero, ones(x.type), result)


@operation("abs", "s16 s32 s64")
def absolute(op: Operands) -> Value:
    return op.b.intrinsic("abs", op.data(1), ir.IntType(1)(0))


@operation("neg", "s16 s32 s64", rule=ShadowRule.UPWARDS)
def negate(op: Operands) -> Value:
    return op.b.neg(op.data(1))


@operation("min max", INTEGERS)
def extreme(op: Operands) -> Value:
    return op.b.intrinsic(op.type[0] + op.instruction.name, *op.all())
