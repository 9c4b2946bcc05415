"""Finds where it matters that plain char is unsigned on the board, and signed on a PC.

The module is compiled both ways, and a kernel whose instructions differ gets a warning.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

from upmass.core.errors import Problem
from upmass.kernels.compiler.diagnostics import Diagnostics
from upmass.kernels.compiler.ptx import Statement
from upmass.kernels.cuda_c.declarations import Declaration
from upmass.kernels.cuda_c.sources import Sources

FIX = "Write signed char for a PC's result, or unsigned char for the board's."

_PLAIN_CHAR = re.compile(r"(?<!signed )\bchar\b|'\\[x23]")
_REGISTER_OR_LABEL = re.compile(r"%[a-z]+\d+|\$[\w$]+")


def is_used(names: set[str], declarations: list[Declaration], sources: Sources, kernels: list[str]) -> bool:
    """Whether the kernels, which use these names, may use plain char. If not, one compilation is saved."""
    used = [each for each in declarations if each.names & names or not each.names]
    texts = [" ".join(token.text for token in each.tokens) for each in used]
    texts += [token.text for file in sources.files.values() for token in file.tokens.directives]
    return any(map(_PLAIN_CHAR.search, [*texts, *kernels]))


def warnings(
    unsigned: list[Statement], signed: list[Statement], diagnostics: Diagnostics
) -> Iterator[Problem]:
    """Warn at the first instruction that differs between the two builds of a kernel."""
    for ours, theirs in zip(_instructions(unsigned), _instructions(signed), strict=False):
        if ours.text != theirs.text:
            message = (
                "char is unsigned on the board, so a value over 127 gives another result here than on a PC"
            )
            yield replace(diagnostics.at([*theirs.places, *ours.places], message, FIX), severity="warning")
            return


def _instructions(statements: list[Statement]) -> list[Statement]:
    return [
        Statement(_REGISTER_OR_LABEL.sub("", text), places)
        for text, places in statements
        if not text.startswith(".")
    ]
