"""Checks the commands and the internet addresses that are written out in a Python script."""

import ast
import re
import shlex
from collections.abc import Callable, Iterator
from dataclasses import replace

from upmass.builder.preflight.commands import drives_a_sensor
from upmass.builder.preflight.internet import unreachable, unreachable_url
from upmass.builder.preflight.onboard import bindings
from upmass.builder.preflight.safe_code import errors_handled
from upmass.builder.preflight.shell_tree import UNKNOWN
from upmass.core.errors import Problem

CheckShell = Callable[[str, str, str | None], Iterator[Problem]]
"""Checks a line of shell, given the file that it is in, its text, and the folder that it runs in."""

_STARTS_A_COMMAND = re.compile(
    r"os\.(system|popen)|subprocess\.(run|call|check_call|check_output|Popen|getoutput|getstatusoutput)"
)
_TAKES_A_HOST = re.compile(r"(?:.*\.)?(?:HTTPS?Connection|FTP|SMTP|gethostbyname|create_connection|connect)")
_IMPORTS_A_CLIENT = re.compile(
    rb"(?m)^\s*(?:import|from)\s.*\b(?:urllib(?!\.parse)[23]?|requests|http|httplib2|ftplib|xmlrpc)\b"
)
_SHOWS_OR_NAMES = re.compile(r"(?i)print|.*namespace|.*qname")


def literal_problems(
    name: str, tree: ast.Module, job_source: bytes, check_shell: CheckShell
) -> Iterator[Problem]:
    """Check a script's literal commands and addresses. `job_source` is all of the job's Python.

    Most findings are only warnings, since the code may never run.
    """
    imported = {alias: meaning for node in ast.walk(tree) for alias, meaning in bindings(node) if meaning}
    # A URL is harmless if the job imports nothing that could fetch it.
    urls = _strings(tree) if _IMPORTS_A_CLIENT.search(job_source) else ()
    findings = [(line, unreachable_url(text)) for line, text in urls]
    for call in ast.walk(tree):
        if isinstance(call, ast.Call) and call.args:
            called = re.sub(r"^\w+", lambda first: imported.get(first[0], first[0]), ast.unparse(call.func))
            place = call.args[0]
            if _STARTS_A_COMMAND.fullmatch(called):
                yield from _command_problems(name, call, tree, job_source, check_shell)
            elif _TAKES_A_HOST.fullmatch(called):
                if isinstance(place, ast.Tuple) and place.elts:
                    findings.append((call.lineno, unreachable(_text(place.elts[0]))))
                elif not called.endswith("connect"):  # sqlite3.connect("a.db") names no host
                    findings.append((call.lineno, unreachable(_text(place).partition(":")[0])))
    yield from (Problem(name, line, *finding, "warning") for line, finding in findings if finding)


def _strings(node: ast.AST) -> Iterator[tuple[int, str]]:
    """Yield each string with its line, except docstrings, what is printed, and XML namespaces."""
    match node:
        case ast.Constant(str(text)):
            yield node.lineno, text
        case ast.Expr(ast.Constant()):
            return
        case ast.Call(named) | ast.Assign([named]) if _SHOWS_OR_NAMES.match(ast.unparse(named)):
            return
    for child in ast.iter_child_nodes(node):
        yield from _strings(child)


def _command_problems(
    name: str, call: ast.Call, tree: ast.Module, job_source: bytes, check_shell: CheckShell
) -> Iterator[Problem]:
    match call.args[0]:
        case ast.List(words) | ast.Tuple(words) | ast.BinOp(ast.List(words)):
            command = shlex.join(map(_text, words))
        case ast.Call(ast.Attribute(line, "split")) | line:
            command = _text(line)
    changes_folder = b"chdir" in job_source or any(keyword.arg == "cwd" for keyword in call.keywords)
    for problem in check_shell(name, command, None if changes_folder else "."):
        if problem.message.startswith("The board has no") and _handles_missing_command(call, command, tree):
            continue
        is_sure = drives_a_sensor(command.partition(" ")[0]) and not _handles_missing_command(
            call, command, tree
        )
        line_number = call.lineno if problem.file == name else problem.line
        yield replace(problem, line=line_number, severity=problem.severity if is_sure else "warning")


def _handles_missing_command(call: ast.Call, command: str, tree: ast.Module) -> bool:
    """Whether the script looks for the command's program, or carries on when the call fails."""
    for node in ast.walk(tree):
        match node:
            case ast.Call(called, [ast.Constant(program)]) if ast.unparse(called).endswith("which"):
                if command.split()[:1] == [program]:
                    return True
            case ast.Try(body) if errors_handled(node):
                if any(call in ast.walk(statement) for statement in body):
                    return True
    return False


def _text(node: ast.expr) -> str:
    """Return a string expression's value, with UNKNOWN for each part that is computed."""
    match node:
        case ast.Constant(str(text)):
            return text
        case ast.JoinedStr(parts):
            return "".join(map(_text, parts))
        case ast.BinOp(left, ast.Add(), right):
            return _text(left) + _text(right)
        case ast.BinOp(template, ast.Mod()) | ast.Call(ast.Attribute(template, "format")):
            return re.sub(r"%[(\w).+-]*?[sdrfg]|(?<!\$)\{[^{}]*\}", lambda _: UNKNOWN, _text(template))
        case ast.Attribute(ast.Name("sys"), "executable"):
            return "python3"
    return UNKNOWN
