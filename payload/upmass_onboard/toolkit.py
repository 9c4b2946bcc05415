"""What cuFFT, cuBLAS and cuDNN have in common."""

from typing import Any, Dict, Optional, Sequence, Tuple

from upmass_onboard.arrays import DeviceArray
from upmass_onboard.driver import CudaError, announce, cuda, load_library


class ToolkitLibrary:
    """One of the CUDA toolkit's libraries, loaded on first use."""

    def __init__(
        self,
        name: str,
        status_prefix: str,
        statuses: Dict[int, str],
        suffixes: Sequence[str] = (".so.10.0", ".so"),
    ) -> None:
        self.status_prefix = status_prefix
        self.statuses = statuses
        # Try the board's version first, then any version that a rehearsing machine may have.
        self.sonames = [
            folder + "lib" + name + suffix
            for suffix in suffixes
            for folder in ("", "/usr/local/cuda/lib64/", "/usr/local/cuda-10.0/lib64/")
        ]
        self.library: Any = None

    def function(self, name: str) -> Any:
        # Asking for any driver call makes our context current in this thread, and the library then shares it.
        cuda.cuCtxSynchronize  # noqa: B018
        announce()
        failures = []
        for soname in self.sonames:
            try:
                self.library = self.library or load_library(soname)
                return getattr(self.library, name)
            except OSError as failure:
                failures.append(str(failure))
        raise CudaError(failures[0])

    def call(self, name: str, *args: Any) -> None:
        code = self.function(name)(*args)
        if code:
            raise CudaError("%s: %s%s (%d)" % (name, self.status_prefix, self.statuses.get(code, "?"), code))


def output(out: Optional[DeviceArray], shape: Tuple[int, ...], dtype: str) -> DeviceArray:
    """`out` if it suits the result, or a new array."""
    if out is None:
        return DeviceArray(shape, dtype)
    if not isinstance(out, DeviceArray) or (out.shape, out.dtype) != (shape, dtype):
        raise TypeError(
            "out must be a %s device array of shape %r, not %s"
            % (dtype, shape, getattr(out, "_key", type(out)))
        )
    return out
