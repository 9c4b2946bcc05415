"""Recognizes scripts by name and content. The mode on disk is ignored, as it differs between machines."""

import re
from codecs import BOM_UTF8
from collections.abc import Sequence
from pathlib import PurePosixPath
from posixpath import basename, normpath
from typing import Literal

from upmass.job.model import JobFile
from upmass.job.spec import JobSpec

Language = Literal["python", "python2", "shell", "make", "other"]

ELF_MAGIC = b"\x7fELF"

_BY_SUFFIX: dict[str, Language] = {".py": "python", ".sh": "shell", ".bash": "shell", ".mk": "make"}
_MAKEFILES = ("Makefile", "makefile", "GNUmakefile")


def shebang(data: bytes) -> list[str]:
    """The words of the `#!` line, if there is one."""
    line = re.match(rb"#![ \t]*([\w/.][^\r\n]*)", data[:256].removeprefix(BOM_UTF8))
    return line[1].decode(errors="replace").split() if line else []


def without_env(command: Sequence[str]) -> Sequence[str]:
    """Return the command without a leading `env A=b`."""
    if command and basename(command[0]) == "env":
        rest = command[1:]
        while rest and re.match(r"\w+=", rest[0]):
            rest = rest[1:]
        if rest and not rest[0].startswith("-"):
            return rest
    return command


def interpreter_language(program: str) -> Language | None:
    """Return the language that `program` interprets, or None if it is no known interpreter."""
    name = basename(program)
    if re.fullmatch(r"python3[.\d]*m?", name):
        return "python"
    if re.fullmatch(r"python(2[.\d]*)?", name):
        return "python2"
    return "shell" if name in ("sh", "bash", "dash") else None


def interpreted(command: Sequence[str]) -> tuple[str, str] | None:
    """Return what a command asks an interpreter to run, or None if it runs no interpreter.

    The result is ("file", path), ("code", text) for -c, or ("module", name) for -m.
    """
    program, *arguments = without_env(command)
    language = interpreter_language(program)
    if not language:
        return None
    words = iter(arguments)
    for word in words:
        if not word.startswith(("-", "+")):
            return "file", normpath(word)
        if word == "-" or (language == "shell" and word == "-s"):
            break  # the program comes from standard input
        if word.startswith("--"):
            continue
        if word.endswith("c") or (language == "shell" and "c" in word):
            return "code", next(words, "")
        if language != "shell" and word.endswith("m"):
            return "module", next(words, "")
        if word.endswith(("o", "O") if language == "shell" else ("W", "X")):
            next(words, None)
    return None


def language_of(name: str, data: bytes, spec: JobSpec) -> Language | None:
    """What a file is written in, or None for data and native programs."""
    if data.startswith(ELF_MAGIC):
        return None
    path = PurePosixPath(name)
    for step in spec.steps:
        if interpreted(step.run) == ("file", name) and path.suffix not in (".pyz", ".zip", ".pyc"):
            return interpreter_language(without_env(step.run)[0])
    if words := shebang(data):
        language = interpreter_language(without_env(words)[0]) or "other"
        # Many modules have a `#!/usr/bin/env python` line. It matters only if a step runs the file directly.
        if path.suffix != ".py" or is_step_program(name, spec):
            return language
    return "make" if path.name in _MAKEFILES else _BY_SUFFIX.get(path.suffix.lower())


def is_step_program(name: str, spec: JobSpec) -> bool:
    """Return whether a step runs this file directly, as `./name`."""
    programs = (without_env(step.run)[0] for step in spec.steps)
    return any("/" in program and normpath(program) == name for program in programs)


def as_on_board(name: str, data: bytes, spec: JobSpec) -> JobFile:
    """Return the file as it is uploaded: a script loses its byte-order mark and carriage returns."""
    # A script with a NUL byte has an archive attached, as a zipapp does, and must not be altered.
    if language_of(name, data, spec) and b"\0" not in data:
        data = re.sub(rb"\r+\n" if b"\n" in data else rb"\r", b"\n", data.removeprefix(BOM_UTF8))
    return JobFile(data, bool(shebang(data)) or data.startswith(ELF_MAGIC) or is_step_program(name, spec))
