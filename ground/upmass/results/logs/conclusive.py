"""Tells which failures are certain enough to fail a step that exited with 0.

A healthy script looks for files, commands and libraries that may be absent, tries folders that it may not
read, stops its own background jobs, and prints the word "error" in many senses. None of that is conclusive.
"""

import re

from upmass.results.logs import jetson
from upmass.results.logs.failures import FAILURES
from upmass.results.logs.patterns import FailurePattern

_KINDS = {
    *("driver", "no_device", "no_cuda", "architecture", "ptx", "no_jit", "watchdog", "launch"),
    *("kernel_fault", "race", "unwritten", "gpu_memory", "cuda_library", "cuda"),
    *("segfault", "abort", "memory", "sanitizer", "wrong_binary", "disk_full"),
    *("compile", "link", "shell", "sample"),
}

# The syntax is as in `failures.py`. A line must also show one of the failures there.
CONCLUSIVE = (
    *(
        pattern
        for failure in FAILURES
        if failure.kind in _KINDS and failure is not jetson.DEVICE_NODE  # a mere `ls /dev/nvidia0` matches it
        for pattern in failure.patterns
    ),
    # For the other kinds of failure, only the messages that a program prints as it dies are conclusive.
    r"Traceback \(most recent call last\)|^Fatal Python error|(?-i:^(?:Syntax|Indentation|Tab)Error: )",
    r"error while loading shared libraries|symbol lookup error|^\S*python[\d.]*: can't open file",
    r"\bg?make(?:\[\d+\])?: \*\*\* |^\S*Makefile:\d+: \*\*\* |^ninja: build stopped",
)

TOLERATED = (
    r"(?:out.of.memory|alloc|NOT_SUPPORTED).*\b(?:retrying|trying (?:again|a |with)|falling back)",
    r"\*\*\* \[(?:\S+ )?\w*clean\] |No rule to make target \W\w*clean\W",
    r"\balgo\w*\b.*_STATUS_NOT_SUPPORTED",  # a search among cuDNN's algorithms
)

_ONE_LINER = re.compile(rb'\s*File "<string>", line 1, in <module>\s*$')


def is_tolerated_traceback(failure: FailurePattern, lines: list[bytes], index: int) -> bool:
    """Whether Python ignored the exception, or it comes from a test like `python3 -c "import numpy"`."""
    if failure.kind != "python":
        return False
    if index and lines[index - 1].startswith(b"Exception ignored"):
        return True
    place, exception, *_ = *lines[index + 1 : index + 3], b"", b""
    return bool(_ONE_LINER.match(place)) and exception.startswith((b"ModuleNotFoundError", b"ImportError"))
