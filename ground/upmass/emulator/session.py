"""One process of the job, as the server sees it.

A request is a line of JSON, `[name, argument, ...]`, and so is its reply: `value`, or `code` with `fault` or
`unsupported`; and what a kernel `printed`. The bytes of a copy follow the reply. Arguments are only numbers,
PTX and a launch's packed arguments, and every address is looked up in the process's own memory.
"""

import json
import select
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from upmass.core.board import MEMORY_BYTES

from . import toolkit
from .device import Device
from .engine.kernel import Kernel
from .launch import ATTRIBUTES
from .memory import Memory
from .problems import NOT_SUPPORTED, Fault, Unsupported

MAX_REQUEST_BYTES = 64 * 2**20


class Session:
    def __init__(self, connection: socket.socket, device: Device) -> None:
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
        except Fault as fault:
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
        """A client sends nothing while it waits, so anything to read is the end of the connection."""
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
        """The kernel's handle, its name, and the size of its arguments."""
        kernel = self._device.load(ptx.encode("latin-1"))
        self._kernels.append(kernel)
        return len(self._kernels), kernel.name, kernel.offsets[-1]

    def on_launch(
        self, handle: int, grid: list[int], block: list[int], shared_bytes: int, packed: str
    ) -> None:
        def show(text: str) -> None:
            self._reply["printed"] = text

        self._device.launch(
            self._kernels[handle - 1],
            grid,
            block,
            shared_bytes,
            bytes.fromhex(packed),
            self._memory,
            self._abandoned,
            show,
        )

    def on_fft(self, *arguments: Any) -> None:
        with self._device.working():
            toolkit.fft(self._memory, *arguments)

    def on_gemm(self, *arguments: Any) -> None:
        with self._device.working():
            toolkit.gemm(self._memory, *arguments)
