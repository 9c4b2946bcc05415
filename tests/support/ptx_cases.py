"""Cases that use every PTX instruction that the emulator supports.

A case is a few lines of PTX that leave a result in %d16, %d32, %d64 or %dp. Each of a block's threads runs
it on operands of its own: %h0 to %h3 are 16-bit integers, and `generated_ptx.KINDS` has the rest.
"""

import random
from dataclasses import dataclass
from itertools import product

PREFIXES = {
    "f16": "e",
    "f16x2": "x",
    "f32": "f",
    "f64": "g",
    "pred": "p",
    "8": "h",
    "16": "h",
    "32": "r",
    "64": "l",
}
SIGNED, UNSIGNED, RAW = (tuple(f"{kind}{bits}" for bits in (16, 32, 64)) for kind in "sub")
INTEGERS, FLOATS, HALVES, MODES = (
    SIGNED + UNSIGNED,
    ("f32", "f64"),
    ("f16", "f16x2"),
    ("rn", "rz", "rm", "rp"),
)


@dataclass(frozen=True)
class Case:
    name: str
    code: str
    result: str
    """The result's type."""

    @property
    def is_approximate(self):
        return "approx" in self.name or "full" in self.name


def width(kind):
    return {"pred": "p", "f16x2": "32"}.get(kind) or str(max(16, int(kind[1:])))


def operand(kind, number):
    return f"%{PREFIXES.get(kind) or PREFIXES[kind[1:]]}{number}"


def plain(opcode, count, *more, result=None, kind=None):
    """An instruction with `count` operands of its last type, then any `more`."""
    kind = kind or opcode.rpartition(".")[2]
    operands = [f"%d{width(result or kind)}", *(operand(kind, n) for n in range(count)), *more]
    return Case(opcode, f"{opcode} {','.join(operands)};", result or kind)


def opcodes(name, *choices):
    return [".".join(filter(None, (name, *words))) for words in product(*choices)]


def integer_cases():
    for name, count in {"add": 2, "sub": 2, "min": 2, "max": 2, "sad": 3, "mul.lo": 2, "mul.hi": 2}.items():
        yield from (plain(opcode, count) for opcode in opcodes(name, INTEGERS))
    yield from (plain(opcode, 3) for opcode in [*opcodes("mad", ("lo", "hi"), INTEGERS), "mad.hi.sat.s32"])
    yield from (plain(opcode, 2) for opcode in ("add.sat.s32", "sub.sat.s32"))
    yield from (plain(f"{name}.{kind}", 1) for name in ("abs", "neg") for kind in SIGNED)
    for name, kind in product(("div", "rem"), INTEGERS):
        # PTX leaves a division by zero unspecified.
        d, x, y = f"%d{width(kind)}", operand(kind, 0), operand(kind, 1)
        yield Case(
            f"{name}.{kind}",
            f"setp.eq.{kind} %dp,{y},0; selp.{kind} {d},7,{y},%dp; {name}.{kind} {d},{x},{d};",
            kind,
        )
    for kind in ("s16", "u16", "s32", "u32"):
        wide = f"{kind[0]}{2 * int(kind[1:])}"
        yield plain(f"mul.wide.{kind}", 2, result=wide)
        yield plain(f"mad.wide.{kind}", 2, operand(wide, 2), result=wide)
    for name, count in (("mul24", 2), ("mad24", 3)):
        yield from (plain(opcode, count) for opcode in opcodes(name, ("lo", "hi"), ("s32", "u32")))
    for kind, (first, then, count) in product(
        ("s32", "u32", "s64", "u64"),
        (("add", "addc", 2), ("sub", "subc", 2), ("mad.lo", "madc.hi", 3), ("mad.hi", "madc.lo", 3)),
    ):
        chain = [
            plain(f"{first}.cc.{kind}", count),
            plain(f"{then}.cc.{kind}", count),
            plain(f"{then}.{kind}", count),
        ]
        yield Case(f"{first}.cc then {then}.{kind}", " ".join(each.code for each in chain), kind)


