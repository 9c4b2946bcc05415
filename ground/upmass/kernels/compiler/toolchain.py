"""Patches numba's CUDA target to compile with no GPU. Only the compiler's child process imports this.

The patches use numba's internals, which is why numba is pinned to one version.
"""

import os
import sys
import tokenize
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

from upmass.core.board import BOARD
from upmass.kernels.compiler import ptxas

CAPABILITY = tuple(BOARD.capability)
NVCC = ptxas.toolkit_folder()

# 1. Without this, numba asks libcudart which architectures exist. A GPU in this machine must not count.
os.environ.update(
    NUMBA_FORCE_CUDA_CC=str(BOARD.capability),
    NUMBA_DISABLE_CUDA="1",
    NUMBA_DISABLE_ERROR_MESSAGE_HIGHLIGHTING="1",
)

import numpy as np  # noqa: E402
from numba import cuda  # noqa: E402
from numba.core import compiler, config, debuginfo, lowering, sigutils  # noqa: E402
from numba.core.typing.templates import builtin_registry  # noqa: E402
from numba.cuda import cuda_paths, dispatcher, target  # noqa: E402
from numba.cuda.cudadrv import nvvm  # noqa: E402
from numba.misc import firstlinefinder  # noqa: E402
from numba.np.ufunc import decorators as ufunc_decorators  # noqa: E402

from upmass.kernels.compiler import checks, ufuncs  # noqa: E402

# A module that sets NUMBA_ variables for its own runs must not reconfigure the compiler.
config.reload_config = lambda: None

# 2. numba looks for a system toolkit, and a new one refuses sm_53.
cuda_paths.get_cuda_paths._cached_result = {
    name: cuda_paths._env_path_tuple("wheel", str(path))
    for name, path in {
        "nvvm": next(file for file in NVCC.glob("nvvm/*/*nvvm*") if file.suffix in (".so", ".dll")),
        "libdevice": NVCC / "nvvm/libdevice/libdevice.10.bc",
        "cudalib_dir": NVCC,
        "static_cudalib_dir": NVCC,
    }.items()
}

# 3. Device functions ask the driver which GPU they are for.
dispatcher.get_current_device = lambda: SimpleNamespace(compute_capability=CAPABILITY)

Dispatcher = dispatcher.CUDADispatcher
declared_signatures: dict[Any, list[tuple[Any, ...]]] = defaultdict(list)
dispatchers: list[Any] = []
_initialize, _disable_compile = Dispatcher.__init__, Dispatcher.disable_compile
_compile_device = Dispatcher.compile_device
# Whoever runs a module sets these. One hears of each function just as numba would compile it for a GPU, and
# the other of each error for want of a GPU, since the module may catch it.
on_compile: Callable[[Any], None] = lambda function: None  # noqa: E731
on_no_gpu: Callable[[BaseException], None] = lambda error: None  # noqa: E731


def _initialize_with_lines(self: Any, py_func: Any, targetoptions: dict[str, Any], **others: Any) -> None:
    _initialize(self, py_func, {**targetoptions, "lineinfo": True, "debug": False, "opt": True}, **others)
    dispatchers.append(self)


def _compile_device_and_tell(self: Any, *arguments: Any) -> Any:
    on_compile(self)
    return _compile_device(self, *arguments)


def _note_signature(self: Any, signature: Any) -> None:
    on_compile(self)
    declared_signatures[self].append(sigutils.normalize_signature(signature)[0])


# 4. A decorator with a signature would load its kernel into a GPU at import: note the signature instead.
Dispatcher.compile = _note_signature
Dispatcher.compile_device = _compile_device_and_tell
Dispatcher.disable_compile = lambda self: self.overloads and _disable_compile(self)

# 5. Line numbers in every function let a problem in the PTX point at the user's source. numba's own
# subroutines (x ** 2 has one) would turn them into full debug information, which slows the code.
Dispatcher.__init__ = _initialize_with_lines
compiler.Flags.options["dbg_directives_only"]._default = True

NoGpu = cuda.CudaSupportError


def _note_no_gpu(error: BaseException, *arguments: Any) -> None:
    ImportError.__init__(error, *arguments)  # type: ignore[arg-type]
    on_no_gpu(error)


def _refuse_launch(kernel: Any, *arguments: Any, **named: Any) -> None:
    on_compile(kernel)
    raise NoGpu("there is no GPU while compiling")


