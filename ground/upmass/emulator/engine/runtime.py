"""LLVM IR for what a GPU supplies: special registers, barriers, warp operations and libdevice."""

import re

from upmass.emulator.engine import state as s
from upmass.emulator.engine.threads import field, word
from upmass.emulator.errors import Unsupported

LIBM = (
    "acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp2 expm1 fabs fdim "
    "floor fma fmax fmin fmod frexp hypot ilogb ldexp lgamma llround log log10 log1p log2 logb modf "
    "nearbyint nextafter pow remainder remquo rint round scalbn sin sinh sqrt tan tanh tgamma trunc"
)


def _read(pointer: str) -> str:
    return f"%word = load i64, ptr {pointer}; %r = trunc i64 %word to i32"


def _wait(status: int, mode: str = "0", mask: str = "0", value: str = "0", more: str = "0, i32 0") -> str:
    """Sets %r to the scheduler's answer, and %result and %flag to its parts."""
    return (
        f"%status = add i32 {status}, {mode}; "
        f"%r = call {{i32, i1}} @wait(i32 %status, i32 {mask}, i32 {value}, i32 {more}); "
        "%result = extractvalue {i32, i1} %r, 0; %flag = extractvalue {i32, i1} %r, 1"
    )


def _count_trailing(kind: str) -> str:
    return (
        f"%n = call {kind} @llvm.cttz.{kind}({kind} %a, i1 false); %m = add {kind} %n, 1; "
        f"%none = icmp eq {kind} %a, 0; %w = select i1 %none, {kind} 0, {kind} %m; "
        + ("%r = trunc i64 %w to i32" if kind == "i64" else "%r = add i32 %w, 0")
    )


# The arguments are %a, %b and so on. The value of the last instruction is returned.
BODIES = {
    "stop": f"%r = load volatile i64, ptr {word(s.STOP)}",
    "vprintf": f"%f = load ptr, ptr {word(s.PRINT)}; %r = call i32 %f(ptr %a, ptr %b)",
    "nvvm.dynamic_smem_size": _read(word(s.DYNAMIC_SHARED_BYTES)),
    "nvvm.read.ptx.sreg.warpsize": f"%r = add i32 {s.WARP}, 0",
    "nvvm.read.ptx.sreg.laneid": f"{_read(word(s.THREAD))}; %lane = and i32 %r, 31",
    "nvvm.lanemask_lt": f"{_read(word(s.THREAD))}; %l = and i32 %r, 31; "
    "%m = shl i32 1, %l; %n = sub i32 %m, 1",
    "nvvm.membar.cta": "",
    "nvvm.membar.gl": "",
    "nvvm.membar.sys": "",
    "nvvm.barrier0": _wait(s.BARRIER),
    "nvvm.barrier0.popc": _wait(s.BARRIER, value="%a") + "; %count = add i32 %result, 0",
    "nvvm.barrier0.and": _wait(s.BARRIER, value="%a") + "; %all = zext i1 %flag to i32",
    "nvvm.barrier0.or": _wait(s.BARRIER, value="%a")
    + "; %y = icmp ne i32 %result, 0; %any = zext i1 %y to i32",
    "nvvm.bar.warp.sync": _wait(s.SYNC_WARP, mask="%a"),
    "nvvm.activemask": _wait(s.ACTIVE_MASK) + "; %lanes = add i32 %result, 0",
    "nvvm.shfl.sync.i32": _wait(s.SHUFFLE, "%b", "%a", "%c", "%d, i32 %e") + "; %x = freeze {i32, i1} %r",
    "nvvm.vote.sync": "%v = zext i1 %c to i32; "
    + _wait(s.VOTE, "%b", "%a", "%v")
    + "; %x = freeze {i32, i1} %r",
    "nvvm.atomic.load.add.f32.p0f32": "%r = atomicrmw fadd ptr %a, float %b monotonic",
    "nvvm.atomic.load.inc.32.p0i32": "%r = atomicrmw uinc_wrap ptr %a, i32 %b monotonic",
    "nvvm.atomic.load.dec.32.p0i32": "%r = atomicrmw udec_wrap ptr %a, i32 %b monotonic",
    "__nv_brev": "%r = call i32 @llvm.bitreverse.i32(i32 %a)",
    "__nv_brevll": "%r = call i64 @llvm.bitreverse.i64(i64 %a)",
    "__nv_ffs": _count_trailing("i32"),
    "__nv_ffsll": _count_trailing("i64"),
    "__nv_popc": "%r = call i32 @llvm.ctpop.i32(i32 %a)",
    "__nv_clz": "%r = call i32 @llvm.ctlz.i32(i32 %a, i1 false)",
    "__nv_abs": "%r = call i32 @llvm.abs.i32(i32 %a, i1 false)",
    "__nv_min": "%r = call i32 @llvm.smin.i32(i32 %a, i32 %b)",
    "__nv_max": "%r = call i32 @llvm.smax.i32(i32 %a, i32 %b)",
    "__nv_float_as_int": "%r = bitcast float %a to i32",
    "__nv_int_as_float": "%r = bitcast i32 %a to float",
    "__nv_fast_fdividef": "%r = fdiv float %a, %b",
    "__nv_saturatef": "%x = call float @llvm.maxnum.f32(float %a, float 0.0); "
    "%r = call float @llvm.minnum.f32(float %x, float 1.0)",
    "__nv_llrint": "%x = call double @llvm.rint.f64(double %a); "
    "%n = call i64 @llvm.fptosi.sat.i64.f64(double %x); "
    f"%nan = fcmp uno double %a, 0.0; %r = select i1 %nan, i64 {-(2**63)}, i64 %n",
}
for offset, axis in enumerate("xyz"):
    BODIES[f"nvvm.read.ptx.sreg.tid.{axis}"] = f"{field(s.INDEX + offset)}; {_read('%field')}"
    for register, first in (("ctaid", s.BLOCK), ("ntid", s.BLOCK_DIM), ("nctaid", s.GRID_DIM)):
        BODIES[f"nvvm.read.ptx.sreg.{register}.{axis}"] = _read(word(first + offset))
