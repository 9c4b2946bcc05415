"""Takes kernels out of the PTX of a whole module, with the functions and variables that they use."""

import re
from collections.abc import Iterator, Sequence

from upmass.kernels.compiler import ptx
from upmass.kernels.signatures import Argument, offsets_of

_PARAMETER = re.compile(r"\.param (?:\.align \d+ )?\.[a-z](\d+) [^[]*(?:\[(\d+)\])?")
_WIDE_LOAD = re.compile(r"ld\.param\.v(?:4(\.\w32)|2(\.\w64)) \{(.*)\}, \[([^+]*)(?:\+(-?\d+))?\];")


def only_kernel(statements: list[ptx.Statement], symbol: str) -> list[ptx.Statement]:
    return used_by_kernels(statements, [symbol]) + entry(statements, symbol)


def used_by_kernels(statements: list[ptx.Statement], symbols: list[str]) -> list[ptx.Statement]:
    """Return the module's first lines, and the functions and variables that these kernels use."""
    found = items(statements)
    needed, new = set[str](), {*symbols, ""}
    while new:
        needed |= new
        new = {word for name, item in found if name in new for text, _ in item for word in ptx.symbols(text)}
        new -= needed
    needed -= set(symbols)
    return _for_the_board([each for name, item in found if name in needed for each in item])


def entry(statements: list[ptx.Statement], symbol: str) -> list[ptx.Statement]:
    """Return the statements of one kernel, without what it calls."""
    own = [each for name, item in items(statements) if name == symbol for each in item]
    return [part for statement in _for_the_board(own) for part in _in_loads_of_8_bytes(statement)]


def _for_the_board(statements: list[ptx.Statement]) -> list[ptx.Statement]:
    # PTX 6.3 lacks .noreturn and the pragma that marks a struct's padding. Both only help the optimiser.
    return [
        ptx.Statement(text.replace(".noreturn", "").strip(), places)
        for text, places in statements
        if text != ".noreturn" and not text.startswith('.pragma "used_bytes_mask')
    ]


def _in_loads_of_8_bytes(statement: ptx.Statement) -> Iterator[ptx.Statement]:
    """A load of 16 bytes must be aligned to 16, but a launch aligns its arguments only to 8."""
    if not (load := _WIDE_LOAD.fullmatch(statement.text)):
        yield statement
        return
    word, double_word, registers, base, offset = load.groups()
    targets = registers.split(", ")
    for half in (0, 1):
        pair = ", ".join(targets[2 * half : 2 * half + 2])
        into = f".v2{word} {{{pair}}}" if word else f"{double_word} {targets[half]}"
        yield statement._replace(text=f"ld.param{into}, [{base}+{int(offset or 0) + 8 * half}];")


def parameter_sizes(kernel: list[ptx.Statement]) -> list[int]:
    """Return the bytes of each parameter of a kernel, from the statements that `entry` gives."""
    texts = [text for text, _ in kernel]
    found = filter(None, map(_PARAMETER.match, texts[: texts.index("{")]))
    return [int(each[1]) // 8 * int(each[2] or 1) for each in found]


def layout_of(arguments: Sequence[Argument]) -> ptx.Layout:
    *offsets, size = offsets_of(arguments)
    return ptx.Layout(offsets, size)


def items(statements: list[ptx.Statement]) -> list[tuple[str, list[ptx.Statement]]]:
    """Group the statements of each function and variable under its name. Other statements have no name."""
    found: list[tuple[str, list[ptx.Statement]]] = []
    depth, is_open = 0, False
    for statement in statements:
        if not is_open:
            found.append((ptx.declared_name(statement.text), []))
        found[-1][1].append(statement)
        depth += statement.text.count("{") - statement.text.count("}")
        is_open = bool(found[-1][0]) and (depth > 0 or not statement.text.endswith((";", "}")))
    return found


def unmangled(symbol: str) -> str:
    """Return the last part of a C++ name: `taps` for _ZN6filter4tapsE."""
    return _split_symbol(symbol)[0][-1]


def is_named(symbol: str, function: str) -> bool:
    """Whether this is the symbol of a function such as `image::blur`, and not of a template's instance."""
    parts, rest = _split_symbol(symbol)
    return "::".join(parts) == function and not rest.startswith("I")


def _split_symbol(symbol: str) -> tuple[list[str], str]:
    """Return the named namespaces and the name in a mangled symbol, and the text that follows them."""
    parts: list[str] = []
    rest = symbol[2:] if symbol.startswith("_Z") else ""
    is_nested = rest.startswith("N")
    while (part := re.match(r"[NL]*(\d+)", rest)) and (is_nested or not parts):
        end = part.end() + int(part[1])
        parts.append(rest[part.end() : end])
        rest = rest[end:]
    return [part for part in parts if not part.startswith(("_GLOBAL__N", "_INTERNAL_"))] or [symbol], rest
