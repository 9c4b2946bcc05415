"""Suspends and resumes a thread, and calls its device functions.

A thread that waits or calls saves its live registers on a stack of its own, and notes a resume point.
So all of a kernel's functions become one function of the host's, and any of them can be suspended.
"""

from llvmlite import ir

from upmass.emulator.errors import UnsupportedFeature
from upmass.emulator.layout import round_up
from upmass.emulator.ptx.syntax import Function, Instruction, Operand, PtxVariable, Register
from upmass.emulator.runtime import state as s
from upmass.emulator.translator import counting
from upmass.emulator.translator.code import BIT, BYTE, WORD, KernelBuilder, Value


class Stacks:
    """Builds the ways into and out of `run_thread`.

    Args:
        entrances: The first block of each of the kernel's functions.

    Attributes:
        end: The block that ends the thread.
    """

    def __init__(self, code: KernelBuilder, entrances: dict[Function, ir.Block]) -> None:
        self._code, self._b, self._entrances = code, code.b, entrances
        b, new_block = code.b, code.function.append_basic_block
        self._first, self._dispatch, self._leave, self.end = b.block, new_block(), new_block(), new_block()
        self._map_local_memory(code.of_thread("local_size"))
        b.branch(self._dispatch)
        b.position_at_end(self._dispatch)
        self._resume_points = b.switch(code.of_thread("resume_point"), self.end)
        self._resume_here()
        code.set_thread(stack_top=code.of_thread("stack"), frame=0, call_depth=0)
        self._enter(code.layout.kernel)

    def finish(self) -> None:
        b = self._b
        b.position_at_end(self.end)
        self._code.set_thread(status=s.DONE)
        b.branch(self._leave)
        b.position_at_end(self._leave)
        counting.add_up(self._code)
        b.ret(WORD(0))
        self._code.prologue.branch(self._first)

    def suspend(self, live: set[Register], site: int, rank: int, status: int) -> None:
        """Emit code that suspends the thread with this status. Code emitted next runs when it resumes."""
        slots = self._save(live)
        self._code.set_thread(
            status=status, site=site, rank=rank, resume_point=len(self._resume_points.cases)
        )
        self._b.branch(self._leave)
        self._resume_here()
        self._restore(slots)

    def call(self, instruction: Instruction, live: set[Register]) -> None:
        b, code, frame, layout = self._b, self._code, self._code.frame, self._code.layout
        arguments, results = self._in_frame(instruction.arguments), self._in_frame(instruction.results)
        if not instruction.callee:
            raise UnsupportedFeature("a call through a pointer")
        callee = layout.module.functions.get(instruction.callee)
        if callee is None or callee.is_kernel:
            code.report(s.EXTERNAL_CALL, instruction.site)
            return
        too_deep = b.icmp_signed(">=", code.of_thread("call_depth"), WORD(layout.max_calls))
        with b.if_then(b.or_(too_deep, code.stopping()), likely=False):
            code.report(s.TOO_DEEP, instruction.site)
            b.branch(self.end)
        step = round_up(frame.size, 16)
        theirs = {variable: step + offset for variable, offset in layout.frames[callee].offsets.items()}
        for ours, parameter in zip(arguments, callee.parameters, strict=True):
            self._copy(theirs[parameter], frame.offsets[ours], min(ours.size, parameter.size))
        slots = self._save(live)
        b.write(WORD(len(self._resume_points.cases)), code.of_thread("stack_top"), 8 * len(slots))
        self._move(stack_top=8 * len(slots) + 8, frame=step, call_depth=1)
        self._enter(callee)

        self._resume_here()
        self._move(stack_top=-8 * len(slots) - 8, frame=-step, call_depth=-1)
        self._restore(slots)
        self._map_local_memory(b.add(code.of_thread("frame"), WORD(frame.size)))
        for ours, result in zip(results, callee.results, strict=False):
            self._copy(frame.offsets[ours], theirs[result], min(ours.size, result.size))

    def return_to_caller(self) -> None:
        self._code.set_thread(resume_point=self._b.read(self._code.of_thread("stack_top"), WORD, -8))
        self._b.branch(self._dispatch)

    def _in_frame(self, operands: tuple[Operand, ...]) -> list[PtxVariable]:
        found = [
            each for each in operands if isinstance(each, PtxVariable) and each in self._code.frame.offsets
        ]
        if len(found) < len(operands):
            raise UnsupportedFeature("a call that passes registers")
        return found

    def _resume_here(self) -> None:
        block = self._code.function.append_basic_block()
        self._resume_points.add_case(WORD(len(self._resume_points.cases)), block)
        self._b.position_at_end(block)

    def _enter(self, function: Function) -> None:
        b, code, frame = self._b, self._code, self._code.layout.frames[function]
        self._map_local_memory(b.add(code.of_thread("frame"), WORD(frame.size)))
        if size := frame.size - frame.arrays_start:
            for plane, byte in (("local", s.GARBAGE), ("local_shadow", s.UNWRITTEN)):
                start = b.pointer(code.in_frame(frame.arrays_start, plane), BYTE)
                b.external("llvm.memset.p0.i64", ir.VoidType(), start, BYTE(byte), WORD(size), BIT(0))
        b.branch(self._entrances[function])

    def _map_local_memory(self, size: Value) -> None:
        """Point the local region at this thread's memory, up to the end of its present frame."""
        b, code = self._b, self._code
        if code.layout.local_bytes:
            region = b.add(code.regions, WORD(s.LOCAL_REGION * s.REGION.itemsize))
            code.set_thread(local_size=size)
            b.put(region, s.REGION, "size", size)
            b.put(region, s.REGION, "write_size", size)
            for field, plane in (("data", "local"), ("shadow", "local_shadow")):
                b.put(
                    region,
                    s.REGION,
                    field,
                    b.sub(code.of_thread(plane), WORD(s.region_start(s.LOCAL_REGION))),
                )

    def _save(self, live: set[Register]) -> list[Value]:
        """Return the variables that were saved. A register that nothing writes needs no saving."""
        code, top = self._code, self._code.of_thread("stack_top")
        slots = [slot for register in code.layout.written & live for slot in code.slots(register)]
        for index, slot in enumerate(slots):
            self._b.write(self._b.load(slot), top, 8 * index)
        return slots

    def _restore(self, slots: list[Value]) -> None:
        top = self._code.of_thread("stack_top")
        for index, slot in enumerate(slots):
            self._b.store(self._b.read(top, slot.type.pointee, 8 * index), slot)

    def _move(self, **amounts: int) -> None:
        code = self._code
        code.set_thread(**{name: self._b.add(code.of_thread(name), WORD(by)) for name, by in amounts.items()})

    def _copy(self, target: int, source: int, size: int) -> None:
        for plane in ("local", "local_shadow"):
            ends = (self._b.pointer(self._code.in_frame(offset, plane), BYTE) for offset in (target, source))
            self._b.external("llvm.memcpy.p0.p0.i64", ir.VoidType(), *ends, WORD(size), BIT(0))
