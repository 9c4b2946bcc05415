"""Calls NVRTC, NVIDIA's CUDA C++ compiler, which needs no GPU."""

import ctypes
import os
import re
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from upmass.core.board import BOARD
from upmass.kernels import compiler

_OPTIONS = [
    f"-arch=compute_{BOARD.sm_number}",
    # This lets a kernel use a constexpr function that has no __device__.
    "-default-device",
    # nvcc accepts anonymous structs because gcc does. NVRTC's front end must be told to.
    "-Xcudafe=--nonstd_anonymous_unions",
]
_UNSIGNED_CHAR = "-Xcudafe=--unsigned_chars"
# The options of each kind of build. Plain char is unsigned on Arm, and so for the board's nvcc.
FOR_THE_BOARD = ("-lineinfo", _UNSIGNED_CHAR)
WITH_DEBUG_DATA = ("-G", _UNSIGNED_CHAR)
WITH_SIGNED_CHAR = ("-lineinfo",)

# The headers that <thrust/complex.h> includes, and that NVRTC lacks or cannot compile.
_HEADERS_FOR_THRUST = {
    **{
        name: f"#include <cuda/std/{name}>"
        for name in ("complex", "cstddef", "limits", "type_traits", "utility")
    },
    **dict.fromkeys(["cfloat", "cmath", "cstdint", "cstdlib", "math.h", "sstream", "stdint.h"], ""),
    "thrust/type_traits/is_trivially_relocatable.h": "",
}
_OWN_HEADERS = Path(__file__).with_name("include")
_MESSAGE = re.compile(r"^(.+?)\((\d+)\): (?:catastrophic )?(error|warning)[^:]*: (.*)", re.M)


class Message(NamedTuple):
    """An error or a warning.

    Attributes:
        places: Its own file and line, then those that instantiated the template that it is in.
        column: Where in its own line it points, from 0.
    """

    text: str
    places: list[tuple[str, int]]
    column: int = 0


@dataclass(frozen=True)
class Compilation:
    """What NVRTC made of a program.

    Attributes:
        ptx: All its kernels, or nothing if there were errors.
        entries: The name in the PTX of each kernel that was asked for.
    """

    ptx: str
    entries: list[str]
    errors: list[Message]
    warnings: list[Message]


def compile_program(text: str, kernels: list[str], includes: Path, build: Sequence[str]) -> Compilation:
    """Compile a program after prelude.h. `kernels` are C++ expressions, whose templates get instantiated."""
    nvrtc, program = _library(), ctypes.c_void_p()
    source = (_OWN_HEADERS / "prelude.h").read_text("utf-8") + text
    for header, content in _HEADERS_FOR_THRUST.items():
        (includes / header).parent.mkdir(parents=True, exist_ok=True)
        (includes / header).write_text(content + "\n", "utf-8")
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"prelude.h", 0, None, None)
    for kernel in kernels:
        nvrtc.nvrtcAddNameExpression(program, kernel.encode())
    folders = [includes, _OWN_HEADERS, *(_wheel_folder(name) / "include" for name in compiler.HEADER_WHEELS)]
    options = _strings([*_OPTIONS, *build, *(f"-I{folder}" for folder in folders)])
    # NVRTC leaves its thread in the C locale, in which Python would read files as ASCII.
    with ThreadPoolExecutor(1) as thread:
        failed = thread.submit(nvrtc.nvrtcCompileProgram, program, len(options), options).result()
    log = _output(program, "ProgramLog")
    errors, warnings = _messages(log, "error"), _messages(log, "warning")
    if failed:
        # The later stages of the compiler name no line.
        causes = [line for line in log.splitlines() if "error" in line.lower()] or [log.strip()]
        return Compilation("", [], errors or [Message(causes[0], [])], warnings)
    entries = []
    for kernel in kernels:
        name = ctypes.c_char_p()
        nvrtc.nvrtcGetLoweredName(program, kernel.encode(), ctypes.byref(name))
        entries.append(repeatable((name.value or b"").decode()))
    return Compilation(repeatable(_output(program, "PTX")), entries, [], warnings)


def repeatable(text: str) -> str:
    """Give anonymous namespaces a fixed name. The name that NVRTC gives them differs in each compilation."""
    for length, name in set(re.findall(r"(\d\d)(?=((?:_GLOBAL__N_|_INTERNAL_)\w+))", text)):
        text = text.replace(length + name[: int(length)], "10" + name[:10])
    return text


def _strings(texts: Iterable[str]) -> "ctypes.Array[ctypes.c_char_p]":
    encoded = list(map(os.fsencode, texts))
    return (ctypes.c_char_p * len(encoded))(*encoded)


def _messages(log: str, severity: str) -> list[Message]:
    found = list(_MESSAGE.finditer(log))
    messages = []
    for match, end in zip(found, [*(later.start() for later in found[1:]), len(log)], strict=False):
        callers = re.findall(r"at line (\d+)(?: of (.+))?$", log[match.end() : end], re.M)
        places = [(match[1], int(match[2])), *((file or match[1], int(line)) for line, file in callers)]
        if match[3] == severity:
            caret = re.search(r"^  ([ \t]*)\^$", log[match.end() : end], re.M)
            messages.append(Message(match[4], places, len(caret[1]) if caret else 0))
    return messages


def _output(program: ctypes.c_void_p, what: str) -> str:
    size = ctypes.c_size_t()
    getattr(_library(), f"nvrtcGet{what}Size")(program, ctypes.byref(size))
    buffer = ctypes.create_string_buffer(size.value + 1)
    getattr(_library(), f"nvrtcGet{what}")(program, buffer)
    return buffer.value.decode(errors="replace")


def _wheel_folder(wheel: str) -> Path:
    name = wheel.removeprefix("nvidia-").removesuffix("-cu12").replace("-", "_")
    return Path(str(metadata.distribution(wheel).locate_file(f"nvidia/{name}")))


@cache
def _library() -> Any:
    folder = _wheel_folder(compiler.NVRTC_WHEEL)
    files = [*folder.glob("lib/*nvrtc*.so*"), *folder.glob("bin/nvrtc*.dll")]
    # NVRTC opens its builtins by name, which works only if they are loaded already.
    return [ctypes.CDLL(str(file)) for file in sorted(files, key=lambda file: "builtins" not in file.name)][
        -1
    ]
