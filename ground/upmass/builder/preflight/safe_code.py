"""Removes from a syntax tree the code that cannot fail on board, so that the checks do not report it.

That is code under a condition that is false there, and code whose errors the script catches.
"""

import ast
import operator
import re
import sys
from collections.abc import Callable
from typing import Any

from upmass.builder.preflight.onboard import bindings, imported_names
from upmass.core.board import BOARD

_ON_BOARD: dict[str, object] = {
    "typing.TYPE_CHECKING": False,
    "sys.version_info": (*BOARD.python, BOARD.python_patch, "final", 0),
    "sys.version_info[:2]": BOARD.python,
    "sys.version_info[:3]": (*BOARD.python, BOARD.python_patch),
    "sys.version_info[0]": BOARD.python.major,
    "sys.version_info.major": BOARD.python.major,
    "sys.version_info[1]": BOARD.python.minor,
    "sys.version_info.minor": BOARD.python.minor,
    "sys.platform": "linux",
    "sys.platform.startswith('win')": False,
    "sys.platform.startswith('linux')": True,
    "os.name": "posix",
    "platform.system()": "Linux",
    "platform.machine()": BOARD.processor,
}
_COMPARISONS: dict[type[ast.cmpop], Callable[[Any, Any], bool]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_IMPORT_ERRORS = {"ImportError", "ModuleNotFoundError"}
_OLD_API_ERRORS = {"AttributeError", "TypeError", "NameError"}
_ANY_ERROR = {"Exception", "BaseException"}

Import = ast.Import | ast.ImportFrom


def _names(node: ast.AST) -> set[str]:
    parts = list(ast.walk(node))
    return {part.id for part in parts if isinstance(part, ast.Name)} | {
        part.attr for part in parts if isinstance(part, ast.Attribute)
    }


def _aborts(handler: ast.ExceptHandler) -> bool:
    last = handler.body[-1]
    return isinstance(last, ast.Raise) or ast.unparse(last).startswith(("sys.exit(", "exit(", "quit("))


def errors_handled(node: ast.Try) -> set[str]:
    """Return the names of the errors that a `try` catches and carries on from."""
    caught: set[str] = set()
    for handler in node.handlers:
        if handler.body and not _aborts(handler):
            caught |= _names(handler.type) if handler.type else _ANY_ERROR
    return caught


class SafeCodeRemover(ast.NodeTransformer):
    """Removes that code from `tree`. `works` tells it whether an import statement succeeds on board.

    Attributes:
        hidden_failures: The imports that fail under an `except` that catches everything.
    """

    def __init__(self, tree: ast.Module, works: Callable[[Import], bool]) -> None:
        self.hidden_failures: list[Import] = []
        self._works = works
        self._in_function = False
        self._imported = imported_names(tree)
        self._imported["TYPE_CHECKING"] = "typing.TYPE_CHECKING"  # it is often set to False by hand

    def _value(self, node: ast.expr) -> object:
        name = re.sub(r"^\w+", lambda first: self._imported.get(first[0], ""), ast.unparse(node))
        return _ON_BOARD[name] if name in _ON_BOARD else ast.literal_eval(node)

    def _truth(self, test: ast.expr) -> bool | None:
        """Return a condition's value on board, or None if that is not known."""
        try:
            match test:
                case ast.UnaryOp(ast.Not(), operand):
                    return None if (inner := self._truth(operand)) is None else not inner
                case ast.BoolOp(kind, values):
                    deciding, parts = isinstance(kind, ast.Or), set(map(self._truth, values))
                    return deciding if deciding in parts else None if None in parts else not deciding
                case ast.Compare(left, [comparison], [right]):
                    return _COMPARISONS[type(comparison)](self._value(left), self._value(right))
            return bool(self._value(test))
        except (ValueError, TypeError, KeyError):
            return None

    def visit_If(self, node: ast.If) -> ast.AST:
        truth = self._truth(node.test)
        if truth is False:
            node.body = []
        elif truth:
            node.orelse = []
        elif "hasattr" in _names(node.test):
            node.body, node.orelse = _imports(node.body), _imports(node.orelse)
        return self.generic_visit(node)

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        truth = self._truth(node.test)
        if truth is not None:
            return self.generic_visit(ast.Tuple([node.body if truth else node.orelse], ast.Load()))
        return ast.Constant(None) if "hasattr" in _names(node.test) else self.generic_visit(node)

    def visit_Try(self, node: ast.Try) -> ast.AST:
        caught = errors_handled(node)
        imports = [
            part for statement in node.body for part in ast.walk(statement) if isinstance(part, Import)
        ]
        if caught & (_IMPORT_ERRORS | _ANY_ERROR) and not all(map(self._works, imports)):
            if not caught & _IMPORT_ERRORS:
                self.hidden_failures += [
                    each for each in imports if not self._works(each) and not _is_version_fallback(node, each)
                ]
            node.body, node.orelse = [], []
        elif imports and caught and caught <= _IMPORT_ERRORS:
            node.handlers = []
        elif caught and caught <= _OLD_API_ERRORS | _IMPORT_ERRORS:
            node.body = _imports(node.body)
        elif imports == node.body and caught:
            node.handlers = []
        return self.generic_visit(node)

    def visit_With(self, node: ast.With) -> ast.AST:
        for item in node.items:
            manager = item.context_expr
            if "suppress(" in ast.unparse(manager) and _names(manager) & (
                _IMPORT_ERRORS | {"AttributeError"}
            ):
                node.body = []
        return self.generic_visit(node)

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.ClassDef) -> ast.AST:
        outer, self._in_function = self._in_function, isinstance(node, ast.FunctionDef)
        self.generic_visit(node)
        self._in_function = outer
        return node

    visit_ClassDef = visit_FunctionDef

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        # Python never evaluates a local variable's annotation.
        if self._in_function:
            node.annotation = ast.Constant(None)
        return self.generic_visit(node)


def _is_version_fallback(node: ast.Try, failing: Import) -> bool:
    """Whether a `try` is only the idiom for choosing between versions of a module.

    It must hold nothing but imports. The `failing` one must be of the standard library, or have a fallback
    in a handler that binds the same names.
    """
    if _imports(node.body) != node.body:
        return False
    handling = [part for handler in node.handlers for part in ast.walk(handler) if isinstance(part, Import)]
    replaced = {name for statement in handling for name, _ in bindings(statement)}
    return all(
        name in replaced or meaning.partition(".")[0] in sys.stdlib_module_names
        for name, meaning in bindings(failing)
    )


def _imports(body: list[ast.stmt]) -> list[ast.stmt]:
    return [statement for statement in body if isinstance(statement, Import)]
