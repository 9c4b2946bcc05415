"""Answers a request for the kernels of a numba module."""

import importlib
import inspect
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from upmass.core.errors import InputError, JobError, Problem
from upmass.kernels import signatures, store
from upmass.kernels.compiler import float64, gate, module_file, ptx, toolchain, ufuncs
from upmass.kernels.compiler.diagnostics import Diagnostics
from upmass.kernels.compiler.reads import ObservedReads
from upmass.kernels.compiler.sandbox import Guard
from upmass.kernels.compiler.workspace import CompilerWorkspace
from upmass.kernels.debug_info import CHECK_FAILED, CheckedBuild, DebugInfo, key_of
from upmass.kernels.library.catalog import NETWORK_KERNELS
from upmass.kernels.model import CompiledKernel, CompileRequest, CompileResult, KernelRequest
from upmass.kernels.numba_module.effects import RUN
from upmass.kernels.numba_module.importing import import_from_job
from upmass.kernels.numba_module.kernels import KernelModule
from upmass.kernels.numba_module.running import ModuleRun

KNOWN_OPTIONS = {"cache", "debug", "device", "fastmath", "inline", "lineinfo", "max_registers", "opt"}


class BuiltKernel(NamedTuple):
    """A kernel's PTX for one signature, with what is needed to compile it again."""

    compiled: CompiledKernel
    statements: list[ptx.Statement]
    function: Any
    wanted: KernelRequest


def build(request: CompileRequest, workspace: CompilerWorkspace) -> CompileResult:
    folder, modules_before = Path.cwd(), set(sys.modules)
    whole_file = Problem(module_file(request), None, "", "")
    diagnostics = Diagnostics(folder, "the module cannot be used", whole_file)
    file = (store.PACKAGE.parents[1] if request.root is None else folder) / module_file(request)
    guard, reads = Guard(workspace), ObservedReads(workspace, RUN)
    run = ModuleRun(guard, reads)
    try:
        module = KernelModule(file, run, {kernel.function for kernel in request.kernels})
        if request.root is None:
            module.namespace = vars(importlib.import_module(request.module))
        else:
            guard.start()
            reads.start()
            import_from_job(request.module, folder / request.root, module)
        requested = request.kernels or _declared_kernels(module)
    except (Exception, SystemExit) as error:
        return CompileResult(request, problems=[diagnostics.exception(error)])
    kernels: list[BuiltKernel] = []
    problems: list[Problem] = []
    # If this module lacks a kernel another may have it, so the caller reports that.
    for wanted in (each for each in requested if each.function in module.names):
        about = replace(diagnostics, subject=f"kernel {wanted.name}").about(module.place_of(wanted.function))
        kernels += _compile_all_signatures(module, wanted, about, problems)
    compiled = [kernel.compiled for kernel in kernels]
    if run.failures and (problems or compiled):
        (problems or compiled[0].warnings).append(diagnostics.skipped_lines(run.failures))
    reads.add_native_reads()
    upmass_files = store.own_sources(sys.modules[name] for name in sys.modules.keys() - modules_before)
    result = CompileResult(request, compiled, reads.job_files, upmass_files, list(dict.fromkeys(problems)))
    if request.root is None:
        diagnostics = replace(diagnostics, folder=store.PACKAGE / "library")
    debug = {key_of(each.compiled.ptx): _debug_info(each, diagnostics) for each in kernels if not problems}
    return replace(result, debug=debug, defined=module.names, inputs=reads.inputs)


def _debug_info(built: BuiltKernel, diagnostics: Diagnostics) -> DebugInfo:
    compiled, statements, function, wanted = built
    checked = None
    try:
        if not (wanted.launch and wanted.name in NETWORK_KERNELS):
            checker = toolchain.start_checking(diagnostics.name_place)
            lines = _translate(function, wanted, compiled.signature, diagnostics)
            checked = CheckedBuild(ptx.write(lines).encode(), diagnostics.line_map(lines), checker.checks)
    except Exception as error:
        # A kernel that can fly is not refused for that.
        message = f"a rehearsal cannot check its indices, as numba raised {type(error).__name__}"
        about = replace(diagnostics, subject=f"kernel {wanted.name}")
        compiled.warnings.append(about.warning([], message, "Check them by hand, and report this fault."))
    return DebugInfo("numba", diagnostics.line_map(statements), checked)


def _declared_kernels(module: KernelModule) -> list[KernelRequest]:
    names = list(filter(module.has_signature, module.names))
    if not names:
        example = f'signatures = {{ {next(iter(module.names), "name")} = "float32[::1], int32" }}'
        raise InputError("no kernel in it has a signature", f"Give each one under [kernels], like {example}.")
    return [KernelRequest(name, name, []) for name in names]


def _compile_all_signatures(
    module: KernelModule, wanted: KernelRequest, diagnostics: Diagnostics, problems: list[Problem]
) -> list[BuiltKernel]:
    try:
        kernel = module.find(wanted.function)
        declared_types = toolchain.declared_signatures.get(kernel, [])
        declared = [", ".join(map(signatures.text_of, each)) for each in declared_types]
        ufuncs.check_signatures(kernel, wanted.signatures, declared)
        if not (wanted.signatures or declared) and kernel.py_func.__code__.co_argcount:
            raise InputError("it has no signature", "Give one under [kernels], or in its decorator.")
    except (Exception, SystemExit) as error:
        unknown = module.run.cause_of(error, module.place_of(wanted.function))
        is_own = unknown.error is error
        problems.append(
            diagnostics.exception(error) if is_own else diagnostics.unknown_value("its definition", unknown)
        )
        return []
    unknowns, built = module.run.constants.unknowns(kernel), []
    problems += [diagnostics.unknown_value(name, unknown) for name, unknown in unknowns.items()]
    for number, text in enumerate(() if unknowns else wanted.signatures or declared or [""]):
        try:
            _check_interface(kernel, wanted.name, text)
            statements = _translate(kernel, wanted, text, diagnostics)
            compiled = gate.assemble(statements, wanted.name, text, number, diagnostics)
            if not float64.is_asked_for(signatures.read(text)):
                compiled.warnings.extend(float64.warnings(statements, diagnostics))
            built.append(BuiltKernel(compiled, statements, kernel, wanted))
        except Exception as error:
            problems += error.problems if isinstance(error, JobError) else [diagnostics.exception(error)]
    return built


def _translate(
    kernel: Any, wanted: KernelRequest, text: str, diagnostics: Diagnostics
) -> list[ptx.Statement]:
    arguments, options = signatures.read(text), kernel.targetoptions
    statements = ptx.read(toolchain.to_ptx(kernel.py_func, signatures.parse(text), options["fastmath"]))
    gate.check_linking(statements, {"vprintf", CHECK_FAILED}, _why_not_linked, diagnostics)
    layout = ptx.numba_layout(arguments)
    statements = ptx.finish(statements, wanted.name, layout, options.get("max_registers"), {})
    return gate.with_header(statements, arguments, launch=wanted.launch, ufunc=ufuncs.header_of(kernel))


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
        why = f"it takes {code.co_argcount} arguments ({parameters}), and its signature has {len(arguments)}"
        raise InputError(why, "Give one type for each argument.")


def _why_not_linked(function: str) -> tuple[str, str]:
    if function.startswith("cudaCG"):
        return "cooperative groups are not supported", "Split the kernel at each grid.sync()."
    if function.startswith("__numba_wrapper_"):
        return "float16 math functions are not supported", "Compute in float32."
    return f"the external function {function} is not supported", "Write it in numba."
