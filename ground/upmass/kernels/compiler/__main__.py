"""The compiler's child process. It reads a request from a file, and replaces it with the result."""

import inspect
import json
import pickle
import re
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from upmass.core.errors import InputError, JobError, Problem
from upmass.core.spelling import suggest
from upmass.kernels import signatures
from upmass.kernels.compiler import float64, module_file, path_on_board, ptx, ptxas, toolchain
from upmass.kernels.compiler.diagnostics import Diagnostics
from upmass.kernels.compiler.user_module import UserModule
from upmass.kernels.debug_info import CheckedBuild, DebugInfo, key_of
from upmass.kernels.library.catalog import NETWORK_KERNELS
from upmass.kernels.model import CompiledKernel, CompileRequest, CompileResult, KernelRequest
from upmass.kernels.store import PACKAGE

HEADER_FORMAT = 1
# The limit for one block on sm_53. ptxas accepts more, but the launch then fails.
MAX_SHARED_BYTES = 48 * 1024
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
    source = UserModule(request, folder)
    try:
        module = source.load()
        for file in source.outside_imports():
            raise InputError(f"it imports {file.name} from outside the job's folder", "Move it into the job.")
        wanted_kernels = request.kernels or _declared_kernels(module)
    except (Exception, SystemExit) as error:
        return CompileResult(request, problems=[diagnostics.exception(error)])
    kernels: list[Built] = []
    problems: list[Problem] = []
    for wanted in wanted_kernels:
        diagnostics = Diagnostics(folder, f"kernel {wanted.name}", diagnostics.fallback)
        kernels += _compile_all_signatures(module, wanted, diagnostics, problems)
    compiled = [kernel.compiled for kernel in kernels]
    result = CompileResult(request, compiled, source.job_files(), source.upmass_files())
    if problems:
        return replace(result, problems=list(dict.fromkeys(problems)))
    if request.root is None:
        diagnostics = replace(diagnostics, folder=PACKAGE / "library")
    return replace(result, debug=_debug_info(kernels, diagnostics))


def _debug_info(kernels: list[Built], diagnostics: Diagnostics) -> dict[str, DebugInfo]:
    checker = toolchain.start_checking(diagnostics.name_place)
    found = {}
    for compiled, statements, function, wanted in kernels:
        checked = None
        # A kernel that can fly is never refused for want of a checked build: the report says it had none.
        with suppress(Exception):
            if not (wanted.launch and wanted.name in NETWORK_KERNELS):
                lines = _finish(
                    function, wanted, compiled.signature, _translate(function, compiled.signature)
                )
                checked = CheckedBuild(ptx.write(lines).encode(), diagnostics.line_map(lines), checker.checks)
        found[key_of(compiled.ptx)] = DebugInfo("numba", diagnostics.line_map(statements), checked)
    return found


def _kernels_in(module: ModuleType) -> dict[str, Any]:
    return {
        name: value
        for name, value in vars(module).items()
        if isinstance(value, toolchain.Dispatcher) and not value.targetoptions.get("device")
    }


def _declared_kernels(module: ModuleType) -> list[KernelRequest]:
    kernels = _kernels_in(module)
    names = sorted(name for name, kernel in kernels.items() if kernel in toolchain.declared_signatures)
    if not names:
        example = f'signatures = {{ {next(iter(kernels), "name")} = "float32[::1], int32" }}'
        raise InputError("no kernel in it has a signature", f"Give each one under [kernels], like {example}.")
    return [KernelRequest(name, name, []) for name in names]


def _compile_all_signatures(
    module: ModuleType, wanted: KernelRequest, diagnostics: Diagnostics, problems: list[Problem]
) -> list[Built]:
    kernel = _kernels_in(module).get(wanted.function)
    if kernel is None:
        message = "the module has no @cuda.jit kernel of this name"
        problems.append(diagnostics.at((), message, suggest(wanted.function, _kernels_in(module))))
        return []
    code = kernel.py_func.__code__
    definition = diagnostics.at([ptx.SourceLine(Path(code.co_filename), code.co_firstlineno)], "", "")
    diagnostics = Diagnostics(diagnostics.folder, diagnostics.subject, definition)
    compiled: list[Built] = []
    declared = toolchain.declared_signatures.get(kernel, [])
    texts = wanted.signatures or [", ".join(map(_signature_text, types)) for types in declared]
    if not texts and code.co_argcount:
        problems.append(
            diagnostics.at((), "it has no signature", "Give one under [kernels], or in its decorator.")
        )
        return []
    for text in texts or [""]:
        try:
            compiled.append(_compile(kernel, wanted, text, len(compiled), diagnostics))
        except JobError as error:
            problems += error.problems
        except Exception as error:
            problems.append(diagnostics.exception(error))
    return compiled


def _signature_text(numba_type: Any) -> str:
    """Write a decorator's numba type as signature text, so that the same checks apply to both."""
    scalar = getattr(numba_type, "dtype", numba_type) if hasattr(numba_type, "ndim") else numba_type
    name = re.split(r"\W", str(scalar))[0] or "tuple"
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
    header = {"format": HEADER_FORMAT, "args": [argument[:2] for argument in arguments]}
    if wanted.launch:
        header["launch"] = wanted.launch
    statements = ptx.finish(statements, wanted.name, arguments, kernel.targetoptions.get("max_registers"))
    return [ptx.Statement("//" + json.dumps(header, separators=(",", ":")), ()), *statements]


def _compile(kernel: Any, wanted: KernelRequest, text: str, number: int, diagnostics: Diagnostics) -> Built:
    arguments = signatures.read(text)
    _check_interface(kernel, wanted.name, arguments)
    statements = _translate(kernel, text)
    _check_linking(statements, diagnostics)
    statements = _finish(kernel, wanted, text, statements)
    code = ptx.write(statements).encode()
    assembly = ptxas.assemble(code)
    if (shared_bytes := assembly.shared_bytes) > MAX_SHARED_BYTES:
        message = f"it has {shared_bytes:,} bytes of shared memory, and the board allows {MAX_SHARED_BYTES:,}"
        raise InputError(message, "Use smaller shared arrays.")
    if not assembly.accepted:
        raise JobError(diagnostics.ptxas_errors(assembly.log, statements))
    asks_for_float64 = any(argument.dtype in ("float64", "complex128") for argument in arguments)
    compiled = CompiledKernel(
        name=wanted.name,
        signature=signatures.normalize(text),
        path=path_on_board(wanted.name, number),
        ptx=code,
        registers=assembly.registers,
        shared_bytes=shared_bytes,
        warnings=[] if asks_for_float64 else float64.warnings(statements, diagnostics),
    )
    return Built(compiled, statements, kernel, wanted)


def _check_interface(kernel: Any, name: str, arguments: tuple[signatures.Argument, ...]) -> None:
    if not re.fullmatch(r"[A-Za-z]\w*|_\w+", name, re.ASCII):
        raise InputError("PTX allows only ASCII in a name", "Rename the kernel.")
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
        calls = [place for text, places in statements if text.startswith(f"{function},") for place in places]
        raise JobError([diagnostics.at(calls, message, fix)])


if __name__ == "__main__":
    exchange = Path(sys.argv.pop())
    exchange.write_bytes(pickle.dumps(build(pickle.loads(exchange.read_bytes()), Path.cwd())))
