"""Comparisons and tests."""

import math

from llvmlite import ir

from upmass.emulator.ptx.syntax import BITS
from upmass.emulator.translator.bits import EVERY_TYPE
from upmass.emulator.translator.code import FLOATS, Value, ones
from upmass.emulator.translator.floats import to_float
from upmass.emulator.translator.operations import Operands, ShadowRule, operation

_ORDERED = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_UNSIGNED = {"lo": "<", "ls": "<=", "hi": ">", "hs": ">="}
_UNORDERED = {f"{name}u": symbol for name, symbol in _ORDERED.items()} | {"nan": "uno"}
_RELATIONS = _ORDERED | _UNSIGNED | _UNORDERED | {"num": "ord"}
_MODIFIERS = " ".join(_RELATIONS) + " and or xor ftz"
_ONE = {16: 0x3C00, 32: 0x3F800000}


def _compare(op: Operands) -> list[Value]:
    """One answer, or two for a pair of float16."""
    b, count = op.b, 1 + (op.type == "f16x2")
    name = next(modifier for modifier in op.instruction.modifiers if modifier in _RELATIONS)
    pairs = zip(b.split(op.data(1), count), b.split(op.data(2), count), strict=True)
    if op.type[0] != "f":
        return [(b.icmp_signed if op.signed else b.icmp_unsigned)(_RELATIONS[name], x, y) for x, y in pairs]
    compare = b.fcmp_unordered if name in _UNORDERED else b.fcmp_ordered
    return [compare(_RELATIONS[name], to_float(op, x), to_float(op, y)) for x, y in pairs]


def _combine(op: Operands, answer: Value) -> Value:
    for name, logic in (("and", op.b.and_), ("or", op.b.or_), ("xor", op.b.xor)):
        if op.has(name):
            return logic(answer, op.data(3, "pred"))
    return answer


@operation("setp", f"{EVERY_TYPE} f16 f16x2", _MODIFIERS)
def set_predicate(op: Operands) -> Value:
    answers = _compare(op)
    if isinstance(op.instruction.operands[0], tuple) and len(answers) == 1:
        answers.append(op.b.not_(answers[0]))
    return op.b.join([_combine(op, answer) for answer in answers])


@operation("set", f"{EVERY_TYPE} f16 f16x2", _MODIFIERS)
def set_number(op: Operands) -> Value:
    answers, target = _compare(op), op.instruction.types[0]
    kind = ir.IntType(BITS[target] // len(answers))
    true = kind(_ONE[kind.width]) if target[0] == "f" else ones(kind)
    return op.b.join([op.b.select(_combine(op, answer), true, kind(0)) for answer in answers])


@operation("slct", "s32 f32", "ftz", ShadowRule.MOVED)
def select_by_sign(op: Operands) -> Value:
    b, sign, kind = op.b, op.control(3, op.type), op.instruction.types[0]
    if op.signed:
        first = b.icmp_signed(">=", sign, sign.type(0))
    else:
        first = b.fcmp_ordered(">=", to_float(op, sign), FLOATS[32](0.0))
    return b.select(first, op.data(1, kind), op.data(2, kind))


@operation("testp", "f32 f64", "finite infinite number notanumber normal subnormal")
def test_float(op: Operands) -> Value:
    b = op.b
    size = b.intrinsic("fabs", to_float(op, op.data(1)))
    infinity, zero = size.type(math.inf), size.type(0.0)
    smallest_normal = size.type(2.0 ** (-126 if op.bits == 32 else -1022))
    finite = b.fcmp_ordered("<", size, infinity)
    subnormal = b.and_(b.fcmp_ordered("<", size, smallest_normal), b.fcmp_ordered(">", size, zero))
    return {
        "finite": finite,
        "infinite": b.fcmp_ordered("==", size, infinity),
        "number": b.fcmp_ordered("ord", size, size),
        "notanumber": b.fcmp_unordered("uno", size, size),
        "normal": b.and_(finite, b.not_(subnormal)),  # PTX counts zero as normal
        "subnormal": subnormal,
    }[op.instruction.modifiers[0]]