def bit_cases():
    for name, count in {"and": 2, "or": 2, "xor": 2, "not": 1, "mov": 1}.items():
        yield from (plain(opcode, count) for opcode in opcodes(name, (*RAW, "pred")))
    yield from (plain(opcode, 1) for opcode in opcodes("cnot", RAW) + opcodes("mov", INTEGERS + FLOATS))
    yield from (plain(opcode, 2, "%p0") for opcode in opcodes("selp", RAW + INTEGERS + FLOATS))
    yield from (plain(opcode, 1, "%n0") for opcode in opcodes("shl", RAW) + opcodes("shr", RAW + INTEGERS))
    yield from (plain(opcode, 2, "%n0") for opcode in opcodes("shf", "lr", ("clamp", "wrap"), ["b32"]))
    yield from (plain(opcode, 1, "%n0", "%n1") for opcode in opcodes("bfe", ("s32", "u32", "s64", "u64")))
    yield from (plain(opcode, 2, "%n0", "%n1") for opcode in opcodes("bfi", ("b32", "b64")))
    yield from (plain(opcode, 1) for opcode in opcodes("brev", ("b32", "b64")))
    counts = opcodes("popc", ("b32", "b64")) + opcodes("clz", ("b32", "b64"))
    counts += opcodes("bfind", ("", "shiftamt"), ("s32", "u32", "s64", "u64"))
    yield from (plain(opcode, 1, result="u32") for opcode in counts)
    yield plain("prmt.b32", 3)
    for table in (0xE8, 0x1B):
        yield Case(f"lop3 {table}", f"lop3.b32 %d32,%r0,%r1,%r2,{table};", "b32")
    yield Case("pack", "mov.b64 {%d32,_},%l0; mov.b32 {_,%d16},%d32; mov.b64 %d64,{%h0,%d16,%h1,%h2};", "b64")
    yield Case("literals", "add.s32 %d32,%r0,-017; xor.b32 %d32,%d32,0xF0U; or.b32 %d32,%d32,0b101;", "b32")
    yield Case("float literals", "fma.rn.f32 %d32,%f0,-1.5,0f3DCCCCCD;", "f32")


def float_cases():
    for name, count in {"add": 2, "sub": 2, "mul": 2, "fma": 3, "mad": 3}.items():
        variants = opcodes(name, MODES, FLOATS) + opcodes(name, ["rn"], ("ftz", "sat"), ["f32"])
        variants += opcodes(name, ["rn"], ("", "ftz", "sat"), HALVES) * (name != "mad")
        yield from (plain(opcode, count) for opcode in variants + opcodes(name, FLOATS) * (count == 2))
    for name, count in {"div": 2, "rcp": 1, "sqrt": 1}.items():
        yield from (plain(opcode, count) for opcode in [*opcodes(name, MODES, FLOATS), f"{name}.rn.ftz.f32"])
    for name, count in {"abs": 1, "neg": 1, "min": 2, "max": 2}.items():
        yield from (plain(opcode, count) for opcode in [*opcodes(name, FLOATS), f"{name}.ftz.f32"])
    yield from (plain(opcode, 1) for opcode in opcodes("neg", ("", "ftz"), HALVES))
    yield from (plain(opcode, 2) for opcode in opcodes("copysign", FLOATS))
    for name, flush in product(("rcp", "sqrt", "rsqrt", "sin", "cos", "lg2", "ex2"), ("", "ftz")):
        (opcode,) = opcodes(name, ["approx"], [flush], ["f32"])
        yield Case(opcode, f"{opcode} %d32,%m0;", "f32")
    yield from (
        Case(each, f"{each} %d32,%m0,%m1;", "f32") for each in opcodes("div", ("approx", "full"), ["f32"])
    )
    yield from (Case(each, f"{each} %d64,%w0;", "f64") for each in ("rcp.approx.ftz.f64", "rsqrt.approx.f64"))


def conversion_cases():
    whole, floats = ("s8", "u8", *INTEGERS), ("f16", *FLOATS)
    for target, source in product(whole + floats, repeat=2):
        if source in whole:
            choices = [[""]] if target in whole else [MODES]
            low, high = ([int(kind[1:]) - (kind[0] == "s"), kind[0] == "s"] for kind in (source, target))
            if target in whole and (low[0] > high[0] or low[1] > high[1]):
                choices = [["", "sat"]]
        elif target in whole or target == source:
            choices = [[f"{mode}i" for mode in MODES]]
        else:
            choices = [MODES if int(target[1:]) < int(source[1:]) else [""]]
        yield from (
            plain(opcode, 1, result=target) for opcode in opcodes("cvt", *choices, [target], [source])
        )
    for opcode in (
        "sat.f32.f32",
        "ftz.f32.f32",
        "sat.f64.f64",
        "rn.ftz.f32.f64",
        "ftz.f64.f32",
        "rn.sat.f32.s32",
        "rpi.ftz.s32.f32",
    ):
        yield plain(f"cvt.{opcode}", 1, result=opcode.split(".")[-2])


