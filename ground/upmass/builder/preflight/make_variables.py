"""Expands a Makefile's variables without running anything. What only a run could tell becomes OPAQUE."""

import re
from collections.abc import Callable, Iterator, Mapping

OPAQUE = "\ue000"  # a character for private use, which no Makefile has

_BUILT_IN = {"MAKE": "make", "CC": "cc", "CXX": "g++", "RM": "rm -f", "AR": "ar", "CURDIR": ".", "PWD": "."}
_SET_ON_BOARD = re.compile(
    r"OUTBOX|INBOX|PERSIST|HOME|TMPDIR|CAPTURE|UPMASS_\w+|PARAM_\w+|\w*PATH|MAKE\w+|[@<^?*+|%][DF]?"
)
# What these commands print on board. Makefiles choose their flags by them.
_SHELL = {
    "uname -m": "aarch64",
    "uname -p": "aarch64",
    "uname -s": "Linux",
    "uname": "Linux",
    "which nvcc": "nvcc",
}
_MOST_STEPS = 50_000
_LONGEST_VALUE = 100_000


class MakeError(Exception):
    """make would stop here. Its `args` are a message and a fix."""

    def __init__(self, what: str, fix: str) -> None:
        super().__init__(f"make cannot read this: {what}.", fix)


def stem(pattern: str, word: str) -> str | None:
    """Return what the pattern's % stands for in `word`, or None if the word does not match."""
    start, percent, end = pattern.partition("%")
    if not percent:
        return "" if word == pattern else None
    fits = word.startswith(start) and word.endswith(end) and len(word) >= len(start + end)
    return word[len(start) : len(word) - len(end)] if fits else None


def _patsubst(pattern: str, replacement: str, text: str) -> str:
    stems = ((word, stem(pattern.strip(), word)) for word in text.split())
    return " ".join(
        word if found is None else replacement.strip().replace("%", found, 1) for word, found in stems
    )


def _filter(patterns: str, text: str, keep: bool = True) -> str:
    return " ".join(w for w in text.split() if any(stem(p, w) is not None for p in patterns.split()) == keep)


_FUNCTIONS: dict[str, tuple[int, Callable[..., str]]] = {
    "strip": (1, lambda text: " ".join(text.split())),
    "sort": (1, lambda text: " ".join(sorted(set(text.split())))),
    "firstword": (1, lambda text: "".join(text.split()[:1])),
    "lastword": (1, lambda text: "".join(text.split()[-1:])),
    "shell": (1, lambda command: _SHELL.get(command.strip(), OPAQUE)),
    "findstring": (2, lambda part, text: part if part in text else ""),
    "filter": (2, _filter),
    "filter-out": (2, lambda patterns, text: _filter(patterns, text, keep=False)),
    "addprefix": (2, lambda prefix, text: " ".join(prefix + word for word in text.split())),
    "addsuffix": (2, lambda suffix, text: " ".join(word + suffix for word in text.split())),
    "subst": (3, lambda old, new, text: text.replace(old, new) if old else text + new),
    "patsubst": (3, _patsubst),
}


def outside_references(text: str) -> Iterator[tuple[int, str]]:
    """Yield each character that is in no bracket, with its index."""
    depth = 0
    for index, character in enumerate(text):
        depth += character in "({"
        if not depth:
            yield index, character
        depth = max(depth - (character in ")}"), 0)


def split_arguments(text: str, most: int) -> list[str]:
    commas = [index for index, character in outside_references(text) if character == ","][: most - 1]
    return [text[start + 1 : end] for start, end in zip([-1, *commas], [*commas, len(text)], strict=True)]


