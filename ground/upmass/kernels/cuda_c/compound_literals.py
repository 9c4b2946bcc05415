"""Rewrites C's compound literals, such as `(float2){0, 1}`, in the form that C++ has for them.

nvcc accepts them because gcc does. NVRTC has no option that allows them, and its gcc mode does not start.
"""

from collections.abc import Iterator

from upmass.kernels.cuda_c.tokens import Token, Tokens, macro_body

# After anything else, such as a name, `(...) {` begins the body of a function or a statement.
_BEFORE_A_VALUE = {"return", *"=(,{[?:+-*/%<&|^!~"}
_IN_A_TYPE = {"::", *"<>,[]*+-"}


def rewrites(tokens: Tokens) -> Iterator[tuple[Token, str]]:
    """Yield the two brackets round the type of each compound literal, with the text to put in their place."""
    for code in (tokens.code, *map(macro_body, tokens.directives)):
        texts = [token.text for token in code]
        for end in range(len(code) - 1):
            if texts[end : end + 2] == [")", "{"] and (start := _start_of_type(texts, end)) is not None:
                yield code[start], " upmass::Literal<"
                yield code[end], " >"


def _start_of_type(texts: list[str], end: int) -> int | None:
    start = end - 1
    while start > 0 and (texts[start].replace("_", "x").isalnum() or texts[start] in _IN_A_TYPE):
        start -= 1
    if not 0 <= start < end - 1 or texts[start] != "(" or "operator" in texts[max(start - 4, 0) : start]:
        return None
    return start if start == 0 or texts[start - 1] in _BEFORE_A_VALUE else None
