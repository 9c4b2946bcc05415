"""Runs the job's modules. A statement that fails is skipped, and what it might have changed is unknown."""

import __future__

import ast
import builtins
import re
from collections.abc import Callable, Hashable
from copy import copy
from functools import partial
from typing import Any, cast

from upmass.core.errors import InputError
from upmass.kernels.compiler import toolchain
from upmass.kernels.compiler.diagnostics import Unknown
from upmass.kernels.compiler.ptx import SourceLine
from upmass.kernels.compiler.reads import ObservedReads
from upmass.kernels.compiler.sandbox import Guard, NotAllowed, TimeIsUp
from upmass.kernels.numba_module import syntax
from upmass.kernels.numba_module.constants import MISSING, Constants
from upmass.kernels.numba_module.effects import IMPORTS, RUN, Code, Effects, Namespace, reachable

_MISSING_NAME = re.compile(r"(?:name|attribute) '(\w+)'")


class NeedsUnknownValue(Exception):
    """Some code needs a value that a skipped statement might have changed. Its argument is the `Unknown`."""


class ModuleRun:
    """One run of the job's modules.

    Attributes:
        failures: The lines that raised an error, apart from those that followed from an earlier one.
        lost_names: The globals that were deleted because a skipped statement might have set them.
        before_skipping: Hears of the code in each statement that is skipped.
    """

    def __init__(self, guard: Guard, reads: ObservedReads) -> None:
        self.failures: dict[SourceLine, BaseException] = {}
        self.lost_names: dict[str, Unknown] = {}
        self.before_skipping: Callable[[set[ast.AST]], None] = lambda nodes: None
        self.constants = Constants(self._why_unknown)
        self.blocks: list[Callable[[], None]] = []
        self._guard, self.reads = guard, reads
        self._definitions: dict[Hashable, Code] = {}
        self._lost_objects: dict[int, tuple[Any, Unknown]] = {}
        self._place: Any = None
        toolchain.on_compile, toolchain.on_no_gpu = self._freeze, guard.note_obstacle

    def add_module(self, tree: ast.Module, namespace: Namespace) -> None:
        namespace |= {RUN: self, IMPORTS: syntax.imported_names(tree, namespace["__package__"])}
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef | ast.Lambda):
                first = Code([*getattr(node, "decorator_list", ()), node][0], namespace)
                self._definitions[first.place] = Code(node, namespace)

    def execute(self, body: list[ast.stmt], namespace: Namespace, catcher: ast.stmt | None = None) -> None:
        """Run some statements. `catcher` is the `try` or `with` around them, which gets their errors."""
        for node in (part for each in body for part in syntax.one_import_at_a_time(each)):
            statement, outer = Code(node, namespace), self._place
            self._place = statement.place
            self.reads.keep()
            try:
                with self._guard.statement(is_import=isinstance(node, syntax.Import)):
                    self.execute_whole(self._with_blocks_apart(node, namespace, catcher), namespace)
            except (Exception, SystemExit, TimeIsUp) as error:
                unknown = self.cause_of(error, statement.place)
                is_own = unknown.error is error
                is_left_to_script = is_own and catcher and _may_catch(catcher, error)
                if is_own and (isinstance(error, ModuleNotFoundError) or not is_left_to_script):
                    self.failures[statement.place] = error
                if is_left_to_script:
                    raise
                self.reads.drop()
                self.skip(statement, unknown)
            finally:
                self.reads.keep()
                self.constants.note_changes(statement.place)
                self._place = outer

    def _with_blocks_apart(self, node: ast.stmt, namespace: Namespace, catcher: ast.stmt | None) -> ast.stmt:
        """Have a block's statements run one by one. A loop stays whole, or it might never end."""
        outline = copy(node)
        for part in ("body", "orelse") if isinstance(node, ast.If | ast.Try | ast.With) else ():
            inner = node if part == "body" and not isinstance(node, ast.If) else catcher
            if body := getattr(node, part, None):
                self.blocks.append(partial(self.execute, body, namespace, inner))
                call = ast.parse(f"{RUN}.blocks[{len(self.blocks) - 1}]()")
                setattr(outline, part, ast.increment_lineno(call, node.lineno - 1).body)
        return outline

    def execute_whole(self, node: ast.stmt, namespace: Namespace, into: Namespace | None = None) -> None:
        """Run a statement unless it needs an unknown value. With `into`, it is a `def` that is called."""
        if self.lost_names or self._lost_objects:
            effects = Effects(Code(node, namespace), self._definitions, is_called=into is not None)
            absent = effects.absent - {name for _, name, _ in effects.rebinds} - vars(builtins).keys()
            unknowns = [self.lost_names[name] for name in sorted(absent & self.lost_names.keys())]
            # A missing package may be needed only by a branch that is not taken, so that code is tried.
            unknowns = [each for each in unknowns if not isinstance(each.error, ModuleNotFoundError)]
            unknowns += [self._lost_objects[key][1] for key in effects.uses if key in self._lost_objects]
            if unknowns:
                raise NeedsUnknownValue(unknowns[0])
        # An annotation such as `cupy.ndarray` must not stop a function from being defined.
        flags = __future__.annotations.compiler_flag
        exec(compile(ast.Module([node], []), namespace["__file__"], "exec", flags, True), namespace, into)

    def cause_of(self, error: BaseException, place: SourceLine) -> Unknown:
        """Follow an error back to the first failure that led to it."""
        if isinstance(error, NeedsUnknownValue):
            return cast(Unknown, error.args[0])
        name = _MISSING_NAME.search(str(error))
        return self.lost_names.get(name[1] if name else "") or Unknown(place, place, error)

    def skip_unrun(self, code: Code, reason: str, is_called: bool = False) -> None:
        fix = "Give it its value at the top level of the module, or pass it to the kernel as an argument."
        self.skip(code, Unknown(code.place, code.place, InputError(reason, fix)), is_called)

    def skip(self, code: Code, cause: Unknown, is_called: bool = False) -> None:
        """Forget whatever this code might have changed, and note the kernels that it might have launched."""
        effects = Effects(code, self._definitions, is_called)
        self.before_skipping(effects.nodes)
        words = set(map(syntax.last_name, effects.nodes))
        kernels = [k for k in toolchain.dispatchers if id(k) in effects.uses or k.__name__ in words]
        # The script is sure to get as far as a launch that stands alone, although its arguments are unknown.
        name = syntax.launched_name(code.node.value) if isinstance(code.node, ast.Expr) else ""
        if len(launched := [k for k in kernels if k is code.namespace.get(name) or k.__name__ == name]) == 1:
            self.constants.freeze(launched[0], code.place)
        for namespace, name, place in reversed(effects.rebinds):
            namespace.pop(name, None)
            self.lost_names[name] = cause._replace(place=place)
        for key, place in effects.changes.items():
            unknown = cause._replace(place=place, passed_at=cause.passed_at or place)
            self._lost_objects.setdefault(key, (effects.uses[key], unknown))
        self._guard.note_unwritten(effects.written_files)
        if isinstance(code.node, syntax.Definition):
            self._definitions[code.node.name] = code
        for kernel in kernels:
            self.constants.watch(kernel, code.place)

    def _freeze(self, kernel: Any) -> None:
        self.reads.keep()
        self.constants.freeze(kernel, self._place)

    def _why_unknown(self, name: str, value: Any) -> Unknown | None:
        if value is MISSING:
            return self.lost_names.get(name)
        keys = () if callable(value) else map(id, reachable(value))
        return next((self._lost_objects[key][1] for key in keys if key in self._lost_objects), None)


def _may_catch(catcher: ast.stmt, error: BaseException) -> bool:
    """Whether a machine with a GPU would raise this error too, so that the script's handler should run."""
    # In `try: import torch, numba`, a package that only host code needs must not cost the kernels numba.
    is_for_numba = re.search(r"(import|from) .*\bnumba\b", ast.unparse(catcher))
    is_package = isinstance(error, ModuleNotFoundError) and "." not in (error.name or "")
    return not (isinstance(error, toolchain.NoGpu | NotAllowed | TimeIsUp) or (is_for_numba and is_package))
