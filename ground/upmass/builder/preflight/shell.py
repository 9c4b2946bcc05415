"""Checks shell scripts: their syntax by the shell itself, their commands from a parse tree."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from posixpath import basename, normpath

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from upmass.builder.preflight.commands import BUILTINS, MessageAndFix, advice_for, left_out, missing_command
from upmass.builder.preflight.imports import missing_module
from upmass.builder.preflight.python import python_problems
from upmass.core.errors import Problem
from upmass.job import Job, scripts

_PREFIXES = ("exec", "time", "nohup", "nice", "sudo", "timeout")
# The grammar takes these for commands after a construct that it does not know, such as `for i do`.
_KEYWORDS = ("if", "then", "elif", "else", "fi", "for", "while", "until", "do", "done", "case", "esac", "in")
_PROBE = (
    r"(?<!\w)(?:command[ \t]+-[vV]|which|type|hash|-[xef])"
    r"[ \t]+(?:-\w+[ \t]+)?[\"']?(?:[\w/.-]*/)?{}(?![\w-])"
)


@dataclass(frozen=True)
class ShellCommand:
    words: list[str]
    line: int
    may_fail: bool
    """The script tests its exit status and carries on."""
    here_document: Node | None


def _nodes(script: bytes) -> Iterator[tuple[Node, bool]]:
    """Yield each node of the parse tree, and whether the script carries on if it fails."""
    pending = [(Parser(Language(tree_sitter_bash.language())).parse(script).root_node, False)]
    while pending:
        node, may_fail = pending.pop()
        # Skip what the grammar could not parse, and the glob !(a), which it mistakes for a subshell.
        glob = node.type == "subshell" and node.start_byte and script[node.start_byte - 1] in b"!?*+@"
        if not node.is_error and not glob:
            yield node, may_fail
            tested = _tested(node)
            pending += [(child, may_fail or child in tested) for child in reversed(node.named_children)]


def _text(node: Node | None) -> str:
    return node.text.decode(errors="replace") if node and node.text else ""


def _tested(node: Node) -> list[Node]:
    if node.type == "list" and node.children[1].type == "||":
        aborts = re.search(r"\b(exit|return|die|fail)\b", _text(node.children[-1]))
        return [] if aborts else node.children[:1]
    return node.children_by_field_name("condition")


def _literal_input(redirect: Node | None) -> Node | None:
    """The body of a command's here-document, if the shell passes it on unchanged."""
    if not redirect or redirect.type != "heredoc_redirect" or _text(redirect).startswith("<<-"):
        return None
    parts = {part.type: part for part in redirect.named_children}
    body = parts.get("heredoc_body")
    quoted = _text(parts.get("heredoc_start")).startswith(("'", '"'))
    return body if quoted or not re.search(r"[$`\\]", _text(body)) else None


def shell_commands(script: bytes) -> Iterator[ShellCommand]:
    """Each simple command, without the quotes around its words or a prefix such as `exec`."""
    redirected: dict[Node | None, Node] = {}
    for node, may_fail in _nodes(script):
        if node.type == "redirected_statement":
            redirected[node.child_by_field_name("body")] = node.named_children[-1]
        elif node.type == "command" and not node.has_error:
            parts = [node.child_by_field_name("name"), *node.children_by_field_name("argument")]
            words = [re.sub(r"""^(["'])(.*)\1$""", r"\2", _text(part)) for part in parts]
            while words[0] in _PREFIXES:
                rest = words[2:] if words[0] == "timeout" else words[1:]
                if not rest or words[1].startswith("-"):
                    break
                words = rest
            yield ShellCommand(words, node.start_point[0] + 1, may_fail, _literal_input(redirected.get(node)))


def shell_problems(name: str, script: bytes, shell: str, job: Job) -> Iterator[Problem]:
    """Check a shell script's syntax and commands. `shell` is the program that will run it."""
    syntax = list(_syntax_errors(name, script))
    yield from syntax
    if not syntax and basename(shell) != "bash":
        yield from _bash_only(name, script)
    missing_program = cache(lambda program: _missing_program(program, script, job))
    for command in shell_commands(script):
        words = list(scripts.without_env(command.words))
        body = command.here_document
        if body and scripts.interpreter_language(words[0]) == "python" and not scripts.interpreted(words):
            for problem in python_problems(name, _text(body).encode(), job):
                yield replace(problem, line=body.start_point[0] + (problem.line or 1))
        finding = _missing_file(words, script, job)
        sure = True
        if not finding and (finding := missing_program(words[0])):
            sure = bool(advice_for(words[0]))
        if finding:
            yield Problem(
                name, command.line, *finding, "error" if sure and not command.may_fail else "warning"
            )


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
    for node, _ in _nodes(script):
        if node.type in ("array", "herestring_redirect", "process_substitution", "c_style_for_statement") or (
            node.type in ("test_command", "command", "function_definition")
            and re.match(r"\[\[|source\s|function\s|set\s.*pipefail", _text(node))
        ):
            message = "This needs bash, but the script is run by sh, which is dash on board."
            yield Problem(
                name, node.start_point[0] + 1, message, "Begin it with #!/bin/bash, and run it by bash."
            )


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
        if target in job.files and not job.files[target].executable and b"chmod" not in script:
            return f"{target} cannot be run as a program: it has no #! line.", "Give it one."
    # The script may write the file itself, in which case it names it twice.
    if kind == "file" and target.endswith((".py", ".sh")) and script.count(target.encode()) == 1:
        return left_out(target, job)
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
