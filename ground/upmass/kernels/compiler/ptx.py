"""Rewrites numba's PTX for the board: ISA 6.3, a single parameter, and no comments or debug data."""

import ast
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from upmass.kernels.signatures import ITEM_BYTES, Argument

_SYMBOL = re.compile(r"(?<![\w$%.])[A-Za-z_$][\w$]*")
_VARIABLE = re.compile(r"(?:\.\w+ )?\.(?:global|shared|const|local) \.align \d+ \.\w+ ([\w$]+)")
_FUNCTION = re.compile(r"(?:\.\w+ )?\.func (?:\(.*?\) )?([\w$]+)")


class SourceLine(NamedTuple):
    file: Path
    line: int


class Statement(NamedTuple):
    text: str
    places: tuple[SourceLine, ...]
    """The source lines that it comes from: the innermost function first, then the calls that led there."""


def read(ptx: str) -> list[Statement]:
    """Split PTX into statements, each with its source lines. Comments and debug data are dropped."""
    # Paths are quoted as in C, with octal escapes.
    quoted = re.findall(r'\.file\s+(\d+)\s+(".*")', ptx)
    files = {number: Path(os.fsdecode(ast.literal_eval("b" + path))) for number, path in quoted}
    code = re.split(r"^\s*\.(?:file|section)\s", re.sub(r"//.*", "", ptx), maxsplit=1, flags=re.M)[0]
    statements = []
    places: tuple[SourceLine, ...] = ()
    callers: dict[SourceLine, tuple[SourceLine, ...]] = {}
    for line in filter(None, (" ".join(line.split()) for line in code.splitlines())):
        if line.startswith(".loc "):
            here, *call = (
                SourceLine(files[f], int(n)) for f, n in re.findall(r"(?:loc|_at) (\d+) (\d+)", line)
            )
            if here.line:
                places = callers[here] = (here, *(callers.get(call[0], call) if call else ()))
        elif line != ".reg .b32 temp_param_reg;":
            if ".entry " in line or _FUNCTION.match(line):
                places = ()
            statements.append(Statement(line, places))
    return statements


def write(statements: list[Statement]) -> str:
    return "".join(f"{statement.text}\n" for statement in statements)


def external_functions(statements: list[Statement]) -> list[str]:
    found = (_FUNCTION.match(text) for text, _ in statements if text.startswith(".extern "))
    return [match[1] for match in found if match]


def finish(
    statements: list[Statement], name: str, arguments: Sequence[Argument], max_registers: int | None
) -> list[Statement]:
    """Rewrite the statements for the board. Each stays one line, so ptxas's errors map to the source."""
    statements = _without_unused_variables(statements)
    statements = list(_with_one_parameter(statements, arguments, max_registers))
    text = "\n".join(statement.text for statement in statements)
    text = re.sub(r"^\.version .*", ".version 6.3", text)
    text = _rename_symbols(text, name)
    text = re.sub(r" ?([,=]) ?", r"\1", text).replace("+0]", "]")
    return [Statement(line, old.places) for line, old in zip(text.split("\n"), statements, strict=True)]


def _without_unused_variables(statements: list[Statement]) -> list[Statement]:
    """Drop the unused environment and error variables that numba declares for each function."""
    used = {symbol for text, _ in statements if not _VARIABLE.match(text) for symbol in _SYMBOL.findall(text)}
    # An initializer may hold another variable's address.
    used.update(symbol for text, _ in statements for symbol in _SYMBOL.findall(text.partition("=")[2]))
    return [each for each in statements if not (found := _VARIABLE.match(each.text)) or found[1] in used]


def _offsets(arguments: Sequence[Argument]) -> tuple[list[int], int]:
    """Return the offsets of numba's parameters in the buffer that upmass_onboard.gpu packs, and its size."""
    offsets: list[int] = []
    start = 0
    for dtype, ndim, _ in arguments:
        size = 8 * (5 + 2 * ndim) if ndim else ITEM_BYTES[dtype]
        width = 8 if ndim else size // 2 if dtype.startswith("complex") else size
        offsets += range(start, start + size, width)
        start += max(size, 8)
    return offsets, start


def _with_one_parameter(
    statements: list[Statement], arguments: Sequence[Argument], max_registers: int | None
) -> Iterator[Statement]:
    offsets, size = _offsets(arguments)
    first = next(index for index, (text, _) in enumerate(statements) if ".entry " in text)
    body = next(index for index in range(first, len(statements)) if statements[index].text == "{")
    entry = statements[first].text.split()[-1].rstrip("()")
    if sum(text.startswith(".param ") for text, _ in statements[first:body]) != len(offsets):
        raise ValueError("numba's parameters are not those of the signature")
    yield from statements[:first]
    parameter = f".param .align 8 .b8 $arguments[{size}]" if size else ""
    limit = f" .maxnreg {max_registers}" if max_registers else ""
    yield Statement(f".visible .entry $entry({parameter}){limit}", ())
    load = re.compile(rf"\[{re.escape(entry)}_param_(\d+)\]")
    for text, places in statements[body:]:
        yield Statement(load.sub(lambda found: f"[$arguments+{offsets[int(found[1])]}]", text), places)


def _rename_symbols(text: str, name: str) -> str:
    """Number the symbols, because numba's names are long and depend on what else was compiled."""
    declared = {"$arguments", *re.findall(r"^([\w$]+):$", text, re.M)}
    for line in text.split("\n"):
        if found := _VARIABLE.match(line) or (not line.startswith(".extern ") and _FUNCTION.match(line)):
            declared.add(found[1])
    declared.update([word for word in _SYMBOL.findall(text) if word.rpartition("_param_")[0] in declared])
    names = {"$entry": name}
    return _SYMBOL.sub(
        lambda found: (
            names.setdefault(found[0], f"${len(names)}")
            if found[0] in declared
            else names.get(found[0], found[0])
        ),
        text,
    )
