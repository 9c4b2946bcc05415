"""Kernel signatures, which are never evaluated.

numba's are in its own notation: `float32[:, ::1], int32`. CUDA C's have pointers, and may name the C++
function: `float32*, int32` or `blur<float, 3>(float32*, int32)`. A tuple, a struct or a vector is
`(float32, int32)` in both, or numba's `Tuple((float32, int32))` or `UniTuple(int64, 2)`.
"""

import ast
import re
from collections.abc import Iterable
from itertools import accumulate
from typing import Any, NamedTuple

from upmass.core.errors import InputError
from upmass.core.spelling import did_you_mean

MAX_DIMENSIONS = 5
MAX_MEMBERS = 1024
POINTER = -1
TUPLE = -2
# Only a number can have this type, and only in CUDA C.
HALF = "float16"
RANDOM_STATE = "xoroshiro128p"
ITEM_BYTES = {
    "bool": 1,
    **{f"{kind}{8 * size}": size for kind in ("int", "uint") for size in (1, 2, 4, 8)},
    "float32": 4,
    "float64": 8,
    "complex64": 8,
    "complex128": 16,
    RANDOM_STATE: 16,
}
_ALIASES = {
    **{f"{kind[0]}{size}": f"{kind}{8 * size}" for kind in ("int", "uint") for size in (1, 2, 4, 8)},
    "boolean": "bool",
    "bool_": "bool",
    "b1": "bool",
    "byte": "uint8",
    "intc": "int32",
    "uintc": "uint32",
    "intp": "int64",
    "uintp": "uint64",
    "f4": "float32",
    "f8": "float64",
    "double": "float64",
    "c8": "complex64",
    "c16": "complex128",
    "xoroshiro128p_type": RANDOM_STATE,
    "xoroshiro128p_dtype": RANDOM_STATE,
}
# Pointers often come with C's names for types. These are never taken, as a size should be explicit.
_C_NAMES = {"float": "float32", "int": "int32", "unsigned": "uint32", "short": "int16", "size_t": "uint64"}
_TUPLES = ("UniTuple", "Tuple")
_FUNCTION = re.compile(r"\s*(\w[\w:]*(?:\s*<[\w\s:,<>*+-]*>)?)\s*\((.*)\)\s*", re.S | re.A)
_EXAMPLE = (
    'Write it like "float32[::1], uint8[:, ::1], int32": a 1-D array, a 2-D array and a number.'
    ' In CUDA C, write "float32*, uint8*, int32", with no const and no names.'
)


class Argument(NamedTuple):
    """The type of one kernel argument.

    Attributes:
        dtype: The element type, which is a key of `ITEM_BYTES`.
        ndim: The number of dimensions, 0 for a scalar, `POINTER` or `TUPLE`.
        contiguous: Whether the array is declared C-contiguous, with `::1` on its last axis.
        members: The types in a tuple.
        offsets: Where a C struct's members start, then where it ends. Without them, a tuple's members lie
            as arguments do.
    """

    dtype: str
    ndim: int
    contiguous: bool = False
    members: tuple["Argument", ...] = ()
    offsets: tuple[int, ...] = ()

    @property
    def size(self) -> int:
        """Its bytes in the buffer of a launch, before padding."""
        if self.ndim == TUPLE:
            return (self.offsets or offsets_of(self.members))[-1]
        if self.ndim:
            return 8 if self.ndim == POINTER else 8 * (5 + 2 * self.ndim)
        return 2 if self.dtype == HALF else ITEM_BYTES[self.dtype]

    def leaves(self) -> list["Argument"]:
        """Itself or, for a tuple, every member at any depth that is not a tuple."""
        return [leaf for _, leaf in self.placed_leaves(0)]

    def placed_leaves(self, start: int) -> list[tuple[int, "Argument"]]:
        """Its leaves, each after its offset, if it lies at `start`."""
        placed = [leaf for offset, member in self._placed() for leaf in member.placed_leaves(start + offset)]
        return placed or [(start, self)]

    def _placed(self) -> Iterable[tuple[int, "Argument"]]:
        return zip(self.offsets or offsets_of(self.members), self.members, strict=False)

    def for_header(self) -> list[Any]:
        """The form that `upmass_onboard.gpu` and `upmass_onboard.structs` read."""
        if self.ndim != TUPLE:
            return [self.dtype, self.ndim]
        return [[self.size, [[offset, *member.for_header()] for offset, member in self._placed()]], TUPLE]

    def __str__(self) -> str:
        if self.ndim == TUPLE:
            return f"Tuple(({', '.join(map(str, self.members))}{',' * (len(self.members) == 1)}))"
        if self.ndim == POINTER:
            return f"{self.dtype}*"
        axes = [":"] * self.ndim
        if self.contiguous:
            axes[-1] = "::1"
        return f"{self.dtype}[{', '.join(axes)}]" if axes else self.dtype


