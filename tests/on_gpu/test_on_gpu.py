"""Runs the checks in features/ and the demo's kernel step in Python 3.6.

They run on this machine's GPU where it has one, and on the emulator where it has not.
"""

import functools
import json
import re
import shutil
import subprocess
from contextlib import ExitStack
from ctypes.util import find_library
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import upmass_onboard
from upmass.emulator import Emulator
from upmass.job import bundled_job, load_job
from upmass.kernels import compile_kernels

HERE = Path(__file__).parent
CHECKS = [
    (file.name, name)
    for file in sorted(HERE.glob("features/*checks.py"))
    for name in re.findall(r"^@check\ndef (\w+)", file.read_text(), re.M)
]
HAS_GPU = bool(find_library("cuda"))


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    return shutil.copytree(HERE / "features", tmp_path_factory.mktemp("on_gpu") / "job")


@pytest.fixture(scope="module")
def run(job, python36, tmp_path_factory):
    cache = job.parent / "cache"
    (job / "kernels").mkdir()
    for kernel in compile_kernels(load_job(job), cache):
        assert kernel.warnings == []
        (job / kernel.path).write_bytes(kernel.ptx)
    records = job / "records"
    environment = {
        "PYTHONPATH": f"{Path(upmass_onboard.__file__).parents[1]}:{job}",
        "UPMASS_RECORDS": records,
    }

    def run(*arguments):
        records.write_text("")
        process = subprocess.run(
            [python36, "-B", *arguments],
            cwd=job,
            env=environment,
            capture_output=True,
            text=True,
            timeout=300,
        )
        return process, list(map(json.loads, records.read_text().splitlines()))

    with ExitStack() as stack:
        if not HAS_GPU:
            environment["UPMASS_REHEARSAL"] = tmp_path_factory.mktemp("s")
            stack.enter_context(Emulator(environment["UPMASS_REHEARSAL"], cache))
        yield run


@pytest.fixture(scope="module")
def run_once(run):
    return functools.cache(run)


@pytest.fixture(scope="module")
def checks(run_once):
    return run_once("checks.py")


@pytest.mark.parametrize(("file", "name"), CHECKS)
def test_feature(run_once, file, name):
    process, _ = run_once(file)
    assert f"ok {name}" in process.stdout.splitlines(), process.stdout + process.stderr


def test_the_engine_is_recorded_once_and_the_exit_is_quiet(checks):
    process, records = checks
    (record,) = [each for each in records if not {"estimates", "emulator_notes"} & set(each)]
    assert (process.returncode, process.stderr) == (0, "")
    assert "hello from thread 0" in process.stdout
    assert record["engine"] == ("cuda" if HAS_GPU else "cpu")
    assert set(record["device"]) == {"name", "compute_capability", "memory_mib", "multiprocessors"}


@pytest.mark.usefixtures("checks")
def test_numpy_and_pillow_read_the_files(job):
    for found, expected in [
        (np.load(job / "part.npy"), np.arange(10, 16, dtype="int32").reshape(2, 3)),
        (np.load(job / "complex.npy"), np.array([1 + 2j], "complex64")),
        (np.load(job / "mask.npy"), np.array([True, False])),
        (np.asarray(Image.open(job / "grey.png")), np.arange(6, dtype="uint8").reshape(2, 3)),
        (np.asarray(Image.open(job / "rgb.png")), np.arange(18, dtype="uint8").reshape(2, 3, 3)),
    ]:
        np.testing.assert_array_equal(found, expected, strict=True)


def test_the_demo_records_its_times(run):
    process, records = run(bundled_job("cuda_demo") / "vector_add.py")
    assert process.returncode == 0, process.stderr
    (table,) = [record["tables"] for record in records if "tables" in record]
    assert table["columns"] == ["kernel", "elements", "block", "ms", "gb_s"]
    assert {row[1] for row in table["rows"] if row[0] == "add int32"} == {2**7, 2**9, 2**12, 2**15}
    assert {row[0] for row in table["rows"]} == {"add int32", "add float32", "add2d float32", "copy"}
    assert all((row[3] is not None) == HAS_GPU for row in table["rows"])


def test_the_demo_notices_a_kernel_that_leaves_elements_out(run, job):
    # Only launches after the first, right one fall short, so this also shows that outputs are poisoned.
    source = (bundled_job("cuda_demo") / "vector_add.py").read_text()
    faulty = source.replace("block], *arrays", "block], *[x[: len(x) - (block == 128)] for x in arrays]")
    (job / "faulty.py").write_text(faulty)
    process, _ = run("faulty.py")
    assert (process.returncode, process.stderr) == (1, "add is wrong for 128 int32, block 128\n")


@pytest.mark.needs_gpu
@pytest.mark.skipif(not HAS_GPU, reason="needs NVIDIA's driver")
def test_the_drivers_errors(run):
    process, records = run(HERE / "driver_errors.py")
    assert process.returncode == 0, process.stderr
    assert "CUDA_ERROR_ILLEGAL_ADDRESS" in records[-1]["fault"]
