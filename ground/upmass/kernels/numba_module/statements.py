"""The statements that importing a module would run, with the names that each reads and sets."""

import __future__

import ast
import dis
import re
from collections.abc import Iterator, Set
from dataclasses import dataclass, field
from types import CodeType

# Annotations may name a package that is missing, so they are never evaluated.
COMPILER_FLAGS = __future__.annotations.compiler_flag
# These are run in part. A loop is run whole or not at all.
BLOCKS = (ast.If, ast.Try, ast.With)
DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
# The state of the random generators, as a name that each statement that draws from them reads and changes.
_RANDOM_STATE = "random state"


@dataclass(eq=False)
class Statement:
    """One statement. For an `if`, a `try` or a `with`, this is its head, and its body has others.

    Attributes:
        blocks: The statements around it.
        reads: The global names that it mentions, and what it takes from the job's other modules.
        binds: The names that it defines.
        changes: The globals that it assigns to or stores into. A function does so only when it is called.
        launches: The names that it calls as `name[grid, block](...)`.
    """

    node: ast.stmt
    blocks: tuple["Statement", ...]
    reads: set[str] = field(default_factory=set)
    binds: set[str] = field(default_factory=set)
    changes: set[str] = field(default_factory=set)
    launches: set[str] = field(default_factory=set)

    @property
    def is_definition(self) -> bool:
        return isinstance(self.node, DEFINITIONS)

    @property
    def is_main_guard(self) -> bool:
        test = ast.unparse(self.node.test) if isinstance(self.node, ast.If) else ""
        return test in ("__name__ == '__main__'", "'__main__' == __name__")


class _AsOnAMachineWithAGpu(ast.NodeTransformer):
    """Makes `cuda.is_available()` true, torch's and cupy's too, and gives each import a statement."""

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if re.fullmatch(r"(\w+\.)*cuda\.(is_available|detect)", ast.unparse(node.func)):
            return ast.copy_location(ast.Constant(True), node)
        return self.generic_visit(node)

    def visit_Import(self, node: ast.Import) -> list[ast.Import]:
        return [ast.copy_location(ast.Import([name]), node) for name in node.names]

    def visit_ImportFrom(self, node: ast.ImportFrom) -> list[ast.ImportFrom]:
        return [
            ast.copy_location(ast.ImportFrom(node.module, [each], node.level), node) for each in node.names
        ]


def parse(source: bytes, filename: str) -> ast.Module:
    tree = ast.parse(source, filename)
    compile(tree, filename, "exec", dont_inherit=True)  # Some syntax errors are found only here.
    _AsOnAMachineWithAGpu().visit(tree)
    return tree


def imported_words(node: ast.AST) -> set[str]:
    """Return each part of the dotted names that a statement imports."""
    if not isinstance(node, ast.Import | ast.ImportFrom):
        return set()
    names = [getattr(node, "module", None) or "", *(alias.name for alias in node.names)]
    return {part for name in names for part in name.split(".")}


def bodies_of(node: ast.AST) -> list[list[ast.stmt]]:
    holders = [node, *getattr(node, "handlers", ())]
    return [
        getattr(each, part)
        for each in holders
        for part in ("body", "orelse", "finalbody")
        if hasattr(each, part)
    ]


def statements_in(
    body: list[ast.stmt], job_modules: Set[str], blocks: tuple[Statement, ...] = ()
) -> Iterator[Statement]:
    """`job_modules` are the names under which the job's own modules are imported."""
    for node in body:
        statement = describe(node, job_modules, blocks)
        yield statement
        if isinstance(node, BLOCKS):
            for inner in bodies_of(node):
                yield from statements_in(inner, job_modules, (*blocks, statement))


def describe(node: ast.stmt, job_modules: Set[str], blocks: tuple[Statement, ...] = ()) -> Statement:
    found, own = Statement(node, blocks), _head(node)
    code = compile(ast.fix_missing_locations(ast.Module([own], [])), "", "exec", COMPILER_FLAGS, True)
    for each in _code_objects(code):
        for instruction in dis.get_instructions(each):
            if instruction.opname in ("LOAD_NAME", "LOAD_GLOBAL", "IMPORT_FROM"):
                found.reads.add(instruction.argval)
            elif instruction.opname in ("STORE_NAME", "DELETE_NAME") and each is code:
                found.binds.add(instruction.argval)
            elif instruction.opname == "STORE_GLOBAL":
                found.changes.add(instruction.argval)
    for part in ast.walk(own):
        if isinstance(part, ast.Attribute | ast.Subscript) and (name := root_name(part)) in found.reads:
            if name in job_modules and isinstance(part, ast.Attribute):
                (found.reads if isinstance(part.ctx, ast.Load) else found.changes).add(part.attr)
            elif not isinstance(part.ctx, ast.Load):
                found.changes.add(name)
        elif isinstance(part, ast.Call) and isinstance(part.func, ast.Subscript):
            found.launches.add(root_name(part.func))
    if not imported_words(node) and re.search(r"\brandom\.|\bseed\(", ast.unparse(own)) and not is_jit(node):
        found.reads.add(_RANDOM_STATE)
        found.changes.add(_RANDOM_STATE)
    return found


def root_name(node: ast.AST | None) -> str:
    """Return `table` for `table[0].ravel()`."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else ""


def is_jit(node: ast.AST) -> bool:
    """Whether this defines a kernel or a device function, going by the look of its decorators."""
    return isinstance(node, ast.FunctionDef) and bool(re.search(r"(?<!numba\.)(\b|_)jit\b", decorators(node)))


def decorators(node: ast.AST) -> str:
    return " ".join(map(ast.unparse, getattr(node, "decorator_list", ())))


def _head(node: ast.stmt) -> ast.stmt:
    match node:
        case ast.If(test):
            return ast.Expr(test)
        case ast.With(items):
            return ast.With(items, [ast.Pass()])
        case ast.Try(handlers=handlers):
            return ast.Expr(ast.Tuple([each.type for each in handlers if each.type], ast.Load()))
    return node


def _code_objects(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _code_objects(constant)
