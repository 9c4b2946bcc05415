"""The token goes into one header and nowhere else."""

import re

from requests import PreparedRequest
from requests.auth import AuthBase

from upmass.core.errors import InputError

HIDDEN = "[token]"
# A shorter "token" is a test value, and may well be part of an ordinary word or id.
SHORTEST_SECRET = 8


def _any_spelling(character: str) -> str:
    """A pattern for the character as it is, or escaped for JSON, a URL or HTML."""
    if character.isalnum():
        return character
    code = f"(?i:{ord(character):02x})"
    return rf"(?:%(?:25)?{code}|\\u00{code}|&#?\w{{2,6}};|\\?{re.escape(character)})"


class BearerToken(AuthBase):
    """Given as `auth`, which also keeps requests from putting a ~/.netrc entry in its place."""

    def __init__(self, token: str) -> None:
        token = token.strip()
        if not token:
            raise InputError("There is no Tasking API token.", "Give it as an argument, or set UPMASS_TOKEN.")
        if not re.fullmatch(r"[!-~]+", token):
            raise InputError(
                "The token holds a blank, a control character or a character that is not ASCII.",
                "Copy it again as Spire issued it, without curly quotes.",
            )
        self._token = token
        spellings = "".join(map(_any_spelling, token))
        self._spellings = re.compile(spellings if self._is_secret else rf"\b{spellings}\b")

    @property
    def _is_secret(self) -> bool:
        return len(self._token) >= SHORTEST_SECRET

    def __call__(self, request: PreparedRequest) -> PreparedRequest:
        request.headers["Authorization"] = f"Bearer {self._token}"
        return request

    def scrub_data(self, text: str) -> str:
        """A reply that is about to be parsed, without any echo of the token."""
        return self._spellings.sub(HIDDEN, text) if self._is_secret else text

    def excerpt(self, text: str, limit: int = 300) -> str:
        """Foreign text made fit for a message: one short line, with no token and no control characters."""
        # Scrub before cutting, or the cut could leave half a token. A server may have cut it too.
        text = self._spellings.sub(HIDDEN, text)
        text = re.sub(r"\bBearer [\w/+=%\\.~-]{6,}", f"Bearer {HIDDEN}", text)
        text = " ".join(text.split())
        shown = "".join(character if character.isprintable() else "?" for character in text[:limit])
        return shown + ("..." if len(text) > limit else "")
