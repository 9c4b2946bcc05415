"""A kernel's printf, which is also what numba's print becomes."""

import re
import struct
from collections.abc import Callable

from upmass.emulator.layout import round_up
from upmass.emulator.memory import Memory

MAX_PRINTED = 2**20  # the size of a GPU's buffer for printf
_FIELD = re.compile(
    r"%(?P<style>[-+ #0]*\d{0,3}(?:\.\d{0,3})?)(?P<length>[hlzjt]*)(?P<kind>[diuoxXcpsfFeEgG%])"
)


def text_at(memory: Memory, address: int) -> str:
    return memory.peek(address, 4096).partition(b"\0")[0].decode(errors="replace")


def format_message(memory: Memory, read: Callable[[int, int], bytes], template: int, values: int) -> str:
    """Format the text at address `template` with the values at `values`, each aligned to its size."""
    offset = 0

    def show(field: re.Match[str]) -> str:
        nonlocal offset
        style, kind = field["style"], field["kind"]
        if kind == "%":
            return "%"
        is_long = kind in "ps" or bool(field["length"].strip("h"))
        code = "d" if kind in "fFeEgG" else ("qQ" if is_long else "iI")[kind not in "di"]
        size = struct.calcsize(code)
        offset = round_up(offset, size) + size
        (value,) = struct.unpack(code, read(values + offset - size, size).ljust(size, b"\0"))
        if kind == "p":
            return hex(value)
        return str(
            f"%{style}{kind}"
            % (text_at(memory, value) if kind == "s" else value % 256 if kind == "c" else value)
        )

    return _FIELD.sub(show, text_at(memory, template))
