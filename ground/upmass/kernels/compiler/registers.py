"""Renames a kernel's registers so that its PTX compresses better. The assembler allocates its own anyway."""

import re
from collections import Counter, defaultdict

from upmass.kernels.compiler.ptx import Statement

_REGISTER = re.compile(r"%(rd|rs|fd|r|f|p)\d+\b")


def reuse_registers(statements: list[Statement]) -> list[Statement]:
    """Values that live between two branches share a few names, so like code becomes the same text."""
    if sum(text == "{" for text, _ in statements) > 1:
        return statements  # Each function or inner block has registers of its own.
    block, uses = 0, defaultdict(list)
    for line, (text, _) in enumerate(statements):
        block += text.endswith(":")
        for found in _REGISTER.finditer(text):
            uses[found[0], found[1]].append((block, line))
        block += "bra" in re.split(r"\W", text)
    # For each kind, the last line that uses each shared name.
    busy_until: dict[str, list[int]] = defaultdict(list)
    names, lasting = {}, []
    for (name, kind), ((first_block, first), *later) in uses.items():
        last_block, last = later[-1] if later else (first_block, first)
        if first_block == last_block and _sets(statements[first].text, name):
            shared = busy_until[kind]
            number = next((at for at, end in enumerate(shared) if end <= first), len(shared))
            shared[number : number + 1] = [last if later else first + 1]
            names[name] = f"%{kind}{number}"
        else:
            lasting.append((name, kind))
    counts = Counter({kind: len(shared) for kind, shared in busy_until.items()})
    for name, kind in lasting:
        names[name] = f"%{kind}{counts[kind]}"
        counts[kind] += 1
    return [Statement(_REGISTER.sub(lambda found: names[found[0]], text), at) for text, at in statements]


def _sets(text: str, name: str) -> bool:
    """Whether the statement always writes this register, and does not read it."""
    operands = text.partition(" ")[2]
    results = operands.partition("}")[0] if operands.startswith("{") else operands.partition(",")[0]
    named = [[found[0] for found in _REGISTER.finditer(part)].count(name) for part in (results, text)]
    return not text.startswith("@") and "[" not in results and named == [1, 1]
