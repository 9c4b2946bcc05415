"""Handles the events that a running launch reports, and describes what went wrong."""

import ctypes
from collections.abc import Collection, Sequence
from functools import partial

import numpy as np

from upmass.emulator import printing
from upmass.emulator.errors import ASSERT, ILLEGAL_ADDRESS, JobFault, SilentFault, UnsupportedFeature
from upmass.emulator.memory import SPACING, Memory, region_of
from upmass.emulator.processor import ArrayArgument, LaunchRequest, Processor
from upmass.emulator.ptx.syntax import PtxVariable
from upmass.emulator.runtime import state as s
from upmass.emulator.translated import IN_LIBRARY, TranslatedKernel
from upmass.kernels import CHECK_FAILED

_HOST_MEMORY = "the host's own memory. Copy that to the device, and pass the device's pointer"
_FAULTS = {
    s.SPLIT_BARRIER: "threads of one warp wait at different barriers, which is undefined on a GPU",
    s.SPLIT_WARP: "a warp operation's mask names a lane that waits elsewhere, which is undefined on a GPU",
    s.TRAP: "it ran a trap, which ends the launch on a GPU",
    s.TOO_DEEP: f"its calls nest more than {s.MAX_CALL_DEPTH} deep, which overflows a GPU thread's stack",
}


