"""The matrix product of float32 device arrays, by cuBLAS."""

from ctypes import byref, c_float, c_size_t
from functools import lru_cache
from typing import Optional

from upmass_onboard.arrays import DeviceArray
from upmass_onboard.toolkit import ToolkitLibrary, output

__all__ = ["matmul"]

_cublas = ToolkitLibrary(
    "cublas",
    "CUBLAS_STATUS_",
    {
        1: "NOT_INITIALIZED",
        3: "ALLOC_FAILED",
        7: "INVALID_VALUE",
        8: "ARCH_MISMATCH",
        11: "MAPPING_ERROR",
        13: "EXECUTION_FAILED",
        14: "INTERNAL_ERROR",
        15: "NOT_SUPPORTED",
    },
)
_NOT_TRANSPOSED = 0


@lru_cache()
def _handle() -> c_size_t:
    handle = c_size_t()
    _cublas.call("cublasCreate_v2", byref(handle))
    return handle


def matmul(a: DeviceArray, b: DeviceArray, out: Optional[DeviceArray] = None) -> DeviceArray:
    """a @ b, for shapes (m, k) and (k, n)."""
    for name, x in ("a", a), ("b", b):
        if getattr(x, "_kind", None) != ("float32", 2):
            raise TypeError(
                "matmul takes 2-D float32 device arrays, and %s is %s" % (name, getattr(x, "_key", type(x)))
            )
    (m, k), n = a.shape, b.shape[1]
    if b.shape[0] != k:
        raise ValueError("shapes %r and %r cannot be multiplied: b needs %d rows" % (a.shape, b.shape, k))
    out = output(out, (m, n), "float32")
    if not (m and n and k):
        return out.fill(0)
    if any(x.pointer < out.pointer + out.nbytes and out.pointer < x.pointer + x.nbytes for x in (a, b)):
        raise ValueError("out must not overlap a or b")
    # cuBLAS reads by columns, so it sees each matrix transposed: ask for b' a', which is (a b)'.
    _cublas.call(
        "cublasSgemm_v2",
        *(_handle(), _NOT_TRANSPOSED, _NOT_TRANSPOSED, n, m, k),
        *(byref(c_float(1)), c_size_t(b.pointer), n, c_size_t(a.pointer), k),
        *(byref(c_float(0)), c_size_t(out.pointer), n),
    )
    return out
