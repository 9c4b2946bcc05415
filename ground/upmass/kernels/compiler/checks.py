"""The checks of a checked build, written into a kernel's IR as numba lowers it. `toolchain` calls this."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from llvmlite import ir as llvm
from numba.core import cgutils, ir, types
from numba.cuda import stubs

from upmass.core.findings import FindingKind
from upmass.kernels.debug_info import CHECK_FAILED, Check

_WORD = llvm.IntType(64)
_ZERO = _WORD(0)
_ATOMICS = [member for _, member in inspect.getmembers(stubs.atomic, inspect.isclass)]
_NUMBAS_OWN = (str(Path(numba.__file__).parent), "<")
_SILENT = ". A GPU would not report this"


def is_checked(filename: str) -> bool:
    return not filename.startswith(_NUMBAS_OWN)


class Checker:
    """Writes checks, and numbers them across kernels: numba lowers a device function once for all callers.

    Attributes:
        place: The line of the statement that is being lowered, or "" within numba's own code.
    """

    def __init__(self, name_place: Callable[[Path, int], str]) -> None:
        self.place = ""
        self._name_place = name_place
        self._numbers: dict[Check, int] = {}

    @property
    def checks(self) -> list[Check]:
        return list(self._numbers)

    def before(self, lower: Any, statement: Any) -> None:
        """Check the indices of a statement that numba is about to lower."""
        if not is_checked(statement.loc.filename):
            self.place = ""
            return
        self.place = self._name_place(Path(statement.loc.filename), statement.loc.line)
        node = statement.value if isinstance(statement, ir.Assign) else statement
        kind = node.op if isinstance(node, ir.Expr) else type(node).__name__
        if kind in ("getitem", "static_getitem", "SetItem", "StaticSetItem"):
            index = node.index_var if kind.lower().startswith("static") and node.index_var else node.index
            if isinstance(node, ir.Expr):
                self._check_index(lower, "read of", node.value, index)
            else:
                self._check_index(lower, "write to", node.target, index)
        elif kind == "call" and len(node.args) > 2:
            function = getattr(lower.typeof(node.func.name), "typing_key", None)
            if function in _ATOMICS:
                first_item = function is stubs.atomic.compare_and_swap
                self._check_index(lower, "atomic on", node.args[0], 0 if first_item else node.args[1])

    def raised(self, builder: Any, exception: Any, arguments: Any) -> None:
        text = ": ".join([getattr(exception, "__name__", "an exception"), *map(str, arguments or ())])
        self._report(builder, "assert", text.replace("{", "{{").replace("}", "}}") + _SILENT)

    def passed_up(self, builder: Any) -> None:
        """A call has failed. If numba's own code raised the exception, nothing has reported it yet."""
        self._report(builder, "assert", "a function that this line calls raised an exception" + _SILENT)

    def vector_access(self, builder: Any, failed: Any, message: str, allowable: bool) -> None:
        with cgutils.if_unlikely(builder, failed):
            self._report(builder, "out-of-bounds", message, allowable)

    def _report(
        self,
        builder: Any,
        kind: FindingKind,
        message: str,
        allowable: bool = True,
        details: tuple[Any, Any] = (_ZERO, _ZERO),
    ) -> None:
        if not self.place:
            return
        number = self._numbers.setdefault(Check(kind, self.place, message, allowable), len(self._numbers))
        signature = llvm.FunctionType(llvm.VoidType(), [cgutils.int32_t, _WORD, _WORD])
        function = cgutils.get_or_insert_function(builder.module, signature, CHECK_FAILED)
        builder.call(function, [cgutils.int32_t(number), *details])

    def _check_index(self, lower: Any, access: str, array: Any, index: Any) -> None:
        context, builder = lower.context, lower.builder
        array_type = lower.typeof(array.name)
        if not isinstance(index, ir.Var | int):
            return
        if isinstance(array_type, types.Array):
            fields = context.make_array(array_type)(context, builder, lower.loadvar(array.name))
            shape = cgutils.unpack_tuple(builder, fields.shape)
        elif isinstance(array_type, types.NumpyFlatType):
            shape = [context.get_function(len, types.intp(array_type))(builder, [lower.loadvar(array.name)])]
        else:
            return
        parts = _index_parts(lower, index)
        axis = 0
        for position, (part_type, value, written) in enumerate(parts):
            if part_type == types.ellipsis:
                axis = len(shape) - sum(later[0] != types.none for later in parts[position + 1 :])
                continue
            if isinstance(part_type, types.Integer):
                value, size = context.cast(builder, value, part_type, types.intp), shape[axis]
                text = f"out of bounds {access} {_name(lower, array)}: index {{0}} on axis {axis}"
                text += ", whose size is {1}"
                # As an unsigned number a negative index is huge, so a sound access costs one comparison.
                with cgutils.if_unlikely(builder, builder.icmp_unsigned(">=", value, size)):
                    wraps = cgutils.false_bit
                    if part_type.signed:
                        wraps = builder.icmp_unsigned("<", builder.add(value, size), size)
                    with builder.if_else(wraps) as (wrapping, outside):
                        with wrapping:
                            if not _counts_from_the_end(lower, written):
                                note = ". On a GPU a negative index silently wraps around"
                                self._report(builder, "negative-index", text + note, True, (value, size))
                        with outside:
                            self._report(builder, "out-of-bounds", text, access == "read of", (value, size))
            axis += part_type != types.none


def _index_parts(lower: Any, index: Any) -> list[tuple[Any, Any, Any]]:
    """Return each part of an index as its type, its value and the expression that the source has."""
    if isinstance(index, int):
        return [(types.intp, _WORD(index), index)]
    index_type, value = lower.typeof(index.name), lower.loadvar(index.name)
    if not isinstance(index_type, types.BaseTuple):
        return [(index_type, value, index)]
    source = _definition(lower, index)
    if isinstance(source, ir.Expr) and source.op == "build_tuple":
        written = source.items
    else:
        written = source if isinstance(source, tuple) else [None] * len(index_type)
    values = cgutils.unpack_tuple(lower.builder, value, len(index_type))
    return list(zip(index_type, values, written, strict=True))


def _definition(lower: Any, variable: Any) -> Any:
    """Return the expression or constant assigned to a variable, or None if it has several."""
    source = variable
    if isinstance(source, ir.Var):
        try:
            source = lower.func_ir.get_definition(variable)
        except KeyError:
            return None
    return source.value if isinstance(source, ir.Const | ir.Global | ir.FreeVar) else source


def _counts_from_the_end(lower: Any, written: Any) -> bool:
    """Whether the index is written with a leading minus, as in a[-1], a[-i] or a[-1 - i]."""
    source = _definition(lower, written)
    if not isinstance(source, ir.Expr):
        return isinstance(source, int) and source < 0
    if source.op == "binop" and source.fn.__name__ == "sub":
        return _counts_from_the_end(lower, source.lhs)
    return bool(source.op == "unary" and source.fn.__name__ == "neg")


def _name(lower: Any, array: Any) -> str:
    if not array.is_temp:
        return str(array.unversioned_name)
    source = lower.func_ir._definitions[array.name][0]
    return str(source.name) if isinstance(source, ir.Global | ir.FreeVar) else "an array"
