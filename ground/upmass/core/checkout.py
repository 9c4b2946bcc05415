"""Hides the differences between git checkouts: line endings, and the Unicode form of file names."""

import os
import re
import unicodedata
from pathlib import Path, PurePosixPath

# These files are always treated as binary, because radio samples and pixels can look like text by chance.
_BINARY_SUFFIXES = {".bin", ".raw", ".iq", ".npy", ".pbm", ".pgm", ".ppm", ".pnm", ".pdf", ".wav"}
_PLAIN_NETPBM = re.compile(rb"P[123]\s")
_TEXT_SUFFIXES = {".txt", ".csv", ".tsv", ".md", ".ini", ".cfg", ".conf", ".xml", ".html", ".tle", ".cmake"}
_TEXT_SUFFIXES |= {".json", ".toml", ".yaml", ".yml"}
_TEXT_SUFFIXES |= {".cu", ".cuh", ".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".inl", ".inc"}
# Control characters mark a file as binary. As in git, a CR with no LF after it counts as one.
_CONTROL_CHARACTER = re.compile(rb"[\x00-\x07\x0e-\x19\x1c-\x1f\x7f]|\r(?!\n)")
_LEAST_SHARE_OF_UTF_8 = 0.9


def git_may_convert(name: str, data: bytes) -> bool:
    """Whether this is text, whose line endings git may change as it commits or checks out the file.

    Unless its suffix marks it as text, it must have one kind of line ending and be nearly all valid UTF-8.
    That tolerates a few accented letters in Windows-1252.
    """
    suffix, lines = PurePosixPath(name).suffix.lower(), data.count(b"\n")
    is_named_binary = suffix in _BINARY_SUFFIXES and not _PLAIN_NETPBM.match(data)
    if not lines or is_named_binary or _CONTROL_CHARACTER.search(data):
        return False
    if suffix in _TEXT_SUFFIXES:
        return True
    in_utf_8 = len(data.decode(errors="ignore").encode())
    return data.count(b"\r") in (0, lines) and in_utf_8 >= _LEAST_SHARE_OF_UTF_8 * len(data)


def with_lf(data: bytes) -> bytes:
    return data.replace(b"\r\n", b"\n")


def with_crlf(data: bytes) -> bytes:
    """Convert text as git does on Windows. git leaves a file alone if it has CRLF already."""
    return data if b"\r" in data else data.replace(b"\n", b"\r\n")


def entries(folder: Path) -> list[tuple[str, Path]]:
    """A folder's entries, by their names in one Unicode form, in the same order on every machine."""
    return sorted((unicodedata.normalize("NFC", name), folder / name) for name in os.listdir(folder))


def find_file(folder: Path, name: str) -> Path | None:
    """The file with this name, in whichever Unicode form the disk keeps it, and in exactly this case."""
    for part in unicodedata.normalize("NFC", name).split("/"):
        try:
            folder = dict(entries(folder))[part]
        except (OSError, KeyError):
            return None
    return folder if folder.is_file() else None


def locate(folder: Path, name: str) -> Path:
    """`folder / name`, unless the disk has the file only in another Unicode form."""
    path = folder / name
    return path if os.path.exists(path) else find_file(folder, name) or path
