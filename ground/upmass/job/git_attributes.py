"""Reads from `.gitattributes` which files are binary.

git is not run, so that a machine without it builds the same release.
"""

import os
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

_RULE = re.compile(r'(?m)^[ \t]*(?:"([^"]+)"|([^#\s]\S*))[ \t]+(.*)')
_SETS_BINARY = ("binary", "-text", "-crlf")
_SETS_TEXT = re.compile(r"!?(text|crlf)(=.*)?")


def is_marked_binary(root: Path, name: str) -> bool:
    """Whether git is told to keep the line endings of this file, in the job whose folder is `root`."""
    folders = (root, *root.parents)
    # A downloaded archive of a repository has `.gitattributes` but no `.git` to mark its top folder, so the
    # search then starts at the root of the file system.
    top = next((folder for folder in folders if os.path.lexists(folder / ".git")), folders[-1])
    parts = (root / name).relative_to(top).parts
    is_binary = False
    # As in git, the last rule that matches wins, and a deeper folder's rules come later.
    for depth in range(len(parts)):
        below = [unicodedata.normalize("NFC", part) for part in parts[depth:]]
        for pattern, attribute in _rules(top.joinpath(*parts[:depth], ".gitattributes")):
            anchored = pattern.removeprefix("/").split("/") if "/" in pattern else ["**", pattern]
            if (attribute in _SETS_BINARY or _SETS_TEXT.fullmatch(attribute)) and _matches(anchored, below):
                is_binary = attribute in _SETS_BINARY
    return is_binary


def _rules(file: Path) -> Iterator[tuple[str, str]]:
    with suppress(OSError):
        text = unicodedata.normalize("NFC", file.read_text(encoding="utf-8-sig", errors="replace"))
        for quoted, plain, attributes in _RULE.findall(text):
            yield from ((quoted or plain, attribute) for attribute in attributes.split())


def _matches(pattern: list[str], parts: list[str]) -> bool:
    if not pattern or not parts:
        return not (pattern or parts)
    if pattern[0] == "**":
        return len(pattern) == 1 or any(_matches(pattern[1:], parts[at:]) for at in range(len(parts)))
    return fnmatchcase(parts[0], pattern[0]) and _matches(pattern[1:], parts[1:])
