"""The `__constant__` and `__device__` variables that a kernel uses."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from upmass.core.errors import JobError, Problem
from upmass.kernels.compiler import ptx
from upmass.kernels.cuda_c import module
from upmass.kernels.cuda_c.declarations import Declaration

# The compiler's own variables hold strings, initial values and the tables of its math functions.
_COMPILERS_OWN = ("$", "__cudart", "__const", "__unnamed", "_ZTV")


class DeviceVariable(NamedTuple):
    """A variable that the job may set with `set_constant`.

    Attributes:
        symbol: Its name in NVRTC's PTX.
        name: Its name in the source, without any namespace.
        must_be_set: Whether it is `__constant__` and has no value in the source.
    """

    symbol: str
    name: str
    must_be_set: bool


def used_in(statements: list[ptx.Statement], declarations: list[Declaration]) -> Iterator[DeviceVariable]:
    """Raises JobError if the kernel uses one of the host's variables."""
    for symbol, text, named in _declared(statements, declarations):
        name = module.unmangled(symbol)
        if ".global " in text:
            _refuse_host_variable(name, [each for each in named if not each.is_member])
        if found := [each for each in named if each.is_device_code]:
            # The PTX leaves out a value that is all zeros.
            has_value = "=" in text or any(_is_given_a_value(name, each) for each in found)
            yield DeviceVariable(symbol, name, ".const " in text and not has_value)


def changeable(statements: list[ptx.Statement], declarations: list[Declaration]) -> set[str]:
    """Return the symbols of the variables that a kernel or the job may change.

    Those that are const count too, because `set_constant` can change them. The host's const tables do not.
    """
    return {
        symbol
        for symbol, _, named in _declared(statements, declarations)
        if any(each.is_device_code for each in named) or not (named or symbol.startswith(_COMPILERS_OWN))
    }


def for_header(used: list[DeviceVariable]) -> dict[str, list[str]]:
    """Return the fields of a kernel's header that `upmass_onboard.variables` reads."""
    return {
        "variables": sorted(each.name for each in used),
        "constants": sorted(each.name for each in used if each.must_be_set),
    }


def _declared(
    statements: list[ptx.Statement], declarations: list[Declaration]
) -> Iterator[tuple[str, str, list[Declaration]]]:
    """Yield each variable's symbol, its line of PTX, and the declarations of that name in the source."""
    for symbol, ((text, _), *_) in module.items(statements):
        if symbol and re.search(r"\.(const|global) ", text):
            name = module.unmangled(symbol)
            yield symbol, text, [each for each in declarations if name in each.names]


def _is_given_a_value(name: str, declaration: Declaration) -> bool:
    """Whether a value follows this name, and not only another, as in `float a[4], b[4] = {1}`."""
    text = " ".join(token.text for token in declaration.tokens)
    return bool(re.search(rf"\b{name} (?:\[[^]]*\] )*[={{]", text))


def _refuse_host_variable(name: str, found: list[Declaration]) -> None:
    """NVRTC treats a host variable as a device one, so the kernel would not see what main() stores."""
    if found and not any(each.is_device_code or "const" in each.head for each in found):
        fix = "Make it const, pass it as an argument, or mark it __constant__ and call set_constant."
        raise JobError([Problem(found[0].file, found[0].line, f"a kernel uses {name}, a host variable", fix)])
