"""Answers a request for the kernels of a numba module."""

import inspect
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from upmass.core.errors import InputError, JobError, Problem
from upmass.kernels import signatures
from upmass.kernels.compiler import float64, gate, module_file, ptx, toolchain
from upmass.kernels.compiler.diagnostics import Diagnostics
from upmass.kernels.debug_info import CheckedBuild, DebugInfo, key_of
from upmass.kernels.library.catalog import NETWORK_KERNELS
from upmass.kernels.model import CompiledKernel, CompileRequest, CompileResult, KernelRequest
from upmass.kernels.numba_module.kernels import KernelModule
from upmass.kernels.store import PACKAGE

KNOWN_OPTIONS = {"cache", "debug", "device", "fastmath", "inline", "lineinfo", "max_registers", "opt"}


class Built(NamedTuple):
    """A kernel's PTX for one signature, with what is needed to compile it again."""

    compiled: CompiledKernel
    statements: list[ptx.Statement]
    function: Any
    wanted: KernelRequest


def build(request: CompileRequest, folder: Path) -> CompileResult:
    diagnostics = Diagnostics(
        folder, "the module cannot be used", Problem(module_file(request), None, "", "")
    )
    try:
        module = KernelModule(request, folder)
        wanted_kernels = request.kernels or _declared_kernels(module)
    except (Exception, SystemExit) as error:
        return CompileResult(request, problems=[diagnostics.exception(error)])
    kernels: list[Built] = []
    problems: list[Problem] = []
    for wanted in wanted_kernels:
        about_kernel = replace(diagnostics, subject=f"kernel {wanted.name}")
        try:
            # If this module lacks it another may have it, so the caller reports that.
            if function := module.find(wanted.function, about_kernel):
                kernels += _compile_all_signatures(module, function, wanted, about_kernel, problems)
        except JobError as error:
            problems += error.problems
    compiled = [kernel.compiled for kernel in kernels]
    if compiled:
        functions = [kernel.function for kernel in kernels]
        compiled[0].warnings.extend(module.warnings(functions, replace(diagnostics, subject="host code")))
    files = module.importer.job_files(), module.importer.upmass_files()
    result = CompileResult(request, compiled, *files, list(dict.fromkeys(problems)), {}, module.names)
    if request.root is None:
        diagnostics = replace(diagnostics, folder=PACKAGE / "library")
    return result if problems else replace(result, debug=_debug_info(module, kernels, diagnostics))


def _debug_info(module: KernelModule, kernels: list[Built], diagnostics: Diagnostics) -> dict[str, DebugInfo]:
    found = {
        key_of(each.compiled.ptx): DebugInfo("numba", diagnostics.line_map(each.statements))
        for each in kernels
    }
    checker = None
    for compiled, _, function, wanted in kernels:
        # A kernel that can fly is never refused for want of a checked build: the report says it had none.
        with suppress(Exception), module.as_at_first_launch(function):
            if not (wanted.launch and wanted.name in NETWORK_KERNELS):
                checker = checker or toolchain.start_checking(diagnostics.name_place)
                text, key = compiled.signature, key_of(compiled.ptx)
                lines = _finish(function, wanted, text, _translate(function, text))
                checked = CheckedBuild(ptx.write(lines).encode(), diagnostics.line_map(lines), checker.checks)
                found[key] = replace(found[key], checked=checked)
    return found


def _declared_kernels(module: KernelModule) -> list[KernelRequest]:
    names = list(filter(module.may_have_signature, module.names))
    if not names:
        example = f'signatures = {{ {next(iter(module.names), "name")} = "float32[::1], int32" }}'
        raise InputError("no kernel in it has a signature", f"Give each one under [kernels], like {example}.")
    return [KernelRequest(name, name, []) for name in names]


