"""Checks that native programs and libraries were built for the board."""

import re
from collections.abc import Iterator

from upmass.core.board import BOARD
from upmass.core.errors import Problem
from upmass.job import Job, scripts

_CUDA = 190
_MACHINES = {3: "32-bit x86", 40: "32-bit ARM", 62: "x86-64", 243: "RISC-V"}
_MACH_O = (b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe\0\0\0\2")


def _built_for(data: bytes) -> str | None:
    """Return the platform that a native file needs, or None if it suits the board or is not native."""
    if data.startswith(scripts.ELF_MAGIC):
        machine = int.from_bytes(data[18:20], "little")
        if machine not in (BOARD.elf_machine, _CUDA):
            return _MACHINES.get(machine, "another processor")
        glibc = max(map(int, re.findall(rb"\0GLIBC_2\.(\d{1,3})(?=\0)", data)), default=0)
        return f"glibc 2.{glibc}" if (2, glibc) > BOARD.glibc else None
    if data.startswith(b"MZ") and data.startswith(b"PE\0\0", int.from_bytes(data[60:64], "little")):
        return "Windows"
    return "macOS" if data.startswith(_MACH_O) else None


def native_problems(job: Job) -> Iterator[Problem]:
    for name, file in job.files.items():
        if platform := _built_for(file.data):
            yield Problem(
                name,
                None,
                f"It was built for {platform}; the board is {BOARD.processor} Linux with glibc"
                f" {BOARD.glibc}.",
                "Upload its source and build it in a step (gcc, nvcc and make are there), "
                f"or cross-compile it for {BOARD.processor} with -static.",
            )