def tuple_of(members: Iterable[Argument], offsets: Iterable[int] = ()) -> Argument:
    return Argument("tuple", TUPLE, members=tuple(members), offsets=tuple(offsets))


def from_header(dtype: Any, ndim: int) -> Argument:
    """The inverse of `Argument.for_header`."""
    if ndim != TUPLE:
        return Argument(dtype, ndim)
    size, members = dtype
    return tuple_of((from_header(*each[1:]) for each in members), [*(each[0] for each in members), size])


def offsets_of(arguments: Iterable[Argument]) -> tuple[int, ...]:
    """Where each argument starts in the buffer of a launch, at a multiple of 8, then where the last ends."""
    return tuple(accumulate((each.size + -each.size % 8 for each in arguments), initial=0))


def read(text: str) -> tuple[Argument, ...]:
    """Parse a signature without importing numba. It may be wrapped in `void(...)`.

    Raises:
        InputError: The text is not a signature, or has a type that is not supported.
    """
    types = text[text.index("(") :] if function_in(text) else text
    try:
        # A pointer is read as an array whose axes are an ellipsis.
        tree = ast.parse(re.sub(r"\s*\*", "[...]", types).strip() or "()", mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise InputError(f"{text!r} is not a signature", _EXAMPLE) from None
    if isinstance(tree, ast.Call) and not tree.keywords and ast.unparse(tree.func) not in _TUPLES:
        if ast.unparse(tree.func) not in ("void", "none"):
            raise InputError(f"{text!r} has a result, which a kernel cannot return", _EXAMPLE)
        return tuple(map(_argument, tree.args))
    return tuple(map(_argument, tree.elts if isinstance(tree, ast.Tuple) else [tree]))


def normalize(text: str) -> str:
    """Return a signature in its standard spelling, so that equal signatures compare equal."""
    types, function = ", ".join(map(str, read(text))), function_in(text)
    return f"{function}({types})" if function else types


def function_in(text: str) -> str:
    """Return the C++ function that a signature names before its types, or ""."""
    found = _FUNCTION.fullmatch(text)
    name = " ".join(found[1].split()) if found else ""
    return "" if name in ("void", "none", *_TUPLES, *ITEM_BYTES, *_ALIASES) else name


def bare_name(function: str) -> str:
    """Return `blur` for `image::blur<float>`."""
    return function.partition("<")[0].rpartition(":")[2].strip()


def is_for_cuda_c(text: str) -> bool:
    return "*" in text or bool(function_in(text))


def parse(text: str) -> tuple[Any, ...]:
    """Parse a signature into numba types."""
    from numba import types

    def numba_type(argument: Argument) -> Any:
        if argument.ndim == TUPLE:
            if not argument.members:
                raise InputError("a numba kernel cannot take an empty tuple", "Remove that argument.")
            return types.Tuple(list(map(numba_type, argument.members)))
        if argument.dtype == HALF:
            raise InputError("the type float16 is not supported in numba kernels", "Pass a float32.")
        if argument.dtype == RANDOM_STATE:
            from numba.cuda.random import xoroshiro128p_type as scalar
        else:
            scalar = types.boolean if argument.dtype == "bool" else getattr(types, argument.dtype)
        layout = "C" if argument.contiguous else "A"
        return types.Array(scalar, argument.ndim, layout) if argument.ndim else scalar

    return tuple(map(numba_type, read(text)))


def text_of(numba_type: Any) -> str:
    """Write a numba type as a signature has it, so that the same checks apply to those of decorators."""
    if hasattr(numba_type, "types"):
        return f"Tuple([{', '.join(map(text_of, numba_type.types))}])"
    scalar = numba_type.dtype if hasattr(numba_type, "ndim") else numba_type
    is_state = re.fullmatch(r"Record\(s0\[type=uint64;\S*,s1\[type=uint64;\S*", str(scalar))
    name = RANDOM_STATE if is_state else re.split(r"\W", str(scalar))[0]
    if scalar is numba_type:
        return name
    axes = [":"] * numba_type.ndim
    if axes and numba_type.layout != "A":
        axes[0 if numba_type.layout == "F" else -1] = "::1"
    return f"{name}[{', '.join(axes) or '()'}]"


def _argument(node: ast.expr) -> Argument:
    if isinstance(node, (ast.Tuple, ast.Call)):
        return _tuple(node)
    if ast.unparse(node) in (HALF, "f2"):
        return Argument(HALF, 0)
    if not isinstance(node, ast.Subscript):
        if _dtype(node) == RANDOM_STATE:
            raise InputError("random states must be an array", f"Write {ast.unparse(node)}[::1].")
        return Argument(_dtype(node), 0)
    if ast.unparse(node.slice) == "...":
        return Argument("uint64" if isinstance(node.value, ast.Subscript) else _dtype(node.value), POINTER)
    parts = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
    axes = [ast.unparse(part) for part in parts]
    text = ast.unparse(node)
    if not axes or set(axes) - {":", "::1"}:
        raise InputError(f"{text} is not an array type", _EXAMPLE)
    if "::1" in axes[:-1]:
        raise InputError(f"{text} is in Fortran order, which is not supported", "Put ::1 on the last axis.")
    if len(axes) > MAX_DIMENSIONS:
        raise InputError(f"{text} has more than {MAX_DIMENSIONS} dimensions", "Fold some axes into one.")
    return Argument(_dtype(node.value), len(axes), axes[-1] == "::1")


def _tuple(node: ast.Tuple | ast.Call) -> Argument:
    members: list[Argument] = []
    match node:
        case ast.Tuple([]) | ast.Call(ast.Name("Tuple"), [ast.Tuple([])], []):
            return tuple_of(())  # a C++ struct with no members, such as a functor
        case ast.Tuple(parts) | ast.Call(ast.Name("Tuple"), [ast.Tuple(parts) | ast.List(parts)], []):
            members = list(map(_argument, parts))
        case ast.Call(ast.Name("UniTuple"), [part, ast.Constant(int(count))], []):
            member = _argument(part)
            # No more copies than it takes to pass the limit, so that the refusal is quick.
            members = [member] * min(count, MAX_MEMBERS // (len(member.leaves()) or 1) + 1)
    if not members:
        fix = 'Write it like "(float32, int32)" or "UniTuple(int64, 2)".'
        raise InputError(f"{ast.unparse(node)} is not a tuple of types", fix)
    found = tuple_of(members)
    if len(found.leaves()) > MAX_MEMBERS:
        raise InputError(f"{ast.unparse(node)} has more than {MAX_MEMBERS:,} members", "Pass an array.")
    return found


def _dtype(node: ast.expr) -> str:
    name = ast.unparse(node)
    dtype = _ALIASES.get(name, name)
    if dtype not in ITEM_BYTES:
        meant = did_you_mean(_C_NAMES.get(name, name), ITEM_BYTES)
        fix = f"{meant} Kernels take arrays and numbers of: {', '.join(ITEM_BYTES)}."
        raise InputError(f"the type {name} is not supported", fix.strip())
    return dtype
