"""Tracks the processes of one window, and kills them all at once.

Run as a script, it kills the processes of the window whose rehearsal folder is its argument.
"""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil

# This shell command waits for a line from the twin. If the pipe closes without one, the twin was killed, so
# it runs its arguments to clean up.
WATCHDOG = 'read -r line || exec "$@"'


def spawn(
    command: list[str], folder: Path, variables: dict[str, str], keep: tuple[int, ...] = ()
) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        command,
        cwd=folder,
        env=variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        pass_fds=keep,
        start_new_session=True,
    )


def kill(processes: list[psutil.Process]) -> None:
    """Kill the processes, and wait up to five seconds for them to end."""
    for process in processes:
        with suppress(psutil.Error):
            process.kill()
    deadline = time.monotonic() + 5
    for process in processes:
        while _alive(process) and time.monotonic() < deadline:
            time.sleep(0.001)


def _alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _by_pid(pid: int | None) -> list[psutil.Process]:
    try:
        return [psutil.Process(pid)] if pid else []
    except psutil.Error:
        return []


def _with_descendants(processes: Iterable[psutil.Process]) -> list[psutil.Process]:
    """Return the processes and their descendants that are still alive, oldest first."""
    found: dict[psutil.Process, float] = {}
    for process in processes:
        if process not in found and _alive(process):
            with suppress(psutil.Error):
                for member in (process, *process.children(recursive=True)):
                    found[member] = member.create_time()
    return sorted(filter(_alive, found), key=lambda process: (found[process], process.pid))


class PidNamespace:
    """The processes of a sandboxed window. Killing a PID namespace's first process kills them all."""

    def __init__(self, process: subprocess.Popen[bytes], first_pid: int | None) -> None:
        self.process = process
        self._first = _by_pid(first_pid)

    def members(self) -> list[psutil.Process]:
        return [member for member in _with_descendants(self._first) if member not in self._first]

    def count_tasks(self) -> int:
        """Count processes and threads from /proc's link counts, which is quick even during a fork bomb."""
        count = 0
        for first in self._first:
            for task in Path(f"/proc/{first.pid}/root/proc").glob("[0-9]*"):
                with suppress(OSError):
                    count += (task / "task").stat().st_nlink - 2
        return count

    def shared_memory_bytes(self) -> int:
        with suppress(OSError, IndexError):
            # Until bubblewrap has made the sandbox, this path leads to the machine's own /dev.
            own = f"/proc/{self._first[0].pid}/root/dev/shm"
            return 0 if os.path.samefile(own, "/dev/shm") else shutil.disk_usage(own).used
        return 0

    def end(self) -> None:
        kill(self._first)
        self.process.kill()


class ProcessTree:
    """The processes of a window with no sandbox.

    They are the command's descendants, and any orphans whose UPMASS_REHEARSAL names this window's folder.
    """

    def __init__(self, command: list[str], folder: Path, variables: dict[str, str]) -> None:
        self._rehearsal = variables["UPMASS_REHEARSAL"]
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", WATCHDOG, "watchdog", sys.executable, "-P", __file__, self._rehearsal],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        try:
            self.process = spawn(command, folder, variables)
        except BaseException:
            self._watchdog.communicate(b"\n")
            raise
        self._members = _by_pid(self.process.pid)

    def members(self) -> list[psutil.Process]:
        self._members = _with_descendants(self._members)
        return self._members

    def count_tasks(self) -> int:
        count = 0
        for member in self.members():
            with suppress(psutil.Error):
                count += member.num_threads()
        return count

    def shared_memory_bytes(self) -> int:
        """Return 0. With no sandbox, /dev/shm is shared with the whole machine, so it cannot be measured."""
        return 0

    def end(self) -> None:
        _end_tree(self._rehearsal, self._members)
        self._watchdog.communicate(b"\n")


def _started_for(rehearsal: str) -> list[psutil.Process]:
    found = []
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            if process.environ().get("UPMASS_REHEARSAL") == rehearsal:
                found.append(process)
    return found


def _end_tree(rehearsal: str, known: list[psutil.Process]) -> None:
    # Suspend them all before killing any, so that none can fork or report another's death.
    stopped: list[psutil.Process] = []
    while True:
        for process in known:
            with suppress(psutil.Error):
                process.suspend()
        stopped += known
        known = [one for one in _with_descendants(stopped + _started_for(rehearsal)) if one not in stopped]
        if not known:
            break
    kill(stopped)


if __name__ == "__main__":
    _end_tree(sys.argv[1], [])
