"""Strips comments, types and spaces from our on-board modules. Every statement keeps its line number.

Types and spaces would add 2.4 KB to a network's first deploy, which must fit into one day's uplink.
The result must be the same under every version of Python, as a release is known by its hash.
"""

import ast
import io
import re
import tokenize
from itertools import pairwise


def without_prose(source: str) -> str:
    """Remove comments and docstrings, which are a quarter of the runtime's compressed bytes."""
    lines = source.split("\n")
    for token in tokenize.generate_tokens(io.StringIO(source).readline):
        (first, column), (last, _) = token.start, token.end
        if token.type == tokenize.COMMENT:
            lines[first - 1] = lines[first - 1][:column].rstrip()
        elif token.type == tokenize.STRING and token.line.lstrip().startswith('"""'):
            lines[first - 1 : last] = [" " * column + '""', *[""] * (last - first)]
    return "\n".join(lines)


def without_types(source: str) -> str:
    """Remove annotations, and unused imports from `typing`. The source must have no comments."""
    data = source.encode()  # the parser counts columns in bytes
    starts = [0, *(found.end() for found in re.finditer(b"\n", data))]

    def start(node: ast.expr) -> int:
        return starts[node.lineno - 1] + node.col_offset

    def end(node: ast.expr) -> int:
        return starts[(node.end_lineno or 0) - 1] + (node.end_col_offset or 0)

    cuts = []
    nodes = list(ast.walk(ast.parse(source)))
    # In a class's own body, an annotation may declare a field.
    fields = {each for node in nodes if isinstance(node, ast.ClassDef) for each in node.body}
    for node in nodes:
        match node:
            case ast.AnnAssign() if node in fields:
                pass
            case ast.arg(annotation=ast.expr() as kind) | ast.AnnAssign(annotation=kind, value=ast.expr()):
                cuts.append((data.rindex(b":", 0, start(kind)), end(kind)))
            case ast.FunctionDef(returns=ast.expr() as kind):
                cuts.append((data.rindex(b" ->", 0, start(kind)), end(kind)))
    for first, last in sorted(cuts, reverse=True):
        # An annotation that spans lines is kept, as removing it would renumber the lines after it.
        if b"\n" not in data[first:last]:
            data = data[:first] + data[last:]
    text = data.decode()
    used = {node.id for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Name)}

    def still_used(line: re.Match[str]) -> str:
        names = [name for name in line[1].split(", ") if name in used]
        return f"from typing import {', '.join(names)}" if names else ""

    return re.sub(r"(?m)^from typing import ([\w, ]+)$", still_used, text)


def without_spaces(source: str) -> str:
    """Turn indents into tabs, and remove spaces around operators. No string may span several lines."""
    lines = source.split("\n")
    pairs = list(pairwise(tokenize.generate_tokens(io.StringIO(source).readline)))
    # From Python 3.12 on, an f-string has tokens inside it.
    depth = 0
    for before, after in reversed(pairs):
        depth += {"FSTRING_END": 1, "FSTRING_START": -1}.get(tokenize.tok_name[after.type], 0)
        (line, end), (next_line, start) = before.end, after.start
        is_sign = tokenize.OP in (before.type, after.type)
        if line == next_line and end < start and is_sign and before.string.strip() and not depth:
            lines[line - 1] = lines[line - 1][:end] + lines[line - 1][start:]
    return re.sub(r"(?m)^(    )+", lambda indent: "\t" * (len(indent[0]) // 4), "\n".join(lines))
