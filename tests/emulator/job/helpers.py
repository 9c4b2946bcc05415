"""Device functions and plain @jit helpers, for a sibling module to call."""

import numba
from numba import cuda, int32
from numba.cuda import jit, syncthreads


@numba.njit
def triple(x):
    return 3 * x


@jit(device=True)
def block_sum(value):
    partial = cuda.shared.array(64, int32)
    partial[cuda.threadIdx.x] = value
    half = 32
    while half:
        syncthreads()
        if cuda.threadIdx.x < half:
            partial[cuda.threadIdx.x] += partial[cuda.threadIdx.x + half]
        half //= 2
    syncthreads()
    return partial[0]


@jit(device=True)
def fetch(values, index):
    return values[index]  # the fetch
