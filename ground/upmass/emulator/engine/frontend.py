"""numba's CUDA front end, with neither a GPU nor NVVM behind it. Only the server's process imports this."""

import importlib
import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import config
from numba.cuda import codegen, dispatcher
from numba.cuda.cudadrv import nvvm

import upmass
from upmass.emulator.engine import arguments, checks
from upmass.kernels import KernelSource, signatures

CAPABILITY = (5, 3)
Dispatcher = dispatcher.CUDADispatcher


def _detach_from_the_gpu() -> None:
    initialize, disable_compile = Dispatcher.__init__, Dispatcher.disable_compile

    def initialize_plainly(self: Any, py_func: Any, targetoptions: dict[str, Any], **others: Any) -> None:
        initialize(self, py_func, targetoptions | {"lineinfo": False, "debug": False, "opt": True}, **others)

    config.reload_config = lambda: None  # a module may set NUMBA_ variables for its own runs
    dispatcher.get_current_device = lambda: SimpleNamespace(compute_capability=CAPABILITY)
    nvvm.NVVM = lambda: SimpleNamespace(data_layout="e-i64:64")
    # With no target triple, upmass.kernels.vector adds its own checks.
    codegen.JITCUDACodegen._create_empty_module = lambda _, name: ir.Module(name)
    Dispatcher.__init__ = initialize_plainly
    # A decorator with a signature would load its kernel into a GPU at import.
    Dispatcher.compile = lambda self, signature: None
    Dispatcher.disable_compile = lambda self: self.overloads and disable_compile(self)


_detach_from_the_gpu()
checks.install()


def lower_kernel(source: KernelSource) -> list[str]:
    """The modules of IR that define `call_kernel`, which runs the current thread."""
    with _importable(source):
        kernel = getattr(importlib.import_module(source.module), source.function)
        options = {"fastmath": getattr(kernel, "targetoptions", {}).get("fastmath", False)}
        function = Dispatcher(getattr(kernel, "py_func", kernel), options)
        result = function.compile_device(signatures.parse(source.signature))
    return [*_modules(result), str(_caller(result, source))]


def lower_scheduler(cooperating: bool) -> tuple[str, list[str]]:
    """The scheduler's name in the IR, and its modules."""
    from upmass.emulator.engine import scheduler

    function: Any = scheduler.run_cooperating_threads if cooperating else scheduler.run_independent_threads
    result = function.compile_device((types.CPointer(types.int64),))
    return result.fndesc.llvm_func_name, _modules(result)


def places_and_messages(source: KernelSource) -> tuple[list[str], list[str]]:
    """What the numbers in the lowered code stand for. Files are named as the job names them."""
    roots = _job_folder(source), Path(upmass.__file__).parents[1]

    def shorten(file: Path) -> Path:
        return next((file.relative_to(root) for root in roots if file.is_relative_to(root)), file)

    places = [f"{shorten(Path(file))}:{line}" for file, line in checks.places]
    return ["an unknown line", *places], ["", *checks.messages]


def _modules(result: Any) -> list[str]:
    # llvm_replace adds numba's own definitions of the floating-point atomics.
    return [nvvm.llvm_replace(str(module)) for module in dict.fromkeys(result.library.modules)]


def _caller(result: Any, source: KernelSource) -> Any:
    context, argument_types = result.target_context, result.fndesc.argtypes
    module = ir.Module()
    builder = ir.IRBuilder(
        ir.Function(module, ir.FunctionType(ir.VoidType(), []), "call_kernel").append_basic_block()
    )
    values = []
    for kind, offset in zip(
        argument_types, arguments.offsets(signatures.read(source.signature)), strict=False
    ):
        address = builder.add(checks.parameters(builder), checks.WORD(offset))
        pointer = builder.inttoptr(address, context.get_data_type(kind).as_pointer())
        values.append(context.unpack_value(builder, kind, pointer))
    kernel = context.declare_function(module, result.fndesc)
    context.call_conv.call_function(builder, kernel, result.fndesc.restype, argument_types, values)
    builder.ret_void()
    return module


def _job_folder(source: KernelSource) -> Path:
    """The top of the snapshot, which stands for the job's folder."""
    folder = source.folder or Path(upmass.__file__).parents[1]
    return next((above for above in folder.parents if above.name == source.key), folder)


@contextmanager
def _importable(source: KernelSource) -> Iterator[None]:
    """Import as the PTX compiler did. Our own modules, and another job's, may have the same names."""
    if source.folder is None:
        yield
        return
    names = {
        entry.stem for entry in source.folder.iterdir() if entry.suffix == ".py" or any(entry.glob("**/*.py"))
    }

    def take_namesakes() -> dict[str, Any]:
        return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in names}

    ours, path = take_namesakes(), sys.path[:]
    sys.path.insert(0, str(source.folder))
    try:
        with chdir(_job_folder(source)):
            yield
    finally:
        take_namesakes()
        sys.modules.update(ours)
        sys.path[:] = path
