"""Finds the language of each uploaded script, and runs that language's checks on it."""

import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator
from pathlib import PurePosixPath
from posixpath import basename

from upmass.builder.preflight.commands import missing_command
from upmass.builder.preflight.python import python2_problems, python_problems
from upmass.builder.preflight.shell import ShellChecker
from upmass.builder.preflight.shell_tree import shell_commands
from upmass.core.errors import Problem
from upmass.job import Job, scripts

MAX_SCRIPT_BYTES = 1_000_000


def script_problems(job: Job, shell: ShellChecker) -> Iterator[Problem]:
    languages = {name: scripts.language_of(name, file.data, job.spec) for name, file in job.files.items()}
    sources = {name: job.files[name].data for name, language in languages.items() if language}
    commands = [scripts.without_env(step.run) for step in job.spec.steps]
    for name, data in sources.items():
        if languages[name] == "shell" and len(data) <= MAX_SCRIPT_BYTES:
            commands += [scripts.without_env(command.words) for command in shell_commands(data)]
    interpreters = {
        basename(target[1]): words[0]
        for words in commands
        if (target := scripts.interpreted(words)) and target[0] == "file"
    }
    python2 = _with_their_imports(
        {
            name
            for name in sources
            if scripts.interpreter_language(interpreters.get(basename(name), "")) == "python2"
            or languages[name] == "python2"
        },
        {name: data for name, data in sources.items() if languages[name] in ("python", "python2")},
    )

    for name, data in sources.items():
        if data.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
            yield Problem(name, 1, "It is saved as UTF-16, which the board cannot run.", "Save it as UTF-8.")
            continue
        # The #! line is checked unless the file is only ever passed to an interpreter or imported.
        interpreter = interpreters.get(basename(name))
        started = any(basename(words[0]) == basename(name) for words in commands)
        if (words := scripts.shebang(data)) and (started or not (interpreter or name.endswith(".py"))):
            yield from _shebang_problems(name, words, job)
            interpreter = scripts.without_env(words)[0]
        if len(data) > MAX_SCRIPT_BYTES:
            message = "It is over 1 MB, so its code was not checked."
            yield Problem(name, None, message, "Keep data in a file of its own.", "warning")
        elif b"\0" in data and words:
            continue  # a program with an archive attached
        elif name in python2:
            yield from python2_problems(name, data, interpreter)
        elif languages[name] == "python":
            yield from python_problems(name, data, job, shell.line_problems)
        elif languages[name] == "shell":
            yield from shell.script_problems(name, data, interpreter or "bash")


def _with_their_imports(python2: set[str], modules: dict[str, bytes]) -> set[str]:
    """Add the job's modules that Python 2 scripts import. A regex finds them: `ast` cannot parse Python 2."""
    pending = list(python2 & modules.keys())
    while pending:
        lines = re.findall(r"(?m)^[ \t]*(?:import|from)\b.*", modules[pending.pop()].decode(errors="replace"))
        named = set(re.findall(r"\w+", " ".join(lines)))
        more = {name for name in modules if named & set(PurePosixPath(name).with_suffix("").parts)} - python2
        python2 = python2 | more
        pending += more
    return python2


def _shebang_problems(name: str, words: list[str], job: Job) -> Iterator[Problem]:
    if basename(words[0]) == "env" and words[2:]:
        message = "The board's env takes the whole rest of a #! line as one program's name."
        yield Problem(name, 1, message, "Name the interpreter alone, as #!/usr/bin/env python3.")
    elif not words[0].startswith("/"):
        yield Problem(
            name, 1, "A #! line needs an absolute path.", f"Write #!/usr/bin/env {basename(words[0])}."
        )
    elif words[0] in ("/usr/bin/bash", "/usr/bin/sh", "/bin/python3", "/bin/python", "/bin/env"):
        message = f"The board has no {words[0]}: its /bin and /usr/bin are separate folders."
        yield Problem(name, 1, message, f"Write #!/usr/bin/env {basename(scripts.without_env(words)[0])}.")
    elif finding := missing_command(scripts.without_env(words)[0], job):
        yield Problem(name, 1, finding[0], "Write #!/usr/bin/env python3, or #!/bin/bash.")
