"""Runs a program that downloads, reports on its progress, and ends it if it stalls or is interrupted."""

import os
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

# A network that drops packets gives no error, and rattler and git would wait on it for many minutes.
STALL_SECONDS = 30.0


class DownloadError(Exception):
    """A download failed. The text is the reason, in the downloader's own words."""


def run_downloader(
    command: Sequence[str | Path], scratch: Path, watch: Callable[[str], None] = lambda output: None
) -> str:
    """Run `command` in `scratch`, where it must write all that it fetches, and return its output.

    While it runs, `watch` is called several times a second with the output so far.

    Raises:
        DownloadError: It is missing, it failed, or `scratch` has not changed in size for `STALL_SECONDS`.
    """
    variables = {"TMPDIR": str(scratch), "LC_ALL": "C", "GIT_TERMINAL_PROMPT": "0"}
    try:
        process = subprocess.Popen(
            command,
            cwd=scratch,
            env=os.environ | variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
    except OSError as error:
        raise DownloadError(f"Cannot run {command[0]}: {error.strerror}. Is it installed?") from None
    with process:
        try:
            output, errors = _wait(process, scratch, watch)
        except BaseException:
            _kill_with_children(process.pid)
            process.wait()
            raise
    if process.returncode:
        reason = errors.decode(errors="replace").strip()[-1000:]
        raise DownloadError(reason or f"{command[0]} ended with status {process.returncode}.")
    return output.decode(errors="replace")


def size_of(folder: Path) -> int:
    """Return the total size of a folder's files, ignoring any that are deleted while it is counted."""
    size = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                size += os.lstat(os.path.join(parent, name)).st_size
    return size


def _wait(
    process: "subprocess.Popen[bytes]", scratch: Path, watch: Callable[[str], None]
) -> tuple[bytes, bytes]:
    size = None
    changed_at = measured_at = time.monotonic()
    while True:
        try:
            return process.communicate(timeout=0.2)
        except subprocess.TimeoutExpired as running:
            watch((running.output or b"").decode(errors="replace"))
        if time.monotonic() - measured_at > STALL_SECONDS / 10:
            size, previous = size_of(scratch), size
            measured_at = time.monotonic()
            if size != previous:
                changed_at = measured_at
            elif measured_at - changed_at > STALL_SECONDS:
                raise DownloadError(f"Nothing arrived for {STALL_SECONDS:g} seconds.")


def _kill_with_children(pid: int) -> None:
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(pid)
        for process in [parent, *parent.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
