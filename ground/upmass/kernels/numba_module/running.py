"""Runs the chosen statements of a module. One that fails takes its names with it, and the rest go on."""

import ast
import copy
import numbers
import re
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum
from pathlib import Path
from types import ModuleType
from typing import Any

from upmass.kernels.numba_module import statements
from upmass.kernels.numba_module.selection import Program, Selection
from upmass.kernels.numba_module.statements import Statement

_HOOKS = "__upmass__"
_MISSING_NAME = re.compile(r"(?:name|attribute) '(\w+)'")


def is_mutable(value: Any) -> bool:
    """Whether this is data that a statement could change without assigning to its name."""
    if isinstance(value, tuple):
        return any(map(is_mutable, value))
    is_plain = value is None or isinstance(
        value, numbers.Number | str | bytes | range | Enum | ModuleType | Path
    )
    return not (is_plain or callable(value) or type(value).__name__.endswith(("DType", "bool")))


class Run:
    """One import of the job's modules.

    Attributes:
        failures: The error that left each name without a value.
        skipped: The error of each statement that failed, but was run only in case it changes some data.
        at_first_launch: For each kernel that host code launches, by `id`, its module's globals at that point.
            numba would have compiled it with those.
    """

    def __init__(self, program: Program, selection: Selection) -> None:
        self._program, self._selection = program, selection
        self._statements = {id(each.node): each for found in program.statements.values() for each in found}
        self.namespaces: list[dict[str, Any]] = []
        self.failures: dict[str, BaseException] = {}
        self.skipped: dict[Statement, BaseException] = {}
        self.at_first_launch: dict[int, dict[str, Any]] = {}

    def execute(self, file: Path, namespace: dict[str, Any]) -> None:
        self.namespaces.append(namespace)
        namespace[_HOOKS] = self
        body = self._block(self._program.trees[file].body, file == self._program.file, is_caught=False)
        tree = ast.fix_missing_locations(ast.Module(body, []))
        exec(compile(tree, file, "exec", statements.COMPILER_FLAGS, dont_inherit=True), namespace)

    def cause_of(self, error: BaseException) -> tuple[str, BaseException]:
        """Follow an error about a missing name back to the first failure. Return that name, or ""."""
        names: list[str] = []
        while (found := _MISSING_NAME.search(str(error))) and found[1] in self.failures.keys() - set(names):
            names.append(found[1])
            error = self.failures[found[1]]
        return (names[0] if names else ""), error

    def mutable_names(self) -> set[str]:
        needed = self._selection.needed
        return {name for each in self.namespaces for name in needed & set(each) if is_mutable(each[name])}

    @contextmanager
    def attempt(self, key: int, namespace: dict[str, Any]) -> Iterator[None]:
        """The module's code calls this around each statement."""
        try:
            yield
        except (Exception, SystemExit) as error:
            statement = self._statements[key]
            if statement in self._selection.touching:
                self.skipped[statement] = error
            # A name that it should have set or changed must not keep an older value.
            for each in self._selection.chosen:
                if each is statement or statement in each.blocks:
                    changes = self._program.effects(each).changes
                    for name in each.binds | changes:
                        self.failures.setdefault(name, error)
                        for holder in self.namespaces if name in changes else [namespace]:
                            holder.pop(name, None)

    def note_launch(self, names: tuple[str, ...], namespace: dict[str, Any]) -> None:
        """The module's code calls this in place of a statement that launches kernels."""
        for name in names:
            self.at_first_launch.setdefault(id(namespace.get(name)), dict(namespace))

    def _block(self, body: list[ast.stmt], is_main: bool, is_caught: bool) -> list[ast.stmt]:
        """`is_caught`: the module has its own handlers for what fails here."""
        kept: list[ast.stmt] = []
        for node in body:
            statement = self._statements[id(node)]
            if statement in self._selection.chosen:
                new = self._chosen(statement, is_main, is_caught)
            elif self._program.imports_job_module(statement):
                new = _import_only(node)
            else:
                kept += self._launches_in(statement)
                continue
            # In `try: import numba, cupy`, a cupy that only host code needs must not cost the kernels numba.
            essential = self._selection.essential
            if not is_caught or (statement not in essential and statement.blocks[-1] in essential):
                hook = ast.parse(f"{_HOOKS}.attempt({id(node)}, globals())", mode="eval").body
                new = ast.copy_location(ast.With([ast.withitem(hook)], [new]), node)
            kept.append(new)
        return kept

    def _chosen(self, statement: Statement, is_main: bool, is_caught: bool) -> ast.stmt:
        if not isinstance(statement.node, statements.BLOCKS):
            return statement.node
        node: Any = copy.copy(statement.node)
        if statement.is_main_guard and is_main and self._selection.runs_as_main:
            node.test = ast.Constant(True)
        handlers = [copy.copy(handler) for handler in getattr(node, "handlers", ())]
        for holder in (node, *handlers):
            for part in ("body", "orelse", "finalbody"):
                if body := getattr(holder, part, None):
                    has_handlers = bool(handlers) and holder is node and part == "body"
                    setattr(
                        holder, part, self._block(body, is_main, is_caught or has_handlers) or [ast.Pass()]
                    )
        if handlers:
            node.handlers = handlers
        return node  # type: ignore[no-any-return]

    def _launches_in(self, statement: Statement) -> list[ast.stmt]:
        inner = filter(None, (self._statements.get(id(node)) for node in ast.walk(statement.node)))
        names = {name for each in inner for name in self._program.effects(each).launches}
        if statement.is_main_guard or not names:
            return []
        return ast.parse(f"{_HOOKS}.note_launch({tuple(sorted(names))}, globals())").body


def _import_only(node: ast.stmt) -> ast.stmt:
    """One of the job's modules may extend numba, so it is imported even if nothing is taken from it."""
    if isinstance(node, ast.ImportFrom) and node.module:
        return ast.copy_location(
            ast.ImportFrom(node.module, [ast.alias("__name__", "__imported__")], node.level), node
        )
    return node
