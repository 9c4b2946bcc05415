"""Each library kernel against numpy or scipy, at sizes and addresses that leave its fast path.

    awkward_sizes.py [KERNEL...]

A program of its own, so that the same checks run on the emulator and, under compute-sanitizer, on a GPU:

    UPMASS_JOB=DIR/job PYTHONPATH=DIR/job compute-sanitizer --tool racecheck python awkward_sizes.py

DIR is what `benchmarks/gpu.py --stage DIR` wrote.
"""

import itertools
import sys

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from upmass_onboard import gpu

LENGTHS = [0, 1, 2, 3, 4, 5, 7, 15, 16, 17, 31, 33, 1023, 1024, 1025, 4099, 70_001]
SHAPES = [
    (0, 0),
    (0, 8),
    (5, 0),
    (1, 1),
    (1, 9),
    (9, 1),
    (2, 2),
    (3, 8),
    (4, 12),
    (17, 16),
    (33, 7),
    (64, 64),
]
SHAPES += [(65, 63), (68, 132), (130, 264), (67, 1031), (35, 1032)]
ODD_LAUNCHES = [(1, 1), (3, 37), (2, 1024)]
GUARD = 0xA5

random = np.random.default_rng(53)


def noise(shape, dtype, below=None):
    if np.dtype(dtype).kind == "f":
        return random.standard_normal(shape).astype(dtype)
    limits = np.iinfo(dtype)
    return random.integers(limits.min, below or limits.max + 1, shape, dtype)


def place(host, skip):
    """A copy that starts `skip` elements into its allocation and ends with it, where checkers look."""
    whole = gpu.device_array(skip + host.size, host.dtype.name)
    whole.copy_to_device(np.concatenate([np.full(skip, GUARD, host.dtype), host.ravel()]))
    return whole, whole[skip:].reshape(host.shape)


def launch(kernel, arrays, skips):
    """Returns the last array, having seen that nothing else changed."""
    placed = [place(array, skip) for array, skip in zip(arrays, skips, strict=True)]
    kernel(*[view for _, view in placed])
    after = []
    for array, skip, (whole, _) in zip(arrays, skips, placed, strict=True):
        host = whole.copy_to_host(np.empty(whole.size, array.dtype))
        assert (host[:skip] == GUARD).all()
        after.append(host[skip:].reshape(array.shape))
    for before, now in zip(arrays[:-1], after[:-1], strict=True):
        assert_array_equal(now, before)
    return after[-1]


def misalignments(count):
    """None, each array alone, and all of them."""
    alone = [tuple(1 + index if other == index else 0 for other in range(count)) for index in range(count)]
    return [(0,) * count, *alone, (3,) * count, (8,) * count]


def expect(kernel, inputs, expected, start=None):
    for skips in misalignments(len(inputs) + 1):
        out = noise(expected.shape, expected.dtype) if start is None else start
        found = launch(kernel, [*inputs, out], skips)
        assert_array_equal(found, expected, f"shape {inputs[0].shape}, starting at {skips}", strict=True)


