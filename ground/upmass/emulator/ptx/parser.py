"""Parses the text of a PTX module."""

import re
import struct
from collections import ChainMap
from math import prod

from upmass.emulator.errors import UnsupportedFeature
from upmass.emulator.ptx.syntax import (
    BITS,
    SPACES,
    Address,
    Function,
    Immediate,
    Instruction,
    Label,
    Module,
    Name,
    Negated,
    Operand,
    PtxVariable,
    Register,
)

MAX_REGISTERS = 1_000_000
_TOKEN = re.compile(r'//.*|/\*(?s:.*?)\*/|"[^"\n]*"|\.\w+|\d+\.\d*(?:[eE][-+]?\d+)?|[%$\w][$\w.]*|\n|\S')
_TO_END_OF_LINE = (".version", ".target", ".address_size", ".file", ".loc")
_LINKAGE = (".visible", ".extern", ".weak", ".common")
_END = "the end of the file"

Scope = ChainMap[str, Operand]


def parse(text: str) -> Module:
    """Raises UnsupportedFeature, with the line, for text that is not PTX as compilers write it."""
    parser = _Parser(text)
    try:
        return parser.read_module()
    except (ValueError, RecursionError):
        line = parser.tokens[max(parser.position - 1, 0)][1]
        quoted = text.split("\n")[line].strip()[:100]
        raise UnsupportedFeature(f"PTX that the emulator cannot read, at line {line + 1}: {quoted}") from None


def _tokens(text: str) -> list[tuple[str, int]]:
    """Each token with its line. Comments and the directives that end at their line are left out."""
    tokens, line, skipping = [], 0, False
    for token in _TOKEN.findall(text):
        skipping = token != "\n" and (skipping or token in _TO_END_OF_LINE)
        if not (skipping or token.startswith(("\n", "//", "/*"))):
            tokens.append((token, line))
        line += token.count("\n")
    return [*tokens, (_END, line)]


def _constant(word: str, negative: bool) -> Immediate:
    if word[:2].lower() in ("0f", "0d"):
        bits = 32 if word[1] in "fF" else 64
        return Immediate(int(word[2:], 16) ^ negative << bits - 1, f"f{bits}")
    if "." in word:
        return Immediate(
            struct.unpack("Q", struct.pack("d", -float(word) if negative else float(word)))[0], "f64"
        )
    value = int(re.sub(r"^0(?=\d)", "0o", word.removesuffix("U")), 0)
    return Immediate(-value if negative else value)


def _resolve(operand: Operand, scope: Scope) -> Operand:
    match operand:
        case Name(text):
            return scope.get(text, operand)
        case Address(base, offset):
            return Address(_resolve(base, scope), offset)
        case Negated(predicate):
            return Negated(_resolve(predicate, scope))
        case tuple():
            return tuple(_resolve(item, scope) for item in operand)
    return operand


