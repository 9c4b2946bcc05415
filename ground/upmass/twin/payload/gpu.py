"""Finds this machine's own GPU."""

import functools
import os
import subprocess
import sys
from pathlib import Path

# The names under /dev of a GPU's device nodes on a desktop, under WSL and on a Jetson.
DEVICE_PATTERNS = ("nvidia*", "dxg", "nvhost-*", "nvmap", "nvgpu")

# This runs in a child process, because a process that has started the driver holds device memory and cannot
# safely fork.
PROBE = """
import ctypes
driver, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
if driver.cuInit(0) == 0 and driver.cuDeviceGetCount(ctypes.byref(count)) == 0 and count.value:
    print(next(line[line.index("/"):] for line in open("/proc/self/maps") if "/libcuda.so" in line))
"""


def device_nodes() -> list[Path]:
    return sorted(node for pattern in DEVICE_PATTERNS for node in Path("/dev").glob(pattern))


@functools.cache
def driver_folder() -> Path | None:
    """Return the folder that holds libcuda, or None unless it initialises and finds a device."""
    if not device_nodes():
        return None
    try:
        probe = subprocess.run([sys.executable, "-I", "-c", PROBE], capture_output=True, timeout=60)
    except subprocess.TimeoutExpired:
        return None
    library = os.fsdecode(probe.stdout).strip()
    return Path(library).parent if library else None


def has_gpu() -> bool:
    """Whether kernels can run on a real NVIDIA GPU here."""
    return driver_folder() is not None


def driver_variables() -> dict[str, str]:
    """Return the user's environment variables that select the driver and the device."""
    names = ("LD_LIBRARY_PATH", "CUDA_VISIBLE_DEVICES")
    return {name: os.environ[name] for name in names if name in os.environ}
