"""Conversions between types."""

from llvmlite import ir

from upmass.emulator.ptx.syntax import BITS
from upmass.emulator.translator.code import FLOATS, Value
from upmass.emulator.translator.floats import DOUBLE, FLOAT, ROUNDING, rounded, to_bits, to_float
from upmass.emulator.translator.integers import clamp
from upmass.emulator.translator.operations import INTEGERS, Operands, ShadowRule, operation

_TO_WHOLE = {"rni": "rint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}


@operation("cvt", f"{INTEGERS} s8 u8", f"{ROUNDING} ftz sat", ShadowRule.MOVED)
def from_integer(op: Operands) -> Value:
    b, value, target = op.b, op.data(1), op.instruction.types[0]
    bits = BITS[target]
    if target[0] == "f":
        kind = DOUBLE if bits == 16 else FLOATS[bits]
        how = "sitofp" if op.signed else "uitofp"
        number = rounded(op, lambda b, x: getattr(b, how)(x, kind), kind, value)
        # An x86 with no AVX-512 converts unsigned numbers by subtracting, which rounds 0 down to -0.0.
        return to_bits(op, number if op.signed else b.intrinsic("fabs", number), bits)
    if op.has("sat"):
        return clamp(b, b.resize(value, 128, op.signed), bits, target[0] == "s")
    return b.resize(value, bits, op.signed)


@operation("cvt", "f16 f32 f64", f"{ROUNDING} {' '.join(_TO_WHOLE)} ftz sat")
def from_float(op: Operands) -> Value:
    b, value, target = op.b, to_float(op, op.data(1)), op.instruction.types[0]
    bits = BITS[target]
    for mode, function in _TO_WHOLE.items():
        if op.has(mode):
            value = b.intrinsic(function, value)
    if target[0] != "f":
        kind, how = ir.IntType(bits), "fptosi" if target[0] == "s" else "fptoui"
        whole = b.external(f"llvm.{how}.sat.i{bits}.{value.type.intrinsic_name}", kind, value)
        # LLVM turns a NaN into 0. So does a GPU, unless either type has 64 bits.
        for_nan = 1 << bits - 1 if 64 in (bits, op.bits) else 0
        return b.select(b.fcmp_unordered("uno", value, value), kind(for_nan), whole)
    if bits == 32 and value.type == DOUBLE:
        value = rounded(op, lambda b, x: b.fptrunc(x, FLOAT), FLOAT, value)
    elif bits == 64 and value.type == FLOAT:
        value = b.fpext(value, DOUBLE)
    return to_bits(op, value, bits)