class Findings:
    """
    Args:
        allowed: The kinds of finding that the job allows in this kernel.

    Attributes:
        failure: The first thing that went wrong, which has stopped the launch.
        allowed_findings: The first finding of each kind that was allowed.
        stopped_at: Where a thread was when the launch was stopped from outside.
    """

    def __init__(
        self,
        program: TranslatedKernel,
        launch: LaunchRequest,
        processor: Processor,
        memory: Memory,
        arrays: list[ArrayArgument],
        allowed: Collection[str],
    ) -> None:
        self._program, self._launch, self._processor, self._memory = program, launch, processor, memory
        self._arrays, self._allowed = arrays, allowed
        self.failure: Exception | None = None
        self.allowed_findings: dict[str, str] = {}
        self.printed = ""
        self.stopped_at = f"kernel {program.name}"

    def on_event(self, event: int, site: int, first: int, second: int) -> int:
        """Handle an event. Machine code calls this, so it must not raise."""
        try:
            if event == s.NEW_ORIGIN:
                return self._origin(site, first)
            if event == s.BAD_WRITE and self._memory.make_writable(first, second):
                return 1
            if not self._processor.state["stop"]:
                self._handle(event, site, first, second)
            elif not self.failure and event in (s.STOPPED, s.TOO_DEEP):
                self.stopped_at = self._where(site)
        except Exception as error:
            self.failure = self.failure or error
            self._processor.stop()
        return 0

    def _handle(self, event: int, site: int, first: int, second: int) -> None:
        if event in (s.BAD_READ, s.BAD_WRITE):
            self._bad_access(event == s.BAD_WRITE, site, first % 2**64, second)
        elif event == s.RACE:
            self._race(site, first, second)
        elif event == s.UNDEFINED_BRANCH:
            origin = int(self._processor.running["origin"])
            if self._in_library(site) and (
                not origin or (origin < 0 and self._reads_library_scratch(-1 - origin))
            ):
                return
            decided = f"a write at {self._program.place(site)} depends on that"
            raise SilentFault(f"{self._last_undefined_read()}, and {decided}", ILLEGAL_ADDRESS)
        elif event == s.EXTERNAL_CALL:
            self._external_call(site)
        elif event == s.UNSUPPORTED:
            program = self._program
            raise UnsupportedFeature(
                f"kernel {program.name} uses {program.unsupported(site)}, at {program.place(site)}"
            )
        else:
            self._fail_unless_allowed("", self._where(site), _FAULTS[event])

    def _fail_unless_allowed(self, kind: str, where: str, message: str) -> None:
        if kind not in self._allowed:
            raise (SilentFault if kind == "race" else JobFault)(f"{where}: {message}", ILLEGAL_ADDRESS)
        self.allowed_findings.setdefault(kind, f"{where}: {message}")

    def _thread(self, number: int | None = None, block: int | None = None) -> str:
        number = self._processor.running["number"] if number is None else number
        block = self._processor.state["block_number"] if block is None else block
        return f"thread {_index(number, self._launch.block)} of block {_index(block, self._launch.grid)}"

    def _where(self, site: int, place: str = "", thread: int | None = None) -> str:
        return f"kernel {self._program.name} at {place or self._program.place(site)}, {self._thread(thread)}"

    def _locate(self, address: int) -> str:
        """Describe an address as an offset into the array that holds it, or into the nearest one."""
        number = region_of(address)
        if number >= s.SMALL_REGIONS and not self._memory.regions[number]["size"]:
            near = (region_of(each.address) for each in self._arrays)
            number = next((each for each in near if abs(each - number) < SPACING // 2), number)
        start, size, *_ = self._memory.regions[number].item()
        ours = [(each.address, each.argument) for each in self._arrays if region_of(each.address) == number]
        if not start or (number >= s.SMALL_REGIONS and not size):
            is_host = not start and s.SMALL_REGIONS <= number < s.FIRST_DEVICE_REGION
            return f"address {address:#x}, which is in " + (_HOST_MEMORY if is_host else "no allocation")
        if ours:
            pointer, argument = max((each for each in ours if each[0] <= address), default=min(ours))
            return f"byte {address - pointer:,} of argument {argument} ({start + size - pointer:,} bytes)"
        names = {s.PARAMETER_REGION: "the parameters", s.LOCAL_REGION: "local memory"}
        names[s.DYNAMIC_SHARED_REGION] = "dynamic shared memory"
        name = names.get(number) or ("a shared array" if number < s.SMALL_REGIONS else "an array")
        return f"byte {address - start:,} of {name} ({size:,} bytes)"

    def _bad_access(self, writes: bool, site: int, address: int, size: int) -> None:
        problem = "misaligned" if address % size else "out of bounds"
        message = f"{problem} {'write' if writes else 'read'} of {size} bytes at {self._locate(address)}"
        if self._processor.running["origin"] and not self._allowed:
            message += f". Before that, {self._last_undefined_read()}"
        self._fail_unless_allowed(
            "" if writes or address % size else "out-of-bounds", self._where(site), message
        )

    def _race(self, site: int, access: int, address: int) -> None:
        block, number = divmod(access >> s.THREAD_SHIFT, s.MAX_THREADS)
        earlier = self._program.layout.accesses[(access >> s.NUMBER_SHIFT) % s.MAX_ACCESSES].site
        # Thrust's scans synchronise their blocks in ways that look like races, and the user cannot fix those.
        if self._in_library(site) and self._in_library(earlier):
            return
        ours, theirs = (self._program.instructions[each].name for each in (site, earlier))
        verbs = {"st": "writes", "atom": "atomically changes", "red": "atomically changes"}
        fix = "Put a barrier between them, or make both atomic"
        if block != self._processor.state["block_number"]:
            fix = "Blocks run in any order: make both atomic, or split the work into two launches"
        sharing = [each.argument for each in self._arrays if 0 <= address - each.address < each.size]
        if len(sharing) > 1:
            fix = f"Arguments {sharing[0]} and {sharing[1]} share this memory: give each an array of its own"
        space = "global" if address >> s.LARGE_SHIFT else "shared"
        message = (
            f"a race in {space} memory: it {verbs.get(ours, 'reads')} {self._locate(address)}, which "
            f"{self._thread(number, block)} {verbs.get(theirs, 'reads')} at {self._program.place(earlier)}, "
            f"and nothing orders the two. {fix}"
        )
        self._fail_unless_allowed("race", self._where(site), message)

    def _describe_read(self, site: int, thread: int | None = None) -> str:
        instruction = self._program.instructions[site]
        if instruction.name == "shfl":
            what = "a shuffle read from a lane that takes no part in it"
        else:
            space = "" if instruction.space == "generic" else f"{instruction.space} "
            what = f"it read {space}memory that nothing wrote"
        return f"{self._where(site, thread=thread)}: {what}"

    def _in_library(self, site: int) -> bool:
        return self._program.place(site).startswith(IN_LIBRARY)

    def _reads_library_scratch(self, site: int) -> bool:
        """Whether Thrust reads its own scratch memory here, as it does past a partial tile's end."""
        return self._in_library(site) and self._program.instructions[site].space != "global"

    def _origin(self, site: int, thread: int) -> int:
        return (
            0
            if self._reads_library_scratch(site)
            else self._memory.new_origin(self._describe_read(site, thread))
        )

    def _last_undefined_read(self) -> str:
        origin = int(self._processor.running["origin"])
        return self._describe_read(-1 - origin) if origin < 0 else self._memory.describe_origin(origin)

    def _read_printed(self, site: int, address: int, size: int) -> bytes:
        """Read a value that a kernel prints. Like a result, it must not come from unwritten memory."""
        shadow = np.frombuffer(self._memory.peek(address, size, "shadow"), np.uint8)
        if self._processor.state["tracks_unwritten"] and (origin := self._memory.origin_in(shadow)):
            printed = f"what is printed at {self._program.place(site)} depends on that"
            raise SilentFault(f"{self._memory.describe_origin(origin)}, and {printed}", ILLEGAL_ADDRESS)
        return self._memory.peek(address, size)

    def _external_call(self, site: int) -> None:
        program, thread = self._program, self._processor.running
        call = program.instructions[site]
        offsets = {
            variable: at for frame in program.layout.frames.values() for variable, at in frame.offsets.items()
        }
        start = int(thread["local"] + thread["frame"])
        values = [
            int.from_bytes(ctypes.string_at(start + offsets[each], each.size), "little", signed=True)
            for each in call.arguments
            if isinstance(each, PtxVariable)
        ]
        if call.callee == CHECK_FAILED and program.checks:
            kind, place, message, allowable = program.checks[values[0]]
            self._fail_unless_allowed(
                kind if allowable else "", self._where(site, place), message.format(*values[1:])
            )
        elif call.callee == "vprintf":
            if len(self.printed) < printing.MAX_PRINTED:
                self.printed += printing.format_message(
                    self._memory, partial(self._read_printed, site), *values
                )
        elif call.callee == "__assertfail":
            # A job cannot allow this one, because CUDA C's assert ends the launch on a GPU, unlike numba's.
            condition = printing.text_at(self._memory, values[0])
            raise JobFault(f"{self._where(site)}: the assertion {condition} is false", ASSERT)
        else:
            raise UnsupportedFeature(f"kernel {program.name} calls {call.callee}, at {program.place(site)}")


def _index(number: int, lengths: Sequence[int]) -> tuple[int, ...]:
    return tuple(int(each) for each in np.unravel_index(number, lengths, order="F"))
