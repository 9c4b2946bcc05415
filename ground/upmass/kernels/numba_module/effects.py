"""Finds what a statement reads and may change, from its source and the present values of its names."""

import ast
import gc
import re
import sys
from collections.abc import Hashable
from contextlib import suppress
from enum import Enum
from functools import partial
from logging import Logger
from numbers import Number
from pathlib import Path
from types import CellType, FunctionType, MethodType, ModuleType, NoneType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from upmass.kernels.compiler.ptx import SourceLine
from upmass.kernels.compiler.toolchain import Dispatcher
from upmass.kernels.numba_module import syntax
from upmass.kernels.numba_module.syntax import Definition, last_name

Namespace = dict[str, Any]
# Each of the job's modules has these globals: its `running.ModuleRun`, and its `syntax.imported_names`.
RUN, IMPORTS = "__upmass__", "__upmass_imports__"

# Any other call is assumed to change the mutable values that it is given.
_READING_CALL = re.compile(
    r"print|len|int|float|.*\b(to_device|allclose|assert_allclose|array_equal|convolve2d|lfilter)"
    r"|(np|numpy|signal)\.(convolve|correlate|save|savetxt)|(plt|ax)\.(plot|stem|imshow)"
    r"|.*\.(copy|astype|tolist|tofile|sum|mean|min|max)\(\)"
)
_LOOKUP = re.compile(r"(\w+)(\.\w+|\[[\w', -]+\]|\.get\([\w', .-]+\))+")
_WRITING_CALL = re.compile(r"(save|write|dump|tofile|to_csv)\w*\(|open\(.*'[wa]b?'")
_CONTAINERS = (list, tuple, dict, set, partial, MethodType, CellType, SimpleNamespace, classmethod, property)
_IMMUTABLE = (Number, str, bytes, tuple, range, Enum, ModuleType, Path, np.dtype, np.bool_, Logger, NoneType)


class Code(NamedTuple):
    node: Any
    namespace: Namespace

    @property
    def place(self) -> SourceLine:
        return SourceLine(Path(self.namespace["__file__"]), self.node.lineno)


class Effects:
    """What some code may do, together with the job's functions that it mentions.

    Attributes:
        absent: The job's globals that it reads, and that have no value now.
        rebinds: The globals that it assigns or deletes, each with its namespace and the line that does so.
        uses: The objects that it can reach, by their ids.
        changes: The mutable ones that it stores into or passes on, each with the line that does so.
        nodes: All the code that it may run.
        written_files: The names in those of its calls that seem to write files.
    """

    def __init__(self, code: Code, definitions: dict[Hashable, Code], is_called: bool = False) -> None:
        """`definitions` has the job's functions by their first lines, and the skipped ones by name."""
        self.absent: set[str] = set()
        self.rebinds: list[tuple[Namespace, str, SourceLine]] = []
        self.uses: dict[int, Any] = {}
        self.changes: dict[int, SourceLine] = {}
        self.nodes: set[ast.AST] = set()
        self.written_files: list[str] = []
        self._definitions, self._queue = definitions, [code]
        for node, namespace in self._queue:
            self._namespace = namespace
            self._is_only_defined = node is code.node and isinstance(node, Definition) and not is_called
            is_function = isinstance(node, Definition | ast.Lambda) and not self._is_only_defined
            self._visit(node, {getattr(node, "name", "")} if is_function else set())

    def _visit(self, node: ast.AST, local: set[str], is_only_read: bool = False) -> None:
        self.nodes.add(node)
        children = list(ast.iter_child_nodes(node))
        match node:
            case ast.Name(ctx=context) | ast.Attribute(ctx=context) if found := self._global(node, local):
                if isinstance(context, ast.Load):
                    self._read(node, *found, is_only_read)
                elif RUN in found[0]:
                    self._rebind(node, found[0], [found[1]])
                return
            case ast.Attribute(ast.Name(name), "shape" | "size" | "ndim" | "dtype", ast.Load()) if (
                type(self._namespace.get(name)) is np.ndarray
            ):
                return  # A launch fills an array, but leaves its shape and type as they were.
            case ast.Call(ast.Name("globals" | "vars"), []) | ast.Call(ast.Name("exec")):
                self._rebind(node, self._namespace, list(self._namespace), only_data=True)
            case ast.Call(function):
                is_reader = _READING_CALL.fullmatch(ast.unparse(function) + ("" if node.args else "()"))
                is_only_read = bool(is_reader) or self._is_immutable_part(node, local)
                for each in ast.walk(node) if _WRITING_CALL.search(ast.unparse(node)) else ():
                    value = getattr(each, "value", self._namespace.get(last_name(each)))
                    self.written_files += [str(value)] if isinstance(value, str | Path) else []
            case ast.Attribute(ctx=ast.Load()) | ast.Subscript(ctx=ast.Load()):
                is_only_read = is_only_read or self._is_immutable_part(node, local)
            case ast.AugAssign(target) if found := self._global(target, local):
                self._read(node, *found, is_only_read=False)
            case ast.Import() | ast.ImportFrom() if not local:
                self._rebind(node, self._namespace, syntax.bound_names([node]), only_data=True)
            case _:
                is_only_read = isinstance(node, ast.BinOp | ast.UnaryOp | ast.Compare | ast.FormattedValue)
        if isinstance(node, Definition) and node.name not in local:
            self._rebind(node, self._namespace, [node.name])
        if isinstance(node, ast.FunctionDef) and (self._is_only_defined or "cuda" in syntax.decorators(node)):
            children = [*node.decorator_list, *node.args.defaults]
        elif isinstance(node, syntax.Scope):
            local = _locals_of(node, local)
        for child in children:
            self._visit(child, local, is_only_read)

    def _global(self, node: ast.AST, local: set[str]) -> tuple[Namespace, str] | None:
        """Return the global that an expression such as `GAIN` or `settings.GAIN` stands for."""
        if isinstance(node, ast.Attribute) and (holder := self._global(node.value, local)):
            module = _value_of(*holder)
            return (vars(module), node.attr) if isinstance(module, ModuleType) else None
        return (self._namespace, node.id) if isinstance(node, ast.Name) and node.id not in local else None

    def _is_immutable_part(self, node: ast.AST, local: set[str]) -> bool:
        """Whether this is a lookup such as `settings["path"]`, whose value lets nobody change `settings`."""
        found = _LOOKUP.fullmatch(ast.unparse(node))
        with suppress(Exception):
            if found and found[1] not in local:
                return not any(map(is_mutable, reachable(eval(found[0], self._namespace | {RUN: None}))))
        return False

    def _read(self, node: ast.AST, namespace: Namespace, name: str, is_only_read: bool) -> None:
        if RUN in namespace and name not in namespace:
            self.absent.add(name)
            self._follow(name)
        if is_job_module(value := _value_of(namespace, name)):
            # Code that holds a whole module may assign any value in it.
            self._rebind(node, vars(value), list(vars(value)), only_data=True)
        for each in reachable(value):
            self._follow(is_job_function(each) and first_line(each))
            self.uses[id(each)] = each
            if is_mutable(each) and not is_only_read:
                self.changes.setdefault(id(each), Code(node, self._namespace).place)

    def _follow(self, key: Hashable) -> None:
        if key in self._definitions and self._definitions[key] not in self._queue:
            self._queue.append(self._definitions[key])

    def _rebind(self, node: ast.AST, namespace: Namespace, names: list[str], only_data: bool = False) -> None:
        for name in names:
            value = namespace.get(name)
            is_code = callable(value) or isinstance(value, ModuleType) or name.startswith("__")
            if not (only_data and is_code):
                self.rebinds.append((namespace, name, Code(node, self._namespace).place))


