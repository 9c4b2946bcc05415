"""Run one command until it ends or its time does, and leave none of its children behind."""

import contextlib
import ctypes
import os
import select
import signal
import subprocess
import sys
import time
from typing import Dict, List, Tuple

from upmass_onboard import EMULATOR
from upmass_onboard.log import Log

PR_SET_CHILD_SUBREAPER = 36
clock = EMULATOR.get("clock", time.monotonic)


def native(text: str) -> str:
    """Encode text as UTF-8 for the system. With no locale set, Python 3.6 would accept only ASCII."""
    return os.fsdecode(text.encode(errors="surrogateescape"))


def descendants() -> List[int]:
    parents = {}
    for name in os.listdir("/proc") if sys.platform == "linux" else ():
        with contextlib.suppress(OSError, ValueError), open("/proc/" + name + "/stat", "rb") as file:
            state, parent = file.read().rpartition(b")")[2].split()[:2]
            if state != b"Z":
                parents[int(name)] = int(parent)
    found = [os.getpid()]
    for ancestor in found:
        found += [child for child in parents if parents[child] == ancestor]
    return found[1:]


def signal_tree(group: int, number: int) -> bool:
    """Signal the process group and all our descendants. Return whether any was still running."""
    children = descendants()
    for target in [-group, *children]:
        with contextlib.suppress(OSError):
            os.kill(target, number)
    return bool(children)


def run(command: List[str], folder: str, env: Dict[str, str], log: Log, deadline: float) -> Tuple[int, bool]:
    """Return the exit status, and whether the deadline came first."""
    if sys.platform == "linux":
        # Adopt orphaned processes, so that a daemon can still be found and killed.
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    process = subprocess.Popen(
        [native(word) for word in command],
        cwd=folder,
        env={native(name): native(env[name]) for name in env},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    pipes = [process.stdout.fileno()]  # type: ignore[union-attr]

    def pump(until: float, while_running: bool) -> None:
        next_sync = clock() + 1
        while clock() < until and (process.poll() is None if while_running else pipes):
            for pipe in select.select(pipes, [], [], 0.05 if pipes else 0.002)[0]:
                data = os.read(pipe, 65536)
                if data:
                    log.write(data)
                else:
                    pipes.clear()
            if clock() > next_sync:
                log.sync()
                next_sync = clock() + 1

    try:
        pump(deadline, True)
        overran = process.poll() is None
        if overran:
            signal_tree(process.pid, signal.SIGTERM)
        # Read for one more second, for the last output, including that of a `tee` that outlives its script.
        pump(clock() + 1, False)
    finally:
        # Children may fork while they are killed, so repeat. But give up on one that is stuck in the driver.
        for _ in range(50):
            if not signal_tree(process.pid, signal.SIGKILL):
                break
            time.sleep(0.01)
    pump(clock() + 0.1, True)
    return -signal.SIGKILL if process.returncode is None else process.returncode, overran
