"""Seeded PTX kernels that run the cases of `ptx_cases`, and their inputs."""

from itertools import product

import numpy as np

from support.ptx_cases import all_cases, width

THREADS = 256
CASES_IN_A_KERNEL = 150
# Register prefixes, and their types. `m` holds moderate floats, on which approximations have stated bounds.
KINDS = {"h": "b16", "r": "b32", "l": "b64", "n": "b32", "e": "b16", "x": "b32", "f": "f32", "g": "f64"}
KINDS |= {"m": "f32", "w": "f64"}
PREAMBLE = """.version 6.3
.target sm_53
.address_size 64
.const .align 4 .f32 table[3] = {1.0, 0f40490FDB, -2.5};
.global .align 2 .u16 numbers[4] = {1, 2, 3};
.global .align 8 .u64 pointer = generic(numbers)+2;
.func (.param .b32 result) fibonacci(.param .b32 given) {
.reg .b32 %n, %x, %y; .reg .pred %small;
ld.param.b32 %n,[given]; setp.lt.s32 %small,%n,2; @%small bra done;
{ .param .b32 a; .param .b32 b; sub.s32 %x,%n,1; st.param.b32 [a],%x; call (b),fibonacci,(a);
  ld.param.b32 %x,[b]; }
{ .param .b32 a; .param .b32 b; sub.s32 %y,%n,2; st.param.b32 [a],%y; call (b),fibonacci,(a);
  ld.param.b32 %y,[b]; }
add.s32 %n,%x,%y;
done: st.param.b32 [result],%n; ret;
}
.visible .entry cases(.param .u64 inputs, .param .u64 outputs, .param .u64 scratch) {
.shared .align 4096 .b8 tile[4096]; .local .align 16 .b8 own[16];
.reg .b16 %d16; .reg .b32 %d32, %t, %c<4>; .reg .pred %dp, %q, %p<4>;
.reg .b64 %d64, %u, %in, %out, %global, %shared, %local;
mov.u32 %t,%tid.x; cvt.u64.u32 %u,%t; mov.u64 %local,own;
ld.param.u64 %in,[inputs]; mad.lo.u64 %in,%u,8,%in; ld.param.u64 %out,[outputs]; mad.lo.u64 %out,%u,8,%out;
ld.param.u64 %global,[scratch]; mad.lo.u64 %global,%u,16,%global;
mov.u64 %shared,tile; mad.lo.u64 %shared,%u,16,%shared;
"""


def kernel(cases):
    lines = [PREAMBLE]
    for row, ((prefix, kind), number) in enumerate(product(KINDS.items(), range(4))):
        lines.append(
            f".reg .{kind} %{prefix}{number}; ld.global.{kind} %{prefix}{number},[%in+{8 * THREADS * row}];"
        )
    lines += [f"setp.gt.u32 %p{number},%n{3 - number},20;" for number in range(4)]
    for row, case in enumerate(cases):
        bits, to = width(case.result), f"[%out+{8 * THREADS * row}]"
        keep = (
            f"selp.b32 %d32,1,0,%dp; st.global.b32 {to},%d32;"
            if bits == "p"
            else f"st.global.b{bits} {to},%d{bits};"
        )
        lines += [case.code, keep]
    return "\n".join([*lines, "exit;", "}"])


def inputs():
    """For each register, its bits in each thread: edge values against each other first, then random ones."""
    rng, rows = np.random.default_rng(53), []

    def mixed(edges, others, number):
        edges, index = np.array(edges, others.dtype), np.arange(THREADS)
        chosen = edges[(index // len(edges) * number + index) % len(edges)]
        values = np.where((index < 160) & ((index < 100) | (rng.random(THREADS) < 0.5)), chosen, others)
        return values.view(f"u{values.itemsize}").astype(np.uint64)

    def floats(dtype, number):
        limits = np.finfo(dtype)
        edges = [0, -0.0, 1, -1, 0.5, 2.5, -3.5, 255.5, np.inf, -np.inf, np.nan, limits.max, limits.tiny]
        edges += [limits.smallest_subnormal, -limits.tiny / 4, 1 + limits.eps]
        scales = 2.0 ** rng.integers(-12, 12 if dtype == "f2" else 66, THREADS) ** rng.integers(0, 2, THREADS)
        return mixed(edges, (rng.normal(size=THREADS) * scales).astype(dtype), number)

    for prefix, number in product(KINDS, range(4)):
        bits = int(KINDS[prefix][1:])
        if prefix in "hrl":
            edges = [0, 1, 2, 127, 128, 255, 2 ** (bits - 1) - 1, 2 ** (bits - 1), 2**bits - 2, 2**bits - 1]
            others = rng.integers(0, 2**bits, THREADS, f"u{bits // 8}") >> rng.integers(
                0, 2, THREADS, "u1"
            ) * (bits // 2)
            rows.append(mixed(edges, others.astype(f"u{bits // 8}"), number))
        elif prefix == "n":
            rows.append(
                rng.integers(0, 41, THREADS, np.uint64) + np.uint64(30) * (rng.random(THREADS) < 0.15)
            )
        elif prefix in "mw":
            rows.append(mixed([1], rng.uniform(0.01, 3.1, THREADS).astype(f"f{bits // 8}"), number)[::-1])
        elif prefix == "x":
            rows.append(floats("f2", number) | floats("f2", number + 1)[::-1] << np.uint64(16))
        else:
            rows.append(floats(f"f{bits // 8}", number))
    return np.stack(rows)


def batches():
    cases = all_cases()
    return [cases[first : first + CASES_IN_A_KERNEL] for first in range(0, len(cases), CASES_IN_A_KERNEL)]
