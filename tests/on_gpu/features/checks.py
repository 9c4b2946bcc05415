"""`python3 checks.py [NAME...]` runs each check, says how it went, and fails if any did. Python 3.6."""

import cmath
import itertools
import math
import mmap
import os
import sys
import threading
import traceback
import tracemalloc
from array import array
from contextlib import contextmanager

from upmass_onboard import blas, fft, files, gpu

CHECKS = {}
OUTBOX = os.environ.get("OUTBOX", ".")


def check(function):
    CHECKS[function.__name__] = function
    return function


def same(device_array, expected, tolerance=0.0):
    got, expected = list(device_array.copy_to_host()), list(expected)
    assert len(got) == len(expected), (got, expected)
    assert all(abs(a - b) <= tolerance for a, b in zip(got, expected)), (got, expected)


@contextmanager
def raises(kind, words):
    try:
        yield
    except kind as error:
        assert words in str(error), error
    else:
        raise AssertionError("no " + kind.__name__)


def floats(values, shape=None):
    return gpu.to_device(array("f", values), shape=shape)


def integers(values, shape=None):
    return gpu.to_device(array("i", values), shape=shape)


def parts(numbers):
    return [part for number in numbers for part in (number.real, number.imag)]


def complexes(numbers, shape=None):
    return gpu.to_device(array("f", parts(numbers)), "complex64", shape)


@check
def several_signatures():
    x, n = floats(range(1000)), integers(range(1000))
    gpu.kernel("scale")[4, 256](x, 0.5)
    gpu.kernel("scale")[4, 256](x, 4)
    gpu.kernel("scale")[4, 256](n, -3)
    same(x, range(0, 2000, 2))
    same(n, range(0, -3000, -3))
    for value in (2.5, 7, True):
        gpu.kernel("store")[1, 1](x, value)
        assert x[0] == value
    # Only the int32 signature would refuse this, so it is the one that an int chooses.
    with raises(ValueError, "int32"):
        gpu.kernel("store")[1, 1](x, 2**40)


@check
def signatures_in_the_decorator():
    for dtype in ("int32", "float32"):
        x = gpu.zeros(3, dtype)
        gpu.kernel("declared")[1, 2](x)
        same(x, [7, 7, 0])


@check
def device_functions_and_jit_helpers():
    out = gpu.device_array(100)
    gpu.kernel("with_helpers")[2, 8](floats(range(100)), out)
    same(out, [max(i * i / 2, 3) for i in range(100)])


@check
def static_shared_memory_and_barriers():
    x = integers(range(64))
    gpu.kernel("reverse_static")[1, 64](x)
    same(x, range(63, -1, -1))


@check
def dynamic_shared_memory():
    x = integers(range(100))
    gpu.kernel("reverse_dynamic")[1, 100, 0, x.nbytes](x)
    same(x, range(99, -1, -1))


@check
def local_and_constant_arrays():
    out = gpu.zeros(3, "int32")
    gpu.kernel("local_and_constant")[1, 3](out)
    same(out, [321, 213, 132])


@check
def atomics():
    totals, total = gpu.zeros(3, "int32"), gpu.zeros(1)
    gpu.kernel("atomics")[8, 128](integers(range(1024)), totals, total)
    same(totals, [sum(range(1024)), 1023, -1023])
    same(total, [512])


@check
def warp_shuffles():
    x = integers(range(32))
    gpu.kernel("warp_sum")[1, 32](x)
    same(x, [496] * 32)


@check
def math_and_fastmath():
    x, out = floats(range(8)), gpu.device_array((8, 4))
    gpu.kernel("maths")[1, 8](x, out)
    same(out, [y for i in range(8) for y in (math.sin(i), math.exp(-i), math.sqrt(i), -min(i, 2))], 1e-6)
    gpu.kernel("fast_divide")[1, 8](x, 3.0)
    same(x, [i / 3 for i in range(8)], 1e-6)


@check
def scalars_of_every_width():
    out = gpu.zeros(11, "float64")
    gpu.kernel("scalars")[1, 1](True, -5, 1.5 - 2j, 65535, 0.1, -(2**40), 0.2 + 0.3j, 0.25, 2**63, out)
    same(out, [1, -5, 1.5, -2, 65535, 0.1, -(2**40), 0.2, 0.3, 0.25, 2**63])


@check
def bool_and_complex_arrays():
    x = complexes([1, 2j, 3 + 1j])
    gpu.kernel("masked_rotate")[1, 3](x, gpu.to_device(b"\1\0\1", "bool"), 1j)
    assert list(x) == [1j, 2j, -1 + 3j]


@check
def five_dimensions():
    shape = (2, 3, 4, 5, 6)
    out = gpu.device_array(shape, "int32")
    gpu.kernel("five_dimensions")[(2, 1, 2), (1, 3, 2)](out)
    same(out, [int("%d%d%d%d%d" % index) for index in itertools.product(*map(range, shape))])
    assert out[1][2][3][4][5] == 12345


