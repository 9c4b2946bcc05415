"""Runs ptxas, NVIDIA's assembler, to check PTX for the board's GPU. Importing this needs no numba."""

import re
import subprocess
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory

from upmass.core.board import BOARD
from upmass.kernels import compiler


@dataclass(frozen=True)
class Assembly:
    """What ptxas made of one PTX file.

    Attributes:
        accepted: Whether it assembled the file.
        log: Its messages, which include any errors.
        registers: The number of registers that one thread uses.
        shared_bytes: The static shared memory that one block uses.
    """

    accepted: bool
    log: str
    registers: int
    shared_bytes: int


def toolkit_folder() -> Path:
    """Return the folder of the pinned CUDA compiler wheel, which holds ptxas and NVVM."""
    return Path(str(metadata.distribution(compiler.NVCC_WHEEL).locate_file("nvidia/cuda_nvcc")))


def assemble(ptx: bytes) -> Assembly:
    """Assemble PTX for sm_53. The machine code is discarded, because the board's driver makes its own."""
    program = next(toolkit_folder().glob("bin/ptxas*"))
    with TemporaryDirectory() as scratch:
        Path(scratch, "kernel.ptx").write_bytes(ptx)
        done = subprocess.run(
            [program, "--verbose", f"-arch={BOARD.sm}", "kernel.ptx", "-o", "kernel.cubin"],
            cwd=scratch,
            capture_output=True,
        )
    log = done.stderr.decode(errors="replace")
    registers = sum(map(int, re.findall(r"Used (\d+) registers", log)))
    return Assembly(not done.returncode, log, registers, sum(map(int, re.findall(r"(\d+) bytes smem", log))))


def count_registers(ptx: bytes) -> int:
    """Return the number of registers that one thread of a kernel uses, or 0 if there is no compiler."""
    return 0 if compiler.missing() else assemble(ptx).registers
