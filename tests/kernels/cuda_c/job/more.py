from numba import cuda


@cuda.jit
def increment(x):
    x[cuda.grid(1)] += 1
