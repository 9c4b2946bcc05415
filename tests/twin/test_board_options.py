"""The options for running windows, and the conditions that each choice reproduces."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.payload import Payload
from upmass.core.errors import InputError
from upmass.host import sandbox_problem
from upmass.twin.payload import gpu, has_gpu


def test_conditions_say_what_held(payload, sandbox):
    sandboxed = {"read-only system", "board's commands", "no network"} if sandbox else set()
    assert payload.held() == {"memory", "window's length"} | sandboxed


@pytest.mark.parametrize("refusing", [False, True])
def test_where_bubblewrap_is_missing_or_cannot_work(tmp_path, monkeypatch, refusing):
    if refusing:
        (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: No permissions' >&2; exit 1")
        (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert ("No permissions" if refusing else "install-python36") in sandbox_problem(shutil.which("bwrap"))
    with pytest.raises(InputError, match="--no-sandbox"):
        Payload(tmp_path, sandbox=True)
    with pytest.raises(InputError, match="sandbox=False"):
        Payload(tmp_path).value("ROOT")
    unconfined = Payload(tmp_path, sandbox=False)
    assert unconfined.value("ROOT") == str(unconfined.root)
    assert "read-only system" not in unconfined.held()


@pytest.mark.parametrize(
    ("option", "value", "said"),
    [
        ("python36", sys.executable, "not 3.6"),
        ("python36", "/absent/python3.6", "Cannot run"),
        ("python36", shutil.which("true"), "does not answer"),
        ("cuda", os.path.dirname(__file__), "bin/nvcc"),
        ("samples", "/absent", "samples"),
        ("capture", os.path.dirname(__file__), "capture file"),
    ],
)
def test_a_wrong_option_is_refused(tmp_path, option, value, said):
    with pytest.raises(InputError, match=said):
        Payload(tmp_path, **{option: Path(value)})


def test_a_gpu_that_is_not_there_is_refused(tmp_path, monkeypatch, request):
    monkeypatch.setattr(gpu, "DEVICE_PATTERNS", ())
    gpu.driver_folder.cache_clear()
    request.addfinalizer(gpu.driver_folder.cache_clear)
    assert not has_gpu()
    with pytest.raises(InputError, match="No working NVIDIA GPU"):
        Payload(tmp_path, gpu=True)


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
def test_a_driver_that_has_a_device_replaces_the_emulator(tmp_path, sandbox, monkeypatch, request):
    source = "int cuInit(int f) { return 0; } int cuDeviceGetCount(int *n) { *n = 1; return 0; }"
    (tmp_path / "driver").mkdir()
    build = ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "driver/libcuda.so.1"]
    subprocess.run(build, input=source, text=True, check=True)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path / "driver"))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    monkeypatch.setattr(gpu, "DEVICE_PATTERNS", ("null",))
    gpu.driver_folder.cache_clear()
    request.addfinalizer(gpu.driver_folder.cache_clear)

    payload = Payload(tmp_path, sandbox=sandbox, gpu=None)
    assert "real GPU" in payload.held()
    assert str(tmp_path) not in Path("/proc/self/maps").read_text()
    assert payload.value(
        "[__import__('ctypes').CDLL('libcuda.so.1').cuInit(0), os.environ['CUDA_VISIBLE_DEVICES'],"
        " 'stand_in.py' in os.listdir(os.environ['UPMASS_REHEARSAL'])]"
    ) == [0, "3", False]
