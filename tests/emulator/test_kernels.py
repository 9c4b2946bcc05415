"""What the emulator computes, through upmass_onboard.gpu in Python 3.6."""

import math
import struct
from functools import reduce
from operator import xor

import numpy as np
import pytest
from scipy import ndimage, special

GARBAGE = struct.unpack("i", b"\xcd" * 4)[0]


def launch(run, call, *results, **arrays):
    """Make each array, call the kernel, and give back the arrays named."""
    lines = [f"{name} = {code}" for name, code in arrays.items()]
    lines += [call, f"print(json.dumps([list(x.copy_to_host()) for x in [{', '.join(results)}]]))"]
    return run("\n".join(lines)).value


def test_aliases_closures_and_helpers_with_barriers_in_a_sibling_module(run):
    (out,) = launch(run, "gpu.kernel('aliases')[2, 64](out)", "out", out="gpu.zeros(128, 'int32')")
    assert out == [(3 * i + 7) * 10 ** (i % 64 % 3) + sum(range(64)) + 64 for i in range(128)]


def test_three_dimensional_launch_over_five_dimensional_array(run):
    call = "gpu.kernel('indices')[(2, 3, 2), (4, 5, 3)](out)"
    (out,) = launch(run, call, "out", out="gpu.zeros((6, 15, 8, 3, 1), 'int32')")
    z, y, x = np.indices((6, 15, 8))
    lane = (x % 4 + 4 * (y % 5) + 20 * (z % 3)) % 32
    expected = x % 4 + 10 * (y % 5) + 100 * (z % 3), x // 4 + 10 * (y // 5) + 100 * (z // 3), 15000 + lane
    assert out == np.stack(expected, -1).ravel().tolist()


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_bool_complex_and_small_arguments_in_each_signature(run, dtype):
    call = "for out, flag in (a, True), (b, False): gpu.kernel('scalars')[1, 1](out, flag, 1 + 2j, -6, 4.0)"
    zero = f"gpu.zeros(1, {dtype!r})"
    assert launch(run, call, "a", "b", a=zero, b=zero) == [[-4.5, 4], [0, 0]]


def test_dynamic_shared_arrays_are_one_memory_and_threads_may_return_before_a_barrier(run):
    call = "gpu.kernel('reverse')[1, 64, 0, 160](x, 40)"
    (x,) = launch(run, call, "x", x="gpu.to_device(array('f', range(41)))")
    assert x == [*range(39, -1, -1), struct.unpack("i", struct.pack("f", 1))[0]]


def test_counting_barriers_shuffles_and_votes(run):
    (out,) = launch(run, "gpu.kernel('collective')[1, 64](out)", "out", out="gpu.zeros((11, 64), 'int64')")
    for t, column in enumerate(np.reshape(out, (11, 64)).T.tolist()):
        lane, second = t % 32, t >= 32
        assert column == [
            *(22, 2, 1),
            t + 3 if lane < 29 else t,
            t - 2 if lane >= 2 else t,
            t ^ 5,
            t - lane + 9,
            31 if second else 15,
            2 if second else 1,
            255 + (t ^ 1) if lane < 8 else 0,
            lane,
        ]


def test_every_atomic(run):
    i, u, f, d = launch(
        run,
        "gpu.kernel('atomics')[3, 33](i, u, f, d)",
        *"iufd",
        i="gpu.to_device(array('i', [0] * 6 + [255, 0]), shape=(2, 4))",
        u="gpu.zeros(5, 'uint32')",
        f="gpu.zeros(3)",
        d="gpu.zeros(2, 'float64')",
    )
    assert i == [4851, -4851, 98, -98, 31, reduce(xor, range(99)), 224, 9]
    assert u == [5, 99 % 7, -99 % 7, 1, 8]
    assert (f, d) == ([49.5, 98, -99], [24.75, -98])


def test_arithmetic_has_the_types_and_the_edges_of_a_gpu(run):
    step = run("""
        whole, small, real = gpu.zeros(10, 'int64'), gpu.zeros(2, 'uint8'), gpu.zeros(4, 'float64')
        x, n = array('f', [2.5, 1e20, -3, 300]), array('i', [40, 64, 2**30, 0])
        gpu.kernel('arithmetic')[1, 1](x, n, whole, small, real)
        print(json.dumps([list(x.copy_to_host()) for x in (whole, small, real)]))
    """)
    whole, small, real = step.value
    # PTX clamps a shift's count, and saturates a float to at least 16 bits before it keeps one byte.
    assert whole == [2, 26, 4, 0x14000000, 40, 0, 40 * 2**30, 2**31 - 1, 2, 0]
    assert small == [0, 300 % 256]
    # numba's CPU target would make floor() an integer, and so divide in float64.
    assert real[:2] == [float(np.float32(2) / np.float32(300)), 3.25]
    functions = math.exp(2.5) + math.atan2(2.5, -3) + 2.5**2 + math.gamma(2.5)
    assert real[2:] == pytest.approx([functions, 2.5 + 1 + 2.5**-0.5], rel=1e-6)
    assert step.output.startswith("thread 0 2.500000\n")