def _value_of(namespace: Namespace, name: str) -> Any:
    """Return a global, or else what the name would be had an import in a function or under `__main__` run."""
    path = namespace.get(IMPORTS, {}).get(name, name)
    module, _, attribute = path.rpartition(".")
    imported = sys.modules.get(path) or getattr(sys.modules.get(module), "__dict__", {}).get(attribute)
    return namespace.get(name, imported)


def reachable(value: Any) -> list[Any]:
    """Return a value, and the objects that code which holds it could reach."""
    found, seen = [value], {id(value)}
    for each in found:
        parts = {id(part): part for part in _parts(each) if id(part) not in seen}
        seen.update(parts)
        found += parts.values()
    return found


def _parts(value: Any) -> list[Any]:
    if is_job_function(value):
        return [value.__closure__, value.__defaults__, getattr(value, "__wrapped__", None)]
    if isinstance(value, type):
        return [*vars(value).values(), *value.__bases__] if _is_job_class(value) else []
    if isinstance(value, _CONTAINERS) or _is_job_class(type(value)):
        return gc.get_referents(value)
    if not callable(value) or isinstance(value, Dispatcher):
        return [value.base] if isinstance(value, np.ndarray) else []
    # These lead from a method to its object, past a decorator, and from `kernel[grid, block]` to the kernel.
    fields = getattr(value, "__dict__", {})
    return [getattr(value, "__self__", None), fields.get("__wrapped__"), fields.get("dispatcher")]


def is_mutable(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return bool(value.flags.writeable)
    if isinstance(value, type):
        return _is_job_class(value) and not issubclass(value, Enum | tuple)
    return not isinstance(value, _IMMUTABLE) and (not callable(value) or _is_job_class(type(value)))


def _locals_of(scope: ast.AST, outer: set[str]) -> set[str]:
    # An imported name is left global, so that `settings.GAIN = 2` is traced to its module.
    nodes = [node for node in syntax.own_nodes(scope) if not isinstance(node, syntax.Import)]
    declared = {name for node in nodes if isinstance(node, ast.Global) for name in node.names}
    return outer.union(syntax.bound_names(nodes)) - declared


def first_line(function: FunctionType) -> SourceLine:
    return SourceLine(Path(function.__code__.co_filename), function.__code__.co_firstlineno)


def is_job_module(value: Any) -> bool:
    return isinstance(value, ModuleType) and RUN in vars(value)


def is_job_function(value: Any) -> bool:
    return isinstance(value, FunctionType) and RUN in value.__globals__


def _is_job_class(value: type) -> bool:
    return is_job_module(sys.modules.get(value.__module__))
