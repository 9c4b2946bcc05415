"""Fourier transforms of complex64 device arrays, by cuFFT. Leading axes are a batch.

Neither direction scales: ifft(fft(x)) is x times the number of points in one transform.
"""

from ctypes import byref, c_int, c_size_t
from functools import lru_cache
from typing import Optional, Tuple

from upmass_onboard.arrays import DeviceArray
from upmass_onboard.toolkit import ToolkitLibrary, output

__all__ = ["fft", "fft2", "free_plans", "ifft", "ifft2"]

_cufft = ToolkitLibrary(
    "cufft",
    "CUFFT_",
    {
        1: "INVALID_PLAN",
        2: "ALLOC_FAILED",
        3: "INVALID_TYPE",
        4: "INVALID_VALUE",
        5: "INTERNAL_ERROR",
        6: "EXEC_FAILED",
        7: "SETUP_FAILED",
        8: "INVALID_SIZE",
    },
)
_C2C, _FORWARD, _INVERSE = 0x29, -1, 1


class _Plan:
    def __init__(self, lengths: Tuple[int, ...], batch: int) -> None:
        handle, rank = c_int(), len(lengths)
        # With inembed and onembed null, the transforms are contiguous and cuFFT ignores the strides.
        layout = (None, 1, 0, None, 1, 0)
        _cufft.call("cufftPlanMany", byref(handle), rank, (c_int * rank)(*lengths), *layout, _C2C, batch)
        self.handle = handle
        self.destroy = _cufft.function("cufftDestroy")

    def __del__(self) -> None:
        if hasattr(self, "destroy"):
            self.destroy(self.handle)


# A plan takes long to make, but may hold as much memory as its input: keep only the latest few.
_plan = lru_cache(4)(_Plan)
free_plans = _plan.cache_clear


def _transform(x: DeviceArray, out: Optional[DeviceArray], rank: int, direction: int) -> DeviceArray:
    if not isinstance(x, DeviceArray) or x.dtype != "complex64" or x.ndim < rank:
        raise TypeError(
            "this transform takes a complex64 device array of at least %d dimensions, not %s"
            % (rank, getattr(x, "_key", type(x)))
        )
    out = output(out, x.shape, x.dtype)
    if 0 < abs(out.pointer - x.pointer) < x.nbytes:
        raise ValueError("out must be x itself, or not overlap it")
    if x.size:
        batch = x.nbytes // (x.strides[-rank] * x.shape[-rank])
        plan = _plan(x.shape[-rank:], batch)
        _cufft.call("cufftExecC2C", plan.handle, c_size_t(x.pointer), c_size_t(out.pointer), direction)
    return out


def fft(x: DeviceArray, out: Optional[DeviceArray] = None) -> DeviceArray:
    """Along the last axis. `out` may be `x` itself."""
    return _transform(x, out, 1, _FORWARD)


def ifft(x: DeviceArray, out: Optional[DeviceArray] = None) -> DeviceArray:
    return _transform(x, out, 1, _INVERSE)


def fft2(x: DeviceArray, out: Optional[DeviceArray] = None) -> DeviceArray:
    """Along the last two axes."""
    return _transform(x, out, 2, _FORWARD)


def ifft2(x: DeviceArray, out: Optional[DeviceArray] = None) -> DeviceArray:
    return _transform(x, out, 2, _INVERSE)
