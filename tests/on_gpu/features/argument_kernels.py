"""Kernels that take tuples, and ufuncs."""

import math

from numba import cuda, guvectorize, vectorize


@cuda.jit("void(int32[::1], UniTuple(int64, 2))")
def flat_index(out, shape):
    row, column = cuda.grid(2)
    if row < shape[0] and column < shape[1]:
        out[row * shape[1] + column] = 10 * row + column


@cuda.jit
def mixed_members(out, first, members, last):
    small, (half, z), values = members
    out[0], out[1], out[2], out[3], out[4], out[5] = first, small, half, z.imag, values[1], last


@vectorize(["int32(int32, int32)", "float32(float32, float32)"], target="cuda")
def difference(a, b):
    return a - b


@vectorize(["(complex64,)"], target="cuda")
def magnitude(z):
    return math.hypot(z.real, z.imag)


@guvectorize(["void(float32[:, :], float32[:], float32[:])"], "(m,n),(n)->(m)", target="cuda")
def transform(matrix, vector, out):
    for row in range(matrix.shape[0]):
        out[row] = 0
        for column in range(matrix.shape[1]):
            out[row] += matrix[row, column] * vector[column]


@guvectorize(["void(int32[:], int32, int32[:], int32[:])"], "(n),()->(),()", target="cuda")
def count_and_sum(values, threshold, count, total):
    count[0] = total[0] = 0
    for value in values:
        count[0] += value > threshold
        total[0] += value
