"""Finds features that are newer than Python 3.6, using vermin and a few rules for what it misses."""

import ast
import re
import sys
from collections.abc import Iterator, Set

import vermin

from upmass.builder.preflight.onboard import bindings
from upmass.core.board import BOARD

NewerFeature = tuple[int, str, str]
"""A line number, the feature used on it, and the version of Python that introduced the feature."""

_MOST_LINES_PER_NAME = 10
_BUILT_IN_TYPES = ("int", "float", "complex", "bool", "str", "bytes", "list", "tuple", "dict", "set")
# vermin knows these only where it can tell the object's type.
_METHODS = {
    "isascii": "3.7",
    "reconfigure": "3.7",
    "removeprefix": "3.9",
    "removesuffix": "3.9",
    "is_relative_to": "3.9",
    "with_stem": "3.9",
    "bit_count": "3.10",
}
_INSTEAD = {
    "capture_output": "Pass stdout=subprocess.PIPE and stderr=subprocess.PIPE.",
    "(text)": "Pass universal_newlines=True.",
    "named expressions": "Assign on a line of its own.",
    "__future__.annotations": "Remove it, and put quotes round the annotations that need it.",
    "generic type": "Use typing.List, typing.Dict and so on, or put the annotation in quotes.",
    "union types": "Use typing.Optional or typing.Union, or put the annotation in quotes.",
    "self-documenting": 'Spell it out: f"x={x!r}".',
    "pattern matching": "Use if and elif.",
    "`with` statement": "Drop the parentheses.",
    "dict union": "Write {**a, **b}.",
    "time_ns": "Use the same function without _ns.",
    "remove": "Test with startswith or endswith, and slice.",
    "unpacking": "Put parentheses round the tuple.",
    "PEP 701": "Use the other kind of quote, or compute the value first.",
}


def fix_for(what: str) -> str:
    return next(
        (fix for words, fix in _INSTEAD.items() if words in what), f"Write it as Python {BOARD.python} would."
    )


def _vermin_lines(
    tree: ast.AST, source: str, skip: Set[int] = frozenset()
) -> Iterator[tuple[int, str, str, str]]:
    config = vermin.Config()
    config.set_verbose(3)
    config.set_format(vermin.formats.from_name("parsable"))
    config.set_eval_annotations(True)
    config.enable_feature("fstring-self-doc")
    config.add_exclusion("int.as_integer_ratio")  # vermin mistakes a float that began as 0 for an int.
    visitor = vermin.SourceVisitor(config=config, source=source)
    visitor.set_no_lines(skip | (vermin.Parser(source).comments() if "novermin" in source else set()))
    visitor.tour(tree)
    visitor.minimum_versions()
    for line, two, three, what in re.findall(
        r"(?m)^[^:]*:(\d*):\d*:([^:]*):([^:]*):(.*)$", visitor.output_text()
    ):
        yield int(line or 1), two, three, what


def newer_by_vermin(tree: ast.AST, source: str) -> Iterator[NewerFeature]:
    """Yield vermin's findings. It gives one line for each name, so it is rerun without those lines."""
    imported = {
        name.partition(".")[0]
        for node in ast.walk(tree)
        if isinstance(node, ast.Import | ast.ImportFrom)
        for name in (getattr(node, "module", None) or "", *(alias.name for alias in node.names))
    }
    # imports.py reports modules that the board lacks. A name that is not imported is only a variable.
    ignored = sys.stdlib_module_names - (imported & BOARD.python_modules)
    seen: set[int] = set()
    for _ in range(_MOST_LINES_PER_NAME):
        # vermin wrongly flags `with (a) as b, (c):`, so newer_syntax checks `with` instead.
        fresh = [
            (line, re.sub(r"^'(.*)'( member| module)?$", r"\1", what), three)
            for line, _, three, what in _vermin_lines(tree, source, seen)
            if line not in seen and "`with`" not in what
            if three.startswith("3.") and int(three[2:]) > BOARD.python.minor
            if ignored.isdisjoint(re.findall(r"^'(\w+)", what))
        ]
        if not fresh:
            break
        seen.update(line for line, _, _ in fresh)
        yield from fresh


