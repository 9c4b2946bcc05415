"""Renumbers the registers of PTX so that it compresses better: the networks' kernels by about a third.

The compiler gives each value a new register, and those numbers are most of what xz cannot predict. The
driver allocates the real registers itself, so the same program comes out.
"""

import re
from collections import Counter, defaultdict
from itertools import count

_REGISTER = re.compile(r"%(?:rd|rs|r|fd|f|p)\d+\b")
# An instruction with no condition, and the registers that it writes.
_WRITING = re.compile(r"(?!st\.|bar|red\.|call)[a-z][\w.]* (%\w+|\{[^}]*\}),(.*)")
_JUMPING = re.compile(r"\b(bra|ret|exit|call)\b|:$")


def reuse_registers(ptx: str) -> str:
    """Give the lowest free number to each register that lives only within one basic block."""
    lines, block, blocks = ptx.split("\n"), 0, []
    uses: dict[str, list[int]] = defaultdict(list)
    for at, line in enumerate(lines):
        blocks.append(block)
        block += bool(_JUMPING.search(line))
        for register in _REGISTER.findall(line):
            uses[register].append(at)

    names: dict[str, str] = {}
    free_from: dict[str, int] = {}
    for register, (first, *later) in uses.items():
        last, writing = max([first, *later]), _WRITING.match(lines[first])
        if blocks[first] == blocks[last] and writing and register not in _REGISTER.findall(writing[2]):
            # If a line writes several registers, none may reuse the number of one that it reads.
            line_now = first - (writing[1] != register)
            choices = (f"{_kind(register)}{number}" for number in count())
            names[register] = next(name for name in choices if free_from.get(name, 0) <= line_now)
            free_from[names[register]] = last
    totals = Counter(map(_kind, free_from))
    for register in uses:
        if register not in names:
            names[register] = f"{_kind(register)}{totals[_kind(register)]}"
            totals[_kind(register)] += 1
    ptx = re.sub(r"(%[a-z]+)<\d+>", lambda found: f"{found[1]}<{totals[found[1]] or 1}>", ptx)
    return _REGISTER.sub(lambda found: names[found[0]], ptx)


def _kind(register: str) -> str:
    return register.rstrip("0123456789")
