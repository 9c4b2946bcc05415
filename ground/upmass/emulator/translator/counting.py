"""Counts a thread's instructions and memory traffic, from which estimate.py bounds the time on board."""

from upmass.emulator.layout import access_bytes
from upmass.emulator.ptx.syntax import Instruction
from upmass.emulator.runtime import state as s
from upmass.emulator.translator.code import WORD, KernelBuilder

_COUNTERS = ("instructions", "float64_instructions", "global_bytes")


def _is_free(instruction: Instruction) -> bool:
    """Whether the GPU's assembler drops this instruction, or folds it into a neighbour."""
    only_resizes = instruction.name == "cvt" and all(kind[0] != "f" for kind in instruction.types)
    is_operand = instruction.space == "param" or (instruction.space == "const" and not instruction.reads)
    return instruction.name in ("mov", "cvta", "ret", "exit") or is_operand or only_resizes


def count(code: KernelBuilder, instructions: list[Instruction]) -> None:
    """Count a basic block."""
    issued = [each for each in instructions if not _is_free(each)]
    doubles = [each for each in issued if "f64" in each.types and not each.is_access]
    traffic = sum(
        access_bytes(each) for each in issued if each.is_access and each.space in ("global", "generic")
    )
    arithmetic = [each for each in doubles if each.name not in ("selp", "neg", "abs")]
    for counter, amount in zip(_COUNTERS, (len(issued), len(arithmetic), traffic), strict=True):
        if amount:
            slot = code.slot(counter, WORD)
            code.b.store(code.b.add(code.b.load(slot), WORD(amount)), slot)


def add_up(code: KernelBuilder) -> None:
    """Add the counts to the thread's and the launch's records, when the thread ends or is suspended."""
    b = code.b
    for counter in _COUNTERS:
        owner = (code.thread, s.THREAD) if counter == "instructions" else (code.launch, s.LAUNCH)
        b.put(*owner, counter, b.add(b.get(*owner, counter), b.load(code.slot(counter, WORD))))
