"""What differs between checkouts of one commit: the line endings of text, and the Unicode form of names."""

import os
import re
import unicodedata
from pathlib import Path, PurePosixPath

# Samples and pixels can look like text by chance.
_BINARY_SUFFIXES = {".bin", ".raw", ".iq", ".npy", ".pbm", ".pgm", ".ppm", ".pnm", ".pdf", ".wav"}
# Only these count as text in an encoding other than UTF-8, such as Windows-1252.
_TEXT_SUFFIXES = {".txt", ".csv", ".tsv", ".md", ".ini", ".cfg", ".conf", ".xml", ".html", ".tle", ".cmake"}
_TEXT_SUFFIXES |= {".cu", ".cuh", ".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".inl", ".inc"}
_CONTROL_CHARACTER = re.compile(rb"[\x00-\x07\x0e-\x19\x1c-\x1f\x7f]")


def git_may_convert(name: str, data: bytes) -> bool:
    """Whether this is text whose lines all end in LF, or all in CRLF. Git turns the one into the other.

    It leaves alone a file with mixed endings or a lone CR, where those bytes are part of the content.
    """
    suffix, lines = PurePosixPath(name).suffix.lower(), data.count(b"\n")
    if not lines or suffix in _BINARY_SUFFIXES or _CONTROL_CHARACTER.search(data):
        return False
    if b"\r" in data and not data.count(b"\r") == data.count(b"\r\n") == lines:
        return False
    try:
        data.decode()
    except UnicodeDecodeError:
        return suffix in _TEXT_SUFFIXES
    return True


def with_lf(data: bytes) -> bytes:
    return data.replace(b"\r\n", b"\n")


def with_crlf(data: bytes) -> bytes:
    return with_lf(data).replace(b"\n", b"\r\n")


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
