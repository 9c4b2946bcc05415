"""Warns of accidental float64. The PTX shows where it is computed, and the source shows what caused it."""

import ast
import linecache
import re
from collections.abc import Iterable, Iterator

from upmass.core.board import BOARD
from upmass.core.errors import Problem
from upmass.kernels.compiler.diagnostics import Diagnostics
from upmass.kernels.compiler.ptx import SourceLine, Statement
from upmass.kernels.signatures import Argument

_ARITHMETIC = re.compile(r"\b(add|sub|mul|fma|mad|div|rcp|sqrt|rsqrt|min|max|setp)\.[\w.]*f64 ")
# sinf and cosf scale very large arguments by this float64; no change to a kernel avoids it.
_ANGLE_REDUCTION = "0d3BF921FB54442D19"
_MESSAGE = (
    "this makes it compute in float64, which a Jetson does"
    f" up to {BOARD.cores // BOARD.float64_units} times slower than float32"
)
_GENERAL_FIX = "Wrap each number that meets a float or a `/` in numba's float32(), as in x * float32(0.1)."
_INHERITED_FIX = (
    "The float64 starts elsewhere: in an accumulator (write s = float32(0), not s = 0.0), in an argument"
    " from the caller, or in an integer that meets a float. Wrap it there in numba's float32()."
)


def is_asked_for(arguments: Iterable[Argument]) -> bool:
    return any(leaf.dtype in ("float64", "complex128") for each in arguments for leaf in each.leaves())


def call_chains(statements: list[Statement], diagnostics: Diagnostics) -> set[tuple[SourceLine, ...]]:
    """Return the call chain, innermost line first, of each instruction that computes in float64."""
    chains = {
        tuple(place for place in places if diagnostics.is_job_file(place.file))
        for text, places in statements
        if _ARITHMETIC.search(text) and _ANGLE_REDUCTION not in text
        # numba's random numbers pass through float64, whatever the kernel asks for.
        if not any(place.file.match("numba/cuda/random.py") for place in places)
    }
    return chains - {()}


def warning(place: SourceLine, fix: str, diagnostics: Diagnostics) -> Problem:
    return diagnostics.warning([place], _MESSAGE, fix)


def warnings(statements: list[Statement], diagnostics: Diagnostics) -> list[Problem]:
    """Return a warning for each line that makes a numba kernel compute in float64."""
    causes = dict(
        sorted(cause for chain in call_chains(statements, diagnostics) for cause in _origins(chain))
    )
    return [warning(place, fix, diagnostics) for place, fix in causes.items()]


def _origins(chain: tuple[SourceLine, ...]) -> list[tuple[SourceLine, str]]:
    """Search a call chain outwards for the cause, since a helper may get its float64 from a caller."""
    for place in chain:
        if (causes := _causes(place)) is not None:
            return causes
    return [(chain[0], _INHERITED_FIX)]


def _causes(place: SourceLine) -> list[tuple[SourceLine, str]] | None:
    """Return the lines that make this one compute in float64, each with its fix.

    For `s += x`, that is the earlier `s = 0.0`. The result is empty if the float64 is intended, and None if
    the cause is not in this function.
    """
    feeding = _feeding(place)
    texts = [linecache.getline(str(place.file), place.line), *(ast.unparse(each) for _, each in feeding)]
    if any(re.search(r"\b(float64|complex128)\b", text.partition("#")[0]) for text in texts):
        return []  # The code names float64, so it is intended.
    # `s = 0` is an int64, and int64 + float32 is float64 too.
    accumulators = {name for name, statement in feeding if statement.lineno == place.line}
    causes = []
    for name, statement in feeding:
        value = statement.value
        number = value.operand if isinstance(value, ast.UnaryOp) else value
        is_literal = isinstance(statement, ast.Assign) and isinstance(number, ast.Constant)
        if is_literal and (isinstance(ast.literal_eval(number), float) or name in accumulators):
            fix = f"Write {name} = float32({ast.unparse(value)}), with float32 from numba."
            causes.append((SourceLine(place.file, statement.lineno), fix))
    has_number = re.search(r"/|(?<!float32\()(?<![\w.\[])\.?\d", texts[0].partition("#")[0])
    return causes or ([(place, _GENERAL_FIX)] if has_number else None)


def _feeding(place: SourceLine) -> list[tuple[str, ast.Assign | ast.AugAssign]]:
    """Return the function's assignments that affect the names on this line, directly or indirectly."""
    tree = ast.parse("".join(linecache.getlines(str(place.file))))
    around = [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef) and node.lineno <= place.line <= (node.end_lineno or 0)
    ]
    function = around[-1] if around else tree
    assignments = [
        (target.id, node)
        for node in ast.walk(function)
        if isinstance(node, ast.Assign | ast.AugAssign)
        for target in (node.targets if isinstance(node, ast.Assign) else [node.target])
        if isinstance(target, ast.Name)
    ]
    names: set[str] = set()
    found = {node.id for node in _names(function) if node.lineno == place.line}
    while found - names:
        names |= found
        found = {node.id for name, each in assignments if name in names for node in _names(each.value)}
    return [(name, each) for name, each in assignments if name in names]


def _names(tree: ast.AST) -> Iterator[ast.Name]:
    return (node for node in ast.walk(tree) if isinstance(node, ast.Name))
