"""Plain numba kernels. This file stays on the ground; upmass.toml gives each kernel's signature."""

from typing import Any

from numba import cuda


@cuda.jit
def scale(x: Any, factor: float) -> None:
    i = cuda.grid(1)
    if i < x.size:
        x[i] *= factor