@check
def host_buffers_in_a_launch():
    x, out = array("f", [1, 2]), bytearray(3)
    gpu.kernel("scale")[1, 2](x, 2.0)
    gpu.kernel("copy_bytes")[1, 3](b"abc", out)
    assert (list(x), out) == ([2, 4], b"abc")
    gpu.kernel("add")(x, x, x)
    assert list(x) == [4, 8]


@check
def no_arguments_and_print():
    gpu.kernel("greet")[1, 1]()
    gpu.synchronize()


@check
def library_launch_shapes():
    for size in (0, 1, 1025):
        x, out = integers(range(size)), gpu.zeros(size, "int32")
        gpu.kernel("add")(x, x, out)
        same(out, range(0, 2 * size, 2))
    x, out = floats(range(17 * 65), (17, 65)), gpu.zeros((17, 65))
    gpu.kernel("add2d")(x, x, out)
    same(out, range(0, 2 * x.size, 2))
    total = gpu.zeros(1)
    gpu.kernel("sum")(gpu.device_array(100001).fill(1), total)
    same(total, [100001])


@check
def wrong_arguments_are_named():
    x, scale = floats([1]), gpu.kernel("scale")
    with raises(TypeError, "scale takes (float32[:], float32) or (int32[:], int32), not (float32[:])"):
        scale[1, 1](x)
    with raises(TypeError, "not (float32[:,:], float)"):
        scale[1, 1](x.reshape(1, 1), 1.0)
    with raises(TypeError, "not (int32[:], float)"):
        scale[1, 1](integers([1]), 1.5)
    with raises(TypeError, "not (float64[:], float)"):
        scale[1, 1](array("d", [1]), 1.0)
    with raises(TypeError, "list"):
        scale[1, 1]([1.0], 1.0)
    with raises(ValueError, "2147483648 does not fit int32"):
        scale[1, 1](integers([1]), 2**31)
    for grid in (0, 2.5, 2**32 + 1, (1, 1, 1, 1)):
        with raises(ValueError, "a grid or a block"):
            scale[grid, 1](x, 1.0)
    with raises(TypeError, "scale needs [grid, block]"):
        scale(x, 1.0)
    with raises(LookupError, "no kernel 'absent'"):
        gpu.kernel("absent")
    same(x, [1])


@check
def views_share_memory():
    x = integers(range(12), (4, 3))
    assert (x.shape, x.ndim, x.size, x.nbytes, x.strides, len(x)) == ((4, 3), 2, 12, 48, (12, 4), 4)
    assert x.reshape(2, -1).shape == x.reshape((2, 6)).shape == (2, 6)
    assert (x[9:].shape, x[-1].shape, x[-1][-1]) == ((0, 3), (3,), 11)
    gpu.kernel("scale")[1, 32](x[1:3].reshape(-1), 10)
    x[-1].copy_to_device(x[0])
    x[0].copy_to_device(array("i", [7, 8, 9]))
    same(x, [7, 8, 9, 30, 40, 50, 60, 70, 80, 0, 1, 2])
    with raises(IndexError, "step"):
        x[::2]
    with raises(ValueError, "does not fit 12 elements"):
        x.reshape(5, -1)


@check
def fill():
    same(gpu.device_array(1001).fill(1.5), [1.5] * 1001)
    same(gpu.device_array(7, "int16").fill(-1), [-1] * 7)
    same(gpu.device_array(5, "complex64").fill(1 + 2j), [1, 2] * 5)
    same(gpu.device_array(10, "int32").fill(array("i", [1, 2, 3])), [1, 2, 3] * 3 + [1])
    same(gpu.zeros((0, 3)).fill(2.5), [])
    x = gpu.zeros(5, "uint8")
    x[1:3].fill(9)
    same(x, [0, 9, 9, 0, 0])
    with raises(ValueError, "256 does not fit uint8"):
        x.fill(256)


@check
def any_buffer_and_no_conversion():
    data = array("h", range(6)).tobytes()
    assert gpu.to_device(memoryview(data).cast("h", (2, 3))).shape == (2, 3)
    x = gpu.to_device(data, dtype="int16", shape=(3, 2))
    assert x.copy_to_host() == array("h", range(6)) and x.copy_to_host(bytearray(12)) == data
    with raises(TypeError, "between float64 and float32"):
        gpu.to_device(array("d", [1]), "float32")
    with raises(ValueError, "3 bytes do not fit"):
        gpu.to_device(b"abc", "int16")
    with raises(BufferError, "contiguous"):
        gpu.to_device(memoryview(data)[::2])
    with raises(TypeError, "read-only"):
        x.copy_to_host(data)
    with raises(TypeError, "'float16' is not one of"):
        gpu.zeros(1, "float16")


