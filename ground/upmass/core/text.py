"""Makes text from orbit, from the service or from a user's file safe to show in a terminal or a page."""

import re

# Matches colour and cursor codes, window titles and links, and character-set switches. The length of a title
# or link is limited, so that an unterminated one cannot hide the rest of a log.
ESCAPE_SEQUENCE = r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]{0,300}(?:\x07|\x1b\\)|[()][0-~])"
_ESCAPES = re.compile(ESCAPE_SEQUENCE)
# Matches control characters other than tab and newline, Unicode marks that reorder text or break lines, the
# byte-order mark, and surrogates.
_HIDDEN = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ufeff\ud800-\udfff]")


def printable(text: str) -> str:
    """`text` without escape sequences and control characters. Tabs and line breaks stay."""
    return _HIDDEN.sub("", _ESCAPES.sub("", text).replace("\r\n", "\n").replace("\r", "\n"))


def one_line(text: str) -> str:
    """`printable` text, with a single blank for each stretch of white space."""
    return " ".join(printable(text).split())


def escaped(text: str) -> str:
    """`text` with each control character written out, as `\\x1b`. Tabs and line breaks stay."""
    return _HIDDEN.sub(lambda found: ascii(found[0])[1:-1], text)


def clipped(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"
