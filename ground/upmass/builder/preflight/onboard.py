"""Checks the names that a script uses from upmass_onboard, by reading it: importing it needs a GPU."""

import ast
from collections.abc import Iterator
from functools import cache
from importlib.resources import files

from upmass.builder.preflight.commands import MessageAndFix
from upmass.core.spelling import did_you_mean

_PACKAGE = "upmass_onboard"


class OnboardNames:
    """Tracks a script's names for upmass_onboard's modules. Give it the whole tree, with nothing removed."""

    def __init__(self, tree: ast.Module) -> None:
        self._imported = imported_names(tree)
        self._ignored: set[str] = set()  # names that the script tests for or sets itself
        for node in ast.walk(tree):
            match node:
                case ast.Call(ast.Name("hasattr" | "getattr" | "setattr"), [_, ast.Constant(str(name)), *_]):
                    self._ignored.add(name)
                case ast.Attribute(_, name, ast.Store()):
                    self._ignored.add(name)

    def missing_names(self, node: ast.AST) -> Iterator[MessageAndFix]:
        match node:
            case ast.ImportFrom(str(module), aliases, 0) if module != _PACKAGE:
                used = [alias.name for alias in aliases if alias.name != "*"]
            case ast.Attribute(owner, name, ast.Load()):
                module, used = self._dotted(owner), [name]
            case _:
                return
        if module in _modules():
            yield from filter(
                None, (missing_name(module, name) for name in used if name not in self._ignored)
            )

    def _dotted(self, node: ast.expr) -> str:
        if isinstance(node, ast.Attribute):
            return f"{self._dotted(node.value)}.{node.attr}"
        return self._imported.get(node.id, "") if isinstance(node, ast.Name) else ""


def missing_name(module: str, name: str) -> MessageAndFix | None:
    """Report `name` if this module of upmass_onboard does not define it."""
    defined, public = _names_in(module)
    if name in defined or name.startswith("__"):
        return None
    return f"{module} has no {name}.", did_you_mean(name, public) or f"It has {', '.join(sorted(public))}."


def imported_names(tree: ast.Module) -> dict[str, str]:
    """Map each name to the dotted name that it imports, or "". A name with two meanings is left out."""
    meanings: dict[str, set[str]] = {}
    for node in ast.walk(tree):
        for name, meaning in bindings(node):
            meanings.setdefault(name, set()).add(meaning)
    return {name: found.pop() for name, found in meanings.items() if len(found) == 1}


def bindings(node: ast.AST) -> Iterator[tuple[str, str]]:
    """Yield each name that a node binds, with the dotted name that it imports ("" if it is no import)."""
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
    """Return all the names that a module defines on board, and the public ones among them."""
    tree = ast.parse(_modules()[module])
    bound = dict(_top_level(tree))
    bound |= {name.rpartition(".")[2]: "" for name in _modules() if name.startswith(f"{module}.")}
    for node in tree.body:
        match node:
            case ast.Assign([ast.Name("__all__")], value):
                return set(bound), set(ast.literal_eval(value))
    return set(bound), {name for name, imported in bound.items() if not (imported or name.startswith("_"))}


def _top_level(node: ast.AST) -> Iterator[tuple[str, str]]:
    """Yield a module's global bindings, except those under `if TYPE_CHECKING`, which never runs."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.If) and ast.unparse(child.test) == "TYPE_CHECKING":
            child.body = []
        yield from bindings(child)
        if not isinstance(child, ast.FunctionDef | ast.ClassDef | ast.Lambda | ast.comprehension):
            yield from _top_level(child)
