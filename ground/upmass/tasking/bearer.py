"""Sends the token in the Authorization header, and removes it from any text that comes back."""

import re

from requests import PreparedRequest
from requests.auth import AuthBase

from upmass.core.errors import InputError
from upmass.core.text import clipped, escaped

HIDDEN = "[token]"
# A shorter token can only be a test value. It is not treated as secret, because it may occur by chance in an
# ordinary word or id.
SHORTEST_SECRET = 8


def _any_spelling(character: str) -> str:
    """A pattern for the character as it is, or escaped for JSON, a URL or HTML."""
    if character.isalnum():
        return character
    code = f"(?i:{ord(character):02x})"
    return rf"(?:%(?:25)?{code}|\\u00{code}|&#?\w{{2,6}};|\\?{re.escape(character)})"


class BearerToken(AuthBase):
    """The token as a requests `auth` object, which stops requests from using ~/.netrc instead."""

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
        self._is_secret = len(token) >= SHORTEST_SECRET
        spellings = "".join(map(_any_spelling, token))
        self._spellings = re.compile(spellings if self._is_secret else rf"\b{spellings}\b")

    def __call__(self, request: PreparedRequest) -> PreparedRequest:
        request.headers["Authorization"] = f"Bearer {self._token}"
        return request

    def keep_out_of(self, text: str) -> None:
        """Raise an error if `text`, which is about to be sent to the satellite, contains the token."""
        if self.scrub_data(text) != text:
            raise InputError("This would send the Tasking token to the satellite.", "Take it out.")

    def scrub_data(self, text: str) -> str:
        """Remove any echo of the token from a reply that is about to be parsed."""
        return self._spellings.sub(HIDDEN, text) if self._is_secret else text

    def excerpt(self, text: str, limit: int = 300) -> str:
        """Shorten the service's text to one line, with no token and no control characters."""
        # Remove the token before shortening the text, or half of it could be left. The second pattern catches
        # a token that the server has itself shortened.
        text = self._spellings.sub(HIDDEN, text)
        text = re.sub(r"\bBearer [\w/+=%\\.~-]{6,}", f"Bearer {HIDDEN}", text)
        return clipped(escaped(" ".join(text.split())), limit)
