"""Floating-point arithmetic. An approximate instruction gives the nearest result, which a GPU may not."""

from collections.abc import Callable

from llvmlite import ir

from upmass.emulator.translator.code import FLOATS, INT, IrBuilder, Value
from upmass.emulator.translator.operations import Emitter, Operands, ShadowRule, operation

HALF, FLOAT, DOUBLE = FLOATS.values()
ROUNDING = "rn rz rm rp"
# As llvm.set.rounding numbers them.
_MODES = {"rz": 0, "rn": 1, "rp": 2, "rm": 3}

Formula = Callable[..., Value]
"""Takes a builder and floats, and returns a float."""


def flush(b: IrBuilder, value: Value) -> Value:
    """Replace a subnormal float32 by a zero of its sign."""
    tiny = b.fcmp_ordered("<", b.intrinsic("fabs", value), FLOAT(2.0**-126))
    return b.select(tiny, b.intrinsic("copysign", FLOAT(0.0), value), value)


def to_float(op: Operands, raw: Value) -> Value:
    """Read bits as a float. A float16 becomes a float64, in which its arithmetic is exact enough."""
    b, value = op.b, op.b.bitcast(raw, FLOATS[raw.type.width])
    if value.type == HALF:
        return b.fpext(b.fpext(b.bitcast(_flush_half(op, raw), HALF), FLOAT), DOUBLE)
    return flush(b, value) if op.has("ftz") and value.type == FLOAT else value


def _flush_half(op: Operands, raw: Value) -> Value:
    if not op.has("ftz") or op.instruction.name == "cvt":
        return raw
    return op.b.select(op.b.is_set(op.b.and_(raw, raw.type(0x7C00))), raw, op.b.and_(raw, raw.type(0x8000)))


def to_bits(op: Operands, value: Value, bits: int) -> Value:
    """Finish a result: saturate it, flush it, and round it to float16, where the instruction says so."""
    b = op.b
    if op.has("sat"):
        zero, one = value.type(0.0), value.type(1.0)
        value = b.select(b.fcmp_ordered(">", value, zero), b.intrinsic("minnum", value, one), zero)
    if bits == 16:
        half = rounded(op, lambda b, x: b.fptrunc(x, HALF), HALF, _narrow_for_half(b, value))
        return _flush_half(op, b.bitcast(half, ir.IntType(16)))
    return b.bitcast(flush(b, value) if op.has("ftz") and bits == 32 else value, ir.IntType(bits))


def _narrow_for_half(b: IrBuilder, value: Value) -> Value:
    """Round a float64 to float32 by round-to-odd, which avoids double rounding on the way to float16."""
    if value.type == FLOAT:
        return value
    narrow = b.fptrunc(value, FLOAT)
    back, raw = b.fpext(narrow, DOUBLE), b.bitcast(narrow, INT)
    went_up = b.fcmp_ordered(">", b.intrinsic("fabs", back), b.intrinsic("fabs", value))
    odd = b.or_(b.sub(raw, b.resize(went_up, 32)), INT(1))
    return b.bitcast(b.select(b.fcmp_ordered("!=", back, value), odd, raw), FLOAT)


def rounded(op: Operands, formula: Formula, returns: ir.Type, *arguments: Value) -> Value:
    """Apply a formula in the instruction's rounding mode."""
    b = op.b
    mode = next((_MODES[mode] for mode in ("rz", "rm", "rp") if op.has(mode)), None)
    if mode is None:
        return formula(b, *arguments)
    # LLVM assumes rounding to nearest, so the formula goes into a function that it may not optimise.
    kind = ir.FunctionType(returns, [argument.type for argument in arguments])
    function = ir.Function(b.module, kind, b.module.get_unique_name("rounded"))
    function.attributes.add("noinline")
    function.attributes.add("optnone")
    inner = IrBuilder(function.append_basic_block())
    inner.ret(formula(inner, *function.args))
    b.external("llvm.set.rounding", ir.VoidType(), INT(mode))
    result = b.call(function, arguments)
    b.external("llvm.set.rounding", ir.VoidType(), INT(_MODES["rn"]))
    return result


def _emitter(formula: Formula) -> Emitter:
    def one_result(op: Operands, *raw: Value) -> Value:
        values = [to_float(op, each) for each in raw]
        return to_bits(op, rounded(op, formula, values[0].type, *values), raw[0].type.width)

    def emit(op: Operands) -> Value:
        if op.type != "f16x2":
            return one_result(op, *op.all())
        halves = zip(*(op.b.split(pair, 2) for pair in op.all()), strict=True)
        return op.b.join([one_result(op, *each) for each in halves])

    return emit


def _fusable(method: str) -> Emitter:
    """With no rounding mode given, the assembler may fuse a multiply and an add, and so may LLVM."""

    def emit(op: Operands) -> Value:
        flags = () if op.has(*ROUNDING.split()) else ("contract",)
        return _emitter(lambda b, x, y: getattr(b, method)(x, y, flags=flags))(op)

    return emit


def extreme(b: IrBuilder, name: str, x: Value, y: Value) -> Value:
    """Return PTX's min or max. A NaN operand is ignored, and -0 counts as less than +0."""
    raw = ir.IntType(32 if x.type == FLOAT else 64)
    of_equals = (b.or_ if name == "min" else b.and_)(b.bitcast(x, raw), b.bitcast(y, raw))
    return b.select(b.fcmp_ordered("==", x, y), b.bitcast(of_equals, x.type), b.intrinsic(f"{name}num", x, y))


def _reciprocal(b: IrBuilder, x: Value) -> Value:
    return b.fdiv(x.type(1.0), x)


def _by_name(name: str) -> Formula:
    return lambda b, *values: b.intrinsic(name, *values)


_ALL, _FULL = "f16 f16x2 f32 f64", "f32 f64"
for _name in ("add", "sub", "mul"):
    operation(_name, _ALL, f"{ROUNDING} ftz sat")(_fusable(f"f{_name}"))
for _names, _types, _modifiers, _formula in (
    ("fma", _ALL, f"{ROUNDING} ftz sat", _by_name("fma")),
    ("mad", _FULL, f"{ROUNDING} ftz sat", _by_name("fma")),
    ("neg", _ALL, "ftz", lambda b, x: b.fneg(x)),
    ("abs", _FULL, "ftz", _by_name("fabs")),
    ("min", _FULL, "ftz", lambda b, x, y: extreme(b, "min", x, y)),
    ("max", _FULL, "ftz", lambda b, x, y: extreme(b, "max", x, y)),
    ("copysign", _FULL, "", lambda b, sign, x: b.intrinsic("copysign", x, sign)),
    ("div", _FULL, f"{ROUNDING} approx full ftz", lambda b, x, y: b.fdiv(x, y)),
    ("rcp", _FULL, f"{ROUNDING} approx ftz", _reciprocal),
    ("sqrt", _FULL, f"{ROUNDING} approx ftz", _by_name("sqrt")),
    ("rsqrt", _FULL, "approx ftz", lambda b, x: _reciprocal(b, b.intrinsic("sqrt", x))),
    ("sin", "f32", "approx ftz", _by_name("sin")),
    ("cos", "f32", "approx ftz", _by_name("cos")),
    ("lg2", "f32", "approx ftz", _by_name("log2")),
    ("ex2", "f32", "approx ftz", _by_name("exp2")),
):
    operation(_names, _types, _modifiers, ShadowRule.ALL)(_emitter(_formula))