def check_add():
    add = gpu.kernel("add")
    for dtype, length in itertools.product(["float32", "int32"], LENGTHS):
        a, b = noise(length, dtype), noise(length, dtype)
        expect(add, [a, b], a + b)
    a, b = noise(4099, "int32"), noise(4099, "int32")
    for block, spare in itertools.product([1, 33, 1024], [0, 3]):
        expect(add[-(-a.size // (4 * block)) + spare, block], [a, b], a + b)
    assert_array_equal(launch(lambda x, y: add(x, y, y), [a, b], (0, 0)), a + b)


def check_add2d():
    add2d = gpu.kernel("add2d")
    for shape in SHAPES:
        a, b = noise(shape, "float32"), noise(shape, "float32")
        expect(add2d, [a, b], a + b)
    a, b = noise((37, 51), "float32"), noise((37, 51), "float32")
    for grid, block in [((4, 3), (16, 16)), ((1, 2), (16, 16)), ((5, 7), (3, 5)), (8, 64)]:
        expect(add2d[grid, block], [a, b], a + b)


def check_transpose():
    for shape in SHAPES:
        src = noise(shape, "float32")
        expect(gpu.kernel("transpose"), [src], src.T)


def check_sum():
    start = np.array([7], "float32")
    for length in [*LENGTHS, 1_000_003]:
        # Small whole numbers add exactly in any order, so one lost element shows.
        x = random.integers(1, 9, length).astype("float32")
        expect(gpu.kernel("sum"), [x], start + x.sum(), start)
    x = random.integers(1, 9, 4099).astype("float32")
    for shape in ODD_LAUNCHES:
        expect(gpu.kernel("sum")[shape], [x], start + x.sum(), start)
    x = random.random(1_000_003, "float32")
    assert_allclose(launch(gpu.kernel("sum"), [x, start], (0, 0)), 7 + x.sum(dtype="float64"), rtol=1e-5)


def check_histogram():
    start = np.arange(256, dtype="uint32")
    flat = np.full(70_001, 255, "uint8")
    for pixels in [*(noise(length, "uint8") for length in [*LENGTHS, 300_007]), flat]:
        counts = np.bincount(pixels, minlength=256).astype("uint32")
        expect(gpu.kernel("histogram"), [pixels], start + counts, start)
    pixels = noise(4099, "uint8")
    counts = np.bincount(pixels, minlength=256).astype("uint32")
    for shape in ODD_LAUNCHES:
        expect(gpu.kernel("histogram")[shape], [pixels], start + counts, start)


def images():
    for shape in SHAPES:
        yield noise(shape, "uint8", below=64)  # edges on both sides of 255
    # These give the last band every height, walking down and walking up, and the last strip every width.
    for height in range(1, 37):
        yield noise((height, 1 + height % 19), "uint8", below=64)
    yield noise((40, 48), "uint8")
    yield noise((40, 48), "uint8", below=2) * 255  # the steepest slopes
    yield np.full((9, 16), 255, "uint8")  # the largest sums


def expect_filter(kernel, reference):
    for image in images():
        expect(kernel, [image], reference(image.astype("int32")).astype("uint8"))
    image = noise((70, 43), "uint8", below=64)
    for grid, block in [((6, 5), (1, 1)), ((2, 2), (3, 3)), ((1, 1), (32, 16))]:
        expect(kernel[grid, block], [image], reference(image.astype("int32")).astype("uint8"))


def check_sobel():
    def edges(image):
        return np.minimum(sum(abs(ndimage.sobel(image, axis, mode="nearest")) for axis in (0, 1)), 255)

    expect_filter(gpu.kernel("sobel"), edges)


def check_blur():
    weights = np.outer([1, 4, 6, 4, 1], [1, 4, 6, 4, 1])
    expect_filter(
        gpu.kernel("blur"), lambda image: (ndimage.correlate(image, weights, mode="nearest") + 128) >> 8
    )


def check_tonemap():
    tonemap = gpu.kernel("tonemap")
    cases = [(length, "uint8", 256, 256) for length in LENGTHS]
    cases += [(length, "uint16", 4500, 4096) for length in LENGTHS]
    cases += [(4099, "uint8", 256, 1), (4099, "uint8", 256, 100), (4099, "uint16", 65536, 65536)]
    for length, dtype, below, entries in cases:
        pixels, table = noise(length, dtype, below), noise(entries, "uint8")
        expect(tonemap, [pixels, table], table.take(pixels, mode="clip"))
    pixels, table = noise(4099, "uint8"), noise(256, "uint8")
    assert_array_equal(launch(lambda t, p: tonemap(p, t, p), [table, pixels], (0, 0)), table[pixels])


if __name__ == "__main__":
    checks = {name.removeprefix("check_"): f for name, f in globals().items() if name.startswith("check_")}
    for name in sys.argv[1:] or checks:
        checks[name]()
        print(f"{name} is right on {gpu.ENGINE}", flush=True)
