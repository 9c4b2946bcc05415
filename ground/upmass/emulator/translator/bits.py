"""Instructions that move, combine and count bits."""

from llvmlite import ir

from upmass.emulator.translator.code import BIT, INT, WORD, IrBuilder, Value, ones
from upmass.emulator.translator.operations import INTEGERS, RAW, Operands, ShadowRule, operation

EVERY_TYPE = f"{INTEGERS} {RAW} f32 f64"


# The memory spaces do not overlap here, so converting to or from a generic address changes nothing.
@operation("cvta", "u64", "to global shared local const", ShadowRule.MOVED)
@operation("mov", f"{EVERY_TYPE} pred", rule=ShadowRule.MOVED)
def move(op: Operands) -> Value:
    return op.data(1)


@operation("selp", EVERY_TYPE, rule=ShadowRule.MOVED)
def select(op: Operands) -> Value:
    return op.b.select(op.control(3, "pred"), op.data(1), op.data(2))


@operation("and or", f"{RAW} pred", rule=ShadowRule.UNLESS_MASKED)
@operation("xor not", f"{RAW} pred", rule=ShadowRule.SAME_BITS)
def logic(op: Operands) -> Value:
    return {"and": op.b.and_, "or": op.b.or_, "xor": op.b.xor, "not": op.b.not_}[op.instruction.name](
        *op.all()
    )


@operation("cnot", RAW)
def is_zero(op: Operands) -> Value:
    return op.b.resize(op.b.not_(op.b.is_set(op.data(1))), op.bits)


@operation("lop3", "b32")
def logic_by_table(op: Operands) -> Value:
    b, (*inputs, table) = op.b, op.all()
    result = INT(0)
    for row in range(8):
        term = b.neg(b.and_(b.lshr(table, INT(row)), INT(1)))
        for value, bit in zip(inputs, (4, 2, 1), strict=True):
            term = b.and_(term, value if row & bit else b.not_(value))
        result = b.or_(result, term)
    return result


def _shift(b: IrBuilder, how: str, value: Value, count: Value) -> Value:
    """LLVM leaves a count past the width undefined, where PTX clamps it."""
    top = INT(value.type.width - 1)
    shifted = getattr(b, how)(value, b.resize(b.intrinsic("umin", count, top), value.type.width))
    return shifted if how == "ashr" else b.select(b.icmp_unsigned(">", count, top), value.type(0), shifted)


@operation("shl", RAW, rule=ShadowRule.MOVED)
@operation("shr", f"{INTEGERS} {RAW}", rule=ShadowRule.MOVED)
def shift(op: Operands) -> Value:
    how = "shl" if op.instruction.name == "shl" else "ashr" if op.signed else "lshr"
    return _shift(op.b, how, op.data(1), op.control(2))


@operation("shf", "b32", "l r clamp wrap", ShadowRule.MOVED)
def funnel_shift(op: Operands) -> Value:
    b, pair, count = op.b, op.b.join([op.data(1), op.data(2)]), op.control(3)
    count = b.resize(b.intrinsic("umin", count, INT(32)) if op.has("clamp") else b.and_(count, INT(31)), 64)
    return b.split(b.shl(pair, count), 2)[1] if op.has("l") else b.resize(b.lshr(pair, count), 32)


def _low_bits(b: IrBuilder, kind: ir.IntType, count: Value) -> Value:
    return b.not_(_shift(b, "shl", ones(kind), count))


def _field(op: Operands, first: int) -> list[Value]:
    """The position and the length of a bit field."""
    return [op.b.and_(op.control(number), INT(255)) for number in (first, first + 1)]


@operation("bfe", "s32 u32 s64 u64", rule=ShadowRule.MOVED)
def extract_field(op: Operands) -> Value:
    b, value, (position, length) = op.b, op.data(1), _field(op, 2)
    mask = _low_bits(b, value.type, length)
    field = b.and_(_shift(b, "ashr" if op.signed else "lshr", value, position), mask)
    if not op.signed:
        return field
    sign = b.trunc(_shift(b, "ashr", value, b.sub(b.add(position, length), INT(1))), BIT)
    return b.select(b.and_(sign, b.is_set(length)), b.or_(field, b.not_(mask)), field)


@operation("bfi", "b32 b64", rule=ShadowRule.MOVED)
def insert_field(op: Operands) -> Value:
    b, field, base, (position, length) = op.b, op.data(1), op.data(2), _field(op, 3)
    mask = _shift(b, "shl", _low_bits(b, base.type, length), position)
    return b.or_(b.and_(base, b.not_(mask)), b.and_(_shift(b, "shl", field, position), mask))


@operation("prmt", "b32", rule=ShadowRule.MOVED)
def permute_bytes(op: Operands) -> Value:
    b, pair = op.b, op.b.join([op.data(1), op.data(2)])
    chosen = []
    for selector in b.split(op.control(3), 8)[:4]:
        index = b.and_(b.resize(selector, 64), WORD(7))
        byte = b.resize(b.lshr(pair, b.mul(index, WORD(8))), 8)
        copies_sign = b.icmp_signed("<", selector, selector.type(0))
        chosen.append(b.select(copies_sign, b.ashr(byte, byte.type(7)), byte))
    return b.join(chosen)


@operation("brev", "b32 b64", rule=ShadowRule.MOVED)
def reverse(op: Operands) -> Value:
    return op.b.intrinsic("bitreverse", op.data(1))


@operation("popc", "b32 b64")
def count_ones(op: Operands) -> Value:
    return op.b.resize(op.b.intrinsic("ctpop", op.data(1)), 32)


@operation("clz", "b32 b64")
def count_leading_zeros(op: Operands) -> Value:
    return op.b.resize(op.b.intrinsic("ctlz", op.data(1), BIT(0)), 32)


@operation("bfind", "s32 u32 s64 u64", "shiftamt")
def find_highest_bit(op: Operands) -> Value:
    b, value = op.b, op.data(1)
    if op.signed:
        value = b.xor(value, b.ashr(value, value.type(op.bits - 1)))
    zeros = b.resize(b.intrinsic("ctlz", value, BIT(0)), 32)
    return b.select(
        b.is_set(value), zeros if op.has("shiftamt") else b.sub(INT(op.bits - 1), zeros), ones(INT)
    )
