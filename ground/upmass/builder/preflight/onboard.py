"""Checks the names that a script takes from upmass_onboard. Its source is read: importing it needs a GPU."""

import ast
from collections.abc import Iterator
from functools import cache
from importlib.resources import files

from upmass.builder.preflight.commands import Finding
from upmass.core.spelling import nearest

_PACKAGE = "upmass_onboard"


class OnboardNames:
    """Built from a whole script, before its guarded parts are removed."""

    def __init__(self, tree: ast.Module) -> None:
        meanings: dict[str, set[str]] = {}
        self._excused: set[str] = set()  # what the script tests for, or sets itself
        for node in ast.walk(tree):
            for name, meaning in _bindings(node):
                meanings.setdefault(name, set()).add(meaning)
            match node:
                case ast.Call(ast.Name("hasattr" | "getattr" | "setattr"), [_, ast.Constant(str(name)), *_]):
                    self._excused.add(name)
                case ast.Attribute(_, name, ast.Store()):
                    self._excused.add(name)
        # A name that is bound to two things, in whatever scope, could be either.
        self._imported = {name: found.pop() for name, found in meanings.items() if len(found) == 1}

    def findings(self, node: ast.AST) -> Iterator[Finding]:
        match node:
            case ast.ImportFrom(str(module), aliases, 0) if module != _PACKAGE:
                used = [alias.name for alias in aliases if alias.name != "*"]
            case ast.Attribute(owner, name, ast.Load()):
                module, used = self._dotted(owner), [name]
            case _:
                return
        if module not in _modules():
            return
        defined, offered = _names_in(module)
        for name in used:
            if name not in defined and name not in self._excused and not name.startswith("__"):
                meant = nearest(name, offered)
                fix = f"Did you mean {meant}?" if meant else f"It has {', '.join(sorted(offered))}."
                yield f"{module} has no {name}.", fix

    def _dotted(self, node: ast.expr) -> str:
        if isinstance(node, ast.Attribute):
            return f"{self._dotted(node.value)}.{node.attr}"
        return self._imported.get(node.id, "") if isinstance(node, ast.Name) else ""


def _bindings(node: ast.AST) -> Iterator[tuple[str, str]]:
    """The names that this node binds, each with the dotted name that it imports, or else with ""."""
    match node:
        case ast.Import(aliases):
            for alias in aliases:
                top = alias.name.partition(".")[0]
                yield (alias.asname, alias.name) if alias.asname else (top, top)
        case ast.ImportFrom(module, aliases, level):
            for alias in aliases:
                yield alias.asname or alias.name, "" if level else f"{module}.{alias.name}"
        case ast.Name(name, ast.Store()) | ast.arg(name) | ast.ExceptHandler(_, str(name)):
            yield name, ""
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
            yield name, ""


@cache
def _modules() -> dict[str, bytes]:
    return {
        f"{_PACKAGE}.{file.name.removesuffix('.py')}".removesuffix(".__init__"): file.read_bytes()
        for file in files(_PACKAGE).iterdir()
        if file.name.endswith(".py")
    }


@cache
def _names_in(module: str) -> tuple[set[str], set[str]]:
    """All that a module holds on board, and those of them to suggest."""
    tree = ast.parse(_modules()[module])
    bound = dict(_top_level(tree))
    bound |= {name.rpartition(".")[2]: "" for name in _modules() if name.startswith(f"{module}.")}
    for node in tree.body:
        match node:
            case ast.Assign([ast.Name("__all__")], value):
                return set(bound), set(ast.literal_eval(value))
    return set(bound), {name for name, imported in bound.items() if not (imported or name.startswith("_"))}


def _top_level(node: ast.AST) -> Iterator[tuple[str, str]]:
    """Without what is only for the type checker, which does not fly."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.If) and ast.unparse(child.test) == "TYPE_CHECKING":
            child.body = []
        yield from (bound for bound in _bindings(child) if not bound[1].startswith("typing."))
        if not isinstance(child, ast.FunctionDef | ast.ClassDef | ast.Lambda | ast.comprehension):
            yield from _top_level(child)