def comparison_cases():
    ordered = ("eq", "ne", "lt", "le", "gt", "ge")
    of_floats = (*ordered, *(f"{name}u" for name in ordered), "num", "nan")
    variants = opcodes("", ordered[:2], RAW) + opcodes("", ordered, INTEGERS)
    variants += opcodes("", ("lo", "ls", "hi", "hs"), UNSIGNED) + opcodes("", of_floats, (*FLOATS, "f16"))
    yield from (plain(f"setp.{each}", 2, result="pred") for each in [*variants, "lt.ftz.f32"])
    for kind in (*RAW, *INTEGERS, *FLOATS):
        yield plain(f"set.ne.u32.{kind}", 2, result="u32")
    yield from (plain(f"set.lt.{kind}.{kind}", 2) for kind in ("f32", *HALVES))
    for logic in ("and", "or", "xor"):
        code = f"setp.lt.{logic}.s32 %dp|%q,%r0,%r1,!%p0; selp.b32 %d32,1,0,%dp; @%q add.s32 %d32,%d32,2;"
        yield Case(f"setp.lt.{logic}, both results", code, "b32")
    yield Case(
        "setp.lt.f16x2", "setp.lt.f16x2 %dp|%q,%x0,%x1; selp.b32 %d32,1,0,%dp; @!%q not.b32 %d32,%d32;", "b32"
    )
    for kind, test in product(("b16", "u32", "f64"), ("s32", "f32")):
        yield plain(f"slct.{kind}.{test}", 2, operand(test, 2), kind=kind)
    tests = ("finite", "infinite", "number", "notanumber", "normal", "subnormal")
    yield from (plain(opcode, 1, result="pred") for opcode in opcodes("testp", tests, FLOATS))


def memory_cases():
    """%global, %shared and %local each point at 16 bytes of the thread's own."""
    for space in ("global", "shared", "local"):
        fill = f"st.{space}.v2.u64 [%{space}],{{%l0,%l1}};"
        for kind in ("s8", "u8", "s16", "u16", "s32", "u32", "u64"):
            yield Case(f"ld.{space}.{kind}", f"{fill} ld.{space}.{kind} %d64,[%{space}+8];", "b64")
            code = f"{fill} st.{space}.{kind} [%{space}],%l2; ld.volatile.{space}.u64 %d64,[%{space}];"
            yield Case(f"st.{space}.{kind}", code.replace("volatile.local", "local"), "b64")
        code = f"{fill} cvta.{space}.u64 %d64,%{space}; "
        code += "ld.v4.u32 {_,%d32,%t,_},[%d64]; st.v2.u32 [%d64],{%t,%d32};"
        yield Case(
            f"generic {space}", f"{code} cvta.to.{space}.u64 %d64,%d64; ld.{space}.u64 %d64,[%d64];", "b64"
        )
    yield Case(
        "ld.const",
        "and.b64 %d64,%l0,4; mov.u64 %u,table; add.s64 %d64,%d64,%u; ld.const.f32 %d32,[%d64+4];",
        "f32",
    )
    yield Case("generic const", "cvta.const.u64 %d64,table; ld.f32 %d32,[%d64];", "f32")
    yield Case(
        "ld.global.nc",
        "ld.global.nc.u64 %d64,[pointer]; ld.u16 %d16,[%d64]; ldu.global.u16 %d16,[numbers+4];",
        "b16",
    )
    atomics = opcodes("add", ("u32", "s32", "u64", "f32")) + opcodes("", ("inc", "dec"), ["u32"])
    atomics += opcodes("", ("min", "max"), ("u32", "s32", "u64", "s64"))
    atomics += opcodes("", ("and", "or", "xor", "exch", "cas"), ("b32", "b64"))
    for space, atomic in product(("global", "shared"), atomics):
        kind = atomic[-3:]
        d, (x, y, z) = f"%d{width(kind)}", (operand(kind, n) for n in range(3))
        start, read = f"st.{space}.{kind} [%{space}],{x};", f"ld.{space}.{kind} {d},[%{space}];"
        atom = f"atom.{space}.{atomic} {d},[%{space}],{y}{f',{z}' * ('cas' in atomic)};"
        yield Case(f"atom.{space}.{atomic}, the old value", f"{start} {atom}", kind)
        yield Case(f"atom.{space}.{atomic}", f"{start} {atom} membar.gl; {read}", kind)
        if "cas" not in atomic and "exch" not in atomic:
            yield Case(
                f"red.{space}.{atomic}",
                f"{start} red.{space}.{atomic} [%{space}],{y}; membar.cta; {read}",
                kind,
            )