class _Parser:
    """Methods raise ValueError at the first token that does not fit."""

    def __init__(self, text: str) -> None:
        self.tokens = _tokens(text)
        self.position = 0
        self.module = Module()
        self.scopes = 0
        self.registers = 0
        # A label may be used before it is defined, so names are looked up once the module has been read.
        self.unresolved: list[tuple[Instruction, Scope]] = []

    @property
    def next(self) -> str:
        return self.tokens[self.position][0]

    def take(self, expected: str = "") -> str:
        token = self.next
        if token == _END or token != (expected or token):
            self.position += 1
            raise ValueError
        self.position += 1
        return token

    def accept(self, *tokens: str) -> bool:
        return self.next in tokens and bool(self.take())

    def skip_past(self, token: str) -> None:
        while self.take() != token:
            pass

    def read_module(self) -> Module:
        scope: Scope = ChainMap()
        while self.next != _END:
            if self.next in (".entry", ".func"):
                self.read_function(scope)
            elif self.accept(".section"):
                self.skip_past("}")
            elif self.accept(".pragma"):
                self.skip_past(";")
            elif not self.accept(*_LINKAGE):
                self.read_declaration(scope, 0)
        for instruction, inner in self.unresolved:
            instruction.operands = tuple(_resolve(operand, inner) for operand in instruction.operands)
            instruction.guard = instruction.guard and _resolve(instruction.guard, inner)
        for variable in self.module.variables:
            variable.initial = [_resolve(item, scope) for item in variable.initial]
        return self.module

    def read_function(self, outer: Scope) -> None:
        scope = outer.new_child()
        is_kernel = self.take() == ".entry"
        results = self.read_parameters(scope)
        function = Function(self.take(), is_kernel, self.read_parameters(scope), results)
        while self.next not in ("{", ";"):
            if self.take() == ".maxntid":
                function.max_threads = int(self.take())
                while self.accept(","):
                    function.max_threads *= int(self.take())
        if not self.accept(";"):
            self.read_block(function, scope)
            self.module.functions[function.name] = function

    def read_parameters(self, scope: Scope) -> list[PtxVariable]:
        found = []
        if self.accept("("):
            while not self.accept(")"):
                self.take(".param")
                found.append(self.read_variable("param", self.read_type(), scope, 0))
                self.accept(",")
        return found

    def read_type(self) -> tuple[str, int, int]:
        """Return the type of an element, the elements in a vector, and the alignment or 0."""
        kind, count, alignment, pointer = "", 1, 0, False
        while self.next.startswith("."):
            word = self.take()[1:]
            if word == "align":
                stated = int(self.take())
                alignment = alignment if pointer else stated
            elif word == "attribute":  # .attribute(.managed)
                self.skip_past(")")
            elif word in BITS:
                kind = word
            elif word in ("v2", "v4"):
                count = int(word[1])
            elif not (pointer := pointer or word == "ptr"):
                raise ValueError
        if not kind:
            raise ValueError
        return kind, count, alignment

    def read_variable(
        self, space: str, described: tuple[str, int, int], scope: Scope, number: int
    ) -> PtxVariable:
        kind, count, alignment = described
        name, lengths, item = self.take(), [], BITS[kind] // 8 * count
        while self.accept("["):
            lengths.append(0 if self.next == "]" else int(self.take()))
            self.take("]")
        if not item:
            raise ValueError
        variable = scope[name] = PtxVariable(
            name, space, kind, item * prod(lengths), alignment or item, number
        )
        if self.accept("="):
            depth = 0
            while depth or self.next not in (",", ";"):
                if self.next in ("{", "}", ","):
                    depth += {"{": 1, "}": -1, ",": 0}[self.take()]
                else:
                    variable.initial.append(self.read_operand())
            variable.size = max(variable.size, len(variable.initial) * BITS[kind] // 8)
        return variable

    def read_declaration(self, scope: Scope, number: int) -> None:
        space = self.take()[1:]
        if space not in (*SPACES, "reg"):
            raise ValueError
        described = self.read_type()
        while True:
            if space != "reg":
                self.module.variables.append(self.read_variable(space, described, scope, number))
            else:
                names = [self.take()]
                if self.accept("<"):
                    count = int(self.take())
                    self.registers += count
                    if self.registers > MAX_REGISTERS:
                        raise ValueError
                    names = [f"{names[0]}{index}" for index in range(count)]
                    self.take(">")
                scope.maps[0].update((name, Register(name, described[0])) for name in names)
            if not self.accept(","):
                self.take(";")
                return

    def read_block(self, function: Function, outer: Scope) -> None:
        self.take("{")
        self.scopes += 1
        scope, number = outer.new_child(), self.scopes
        while not self.accept("}"):
            if self.next == "{":
                self.read_block(function, scope)
            elif self.accept(".pragma", ".callprototype", ".branchtargets", ".calltargets"):
                self.skip_past(";")
            elif self.next.startswith("."):
                self.read_declaration(scope, number)
            elif self.next != _END and self.tokens[self.position + 1][0] == ":":
                scope[self.take()] = Label(len(function.instructions))
                self.take()
            elif not self.accept(";"):
                self.read_instruction(function, scope)

    def read_instruction(self, function: Function, scope: Scope) -> None:
        line = self.tokens[self.position][1]
        guard = self.read_operand() if self.accept("@") else None
        opcode = self.take()
        operands = self.read_operands(";")

        def add(opcode: str, operands: tuple[Operand, ...], guard: Operand | None) -> None:
            instruction = Instruction(opcode, operands, line, len(self.module.instructions), guard)
            function.instructions.append(instruction)
            self.module.instructions.append(instruction)
            self.unresolved.append((instruction, scope))

        if guard and opcode.partition(".")[0] != "bra":
            add("bra", (Label(len(function.instructions) + 2),), Negated(guard))
            guard = None
        add(opcode, operands, guard)

    def read_operands(self, closing: str) -> tuple[Operand, ...]:
        operands: list[Operand] = []
        while not self.accept(closing):
            if operands:
                self.take(",")
            operand = self.read_operand()
            operands.append((operand, self.read_operand()) if self.accept("|") else operand)
        return tuple(operands)

    def read_operand(self) -> Operand:
        token = self.take()
        if token in ("{", "("):
            return self.read_operands("}" if token == "{" else ")")
        if token == "[":
            inside = self.read_operands("]")
            first = inside[0] if len(inside) == 1 else inside
            return first if isinstance(first, Address) else Address(first, 0)
        if token == "!":
            return Negated(self.read_operand())
        if token == "-" or token[0].isdigit():
            return _constant(self.take() if token == "-" else token, token == "-")
        if token == "generic" and self.accept("("):
            token = self.take()
            self.take(")")
        if self.next in ("+", "-"):
            self.accept("+")
            negative = self.accept("-")
            return Address(Name(token), _constant(self.take(), negative).bits)
        return Name(token)
