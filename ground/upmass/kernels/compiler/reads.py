"""Observes which files, folders and environment variables the job's own code reads while it runs."""

import inspect
import os
import re
import sys
import traceback
from functools import cache, wraps
from pathlib import Path
from types import FrameType
from typing import Any

from upmass.kernels import store
from upmass.kernels.compiler.opened_files import OpenedFiles
from upmass.kernels.compiler.workspace import CompilerWorkspace

# These modules read only what their caller asks for.
_PLAIN_READERS = re.compile(r"(upmass|os|posixpath|ntpath|genericpath|pathlib|glob|collections|codecs)\b")
# These look whether a path exists, but give the same result either way.
_INDIFFERENT_CALLS = {"makedirs", "mkdir", "resolve"}
_CACHED_FUNCTION = type(cache(print))
# A file this near the job is taken to be in the same repository.
_LEVELS_ABOVE_THE_JOB = 2
_MAY_NAME_FILES = (".py", ".json", ".toml", ".yaml", ".yml")


class ObservedReads:
    """What was read, in the forms that `CompileResult` has.

    Attributes:
        job_files: The hash of each of the job's files that was read.
        inputs: The state of everything else. The parent process fills in those of variables.
    """

    def __init__(self, workspace: CompilerWorkspace, marker: str) -> None:
        """`marker` is a global of each of the job's modules. It is None when upmass itself looks in one."""
        self.job_files: dict[str, str] = {}
        self.inputs: dict[str, str] = {}
        self._workspace, self._marker = workspace, marker
        self._pending: dict[str, str] = {}
        self._written: set[Path] = set()
        self._variables: set[str] = set()
        self._probed_by_libraries: dict[Path, str] = {}
        self._is_noting = False
        self._opened = OpenedFiles([])

    def start(self) -> None:
        self._opened = OpenedFiles(self._workspace.places_to_watch())
        sys.addaudithook(self._on_event)
        # Python has no audit events for these three.
        environment: Any = type(os.environ)
        environment.__getitem__ = self._observed(
            environment.__getitem__, lambda _, name: self._variable(name)
        )
        environment.__iter__ = self._observed(environment.__iter__, lambda _: self._variable(""))
        os.stat = self._observed(os.stat, lambda path, *_: self._path("stat", path))
        os.supports_follow_symlinks.add(os.stat)

    def add_native_reads(self) -> None:
        """Add the job's files that a library read from C. Call this once the module has run."""
        sources = [
            self._workspace.original / name for name in self.job_files if name.endswith(_MAY_NAME_FILES)
        ]
        texts = (source.read_text("latin-1") for source in sources)
        for path in filter(self._workspace.is_unchanged, self._opened.found(texts)):
            if not path.is_relative_to(self._workspace.copy / "compiled"):
                self.note("file", path)

    def note_missing_module(self, name: str, root: Path) -> None:
        """The module went on without this one, which the job may gain or the user may install."""
        self.note("exists", root / f"{name.replace('.', '/')}.py")
        if "." not in name:
            self._pending[f"package:{name}"] = ""

    def keep(self) -> None:
        """Count the reads since the last call."""
        self.inputs |= self._pending
        self._pending = {}

    def drop(self) -> None:
        """Forget the reads of a statement that was skipped, since no kernel depends on its results."""
        self._pending = {}

    def note(self, kind: str, file: str | Path, by_library: bool = False) -> None:
        """Record a read. `kind` is one of those of `store.input_state`."""
        path, job = self._original(file), self._workspace.original
        is_own_output = path in self._written or path.is_relative_to(self._workspace.scratch)
        if is_own_output or (kind == "exists" and job.is_relative_to(path)):
            return
        name = Path(os.path.relpath(path, job)).as_posix() if self._is_shared(path, file) else str(path)
        self._is_noting = True
        try:
            state = store.input_state(f"{kind}:{name}", job)
        finally:
            self._is_noting = False
        if kind == "file" and path.is_relative_to(job) and len(state) == store.HASH_LENGTH:
            self.job_files = dict(sorted({name: state, **self.job_files}.items()))
        elif f"{kind}:{name}" not in self._pending:
            self._add(f"{kind}:{name}", state)
            if by_library and kind == "exists":
                self._probed_by_libraries[path] = f"{kind}:{name}"

    def _add(self, key: str, state: str) -> None:
        # A function under `functools.cache` will not read this again, so it counts even if the line fails.
        functions = (frame.f_globals.get(frame.f_code.co_name) for frame, _ in traceback.walk_stack(None))
        is_cached = any(isinstance(function, _CACHED_FUNCTION) for function in functions)
        (self.inputs if is_cached else self._pending)[key] = state

    def _original(self, file: str | Path) -> Path:
        return self._workspace.original_of(Path(os.path.abspath(file)))

    def _is_shared(self, path: Path, given: str | Path) -> bool:
        """Whether a teammate has this file at the same relative path, which may thus be committed."""
        job = self._workspace.original
        if path.is_relative_to(job):
            return True
        values = (os.environ.get(name, "") for name in self._variables)
        if any(len(value) > 1 and value in os.fspath(given) for value in values):
            return False
        above = [each for each in job.parents[:_LEVELS_ABOVE_THE_JOB] if not Path.home().is_relative_to(each)]
        return not os.path.isabs(given) or any(map(path.is_relative_to, above))

    def _observed(self, function: Any, note: Any) -> Any:
        @wraps(function)
        def observed(*arguments: Any, **named: Any) -> Any:
            if arguments and not self._is_noting:
                note(*arguments)
            return function(*arguments, **named)

        return observed

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if self._is_noting:
            return
        if event == "open" and not arguments[2] & (os.O_WRONLY | os.O_TRUNC):
            self._path("file", arguments[0])
        elif event == "open" and arguments[2] & os.O_TRUNC and not isinstance(arguments[0], int):
            self._written.add(path := self._original(os.fsdecode(arguments[0])))
            # Pillow, for one, looks whether a file exists before it overwrites it.
            self._pending.pop(self._probed_by_libraries.get(path, ""), None)
        elif event in ("os.listdir", "os.scandir"):
            self._path("folder", arguments[0] or ".")

    def _path(self, kind: str, file: Any) -> None:
        if not isinstance(file, str | bytes | os.PathLike):
            return
        file, callers = os.fsdecode(file), self._callers()
        if any("importlib" in frame.f_code.co_filename for frame in callers or ()):
            return
        if kind == "stat" and any(frame.f_code.co_name in _INDIFFERENT_CALLS for frame in callers or ()):
            return
        is_in_job = kind == "file" and Path(os.path.abspath(file)).is_relative_to(self._workspace.copy)
        if is_in_job or _is_asked_for(os.path.basename(file), callers):
            if kind == "stat":
                # These calls are after the file's size or age, whereas the others ask whether it exists.
                is_after_more = callers and callers[-1].f_code.co_name in (
                    "observed",
                    "stat",
                    "getsize",
                    "getmtime",
                )
                kind = "file" if is_after_more else "exists"
            self.note(kind, file, by_library=not _are_plain_readers(callers or []))

    def _variable(self, name: str) -> None:
        callers = self._callers()
        names = {frame.f_code.co_name for frame in callers or ()}
        # The home folder differs between machines, and any path in it is recorded anyway.
        is_ignored = (
            names & {"expanduser", "note"} or "variable:" in self._pending.keys() | self.inputs.keys()
        )
        if not is_ignored and _is_asked_for(name, callers):
            self._add(f"variable:{name}", "")
            self._variables.add(name)

    def _callers(self) -> list[FrameType] | None:
        """Return the frames from here out to the job's code, or None if that is not what is running."""
        frames, frame = [], inspect.currentframe()
        while frame and self._marker not in frame.f_globals:
            frames.append(frame)
            frame = frame.f_back
        return frames if frame and frame.f_globals[self._marker] else None


def _are_plain_readers(callers: list[FrameType]) -> bool:
    return all(_PLAIN_READERS.match(str(frame.f_globals.get("__name__"))) for frame in callers)


def _is_asked_for(name: str, callers: list[FrameType] | None) -> bool:
    """Whether the job reads this itself or named it to a library, as opposed to a library's own reads."""
    if not callers:
        return False
    if _are_plain_readers(callers):
        return True
    if str(callers[-1].f_globals.get("__name__")).startswith("upmass."):
        return False
    given = [
        each
        for value in callers[-1].f_locals.values()
        for each in (value[:9] if type(value) in (list, tuple) else [value])
    ]
    return bool(name) and any(name in str(each) for each in given if isinstance(each, str | os.PathLike))
