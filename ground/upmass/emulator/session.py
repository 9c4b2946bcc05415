"""Serves the requests of one process of the job.

A request is a line of JSON, `[name, argument, ...]`. Its reply is a line of JSON with `value`, or with `code`
and either `fault` or `unsupported`. A launch's reply also has what the kernel `printed`. The bytes of a copy
follow the reply. Arguments are only numbers, PTX and a launch's packed arguments, and every address is looked
up in that process's own allocations.
"""

import json
import select
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from upmass.core.board import MEMORY_BYTES
from upmass.emulator import convolution, toolkit
from upmass.emulator.device import EmulatedDevice
from upmass.emulator.engine.kernel import Kernel
from upmass.emulator.errors import NOT_SUPPORTED, JobFault, Unsupported
from upmass.emulator.launch import ATTRIBUTES, check_arrays, check_shape
from upmass.emulator.memory import Memory

MAX_REQUEST_BYTES = 64 * 2**20


class ClientSession:
    def __init__(self, connection: socket.socket, device: EmulatedDevice) -> None:
        self._connection = connection
        self._reader = connection.makefile("rb")
        self._device = device
        self._memory = Memory(device.budget)
        self._kernels: list[Kernel] = []
        self._reply: dict[str, Any] = {}
        self._transfer: Callable[[], object] | None = None

    def serve(self) -> None:
        try:
            with self._connection, self._reader, suppress(OSError):
                while (line := self._reader.readline(MAX_REQUEST_BYTES)).endswith(b"\n"):
                    self._answer(line)
        finally:
            self._memory.free_all()

    def _answer(self, line: bytes) -> None:
        self._reply = {}
        try:
            name, *arguments = json.loads(line)
            self._reply["value"] = getattr(self, f"on_{name}")(*arguments)
        except JobFault as fault:
            self._reply |= {"code": fault.code, "fault": str(fault)}
        except Unsupported as feature:
            self._reply |= {"code": NOT_SUPPORTED, "unsupported": str(feature)}
        except Exception as error:
            self._reply |= {"code": NOT_SUPPORTED, "unsupported": f"the CPU stand-in failed: {error!r:.600}"}
        self._connection.sendall(json.dumps(self._reply).encode() + b"\n")
        transfer, self._transfer = self._transfer, None
        if transfer:
            transfer()

    def _abandoned(self) -> bool:
        """Whether the client has gone. It sends nothing while it waits, so a readable socket means EOF."""
        with suppress(ValueError, OSError):
            return bool(select.select([self._connection], [], [], 0)[0])
        return False

    def on_attribute(self, number: int) -> int:
        if number not in ATTRIBUTES:
            raise Unsupported(f"device attribute {number}, which only a real GPU has")
        return ATTRIBUTES[number]

    def on_memory_info(self) -> tuple[int, int]:
        return MEMORY_BYTES - self._device.budget.used, MEMORY_BYTES

    def on_allocate(self, size: int) -> int:
        with self._device.working():
            return self._memory.allocate(size)

    def on_free(self, address: int) -> None:
        self._memory.free(address)

    def on_write(self, address: int, size: int) -> None:
        target = self._memory.view(address, size, "a copy to the device")
        self._transfer = lambda: self._reader.readinto(target.data)

    def on_read(self, address: int, size: int) -> None:
        source = self._memory.view(address, size, "a copy from the device")
        self._transfer = lambda: self._connection.sendall(source.data)

    def on_copy(self, target: int, source: int, size: int) -> None:
        with self._device.working():
            data = self._memory.view(source, size, "the source of a copy")
            self._memory.view(target, size, "the target of a copy")[:] = data

    def on_fill(self, address: int, value: int, count: int, width: int) -> None:
        with self._device.working():
            self._memory.view(address, count * width, "a memset").view(f"u{width}")[:] = value % 256**width

    def on_load(self, ptx: str) -> tuple[int, str, int]:
        """Return the kernel's handle, its name, and the size of its arguments."""
        kernel = self._device.load(ptx.encode("latin-1"))
        self._kernels.append(kernel)
        return len(self._kernels), kernel.name, kernel.offsets[-1]

    def on_launch(
        self, handle: int, grid: list[int], block: list[int], shared_bytes: int, packed: str
    ) -> None:
        kernel, arguments = self._kernels[handle - 1], bytes.fromhex(packed)
        check_shape(kernel, grid, block, shared_bytes)
        check_arrays(kernel, arguments, self._memory)
        with self._device.running(kernel, self._abandoned):
            try:
                kernel.run(grid, block, shared_bytes, arguments)
            finally:
                self._reply["printed"] = kernel.printed

    def on_fft(self, *arguments: Any) -> None:
        with self._device.working():
            toolkit.fft(self._memory, *arguments)

    def on_convolve(self, *arguments: Any) -> None:
        with self._device.working():
            convolution.convolve(self._memory, *arguments)

    def on_convolve_transposed(self, *arguments: Any) -> None:
        with self._device.working():
            convolution.convolve_transposed(self._memory, *arguments)

    def on_gemm(self, *arguments: Any) -> None:
        with self._device.working():
            toolkit.gemm(self._memory, *arguments)
