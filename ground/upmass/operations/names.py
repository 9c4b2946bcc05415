"""The names that users give to jobs, places and campaigns, in the short form that a window carries."""

import functools
import hashlib
import unicodedata
from urllib.parse import quote

MAX_NAME_BYTES = 100


@functools.lru_cache(4096)
def short_name(name: str) -> str:
    """The name itself, if it fits once percent-encoded. Otherwise its beginning, and a hash of the whole."""
    name = unicodedata.normalize("NFC", name.encode(errors="replace").decode())
    if len(quote(name, safe="")) <= MAX_NAME_BYTES:
        return name
    mark = f"~{hashlib.sha256(name.encode()).hexdigest()[:8]}"
    beginning = name[:MAX_NAME_BYTES]
    while len(quote(beginning + mark, safe="")) > MAX_NAME_BYTES:
        beginning = beginning[:-1]
    return beginning + mark


def is_same_name(one: str | None, other: str | None) -> bool:
    """Compare the short forms, since a run that was rebuilt from its window has only those."""
    return short_name(one or "") == short_name(other or "")
