"""Decodes and encodes images with the board's ImageMagick. Binary PNM, which cameras write, needs none."""

import os
import re
from array import array
from typing import Any, Optional, Tuple

from upmass_onboard import REHEARSAL

# The format is told to ImageMagick, which would otherwise run whatever a file's name or content suggests.
_FORMATS = {"png": rb"\x89PNG", "jpeg": rb"\xff\xd8\xff", "tiff": rb"II\*\0|MM\0\*", "pnm": rb"P[1-6]\s"}
_PNM_HEADER = re.compile(rb"P([56])" + rb"(?:\s|#[^\n]*\n)+(\d+)" * 3 + rb"\s")


def _convert(data: Any, *arguments: str) -> bytes:
    import subprocess  # it takes long to import, and a job that reads PNM does not need it

    stand_in = REHEARSAL + "/convert"
    command = [stand_in if REHEARSAL and os.path.exists(stand_in) else "convert", *arguments]
    done = subprocess.run(command, input=data, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    # A JPEG that is cut short is only a warning to ImageMagick, which fills the rest with grey.
    if done.returncode or not done.stdout or b"remature end" in done.stderr:
        raise ValueError(done.stderr.decode(errors="replace").strip()[-300:] or "ImageMagick failed")
    return done.stdout  # type: ignore[no-any-return]


def format_of(data: bytes) -> str:
    for name, start in _FORMATS.items():
        if re.match(start, data):
            return name
    raise ValueError("it is not PNG, JPEG, TIFF or PNM")


def decode_pnm(data: bytes) -> Optional[Tuple[Any, str, Tuple[int, ...]]]:
    """A binary PGM or PPM file's samples as they are stored, their dtype and their shape; else None."""
    header = _PNM_HEADER.match(data)
    if not header:
        return None
    kind, width, height, largest = map(int, header.groups())
    shape = (height, width, 3) if kind == 6 else (height, width)
    size = height * width * (3 if kind == 6 else 1) * (2 if largest > 255 else 1)
    pixels = memoryview(data)[header.end() :][:size]
    if len(pixels) < size or not size:
        raise ValueError("it has %d of its %d bytes of pixels" % (len(pixels), size))
    if largest < 256:
        return pixels, "uint8", shape
    wide = array("H")
    wide.frombytes(pixels)
    wide.byteswap()
    return wide, "uint16", shape


def decode(data: bytes) -> Tuple[Any, str, Tuple[int, ...]]:
    """The samples of a file's first image, their dtype and their shape."""
    source = format_of(data) + ":-[0]"
    direct = decode_pnm(data)
    if direct:
        return direct
    facts = _convert(data, "-ping", source, "-format", "%w %h %z %[colorspace] %A", "info:-")
    width, height, depth, space, alpha = facts.decode().split()
    if int(depth) > 16:
        raise ValueError("it has %s bits a sample, and only 8 and 16 can be read" % depth)
    bits = "16" if int(depth) > 8 else "8"
    layout = "gray" if "Gray" in space else "rgb" if alpha in ("False", "Undefined") else "rgba"
    # RGB samples stay as they are stored, whatever gamma the file declares.
    as_rgb = [] if "Gray" in space or "RGB" in space else ["-colorspace", "sRGB"]
    pixels = _convert(data, source, *as_rgb, "-depth", bits, "-endian", "LSB", layout + ":-")
    return pixels, "uint" + bits, (int(height), int(width), len(layout))[: 2 if layout == "gray" else 3]


def encode_jpeg(pixels: Any, height: int, width: int, channels: int, quality: int) -> bytes:
    if not 1 <= quality <= 100:
        raise ValueError("a JPEG's quality is from 1 to 100, not %r" % (quality,))
    size, source = "%dx%d" % (width, height), "rgb:-" if channels == 3 else "gray:-"
    return _convert(pixels, "-size", size, "-depth", "8", source, "-quality", "%d" % quality, "jpeg:-")
