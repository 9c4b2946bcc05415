"""Launch a kernel or start one of CUDA's libraries, and report what that costs in memory and time."""

import resource
import sys
import time
from array import array
from ctypes import byref, c_int, c_size_t
from typing import Callable, Dict, Tuple

from upmass_onboard import gpu, record
from upmass_onboard.toolkit import ToolkitLibrary


def kernel() -> None:
    total = array("i", [0, 0])
    gpu.kernel("add")(array("i", [1, 2]), array("i", [10, 20]), total)
    if list(total) != [11, 22]:
        sys.exit(f"The kernel's sums are {list(total)}, not [11, 22].")


# The libraries are called directly, so that the modules that wrap them need not fly.
def cufft() -> None:
    layout = (None, 1, 0, None, 1, 0)
    library = ToolkitLibrary("cufft", "CUFFT_", {2: "ALLOC_FAILED"})
    library.call("cufftPlanMany", byref(c_int()), 1, byref(c_int(1024)), *layout, 0x29, 1)


def cublas() -> None:
    ToolkitLibrary("cublas", "CUBLAS_STATUS_", {3: "ALLOC_FAILED"}).call("cublasCreate_v2", byref(c_size_t()))


def cudnn() -> None:
    library = ToolkitLibrary("cudnn", "CUDNN_STATUS_", {2: "ALLOC_FAILED"}, (".so.7", ".so.9", ".so"))
    library.call("cudnnCreate", byref(c_size_t()))


def measure() -> Tuple[float, float, float]:
    """The MiB of the GPU's memory in use, the MiB that this process has held at most, and the time."""
    free, total = gpu.memory_info()
    return (total - free) / 2**20, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, time.monotonic()


if __name__ == "__main__":
    parts: Dict[str, Callable[[], None]] = {
        "kernel": kernel,
        "cuFFT": cufft,
        "cuBLAS": cublas,
        "cuDNN": cudnn,
    }
    name = sys.argv[1]
    before = measure()
    parts[name]()
    gpu.synchronize()
    print(name, "works")
    for label, unit, start, end in zip(
        ("GPU memory", "process memory", "start"), ("MiB", "MiB", "s"), before, measure()
    ):
        # The emulator's costs say nothing about a GPU's.
        record.figure(f"{name} {label}", round(end - start, 1) if gpu.ENGINE == "cuda" else None, unit)
