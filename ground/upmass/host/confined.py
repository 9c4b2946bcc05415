"""Runs a command that the user's files control, under bubblewrap, on a scratch copy of a folder."""

import os
import select
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from upmass.host.bubblewrap import ISOLATION, is_new_enough, sandbox_problem

CONFINED_FOLDER = "/job"
"""Where a confined command starts, and finds its copy of the folder."""

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives", "/etc/ld.so.cache")
_WRITABLE = (CONFINED_FOLDER, "/tmp", "/dev/shm")
_ORIGINAL = "/.original"
# `ulimit -u` stops a fork bomb that grows between two polls of the sandbox. It does not apply to root, and
# old kernels count all of the user's threads against it. So it is set high, and `_exceeded_limit` enforces
# the real limit.
_START = (
    f'ulimit -c 0 -u 4096 2>/dev/null; /bin/cp -R --preserve=mode,timestamps {_ORIGINAL}/. . && exec "$@"'
)
_POLL_SECONDS = 0.02


@dataclass(frozen=True)
class Limits:
    """What a confined command may use, together with all that it starts.

    Attributes:
        seconds: Elapsed time.
        output_bytes: What it prints.
        folder_bytes: The size of each writable folder. They are held in memory, and never reach the disk.
        memory_bytes: Resident memory.
        threads: Processes and their threads.
    """

    seconds: float = 60
    output_bytes: int = 10_000_000
    folder_bytes: int = 250_000_000
    memory_bytes: int = 1_000_000_000
    threads: int = 200


@dataclass(frozen=True)
class ConfinedRun:
    """How a confined command ended.

    Attributes:
        status: Its exit status.
        output: Its standard output and standard error, in the order of writing.
        exceeded: The limit for which it was killed, in words such as "ran out of time", or None.
    """

    status: int
    output: bytes
    exceeded: str | None


def confinement_problem(bubblewrap: Path | None) -> str | None:
    """Say why `run_confined` cannot work here and how to fix that, or return None if it can."""
    if bubblewrap and not is_new_enough(bubblewrap):
        return (
            f"{bubblewrap} is too old to limit a folder's size. `upmass install-python36` gets a newer one."
        )
    return sandbox_problem(bubblewrap)


def run_confined(
    bubblewrap: Path,
    command: Sequence[str],
    folder: Path,
    readable: Mapping[str, Path],
    environment: Mapping[str, str],
    limits: Limits,
) -> ConfinedRun:
    """Run a command with no network, and with none of this machine's files but the system's, read-only.

    Args:
        bubblewrap: A `bwrap` in which `confinement_problem` finds no fault.
        command: The program and its arguments.
        folder: What to copy to `CONFINED_FOLDER`. The copy is dropped at the end.
        readable: More files or folders that the command may read, by the path at which it sees them.
        environment: All of its environment variables.
        limits: When to kill it.
    """
    arguments = [str(bubblewrap), *ISOLATION, "--proc", "/proc", "--dev", "/dev"]
    for path in _SYSTEM:
        arguments += ["--ro-bind-try", path, path]
    for path in _WRITABLE:
        arguments += ["--size", str(limits.folder_bytes), "--tmpfs", path]
    for path, source in {**readable, _ORIGINAL: folder}.items():
        arguments += ["--ro-bind", str(source), path]
    arguments += ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", CONFINED_FOLDER]
    # The variables are set last, so that one such as LD_PRELOAD cannot act on bubblewrap itself.
    variables = [f"{name}={value}" for name, value in environment.items()]
    arguments += ["--", "/bin/bash", "-c", _START, "bash", "/usr/bin/env", "-i", "--", *variables, *command]
    with subprocess.Popen(
        arguments, env={}, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as process:
        try:
            output, exceeded = _watch(process, limits)
        finally:
            # Killing bubblewrap also kills every process in the sandbox.
            process.kill()
    return ConfinedRun(process.returncode, output[: limits.output_bytes], exceeded)


def _watch(process: subprocess.Popen[bytes], limits: Limits) -> tuple[bytes, str | None]:
    """Collect the output until the command ends or passes a limit."""
    assert process.stdout
    output, started = bytearray(), time.monotonic()
    polled, pipe = started, process.stdout.fileno()
    while True:
        if select.select([pipe], [], [], _POLL_SECONDS)[0]:
            if chunk := os.read(pipe, 1 << 16):
                output += chunk
            else:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_POLL_SECONDS)
                    return bytes(output), None
        if len(output) > limits.output_bytes:
            return bytes(output), "printed too much"
        if time.monotonic() - started > limits.seconds:
            return bytes(output), "ran out of time"
        if time.monotonic() - polled > _POLL_SECONDS:
            if exceeded := _exceeded_limit(psutil.Process(process.pid), limits):
                return bytes(output), exceeded
            polled = time.monotonic()


def _exceeded_limit(process: psutil.Process, limits: Limits) -> str | None:
    threads = memory = 0
    for member in process.children(recursive=True):
        with suppress(psutil.Error):
            threads += member.num_threads()
            memory += member.memory_info().rss
        if threads > limits.threads:
            return "started too many processes"
    return "used too much memory" if memory > limits.memory_bytes else None
