"""A kernel for each of the formulas in `formulas.py`."""

from typing import Any

from numba import cuda, uint32

from upmass.kernels.library.formulas import FORMULAS, kernel_name, settings_of
from upmass.kernels.library.rows import first_column, next_column, own_row, row_offsets
from upmass.kernels.vector import Array


def _kernel(name: str) -> Any:
    formula, settings = cuda.jit(device=True)(FORMULAS[name]), len(settings_of(name))
    inputs = FORMULAS[name].__code__.co_argcount - settings

    def apply(
        a: Array,
        b: Array,
        axes: Array,
        out: Array,
        rows: int,
        columns: int,
        a_step: int,
        b_step: int,
        first_setting: float,
        second_setting: float,
    ) -> None:
        row, column = own_row(), first_column()
        if row >= rows:
            return
        a_start, b_start = row_offsets(axes, row)
        while column < columns:
            values = a[uint32(a_start + column * a_step)], b[uint32(b_start + column * b_step)]
            arguments = values[:inputs] + (first_setting, second_setting)[:settings]
            out[uint32(row * columns + column)] = formula(*arguments)
            column = next_column(column)

    return cuda.jit(apply)


globals().update({kernel_name(name): _kernel(name) for name in FORMULAS})
