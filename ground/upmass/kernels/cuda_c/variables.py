"""The `__constant__` and `__device__` variables that a kernel uses. Each kernel has its own copy of them."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from upmass.core.errors import Problem
from upmass.kernels.compiler import ptx
from upmass.kernels.cuda_c import module
from upmass.kernels.cuda_c.declarations import Declaration


class Variable(NamedTuple):
    """One such variable.

    Attributes:
        symbol: Its name in NVRTC's PTX.
        name: Its name in the source, without any namespace.
        must_be_set: Whether it is `__constant__` and has no value in the source.
        is_writable: Whether a kernel may write to it.
    """

    symbol: str
    name: str
    declaration: Declaration
    must_be_set: bool
    is_writable: bool


def used_in(statements: list[ptx.Statement], declarations: list[Declaration]) -> Iterator[Variable]:
    for symbol, ((text, _), *_) in module.items(statements):
        name, space = module.unmangled(symbol), re.search(r"\.(const|global) ", text)
        found = [each for each in declarations if name in each.names and each.is_device_code]
        if space and found:
            # The PTX leaves out a value that is all zeros.
            has_value = "=" in text or any(token.text in "={" for each in found for token in each.tokens)
            is_writable = space[1] == "global" and not found[0].head & {"const", "constexpr"}
            yield Variable(symbol, name, found[0], space[1] == "const" and not has_value, is_writable)


def sharing_warnings(users: dict[Variable, set[str]]) -> Iterator[Problem]:
    for variable, kernels in users.items():
        if variable.is_writable and len(kernels) > 1:
            message = f"each of the kernels {', '.join(sorted(kernels))} has its own {variable.name}"
            fix = "To share it, pass it to them as a device array. If nothing writes to it, make it const."
            yield Problem(variable.declaration.file, variable.declaration.line, message, fix, "warning")
