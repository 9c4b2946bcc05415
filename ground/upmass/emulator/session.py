"""Serves the requests of one process of the job.

A request is a line of JSON, `[name, argument, ...]`. Its reply is a line of JSON with `value`, or with `code`
and either `fault` or `unsupported`. A reply may also have what a kernel `printed`, and `records` for the
result. The bytes of a copy follow the reply. Arguments are only numbers, names, PTX and a launch's packed
arguments, and every address is looked up in that process's own allocations.
"""

import json
import select
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from upmass.core.board import BOARD
from upmass.emulator import blas, convolution, fft
from upmass.emulator.attributes import ATTRIBUTES
from upmass.emulator.device import EmulatedDevice
from upmass.emulator.errors import NOT_SUPPORTED, JobFault, SilentFault, UnsupportedFeature
from upmass.emulator.estimate import Estimates
from upmass.emulator.launcher import Launcher
from upmass.emulator.memory import Allocation, Memory
from upmass.emulator.module import LoadedKernel, LoadedModule
from upmass.emulator.processor import LaunchRequest
from upmass.emulator.runtime.state import WRITTEN

MAX_REQUEST_BYTES = 64 * 2**20


class ClientSession:
    def __init__(self, connection: socket.socket, device: EmulatedDevice) -> None:
        self._connection = connection
        self._reader = connection.makefile("rb")
        self._device = device
        self._memory = Memory(device.budget)
        self._estimates = Estimates()
        self._launcher = Launcher(device, self._memory, self._estimates, self._abandoned)
        self._libraries: set[str] = set()
        self._modules: list[LoadedModule] = []
        self._kernels: list[tuple[LoadedModule, LoadedKernel]] = []
        self._transfer: Callable[[], object] | None = None

    def serve(self) -> None:
        try:
            with self._connection, self._reader, suppress(OSError):
                while (line := self._reader.readline(MAX_REQUEST_BYTES)).endswith(b"\n"):
                    self._answer(line)
        finally:
            self._memory.free_all()
            for library in self._libraries:
                self._device.budget.refund(library)

    def _answer(self, line: bytes) -> None:
        reply: dict[str, Any]
        try:
            name, *arguments = json.loads(line)
            reply = {"value": self._carry_out(name, arguments)}
        except JobFault as fault:
            reply = {"code": self._code_of(fault), "fault": str(fault)}
        except UnsupportedFeature as feature:
            reply = {"code": NOT_SUPPORTED, "unsupported": str(feature)}
        except Exception as error:
            reply = {
                "code": NOT_SUPPORTED,
                "unsupported": f"the emulator failed, by a bug in upmass: {error!r:.600}",
            }
        reply["printed"], self._launcher.printed = self._launcher.printed, ""
        reply["records"] = self._new_records(everything=False)
        self._send(reply)
        transfer, self._transfer = self._transfer, None
        if transfer:
            transfer()

    def _carry_out(self, name: str, arguments: list[Any]) -> Any:
        return getattr(self, f"on_{name}")(*arguments)

    def _origin_in(self, result: Allocation) -> int:
        return self._memory.origin_in(result.shadow)

    def _code_of(self, fault: JobFault) -> int:
        return fault.code

    def _send(self, reply: dict[str, Any]) -> None:
        self._connection.sendall(json.dumps(reply).encode() + b"\n")

    def _new_records(self, everything: bool) -> list[dict[str, Any]]:
        records, self._launcher.records = self._launcher.records, []
        totals = self._estimates.take(everything)
        return [*records, *({"estimates": total} for total in totals)]

    def _abandoned(self) -> bool:
        """Whether the client has gone. It sends nothing while it waits, so a readable socket means EOF."""
        with suppress(ValueError, OSError):
            return bool(select.select([self._connection], [], [], 0)[0])
        return False

    def on_start(self, library: str) -> None:
        """Count the memory of a library, and of CUDA itself, against the process until it ends."""
        for name in ("CUDA", library):
            if name not in self._libraries:
                self._device.budget.charge(name)
                self._libraries.add(name)

    def on_attribute(self, number: int) -> int:
        if number not in ATTRIBUTES:
            raise UnsupportedFeature(f"device attribute {number}, which only a real GPU has")
        return ATTRIBUTES[number]

    def on_memory_info(self) -> tuple[int, int]:
        return BOARD.memory_bytes - self._device.budget.used, BOARD.memory_bytes

    def on_allocate(self, size: int) -> int:
        with self._device.working():
            return self._memory.allocate(size)

    def on_free(self, address: int) -> None:
        self._memory.free(address)

    def on_write(self, address: int, size: int) -> None:
        target = self._memory.view(address, size, "a copy to the device")
        target.shadow[:] = WRITTEN
        self._estimates.add_call("copies", 0, 2 * size)
        self._transfer = lambda: self._reader.readinto(target.data.data)

    def on_read(self, address: int, size: int) -> None:
        source = self._memory.view(address, size, "a copy from the device")
        self._refuse_undefined(source)
        self._estimates.add_call("copies", 0, 2 * size)
        self._transfer = lambda: self._connection.sendall(source.data.data)

    def _refuse_undefined(self, source: Allocation) -> None:
        """Raise if values were computed from unwritten memory.

        Bytes that were simply never written are accepted, since the job may ignore them.
        """
        if origin := self._origin_in(source):
            read = self._memory.describe_origin(origin)
            raise SilentFault(f"{read}, and a result that was copied to the host depends on that")

    def on_copy(self, target: int, source: int, size: int) -> None:
        with self._device.working():
            original = self._memory.view(source, size, "the source of a copy")
            copy = self._memory.view(target, size, "the target of a copy")
            copy.data[:], copy.shadow[:] = original.data, original.shadow
            self._estimates.add_call("copies", 0, 2 * size)

    def on_fill(self, address: int, value: int, count: int, width: int) -> None:
        with self._device.working():
            target = self._memory.view(address, count * width, "a memset")
            target.data.view(f"u{width}")[:], target.shadow[:] = value % 256**width, WRITTEN
            self._estimates.add_call("copies", 0, count * width)

    def on_load(self, ptx: str) -> int:
        """Return the module's handle."""
        self._modules.append(LoadedModule(self._device.load(ptx.encode("latin-1")), self._memory))
        return len(self._modules)

    def on_function(self, handle: int, name: str) -> tuple[int, list[tuple[int, int]]]:
        """Return the kernel's handle, and the offset and size of each of its parameters."""
        module = self._modules[handle - 1]
        return self._add_kernel(module, self._device.translate(module.image, name))

    def _add_kernel(self, module: LoadedModule, kernel: LoadedKernel) -> tuple[int, list[tuple[int, int]]]:
        self._kernels.append((module, kernel))
        return len(self._kernels), [(at, each.size) for each, at in kernel.flown.layout.parameters.items()]

    def on_variable(self, handle: int, name: str) -> tuple[int, int]:
        return self._modules[handle - 1].find(name)

    def on_launch(
        self, handle: int, grid: list[int], block: list[int], shared_bytes: int, packed: str
    ) -> None:
        self._launcher.launch(
            *self._kernels[handle - 1], LaunchRequest(grid, block, shared_bytes, bytes.fromhex(packed))
        )

    def on_finish(self) -> list[dict[str, Any]]:
        """Return the records that are still to be sent, as the process is about to end."""
        return self._new_records(everything=True)

    def _call(self, library: str, function: Callable[..., tuple[float, int]], *arguments: Any) -> None:
        with self._device.working():
            self._estimates.add_call(library, *function(self._memory, *arguments))

    def on_fft(self, *arguments: Any) -> None:
        self._call("cuFFT", fft.fft, *arguments)

    def on_convolve(self, *arguments: Any) -> None:
        self._call("cuDNN", convolution.convolve, *arguments)

    def on_convolve_transposed(self, *arguments: Any) -> None:
        self._call("cuDNN", convolution.convolve_transposed, *arguments)

    def on_blas(self, routine: str, *arguments: Any) -> None:
        self._call("cuBLAS", blas.ROUTINES[routine], *arguments)
