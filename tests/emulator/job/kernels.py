"""Kernels as people write them. A comment at a line's end lets a test find the line."""

import math

import helpers
import numba.cuda
import numpy as np
from helpers import block_sum as total_of
from numba import cuda, cuda as gpu, float32, int32, uint32
from numba.cuda import grid, libdevice

from upmass.kernels import vector

WEIGHTS = np.array([1, 10, 100], np.int32)
barrier = cuda.syncthreads
print("a module may print")


def make_aliases(offset):
    @gpu.jit("void(int32[::1])", debug=True, opt=False)
    def aliases(out):
        thread = numba.cuda.threadIdx
        weights = cuda.const.array_like(WEIGHTS)
        scratch = gpu.local.array((2, 2), int32)
        scratch[1, 1] = helpers.triple(grid(1)) + offset
        both = total_of(thread.x) + total_of(1)
        barrier()
        out[grid(1)] = scratch[1, 1] * weights[thread.x % 3] + both

    return aliases


aliases = make_aliases(7)


@cuda.jit
def indices(out):
    x, y, z = cuda.grid(3)
    out[z, y, x, 0, 0] = cuda.threadIdx.x + 10 * cuda.threadIdx.y + 100 * cuda.threadIdx.z
    out[z, y, x, 1, 0] = cuda.blockIdx.x + 10 * cuda.blockIdx.y + 100 * cuda.blockIdx.z
    out[z, y, x, 2, 0] = cuda.gridsize(3)[1] * 1000 + cuda.laneid


@cuda.jit(fastmath=True)
def scalars(out, flag, z, small, x):
    if flag:
        out[0] = z * z + small / x


@cuda.jit
def reverse(values, count):
    tile = cuda.shared.array(0, float32)
    same = cuda.shared.array(0, int32)
    if cuda.threadIdx.x >= count:
        return
    tile[cuda.threadIdx.x] = values[cuda.threadIdx.x]  # the dynamic tile
    cuda.syncthreads()
    values[cuda.threadIdx.x] = tile[count - 1 - cuda.threadIdx.x]
    values[-1] = same[1]