# 6. A module defines its kernels as it would on a machine with a GPU, but cannot launch them.
cuda.is_available = lambda: True
Dispatcher.call = Dispatcher.__call__ = Dispatcher.specialize = _refuse_launch
NoGpu.__init__ = _note_no_gpu
# numba itself would raise and catch that error here, at each compile.
nvvm.get_supported_ccs = lambda: ()

# 7. For line numbers numba reads the source again, and would trip on a byte-order mark or on Latin-1.
firstlinefinder.open = tokenize.open

# 8. numba's own builders of ufuncs load them into a GPU.
for builder in (ufunc_decorators.Vectorize, ufunc_decorators.GUVectorize):
    builder.target_registry.ondemand.update(cuda=lambda: ufuncs.UfuncBuilder)

_GPU_PACKAGES = {"cupy", "cupyx", "cusignal", "pycuda", "tensorrt"}


class _Cupy(ModuleType):
    """CuPy's scalar types and constants, which are numpy's. The rest of it needs a GPU."""

    def __getattr__(self, name: str) -> Any:
        value = vars(np).get(name)
        is_scalar_type = isinstance(value, type) and issubclass(value, np.generic)
        if is_scalar_type or isinstance(value, float) or name in ("dtype", "finfo", "iinfo"):
            return value
        # numba probes each global for attributes that would tell it what kind of object that is.
        if name.startswith("_") or sys._getframe(1).f_globals["__name__"].startswith("numba."):
            raise AttributeError(f"kernels cannot use cupy.{name}")
        raise NoGpu(f"cupy.{name} needs a GPU")


def stand_in_for(module: str) -> ModuleType | None:
    """Return what the job gets for a package that needs a GPU, whether or not it is installed.

    Raises:
        NoGpu: It is such a package, and has no stand-in.
    """
    if module != "cupy" and module.partition(".")[0] in _GPU_PACKAGES:
        raise NoGpu(f"{module} needs a GPU")
    return _Cupy(module) if module == "cupy" else None


def overloads_of(function: Any) -> list[Any]:
    """Return the functions that `numba.extending.overload` has registered for this one."""
    templates = (each for each in builtin_registry.functions if getattr(each, "key", None) is function)
    return [each._overload_func for each in templates if hasattr(each, "_overload_func")]


def to_ptx(function: Any, argument_types: tuple[Any, ...], fastmath: Any) -> str:
    return str(cuda.compile_ptx(function, argument_types, cc=CAPABILITY, fastmath=fastmath, lineinfo=True)[0])


@cache
def start_checking(name_place: Callable[[Path, int], str]) -> checks.Checker:
    """From now on, `to_ptx` gives checked builds. The module is not run again, so its constants stay."""
    checker = checks.Checker(name_place)
    convention = target.CUDACallConv
    lower_statement = lowering.Lower.lower_inst
    raise_exception, pass_up = convention.return_user_exc, convention.return_status_propagate

    def lower_checked(lower: Any, statement: Any) -> None:
        # Lowering one statement may compile a whole function.
        outer = checker.place
        checker.before(lower, statement)
        lower_statement(lower, statement)
        checker.place = outer

    def raise_checked(
        self: Any, builder: Any, exc: Any, exc_args: Any = None, *more: Any, **named: Any
    ) -> None:
        checker.raised(builder, exc, exc_args)
        raise_exception(self, builder, exc, exc_args, *more, **named)

    def pass_up_checked(self: Any, builder: Any, status: Any) -> None:
        checker.passed_up(builder)
        pass_up(self, builder, status)

    lowering.Lower.lower_inst = lower_checked
    convention.return_user_exc = raise_checked
    convention.return_status_propagate = pass_up_checked
    # With checks, NVVM can fail on the description of a variable that holds a shared array.
    debuginfo.DIBuilder.mark_variable = lambda *arguments, **named: None
    target.CUDATargetContext.upmass_checker = checker
    _compile_device_functions_again()
    return checker


def _compile_device_functions_again() -> None:
    users = [each for each in dispatchers if checks.is_checked(each.py_func.__code__.co_filename)]
    for function in users:
        # Keep the old functions alive: numba looks functions up by id(), which Python would reuse.
        function.unchecked_overloads = dict(function.overloads)
        function.overloads.clear()
    # A function whose decorator has signatures is not compiled on demand, so compile those here.
    for function in users:
        if not function._can_compile:
            function._can_compile = True
            for arguments, result in function.unchecked_overloads.items():
                function.compile_device(arguments, result.signature.return_type)
            function._can_compile = False
