"""Runs the module of kernels, and gets those that a job names out of it, wherever they are defined."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from upmass.core.errors import InputError
from upmass.kernels.compiler import toolchain
from upmass.kernels.compiler.ptx import SourceLine
from upmass.kernels.numba_module import effects, syntax
from upmass.kernels.numba_module.effects import Code, Namespace
from upmass.kernels.numba_module.running import ModuleRun, NeedsUnknownValue

_UNDER_MAIN = 'code under `if __name__ == "__main__":` is not run'


class KernelModule:
    """`wanted` has the names that the job asks for. It is empty if the decorators are to decide."""

    def __init__(self, file: Path, run: ModuleRun, wanted: set[str]) -> None:
        self.file, self.run, self._wanted = file, run, wanted
        self.namespace: Namespace = {}
        self._tree = ast.parse(file.read_bytes(), file)
        # For each name, the kernels that have it: the statements around each, and then its `def`.
        self._paths: dict[str, list[tuple[Any, ...]]] = defaultdict(list)
        for path in _paths_to_kernels(self._tree):
            self._paths[path[-1].name].append(path)
        run.before_skipping = self._define_skipped

    def execute(self, namespace: Namespace) -> None:
        self.namespace = namespace
        self.run.add_module(self._tree, namespace)
        self._take_needed_branches()
        for index, node in enumerate(self._tree.body):
            # Once numba has compiled every wanted kernel, slow host code need not be waited for.
            is_finished = self._wanted and all(map(self._is_frozen, self._wanted))
            rest = ast.Module(self._tree.body[index:], [])
            if is_finished and self._wanted.isdisjoint(syntax.bound_names(ast.walk(rest))):
                return
            self.run.execute([node], namespace)
            for guard in (node, *syntax.own_nodes(node)):
                for each in syntax.main_branch(guard):
                    self.run.skip_unrun(Code(each, namespace), _UNDER_MAIN)
        waiting = {name for name in self._wanted or self.names if not self._is_frozen(name)}
        for function in (each for each in ast.walk(self._tree) if isinstance(each, ast.FunctionDef)):
            if waiting.intersection(map(syntax.launched_name, syntax.own_nodes(function))):
                reason = f"{function.name}() launches a kernel, and does not run here"
                self.run.skip_unrun(Code(function, namespace), reason, is_called=True)

    def _take_needed_branches(self) -> None:
        """Take each branch that alone defines a wanted kernel or, under `__main__`, a constant."""
        read = set().union(*map(syntax.free_names, filter(syntax.is_jit, ast.walk(self._tree))))
        kernels = {self._paths[name][0][-1] for name in self._wanted if len(self._paths.get(name, ())) == 1}
        for block in [each for each in syntax.own_nodes(self._tree) if isinstance(each, ast.If)]:
            for branch in (block.body, block.orelse):
                inside = set(syntax.own_nodes(ast.Module(branch, [])))
                outside = syntax.bound_names(set(syntax.own_nodes(self._tree)) - inside)
                has_constant = read.intersection(syntax.bound_names(inside)).difference(outside)
                has_kernel = any(kernels.intersection(ast.walk(each)) for each in branch)
                if has_kernel or (has_constant and branch is syntax.main_branch(block)):
                    block.test = ast.copy_location(ast.Constant(branch is block.body), block.test)

    @property
    def names(self) -> list[str]:
        """The names of all its kernels, whether or not they can be reached."""
        lost = self._wanted & self.run.lost_names.keys()
        return sorted({*self._paths, *lost, *filter(self._is_kernel, self.namespace)})

    def has_signature(self, name: str) -> bool:
        if self._is_kernel(name):
            return self.namespace[name] in toolchain.declared_signatures
        decorators = " ".join(syntax.decorators(path[-1]) for path in self._paths[name])
        is_for_cpu = name in self.namespace and not self._made(name)
        return not is_for_cpu and bool(re.search(r"(jit|vectorize)\((?!\w+=|\))", decorators))

    def place_of(self, name: str) -> SourceLine:
        if self._is_kernel(name):
            return effects.first_line(self.namespace[name].py_func)
        if name in self._paths:
            return SourceLine(self.file, self._paths[name][0][-1].decorator_list[0].lineno)
        return self.run.lost_names[name].place

    def find(self, name: str) -> Any:
        """Return the kernel with one of `names`, or raise the error that is in the way."""
        if self._is_kernel(name):
            return self.namespace[name]
        if name not in self._paths:
            raise NeedsUnknownValue(self.run.lost_names[name])
        path, *others = self._paths[name]
        if others:
            lines = " and ".join(str(each[-1].decorator_list[0].lineno) for each in (path, *others))
            raise InputError(f"lines {lines} each define a kernel of this name", "Rename all but one.")
        if not self._made(name) or any(isinstance(each, ast.FunctionDef) for each in path[:-1]):
            self._define(path)
        if not self._made(name):
            raise InputError("its decorator does not make it a CUDA kernel here", "Use @cuda.jit itself.")
        return self._made(name)[0]

    def _is_kernel(self, name: str) -> bool:
        value = self.namespace.get(name)
        return isinstance(value, toolchain.Dispatcher) and not value.targetoptions.get("device")

    def _is_frozen(self, name: str) -> bool:
        return self._is_kernel(name) and self.namespace[name] in self.run.constants.frozen

    def _made(self, name: str) -> list[Any]:
        kernels = (each for each in toolchain.dispatchers if not each.targetoptions.get("device"))
        return [each for each in kernels if effects.first_line(each.py_func) == self.place_of(name)]

    def _define_skipped(self, skipped: set[ast.AST]) -> None:
        """Define the kernels within skipped code now, so that a later change of their constants is seen."""
        for name, (path, *_) in self._paths.items():
            if path[-1] in skipped and name in (self._wanted or [name]) and not self._made(name):
                with suppress(Exception, SystemExit):  # `find` tries again, and reports the error.
                    self._define(path)

    def _define(self, path: tuple[Any, ...]) -> None:
        """Run a kernel's `def` in a function of its own, after the assignments around it that it uses."""
        nodes = [path[-1]]
        for node in nodes:
            found = (_assignment_of(name, path) for name in sorted(syntax.free_names(node)))
            nodes += [each for each in dict.fromkeys(found) if each and each not in nodes]
        maker: Any = ast.parse("def make(): return locals()").body[0]
        maker.body[:0] = sorted(nodes, key=lambda node: (node.lineno, node.col_offset))
        made: Namespace = {}
        self.run.execute_whole(maker, self.namespace, made)
        for name, value in made["make"]().items():
            if not callable(value) and any(map(effects.is_mutable, effects.reachable(value))):
                raise _known_only_there(name, path)