def test_what_a_checked_build_writes_is_undone_wherever_it_lies(run):
    rows = [700, 1, 999, 350, 0, 2, 998, 701]
    x, out = f"gpu.to_device(array('i', {rows}))", "gpu.zeros((1000, 9), 'float64')"
    (found,) = launch(run, "gpu.kernel('accumulate')[1, 8](x, 3, out)", "out", x=x, out=out)
    expected = np.zeros((1000, 9))
    expected[rows, range(8)] = 3 * np.sign(rows)
    assert found == expected.ravel().tolist()


def test_libdevice_needs_no_list_of_functions(run):
    (x,) = launch(run, "gpu.kernel('bessel')[1, 1](x)", "x", x="gpu.to_device(array('f', [12.5]))")
    assert x == [pytest.approx(special.j0(12.5), abs=1e-6)]


def test_unwritten_memory_holds_garbage_and_may_be_copied(run):
    assert launch(run, "", "out", out="gpu.device_array(3, 'int32')") == [[GARBAGE] * 3]


def test_every_library_kernel(run, job):
    image = np.random.default_rng(1).integers(0, 256, (67, 131), np.uint8)
    image.tofile(job / "image.raw")
    results = run("""
        shape = 67, 131
        raw = open('image.raw', 'rb').read()
        pixels, x = gpu.to_device(raw), gpu.to_device(array('f', list(raw)))
        image, matrix = pixels.reshape(shape), x.reshape(shape)
        calls = {
            'add': (x, x, gpu.zeros(x.size)),
            'add2d': (matrix, matrix, gpu.zeros(shape)),
            'transpose': (matrix, gpu.zeros(shape[::-1])),
            'sum': (x, gpu.zeros(1)),
            'histogram': (pixels, gpu.zeros(256, 'uint32')),
            'sobel': (image, gpu.zeros(shape, 'uint8')),
            'blur': (image, gpu.zeros(shape, 'uint8')),
            'tonemap': (pixels, gpu.to_device(bytes(range(255, -1, -1))), gpu.zeros(x.size, 'uint8')),
        }
        for name, arguments in calls.items():
            gpu.kernel(name)(*arguments)
        print(json.dumps({name: list(arguments[-1].copy_to_host()) for name, arguments in calls.items()}))
    """).value
    wide = image.astype(int)
    edges = sum(abs(ndimage.sobel(wide, axis, mode="nearest")) for axis in (0, 1))
    blurred = ndimage.convolve(wide, np.outer([1, 4, 6, 4, 1], [1, 4, 6, 4, 1]), mode="nearest")
    expected = {
        "add": 2 * wide,
        "add2d": 2 * wide,
        "transpose": wide.T,
        "sum": wide.sum(),
        "histogram": np.bincount(image.ravel()),
        "sobel": np.minimum(edges, 255),
        "blur": (blurred + 128) // 256,
        "tonemap": 255 - wide,
    }
    for name, values in expected.items():
        assert results[name] == np.ravel(values).tolist(), name


def test_cufft_and_cublas(run):
    forward, plane, back, product = run("""
        from upmass_onboard import blas, fft
        values = array('f', [i * i % 17 for i in range(48)])
        x = gpu.to_device(values, 'complex64', (2, 3, 4))
        results = [fft.fft(x), fft.fft2(x), fft.ifft(fft.fft(x, x), x)]
        a = gpu.to_device(values, shape=(6, 8))
        results.append(blas.matmul(a, a[:3].reshape(8, 3)))
        print(json.dumps([list(result.copy_to_host()) for result in results]))
    """).value
    values = np.arange(48.0) ** 2 % 17
    x = values.view(complex).reshape(2, 3, 4)
    # The transforms by their definition, so that numpy's FFT is not checked against itself.
    three, four = (np.exp(-2j * np.pi * np.outer(range(n), range(n)) / n) for n in (3, 4))
    for result, expected in (forward, x @ four), (plane, three @ x @ four), (back, 4 * x):
        np.testing.assert_allclose(np.array(result).view(complex), expected.ravel(), atol=1e-4)
    assert product == (values.reshape(6, 8) @ values[:24].reshape(8, 3)).ravel().tolist()
