"""Translates a kernel's functions block by block, and joins the blocks by their branches."""

from functools import partial

from llvmlite import ir

from upmass.emulator.errors import UnsupportedFeature
from upmass.emulator.layout import KernelLayout
from upmass.emulator.ptx import dependence, flow
from upmass.emulator.ptx.flow import Block
from upmass.emulator.ptx.syntax import Function, Instruction, Register
from upmass.emulator.runtime import state as s
from upmass.emulator.translator import accesses, counting, operations, waits
from upmass.emulator.translator.code import WORD, KernelBuilder, ones
from upmass.emulator.translator.stacks import Stacks


def translate(layout: KernelLayout, tracks_unwritten: bool) -> tuple[str, dict[int, str]]:
    """Return a kernel's LLVM IR, and the unsupported feature at each site that cannot run."""
    code = KernelBuilder(layout, tracks_unwritten)
    functions = [_FunctionTranslator(code, function) for function in layout.functions]
    code.tracked.update(*(each.undefined.registers for each in functions))
    code.tracks_branches = any(each.undefined.deciding_values for each in functions)
    stacks = Stacks(code, {each.function: each.starts[each.blocks[0]] for each in functions})
    unsupported: dict[int, str] = {}
    for each in functions:
        unsupported |= each.translate(stacks)
    stacks.finish()
    return str(code.module), unsupported


class _FunctionTranslator:
    def __init__(self, code: KernelBuilder, function: Function) -> None:
        self.code, self.function = code, function
        self.blocks = flow.basic_blocks(function)
        self.starts = {block: code.function.append_basic_block() for block in self.blocks}
        self.reads = dependence.classify_reads(function)
        self.undefined = dependence.Undefined()
        if code.tracks_unwritten:
            self.undefined = dependence.trace_undefined(function, self.blocks)

    def translate(self, stacks: Stacks) -> dict[int, str]:
        code, b, unsupported = self.code, self.code.b, {}
        code.frame, self.stacks = code.layout.frames[self.function], stacks
        for block in self.blocks:
            b.position_at_end(self.starts[block])
            self.rejoin(block)
            counting.count(code, block.instructions)
            for instruction in block.instructions:
                try:
                    self.translate_instruction(instruction, block)
                except UnsupportedFeature as feature:
                    # The launch fails only if a thread reaches this instruction.
                    unsupported[instruction.site] = str(feature)
                    self.end_thread(s.UNSUPPORTED, instruction)
                    break
            if block.successors and not b.block.is_terminated:
                b.branch(self.starts[block.successors[0]])
        if self.function.is_kernel:
            b.branch(stacks.end)
        else:
            stacks.return_to_caller()
        return unsupported

    def translate_instruction(self, instruction: Instruction, block: Block) -> None:
        code, name = self.code, instruction.name
        # A checked build runs only for its index checks. If those depend on no loaded data, as is usual, its
        # loads and stores can be left out.
        is_needed = code.tracks_unwritten or code.layout.branches_on_data
        if instruction.is_access and instruction.space not in ("param", "local") and not is_needed:
            return
        if flow.waits(instruction):
            live = block.successors[0].live - set(instruction.writes)
            if not instruction.is_access:
                waits.wait(code, instruction, partial(self.suspend, instruction, block, live))
                return
            waits.converge(code, partial(self.suspend, instruction, block, live | set(instruction.reads)))
        if name in ("ld", "ldu"):
            accesses.load(code, instruction, self.reads)
        elif name == "st":
            accesses.store(code, instruction)
        elif name in ("atom", "red"):
            accesses.atomic(code, instruction, self.reads)
        elif name == "membar":
            with code.b.if_then(code.detects_races):
                whole_device = WORD(int(not instruction.has("cta")))
                code.b.external("upmass_fence", ir.VoidType(), code.launch, code.thread, whole_device)
        elif name == "bra":
            self.branch(instruction, block)
        elif name == "call":
            self.stacks.call(instruction, block.successors[0].live)
        elif name == "trap":
            self.end_thread(s.TRAP, instruction)
        elif name == "exit":
            code.b.branch(self.stacks.end)
        elif name not in ("ret", "prefetch", "prefetchu"):
            operations.compute(code, instruction)

    def end_thread(self, event: int, instruction: Instruction) -> None:
        self.code.report(event, instruction.site)
        self.code.b.branch(self.stacks.end)

    def suspend(self, instruction: Instruction, block: Block, live: set[Register], status: int) -> None:
        # The lanes with the highest rank are furthest behind, and resume first. A lane in a callee ranks
        # highest, then one with more post-dominators left, then one later in the code.
        rank = (not self.function.is_kernel) << 48 | block.depth << 24 | block.number
        self.stacks.suspend(live, instruction.site, rank, status)

    def branch(self, instruction: Instruction, block: Block) -> None:
        code, b, target = self.code, self.code.b, block.successors[0]
        if block in self.undefined.deciding_writes:
            with b.if_then(code.any_undefined(instruction.reads), likely=False):
                code.report(s.UNDEFINED_BRANCH, instruction.site)
        elif block in self.undefined.deciding_values:
            with b.if_then(code.any_undefined(instruction.reads), likely=False):
                outer = code.of_thread("undefined_branch")
                code.set_thread(undefined_branch=b.select(b.is_set(outer), outer, WORD(instruction.site + 1)))
        if instruction.guard:
            taken = code.function.append_basic_block()
            b.cbranch(code.value(instruction.guard, "pred"), taken, self.starts[block.successors[1]])
            b.position_at_end(taken)
        # A backward branch closes a loop. Test there whether the launch must stop, and yield to other threads
        # if the loop polls memory.
        if loop := self.blocks[target.number : block.number + 1]:
            with b.if_then(code.stopping(), likely=False):
                self.end_thread(s.STOPPED, instruction)
            polls = self.reads.polls.intersection(each for part in loop for each in part.instructions)
            if not all(map(flow.waits, polls)):
                self.suspend(instruction, block, target.live, s.READY)
        b.branch(self.starts[target])

    def rejoin(self, block: Block) -> None:
        """Where a branch on an undefined value rejoins, mark the registers that it set as undefined."""
        code, b = self.code, self.code.b
        for source, decided in self.undefined.deciding_values.items():
            if source.join is block:
                mark = WORD(source.instructions[-1].site + 1)
                with b.if_then(b.icmp_unsigned("==", code.of_thread("undefined_branch"), mark), likely=False):
                    code.set_thread(undefined_branch=0)
                    for shadow in (code.slots(register)[1] for register in decided):
                        b.store(ones(shadow.type.pointee), shadow)
