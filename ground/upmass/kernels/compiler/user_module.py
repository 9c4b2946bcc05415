"""Imports the module of kernels, and records every file that it imports or reads."""

import importlib
import os
import sys
from importlib.machinery import SOURCE_SUFFIXES, FileFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from upmass.core.errors import InputError
from upmass.kernels import store
from upmass.kernels.model import CompileRequest


class _SourceOnly(SourceFileLoader):
    def path_stats(self, path: str) -> dict[str, Any]:
        # Raising here turns off __pycache__, which would miss an edit made within the same second.
        raise OSError


class UserModule:
    def __init__(self, request: CompileRequest, folder: Path) -> None:
        self.request = request
        self.folder = folder
        self.root = folder / (request.root or ".")
        self._installed = [Path(entry).resolve() for entry in sys.path]
        self._modules_before = set(sys.modules)
        self._hashes: dict[Path, str] = {}

    def load(self) -> ModuleType:
        if self.request.root is None:
            return importlib.import_module(self.request.module)
        top = self.request.module.partition(".")[0]
        if top in sys.modules:
            raise InputError(f"the name {top} is taken by a module that the compiler uses", "Rename it.")
        sys.path.insert(0, str(self.root))
        sys.path_hooks.insert(0, self._find_sources)
        sys.path_importer_cache.clear()
        sys.addaudithook(self._note_opened)
        return importlib.import_module(self.request.module)

    def job_files(self) -> dict[str, str]:
        hashes = {file.relative_to(self.folder).as_posix(): digest for file, digest in self._hashes.items()}
        return dict(sorted(hashes.items()))

    def upmass_files(self) -> dict[str, str]:
        files = sorted(file for file in self._imported() if file.is_relative_to(store.PACKAGE))
        return {file.relative_to(store.PACKAGE).as_posix(): store.source_hash(file) for file in files}

    def outside_imports(self) -> list[Path]:
        """Return modules imported from a sys.path folder outside the job, which a teammate lacks."""
        added = {Path(entry).resolve() for entry in sys.path}
        known = [self.folder, *self._installed]
        return [
            file
            for file in map(Path.resolve, self._imported())
            if any(map(file.is_relative_to, added)) and not any(map(file.is_relative_to, known))
        ]

    def _imported(self) -> list[Path]:
        new = [module for name, module in list(sys.modules.items()) if name not in self._modules_before]
        files = [getattr(module, "__dict__", {}).get("__file__") for module in new]
        return [Path(file) for file in files if file]

    def _in_job(self, path: Path) -> bool:
        # A virtual environment may lie in the job's folder.
        inside = (entry for entry in self._installed if self.folder in entry.parents and entry != self.root)
        return path.is_relative_to(self.folder) and not any(map(path.is_relative_to, inside))

    def _find_sources(self, entry: str) -> FileFinder:
        if not (self._in_job(Path(entry)) and os.path.isdir(entry)):
            raise ImportError
        return FileFinder(entry, (_SourceOnly, SOURCE_SUFFIXES))

    def _note_opened(self, event: str, args: tuple[Any, ...]) -> None:
        """Hash each job file that is opened for reading, including data such as a constant array."""
        if (
            event == "open"
            and isinstance(args[0], str | os.PathLike)
            and not args[2] & (os.O_WRONLY | os.O_RDWR)
        ):
            file = Path(os.path.abspath(args[0]))
            if file not in self._hashes and self._in_job(file) and file.is_file():
                self._hashes[file] = ""  # hashing opens it again
                self._hashes[file] = store.source_hash(file)
