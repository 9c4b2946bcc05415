"""Checks shell scripts: their syntax by the shell itself, their commands from a parse tree."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from posixpath import basename, normpath

from upmass.builder.preflight.cmake import cmake_problems
from upmass.builder.preflight.commands import (
    BUILTINS,
    MessageAndFix,
    advice_for,
    drives_a_sensor,
    missing_command,
    not_uploaded,
)
from upmass.builder.preflight.compilers import compiler_problems
from upmass.builder.preflight.imports import missing_module
from upmass.builder.preflight.internet import internet_use
from upmass.builder.preflight.make import MakeChecker
from upmass.builder.preflight.python import python_problems
from upmass.builder.preflight.shell_tree import ShellCommand, is_known, nodes, shell_commands, text_of
from upmass.core.errors import Problem
from upmass.job import Job, scripts

# Nested commands are followed this deep: a script runs make, whose recipe runs make, and so on.
_DEEPEST = 4
# The grammar takes these for commands after a construct that it does not know, such as `for i do`.
_KEYWORDS = ("if", "then", "elif", "else", "fi", "for", "while", "until", "do", "done", "case", "esac", "in")
_USE_BASH = "Begin it with #!/bin/bash, and run it by bash."
_PROBE = (
    r"(?<!\w)(?:command[ \t]+-[vV]|which|type|hash|-[xef])"
    r"[ \t]+(?:-\w+[ \t]+)?[\"']?(?:[\w/.-]*/)?{}(?![\w-])"
)


@dataclass(frozen=True)
class ShellChecker:
    """Checks a job's shell code. `depth` is how deeply that code is nested in other commands."""

    job: Job
    make: MakeChecker
    depth: int = 0

    def script_problems(self, name: str, script: bytes, shell: str, folder: str = ".") -> Iterator[Problem]:
        """Check a script's syntax and commands. `shell` is the program that will run it."""
        syntax = list(_syntax_errors(name, script))
        yield from syntax
        if not syntax and basename(shell) != "bash":
            yield from _bash_only(name, script)
        yield from self._commands_problems(name, script, folder)

    def line_problems(self, name: str, text: str, folder: str | None) -> Iterator[Problem]:
        """Check the commands of a line of shell that Python or another script runs."""
        return self._deeper()._commands_problems(name, text.encode(errors="replace"), folder)

    def command_problems(self, name: str, command: ShellCommand) -> Iterator[Problem]:
        """Check what a command does, given that the board has its program."""
        if finding := internet_use(command.words):
            yield Problem(name, command.line, *finding, "warning")
        for problem in [
            *compiler_problems(name, command, self.job),
            *cmake_problems(name, command, self.job),
            *self.make.problems(name, command, self._recipe_problems),
        ]:
            yield replace(problem, severity="warning") if command.may_fail or command.in_branch else problem

    def _deeper(self) -> "ShellChecker":
        return replace(self, depth=self.depth + 1)

    def _recipe_problems(self, name: str, text: str, shell: str, folder: str) -> Iterator[Problem]:
        # SHELL may be `/usr/bin/env bash` or `bash -e`, and need not be a shell at all.
        shell = scripts.without_env(shell.split() or ["sh"])[0]
        if scripts.interpreter_language(shell) == "shell":
            for problem in self._deeper().script_problems(name, text.encode(), shell, folder):
                yield replace(problem, fix="Set SHELL := /bin/bash.") if problem.fix == _USE_BASH else problem

    def _commands_problems(self, name: str, script: bytes, folder: str | None) -> Iterator[Problem]:
        if self.depth > _DEEPEST:
            return
        missing_program = cache(partial(_missing_program, script=script, job=self.job))
        for command in shell_commands(script, name, folder, _environment(self.job)):
            yield from self._inner_code_problems(name, command)
            command = command.without_env()
            finding = _missing_file(command.words, script, self.job) if folder == "." else None
            program, is_error = command.words[0], not command.may_fail
            if not finding and (finding := missing_program(program)):
                # A missing sensor command is an error even if the script ignores its failure, because nothing
                # would be recorded.
                is_error = drives_a_sensor(program) or (is_error and bool(advice_for(program)))
            if finding:
                yield Problem(name, command.line, *finding, "error" if is_error else "warning")
            else:
                yield from self.command_problems(name, command)

    def _inner_code_problems(self, name: str, command: ShellCommand) -> Iterator[Problem]:
        """Check the code that a command gives to an interpreter, in a here-document or after -c."""
        language = scripts.interpreter_language(scripts.without_env(command.words)[0])
        kind, code = scripts.interpreted(command.words) or ("", "")
        check_shell = self.line_problems
        if not kind and language == "python" and (body := command.here_document):
            for problem in python_problems(name, text_of(body).encode(), self.job, check_shell):
                yield (
                    replace(problem, line=body.start_point[0] + (problem.line or 1))
                    if problem.file == name
                    else problem
                )
        # If it may fail, it is a test such as `python3 -c "import numpy" || ...`, and is not checked.
        elif kind == "code" and not command.may_fail:
            problems = list(check_shell(name, code, command.folder)) if language == "shell" else []
            if language == "python" and is_known(code):
                problems = python_problems(name, code.encode(), self.job, check_shell)
            for problem in problems:
                yield replace(
                    problem, line=command.line if problem.file == name else problem.line, severity="warning"
                )


