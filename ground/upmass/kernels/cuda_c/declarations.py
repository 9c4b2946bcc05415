"""Splits C++ into declarations, and finds those that a kernel depends on.

This goes by brackets and names alone. It decides only what may be left out: NVRTC judges all that remains.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise, takewhile

from upmass.kernels.cuda_c.tokens import Token, macro_body

_DEVICE_WORDS = {"__device__", "__global__", "__constant__", "__shared__", "__managed__", "constexpr"}
_ATTRIBUTES = {"__launch_bounds__", "__align__", "__attribute__", "__declspec", "alignas", "decltype"}
_CLASS_WORDS = {"struct", "class", "union", "enum"}


class Macros:
    """The words in the body of each macro of the job. A macro with several definitions has those of all."""

    def __init__(self, directives: Iterable[Token]) -> None:
        self.bodies: dict[str, set[str]] = {}
        for directive in directives:
            if found := re.match(r"#\s*define\s+(\w+)", directive.text):
                body = (token.text for token in macro_body(directive) if token.is_name or token.text in "{;")
                self.bodies.setdefault(found[1], set()).update(body)

    def expand(self, words: Iterable[str]) -> set[str]:
        found, new = set[str](), set(words)
        while new:
            found |= new
            new = {word for name in new for word in self.bodies.get(name, ())} - found
        return found


@dataclass(eq=False)
class Declaration:
    """Something declared in a file or a namespace, or a function of a class.

    Attributes:
        names: What it declares. An operator has none.
        scope: The namespaces around it, as `image::`.
        head: The words before its body or its value, with macros expanded.
        words: All its words, with macros expanded. A class has those of its functions too.
        is_function: Whether it defines a function. A prototype does not.
    """

    file: str
    tokens: list[Token]
    names: set[str]
    scope: str
    head: set[str]
    words: set[str]
    is_function: bool = False
    is_member: bool = False

    @property
    def line(self) -> int:
        return self.tokens[0].line

    @property
    def is_device_code(self) -> bool:
        return bool(self.head & _DEVICE_WORDS)

    @property
    def may_be_on_device(self) -> bool:
        """Types and constants need no mark for a kernel to use them."""
        return self.is_device_code or not self.is_function

    @property
    def is_kernel(self) -> bool:
        return "__global__" in self.head

    @property
    def is_template(self) -> bool:
        return "template" in self.head

    @property
    def is_specialisation(self) -> bool:
        """Whether it specialises a class or a variable, as in `template <> struct Limit<float> {...}`."""
        before_body = takewhile(lambda text: text not in "{:", (token.text for token in self.tokens))
        has_arguments = any(name in self.names and after == "<" for name, after in pairwise(before_body))
        return self.is_template and "(" not in self.head and has_arguments

    def holds(self, file: str, line: int) -> bool:
        return file == self.file and self.line <= line <= self.tokens[-1].line

    def spans(self, line: int, column: int) -> bool:
        first, last = self.tokens[0], self.tokens[-1]
        return (first.line, first.column) <= (line, column) <= (last.line, last.column)


def used_by(names: Iterable[str], declarations: list[Declaration]) -> set[str]:
    """Return these names and all that their declarations mention, directly or not. It may return too many."""
    found, new = set[str](), set(names)
    while new:
        found |= new
        new = {word for each in declarations if each.names & new or not each.names for word in each.words}
        new -= found
    return found


class Splitter:
    """Finds the declarations of one file."""

    def __init__(self, file: str, code: list[Token], macros: Macros) -> None:
        self._file, self._code, self._macros = file, code, macros

    def split(self) -> list[Declaration]:
        return list(self._within(0, len(self._code), "", in_class=False))

    def _within(self, start: int, end: int, scope: str, in_class: bool) -> Iterator[Declaration]:
        index = start
        while index < end:
            token = self._code[index]
            last = max(index, token.closed_at)
            ends, is_function = token.text == ";" or self._is_macro_statement(start, index), False
            if (
                in_class
                and token.text == ":"
                and self._code[start].text in ("public", "private", "protected")
            ):
                start = index + 1
            elif token.text == "{":
                head = self._outline(start, index)
                texts = [each.text for each in head]
                if "namespace" in texts or texts[-2:] in (["extern", '"C"'], ["extern", '"C++"']):
                    name = "".join(texts[texts.index("namespace") + 1 :]) if "namespace" in texts else ""
                    yield from self._within(index + 1, last, f"{scope}{name}::" if name else scope, in_class)
                    start = last + 1
                elif _is_function(texts):
                    # In `Point() : x{0} {}` the first braces are not the body.
                    ends = is_function = ":" not in texts or not self._code[index - 1].is_name
                elif _CLASS_WORDS & set(texts):
                    yield from self._within(index + 1, last, scope, in_class=True)
            if ends:
                if last > start and (is_function or not in_class or self._is_prototype(start, last)):
                    yield self._declaration(start, last + 1, scope, is_function, in_class)
                start = last + 1
            index = last + 1

    def _is_prototype(self, start: int, end: int) -> bool:
        """Whether this member only declares a function, so that the class has the same layout without it."""
        texts = [each.text for each in self._outline(start, end)]
        if texts.count("(") != 1 or not _is_function(texts) or {"virtual", "[", "{"} & set(texts):
            return False
        name = texts[texts.index("(") - 1]
        return name.isidentifier() and not name.isupper() and name not in self._macros.bodies

    def _is_macro_statement(self, start: int, index: int) -> bool:
        """Whether this is the bracket in `DEFINE_FILTER(float)`, which needs no semicolon after it."""
        body = self._macros.bodies.get(self._code[start].text, set())
        return index == start + 1 and self._code[index].text == "(" and bool(body & {"{", ";"})

    def _outline(self, start: int, end: int) -> list[Token]:
        """The tokens outside all brackets, with each opening bracket. Attributes and <...> are dropped."""
        outline: list[Token] = []
        angles, index = 0, start
        while index < end:
            token, before = self._code[index], outline[-1].text if outline else ""
            is_operator = any(each.text == "operator" for each in outline[-3:]) and before != "("
            if token.text == "<" and not is_operator:
                angles += 1
            elif angles:
                angles -= token.text == ">"
            elif token.text == "(" and _ATTRIBUTES & self._macros.expand([before]):
                outline.pop()
            elif not (is_operator and token.text == "="):
                outline.append(token)
                if token.text == "=" and not self._declares_more(index, end):
                    break
            index = max(index, token.closed_at) + 1
        return outline

    def _declares_more(self, index: int, end: int) -> bool:
        """Whether a comma follows a value, as in `int rows = 2, columns = 3`."""
        while index < end and self._code[index].text != ",":
            index = max(index, self._code[index].closed_at) + 1
        return index < end

    def _declaration(self, start: int, end: int, scope: str, is_function: bool, member: bool) -> Declaration:
        tokens = self._code[start:end]
        texts = [token.text for token in self._outline(start, end)]
        head = self._macros.expand([tokens[0].text, *texts])
        words = self._macros.expand(token.text for token in tokens if token.is_name)
        if "operator" in texts:
            names = set()
        elif is_function:
            names = {next(name for name, after in pairwise(["", *texts]) if after == "(")}
        else:
            names = {
                name for name, after in pairwise([*texts, ";"]) if after in "([{=,;:" and name.isidentifier()
            }
            if "enum" in texts or self._is_macro_statement(start, start + 1):
                names |= words
        return Declaration(self._file, tokens, names, scope, head, words, is_function, member)


def _is_function(head: list[str]) -> bool:
    return "(" in head and "=" not in head
