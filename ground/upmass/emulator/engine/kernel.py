"""A compiled kernel, loaded into this process."""

import ctypes
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from llvmlite import binding as llvm

from upmass.emulator.engine import arguments, machine, program, state as s
from upmass.emulator.errors import ILLEGAL_ADDRESS, JobFault, Unsupported
from upmass.kernels import KernelSource, signatures

MAX_PRINTED = 2**20  # as a GPU's buffer for printf
SCHEDULER_FAULTS = {
    s.SPLIT_BARRIER: "threads of one warp wait at different barriers, which is undefined on a GPU",
    s.SPLIT_WARP: "a warp operation's mask names a lane that waits elsewhere, which is undefined on a GPU",
}
_PRINTED_TYPES: dict[str, type] = {
    "%lld": ctypes.c_int64,
    "%llu": ctypes.c_uint64,
    "%f": ctypes.c_double,
    "%s": ctypes.c_char_p,
}


class Kernel:
    """Runs one launch at a time."""

    def __init__(self, name: str, source: KernelSource, ptx: bytes, cache: Path) -> None:
        self.name = name
        self.arguments = signatures.read(source.signature)
        self.offsets = arguments.offsets(self.arguments)
        self.printed = ""
        self._program = program.obtain(source, ptx, cache)
        self.shared_bytes, self.registers = self._program.shared_bytes, self._program.registers

        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine.target_machine())
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(self._program.code))
        self._engine.finalize_object()
        self._launch = ctypes.CFUNCTYPE(None)(self._engine.get_function_address("launch"))
        self._state = (ctypes.c_int64 * s.WORDS).from_address(self._engine.get_global_value_address("state"))
        self._print_callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.c_void_p)(self._print)
        self._state[s.PRINT] = ctypes.cast(self._print_callback, ctypes.c_void_p).value or 0
        self._why_stopped = ""

    def run(self, grid: Sequence[int], block: Sequence[int], shared_bytes: int, packed: bytes) -> None:
        """`packed` must describe arrays that lie inside memory of ours: see launch.py."""
        state: Any = self._state
        buffer = ctypes.create_string_buffer(packed)
        state[s.GRID_DIM : s.GRID_DIM + 3] = grid
        state[s.BLOCK_DIM : s.BLOCK_DIM + 3] = block
        state[s.BLOCK : s.BLOCK + 3] = (-1, 0, 0)
        state[s.DYNAMIC_SHARED_BYTES] = shared_bytes
        state[s.PARAMETERS] = ctypes.addressof(buffer)
        state[s.STOP] = state[s.FAULT] = state[s.PLACE] = 0
        self.printed = ""
        self._launch()
        if state[s.FAULT]:
            raise self._failure()

    def stop(self, why: str) -> None:
        """End the running launch, from another thread."""
        self._why_stopped = why
        self._state[s.STOP] = 1

    def _failure(self) -> Exception:
        state, fault = self._state, self._state[s.FAULT]
        index = s.SLOTS + state[s.THREAD] * s.SLOT_WORDS + s.INDEX
        where = (
            f"kernel {self.name} at {self._program.places[state[s.PLACE]]}, "
            f"thread {tuple(state[index : index + 3])} of block {tuple(state[s.BLOCK : s.BLOCK + 3])}"
        )
        if fault == s.STOPPED:
            return Unsupported(f"{self._why_stopped}: stopped {where}")
        message = SCHEDULER_FAULTS.get(fault) or self._program.messages[fault]
        return JobFault(f"{where}: {message.format(*state[s.DETAILS : s.SLOTS])}", ILLEGAL_ADDRESS)

    def _print(self, template: bytes, values: int) -> int:
        """numba passes each value of a print() in 8 bytes."""
        addresses = iter(range(values, 2**64, 8))

        def show(match: re.Match[str]) -> str:
            value = _PRINTED_TYPES[match[0]].from_address(next(addresses)).value  # type: ignore[attr-defined]
            return value.decode() if isinstance(value, bytes) else match[0].replace("ll", "") % value

        if len(self.printed) < MAX_PRINTED:
            self.printed += re.sub("|".join(_PRINTED_TYPES), show, template.decode())
        return 0
