"""Takes out of our on-board modules what only people and mypy read. Every statement stays on its line.

The result must be the same under every version of Python, as a release is known by its hash.
"""

import ast
import io
import re
import string
import symtable
import tokenize
from collections.abc import Iterator
from itertools import pairwise


def without_prose(source: str) -> str:
    """Comments and docstrings are a quarter of the runtime's compressed bytes."""
    lines = source.split("\n")
    for token in tokenize.generate_tokens(io.StringIO(source).readline):
        (first, column), (last, _) = token.start, token.end
        if token.type == tokenize.COMMENT:
            lines[first - 1] = lines[first - 1][:column].rstrip()
        elif token.type == tokenize.STRING and token.line.lstrip().startswith('"""'):
            lines[first - 1 : last] = [" " * column + '""', *[""] * (last - first)]
    return "\n".join(lines)


def without_types(source: str) -> str:
    """For source that has no comments. Names from `typing` go too, unless the code itself uses one."""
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
        # An annotation of several lines stays, as the lines after it would move.
        if b"\n" not in data[first:last]:
            data = data[:first] + data[last:]
    text = data.decode()
    used = {node.id for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Name)}

    def still_used(line: re.Match[str]) -> str:
        names = [name for name in line[1].split(", ") if name in used]
        return f"from typing import {', '.join(names)}" if names else ""

    return re.sub(r"(?m)^from typing import ([\w, ]+)$", still_used, text)


def with_short_locals(source: str) -> str:
    """Each function's own variables get a letter each. What other code can name keeps its name."""
    tree, lines = ast.parse(source), source.encode().split(b"\n")
    functions = list(_outer_functions(tree))
    outside = set(_globals_in(symtable.symtable(source, "module", "exec")))
    keywords = {node.arg for node in ast.walk(tree) if isinstance(node, ast.keyword)}
    places = []
    for function in functions:
        nodes = list(ast.walk(function))
        named = sorted(
            (node.lineno - 1, node.col_offset, node.id if isinstance(node, ast.Name) else node.arg)
            for node in nodes
            if isinstance(node, ast.Name | ast.arg)
        )
        own = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
        arguments = {node.arg for node in nodes if isinstance(node, ast.arg)}
        kept = outside | (arguments & keywords) | set(_fixed_names(function))
        # Defaults and decorators are worked out in the scope around the function.
        around = [function.args, *function.decorator_list]
        kept |= {node.id for part in around for node in ast.walk(part) if isinstance(node, ast.Name)}
        if not re.match("_[a-z]", function.name):
            kept |= {node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg)}
        changed = (own | arguments) - kept - {"self"}
        staying = kept | {name for _, _, name in named} - changed
        letters = (letter for letter in string.ascii_letters if letter not in staying)
        new = {name: next(letters) for name in dict.fromkeys(name for *_, name in named if name in changed)}
        places += [(line, column, name, new[name]) for line, column, name in named if name in new]
    for line, column, name, letter in sorted(places, reverse=True):
        lines[line] = lines[line][:column] + letter.encode() + lines[line][column + len(name) :]
    return b"\n".join(lines).decode()


def _outer_functions(node: ast.AST) -> Iterator[ast.FunctionDef]:
    for child in ast.iter_child_nodes(node):
        yield from [child] if isinstance(child, ast.FunctionDef) else _outer_functions(child)


def _globals_in(scope: symtable.SymbolTable) -> Iterator[str]:
    for child in scope.get_children():
        yield from (symbol.get_name() for symbol in child.get_symbols() if symbol.is_global())
        yield from _globals_in(child)


def _bound_by(node: ast.AST) -> list[str]:
    match node:
        case ast.FunctionDef(name) | ast.ClassDef(name):
            return [name]
        case ast.alias(name, other):
            return [other or name.partition(".")[0]]
        case ast.ExceptHandler(_, str(name)):
            return [name]
        case ast.Global(names) | ast.Nonlocal(names):
            return names
    return []


def _fixed_names(function: ast.FunctionDef) -> Iterator[str]:
    """Those that are also written where the parser gives no place for them, or that become attributes."""
    for node in ast.walk(function):
        if isinstance(node, ast.JoinedStr | ast.ClassDef):
            yield from (each.id for each in ast.walk(node) if isinstance(each, ast.Name))
        yield from _bound_by(node)


def without_spaces(source: str) -> str:
    """For source that has no text of several lines. Indents become tabs, and signs lose their spaces."""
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