def cooperation_cases():
    for mode, (clamp, sync) in product(
        ("idx", "up", "down", "bfly"), ((31, True), (0x181F, True), (31, False))
    ):
        opcode, clamp = f"shfl{'.sync' * sync}.{mode}.b32", clamp & ~31 if mode == "up" else clamp
        code = f"{opcode} %d32|%q,%r0,%n0,{clamp}{',-1' * sync}; @!%q not.b32 %d32,%d32;"
        yield Case(f"{opcode} {clamp:#x}", code, "b32")
    rarely = "setp.lt.u32 %q,%n2,1;"
    for mode, sync, sign in product(
        ("all.pred", "any.pred", "uni.pred", "ballot.b32"), (True, False), ("", "!")
    ):
        opcode, kind = f"vote{'.sync' * sync}.{mode}", mode.partition(".")[2]
        yield Case(f"{opcode} {sign}", f"{rarely} {opcode} %d{width(kind)},{sign}%q{',-1' * sync};", kind)
    for mode, sign in product(("popc.u32", "and.pred", "or.pred"), ("", "!")):
        kind = mode.partition(".")[2]
        yield Case(f"bar.red.{mode} {sign}", f"{rarely} bar.red.{mode} %d{width(kind)},0,{sign}%q;", kind)
    for wait in ("bar.sync 0", "barrier.sync 1", "barrier.sync.aligned 0", "bar.warp.sync -1"):
        other = f"xor.b64 %u,%shared,{16 * (5 if 'warp' in wait else 37)};"
        yield Case(
            wait, f"st.shared.u32 [%shared],%r0; {wait}; {other} ld.shared.u32 %d32,[%u]; {wait};", "b32"
        )
    yield Case("activemask", "mov.b32 %d32,0; @%p0 activemask.b32 %d32; bar.warp.sync -1;", "b32")
    names = ["tid.x", "tid.y", "ntid.x", "ctaid.z", "nctaid.x", "laneid", "dynamic_smem_size"]
    for name in names + [f"lanemask_{relation}" for relation in ("eq", "le", "lt", "ge", "gt")]:
        yield Case(f"%{name}", f"mov.u32 %d32,%{name};", "b32")
    code = (
        "and.b32 %t,%r0,7; { .param .b32 a; .param .b32 b; st.param.b32 [a],%t; call.uni (b),fibonacci,(a); "
    )
    yield Case("recursion", code + "ld.param.b32 %d32,[b]; }", "b32")


def program_cases(count=12):
    """Integer instructions in random loops and branches, which differ from thread to thread."""
    rng = random.Random(53)
    steps = [
        each
        for each in (*integer_cases(), *bit_cases())
        if width(each.result) == "32" and each.result[0] != "f"
    ]
    labels = (f"L{number}" for number in range(10**6))

    def block(depth):
        lines = []
        for _ in range(rng.randint(2, 3)):
            label, shape = next(labels), rng.randrange(3) if depth < 3 else 0
            if shape == 0:
                lines += [rng.choice(steps).code.replace("%r0", "%t"), "mad.lo.s32 %t,%t,31,%d32;"]
            elif shape == 1:
                test = f"and.b32 %d32,%t,{1 << rng.randrange(8)}; setp.eq.s32 %q,%d32,0; @%q bra {label};"
                lines += [test, *block(depth + 1), f"{label}:"]
            else:
                lines += [
                    f"and.b32 %c{depth},%t,3; {label}:",
                    *block(depth + 1),
                    f"sub.s32 %c{depth},%c{depth},1;",
                ]
                lines.append(f"setp.ge.s32 %q,%c{depth},0; @%q bra {label};")
        return lines

    for number in range(count):
        yield Case(f"program {number}", "\n".join(["mov.b32 %t,%r3;", *block(0), "mov.b32 %d32,%t;"]), "b32")


def all_cases():
    kinds = (integer_cases, bit_cases, float_cases, conversion_cases, comparison_cases, memory_cases)
    return [case for cases in (*kinds, cooperation_cases, program_cases) for case in cases()]
