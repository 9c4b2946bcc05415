"""Rewrites a compiler's PTX for the board: ISA 6.3, a single parameter, and no comments or debug data."""

import ast
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from upmass.core.board import BOARD
from upmass.kernels.signatures import Argument, offsets_of

# A word with a dot after it is an instruction, even where a variable has its name.
_SYMBOL = re.compile(r"(?<![\w$%.])[A-Za-z_$][\w$]*(?![\w$.])")
_VARIABLE = re.compile(r"(?:\.\w+ )?\.(?:global|shared|const|local) (?:\S+\) )?\.align \d+ \.\w+ ([\w$]+)")
_FUNCTION = re.compile(r"(?:\.\w+ )?\.func (?:\(.*?\) )?([\w$]+)")
_ENTRY = re.compile(r"(?:\.\w+ )?\.entry ([\w$]+)")


class SourceLine(NamedTuple):
    file: Path
    line: int


class Statement(NamedTuple):
    text: str
    places: tuple[SourceLine, ...]
    """The source lines that it comes from: the innermost function first, then the calls that led there."""


class Layout(NamedTuple):
    """Where each of the compiler's parameters lies in the buffer that upmass_onboard.gpu packs."""

    offsets: list[int]
    size: int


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


def symbols(text: str) -> list[str]:
    return _SYMBOL.findall(text)


def declared_name(text: str) -> str:
    """Return the name of the kernel, function or variable that a statement begins, or "" for any other."""
    found = _ENTRY.match(text) or _FUNCTION.match(text) or _VARIABLE.match(text)
    return found[1] if found else ""


def calls_to(function: str, statements: list[Statement]) -> list[SourceLine]:
    return [place for text, places in statements if text.startswith(f"{function},") for place in places]


def external_functions(statements: list[Statement]) -> list[str]:
    found = (_FUNCTION.match(text) for text, _ in statements if text.startswith(".extern "))
    return [match[1] for match in found if match]


def finish(
    statements: list[Statement], name: str, layout: Layout, max_registers: int | None, names: dict[str, str]
) -> list[Statement]:
    """Rewrite the statements for the board. Each stays one line, so ptxas's errors map to the source.

    `names` has the symbols that must not be numbered, each with the name that it is to have.
    """
    statements = _without_unused_variables(statements)
    statements = list(_with_one_parameter(statements, "$entry", layout, max_registers))
    return _compacted(statements, {"$entry": name, **names})


def finish_together(
    common: list[Statement], kernels: dict[str, tuple[list[Statement], Layout]], names: dict[str, str]
) -> list[Statement]:
    """As `finish`, for several kernels by their names, which follow the `common` statements that they use."""
    statements, entries = list(common), {f"$entry{number}": name for number, name in enumerate(kernels)}
    for entry, (kernel, layout) in zip(entries, kernels.values(), strict=True):
        statements += _with_one_parameter(kernel, entry, layout, None)
    return _compacted(_without_unused_variables(statements), entries | names)


def _compacted(statements: list[Statement], names: dict[str, str]) -> list[Statement]:
    text = "\n".join(statement.text for statement in statements)
    text = re.sub(r"^\.version .*", f".version {BOARD.ptx}", text)
    text = _rename_symbols(text, names)
    text = re.sub(r" ?([,=]) ?", r"\1", text).replace("+0]", "]")
    return [Statement(line, old.places) for line, old in zip(text.split("\n"), statements, strict=True)]


def _without_unused_variables(statements: list[Statement]) -> list[Statement]:
    """Drop the unused environment and error variables that numba declares for each function."""
    used = {symbol for text, _ in statements if not _VARIABLE.match(text) for symbol in _SYMBOL.findall(text)}
    # An initializer may hold another variable's address.
    used.update(symbol for text, _ in statements for symbol in _SYMBOL.findall(text.partition("=")[2]))
    return [each for each in statements if not (found := _VARIABLE.match(each.text)) or found[1] in used]


def numba_layout(arguments: Sequence[Argument]) -> Layout:
    """numba takes a tuple as its members, an array as its fields, and a complex number as its parts."""
    leaves = [leaf for argument in arguments for leaf in argument.leaves()]
    *starts, end = offsets_of(leaves)
    offsets: list[int] = []
    for start, leaf in zip(starts, leaves, strict=True):
        width = 8 if leaf.ndim else leaf.size // 2 if leaf.dtype.startswith("complex") else leaf.size
        offsets += range(start, start + leaf.size, width)
    return Layout(offsets, end)


def _with_one_parameter(
    statements: list[Statement], name: str, layout: Layout, max_registers: int | None
) -> Iterator[Statement]:
    offsets, size = layout
    first = next(index for index, (text, _) in enumerate(statements) if ".entry " in text)
    body = next(index for index in range(first, len(statements)) if statements[index].text == "{")
    entry = statements[first].text.split()[-1].rstrip("()")
    if sum(text.startswith(".param ") for text, _ in statements[first:body]) != len(offsets):
        raise ValueError("the compiler's parameters are not those of the signature")
    yield from statements[:first]
    parameter = f".param .align 8 .b8 $arguments[{size}]" if size else ""
    limit = f" .maxnreg {max_registers}" if max_registers else ""
    yield Statement(f".visible .entry {name}({parameter}){limit}", ())
    # What __launch_bounds__ becomes.
    yield from (each for each in statements[first:body] if each.text.startswith((".maxn", ".minn")))
    use = re.compile(rf"(?<![\w$]){re.escape(entry)}_param_(\d+)(?:\+(\d+))?")
    for text, places in statements[body:]:
        text = use.sub(lambda found: f"$arguments+{offsets[int(found[1])] + int(found[2] or 0)}", text)
        yield Statement(text, places)


def _rename_symbols(text: str, names: dict[str, str]) -> str:
    """Number the symbols, because the compilers' names are long and depend on what else was compiled."""
    declared = {"$arguments", *re.findall(r"^([\w$]+):$", text, re.M)}
    for line in text.split("\n"):
        if found := _VARIABLE.match(line) or (not line.startswith(".extern ") and _FUNCTION.match(line)):
            declared.add(found[1])
    declared.update([word for word in _SYMBOL.findall(text) if word.rpartition("_param_")[0] in declared])
    return _SYMBOL.sub(
        lambda found: (
            names.setdefault(found[0], f"${len(names)}")
            if found[0] in declared
            else names.get(found[0], found[0])
        ),
        text,
    )
