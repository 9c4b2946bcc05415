from numba import cuda

from upmass.kernels.vector import load, store


@cuda.jit
def double(x):
    start = 4 * cuda.grid(1)
    if start + 4 <= x.size:
        a, b, c, d = load(x, start, 4)
        store(x, start, (a + a, b + b, c + c, d + d))
