"""Answers questions about Python source that need no values."""

import ast
import re
from collections.abc import Iterable, Iterator
from typing import Any

Import = ast.Import | ast.ImportFrom
Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
Scope = Definition | ast.Lambda | ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


def own_nodes(scope: ast.AST) -> Iterator[ast.AST]:
    """Yield the nodes in a scope, without those inside the functions and classes that it defines."""
    for node in ast.iter_child_nodes(scope):
        yield node
        yield from () if isinstance(node, Scope) else own_nodes(node)


def bound_names(nodes: Iterable[ast.AST]) -> list[str]:
    """Return each name that these nodes bind, as often as they do."""
    names: list[str] = []
    for node in nodes:
        match node:
            case ast.Import(aliases) | ast.ImportFrom(names=aliases):
                names += [(alias.asname or alias.name).partition(".")[0] for alias in aliases]
            case ast.Name(name, ast.Store() | ast.Del()) | ast.arg(name):
                names.append(name)
        names += [node.name] if isinstance(node, Definition) else []
    return names


def imported_names(tree: ast.AST, package: str) -> dict[str, str]:
    """Map each name that is imported anywhere in a module of this package to its dotted path."""
    paths: dict[str, str] = {}
    for node in (each for each in ast.walk(tree) if isinstance(each, Import)):
        start = [*filter(None, [package if getattr(node, "level", 0) else "", getattr(node, "module", "")])]
        paths |= {alias.asname or alias.name: ".".join([*start, alias.name]) for alias in node.names}
    return paths


def free_names(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)} - {*bound_names(ast.walk(node))}


def last_name(node: ast.AST) -> str:
    return str(getattr(node, "attr", None) or getattr(node, "id", ""))


def launched_name(node: ast.AST) -> str:
    """Return `k` for `k[grid, block](...)` or `k.forall(count)(...)`, and "" for any other code."""
    match node:
        case ast.Call(ast.Subscript(kernel) | ast.Call(ast.Attribute(kernel, "forall"))):
            return last_name(kernel)
    return ""


def decorators(node: ast.AST) -> str:
    return " ".join(map(ast.unparse, getattr(node, "decorator_list", ())))


def is_jit(node: ast.AST) -> bool:
    """Whether its decorators look like those of a kernel, a device function or a ufunc for the GPU."""
    return bool(re.search(r"(?<!numba\.)(\b|_)jit\b|vectorize.*'cuda'", decorators(node)))


def main_branch(node: ast.AST) -> list[ast.stmt]:
    """Return the statements of an `if` that run only when the module is run as a script."""
    test = ast.unparse(node.test) if isinstance(node, ast.If) else ""
    if not (isinstance(node, ast.If) and "__name__" in test and "__main__" in test):
        return []
    return node.orelse if re.match(r"not |\S+ (!=|not in) ", test) else node.body


def one_import_at_a_time(node: ast.stmt) -> list[ast.stmt]:
    """Split `import torch, numpy`, so that one missing package does not cost the module the other."""
    fields: Any = vars(node)
    aliases = node.names if isinstance(node, Import) else []
    return [type(node)(**fields | {"names": [alias]}) for alias in aliases] or [node]
