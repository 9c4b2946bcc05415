"""Reads the device code that nvcc embeds in a program: its PTX, its source lines and its register counts."""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from upmass.core.board import BOARD
from upmass.emulator.errors import NO_BINARY, JobFault, UnsupportedFeature
from upmass.emulator.translated import IN_LIBRARY
from upmass.kernels import read_statements

# A finding in a header of CUDA, Thrust or C++ is shown at the program's own line that led there, if any did.
LIBRARY_FOLDERS = (
    "-linux/include/",
    "/cuda/include/",
    f"/cuda-{BOARD.cuda}/include/",
    "/include/c++/",
    "/usr/include/",
    "/tmpxft_",
)

_PTX, _MACHINE_CODE = 1, 2
_COMPRESSED = 0xA000
# Separately compiled files declare each other's variables, and are joined here into one module.
_DECLARED_ELSEWHERE = re.compile(r"\.extern \.(?:global|const) ")


@dataclass(frozen=True)
class DeviceCode:
    """
    Attributes:
        lines: For each line of `ptx`, its source line as `add.cu:12`, or "".
        registers: How many registers one thread uses, by the kernel's mangled name.
    """

    ptx: bytes
    lines: list[str]
    registers: dict[str, int]


def read_fat_binaries(data: bytes) -> DeviceCode:
    """Read `data`: either one fat binary, or the device linker's followed by those that it linked."""
    entries = list(_entries(data))
    texts = [code for kind, code in entries if kind == _PTX]
    if not texts:
        raise JobFault(
            f"no kernel image is available for the {BOARD.name}, as the program was built for other GPUs."
            f" Build with -arch={BOARD.sm}",
            NO_BINARY,
        )
    statements = [
        statement
        for text in texts
        for statement in read_statements(text.rstrip(b"\0").decode("latin-1"))
        if not _DECLARED_ELSEWHERE.match(statement.text)
    ]
    lines = [_line(statement.places) for statement in statements]
    registers: dict[str, int] = {}
    for kind, code in reversed(entries):  # the linker's counts include the functions that a kernel calls
        registers |= _registers(code) if kind == _MACHINE_CODE else {}
    return DeviceCode("\n".join(each.text for each in statements).encode("latin-1"), lines, registers)


@cache
def _line(places: tuple[tuple[Path, int], ...]) -> str:
    """Choose the source line to show from an inlining stack, innermost first. Prefer the user's own code."""
    for file, line in places:
        if not any(part in str(file) for part in LIBRARY_FOLDERS):
            return f"{file.name}:{line}"
    return f"{IN_LIBRARY}{places[0][0].name}:{places[0][1]}" if places else ""


def _entries(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Yield the kind and the code of each entry that the board can run."""
    end = 0
    while end < len(data):
        header_size, size = struct.unpack_from("<6xHQ", data, end)
        at, end = end + header_size, end + max(header_size, 1) + size
        while at < end:
            kind, header_size, size, architecture, flags = struct.unpack_from("<H2xIQ12xI8xQ", data, at)
            if flags & _COMPRESSED:
                raise UnsupportedFeature("compressed device code. Build the program in a step, with nvcc")
            if architecture <= BOARD.sm_number:
                yield kind, data[at + header_size : at + header_size + size]
            at += max(header_size, 1) + size


def _registers(cubin: bytes) -> dict[str, int]:
    """A cubin is an ELF file. The top byte of the `info` of a kernel's section is its register count."""
    table, entry_size, count, names_index = struct.unpack_from("<40xQ10xHHH", cubin)
    sections = [struct.unpack_from("<I20xQ12xI", cubin, table + n * entry_size) for n in range(count)]
    names = sections[names_index][1] if sections else 0
    found = {}
    for name_at, _, info in sections:
        name = cubin[names + name_at : cubin.index(b"\0", names + name_at)].decode("latin-1")
        if name.startswith(".text."):
            found[name.removeprefix(".text.")] = info >> 24
    return found
