"""Unpacks what a file holds: archives' members, wide or escaped text, and kernels' constants.

This is for secrets that were left in by accident. It does not look for one that was hidden on purpose.
"""

import bz2
import gzip
import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

# A small archive can unpack to any size, so the search stops here.
MAX_UNPACKED_BYTES = 200_000_000
_MAX_DEPTH = 4
_STREAMS: dict[bytes, Callable[[io.BytesIO], Any]] = {
    b"\x1f\x8b\x08": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\0": lzma.open,
}
# zipfile raises RuntimeError for an encrypted member, and for a method that it lacks.
_UNREADABLE = (OSError, EOFError, ValueError, RuntimeError, zlib.error, lzma.LZMAError)
_DAMAGED = (*_UNREADABLE, zipfile.BadZipFile, tarfile.TarError)
# PTX writes a string or a constant array as a list of its bytes' numbers.
_INITIALISER = re.compile(rb"= *\{([\d,\s]+)\}")


def contents(name: str, data: bytes) -> Iterator[tuple[str, bytes]]:
    """The file itself, then each thing inside it, with the name that it has there."""
    return _Unpacker().walk(name, data, _MAX_DEPTH)


class _Unpacker:
    def __init__(self) -> None:
        self._bytes_left = MAX_UNPACKED_BYTES

    def walk(self, name: str, data: bytes, depth: int) -> Iterator[tuple[str, bytes]]:
        yield name, data
        if name.endswith(".ptx"):
            for numbers in _INITIALISER.findall(data):
                yield from self.walk("", bytes(int(n) % 256 for n in re.findall(rb"\d{1,20}", numbers)), 0)
        # JSON escapes the quotes of any code or settings in its strings, as a notebook does.
        if name.endswith((".json", ".ipynb")) and b'\\"' in data:
            yield name, data.replace(b'\\"', b'"').replace(b"\\n", b"\n")
        # In UTF-16 and UTF-32, such as PowerShell and numpy write, ASCII text has NULs between its letters.
        if re.search(rb"[ -~]\0(?:\0\0)?[ -~]\0", data):
            runs = re.findall(rb"(?:[\t-~]\0){8,}|(?:[\t-~]\0\0\0){8,}", data + b"\0\0\0")
            yield name, b"\n".join(runs).replace(b"\0", b"")
        with suppress(*_DAMAGED):
            for member, inner in self._members(name, data) if depth else ():
                yield from self.walk(member, inner, depth - 1)

    def _members(self, name: str, data: bytes) -> Iterator[tuple[str, bytes]]:
        for magic, opener in _STREAMS.items():
            if data.startswith(magic):
                yield name.rpartition(".")[0], self._read(opener(io.BytesIO(data)))
        if data[257:262] == b"ustar":
            with tarfile.open(fileobj=io.BytesIO(data), mode="r:") as tar:
                for entry in filter(tarfile.TarInfo.isfile, tar):
                    yield entry.name, self._read(tar.extractfile(entry))
        elif zipfile.is_zipfile(io.BytesIO(data)):
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                for member in archive.infolist():
                    with suppress(*_DAMAGED):
                        yield member.filename, self._read(archive.open(member))

    def _read(self, file: Any) -> bytes:
        with file:
            data: bytes = file.read(self._bytes_left)
        self._bytes_left -= len(data)
        return data
