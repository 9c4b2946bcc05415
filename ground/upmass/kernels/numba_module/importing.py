"""Imports the module of kernels, so that `ModuleRun` executes it and the user's other modules."""

import ast
import builtins
import importlib
import sys
from importlib import machinery
from pathlib import Path
from types import ModuleType
from typing import Any

from upmass.core.errors import InputError
from upmass.kernels.compiler import toolchain
from upmass.kernels.compiler.ptx import SourceLine
from upmass.kernels.numba_module.effects import RUN
from upmass.kernels.numba_module.kernels import KernelModule


def import_from_job(name: str, root: Path, kernels: KernelModule) -> None:
    """`root` is the folder that the module is imported from. The current folder is the job's."""
    if (top := name.partition(".")[0]) in sys.modules:
        raise InputError(f"the name {top} is taken by a module that the compiler uses", "Rename it.")
    run, installed, plain_import = kernels.run, set(sys.path), builtins.__import__

    class Loader(machinery.SourceFileLoader):
        def exec_module(self, module: ModuleType) -> None:
            run.reads.note("file", self.path)
            if module.__name__ == name:
                kernels.execute(vars(module))
            else:
                tree = ast.parse(Path(self.path).read_bytes(), self.path)
                run.add_module(tree, vars(module))
                run.execute(tree.body, vars(module))

    def find_own_modules(entry: str) -> machinery.FileFinder:
        folder, added = Path(entry).absolute(), (Path(each).absolute() for each in set(sys.path) - installed)
        if "site-packages" in folder.parts or not any(map(folder.is_relative_to, added)):
            raise ImportError
        extensions = machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES
        return machinery.FileFinder(str(folder), extensions, (Loader, machinery.SOURCE_SUFFIXES))

    def import_for_job(*given: Any, **named: Any) -> Any:
        # Installed libraries must not see our substitute for CuPy, which they would try to use.
        if len(given) != 5 or RUN not in (given[1] or ()):
            return plain_import(*given, **named)
        wanted, namespace, _, names, level = given
        try:
            module = (None if level else toolchain.stand_in_for(wanted)) or plain_import(*given)
        except ModuleNotFoundError as error:
            run.reads.note_missing_module(error.name or wanted, root)
            run.failures[SourceLine(Path(namespace["__file__"]), sys._getframe(1).f_lineno)] = error
            raise
        # `import *` might have replaced a global here with a value that is not known.
        for lost, unknown in run.lost_names.items() if names == ("*",) else ():
            if str(unknown.place.file) == vars(module).get("__file__") and lost not in vars(module):
                namespace.pop(lost, None)
        return module

    # A module in a subfolder may import its neighbours by their paths from the job's folder.
    sys.path[:], sys.argv[:] = [str(root), *sys.path, str(Path.cwd())], [str(kernels.file)]
    sys.path_hooks.insert(0, find_own_modules)
    builtins.__import__ = import_for_job
    importlib.import_module(name)
