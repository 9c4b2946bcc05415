"""Serves a program that nvcc built. It adds the requests below to those of `ClientSession`.

C has no reader of JSON, so a reply is a line of whole numbers: the error's code, the sizes of three texts
that follow the line, and then the value. The texts are the error's message, what kernels printed, and the
lines to add to the run's records. src/connection.cpp is the other end.
"""

import json
import os
import re
import socket
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from upmass.core.board import BOARD
from upmass.emulator import limits
from upmass.emulator.attributes import ATTRIBUTES
from upmass.emulator.device import EmulatedDevice
from upmass.emulator.errors import JobFault, SilentFault
from upmass.emulator.memory import Allocation
from upmass.emulator.module import LoadedModule
from upmass.emulator.programs.fat_binary import read_fat_binaries
from upmass.emulator.programs.mapped_memory import MappedMemory
from upmass.emulator.programs.padding import origin_apart_from_padding
from upmass.emulator.runtime.state import WRITTEN
from upmass.emulator.session import ClientSession

MAX_CODE_BYTES = 500_000_000
# The code sent for a bug that CUDA has no error for, such as a race.
SILENT = -1


class ProgramSession(ClientSession):
    def __init__(self, connection: socket.socket, device: EmulatedDevice) -> None:
        super().__init__(connection, device)
        self._mapped = MappedMemory(self._memory)
        self._allowed: dict[str, list[str]] = {}
        self._file: int | None = None
        self._is_ending = False

    def _carry_out(self, name: str, arguments: list[Any]) -> Any:
        # Pause the window's clock for every request. A program can make many small calls, each far slower
        # here than on board.
        with self._device.working():
            return super()._carry_out(name, arguments)

    def _origin_in(self, result: Allocation) -> int:
        return origin_apart_from_padding(self._memory, result)

    def _code_of(self, fault: JobFault) -> int:
        return SILENT if isinstance(fault, SilentFault) else fault.code

    def _send(self, reply: dict[str, Any]) -> None:
        message = reply.get("fault") or reply.get("unsupported") or ""
        records = "".join(json.dumps(record) + "\n" for record in reply["records"])
        texts = [text.encode(errors="replace") for text in (message, reply["printed"], records)]
        numbers = [reply.get("code", 0), *map(len, texts), *_flat(reply.get("value"))]
        line = " ".join(map(str, numbers)).encode() + b"\n"
        file, self._file = self._file, None
        if file is not None:
            line = line[socket.send_fds(self._connection, [line], [file]) :]
            os.close(file)
        self._connection.sendall(line + b"".join(texts))

    def on_begin(self, allowed: str) -> None:
        """`allowed` is JSON: the kinds of finding that the job allows, by the kernel's name."""
        self._allowed = json.loads(allowed or "{}")
        self.on_start("CUDA")

    def on_end(self) -> None:
        self._is_ending = True

    def _new_records(self, everything: bool) -> list[dict[str, Any]]:
        return super()._new_records(everything or self._is_ending)

    def on_attributes(self) -> list[tuple[int, int]]:
        return list(ATTRIBUTES.items())

    def on_memory_info(self) -> tuple[int, int]:
        return super().on_memory_info()[0], BOARD.reported_memory_bytes

    def on_nanoseconds(self) -> int:
        """The estimated time on the board of all the work so far. CUDA events read this clock."""
        return round(self._estimates.all_seconds * 1e9)

    def on_load_binary(self, size: int, managed: list[tuple[str, int]]) -> int:
        """The fat binaries follow the request. `managed` has the address of each `__managed__` variable."""
        code = read_fat_binaries(self._reader.read(min(size, MAX_CODE_BYTES)))
        image = self._device.load(code.ptx, code.lines, code.registers)
        self._modules.append(LoadedModule(image, self._memory, dict(managed)))
        return len(self._modules)

    def on_kernel(self, handle: int, symbol: str, name: str) -> tuple[int, list[tuple[int, int]]]:
        """Like `on_function`, but takes the kernel's mangled symbol and its demangled name."""
        module, name = self._modules[handle - 1], _plain_name(name)
        kernel = self._device.translate(module.image, symbol).named(name, self._allowed.get(name, ()))
        return self._add_kernel(module, kernel)

    def on_resources(self, handle: int) -> list[int]:
        """A kernel's registers, its shared, local and constant bytes, and its largest block."""
        kernel = self._kernels[handle - 1][1]
        layout = kernel.flown.layout
        constant = sum(variable.size for variable in layout.variables if variable.space == "const")
        sizes = [layout.shared_bytes, layout.local_bytes, constant]
        return [kernel.flown.registers, *sizes, limits.largest_block(kernel.flown)]

    def on_occupancy(self, handle: int, threads: int, shared_bytes: int) -> int:
        return limits.resident_blocks(self._kernels[handle - 1][1].flown, threads, shared_bytes)

    def on_allocate_mapped(self, size: int) -> int:
        """Return the address. The reply also passes a file descriptor, which the program maps there."""
        address, self._file = self._mapped.allocate(size)
        return address

    def on_free(self, address: int) -> None:
        super().on_free(address)
        self._mapped.forget(address)

    def on_synchronise(self) -> None:
        self._mapped.check_results()

    def on_launch(self, *arguments: Any) -> None:
        self._mapped.detect_host_writes()
        super().on_launch(*arguments)

    def _call(self, *arguments: Any) -> None:
        self._mapped.detect_host_writes()
        super()._call(*arguments)

    # Each of these takes a block of memory as [address, pitch, width, height]. A plain copy has one row.

    def on_write_rows(self, rows: list[int]) -> None:
        """Copy rows to the device. The program sends them after the reply, without the gaps between them."""
        target = self._rows(rows, "a copy to the device")
        target.shadow[:] = WRITTEN
        self._estimates.add_call("copies", 0, 2 * target.data.size)
        self._transfer = lambda: [self._reader.readinto(row.data) for row in target.data]

    def on_read_rows(self, rows: list[int]) -> None:
        source = self._rows(rows, "a copy from the device")
        self._refuse_undefined(source)
        self._estimates.add_call("copies", 0, 2 * source.data.size)
        self._transfer = lambda: self._connection.sendall(np.ascontiguousarray(source.data).data)

    def on_copy_rows(self, target: list[int], source: list[int]) -> None:
        original = self._rows(source, "the source of a copy")
        copy = self._rows(target, "the target of a copy")
        copy.data[:], copy.shadow[:] = original.data, original.shadow
        self._estimates.add_call("copies", 0, 2 * copy.data.size)

    def on_fill_rows(self, rows: list[int], value: int) -> None:
        target = self._rows(rows, "a memset")
        target.data[:], target.shadow[:] = value % 256, WRITTEN
        self._estimates.add_call("copies", 0, target.data.size)

    def _rows(self, rows: list[int], what: str) -> Allocation:
        address, pitch, width, height = rows
        if not (0 < width <= pitch and height > 0):
            raise JobFault(f"{what} has {height:,} rows of {width:,} bytes, with a pitch of {pitch:,}")
        whole = self._memory.view(address, (height - 1) * pitch + width, what)
        self._mapped.detect_host_writes(address)
        shape, strides = (height, width), (pitch if height > 1 else width, 1)
        return Allocation(as_strided(whole.data, shape, strides), as_strided(whole.shadow, shape, strides))


def _flat(value: Any) -> Iterator[int]:
    if isinstance(value, int):
        yield value
    elif value:
        for item in value:
            yield from _flat(item)


def _plain_name(demangled: str) -> str:
    """`void space::reduce<int, 4>(int*)` becomes `reduce`."""
    name, count = demangled.replace("(anonymous namespace)", ""), 1
    while count:
        name, count = re.subn(r"<[^<>]*>|\([^()]*\)", "", name)
    return re.split(r"[ :]", name.strip())[-1]
