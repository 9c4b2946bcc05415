"""Checks the Python that flies: its syntax, its imports and the kernels that it launches."""

import ast
import re
import warnings
from collections.abc import Iterator
from importlib.util import decode_source
from posixpath import basename, dirname, join

from upmass.builder.preflight import versions
from upmass.builder.preflight.commands import Finding
from upmass.builder.preflight.guards import Import, Unguarded
from upmass.builder.preflight.imports import lacking_module, left_out_module
from upmass.builder.preflight.onboard import OnboardNames
from upmass.core.errors import Problem
from upmass.core.spelling import nearest
from upmass.job import Job


def python_problems(name: str, data: bytes, job: Job) -> list[Problem]:
    try:
        with warnings.catch_warnings(action="ignore"):
            source = decode_source(data)
            tree = ast.parse(source)
            # Some mistakes, such as a `return` outside a function, show only when compiling.
            compile(tree, name, "exec", dont_inherit=True)
            return list(_problems(name, source, tree, job))
    except UnicodeDecodeError as error:
        return [
            Problem(name, data.count(b"\n", 0, error.start) + 1, "It is not UTF-8 text.", "Save it as UTF-8.")
        ]
    except (SyntaxError, ValueError) as error:
        cause = getattr(error, "msg", str(error))
        fix = "Save it as UTF-8." if re.search("encoding|null bytes", cause) else "Mend it, as Python 3.6."
        return [Problem(name, getattr(error, "lineno", None) or 1, f"Syntax error: {cause}.", fix)]
    except (RecursionError, MemoryError):
        return [
            Problem(
                name, None, "It nests too deeply to be checked.", "Split its longest expression.", "warning"
            )
        ]


def _problems(name: str, source: str, tree: ast.Module, job: Job) -> Iterator[Problem]:
    onboard = OnboardNames(tree)

    def works(statement: Import) -> bool:
        lacking = any(_import_findings(statement, name, job)) or any(onboard.findings(statement))
        return not lacking and not any(versions.newer_by_vermin(statement, source))

    # Syntax counts wherever it stands; the rest counts only where the board will run it.
    newer = list(versions.newer_syntax(tree, source))
    tree = ast.fix_missing_locations(Unguarded(works).visit(tree))
    newer += [*versions.newer_by_vermin(tree, source), *versions.type_unions(tree)]
    reported = {line for line, _, _ in newer}
    all_source = b"\n".join(
        file.data for path, file in job.files.items() if path.endswith(".py") or path == name
    )
    newer += [found for found in versions.newer_methods(tree, all_source) if found[0] not in reported]
    for line, what, since in newer:
        yield Problem(
            name, line, f"It uses {what}, from Python {since}; the board has 3.6.", versions.fix_for(what)
        )
    try:
        ast.parse(source, feature_version=(3, 6))
    except SyntaxError as error:
        lines = range(error.lineno or 1, (error.end_lineno or error.lineno or 1) + 1)
        # The parser gives only its first complaint, and has one about a harmless `with (a):`.
        repeated = reported.intersection(lines) or any(f" {since} " in error.msg for _, _, since in newer)
        if not repeated and "context managers" not in error.msg:
            yield Problem(name, lines[0], f"{error.msg}; the board has 3.6.", versions.fix_for(""))

    for node in ast.walk(tree):
        if isinstance(node, Import):
            yield from (Problem(name, node.lineno, *finding) for finding in _import_findings(node, name, job))
        if isinstance(node, ast.ImportFrom | ast.Attribute):
            yield from (Problem(name, node.lineno, *finding) for finding in onboard.findings(node))
    yield from _uncompiled_kernels(name, tree, job)


def _import_findings(statement: Import, importer: str, job: Job) -> Iterator[Finding]:
    for alias in statement.names:
        if isinstance(statement, ast.Import):
            finding = lacking_module(alias.name, importer, job)
        elif not statement.level:
            finding = lacking_module(f"{statement.module}.{alias.name}".removesuffix(".*"), importer, job)
        else:
            folder = join(dirname(importer), *[".."] * (statement.level - 1))
            finding = left_out_module(statement.module or alias.name, folder, job)
        if finding:
            yield finding


def _uncompiled_kernels(name: str, tree: ast.Module, job: Job) -> Iterator[Problem]:
    spellings = {"upmass_onboard.gpu.kernel"}
    for node in ast.walk(tree):
        if isinstance(node, Import):
            for alias in node.names:
                imported = f"{node.module}.{alias.name}" if isinstance(node, ast.ImportFrom) else alias.name
                if imported == "upmass_onboard.gpu":
                    spellings.add(f"{alias.asname or alias.name}.kernel")
                elif imported == "upmass_onboard.gpu.kernel":
                    spellings.add(alias.asname or alias.name)
    kernels = job.spec.kernels
    known = [*kernels.signatures, *(entry.partition(":")[0] for entry in kernels.library)] if kernels else []
    for node in ast.walk(tree):
        match node:
            case ast.Call(called, [ast.Constant(str(kernel))]) if ast.unparse(called) in spellings:
                if kernel not in known:
                    meant = nearest(kernel, known)
                    fix = "Under [kernels], give it a signature, or name it in `library`."
                    message = f"It launches the kernel {kernel!r}, which the job does not compile."
                    yield Problem(
                        name, node.lineno, message, f"Did you mean {meant!r}? {fix}" if meant else fix
                    )


def python2_problems(name: str, data: bytes, interpreter: str | None) -> list[Problem]:
    """Python 2 is on board and has numpy, so it may be meant. More often `python` was a slip."""
    fix = "Run it with python3."
    source = data.decode(errors="replace")
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
            tree = ast.fix_missing_locations(Unguarded(lambda statement: False).visit(tree))
            newer = list(versions.not_python2(tree, source))
    except (SyntaxError, ValueError, RecursionError):
        return []  # Python 2's own syntax, for all we can tell
    if onboard := re.search(r"(?m)^[ \t]*(from|import) upmass_onboard", source):
        newer.append((source.count("\n", 0, onboard.start()) + 1, "upmass_onboard"))
    if newer:
        line, what = min(newer)
        return [Problem(name, line, f"It uses {what}, but is run by the board's Python 2.7.", fix)]
    if basename(interpreter or "") == "python":
        message = "It is run by `python`, which is Python 2.7 on board, so its imports were not checked."
        return [Problem(name, None, message, f"{fix} If you mean Python 2, write python2.", "warning")]
    return []
