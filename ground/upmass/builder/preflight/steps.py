"""Checks that each step's command can start on board."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from posixpath import basename, normpath

from upmass.builder.preflight.commands import (
    SHELL_FIX,
    MessageAndFix,
    missing_command,
    not_uploaded,
    shell_syntax,
)
from upmass.builder.preflight.imports import missing_module
from upmass.builder.preflight.python import python_problems
from upmass.builder.preflight.shell import ShellChecker
from upmass.builder.preflight.shell_tree import ShellCommand, without_prefix
from upmass.core.errors import Problem
from upmass.job import Job, KeyPath, find_file, missing_file, scripts

# These commands can create files whose names appear nowhere in the job.
_FILE_CREATORS = {
    "make",
    "cmake",
    "gcc",
    "g++",
    "cc",
    "c++",
    "nvcc",
    "tar",
    "unzip",
    "cp",
    "rsync",
    "xz",
    "gunzip",
}
_ARCHIVES = (".tar", ".tgz", ".gz", ".xz", ".bz2", ".zip")


def step_problems(job: Job, shell: ShellChecker) -> Iterator[Problem]:
    for index, step in enumerate(job.spec.steps):
        key = ("steps", index, "run")
        run = scripts.without_env(step.run)
        if run[0] not in job.files and (cause := shell_syntax(run)):
            yield job.locator.problem(key, cause, SHELL_FIX)
        elif finding := _program(job, index):
            yield job.locator.problem(key, *finding)
        elif scripts.interpreted(run) != ("module", "pip") or "pip" in job.spec.installed.modules:
            command = ShellCommand(list(step.run), environment=step.env, is_first=index == 0).without_env()
            command = replace(command, words=without_prefix(command.words))
            yield from _at_step(shell.command_problems("", command), job, key)

        kind, target = scripts.interpreted(run) or ("", "")
        language = scripts.interpreter_language(run[0])
        if kind == "file":
            if finding := _missing_step_file(target, job, index):
                yield job.locator.problem(key, *finding)
        elif kind == "module" and language == "python":
            if finding := missing_module(target, "", job):
                yield job.locator.problem(key, *finding)
        elif kind == "code" and language != "python2":
            code = target.encode()
            inline = (
                python_problems("", code, job, shell.line_problems)
                if language == "python"
                else shell.script_problems("", code, run[0])
            )
            yield from _at_step(inline, job, key)

        for name, value in step.env.items():
            if re.search(rf"\$({name}|\{{{name}\}})|^\$(OUTBOX|INBOX|PERSIST)", value):
                message = f"`env` values are plain text, so the $ in {name} is not expanded."
                fix = "Write the value in full, or set it in a shell script."
                yield job.locator.problem(("steps", index, "env", name), message, fix, "warning")


def _at_step(problems: Iterable[Problem], job: Job, key: KeyPath) -> Iterator[Problem]:
    """Point the problems that name no file at the step."""
    for problem in problems:
        yield problem if problem.file else replace(problem, file=job.locator.file, line=job.locator.line(key))


def _program(job: Job, index: int) -> MessageAndFix | None:
    step = job.spec.steps[index]
    program = scripts.without_env(step.run)[0]
    if program in step.needs:
        return None
    if "/" not in program and "PATH" in step.env and program in map(basename, job.files):
        return None
    if "/" not in program or program.startswith("/") or program[1:2] == ":":
        return missing_command(program, job)
    name = normpath(program)
    if name not in job.files:
        return _missing_step_file(name, job, index)
    data = job.files[name].data
    if data and not scripts.shebang(data) and b"\0" not in data:  # native.py checks binaries.
        interpreter = "python3" if name.endswith(".py") else "bash"
        return (
            f"{name} cannot be run as a program: it has no #! line.",
            f'Begin it with #!/usr/bin/env {interpreter}, or write run = ["{interpreter}", "{name}"].',
        )
    return None


def _missing_step_file(name: str, job: Job, index: int) -> MessageAndFix | None:
    """Report a file that a step runs, unless it is uploaded or an earlier step may create it."""
    if name.startswith("/"):
        if name.startswith((f"{job.folder.as_posix()}/", "/Users/", "/home/")):
            return (
                f"{name} is a path on your machine, not on the board.",
                "Give its path from the job's folder.",
            )
        return None
    if (path := find_file(job.folder, name)) and name in job.files and not path.stat().st_size:
        return f"{name} is empty, so the step would do nothing.", "Save it again."
    if name in job.files or f"{name}/__main__.py" in job.files or name.startswith("$"):
        return None
    # A binary from a local build need not be uploaded if a step builds it again.
    is_script = name.endswith((".py", ".sh"))
    finding = not_uploaded(name, job)
    if not (finding and is_script) and _may_be_made(name, job, index):
        return None
    if finding or name in job.spec.files:  # a missing entry of `files` has its own message
        return finding
    return f"The step runs {name}, which does not exist.", missing_file(job.folder, name)[1]


def _may_be_made(name: str, job: Job, index: int) -> bool:
    """Return whether a step before the one at `index` may create the file `name`."""
    if index == 0:
        return False
    words = {word for step in job.spec.steps[:index] for part in step.run for word in part.split()}
    scripts = [
        file.data for path, file in job.files.items() if file.executable or path.endswith((".py", ".sh"))
    ]
    mentions = b"\n".join([" ".join(words).encode(), *scripts])
    if basename(name).encode() in mentions or any(path.endswith(_ARCHIVES) for path in job.files):
        return True
    builders = _FILE_CREATORS & {*map(basename, words), *mentions.decode(errors="replace").split()}
    return bool(builders & {"cp", "tar", "rsync"} if name.endswith((".py", ".sh")) else builders)