for kind, short, f, d in (("float", "f32", "f", "f"), ("double", "f64", "", "d")):
    magnitude = f"%m = call {kind} @llvm.fabs.{short}({kind} %a)"
    as_integer = "%r = zext i1 %y to i32"
    BODIES |= {
        f"__nv_isnan{d}": f"%y = fcmp uno {kind} %a, 0.0; {as_integer}",
        f"__nv_isinf{d}": f"{magnitude}; %y = fcmp oeq {kind} %m, 0x7FF0000000000000; {as_integer}",
        "__nv_finitef"
        if f
        else "__nv_isfinited": f"{magnitude}; %y = fcmp olt {kind} %m, 0x7FF0000000000000; {as_integer}",
        f"__nv_rsqrt{f}": f"%x = call {kind} @llvm.sqrt.{short}({kind} %a); %r = fdiv {kind} 1.0, %x",
        f"__nv_powi{f}": f"%x = sitofp i32 %b to {kind}; "
        f"%r = call {kind} @llvm.pow.{short}({kind} %a, {kind} %x)",
    }


def _conversion(operation: str, source: str, target: str) -> str:
    """PTX saturates to 16 bits or more, and an 8-bit result is the low byte of that."""
    bits = max(int(target[1:]), 16)
    short = "f32" if source == "float" else "f64"
    for_nan = -(2 ** (bits - 1)) if source == "double" or bits == 64 else 0
    return (
        f"%n = call i{bits} @llvm.{operation}.sat.i{bits}.{short}({source} %a); "
        f"%nan = fcmp uno {source} %a, 0.0; %r = select i1 %nan, i{bits} {for_nan}, i{bits} %n"
        + (f"; %low = trunc i{bits} %r to {target}" if target != f"i{bits}" else "")
    )


def _shift(operation: str, kind: str) -> str:
    top = int(kind[1:]) - 1
    return (
        f"%n = call {kind} @llvm.umin.{kind}({kind} %b, {kind} {top}); %x = {operation} {kind} %a, %n; "
        f"%over = icmp ugt {kind} %b, {top}; "
        f"%r = select i1 %over, {kind} {'%x' if operation == 'ashr' else 0}, {kind} %x"
    )


def define(name: str, function_type: str) -> list[str]:
    """The IR for a function that the kernel calls and does not define."""
    returns, arguments = function_type.removesuffix(")").split(" (")
    parameters = ", ".join(
        f"{kind} %{letter}" for kind, letter in zip(arguments.split(", "), "abcde", strict=False) if kind
    )
    plain = name.removeprefix("__nv_").removeprefix("fast_")
    lines = []
    if name in BODIES:
        body = BODIES[name]
    elif name.startswith("gpu."):
        parts = name.split(".")[1:]
        body = _conversion(*parts) if len(parts) == 3 else _shift(*parts)
    elif name.startswith("__nv_") and {plain, plain.removesuffix("f")} & set(LIBM.split()):
        lines.append(f"declare {returns} @{plain}({arguments})")
        body = f"%r = call {returns} @{plain}({parameters})"
    else:
        raise Unsupported(f"libdevice.{plain}" if name.startswith("__nv_") else f"the function {name}")
    result = "" if returns == "void" else re.findall(r"(%\w+) = ", body)[-1]
    instructions = body.replace("; ", "\n")
    return [
        *lines,
        f'define {returns} @"{name}"({parameters}) {{\n{instructions}\nret {returns} {result}\n}}',
    ]


def waits(name: str) -> bool:
    return "@wait(" in BODIES.get(name, "")
