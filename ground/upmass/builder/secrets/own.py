"""Collects this user's real secrets, in each encoding in which a file may hold them."""

import base64
import configparser
import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import quote

from upmass.core.settings import Settings, bare_token, read_config

TOKEN, AWS_SECRET = "the Tasking token", "your AWS secret"
# A shorter value is taken for a placeholder, since searching for it could match ordinary words.
_SHORTEST = 8
_AWS_KEYS = ("aws_secret_access_key", "aws_session_token")
_AWS_FILES = {"AWS_SHARED_CREDENTIALS_FILE": "~/.aws/credentials", "AWS_CONFIG_FILE": "~/.aws/config"}


class OwnSecrets:
    """The user's secrets from every source.

    Overridden ones are included, so that a real token is found even while a twin's token is in use.

    Attributes:
        spellings: Maps each encoded form of a secret to what messages call that secret.
    """

    def __init__(self, settings: Settings) -> None:
        found = [(TOKEN, bare_token(text)) for text in _tokens(settings)]
        found += [(AWS_SECRET, text.strip()) for text in _aws_secrets(settings)]
        self.spellings = {
            spelling: name for name, text in found if len(text) >= _SHORTEST for spelling in _spellings(text)
        }

    def find(self, data: bytes) -> tuple[str, int] | None:
        """Which secret the data holds, and at what offset."""
        offsets = ((name, data.find(spelling)) for spelling, name in self.spellings.items())
        return next((found for found in offsets if found[1] >= 0), None)


def _tokens(settings: Settings) -> Iterator[str]:
    if settings.token:
        yield settings.token.get_secret_value()
    yield os.environ.get("UPMASS_TOKEN", "")
    yield str(read_config().get("token", ""))


def _aws_secrets(settings: Settings) -> Iterator[str]:
    """Yield the AWS secrets in the environment and files. boto3 is not used, as it may call the network."""
    profiles = configparser.RawConfigParser(strict=False)
    for variable, default in _AWS_FILES.items():
        with suppress(configparser.Error, ValueError):
            profiles.read(os.path.expanduser(os.environ.get(variable, default)))
    for key in _AWS_KEYS:
        yield os.environ.get(key.upper(), "")
        yield from (source.get(key, "") for source in (settings.s3_options, *profiles.values()))


def _spellings(text: str) -> Iterator[bytes]:
    plain = os.fsencode(text)
    in_json, in_url = json.dumps(text)[1:-1], quote(plain, safe="")
    yield plain
    yield from map(str.encode, (in_json, in_json.replace("/", "\\/"), in_url, quote(plain), plain.hex()))
    yield re.sub("%..", lambda code: code[0].lower(), in_url).encode()
    # Base64 works on three bytes at a time, so the secret's place in a longer text gives it three forms.
    for skipped in range(3):
        whole = plain[skipped : skipped + (len(plain) - skipped) // 3 * 3]
        if len(whole) >= _SHORTEST:
            yield base64.b64encode(whole)