def _environment(job: Job) -> dict[str, str]:
    """Return the variables from the steps' `env`, except those that two steps set differently."""
    pairs = {pair for step in job.spec.steps for pair in step.env.items()}
    return {name: value for name, value in pairs if sum(other == name for other, _ in pairs) == 1}


def _syntax_errors(name: str, script: bytes) -> Iterator[Problem]:
    if bash := shutil.which("bash"):
        # -n runs nothing, not even the `shopt -s extglob` that changes what parses.
        environment = {key: value for key, value in os.environ.items() if key != "BASH_ENV"} | {"LC_ALL": "C"}
        said = subprocess.run(
            [bash, "-O", "extglob", "-n"], input=script, capture_output=True, env=environment
        )
        if found := re.search(r"line (\d+): (?!warning)(.*)", said.stderr.decode(errors="replace")):
            line = min(int(found[1]), script.rstrip().count(b"\n") + 1)
            fix = "Look for a quote, a bracket, an `if` or a `do` that is not closed."
            yield Problem(name, line, f"bash cannot parse this: {found[2].strip()}.", fix)


def _bash_only(name: str, script: bytes) -> Iterator[Problem]:
    for node, *_ in nodes(script):
        if node.type in ("array", "herestring_redirect", "process_substitution", "c_style_for_statement") or (
            node.type in ("test_command", "command", "function_definition")
            and re.match(r"\[\[|source\s|function\s|set\s.*pipefail", text_of(node))
        ):
            message = "This needs bash, but the script is run by sh, which is dash on board."
            yield Problem(name, node.start_point[0] + 1, message, _USE_BASH)


def _missing_file(words: list[str], script: bytes, job: Job) -> MessageAndFix | None:
    """Report a job file or a Python module that a command runs, if it will not work on board."""
    kind, target = scripts.interpreted(words) or ("", "")
    if (
        kind == "module"
        and scripts.interpreter_language(words[0]) == "python"
        and re.fullmatch(r"[\w.]+", target)
    ):
        return missing_module(target, "", job)
    if words[0] in ("source", ".") and words[1:]:
        kind, target = "file", normpath(words[1])
    elif words[0].startswith("./"):
        kind, target = "file", normpath(words[0])
        texts = [script, *(file.data for file in job.files.values())]
        if (
            target in job.files
            and not job.files[target].executable
            and not any(b"chmod" in text for text in texts)
        ):
            return f"{target} cannot be run as a program: it has no #! line.", "Give it one."
    # The script may write the file itself, in which case it names it twice.
    if kind == "file" and target.endswith((".py", ".sh")) and script.count(target.encode()) == 1:
        return not_uploaded(target, job)
    return None


def _missing_program(program: str, script: bytes, job: Job) -> MessageAndFix | None:
    if (
        program in BUILTINS
        or program in _KEYWORDS
        or not re.fullmatch(r"(/[\w./-]*/)?[A-Za-z][\w.+-]*", program)
    ):
        return None
    finding = missing_command(program, job)
    if not finding or basename(program) in map(basename, job.files):
        return None
    name = re.escape(basename(program))
    probed_or_defined = re.compile(
        rf"{_PROBE.format(name)}|(?:function|alias)[ \t]+{name}\b|\b{name}[ \t]*\([ \t]*\)".encode()
    )
    others = (file.data for path, file in job.files.items() if path.endswith((".sh", ".bash")))
    return None if any(map(probed_or_defined.search, [script, *others])) else finding
