"""The intrinsics on numba's CPU target. The library's tests cover their use in kernels."""

import numpy as np
import pytest
from numba import njit
from numba.core.errors import TypingError
from numpy.testing import assert_array_equal

from upmass.kernels.vector import first_aligned, is_aligned, load, load_words, read_only, store, store_words


def aligned(values, dtype):
    data = np.asarray(values).astype(dtype)
    room = np.zeros(data.nbytes + 16, "uint8")
    view = room[-room.ctypes.data % 16 :][: data.nbytes].view(dtype)
    view[:] = data
    return view


@njit
def load_four(array, start):
    return load(array, start, 4)


@njit
def store_four(array, start):
    store(array, start, (1, 2.0, 3, 4))


@pytest.mark.parametrize(
    ("dtype", "count"),
    [("uint8", 16), ("int8", 2), ("int16", 8), ("int32", 1), ("float32", 4), ("float64", 2)],
)
def test_a_copy_moves_those_elements_and_no_others(dtype, count):
    @njit
    def copy(source, target):
        values = load(read_only(source), count, count)
        store(target, 2 * count, values)
        return values

    source, target = aligned(np.arange(64) - 40, dtype), aligned(np.zeros(64), dtype)
    expected = np.zeros_like(target)
    expected[2 * count : 3 * count] = source[count : 2 * count]
    assert list(copy(source, target)) == source[count : 2 * count].tolist()
    assert_array_equal(target, expected)


def test_words_hold_the_first_element_lowest():
    @njit
    def swap(pixels):
        left, right = load_words(pixels, 8, 2)
        store_words(pixels, 8, (right, left))
        return left

    pixels = aligned(range(16), "uint8")
    assert swap(pixels) == 0x0B0A0908
    assert pixels.tolist() == [*range(8), 12, 13, 14, 15, 8, 9, 10, 11]


def test_start_counts_across_rows_and_values_are_cast():
    matrix = aligned(np.zeros(12), "float32").reshape(4, 3)
    store_four(matrix, 4)
    assert matrix.tolist() == [[0, 0, 0], [0, 1, 2], [3, 4, 0], [0, 0, 0]]


def test_alignment_follows_the_address():
    ask = njit(lambda array: (first_aligned(array), is_aligned(array, 0, 4), is_aligned(array, 1, 2)))
    x = aligned(range(12), "float32")
    assert [ask(x[skip:]) for skip in range(4)] == [
        (0, True, False),
        (3, False, True),
        (2, False, False),
        (1, False, True),
    ]
    assert ask(x[1:3])[0] == 2


@pytest.mark.parametrize("access", [load_four, store_four])
@pytest.mark.parametrize(("start", "fault"), [(8, "out of bounds"), (-4, "out of bounds"), (2, "misaligned")])
def test_an_access_that_a_gpu_would_get_wrong_raises(access, start, fault):
    x = aligned(range(11), "float32")
    with pytest.raises(IndexError, match=fault):
        access(x, start)
    assert x.tolist() == list(range(11))


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda x: load(x, 0, 3), "3 x float32 is 12"),
        (lambda x: load(x, 0, x.size), "must be a constant"),
        (lambda x: load(x[::2], 0, 4), "contiguous array"),
        (lambda x: load(x, (0, 0), 4), "one integer"),
        (lambda x: store(x, 0, 1.0), "tuple of numbers"),
        (lambda x: store(read_only(x), 0, (1.0,)), "read-only"),
    ],
)
def test_misuse_is_refused_with_its_cause(misuse, message):
    with pytest.raises(TypingError, match=message):
        njit(misuse)(aligned(range(8), "float32"))
