"""Barriers and warp operations: what a thread tells the scheduler, and what it does with the answer."""

from collections.abc import Callable

from upmass.emulator.errors import UnsupportedFeature
from upmass.emulator.ptx.syntax import Immediate, Instruction, Operand, registers
from upmass.emulator.runtime import state as s
from upmass.emulator.translator.code import INT, KernelBuilder, ones

_STATUS = {
    "bar": {"popc": s.BARRIER_COUNT, "and": s.BARRIER_ALL, "or": s.BARRIER_ANY, "sync": s.BARRIER},
    "vote": {"all": s.VOTE_ALL, "any": s.VOTE_ANY, "uni": s.VOTE_EQUAL, "ballot": s.VOTE_BALLOT},
    "shfl": {"idx": s.SHUFFLE_INDEX, "up": s.SHUFFLE_UP, "down": s.SHUFFLE_DOWN, "bfly": s.SHUFFLE_XOR},
}
_NOTHING = Immediate(0)


def wait(code: KernelBuilder, instruction: Instruction, suspend: Callable[[int], None]) -> None:
    """Translate an instruction that waits. `suspend` emits the code that suspends the thread."""
    b, sources = code.b, instruction.operands[instruction.has_result :]
    name = instruction.name.replace("barrier", "bar")
    modes = _STATUS.get(name, {})
    status = next((status for mode, status in modes.items() if instruction.has(mode)), None)
    mask: Operand = _NOTHING
    value: Operand = _NOTHING
    if name == "activemask" or instruction.has("warp"):
        status, mask = s.SYNC_WARP, sources[0] if sources else _NOTHING
    elif status is None or (name == "bar" and len(sources) != 1 + instruction.has("red")):
        detail = " with a count of threads" if status else ""
        raise UnsupportedFeature(f"the instruction {instruction.opcode}{detail}")
    elif name == "bar":
        value = sources[-1] if instruction.has("red") else _NOTHING
    else:
        value, mask = sources[0], sources[-1] if instruction.has("sync") else _NOTHING
    kind = "b32" if name == "shfl" else "pred"
    code.set_thread(mask=code.value(mask, "b32"), value=code.value(value, kind))
    code.set_thread(value_shadow=code.shadow(value, kind))
    if name == "shfl":
        code.set_thread(source_lane=code.value(sources[1], "b32"), clamp=code.value(sources[2], "b32"))
    # The source registers are not saved while the thread waits, so note in its record whether the shuffle's
    # lane operands were undefined.
    code.set_thread(undefined_lanes=code.any_undefined(registers(sources[1:3] if name == "shfl" else ())))
    suspend(status)
    if instruction.has_result:
        result, shadow = (b.resize(code.of_thread(field), 32) for field in ("result", "result_shadow"))
        shadow = b.select(b.is_set(code.of_thread("undefined_lanes")), ones(INT), shadow)
        target = instruction.operands[0]
        if isinstance(target, tuple):
            code.assign(target[1], code.of_thread("in_range"), None)
            target = target[0]
        code.assign(target, result, shadow)


def converge(code: KernelBuilder, suspend: Callable[[int], None]) -> None:
    """Wait for the other lanes that are on their way here."""
    code.set_thread(mask=0, value=0, value_shadow=0)
    suspend(s.SYNC_WARP)