@check
def no_extra_host_copy():
    size = 1 << 23
    target = bytearray(size)
    for source in (b"\7" * size, mmap.mmap(-1, size, access=mmap.ACCESS_READ)):
        tracemalloc.start()
        gpu.to_device(source).copy_to_host(target)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < size // 8 and target == source[:], peak


@check
def memory_goes_with_the_last_view():
    size = 1 << 26
    x = gpu.zeros(size, "uint8")
    view, held = x[5:9], gpu.memory_info()[0]
    del x
    assert gpu.memory_info()[0] - held < size // 2
    same(view, [0] * 4)
    del view
    assert gpu.memory_info()[0] - held > size // 2


@check
def a_second_thread():
    x, results = floats([1, 2]), []

    def work():
        gpu.kernel("scale")[1, 2](x, 3.0)
        results.append(list(fft.fft(complexes(x.copy_to_host()))))

    for _ in range(2):
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
    assert results == [[9, -3], [27, -9]], results


@check
def events_and_the_device():
    x, start, end = gpu.zeros(1 << 20), gpu.event(), gpu.event()
    start.record()
    gpu.kernel("add")(x, x, x)
    end.record()
    ms = start.elapsed_time(end)
    assert ms is None if gpu.ENGINE == "cpu" else ms > 0
    free, total = gpu.memory_info()
    assert 0 < free < total and gpu.device()["memory_mib"] == total >> 20
    assert gpu.device()["name"] and float(gpu.device()["compute_capability"]) >= 5.3


def dft(values, sign=-1):
    n = len(values)
    return [
        sum(x * cmath.exp(sign * 2j * math.pi * k * i / n) for i, x in enumerate(values)) for k in range(n)
    ]


ROWS = [[complex(i * i % 7, row - i) for i in range(row, row + 6)] for row in range(8)]
FLAT = list(itertools.chain(*ROWS))


@check
def batched_fft():
    x = complexes(FLAT, (8, 6))
    same(fft.fft(x), parts(itertools.chain(*map(dft, ROWS))), 1e-3)
    same(fft.ifft(x[3]), parts(dft(ROWS[3], 1)), 1e-3)
    assert fft.ifft(fft.fft(x, x), x) is x
    same(x, [6 * part for part in parts(FLAT)], 1e-3)
    fft.free_plans()
    assert fft.fft(x[:0]).shape == (0, 6)
    with raises(TypeError, "complex64"):
        fft.fft(floats([1]))


@check
def batched_fft2():
    expected = []
    for image in (ROWS[:4], ROWS[4:]):
        for row in zip(*map(dft, zip(*map(dft, image)))):
            expected += row
    spectrum = fft.fft2(complexes(FLAT, (2, 4, 6)))
    same(spectrum, parts(expected), 1e-3)
    same(fft.ifft2(spectrum), [24 * part for part in parts(FLAT)], 1e-3)


@check
def matrix_product():
    a, b = floats(range(6), (2, 3)), floats(range(12), (3, 4))
    product = [20, 23, 26, 29, 56, 68, 80, 92]
    same(blas.matmul(a, b), product)
    same(blas.matmul(a, b, gpu.device_array((2, 4)).fill(math.nan)), product)
    same(blas.matmul(gpu.zeros((2, 0)), gpu.zeros((0, 1))), [0, 0])
    with raises(ValueError, "cannot be multiplied"):
        blas.matmul(b, a)
    with raises(ValueError, "overlap"):
        blas.matmul(a, gpu.zeros((3, 3)), a)


@check
def files_in_and_out():
    path = os.path.join(os.environ.get("TMPDIR", "."), "samples.raw")
    count = (1 << 20) + 5
    with open(path, "wb") as file:
        file.write(b"abc" + array("i", range(count)).tobytes())
    assert files.load(path, "int32", offset=3).copy_to_host() == array("i", range(count))
    part = files.load(path, "int32", (2, 3), offset=43)
    same(part, range(10, 16))
    with raises(EOFError, "has 4 bytes"):
        files.load(path, offset=4 * count - 1, out=part)
    # test_on_gpu.py opens these with numpy and Pillow.
    files.save_npy(OUTBOX + "/part.npy", part)
    files.save_npy(OUTBOX + "/complex.npy", complexes([1 + 2j]))
    files.save_npy(OUTBOX + "/mask.npy", gpu.to_device(b"\1\0", "bool"))
    files.save_png(OUTBOX + "/grey.png", gpu.to_device(bytes(range(6)), shape=(2, 3)))
    files.save_png(OUTBOX + "/rgb.png", bytes(range(18)), (2, 3, 3))
    with raises(ValueError, "an image takes uint8"):
        files.save_png(OUTBOX + "/wrong.png", part)


def main(names):
    failed = 0
    for name in names or CHECKS:
        try:
            CHECKS[name]()
            print("ok", name)
        except Exception:
            print("FAILED", name, traceback.format_exc())
            failed += 1
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
