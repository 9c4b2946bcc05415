import os
import subprocess
from pathlib import Path

import pytest

from upmass.core import board
from upmass.core.board.listings import by_package


@pytest.mark.parametrize("file", ["commands.txt", "python3_modules.txt"])
def test_every_package_is_in_spires_list(file):
    listing = Path(os.environ.get("UPMASS_LOG_CORPUS", "nowhere")).parent / "sabertooth-packages.txt"
    if not listing.is_file():
        pytest.skip("needs sabertooth-packages.txt beside UPMASS_LOG_CORPUS")
    listed = {line.split()[0] for line in listing.read_text().splitlines()}
    named = set(by_package(file))
    assert len(named) > 50
    assert named - listed == set()


def test_commands_agree_with_spires_guide():
    present = "[ awk bash cc cmake cuda-memcheck g++ git make nc nvcc nvprof python python3 sh tar wget which"
    assert set(present.split()) <= board.BOARD.commands
    assert not board.BOARD.commands & {"curl", "jq", "zstd", "pip3", "nvidia-smi", "ffmpeg", "python3.8"}


def test_modules_agree_with_spires_guide():
    assert {"ctypes", "lzma", "requests", "yaml", "tensorrt", "distutils"} <= board.BOARD.python_modules
    assert not board.BOARD.python_modules & {"numpy", "scipy", "PIL", "pip", "setuptools", "dataclasses"}


def test_standard_library_is_that_of_python_3_6(python36):
    script = "import pkgutil, sys; print(*sys.builtin_module_names, *(m[1] for m in pkgutil.iter_modules()))"
    real = subprocess.check_output([python36, "-I", "-S", "-c", script], text=True).split()
    left_out = {name for name in real if not name.startswith("_")} - board.BOARD.python_modules
    assert left_out == {"ensurepip", "idlelib", "tkinter", "turtle", "turtledemo"}


def test_each_sensor_has_its_own_commands():
    sdr, ipi = board.SENSOR_COMMANDS["SDR"], board.SENSOR_COMMANDS["IPI"]
    assert {"sh", "jq", "mv", "python3"} <= sdr & ipi
    assert "rfcollect" in sdr - ipi
    assert "convert" in ipi - sdr
    assert not (sdr | ipi) & {"curl", "nvcc"}
