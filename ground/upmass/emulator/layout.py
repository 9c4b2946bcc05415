"""The addresses of one kernel's variables, and the memory that its threads need."""

from dataclasses import dataclass, field

from upmass.emulator.errors import UnsupportedFeature
from upmass.emulator.ptx import dependence
from upmass.emulator.ptx.flow import waits
from upmass.emulator.ptx.syntax import BITS, Function, Instruction, Module, PtxVariable, parts
from upmass.emulator.runtime import state as s


def round_up(number: int, step: int) -> int:
    return -(-number // step) * step


def access_bytes(instruction: Instruction) -> int:
    count = 4 if instruction.has("v4") else 2 if instruction.has("v2") else 1
    return BITS[instruction.types[0]] // 8 * count if instruction.types else 1


@dataclass
class Frame:
    """The local memory of one call: its parameters, those of the calls that it makes, then its arrays."""

    offsets: dict[PtxVariable, int] = field(default_factory=dict)
    arrays_start: int = 0
    size: int = 0


class KernelLayout:
    """What both the translator and a launch need to know of a kernel.

    Attributes:
        functions: The kernel, then every function that it can call.
        parameters: The offset of each of the kernel's parameters.
        shared: The region of each shared variable.
        variables: The module's global and constant variables, in the order of the launch's table.
        local_bytes: The local memory of one thread, with one call of each function.
        max_calls: How deep calls may nest.
        accesses: Every load, store and atomic instruction.
        cell_bytes: The unit in which the race detector watches shared memory, and global memory.
        written: Every register that an instruction writes.
        stack_bytes: Room for the registers that one thread saves, with one call of each function.
        branches_on_data: Whether the contents of memory can affect its branches or its calls.
        threads_wait: Whether a thread can be suspended, so that each needs stacks of its own.
    """

    def __init__(self, module: Module, kernel: Function) -> None:
        self.module, self.kernel = module, kernel
        self.functions = [kernel, *self._callees(kernel)]
        code = [instruction for function in self.functions for instruction in function.instructions]
        self.parameters: dict[PtxVariable, int] = {}
        self.parameter_bytes = _place(kernel.parameters, self.parameters, 0)
        self.variables = [variable for variable in module.variables if variable.space in ("global", "const")]

        shared = _variables(code, "shared")
        static = [variable for variable in shared if variable.size]
        if s.FIRST_STATIC_SHARED_REGION + len(static) > s.SMALL_REGIONS:
            raise UnsupportedFeature(f"a kernel with as many as {len(static)} shared variables")
        self.shared = dict.fromkeys(shared, s.DYNAMIC_SHARED_REGION)
        self.shared.update(zip(static, range(s.FIRST_STATIC_SHARED_REGION, s.SMALL_REGIONS), strict=False))
        self.shared_bytes = _place(static, {}, 0)

        self.frames = {function: _frame(function) for function in self.functions}
        self.local_bytes = sum(frame.size for frame in self.frames.values())
        self.is_recursive = any(function in self._callees(function) for function in self.functions)
        self.max_calls = s.MAX_CALL_DEPTH if self.is_recursive else len(self.functions)
        self.written = {register for instruction in code for register in instruction.writes}
        self.stack_bytes = 16 * (len(self.written) + len(self.functions))
        self.threads_wait = any(waits(each) or each.name == "atom" or each.has("volatile") for each in code)

        self.branches_on_data = dependence.branches_on_data(self.functions)
        self._written_pointers = dependence.written_pointers(self.functions)

        self.accesses = [each for each in code if each.is_access]
        if len(self.accesses) > s.MAX_ACCESSES:
            raise UnsupportedFeature(f"a kernel with over {s.MAX_ACCESSES:,} load and store instructions")
        self.access_count = len([each for each in self.accesses if each.space != "param"])
        self.cell_bytes = {
            "shared": _cell_bytes(self.accesses, ("shared", "generic")),
            "global": _cell_bytes(self.accesses, ("global", "const", "generic")),
        }

    def written_pointers(self, packed: bytes) -> list[int] | None:
        """The addresses in a launch's parameters that the kernel may write through, or None if unknown."""
        if self._written_pointers is None:
            return None
        starts = [
            self.parameters[each.base] + each.offset
            for each in self._written_pointers
            if isinstance(each.base, PtxVariable)
        ]
        return [int.from_bytes(packed[start : start + 8], "little") for start in starts]

    def _callees(self, caller: Function) -> list[Function]:
        found: list[Function] = []
        waiting = [caller]
        while waiting:
            for instruction in waiting.pop().instructions:
                callee = self.module.functions.get(instruction.callee) if instruction.name == "call" else None
                if callee and callee not in found and not callee.is_kernel:
                    found.append(callee)
                    waiting.append(callee)
        return found


def _cell_bytes(accesses: list[Instruction], spaces: tuple[str, ...]) -> int:
    """The unit in which the race detector watches these spaces. Larger cells cost less time and memory.

    Every write must cover whole cells. A narrower read may share a cell of up to four bytes, since a race
    needs a write, which then overlaps it.
    """
    return min(
        (
            max(access_bytes(each), 4 if each.name in ("ld", "ldu") else 1)
            for each in accesses
            if each.space in spaces
        ),
        default=4,
    )


def _variables(code: list[Instruction], space: str) -> list[PtxVariable]:
    used = (part for instruction in code for part in parts(instruction.operands))
    return list(dict.fromkeys(part for part in used if isinstance(part, PtxVariable) and part.space == space))


def _place(variables: list[PtxVariable], offsets: dict[PtxVariable, int], end: int) -> int:
    """Lay the variables out from `end` on, and return the new end."""
    for variable in variables:
        offsets[variable] = round_up(end, variable.alignment)
        end = offsets[variable] + variable.size
    return end


def _frame(function: Function) -> Frame:
    frame = Frame()
    own = [] if function.is_kernel else [*function.parameters, *function.results]
    start = _place(own, frame.offsets, 0)
    # Each call declares its arguments inside braces of its own, so those of different calls can overlap.
    passed = [variable for variable in _variables(function.instructions, "param") if variable.scope]
    ends = [
        _place([variable for variable in passed if variable.scope == scope], frame.offsets, start)
        for scope in {variable.scope for variable in passed}
    ]
    frame.arrays_start = round_up(max(ends, default=start), 16)
    frame.size = _place(_variables(function.instructions, "local"), frame.offsets, frame.arrays_start)
    return frame