def _compile_all_signatures(
    module: KernelModule,
    kernel: Any,
    wanted: KernelRequest,
    diagnostics: Diagnostics,
    problems: list[Problem],
) -> list[Built]:
    code = kernel.py_func.__code__
    diagnostics = diagnostics.about(ptx.SourceLine(Path(code.co_filename), code.co_firstlineno))
    compiled: list[Built] = []
    declared = toolchain.declared_signatures.get(kernel, [])
    texts = wanted.signatures or [", ".join(map(_signature_text, types)) for types in declared]
    if not texts and code.co_argcount:
        fix = "Give one under [kernels], or in its decorator."
        raise JobError([diagnostics.at((), "it has no signature", fix)])
    for text in texts or [""]:
        try:
            with module.as_at_first_launch(kernel):
                compiled.append(_compile(kernel, wanted, text, len(compiled), diagnostics))
        except JobError as error:
            problems += error.problems
        except Exception as error:
            problems.append(module.explain(error, diagnostics))
    return compiled


def _signature_text(numba_type: Any) -> str:
    """Write a decorator's numba type as signature text, so that the same checks apply to both."""
    scalar = getattr(numba_type, "dtype", numba_type) if hasattr(numba_type, "ndim") else numba_type
    name = re.split(r"\W", str(scalar))[0] or "tuple"
    if re.fullmatch(r"Record\(s0\[type=uint64;\S*,s1\[type=uint64;\S*", str(scalar)):
        name = signatures.RANDOM_STATE
    if scalar is numba_type:
        return name
    axes = [":"] * numba_type.ndim
    if axes and numba_type.layout != "A":
        axes[0 if numba_type.layout == "F" else -1] = "::1"
    return f"{name}[{', '.join(axes) or '()'}]"


def _translate(kernel: Any, text: str) -> list[ptx.Statement]:
    return ptx.read(
        toolchain.to_ptx(kernel.py_func, signatures.parse(text), kernel.targetoptions["fastmath"])
    )


def _finish(
    kernel: Any, wanted: KernelRequest, text: str, statements: list[ptx.Statement]
) -> list[ptx.Statement]:
    arguments = signatures.read(text)
    layout = ptx.numba_layout(arguments)
    statements = ptx.finish(statements, wanted.name, layout, kernel.targetoptions.get("max_registers"), {})
    return gate.with_header(statements, arguments, launch=wanted.launch)


def _compile(kernel: Any, wanted: KernelRequest, text: str, number: int, diagnostics: Diagnostics) -> Built:
    arguments = signatures.read(text)
    _check_interface(kernel, wanted.name, text)
    statements = _translate(kernel, text)
    _check_linking(statements, diagnostics)
    statements = _finish(kernel, wanted, text, statements)
    compiled = gate.assemble(statements, wanted.name, text, number, diagnostics)
    if not float64.is_asked_for(arguments):
        compiled.warnings.extend(float64.warnings(statements, diagnostics))
    return Built(compiled, statements, kernel, wanted)


def _check_interface(kernel: Any, name: str, text: str) -> None:
    gate.check_name(name)
    arguments = signatures.read(text)
    if signatures.is_for_cuda_c(text):
        fix = 'Give only its types, and write an array as "float32[::1]".'
        raise InputError(f"{text!r} is a signature for CUDA C, and this kernel is in numba", fix)
    for option, value in kernel.targetoptions.items():
        if value and option not in KNOWN_OPTIONS:
            raise InputError(f"the decorator's option {option} is not supported", "Remove it.")
    code = kernel.py_func.__code__
    if code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS) or code.co_kwonlyargcount:
        raise InputError("*args and keyword arguments are not supported", "Use plain positional arguments.")
    if code.co_argcount != len(arguments):
        parameters = ", ".join(code.co_varnames[: code.co_argcount])
        raise InputError(
            f"it takes {code.co_argcount} arguments ({parameters}), and its signature has {len(arguments)}",
            "Give one type for each argument.",
        )


def _check_linking(statements: list[ptx.Statement], diagnostics: Diagnostics) -> None:
    """Refuse calls to external functions. Nothing is linked on board but the driver's vprintf."""
    for function in ptx.external_functions(statements):
        if function == "vprintf":
            continue
        if function.startswith("cudaCG"):
            message, fix = "cooperative groups are not supported", "Split the kernel at each grid.sync()."
        elif function.startswith("__numba_wrapper_"):
            message, fix = "float16 math functions are not supported", "Compute in float32."
        else:
            message, fix = f"the external function {function} is not supported", "Write it in numba."
        raise JobError([diagnostics.at(ptx.calls_to(function, statements), message, fix)])
