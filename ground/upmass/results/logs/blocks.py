"""Reads a log in blocks of cleaned lines, so that memory use does not grow with the log or its lines."""

import re
from collections.abc import Iterator
from typing import BinaryIO

from upmass.core.text import ESCAPE_SEQUENCE

BLOCK_BYTES = 1 << 16
# Where a line must be cut, this much is read twice, so that no message is lost in the cut.
_OVERLAP = 512

_ESCAPES = re.compile(ESCAPE_SEQUENCE.encode())
_CONTROLS = bytes([*range(9), 11, 12, *range(14, 32), 127])


def blocks(file: BinaryIO, size: int) -> Iterator[bytes]:
    """Yield the next `size` bytes in blocks that end at a line break, unless a line exceeds a block."""
    held = b""
    while size > 0 and (data := file.read(min(BLOCK_BYTES, size))):
        size -= len(data)
        data = held + data
        # Do not split at a carriage return in the last byte, since it may be the first half of CRLF.
        end = len(data) if size == 0 else data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1
        if end:
            held = data[end:]
            yield clean(data[:end])
        else:
            held = data[-_OVERLAP:]
            yield clean(data)
    if held:
        yield clean(held)


def clean(data: bytes) -> bytes:
    """Return valid UTF-8 with LF line ends, and without colour codes, byte-order marks or control bytes."""
    data = data.replace(b"\0", b"")
    # A log tends to repeat a few escape codes, and `replace` removes those several times faster than `sub`.
    for _ in range(8):
        if b"\x1b" not in data or not (code := _ESCAPES.search(data)):
            break
        data = data.replace(code[0], b"")
    else:
        data = _ESCAPES.sub(b"", data)
    if not data.isascii():
        data = data.decode(errors="ignore").replace("\ufeff", "").replace("\xa0", " ").encode()
    data = data.translate(None, _CONTROLS)
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data
