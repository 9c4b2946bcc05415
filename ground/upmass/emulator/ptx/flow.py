"""The control flow of one function: its basic blocks, its live registers, and where branches meet again."""

from dataclasses import dataclass, field
from functools import reduce
from itertools import pairwise
from operator import and_

from upmass.emulator.errors import UnsupportedFeature
from upmass.emulator.ptx.syntax import Function, Instruction, Label, Register

_WAITING = {"bar", "barrier", "shfl", "vote", "activemask"}
_LEAVING = {"ret", "exit", "trap"}


@dataclass(eq=False)
class Block:
    """Instructions that run one after another. Only the last can branch, call or wait.

    Attributes:
        successors: For a guarded branch, its target and then the next block.
        live: The registers that may be read from here on before they are written.
        join: The first block that every path from this one reaches, which is its immediate post-dominator.
        depth: The number of blocks that every path from this one reaches.
    """

    number: int
    instructions: list[Instruction]
    successors: list["Block"] = field(default_factory=list, repr=False)
    live: set[Register] = field(default_factory=set, repr=False)
    join: "Block | None" = field(default=None, repr=False)
    depth: int = 0

    def until_join(self) -> set["Block"]:
        """The blocks that are control-dependent on the branch that ends this one."""
        found: set[Block] = set()
        waiting = list(self.successors)
        while waiting:
            if (block := waiting.pop()) not in found and block is not self.join:
                found.add(block)
                waiting += block.successors
        return found


def runs_in_lockstep(instruction: Instruction) -> bool:
    """Whether a warp's lanes must make this access together.

    Code for Maxwell GPUs may rely on that for volatile accesses to shared memory.
    """
    return instruction.has("volatile") and instruction.space in ("shared", "generic")


def waits(instruction: Instruction) -> bool:
    """Whether a thread stops here for other threads."""
    return instruction.name in _WAITING or runs_in_lockstep(instruction)


def basic_blocks(function: Function) -> list[Block]:
    """Return the blocks in the order of the text, then an empty one through which the function is left."""
    code = function.instructions
    starts = {0, len(code)}
    for position, instruction in enumerate(code):
        if instruction.name == "bra":
            starts.add(_target(instruction))
        if instruction.name in {"bra", "call", *_LEAVING} or waits(instruction):
            starts.add(position + 1)
    spans = pairwise([*sorted(starts), len(code)])
    at = {start: Block(number, code[start:end]) for number, (start, end) in enumerate(spans)}
    blocks = list(at.values())
    for block, following in pairwise(blocks):
        last = block.instructions[-1]
        if last.name == "bra":
            block.successors = [at[_target(last)], following] if last.guard else [at[_target(last)]]
        else:
            block.successors = [blocks[-1] if last.name in _LEAVING else following]
    _find_live_registers(blocks)
    _find_joins(blocks)
    return blocks


def _target(branch: Instruction) -> int:
    match branch.operands:
        case (Label(position),):
            return position
    raise UnsupportedFeature(f"a branch to no label, at line {branch.line + 1} of the PTX")


def _find_live_registers(blocks: list[Block]) -> None:
    written: dict[Block, set[Register]] = {block: set() for block in blocks}
    for block in blocks:
        for instruction in block.instructions:
            block.live.update(set(instruction.reads) - written[block])
            written[block].update(instruction.writes)
    changed = True
    while changed:
        changed = False
        for block in reversed(blocks):
            before = len(block.live)
            for successor in block.successors:
                block.live |= successor.live - written[block]
            changed |= len(block.live) > before


def _find_joins(blocks: list[Block]) -> None:
    # Each block's post-dominators, as one bit for each block.
    reached = dict.fromkeys(blocks, (1 << len(blocks)) - 1)
    reached[blocks[-1]] = 1 << blocks[-1].number
    changed = True
    while changed:
        changed = False
        for block in reversed(blocks[:-1]):
            common = reduce(and_, (reached[successor] for successor in block.successors)) | 1 << block.number
            changed |= common != reached[block]
            reached[block] = common
    owners = {bits: block for block, bits in reached.items()}
    for block in blocks[:-1]:
        # A loop that never ends has no join of its own.
        block.join = owners.get(reached[block] & ~(1 << block.number), blocks[-1])
        block.depth = reached[block].bit_count()
