"""The library's names, signatures and launch shapes. Imports no numba."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class LibraryKernel:
    """A library kernel's source function, signatures and default launch shape.

    In `launch`, a `block` of threads covers a `tile` of elements (columns, then rows) of the argument
    numbered `over`. `blocks_per_sm` caps the grid of a kernel that strides over its input.
    """

    module: str
    function: str
    signatures: tuple[str, ...]
    launch: dict[str, Any]


LIBRARY: dict[str, LibraryKernel] = {
    "add": LibraryKernel(
        "upmass.kernels.library.add",
        "add",
        ("float32[::1], float32[::1], float32[::1]", "int32[::1], int32[::1], int32[::1]"),
        {"block": [256], "tile": [1024], "over": 2},
    ),
    "add2d": LibraryKernel(
        "upmass.kernels.library.add",
        "add2d",
        ("float32[:, ::1], float32[:, ::1], float32[:, ::1]",),
        {"block": [16, 16], "tile": [64, 16], "over": 2},
    ),
    "transpose": LibraryKernel(
        "upmass.kernels.library.transpose",
        "transpose",
        ("float32[:, ::1], float32[:, ::1]",),
        {"block": [64, 8], "tile": [64, 64], "over": 1},
    ),
    "sum": LibraryKernel(
        "upmass.kernels.library.reduce",
        "sum_into",
        ("float32[::1], float32[::1]",),
        {"block": [256], "tile": [4096], "over": 0, "blocks_per_sm": 32},
    ),
    "histogram": LibraryKernel(
        "upmass.kernels.library.reduce",
        "histogram",
        ("uint8[::1], uint32[::1]",),
        {"block": [512], "tile": [32768], "over": 0, "blocks_per_sm": 4},
    ),
    "sobel": LibraryKernel(
        "upmass.kernels.library.filters",
        "sobel",
        ("uint8[:, ::1], uint8[:, ::1]",),
        {"block": [32, 4], "tile": [256, 64], "over": 0},
    ),
    "blur": LibraryKernel(
        "upmass.kernels.library.filters",
        "blur",
        ("uint8[:, ::1], uint8[:, ::1]",),
        {"block": [32, 4], "tile": [256, 64], "over": 0},
    ),
    "tonemap": LibraryKernel(
        "upmass.kernels.library.tonemap",
        "tonemap",
        ("uint8[::1], uint8[::1], uint8[::1]", "uint16[::1], uint8[::1], uint8[::1]"),
        {"block": [256], "tile": [2048], "over": 0},
    ),
}