def _assignment_of(name: str, path: tuple[Any, ...]) -> Any:
    """Return the one statement around a kernel that gives a name its value, or None for a global."""
    functions = [each for each in path[:-1] if isinstance(each, ast.FunctionDef)]
    for scope in reversed(functions or [each for each in path[:-1] if not isinstance(each, ast.ClassDef)]):
        nodes = list(syntax.own_nodes(scope))
        if count := syntax.bound_names(nodes).count(name):
            count += sum(name in each.names for each in ast.walk(scope) if isinstance(each, ast.Nonlocal))
            # In a block, an assignment is to a global, which later code may change before the launch.
            kinds: Any = (ast.FunctionDef, syntax.Import, *([ast.Assign, ast.AnnAssign] if functions else []))
            for node in (each for each in nodes if isinstance(each, kinds) and count == 1):
                parts = [node] if isinstance(node, ast.FunctionDef) else ast.walk(node)
                if name in syntax.bound_names(parts):
                    return node
            raise _known_only_there(name, path)
    return None


def _known_only_there(name: str, path: tuple[Any, ...]) -> InputError:
    functions = [each.name for each in path[:-1] if isinstance(each, ast.FunctionDef)]
    fix = f"Move the kernel to the top level, and make {name} an argument or a constant there."
    if functions:
        fix += f" Or have {functions[0]} hand it out, and assign it to `{path[-1].name}` at the top level."
    where = f"{functions[-1]}()" if functions else "a block that is not run"
    return InputError(f"it is defined in {where}, and uses {name}, which is known only there", fix)


def _paths_to_kernels(node: ast.AST) -> Iterator[tuple[Any, ...]]:
    for child in ast.iter_child_nodes(node):
        if not syntax.is_jit(child):
            yield from ((child, *path) for path in _paths_to_kernels(child))
        elif "device=True" not in syntax.decorators(child):
            yield (child,)
