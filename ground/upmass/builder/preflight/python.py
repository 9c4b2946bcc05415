"""Checks a job's Python: its syntax, its imports, and its literal commands and addresses."""

import ast
import re
import warnings
from collections.abc import Iterator
from importlib.util import decode_source
from posixpath import basename, dirname, join

from upmass.builder.preflight import versions
from upmass.builder.preflight.commands import MessageAndFix
from upmass.builder.preflight.imports import missing_module, module_not_uploaded
from upmass.builder.preflight.onboard import OnboardNames
from upmass.builder.preflight.python_literals import CheckShell, literal_problems
from upmass.builder.preflight.safe_code import Import, SafeCodeRemover
from upmass.core.board import BOARD
from upmass.core.errors import Problem
from upmass.job import Job

_SAVE_AS_UTF8 = "Save it as UTF-8."


def python_problems(name: str, data: bytes, job: Job, check_shell: CheckShell) -> list[Problem]:
    """Check one Python 3 script or module against the board's Python 3.6 and its packages."""
    try:
        with warnings.catch_warnings(action="ignore"):
            source = decode_source(data)
            tree = ast.parse(source)
            # Some mistakes, such as a `return` outside a function, show only when compiling.
            compile(tree, name, "exec", dont_inherit=True)
            return list(_problems(name, source, tree, job, check_shell))
    except UnicodeDecodeError as error:
        line, message, fix = data.count(b"\n", 0, error.start) + 1, "It is not UTF-8 text.", _SAVE_AS_UTF8
    except (SyntaxError, ValueError) as error:
        line, message = getattr(error, "lineno", None) or 1, f"Syntax error: {getattr(error, 'msg', error)}."
        fix = (
            _SAVE_AS_UTF8
            if re.search("encoding|null bytes", message)
            else f"Fix it for Python {BOARD.python}."
        )
    except (RecursionError, MemoryError):
        message, fix = "It nests too deeply to be checked.", "Split its longest expression."
        return [Problem(name, None, message, fix, "warning")]
    return [Problem(name, line, message, fix)]


def _problems(
    name: str, source: str, tree: ast.Module, job: Job, check_shell: CheckShell
) -> Iterator[Problem]:
    onboard = OnboardNames(tree)

    def works(statement: Import) -> bool:
        lacking = any(_missing_imports(statement, name, job)) or any(onboard.missing_names(statement))
        return not lacking and not any(versions.newer_by_vermin(statement, source))

    # Newer syntax fails anywhere in a file. Everything else fails only in code that the board runs.
    newer = list(versions.newer_syntax(tree, source))
    remover = SafeCodeRemover(tree, works)
    tree = ast.fix_missing_locations(remover.visit(tree))
    newer += [*versions.newer_by_vermin(tree, source), *versions.type_unions(tree)]
    reported = {line for line, _, _ in newer}
    all_source = b"\n".join(
        file.data for path, file in job.files.items() if path.endswith(".py") or path == name
    )
    newer += [found for found in versions.newer_methods(tree, all_source) if found[0] not in reported]
    for line, what, since in newer:
        yield Problem(
            name,
            line,
            f"It uses {what}, from Python {since}; the board has {BOARD.python}.",
            versions.fix_for(what),
        )
    try:
        ast.parse(source, feature_version=BOARD.python)
    except SyntaxError as error:
        lines = range(error.lineno or 1, (error.end_lineno or error.lineno or 1) + 1)
        # The parser reports only its first error, and wrongly rejects `with (a):`.
        repeated = reported.intersection(lines) or any(f" {since} " in error.msg for _, _, since in newer)
        if not repeated and "context managers" not in error.msg:
            yield Problem(name, lines[0], f"{error.msg}; the board has {BOARD.python}.", versions.fix_for(""))

    for node in ast.walk(tree):
        if isinstance(node, Import):
            yield from (Problem(name, node.lineno, *finding) for finding in _missing_imports(node, name, job))
        if isinstance(node, ast.ImportFrom | ast.Attribute):
            yield from (Problem(name, node.lineno, *finding) for finding in onboard.missing_names(node))
    for statement in remover.hidden_failures:
        findings = [*_missing_imports(statement, name, job), *onboard.missing_names(statement)]
        message, fix = (
            findings[0] if findings else (f"This import needs a newer Python than {BOARD.python}.", "")
        )
        message += " A broad `except` hides that, and the rest of its `try` never runs."
        fix += " If the job can do without it, catch ImportError."
        yield Problem(name, statement.lineno, message, fix.strip(), "warning")
    yield from literal_problems(name, tree, all_source, check_shell)


def _missing_imports(statement: Import, importer: str, job: Job) -> Iterator[MessageAndFix]:
    for alias in statement.names:
        if isinstance(statement, ast.Import):
            finding = missing_module(alias.name, importer, job)
        elif not statement.level:
            finding = missing_module(f"{statement.module}.{alias.name}".removesuffix(".*"), importer, job)
        else:
            folder = join(dirname(importer), *[".."] * (statement.level - 1))
            finding = module_not_uploaded(statement.module or alias.name, folder, job)
        if finding:
            yield finding


def python2_problems(name: str, data: bytes, interpreter: str | None) -> list[Problem]:
    """Check a script that Python 2 will run.

    The board's Python 2 has numpy, so it may be intended. More often `python` was typed for `python3`.
    """
    fix = "Run it with python3."
    source = data.decode(errors="replace")
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
            tree = ast.fix_missing_locations(SafeCodeRemover(tree, lambda statement: False).visit(tree))
            newer = list(versions.not_python2(tree, source))
    except (SyntaxError, ValueError, RecursionError):
        return []  # It may be valid Python 2, which this parser cannot read.
    if onboard := re.search(r"(?m)^[ \t]*(from|import) upmass_onboard", source):
        newer.append((source.count("\n", 0, onboard.start()) + 1, "upmass_onboard"))
    if newer:
        line, what = min(newer)
        return [Problem(name, line, f"It uses {what}, but is run by the board's Python 2.7.", fix)]
    if basename(interpreter or "") == "python":
        message = "It is run by `python`, which is Python 2.7 on board, so its imports were not checked."
        return [Problem(name, None, message, f"{fix} If you mean Python 2, write python2.", "warning")]
    return []
