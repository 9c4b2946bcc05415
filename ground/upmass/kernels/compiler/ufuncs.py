"""Makes a kernel of a `@vectorize` or `@guvectorize` function for the CUDA target. `toolchain` installs this.

Each argument of the kernel is an array with one more axis than the function takes, and a thread does one
place on that axis. An input of length 1 goes to every thread. `upmass_onboard.ufuncs` shapes them so.
"""

import ast
from typing import Any

from numba import cuda, types
from numba.core import sigutils
from numba.np.ufunc.sigparse import parse_signature

from upmass.core.errors import InputError


class UfuncBuilder:
    """Has the methods that numba's two decorators call."""

    def __init__(self, function: Any, layout: str | None = None, **options: Any) -> None:
        self._function, self._layout = function, layout
        self._core = cuda.jit(device=True)(function)
        self._signatures: list[Any] = []

    def add(self, signature: Any) -> None:
        arguments, result = sigutils.normalize_signature(signature)
        self._signatures.append(self._core.compile_device(tuple(arguments), result).signature)

    def disable_compile(self) -> None:
        self._core.disable_compile()

    def build_ufunc(self) -> Any:
        if not self._signatures:
            fix = 'Give it some, as in @vectorize(["float32(float32)"], target="cuda").'
            raise InputError("a ufunc for the GPU needs signatures in its decorator", fix)
        code = self._function.__code__
        names = list(code.co_varnames[: code.co_argcount])
        if self._layout:
            inputs, outputs = parse_signature(self._layout)
        else:
            inputs, outputs, names = [()] * len(names), [()], [*names, "out"]
        axes = [*inputs, *outputs]
        signatures = [
            tuple(
                types.Array(getattr(each, "dtype", each), len(own) + 1, "C")
                for each, own in zip(self._types_of(signature), axes, strict=True)
            )
            for signature in self._signatures
        ]
        kernel = cuda.jit(signatures)(self._kernel_function(axes))
        arrays = [[name, *own] for name, own in zip(names, axes, strict=True)]
        kernel.ufunc_header = {"inputs": len(inputs), "arrays": arrays}
        return kernel

    def _types_of(self, signature: Any) -> tuple[Any, ...]:
        return (*signature.args, *([] if self._layout else [signature.return_type]))

    def _kernel_function(self, axes: list[tuple[str, ...]]) -> Any:
        parameters, parts = [f"array{number}" for number in range(len(axes))], []
        for name, own, kind in zip(parameters, axes, self._types_of(self._signatures[0]), strict=True):
            place = f"min(thread, len({name}) - 1)"
            # numba passes a number that the function writes, or declares as an array, as an array of one.
            is_array_of_one = not own and isinstance(kind, types.Array)
            parts.append(f"{name}[{place} : {place} + 1]" if is_array_of_one else f"{name}[{place}]")
        call = f"core({', '.join(parts)})" if self._layout else f"{parts[-1]} = core({', '.join(parts[:-1])})"
        tree = ast.parse(
            f"def {self._function.__code__.co_name}({', '.join(parameters)}):\n"
            f"    thread = cuda.grid(1)\n"
            f"    if thread < len({parameters[-1]}):\n"
            f"        {call}"
        )
        # Whatever goes wrong in this code is reported at the decorator.
        code = self._function.__code__
        for node in ast.walk(tree):
            vars(node).update(lineno=code.co_firstlineno, end_lineno=code.co_firstlineno)
        namespace = self._function.__globals__ | {"cuda": cuda, "core": self._core, "min": min, "len": len}
        made: dict[str, Any] = {}
        exec(compile(tree, code.co_filename, "exec"), namespace, made)
        return made.popitem()[1]


def header_of(kernel: Any) -> dict[str, Any] | None:
    """Return what the header of a ufunc's PTX says of its arguments, or None for any other kernel."""
    return getattr(kernel, "ufunc_header", None)


def check_signatures(kernel: Any, wanted: list[str], declared: list[str]) -> None:
    """A job may choose among the signatures of a ufunc, but not add to them."""
    if header_of(kernel) and (unknown := [text for text in wanted if text not in declared]):
        choices = " or ".join(f'"{text}"' for text in declared)
        fix = f"Write [] to compile all that its decorator has, or choose among {choices}."
        raise InputError(f'"{unknown[0]}" is not a signature of this ufunc', fix)
