"""`python3 argument_checks.py [NAME...]` checks tuples and ufuncs, as checks.py does the rest. Python 3.6."""

import sys
from array import array

from checks import CHECKS, check, main, raises, same

from upmass_onboard import gpu

CHECKS.clear()


def floats(values, shape=None):
    return gpu.to_device(array("f", values), shape=shape)


@check
def a_tuple_of_one_type():
    out = gpu.zeros(6, "int32")
    gpu.kernel("flat_index")[1, (4, 4)](out, (2, 3))
    same(out, [0, 1, 2, 10, 11, 12])
    with raises(TypeError, "(int64, int64)"):
        gpu.kernel("flat_index")[1, 1](out, (2, 3, 4))


@check
def a_tuple_of_numbers_tuples_and_arrays():
    out = gpu.zeros(6, "float64")
    gpu.kernel("mixed_members")[1, 1](out, 1, (-2, (0.5, 3 + 4j), floats([5, 6])), 7)
    same(out, [1, -2, 0.5, 4, 6, 7])


@check
def vectorize_over_any_shape():
    difference, out = gpu.kernel("difference"), gpu.zeros((3, 100))
    difference(floats(range(0, 900, 3), (3, 100)), floats(range(300), (3, 100)), out)
    same(out, range(0, 600, 2))
    difference(out[:0], out[:0], out[:0])
    difference[3, 100](out, out, out)
    same(out, [0] * 300)


@check
def vectorize_with_numbers_and_host_arrays():
    difference, out = gpu.kernel("difference"), array("i", [0, 0])
    for number in (1, 10):
        difference(array("i", [5, 7]), number, out)
        assert list(out) == [5 - number, 7 - number], out
    halves = gpu.zeros(2)
    difference(0.5, floats([1, 2]), halves)
    same(halves, [-0.5, -1.5])


@check
def vectorize_with_an_inferred_result():
    out = gpu.zeros(2)
    gpu.kernel("magnitude")(gpu.to_device(array("f", [3, 4, 0, -2]), "complex64"), out)
    same(out, [5, 2], 1e-6)


@check
def vectorize_refuses_what_does_not_fit():
    difference, x = gpu.kernel("difference"), gpu.zeros((2, 3))
    with raises(ValueError, "b has shape (3, 2), but the other arguments call for (2, 3)"):
        difference(x, x.reshape(3, 2), x)
    with raises(TypeError, "takes (a, b, out)"):
        difference(x, x)
    with raises(TypeError, "float32"):
        difference(x, gpu.zeros((2, 3), "int32"), x)
    with raises(ValueError, "needs 6 threads"):
        difference[1, 4](x, x, x)


@check
def guvectorize_with_one_input_for_all():
    transform, matrix = gpu.kernel("transform"), floats([1, 0, 0, 0, 1, 1], (2, 3))
    out = gpu.zeros((2, 2, 2))
    transform(matrix, floats(range(12), (2, 2, 3)), out)
    same(out, [0, 3, 3, 9, 6, 15, 9, 21])
    with raises(ValueError, "vector has shape (2, 2, 4), but the other arguments call for (2, 2, 3)"):
        transform(matrix, gpu.zeros((2, 2, 4)), out)
    with raises(ValueError, "out has shape (3,)"):
        transform(matrix, gpu.zeros(3), gpu.zeros(3))


@check
def guvectorize_with_two_outputs():
    count, total = gpu.zeros(2, "int32"), gpu.zeros(2, "int32")
    gpu.kernel("count_and_sum")(gpu.to_device(array("i", range(6)), shape=(2, 3)), 1, count, total)
    same(count, [1, 3])
    same(total, [3, 12])
    gpu.kernel("count_and_sum")(array("i", [4, 5]), 4, count[:1].reshape(1, 1), total[:1])
    same(count, [1, 3])
    same(total, [9, 12])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
