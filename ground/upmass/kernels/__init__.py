"""Compiles numba and CUDA C kernels on the ground to PTX that the board's CUDA 10.0 can load."""

from upmass.kernels import compiler, signatures
from upmass.kernels.build import compile_kernels, network_kernels
from upmass.kernels.compiler.ptx import read as read_statements
from upmass.kernels.compiler.ptxas import count_registers
from upmass.kernels.cuda_c.programs import char_warnings
from upmass.kernels.debug_info import (
    CHECK_FAILED,
    LIBRARY_COMPILED,
    Check,
    CheckedBuild,
    DebugInfo,
    find_debug_info,
)
from upmass.kernels.library import formulas
from upmass.kernels.model import CompiledKernel
from upmass.kernels.signatures import ITEM_BYTES, Argument

__all__ = [
    "CHECK_FAILED",
    "ITEM_BYTES",
    "LIBRARY_COMPILED",
    "Argument",
    "Check",
    "CheckedBuild",
    "CompiledKernel",
    "DebugInfo",
    "char_warnings",
    "compile_kernels",
    "compiler",
    "count_registers",
    "find_debug_info",
    "formulas",
    "network_kernels",
    "read_statements",
    "signatures",
]
