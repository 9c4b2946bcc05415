"""Keeps a numba module from changing the user's files or using the network while it runs.

bubblewrap enforces that where it exists. Without it, Landlock protects the files where Linux has that.
Everywhere, an audit hook refuses such actions of Python code.
"""

import os
import platform
import shutil
import signal
import stat
import struct
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from upmass.kernels.compiler import landlock
from upmass.kernels.compiler.workspace import CompilerWorkspace

# For each audit event that changes files, how many of its first arguments are their paths.
_CHANGING_EVENTS = {
    **dict.fromkeys(("os.remove", "os.rmdir", "os.truncate", "os.mkdir", "os.chmod", "os.chown"), 1),
    **dict.fromkeys(("os.utime", "os.setxattr", "shutil.rmtree", "sqlite3.connect"), 1),
    **dict.fromkeys(("os.rename", "os.link", "os.symlink"), 2),
}
_NETWORK_EVENTS = {
    f"socket.{name}"
    for name in ("bind", "connect", "sendto", "sendmsg", "getaddrinfo", "gethostbyname", "gethostbyaddr")
}
_PROCESS_EVENTS = {
    *("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn", "os.startfile"),
    *("os.kill", "os.killpg", "_winapi.CreateProcess"),
}
# These start a new Python, and raise no event of their own.
_PROCESS_MODULES = ("multiprocessing.popen_spawn_posix", "multiprocessing.popen_forkserver")
_SOCKET_CALL = {"x86_64": 41, "aarch64": 198}
_IO_URING_CALL = 425


class NotAllowed(PermissionError):
    """The module's code tried to act outside its copy of the job."""


class TimeIsUp(BaseException):
    """A statement ran for too long. This ends it even if it catches `Exception`."""


def working_bubblewrap(given: Path | None) -> Path | None:
    """Return `given` or else the `bwrap` on the PATH, if it can make a sandbox here."""
    # Imported here because the emulator imports this package at every step, and `host` is slow to import.
    from upmass.host import sandbox_problem

    found = given or shutil.which("bwrap")
    is_usable = found and platform.machine() in _SOCKET_CALL and not sandbox_problem(Path(found))
    return Path(found) if found and is_usable else None


def confined(command: list[str], bubblewrap: Path, workspace: CompilerWorkspace) -> list[str]:
    """Return a command that runs with no network, and may write only to the scratch folder."""
    from upmass.host import ISOLATION

    rules, scratch = workspace.scratch / "seccomp", str(workspace.scratch)
    rules.write_bytes(_refuse_sockets())
    mounts = ["--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", "--bind", scratch, scratch]
    options = [*ISOLATION, *mounts, "--chdir", str(workspace.copy), "--seccomp", "9"]
    return ["/bin/sh", "-c", 'exec "$@" 9<"$0"', str(rules), str(bubblewrap), *options, "--", *command]


def _refuse_sockets() -> bytes:
    """Return a seccomp filter. Without it, a socket file such as Docker's would lead out of the sandbox."""
    load, jump_if_equal, jump_if_at_least, answer = 0x20, 0x15, 0x35, 0x06
    allow, permission_error, x32_calls = 0x7FFF0000, 0x50001, 0x40000000
    program = [
        (load, 0, 0, 0),
        (jump_if_equal, 3, 0, _SOCKET_CALL[platform.machine()]),
        (jump_if_equal, 2, 0, _IO_URING_CALL),
        (jump_if_at_least, 1, 0, x32_calls),
        (answer, 0, 0, allow),
        (answer, 0, 0, permission_error),
    ]
    return b"".join(struct.pack("HBBI", *instruction) for instruction in program)


class Guard:
    """Limits what the module's statements do, and how long they take."""

    def __init__(self, workspace: CompilerWorkspace) -> None:
        self._workspace = workspace
        self._unwritten: set[Path] = set()
        self._obstacles: list[BaseException] = []

    def start(self) -> None:
        """The limits hold for the rest of the process, since the module may start threads."""
        if not self._workspace.is_confined:
            landlock.allow_changes_only_in(self._workspace.scratch, Path("/dev"))
        sys.addaudithook(self._check)
        if sys.platform != "win32":
            signal.signal(signal.SIGALRM, self._stop_slow_statement)

    @contextmanager
    def statement(self, is_import: bool) -> Iterator[None]:
        """A statement that met an obstacle fails with that, even if its own code caught it and went on.

        An import has no time limit, and what a package catches while it starts is its own affair.
        """
        outer, self._obstacles = self._obstacles, []
        _set_timer(0 if is_import else self._workspace.statement_seconds)
        try:
            yield
        finally:
            _set_timer(0)
            own, self._obstacles = self._obstacles, outer
            if own and not is_import:
                raise own[0]

    def note_obstacle(self, error: BaseException) -> None:
        """Note an error that the script would not meet on its own machine."""
        self._obstacles.append(error)

    def note_unwritten(self, files: Iterable[str]) -> None:
        """The script would have written these files, so what they hold now must not be read."""
        for file in files:
            with suppress(ValueError):
                self._unwritten.add(_real_path(file))

    def _stop_slow_statement(self, *_: object) -> None:
        self.note_obstacle(TimeIsUp(f"it ran for more than {self._workspace.statement_seconds:g} s"))
        raise self._obstacles[-1]

    def _check(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            if arguments[2] & (os.O_WRONLY | os.O_RDWR):
                self._check_change(arguments[0])
                self._unwritten.discard(_real_path(arguments[0]) if arguments[2] & os.O_TRUNC else None)
            elif self._unwritten and (path := _real_path(arguments[0])) in self._unwritten:
                self._refuse(f"it reads {path.name}, which a line that was skipped should have written")
        elif event in _CHANGING_EVENTS:
            for file in arguments[: _CHANGING_EVENTS[event]]:
                self._check_change(file)
        elif event in _NETWORK_EVENTS:
            self._refuse("it uses the network, which is not allowed while compiling")
        elif event in _PROCESS_EVENTS or (event == "import" and arguments[0] in _PROCESS_MODULES):
            is_assembler = Path(str(arguments[0])).match("cuda_nvcc/bin/ptxas*")
            if not (self._workspace.is_confined or is_assembler):
                self._refuse("it starts or stops a program, which is allowed only under bubblewrap")

    def _check_change(self, file: Any) -> None:
        path = _real_path(file)
        if not path or path.is_relative_to(self._workspace.scratch) or "__pycache__" in path.parts:
            return
        with suppress(OSError):
            if path.is_relative_to("/proc") or stat.S_ISCHR(os.lstat(path).st_mode):
                return
        self._unwritten.add(path)
        # A library may try to keep a cache, and do well without. That is why this is no obstacle.
        raise NotAllowed(f"it changes {path.name}, and only a copy of the job may change while compiling")

    def _refuse(self, reason: str) -> None:
        self.note_obstacle(NotAllowed(reason))
        raise self._obstacles[-1]


def _set_timer(seconds: float) -> None:
    """It repeats, for code that catches everything. On Windows only the limit on the whole compile holds."""
    if sys.platform != "win32":
        signal.setitimer(signal.ITIMER_REAL, seconds, 1)


def _real_path(file: Any) -> Any:
    """Return None for a file that is given by its descriptor."""
    return Path(os.path.realpath(os.fsdecode(file))) if isinstance(file, str | bytes | os.PathLike) else None