def type_unions(tree: ast.AST) -> Iterator[NewerFeature]:
    """Find `X | Y` used as a type. vermin's own rule for this also flags bit flags."""
    bound = {name: meaning for node in ast.walk(tree) for name, meaning in bindings(node)}
    classes = {node.name for node in ast.walk(tree) if isinstance(node, ast.ClassDef)}

    def is_type(node: ast.expr, in_annotation: bool) -> bool:
        name = ast.unparse(node.value if isinstance(node, ast.Subscript) else node)
        if name == "None" or (name in _BUILT_IN_TYPES and name not in bound):
            return True
        # By convention a class is written as Path, and a bit flag as I or O_RDONLY.
        return in_annotation and (name in classes or bool(re.fullmatch(r"(\w+\.)*[A-Z]\w*[a-z]\w*", name)))

    annotations = (getattr(node, key, None) for node in ast.walk(tree) for key in ("annotation", "returns"))
    annotated = {part for annotation in annotations if annotation for part in ast.walk(annotation)}
    for node in ast.walk(tree):
        match node:
            case ast.BinOp(left, ast.BitOr(), right):
                if is_type(left, node in annotated) or is_type(right, node in annotated):
                    yield node.lineno, "union types, as X | Y", "3.10"


def not_python2(tree: ast.AST, source: str) -> Iterator[tuple[int, str]]:
    return ((line, what) for line, two, _, what in _vermin_lines(tree, source) if two == "!2")


def newer_methods(tree: ast.AST, defined_in: bytes) -> Iterator[NewerFeature]:
    """Find calls to newer methods, unless the job's source, `defined_in`, has one of that name."""
    for node in ast.walk(tree):
        match node:
            case ast.Call(ast.Attribute(attr=name)) if name in _METHODS:
                if f"def {name}(".encode() not in defined_in:
                    yield node.lineno, f"the method {name}", _METHODS[name]


def newer_syntax(tree: ast.AST, source: str) -> Iterator[NewerFeature]:
    """Find newer syntax that `ast.parse` accepts even with `feature_version=(3, 6)`."""
    lines = source.encode().split(b"\n")
    for node in ast.walk(tree):
        match node:
            case ast.With() if _items_in_parentheses(node, lines):
                yield node.lineno, "parentheses round the items of a `with` statement", "3.9"
                continue
            case ast.Return(value) | ast.Yield(value):
                since = "3.8"
            case ast.For(iter=value):
                since = "3.9"
            case ast.Subscript(slice=value):
                since = "3.11"
            case _:
                continue
        if isinstance(value, ast.Tuple) and any(isinstance(item, ast.Starred) for item in value.elts):
            first = value.elts[0]
            if (value.lineno, value.col_offset) == (first.lineno, first.col_offset):
                yield value.lineno, "unpacking in a tuple with no parentheses", since


def _items_in_parentheses(node: ast.With, lines: list[bytes]) -> bool:
    """Whether a parenthesis opened before the first expression is still open at its `as` or its comma."""
    first = node.items[0].context_expr
    after = node.items[0].optional_vars or (node.items[1].context_expr if node.items[1:] else None)
    if not after:
        return False

    def between(line: int, column: int, end: ast.expr) -> bytes:
        return b"\n".join([*lines[line - 1 : end.lineno - 1], lines[end.lineno - 1][: end.col_offset]])[
            column:
        ]

    opening = between(node.lineno, node.col_offset, first)
    closing = between(first.end_lineno or 1, first.end_col_offset or 0, after)
    return re.sub(rb"#.*", b"", opening).count(b"(") > closing.count(b")")
