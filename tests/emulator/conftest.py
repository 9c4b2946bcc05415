import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.emulator import Steps, build_job
from upmass.emulator import Emulator, WorkLimits
from upmass.kernels.library.catalog import LIBRARY

SIGNATURES = {
    "aliases": "int32[::1]",
    "indices": "int32[:, :, :, :, ::1]",
    "scalars": [
        "complex64[:], bool, complex64, int8, float32",
        "complex128[:], bool, complex128, int8, float64",
    ],
    "reverse": "float32[::1], int32",
    "collective": "int64[:, ::1]",
    "atomics": "int32[:, ::1], uint32[::1], float32[::1], float64[::1]",
    "arithmetic": "float32[::1], int32[::1], int64[::1], uint8[::1], float64[::1]",
    "tiled": "int32[::1]",
    "access": "int32[::1], int32[:, ::1], int32",
    "divergent": "int32[::1], int32",
    "hungry": "float32[::1]",
    "accumulate": "int32[::1], int32, float64[:, ::1]",
    "bessel": "float32[::1]",
}


@pytest.fixture(scope="package")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(scope="package")
def job(tmp_path_factory, cache):
    folder = shutil.copytree(Path(__file__).parent / "job", tmp_path_factory.mktemp("emulator") / "job")
    build_job(folder, cache, SIGNATURES, LIBRARY)
    return folder


@pytest.fixture(scope="package")
def window(python36, cache, request):
    """Opens an emulator of its own, and gives it with the means to run steps on it."""

    @contextmanager
    def open_window(job=None, cache=cache, **limits):
        job = job or request.getfixturevalue("job")
        with (
            tempfile.TemporaryDirectory() as folder,
            Emulator(Path(folder), cache, WorkLimits(**limits)) as emulator,
        ):
            yield emulator, Steps(python36, job, Path(folder))

    return open_window


@pytest.fixture(scope="package")
def run(window):
    """Runs one step on an emulator that the tests share, as the steps of a window do."""
    with window() as (_, steps):
        yield steps.run


@pytest.fixture(scope="package")
def place(request):
    """file:line of the line that ends with this comment."""

    def find(comment, file="kernels.py", folder=None):
        lines = ((folder or request.getfixturevalue("job")) / file).read_text().splitlines()
        (number,) = [n for n, line in enumerate(lines, 1) if line.endswith((f"# {comment}", f"// {comment}"))]
        return f"{file}:{number}"

    return find
