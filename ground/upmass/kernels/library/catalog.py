"""The library's names, signatures and launch shapes. Imports no numba."""

from dataclasses import dataclass
from typing import Any

from upmass.kernels.library.formulas import FORMULAS, kernel_name


@dataclass(frozen=True)
class LibraryKernel:
    """A library kernel's source function, signatures and default launch shape.

    `launch` goes into the header of its PTX, for `upmass_onboard.launch_shapes`:

    - `arrays` has each argument's name, then its axes. An axis is a length, or a letter that stands for the
      same length wherever it occurs. `not_empty` names an array that must have elements.
    - A `block` of threads covers a `tile` of elements (columns, then rows) of the argument numbered `over`.
    - `blocks_per_sm` caps the grid of a kernel that strides over its input, and so works with any grid.
    - With `flat`, only the number of threads counts. With `fixed_block`, no other block works.
    """

    module: str
    function: str
    signatures: tuple[str, ...]
    launch: dict[str, Any]


def _arrays(**axes: str) -> dict[str, Any]:
    return {
        "arrays": [
            [name, *(int(axis) if axis.isdigit() else axis for axis in each.split())]
            for name, each in axes.items()
        ]
    }


_FILTER_LAUNCH = {"block": [32, 4], "tile": [256, 64], "over": 0, **_arrays(image="h w", out="h w")}

LIBRARY: dict[str, LibraryKernel] = {
    "add": LibraryKernel(
        "upmass.kernels.library.add",
        "add",
        ("float32[::1], float32[::1], float32[::1]", "int32[::1], int32[::1], int32[::1]"),
        {"block": [256], "tile": [1024], "over": 2, **_arrays(a="n", b="n", out="n")},
    ),
    "add2d": LibraryKernel(
        "upmass.kernels.library.add",
        "add2d",
        ("float32[:, ::1], float32[:, ::1], float32[:, ::1]",),
        {"block": [16, 16], "tile": [64, 16], "over": 2, "flat": 1, **_arrays(a="h w", b="h w", out="h w")},
    ),
    "transpose": LibraryKernel(
        "upmass.kernels.library.transpose",
        "transpose",
        ("float32[:, ::1], float32[:, ::1]",),
        {"block": [64, 8], "tile": [64, 64], "over": 1, "fixed_block": 1, **_arrays(src="h w", out="w h")},
    ),
    "sum": LibraryKernel(
        "upmass.kernels.library.reduce",
        "sum_into",
        ("float32[::1], float32[::1]",),
        {"block": [256], "tile": [4096], "over": 0, "blocks_per_sm": 32, **_arrays(x="n", total="1")},
    ),
    "histogram": LibraryKernel(
        "upmass.kernels.library.reduce",
        "histogram",
        ("uint8[::1], uint32[::1]",),
        {"block": [512], "tile": [32768], "over": 0, "blocks_per_sm": 4, **_arrays(pixels="n", bins="256")},
    ),
    "sobel": LibraryKernel(
        "upmass.kernels.library.filters",
        "sobel",
        ("uint8[:, ::1], uint8[:, ::1]",),
        _FILTER_LAUNCH,
    ),
    "blur": LibraryKernel(
        "upmass.kernels.library.filters",
        "blur",
        ("uint8[:, ::1], uint8[:, ::1]",),
        _FILTER_LAUNCH,
    ),
    "tonemap": LibraryKernel(
        "upmass.kernels.library.tonemap",
        "tonemap",
        ("uint8[::1], uint8[::1], uint8[::1]", "uint16[::1], uint8[::1], uint8[::1]"),
        {
            "block": [256],
            "tile": [2048],
            "over": 0,
            "not_empty": "table",
            **_arrays(pixels="n", table="k", out="n"),
        },
    ),
}


def _for_networks(
    module: str, function: str, arrays: list[str], integers: int, floats: int = 0
) -> LibraryKernel:
    """Such a kernel takes flat arrays of these types, its rows and columns, further integers, then floats."""
    numbers = ["uint32"] * 2 + ["int32"] * integers + ["float32"] * floats
    signatures = (", ".join([*(f"{kind}[::1]" for kind in each.split()), *numbers]) for each in arrays)
    return LibraryKernel(f"upmass.kernels.library.{module}", function, tuple(signatures), {"by": "rows"})


# A job gets those that its models need, without naming them. `upmass_onboard.nn_plan` launches them.
NETWORK_KERNELS: dict[str, LibraryKernel] = {
    kernel.function: kernel
    for kernel in [
        _for_networks("nn_elements", "nn_map", ["float32 float32 int32 float32"], 5, 5),
        *(
            _for_networks("nn_formulas", kernel_name(name), ["float32 float32 int32 float32"], 2, 2)
            for name in FORMULAS
        ),
        _for_networks("nn_elements", "nn_copy", ["float32 int32 float32"], 4),
        _for_networks("nn_elements", "nn_decode", ["uint16 float32 float32"], 0),
        _for_networks("nn_elements", "nn_integers", ["float32 float32"], 0),
        _for_networks("nn_layers", "nn_finish", ["float32 " * 5], 13, 5),
        *(
            _for_networks("nn_layers", name, ["float32 uint32 uint32" + " float32" * 4], 17, 5)
            for name in ("nn_sparse", "nn_dense")
        ),
        _for_networks("nn_windows", "nn_pool", ["float32 float32"], 14),
        _for_networks("nn_windows", "nn_take", ["float32 float32 float32 float32"], 3),
        _for_networks("nn_windows", "nn_bilinear", ["float32 float32 float32 float32"], 3),
        _for_networks("nn_windows", "nn_sum", ["float32 float32"], 1, 1),
        _for_networks("nn_windows", "nn_softmax", ["float32 float32"], 1),
        _for_networks("nn_windows", "nn_argmax", ["float32 float32"], 2),
        _for_networks(
            "nn_frames",
            "nn_cut",
            [f"{pixel} int32 float32 float32" for pixel in ("uint8", "uint16", "int8", "int16", "float32")],
            9,
        ),
        _for_networks("nn_frames", "nn_candidates", ["float32 int32 float32"], 4, 1),
        _for_networks(
            "nn_frames",
            "nn_paste",
            [f"{a} {b}" for a in ("float32", "int64") for b in ("float32", "uint8")],
            5,
            1,
        ),
    ]
}
