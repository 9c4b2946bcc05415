"""Data-flow analysis of a PTX function: where its values may come from, and what they are used for."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from upmass.emulator.ptx.flow import Block
from upmass.emulator.ptx.syntax import (
    BITS,
    Address,
    Function,
    Instruction,
    Name,
    Operand,
    PtxVariable,
    Register,
    parts,
    registers,
)

# Atomics that are commonly tried only after a plain read has suggested that they are needed.
COMPARING_ATOMICS = ("cas", "min", "max", "and", "or", "exch")
# All pointers that are loaded from memory count as one source, as any two may point at the same array.
_LOADED_POINTER = Name("a pointer from memory")


@dataclass
class Undefined:
    """Where values from unwritten memory can go.

    Attributes:
        registers: The registers that can hold such a value. The others need no tracking.
        deciding_writes: The blocks whose closing branch can depend on one, and decides whether memory that
            other threads see is written.
        deciding_values: The other blocks with such a branch, each with the registers that depend on it.
    """

    registers: set[Register] = field(default_factory=set)
    deciding_writes: set[Block] = field(default_factory=set)
    deciding_values: dict[Block, set[Register]] = field(default_factory=dict)


def trace_undefined(function: Function, blocks: list[Block]) -> Undefined:
    found = Undefined()
    users: dict[Register, list[Register]] = defaultdict(list)
    fresh: list[Register] = []
    for instruction in function.instructions:
        for register in instruction.reads:
            users[register] += instruction.writes
        is_argument = function.is_kernel and _reads_parameter(instruction, function)
        if instruction.name in ("ld", "ldu", "atom", "shfl") and not is_argument:
            fresh += instruction.writes
    branching = {block for block in blocks if len(block.successors) == 2}
    while fresh:
        found.registers |= _closure(fresh, users)
        fresh = []
        for block in [
            each for each in branching if found.registers.intersection(each.instructions[-1].reads)
        ]:
            branching.remove(block)
            decided = [instruction for each in block.until_join() for instruction in each.instructions]
            if any(map(_is_visible_write, decided)):
                found.deciding_writes.add(block)
            elif block.join:
                written = {register for instruction in decided for register in instruction.writes}
                found.deciding_values[block] = written & block.join.live
                fresh += written & block.join.live
    return found


@dataclass
class SpecialReads:
    """The reads that are sound without synchronisation, or that are themselves a way to synchronise.

    Attributes:
        polls: Atomics whose result is used, and volatile loads that decide a branch.
        preparing: Plain loads that only prepare an atomic on the same array, as in a compare-and-swap loop.
    """

    polls: set[Instruction]
    preparing: set[Instruction]


def classify_reads(function: Function) -> SpecialReads:
    code = function.instructions
    sources = _sources(each for each in code if each.name != "atom")

    def feeding(instructions: Iterable[Instruction]) -> set[Register]:
        return _closure([register for each in instructions for register in each.reads], sources)

    used = {register for instruction in code for register in instruction.reads}
    tested = feeding(each for each in code if each.guard)
    stored = feeding(each for each in code if each.name == "st")
    swaps = [each for each in code if each.name == "atom" and each.has("cas")]
    compared = _closure([register for each in swaps for register in registers(each.operands[2:3])], sources)
    computed_from = _sources(each for each in code if not each.is_access)
    atomics = [
        (each.site, _address_sources(each, code, computed_from))
        for each in code
        if each.name in ("atom", "red") and each.has(*COMPARING_ATOMICS)
        # An exchange that ignores the old value is an unconditional store. Its order is harmless only if the
        # value stored was not loaded from memory.
        if not each.has("exch") or used.intersection(each.writes) or not _stores_data(each, code)
    ]

    def prepares_atomic(load: Instruction) -> bool:
        later = {source for site, sources in atomics if site > load.site for source in sources}
        return bool(
            later and stored.isdisjoint(load.writes) and later & _address_sources(load, code, computed_from)
        )

    loads = [each for each in code if each.name == "ld"]
    return SpecialReads(
        {each for each in code if each.name == "atom" and used.intersection(each.writes)}
        | {each for each in loads if each.has("volatile") and tested.intersection(each.writes)},
        {each for each in loads if compared.intersection(each.writes) or prepares_atomic(each)},
    )


def _address_sources(
    access: Instruction, code: list[Instruction], computed_from: dict[Register, list[Register]]
) -> set[Operand]:
    """The variables, parameters and loaded pointers that an access's address is computed from."""
    address = access.operands[access.has_result]
    behind = _closure(registers(address), computed_from)
    found: set[Operand] = {part for part in parts(address) if isinstance(part, PtxVariable)}
    for each in (each for each in code if behind.intersection(each.writes)):
        if not each.is_access:
            found |= {part for part in parts(each.operands) if isinstance(part, PtxVariable)}
        elif each.space == "param" or (each.types and BITS[each.types[0]] == 64):
            found.add(each.operands[-1] if each.space == "param" else _LOADED_POINTER)
    return found


def _stores_data(atomic: Instruction, code: list[Instruction]) -> bool:
    return any(each.space != "param" for each in _loads_behind(registers(atomic.operands[-1]), code))


def written_pointers(functions: list[Function]) -> list[Address] | None:
    """The kernel's parameters that may point at the global memory that it writes, or None if unknown."""
    kernel, *callees = functions
    stores = [each for each in kernel.instructions if _is_visible_write(each) and each.space != "shared"]
    addresses = [register for each in stores for register in registers(each.operands[each.has_result])]
    loads = _loads_behind(addresses, kernel.instructions)
    wide = [each for each in loads if BITS[each.types[0]] == 64]
    if callees or not all(_reads_parameter(each, kernel) and not each.has("v2") for each in wide):
        return None
    return [operand for each in wide for operand in each.operands if isinstance(operand, Address)]


def branches_on_data(functions: list[Function]) -> bool:
    """Whether the contents of memory can affect a branch or a call. If not, the launch alone decides them."""
    code = [instruction for function in functions for instruction in function.instructions]
    steering = [each for each in code if each.guard or (each.name == "st" and not _is_visible_write(each))]
    loads = _loads_behind([register for each in steering for register in each.reads], code)
    return any(each.space != "param" for each in loads)


def _sources(code: Iterable[Instruction]) -> dict[Register, list[Register]]:
    sources: dict[Register, list[Register]] = defaultdict(list)
    for instruction in code:
        for register in instruction.writes:
            sources[register] += instruction.reads
    return sources


def _loads_behind(start: list[Register], code: list[Instruction]) -> list[Instruction]:
    """The loads and atomics that these registers' values may be computed from."""
    behind = _closure(start, _sources(each for each in code if not each.is_access))
    return [each for each in code if each.is_access and each.types and behind.intersection(each.writes)]


def _closure(start: list[Register], edges: dict[Register, list[Register]]) -> set[Register]:
    found: set[Register] = set()
    while start:
        if (register := start.pop()) not in found:
            found.add(register)
            start += edges[register]
    return found


def _reads_parameter(instruction: Instruction, kernel: Function) -> bool:
    return (
        instruction.space == "param" and getattr(instruction.operands[-1], "base", None) in kernel.parameters
    )


def _is_visible_write(instruction: Instruction) -> bool:
    return instruction.name in ("st", "atom", "red") and instruction.space not in ("local", "param")
