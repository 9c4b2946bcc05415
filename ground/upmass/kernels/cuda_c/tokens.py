"""Splits C++ into tokens, without preprocessing it, and pairs its brackets."""

import re
from dataclasses import dataclass, field

_TOKEN = re.compile(
    r"""
    (?P<comment> //(?:\\\n|[^\n])* | /\*.*?\*/ )
    | (?P<directive> \#(?:\\[ \t]*\n | "(?:\\.|[^"\\\n])*" | //[^\n]* | /\*.*?\*/ | [^\n])* )
    | (?:u8|[uUL])?R"(?P<fence>[^(\s]*)\(.*?\)(?P=fence)"
    | "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*'
    | \.?\d(?:'?[\w.])* | [\w$]+ | :: | -> | \S
    """,
    re.X | re.S,
)
_CLOSES = {")": "(", "]": "[", "}": "{"}


class UnpairedBracket(Exception):
    def __init__(self, token: "Token") -> None:
        self.token = token


@dataclass
class Token:
    """A word, a literal, a sign or a whole directive.

    Attributes:
        start: Its offset in the file's text.
        closed_at: For an opening bracket, the index of its partner among the code's tokens.
    """

    text: str
    start: int
    line: int
    column: int
    closed_at: int = 0

    @property
    def is_name(self) -> bool:
        return self.text.isidentifier()


@dataclass
class Tokens:
    code: list[Token] = field(default_factory=list)
    directives: list[Token] = field(default_factory=list)


def macro_body(directive: Token) -> list[Token]:
    """Return the tokens that a #define stands for. Any other directive has none."""
    head = re.match(r"#\s*define\s+\w+(\([^)]*\))?", directive.text)
    # A # in the body would be read as the start of another directive.
    text = directive.text.replace("#", " ").replace("\\\n", "  ")
    return [
        Token(match[0], directive.start + match.start(), directive.line, directive.column)
        for match in (_TOKEN.finditer(text, head.end()) if head else ())
        if not match["comment"]
    ]


def tokenize(text: str) -> Tokens:
    """Return a file's tokens, without its comments and what is under `#if 0`.

    Raises:
        UnpairedBracket: A bracket has no partner.
    """
    found = Tokens()
    opened: list[Token] = []
    # For each #if around this point: whether it is `#if 0`, and the brackets that were open before it.
    conditions: list[tuple[bool, list[Token]]] = []
    # Each branch of an #if may open a bracket of its own, all of which one later bracket closes.
    alternatives: dict[tuple[int, str], list[Token]] = {}
    line, position = 1, 0
    for match in _TOKEN.finditer(text):
        line, position = line + text.count("\n", position, match.start()), match.start()
        token = Token(match[0], position, line, position - text.rfind("\n", 0, position) - 1)
        if match["directive"]:
            found.directives.append(token)
            if re.match(r"#\s*if", token.text):
                conditions.append((bool(re.match(r"#\s*if\s+0\s*($|/)", token.text)), opened[:]))
            elif conditions and re.match(r"#\s*el", token.text):
                before = conditions.pop()[1]
                for depth in range(len(before), len(opened)):
                    alternatives.setdefault((depth, opened[depth].text), []).append(opened[depth])
                opened = before[:]
                conditions.append((False, before))
            elif conditions and re.match(r"#\s*endif", token.text):
                conditions.pop()
        elif not match["comment"] and not any(is_off for is_off, _ in conditions):
            if token.text in _CLOSES.values():
                opened.append(token)
            elif token.text in _CLOSES:
                if not opened or opened[-1].text != _CLOSES[token.text]:
                    raise UnpairedBracket(opened[-1] if opened and token.text == "}" else token)
                for bracket in (opened.pop(), *alternatives.pop((len(opened), _CLOSES[token.text]), ())):
                    bracket.closed_at = len(found.code)
            found.code.append(token)
    if opened:
        raise UnpairedBracket(opened[-1])
    return found
