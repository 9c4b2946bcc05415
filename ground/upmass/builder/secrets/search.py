"""Searches a file, a table of settings or a release for secrets, and takes them out of a message."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from upmass.builder.release import Release
from upmass.builder.secrets.contents import contents
from upmass.builder.secrets.own import OwnSecrets
from upmass.builder.secrets.patterns import find_secrets, is_secret_name
from upmass.job import JOB_FILE, KeyPath

_HIDDEN = b"[secret]"
# A message may quote only the start of a secret, so a prefix of this length is masked too.
_PREFIX_LENGTH = 12


class Secret(NamedTuple):
    """A secret that was found. It holds none of the secret's text."""

    kind: str
    is_own: bool
    """Whether it is the user's own token or AWS secret, which `allow_secrets` cannot permit."""
    line: int | None = None

    def __str__(self) -> str:
        return self.kind if self.is_own else f"what looks like {self.kind}"


def secret_in_file(name: str, data: bytes, own: OwnSecrets, is_allowed: bool) -> Secret | None:
    """Return the user's own secret if the file or its name holds one, else the first pattern that matches."""
    if found := own.find(os.fsencode(name)):
        return Secret(found[0], True)
    first = None
    for inner_name, inner in contents(name, data):
        # Give a line number only for the file's own text, not for something unpacked from it.
        text = data if inner is data else b"\0"
        if found := own.find(inner):
            return Secret(found[0], True, _line(text, found[1]))
        if first or is_allowed:
            continue
        if match := next(find_secrets(inner_name, inner), None):
            first = Secret(match.kind, False, _line(text, match.start))
        elif inner.strip() and is_secret_name(inner_name):
            first = Secret("credentials, by a file's name", False)
    return first


def _line(data: bytes, offset: int) -> int | None:
    return None if b"\0" in data else data.count(b"\n", 0, offset) + 1


def secrets_in_values(values: object, own: OwnSecrets, is_allowed: bool) -> Iterator[tuple[KeyPath, Secret]]:
    """The secrets in nested tables and lists of text, each with its key."""
    for key, text in _texts(values, ()):
        if secret := secret_in_file("", text.encode(errors="replace"), own, is_allowed):
            yield key, secret._replace(line=None)


def _texts(value: object, key: KeyPath) -> Iterator[tuple[KeyPath, str]]:
    """Yield each value as `name="value"`, and a command as one line, since the patterns need that context."""
    if isinstance(value, Mapping):
        for name, inner in value.items():
            yield from _texts(inner, (*key, name))
    elif isinstance(value, list | tuple) and not all(isinstance(each, str) for each in value):
        for index, inner in enumerate(value):
            yield from _texts(inner, (*key, index))
    else:
        text = " ".join(value) if isinstance(value, list | tuple) else value
        yield key, f'{key[-1] if key else ""}="{text}"\n{text}'


def release_secrets(release: Release, own: OwnSecrets, allowed: Collection[str]) -> dict[str, Secret]:
    """The secrets in a release, by the hash of the file that holds each. Its plan is in its manifest."""
    found = {}
    for path, file in release.files.items():
        folder, _, name = path.partition("/")
        if folder == "job" and (secret := secret_in_file(name, file.data, own, name in allowed)):
            found[release.hashes[path]] = secret
    plan = release.plan.model_dump(exclude_unset=True)
    in_plan = [secret for _, secret in secrets_in_values(plan, own, JOB_FILE in allowed)]
    if secret := secret_in_file("", release.manifest, own, is_allowed=True) or next(iter(in_plan), None):
        found[release.id] = secret
    return found


def masked(text: str, own: OwnSecrets) -> str:
    """The text with each secret replaced, for a message that quotes the user's files."""
    data = text.encode(errors="backslashreplace")
    for spelling in own.spellings:
        data = data.replace(spelling, _HIDDEN)
    for spelling in own.spellings:
        data = re.sub(re.escape(spelling[:_PREFIX_LENGTH]) + rb"\S*", _HIDDEN, data)
    for secret in [data[start:end] for _, start, end in find_secrets("", data)]:
        data = data.replace(secret, _HIDDEN)
    return data.decode(errors="replace")
