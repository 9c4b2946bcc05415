"""Gives each kernel the globals that it would have when numba compiles it, or the reason to refuse it."""

import builtins
import dis
from collections import ChainMap
from collections.abc import Callable, Iterator
from copy import deepcopy
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from upmass.core.errors import InputError
from upmass.kernels.compiler import toolchain
from upmass.kernels.compiler.diagnostics import Unknown
from upmass.kernels.compiler.ptx import SourceLine
from upmass.kernels.numba_module.effects import is_job_function, is_job_module

MISSING = object()


class Constants:
    """Freezes a function's globals at the moment when numba would compile it, as numba does."""

    def __init__(self, why_unknown: Callable[[str, Any], Unknown | None]) -> None:
        self.frozen: set[Any] = set()
        self._why_unknown = why_unknown
        self._unknowns: dict[Any, dict[str, Unknown]] = {}
        self._watched: dict[Any, tuple[SourceLine, dict[str, object]]] = {}

    def freeze(self, kernel: Any, place: SourceLine) -> None:
        """numba compiles this kernel now, with the functions that it calls."""
        self.watch(kernel, place)
        for function in set(_functions_of(kernel)) - self.frozen:
            # A function that calls itself is compiled before its name is defined.
            undefined = {name for name, value in _constants_of(function) if value is MISSING}
            is_ready = undefined <= vars(builtins).keys() or self._unknowns[function]
            # A function for `@overload` or `@register_jitable` is known by identity, so it is only watched.
            if is_ready and hasattr(function, "py_func"):
                function.py_func = _with_copied_constants(function.py_func)
                self.frozen.add(function)

    def watch(self, kernel: Any, place: SourceLine) -> None:
        """numba may compile this kernel now, so a later change of a constant leaves its value unknown."""
        for function in _functions_of(kernel):
            self._unknowns[function] = self._own_unknowns(function)
            self._watched.setdefault(function, (place, _fingerprints(function)))

    def note_changes(self, place: SourceLine) -> None:
        """Call this after each statement."""
        for function in self._watched.keys() - self.frozen:
            (launch, before), now = self._watched[function], _fingerprints(function)
            for name in (name for name in now if before.get(name, now[name]) != now[name]):
                fix = f"Give {name} one value before any launch, or pass it as an argument."
                error = InputError("numba may have compiled the kernel before that, with the old value", fix)
                self._unknowns[function].setdefault(name, Unknown(place, launch, error))
            before.update(now)

    def unknowns(self, kernel: Any) -> dict[str, Unknown]:
        """Return the constants of a kernel, and of the functions that it calls, whose values are unsure."""
        return dict(ChainMap(*map(self._own_unknowns, _functions_of(kernel))))

    def _own_unknowns(self, function: Any) -> dict[str, Unknown]:
        constants = () if function in self.frozen else _constants_of(function)
        found = {name: unknown for name, value in constants if (unknown := self._why_unknown(name, value))}
        return found | self._unknowns.get(function, {})


def _functions_of(kernel: Any) -> list[Any]:
    """Return a kernel, and the job's functions that numba compiles with it."""
    found = [kernel] if is_job_function(kernel.py_func) else []
    for function in found:
        for _, value in _constants_of(function):
            callees = [value, *toolchain.overloads_of(value)] if callable(value) else []
            found += [each for each in callees if is_job_function(_source_of(each)) and each not in found]
    return found


def _source_of(function: Any) -> Any:
    return getattr(function, "py_func", None) or getattr(function, "__wrapped__", function)


def _constants_of(function: Any) -> Iterator[tuple[str, Any]]:
    """Yield what a function reads from its closure, its globals and the job's other modules."""
    source = _source_of(function)
    cells = dict(zip(source.__code__.co_freevars, _cell_values(source), strict=True))
    for code in _code_objects(source.__code__):
        value = None
        for each in dis.get_instructions(code):
            if each.opname in ("LOAD_ATTR", "LOAD_METHOD") and is_job_module(value):
                yield each.argval, (value := vars(value).get(each.argval, MISSING))
            elif each.opname == "LOAD_GLOBAL" or (each.opname == "LOAD_DEREF" and each.argval in cells):
                yield each.argval, (value := ChainMap(cells, source.__globals__).get(each.argval, MISSING))
            elif each.opname != "EXTENDED_ARG":
                value = None


def _cell_values(function: FunctionType) -> list[Any]:
    return [MISSING if cell == CellType() else cell.cell_contents for cell in function.__closure__ or ()]


def _code_objects(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _code_objects(inner)


def _fingerprints(function: Any) -> dict[str, object]:
    return {
        name: (repr(value), [array.tobytes() for array in _arrays_in(value)])
        for name, value in _constants_of(function)
        if value is not MISSING
    }


def _with_copied_constants(function: FunctionType) -> FunctionType:
    names = {name for code in _code_objects(function.__code__) for name in code.co_names}
    cells = tuple(CellType(_copy(value, names)) for value in _cell_values(function))
    namespace = _copy_namespace(function.__globals__, names)
    return FunctionType(function.__code__, namespace, function.__name__, function.__defaults__, cells)


def _copy_namespace(namespace: dict[str, Any], names: set[str]) -> dict[str, Any]:
    return namespace | {name: _copy(namespace[name], names - {name}) for name in names & namespace.keys()}


def _copy(value: Any, names: set[str]) -> Any:
    if is_job_module(value):
        module = ModuleType(value.__name__)
        vars(module).update(_copy_namespace(vars(value), names))
        return module
    return deepcopy(value) if _arrays_in(value) else value


def _arrays_in(value: Any) -> list[Any]:
    if isinstance(value, tuple):
        return [array for item in value for array in _arrays_in(item)]
    return [value] if isinstance(value, np.ndarray | np.void) else []
