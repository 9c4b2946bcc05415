"""Checks a `cmake` command, and the job's CMakeLists.txt, against the board's CMake and CUDA."""

import re
from collections.abc import Iterator
from posixpath import basename

from upmass.builder.preflight.compilers import lacking_architecture
from upmass.builder.preflight.shell_tree import ShellCommand
from upmass.core.board import BOARD
from upmass.core.errors import Problem
from upmass.job import Job

_LEAST_VERSION = re.compile(r"(?i)cmake_minimum_required\s*\(\s*VERSION\s+(\d+)\.(\d+)")
_ARCHITECTURE_LIST = re.compile(r"CUDA_ARCH\w*(?::\w+)?[= ]\s*\"?([\d.; ]+)")


def cmake_problems(name: str, command: ShellCommand, job: Job) -> Iterator[Problem]:
    """Check a command of the file `name`, if it runs CMake's configure step."""
    if basename(command.words[0]) != "cmake" or {"--build", "--version", "-E", "-P"} & set(command.words):
        return
    yield from _architectures(name, command.line, " ".join(command.words))
    for path in (path for path in job.files if basename(path) == "CMakeLists.txt"):
        for number, line in enumerate(job.files[path].data.decode(errors="replace").split("\n"), 1):
            code = line.partition("#")[0]
            yield from _architectures(path, number, code)
            if (least := _LEAST_VERSION.search(code)) and (int(least[1]), int(least[2])) > BOARD.cmake:
                message = f"It asks for CMake {least[1]}.{least[2]}, and the board has {BOARD.cmake}."
                fix = f"Ask for {BOARD.cmake}, and use only what that has."
                yield Problem(path, number, message, fix, "warning" if "/" in path else "error")


def _architectures(file: str, line: int, text: str) -> Iterator[Problem]:
    """Warn of an architecture that the board's nvcc lacks. It is no error, as an `if()` may skip the line."""
    listed = re.findall(r"\d+", " ".join(_ARCHITECTURE_LIST.findall(text)).replace(".", ""))
    names = [*re.findall(r"\b(?:sm|compute)_\d+", text), *(f"sm_{number}" for number in listed)]
    if finding := next(filter(None, map(lacking_architecture, names)), None):
        yield Problem(file, line, *finding, "warning")
