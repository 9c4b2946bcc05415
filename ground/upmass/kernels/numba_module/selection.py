"""Picks the statements of the job's Python files that some kernels depend on.

All the files count as one namespace. That can pick too much, which is harmless: a statement that fails
matters only if a kernel then lacks a name. Picking too little could change a constant in silence.
"""

import ast
import os
import re
from collections.abc import Iterable, Set
from contextlib import suppress
from pathlib import Path

from upmass.kernels.numba_module import statements
from upmass.kernels.numba_module.statements import Statement

# These reach what no name shows: where modules are found, names made at run time, and numba's extensions.
_UNSEEN_EFFECT = re.compile(r"\b(sys\.path|sys\.modules|os\.chdir|os\.environ|globals\(|exec\(|setattr\()")
_EXTENSION = re.compile(r"overload|lower_|register|type_callable|typeof")
_ONLY_READS = re.compile(r"assert |print\(|(\w+ = )?(\w+\.)*to_device\([\w.]+\)$")


class Program:
    """A module, and the job's files that it may import.

    Attributes:
        trees: Each of those files, parsed.
        statements: The statements of each.
        job_modules: The names under which those files are imported.

    Raises:
        SyntaxError: The module itself has one.
    """

    def __init__(self, file: Path, folder: Path) -> None:
        self.file = file
        self.trees = {file: statements.parse(file.read_bytes(), str(file))}
        self._stems: set[str] = set()
        self._read_imports(folder)
        imports = [
            node for tree in self.trees.values() for node in ast.walk(tree) if isinstance(node, ast.alias)
        ]
        aliases = {each.asname for each in imports if each.asname and each.name.split(".")[-1] in self._stems}
        self.job_modules = self._stems | aliases
        self.statements = {
            path: list(statements.statements_in(tree.body, self.job_modules))
            for path, tree in self.trees.items()
        }
        self._all = [statement for found in self.statements.values() for statement in found]
        self._functions: dict[str, list[Statement]] = {}
        for statement in self._all:
            if statement.is_definition and not statements.is_jit(statement.node):
                self._functions.setdefault(min(statement.binds), []).append(statement)
        self._effects = {statement: self._with_calls(statement) for statement in self._all}

    def effects(self, statement: Statement) -> Statement:
        """Return what running a statement may do, counting the functions that it may call."""
        return self._effects[statement]

    def imports_job_module(self, statement: Statement) -> bool:
        return bool(statements.imported_words(statement.node) & self._stems)

    def kernel_like_names(self) -> set[str]:
        """Return the names that may be kernels, for a job that names none."""
        makers = {name for name, found in self._functions.items() if "jit" in ast.unparse(found[0].node)}
        return {
            name
            for each in self._all
            if statements.is_jit(each.node)
            or (
                isinstance(each.node, ast.Assign) and (each.reads & makers or "jit" in ast.unparse(each.node))
            )
            for name in each.binds
        }

    def select(self, names: Set[str], mutable: Set[str]) -> "Selection":
        """Pick what defines `names`. Any statement that mentions one of the `mutable` names may change it."""
        outside = [each for each in self._all if not any(block.is_main_guard for block in each.blocks)]
        found = Selection(self, outside, names, mutable, runs_as_main=False)
        # A script may give its kernels, or their constants, a value only under `if __name__ == "__main__":`.
        unbound = found.needed - {name for each in outside for name in each.binds}
        guarded = [each for each in self.statements[self.file] if each not in outside]
        if any(each.binds & unbound for each in guarded):
            return Selection(self, outside + guarded, names, mutable, runs_as_main=True)
        return found

    def _read_imports(self, folder: Path) -> None:
        """Go by the last part of a module's name alone, since the job may change `sys.path`."""
        by_stem: dict[str, list[Path]] = {}
        for parent, folders, names in os.walk(folder):
            folders[:] = [name for name in folders if not name.startswith(".") and name != "site-packages"]
            for path in (Path(parent, name) for name in names if name.endswith(".py")):
                by_stem.setdefault(path.parent.name if path.stem == "__init__" else path.stem, []).append(
                    path
                )
        queue = [
            self.file,
            *(above / "__init__.py" for above in self.file.parents if above.is_relative_to(folder)),
        ]
        for path in queue:
            # Importing a file that cannot be parsed fails in its turn, if it comes to that.
            with suppress(OSError, SyntaxError, ValueError):
                if path not in self.trees:
                    self.trees[path] = statements.parse(path.read_bytes(), str(path))
                words = {
                    word for node in ast.walk(self.trees[path]) for word in statements.imported_words(node)
                }
                for stem in sorted(words - self._stems):
                    queue += by_stem.get(stem, ())
                self._stems |= words & set(by_stem)

    def _with_calls(self, statement: Statement) -> Statement:
        found = Statement(statement.node, statement.blocks, binds=statement.binds)
        queue = [] if statement.is_definition or statements.imported_words(statement.node) else [statement]
        for each in queue:
            found.reads |= each.reads
            found.changes |= each.changes
            found.launches |= each.launches
            queue += [
                called
                for name in each.reads
                for called in self._functions.get(name, ())
                if called not in queue
            ]
        return found


class Selection:
    """The statements to run.

    Attributes:
        needed: Every name that they read.
        chosen: Those statements, with the blocks around them.
        essential: Those that define a needed name, before any that merely mention one are counted.
        touching: Those that are run only because they mention a mutable name.
    """

    def __init__(
        self,
        program: Program,
        candidates: list[Statement],
        names: Set[str],
        mutable: Set[str],
        runs_as_main: bool,
    ) -> None:
        self.runs_as_main = runs_as_main
        self.needed = set(names)
        self.chosen: set[Statement] = set()
        self.essential: set[Statement] = set()
        self.touching: set[Statement] = set()
        self._add(each for each in candidates if _always_runs(each))
        while True:
            others = [each for each in candidates if each not in self.chosen]
            new = [each for each in others if (each.binds | program.effects(each).changes) & self.needed]
            if not new:
                self.essential = self.essential or set(self.chosen)
                new = [each for each in others if _may_change(program.effects(each), mutable)]
                self.touching.update(new)
                self.needed.update(name for each in new if _is_view(each, mutable) for name in each.binds)
            if not new:
                break
            self._add(new)

    def _add(self, found: Iterable[Statement]) -> None:
        for statement in found:
            for each in (statement, *statement.blocks):
                self.chosen.add(each)
                self.needed |= each.reads


def _always_runs(statement: Statement) -> bool:
    node = statement.node
    if statement.is_definition:
        return bool(_EXTENSION.search(statements.decorators(node)))
    if words := statements.imported_words(node):
        return bool(words & {"*", "numba"})
    return not isinstance(node, statements.BLOCKS) and bool(_UNSEEN_EFFECT.search(ast.unparse(node)))


def _may_change(effects: Statement, mutable: Set[str]) -> bool:
    return bool(effects.reads & mutable) and not _ONLY_READS.match(ast.unparse(effects.node))


def _is_view(statement: Statement, mutable: Set[str]) -> bool:
    """Whether it may give another name to a mutable value or a part of it, as `row = table[0]` does."""
    return statements.root_name(getattr(statement.node, "value", None)) in mutable