class Variables:
    """A Makefile's variables. `evaluate` takes the lines that `$(eval ...)` makes."""

    def __init__(
        self, environment: Mapping[str, str], overrides: Mapping[str, str], evaluate: Callable[[str], None]
    ) -> None:
        self._values = {**_BUILT_IN, **environment, **overrides}
        self._overridden = set(overrides)
        self._simple: set[str] = set()  # expanded when they were set, and not again
        self._evaluate = evaluate
        self._expanding: list[str] = []
        self._steps = 0
        self.complete = True
        """False once make has read something that could not be read here, and that may set any variable."""

    @property
    def recipe_prefix(self) -> str:
        return self._values.get(".RECIPEPREFIX", "")[:1] or "\t"

    def assign(
        self, name: str, operator: str, value: str, certain: bool = True, override: bool = False
    ) -> None:
        if (name in self._overridden and not override) or (operator == "?=" and name in self._values):
            return
        if not certain or operator == "!=" or (operator == "?=" and not self.complete):
            value = OPAQUE
        if operator.startswith(":") or (operator == "+=" and name in self._simple):
            value = self.expand(value)
            self._simple.add(name)
        elif operator != "+=":
            self._simple.discard(name)
        self._values[name] = f"{self._values.get(name, '')} {value}".strip() if operator == "+=" else value

    def expand(self, text: str, local: Mapping[str, str] | None = None) -> str:
        """`local` has the values of automatic variables, and those of `foreach`."""
        result, at = "", 0
        while (start := text.find("$", at)) >= 0:
            result += text[at:start]
            opener = text[start + 1 : start + 2]
            at = _end_of_reference(text, start) if opener in ("(", "{") else start + 2
            inside = text[start + 2 : at - 1] if opener in ("(", "{") else opener
            self._steps += 1
            if self._steps > _MOST_STEPS or len(result) > _LONGEST_VALUE:
                return OPAQUE
            result += "$" if opener == "$" else self._reference(inside, local or {})
        return result + text[at:]

    def _reference(self, inside: str, local: Mapping[str, str]) -> str:
        if call := re.match(r"(?s)([a-z-]+)\s+(.*)", inside):
            return self._call(call[1], call[2], local)
        name, _, change = self.expand(inside, local).partition(":")
        value = self._value(name, local)
        old, equals, new = change.partition("=")
        if not equals or OPAQUE in value:
            return value
        return _patsubst(old, new, value) if "%" in old else _patsubst(f"%{old}", f"%{new}", value)

    def _value(self, name: str, local: Mapping[str, str]) -> str:
        if name in local:
            return local[name]
        if name not in self._values:
            return OPAQUE if OPAQUE in name or _SET_ON_BOARD.fullmatch(name) or not self.complete else ""
        if name in self._simple:
            return self._values[name]
        if name in self._expanding:
            raise MakeError(f"the variable {name} refers to itself", "Set it with := or +=.")
        self._expanding.append(name)
        try:
            return self.expand(self._values[name], local)
        finally:
            self._expanding.pop()

    def _call(self, function: str, text: str, local: Mapping[str, str]) -> str:
        if function in ("info", "warning", "error"):
            return ""
        if function == "eval":
            self._evaluate(self.expand(text, local))
            return ""
        if function == "foreach" and len(parts := split_arguments(text, 3)) == 3:
            words = self.expand(parts[1], local).split()
            return " ".join(self.expand(parts[2], {**local, parts[0].strip(): word}) for word in words)
        if function == "if" and OPAQUE not in (test := self.expand(split_arguments(text, 2)[0], local)):
            return self.expand([*split_arguments(text, 3), "", ""][1 if test.strip() else 2], local)
        if function in _FUNCTIONS:
            count, work = _FUNCTIONS[function]
            values = [self.expand(part, local) for part in split_arguments(text, count)]
            if len(values) == count and OPAQUE not in "".join(values):
                return work(*values)
        return OPAQUE


def _end_of_reference(text: str, start: int) -> int:
    opener, closer = "()" if text[start + 1] == "(" else "{}"
    depth = 0
    for index in range(start + 1, len(text)):
        depth += (text[index] == opener) - (text[index] == closer)
        if not depth:
            return index + 1
    raise MakeError(
        f"this ${opener} is never closed",
        f"Add its {closer}. To the board's make 4.1, a # begins a comment even there: write \\#.",
    )
