"""The CUDA driver API through ctypes. Only calls that CUDA 10.0 has, under the names that it exports."""

import atexit
from _thread import _local
from ctypes import CDLL, byref, c_char_p, c_int, c_size_t, create_string_buffer
from functools import lru_cache
from typing import Any, Dict, Tuple

from upmass_onboard import EMULATOR, REHEARSAL
from upmass_onboard.record import emit

ENGINE = "cpu" if "library" in EMULATOR else "cuda"
load_library = lru_cache()(EMULATOR.get("library", CDLL))


class CudaError(RuntimeError):
    """A CUDA call failed. The message names the call and the error."""


class _Driver(_local):
    """libcuda's functions. A context is current for one thread only, so each thread looks them up anew."""

    def __getattr__(self, name: str) -> Any:
        library = load_library("libcuda.so.1")
        if not vars(self):
            context = c_size_t()
            code = (
                library.cuInit(0)
                or library.cuDevicePrimaryCtxRetain(byref(context), 0)
                or library.cuCtxSetCurrent(context)
            )
            if code:
                raise error("cuInit", code)
        vars(self)[name] = function = getattr(library, name)
        return function


cuda = _Driver()


def error(name: str, code: int) -> CudaError:
    text = c_char_p(b"")
    load_library("libcuda.so.1").cuGetErrorName(code, byref(text))
    return CudaError("%s: %s (%d)" % (name, (text.value or b"").decode(), code))


def call(name: str, *args: Any) -> None:
    """Call the driver. Integers are passed as 64 bits, which on Linux suits ints, sizes and pointers."""
    code = getattr(cuda, name)(*[c_size_t(arg) if isinstance(arg, int) else arg for arg in args])
    if code:
        raise error(name, code)


def create(name: str, *args: Any) -> c_size_t:
    """The handle or the size that a call returns through its first parameter."""
    handle = c_size_t()
    call(name, byref(handle), *args)
    return handle


class Owned:
    """A driver handle that is released when this object is garbage collected."""

    # An image file's own maximum is kept with the memory, so that every view of the image has it.
    full_scale = 0
    # So are the names of the classes, if it holds a map of class numbers.
    classes: Any = None

    def __init__(self, release: str, name: str, *args: Any) -> None:
        self.release = release
        self.handle = create(name, *args)

    def __del__(self) -> None:
        # The status is ignored: after a kernel's fault every call fails, and exiting frees everything.
        if cuda and hasattr(self, "handle"):
            getattr(cuda, self.release)(self.handle)


def synchronize() -> None:
    """Wait for all queued work. A kernel's fault is raised here at the latest."""
    call("cuCtxSynchronize")


def memory_info() -> Tuple[int, int]:
    """Free and total bytes. On a Jetson the CPU draws on the same memory."""
    total = c_size_t()
    free = create("cuMemGetInfo_v2", byref(total)).value
    # On an integrated GPU (attribute 18) the driver counts the page cache as used, though Linux would give
    # it up. In a rehearsal, /proc/meminfo describes another machine than the board.
    if not REHEARSAL and attribute(18):
        with open("/proc/meminfo") as file:
            free = int(file.read().split("MemAvailable:")[1].split()[0]) * 1024
    return free, total.value


def attribute(number: int) -> int:
    """A CUdevice_attribute of the GPU."""
    value = c_int()
    call("cuDeviceGetAttribute", byref(value), number, 0)
    return value.value


@lru_cache()
def device() -> Dict[str, Any]:
    """The GPU's name, compute_capability, memory_mib and multiprocessors."""
    name = create_string_buffer(256)
    call("cuDeviceGetName", name, 256, 0)
    return {
        "name": name.value.decode(),
        "compute_capability": "%d.%d" % (attribute(75), attribute(76)),
        "memory_mib": memory_info()[1] >> 20,
        "multiprocessors": attribute(16),
    }


@lru_cache()
def announce() -> None:
    """Record, once, whether kernels run on a GPU or on the emulator, and describe the device."""
    emit(engine=ENGINE, device=device())
    if ENGINE == "cuda":
        atexit.register(_report_late_fault)


def _report_late_fault() -> None:
    # Launches are asynchronous, so a job could otherwise exit with 0 before its last kernel faults.
    try:
        synchronize()
    except CudaError as fault:
        emit(fault=str(fault))
