"""The checks that are added to a kernel while numba lowers it: bounds, exceptions and endless loops."""

import inspect
from pathlib import Path
from typing import Any

import numba
from llvmlite import ir as llvm
from numba.core import cgutils, ir, lowering, types
from numba.cuda import cudaimpl, stubs
from numba.cuda.cudadrv import nvvm
from numba.cuda.target import CUDACallConv

from upmass.emulator.engine import state

WORD = llvm.IntType(64)
ATOMICS = [member for _, member in inspect.getmembers(stubs.atomic, inspect.isclass)]
# A fault inside one of these is reported at the line that called it.
NOT_THE_USERS = (
    str(Path(numba.__file__).parent),
    str(Path(__file__).parent),
    str(Path(__file__).parents[2] / "kernels" / "vector.py"),
    "<",
)

# Numbered across kernels, because numba lowers a device function once for all its callers.
places: dict[tuple[str, int], int] = {}
messages: dict[str, int] = {}


def install() -> None:
    lower_statement, make_array = lowering.Lower.lower_inst, cudaimpl._generic_array

    def lower_checked(lower: Any, statement: Any) -> None:
        if not statement.loc.filename.startswith(NOT_THE_USERS):
            _check_statement(lower, statement)
        lower_statement(lower, statement)

    def make_poisoned_array(context: Any, builder: Any, **options: Any) -> Any:
        value = make_array(context, builder, **options)
        if options["addrspace"] == nvvm.ADDRSPACE_LOCAL:
            array = context.make_array(types.Array(options["dtype"], len(options["shape"]), "C"))
            local = array(context, builder, value)
            cgutils.memset(builder, local.data, builder.mul(local.nitems, local.itemsize), state.GARBAGE)
        return value

    lowering.Lower.lower_inst = lower_checked
    cudaimpl._generic_array = make_poisoned_array
    CUDACallConv.return_user_exc = _raise


def parameters(builder: Any) -> Any:
    """The address of the launch's arguments."""
    return builder.load(_word(builder, state.PARAMETERS))


def _word(builder: Any, number: int) -> Any:
    words = builder.module.globals.get("state") or llvm.GlobalVariable(
        builder.module, llvm.ArrayType(WORD, state.WORDS), "state"
    )
    return builder.gep(words, [WORD(0), WORD(number)])


def _fail(builder: Any, message: str | int, *details: Any) -> None:
    """End the thread. numba's calling convention passes the failure up through device functions."""
    code = message if isinstance(message, int) else messages.setdefault(message, len(messages) + 1)
    for number, value in [(state.FAULT, WORD(code)), *enumerate(details, state.DETAILS)]:
        builder.store(value, _word(builder, number))
    builder.ret(llvm.IntType(32)(1))


def _raise(_: Any, builder: Any, exc: Any, exc_args: Any = None, *args: Any, **kwargs: Any) -> None:
    text = ": ".join([getattr(exc, "__name__", "an exception"), *map(str, exc_args or ())])
    _fail(builder, text.replace("{", "{{").replace("}", "}}") + ". A GPU would not report this")


def _check_statement(lower: Any, statement: Any) -> None:
    builder = lower.builder
    node = statement.value if isinstance(statement, ir.Assign) else statement
    kind = node.op if isinstance(node, ir.Expr) else type(node).__name__
    loops = _jumps_back(lower, node)
    if loops or kind == "call" or kind.lower().endswith(("etitem", "raise")):
        place = places.setdefault((statement.loc.filename, statement.loc.line), len(places) + 1)
        builder.store(WORD(place), _word(builder, state.PLACE))

    if loops:
        stop = builder.call(
            cgutils.get_or_insert_function(builder.module, llvm.FunctionType(WORD, []), "stop"), []
        )
        with cgutils.if_unlikely(builder, cgutils.is_not_null(builder, stop)):
            _fail(builder, state.STOPPED)
    elif kind in ("getitem", "static_getitem", "SetItem", "StaticSetItem"):
        index = node.index_var if kind.lower().startswith("static") and node.index_var else node.index
        if isinstance(node, ir.Expr):
            _check_index(lower, "read of", node.value, index)
        else:
            _check_index(lower, "write to", node.target, index)
    elif kind == "call" and len(node.args) > 2:
        function = getattr(lower.typeof(node.func.name), "typing_key", None)
        if function in ATOMICS:
            first_item = function is stubs.atomic.compare_and_swap
            _check_index(lower, "atomic on", node.args[0], 0 if first_item else node.args[1])


def _jumps_back(lower: Any, node: Any) -> bool:
    """Every loop has a jump to a block whose label is not after its own."""
    return isinstance(node, ir.Jump | ir.Branch) and any(
        lower.blocks[label].terminator is node for label in lower.blocks if label >= min(node.get_targets())
    )


def _check_index(lower: Any, access: str, array: Any, index: Any) -> None:
    context, builder = lower.context, lower.builder
    array_type = lower.typeof(array.name)
    if not isinstance(index, ir.Var | int) or not isinstance(array_type, types.Array | types.NumpyFlatType):
        return
    if isinstance(array_type, types.Array):
        shape = cgutils.unpack_tuple(
            builder, context.make_array(array_type)(context, builder, lower.loadvar(array.name)).shape
        )
    else:
        shape = [context.get_function(len, types.intp(array_type))(builder, [lower.loadvar(array.name)])]

    name = _name(lower, array)
    parts = _index_parts(lower, index)
    axis = 0
    for position, (part_type, value, written) in enumerate(parts):
        if part_type == types.ellipsis:
            axis = len(shape) - sum(later[0] != types.none for later in parts[position + 1 :])
            continue
        if isinstance(part_type, types.Integer):
            value, size = context.cast(builder, value, part_type, types.intp), shape[axis]
            where = f"out of bounds {access} {name}: index {{0}} on axis {axis}, whose size is {{1}}"
            if part_type.signed:
                if _counts_from_the_end(lower, written):
                    too_low = builder.icmp_signed("<", value, builder.neg(size))
                else:
                    too_low = builder.icmp_signed("<", value, WORD(0))
                with cgutils.if_unlikely(builder, too_low):
                    _fail(builder, where + ". On a GPU a negative index silently wraps around", value, size)
            compare = builder.icmp_signed if part_type.signed else builder.icmp_unsigned
            with cgutils.if_unlikely(builder, compare(">=", value, size)):
                _fail(builder, where, value, size)
        axis += part_type != types.none


def _index_parts(lower: Any, index: Any) -> list[tuple[Any, Any, Any]]:
    """For each part of an index: its type, its value, and what the source has for it."""
    if isinstance(index, int):
        return [(types.intp, WORD(index), index)]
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
    """The expression or constant that a variable was given, or None if it was given several."""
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
