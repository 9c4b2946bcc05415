"""Checks that the kernels and the models that a script names are in the job."""

import ast
import warnings
from collections.abc import Collection, Iterator

from upmass.builder.preflight.onboard import bindings
from upmass.builder.preflight.safe_code import SafeCodeRemover
from upmass.builder.preflight.scripts import MAX_SCRIPT_BYTES
from upmass.core.errors import Problem
from upmass.core.spelling import did_you_mean
from upmass.job import Job, scripts


def unknown_name_problems(job: Job, kernels: Collection[str] | None) -> Iterator[Problem]:
    """Check each script. `kernels` names the compiled kernels, or is None if they did not compile."""
    for name, file in job.files.items():
        if scripts.language_of(name, file.data, job.spec) != "python" or len(file.data) > MAX_SCRIPT_BYTES:
            continue
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(file.data)
            tree = SafeCodeRemover(tree, lambda statement: True).visit(tree)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            continue  # python.py reports these
        for line, kernel in _named_in_calls(tree, "gpu", "kernel"):
            if kernels is not None and kernel not in kernels:
                fix = "Under [kernels], give it a signature, or name it in `library`."
                message = f"It launches the kernel {kernel!r}, which the job does not compile."
                yield Problem(name, line, message, f"{did_you_mean(kernel, sorted(kernels))} {fix}".strip())
        for line, model in _named_in_calls(tree, "nn", "load"):
            if model not in job.spec.models:
                fix = f"{did_you_mean(model, list(job.spec.models))} Give each model a [models.NAME] table."
                yield Problem(name, line, f"It loads the model {model!r}, which the job lacks.", fix.strip())


def _named_in_calls(tree: ast.Module, module: str, function: str) -> Iterator[tuple[int, str]]:
    """The line and the literal argument of each call of this on-board function, however it was imported."""
    path = f"upmass_onboard.{module}.{function}"
    suffixes = {f"upmass_onboard.{module}": f".{function}", path: ""}
    bound = (binding for node in ast.walk(tree) for binding in bindings(node))
    spellings = {path} | {alias + suffixes[imported] for alias, imported in bound if imported in suffixes}
    for node in ast.walk(tree):
        match node:
            case ast.Call(called, [ast.Constant(str(argument))]) if ast.unparse(called) in spellings:
                yield node.lineno, argument