@cuda.jit
def collective(out):
    t = cuda.threadIdx.x
    out[0, t] = cuda.syncthreads_count(int32(t % 3 == 0))
    out[1, t] = cuda.syncthreads_and(int32(t < 63)) + 2 * cuda.syncthreads_and(1)
    out[2, t] = cuda.syncthreads_or(int32(t == 63)) + 2 * cuda.syncthreads_or(0)
    out[3, t] = cuda.shfl_down_sync(0xFFFFFFFF, t, 3)
    out[4, t] = cuda.shfl_up_sync(0xFFFFFFFF, float32(t), 2)
    out[5, t] = cuda.shfl_xor_sync(0xFFFFFFFF, t << 40, 5) >> 40
    out[6, t] = cuda.shfl_sync(0xFFFFFFFF, t * 1.0, 9)
    out[7, t] = cuda.ballot_sync(0xFFFFFFFF, t % 32 < 4 + t // 32)
    out[8, t] = cuda.all_sync(0xFFFFFFFF, t < 40) + 2 * cuda.any_sync(0xFFFFFFFF, t == 40)
    out[9, t] = 0
    if cuda.laneid < 8:
        out[9, t] = cuda.activemask() + cuda.shfl_xor_sync(0xFF, t, 1)
    cuda.syncwarp()
    out[10, t] = cuda.popc(cuda.lanemask_lt())


@cuda.jit
def atomics(i, u, f, d):
    t, atomic = cuda.grid(1), cuda.atomic
    atomic.add(i, (0, 0), t)
    atomic.sub(i, (0, 1), t)
    atomic.max(i, (0, 2), t)
    atomic.min(i, (0, 3), -t)
    atomic.or_(i, (1, 0), 1 << t % 5)
    atomic.xor(i, (1, 1), t)
    atomic.and_(i, (1, 2), ~(1 << t % 5))
    atomic.exch(i, (1, 3), 9)
    atomic.inc(u, 1, 6)
    atomic.dec(u, 2, 6)
    atomic.add(u, 3, atomic.compare_and_swap(u, 0, 5) == 0)
    atomic.cas(u, 4, 0, 8)
    atomic.add(f, 0, 0.5)
    atomic.max(f, 1, t)
    atomic.sub(f, 2, 1)
    atomic.add(d, 0, 0.25)
    atomic.nanmin(d, 1, math.nan if t % 2 else -t)


@cuda.jit
def arithmetic(x, n, whole, small, real):
    whole[0] = cuda.popc(n[0])
    whole[1] = cuda.clz(n[0])
    whole[2] = cuda.ffs(n[0])
    whole[3] = cuda.brev(uint32(n[0]))
    whole[4] = cuda.selp(n[0] > 0, n[0], n[1])
    whole[5] = n[0] << n[1]
    whole[6] = n[0] * n[2]
    whole[7] = int32(x[1])
    whole[8] = round(x[0])
    whole[9] = n[0] // n[3]
    small[0] = x[2]
    small[1] = x[3]
    real[0] = math.floor(x[0]) / x[3]
    real[1] = cuda.fma(x[0], x[0], x[2])
    real[2] = math.exp(x[0]) + math.atan2(x[0], x[2]) + math.pow(x[0], n[3] + 2) + math.gamma(x[0])
    real[3] = max(x[0], math.sqrt(x[2])) + math.isnan(math.sqrt(x[2])) + libdevice.rsqrtf(x[0])
    print("thread", cuda.grid(1), x[0])


@cuda.jit
def tiled(out):
    tile = cuda.shared.array(4, int32)
    tile[cuda.threadIdx.x % 4] = 7
    cuda.syncthreads()
    out[0] = tile[1]


@cuda.jit
def access(a, m, how):
    i = cuda.grid(1)
    if how == 0:
        a[i] = 1  # the write
    elif how == 1:
        a[i] = a[i - 1]  # the neighbour
    elif how == 2:
        a[i] = a[-1] + a[-1 - i] + a[-i] + m[-1, -2] + m[..., -1][0]
    elif how == 3:
        a[0] = m[0, i]  # the row
    elif how == 4:
        a[0] = helpers.fetch(a, 2 * i)
    elif how == 5:
        cuda.atomic.add(m, (i, 0), 1)  # the atomic
    elif how == 6:
        a[0] = vector.load(a, 4 * i, 4)[0]  # the vector
    elif how == 7:
        a[0] = vector.load(a, 1, 4)[0]  # the odd vector
    elif how == 8:
        a[0] = a[2:5][i]  # the slice
    elif how == 9:
        a[0] = m.flat[2 * i]  # the flat index
    elif how == 10:
        assert i < 5, "too {far}"  # the assertion
    elif how == 11:
        while a[0] == 0:
            a[1] += 1
    elif how == 12:
        for _ in range(2**27):
            a[1] = a[1] * 3 + 1


@cuda.jit
def divergent(out, how):
    if cuda.threadIdx.x < 16:
        if how:
            out[0] = cuda.shfl_down_sync(0xFFFFFFFF, 1, 1)  # the half shuffle
        cuda.syncthreads()
    else:
        cuda.syncthreads()  # the other barrier


@cuda.jit
def hungry(x):
    if cuda.threadIdx.x:
        return
    kept = cuda.local.array(48, float32)
    for k in range(48):
        kept[k] = x[k]
    for turn in range(x.size):
        for k in range(48):
            kept[k] = kept[k] * x[turn] + kept[(k + 1) % 48]
    for k in range(48):
        x[k] = kept[k]


@cuda.jit
def accumulate(x, count, out):
    """Its check depends on data, so its checked build has to run in full, and must then be undone."""
    i = cuda.grid(1)
    if x[i] > 0:
        for _ in range(count):
            out[x[i], i] += 1


@cuda.jit
def bessel(x):
    x[0] = libdevice.j0f(x[0])
