import json
import lzma
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support.emulator import Steps, build_job
from upmass.emulator import Emulator
from upmass.kernels.library.catalog import LIBRARY

MANUAL = Path(__file__).parents[3] / "docs/reference/kernels.md"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("library")


@pytest.fixture(scope="module")
def kernels(folder):
    return build_job(folder / "job", folder / "cache", library=LIBRARY)


@pytest.fixture(scope="module")
def emulator(folder, kernels):
    with Emulator(folder / "gpu", folder / "cache"):
        yield {"UPMASS_REHEARSAL": str(folder / "gpu"), "UPMASS_JOB": str(folder / "job")}


def expect_right_at_awkward_sizes(name, environment, records):
    checks = subprocess.run(
        [sys.executable, Path(__file__).with_name("awkward_sizes.py"), name],
        env={**os.environ, **environment, "UPMASS_RECORDS": str(records)},
        capture_output=True,
        text=True,
    )
    assert checks.stdout == f"{name} is right on cpu\n", checks.stderr
    said = {key for line in records.read_text().splitlines() for key in json.loads(line)}
    assert not said & {"fault", "unsupported"}


@pytest.mark.parametrize("name", LIBRARY)
def test_kernel_matches_numpy_at_awkward_sizes(name, emulator, tmp_path):
    expect_right_at_awkward_sizes(name, emulator, tmp_path / "records")


@pytest.mark.parametrize("name", ["sobel", "blur"])
def test_a_filter_prefetches_only_from_its_image(name, kernels, emulator, tmp_path):
    # Nothing checks the address of a prefetch, so here each one becomes a load.
    (kernel,) = [each for each in kernels if each.name == name]
    ptx, count = re.subn(
        rb"prefetch\.L2 (\[.*\]);", rb"{.reg .b16 %byte;ld.volatile.u8 %byte,\1;}", kernel.ptx
    )
    assert count
    (tmp_path / "kernels").mkdir()
    (tmp_path / kernel.path).write_bytes(ptx)
    expect_right_at_awkward_sizes(name, emulator | {"UPMASS_JOB": str(tmp_path)}, tmp_path / "records")


REFUSALS = {
    "add(f(8), f(7), f(8))": "add: b has shape (7,), but needs (8,) to fit a",
    "add2d(f((2, 3)), f((2, 3)), f((3, 2)))": "out has shape (3, 2)",
    "transpose(f((2, 3)), f((2, 3)))": "out has shape (2, 3), but needs (3, 2) to fit src",
    "sum(f(8), f(0))": "total has shape (0,), but needs (1,)",
    'histogram(u(8), gpu.zeros(255, "uint32"))': "but needs (256,)",
    "sobel(u((8, 8)), u((8, 9)))": "out has shape (8, 9)",
    "blur(u((8, 8)), u((7, 8)))": "out has shape (7, 8)",
    "tonemap(u(8), u(4), u(9))": "out has shape (9,)",
    "tonemap(u(8), u(0), u(8))": "table must not be empty",
    "add[1, 2](f(9), f(9), f(9))": "covers 8 elements, and out has 9",
    "add2d[(1, 2), (1, 1)](f((3, 3)), f((3, 3)), f((3, 3)))": "covers 8 elements, and out has 9",
    "blur[(1, 1), (1, 1)](u((17, 8)), u((17, 8)))": "covers 16 x 8 elements, and image has 17 x 8",
    "transpose[(1, 1), (32, 8)](f((2, 2)), f((2, 2)))": "its block must be (64, 8)",
    "sum[(2, 2), 32](f(8), f(1))": "it takes a 1-D grid and block",
    "fft.fft(c(8), c(4))": "of shape (8,), not complex64(4,)",
    "fft.fft(whole[:8], whole[4:])": "out must be x itself, or not overlap it",
    "blas.matmul(f((2, 3)), f((4, 2)))": "b needs 3 rows",
    "blas.matmul(f((2, 3)), f(3))": "b is float32(3,)",
}


def test_shapes_that_disagree_and_grids_that_fall_short_are_named(folder, emulator, python36):
    # A launch that is right comes first, so that what it leaves in the cache cannot excuse a wrong one.
    said = (
        Steps(python36, folder / "job", folder / "gpu")
        .run(f"""
        from upmass_onboard import blas, fft
        globals().update((name, gpu.kernel(name)) for name in {list(LIBRARY)})
        f, u, c = gpu.zeros, lambda n: gpu.zeros(n, "uint8"), lambda n: gpu.zeros(n, "complex64")
        whole, said = c(12), {{}}
        add(f(8), f(8), f(8))
        add[1, 2](f(8), f(8), f(8))
        for call in {list(REFUSALS)}:
            try:
                eval(call)
            except (TypeError, ValueError) as error:
                said[call] = str(error)
        print(json.dumps(said))
    """)
        .value
    )
    for call, words in REFUSALS.items():
        assert words in said[call]


def test_kernels_suit_a_maxwell(kernels):
    for kernel in kernels:
        assert not re.search(rb"\.f64|\.local|\bcall\b", kernel.ptx), kernel.path
        assert kernel.registers <= 64, kernel.path  # two blocks of 512 threads still fit


def test_every_kernel_but_transpose_loads_vectors(kernels):
    narrow = {kernel.name for kernel in kernels if not re.search(rb"ld\.global(\.nc)?\.v[24]", kernel.ptx)}
    assert narrow == {"transpose"}


def test_the_demos_kernels_are_cheap_to_uplink(kernels):
    ptx = b"".join(kernel.ptx for kernel in kernels if kernel.name in ("add", "add2d"))
    assert len(lzma.compress(ptx)) < 1700


def test_the_manual_lists_every_kernel():
    assert re.findall(r"^\| `(\w+)\(.*\| [12]-D", MANUAL.read_text(), re.M) == list(LIBRARY)


def test_a_users_kernel_can_use_vectors_and_is_checked_in_rehearsal(tmp_path, python36):
    (example,) = re.findall(r"```python\n(from numba .*?)```", MANUAL.read_text(), re.S)
    source = example + "\n@cuda.jit\ndef careless(x):\n    store(x, 0, load(x, 0, 4))\n"
    signatures = {"scale": "float32[::1], float32", "careless": "float32[::1]"}
    compiled = build_job(tmp_path / "job", tmp_path / "cache", signatures, files={"kernels.py": source})
    (scale,) = [kernel for kernel in compiled if kernel.name == "scale"]
    assert b"ld.global.v4.f32" in scale.ptx
    assert not scale.warnings

    steps = Steps(python36, tmp_path / "job", tmp_path / "gpu")
    with Emulator(tmp_path / "gpu", tmp_path / "cache"):
        scaled = steps.run("""
            x = gpu.to_device(array("f", range(11)))
            gpu.kernel("scale")[1, 3](x, 2.0)
            gpu.kernel("scale")[1, 3](x[1:], 3.0)
            print(json.dumps(x.copy_to_host().tolist()))
        """)
        misaligned = steps.run("gpu.kernel('careless')[1, 1](gpu.zeros(8)[1:]); gpu.synchronize()")
    assert scaled.value == [6 * i for i in range(11)]
    (fault,) = misaligned.said("fault")
    for part in ("careless", "misaligned", "thread", f"kernels.py:{len(source.splitlines())}"):
        assert part in fault
