"""Finds the frame in /inbox, and loads its bytes."""

import fnmatch
import os
import re
from typing import Tuple

from upmass_onboard import files, gpu, record

HEADER_BYTES = 65536
# A comment may stand wherever white space may. After the last number, one byte of space ends the header.
COMMENT = rb"#[^\r\n]*(?=[\r\n])"
NUMBER = rb"(?:\s|%s)+(\d{1,9})" % COMMENT
COMPRESSED = (
    b"\x89PNG",
    b"\xff\xd8\xff",
    b"II*\0",
    b"MM\0*",
    b"II+\0",
    b"MM\0+",
)  # how PNG, JPEG and TIFF files begin
HEADER = re.compile(rb"P([56])%s(?:%s)?\s" % (NUMBER * 3, COMMENT))


class Layout:
    """`shape` is (height, width, channels, bytes in a sample), and `top` the largest value of a sample."""

    def __init__(self, width: int, height: int, channels: int, top: int, offset: int = 0) -> None:
        if min(width, height) < 1 or channels not in (1, 3, 4) or not 0 < top < 65536:
            raise ValueError(f"it cannot be {width} x {height}, in {channels} channels of values up to {top}")
        self.shape: Tuple[int, ...] = (height, width, channels, 1 if top < 256 else 2)
        self.top = top
        self.offset = offset
        self.file_bytes = offset + height * width * channels * self.shape[3]
        # PGM and PPM put the high byte first; a raw frame is taken as it lay in an ARM's memory.
        self.big_endian = offset > 0


def find() -> str:
    inbox, pattern = os.environ["INBOX"], record.parameter("frame") or "*"
    present = sorted(os.listdir(inbox))
    names = [pattern] if pattern in present else fnmatch.filter(present, pattern)
    if len(names) != 1:
        raise SystemExit(
            f"{'More than one frame' if names else 'No frame'} is at {inbox}/{pattern}."
            f" The folder holds: {', '.join(present[:20]) or 'nothing'}."
            " Name one with --set frame=NAME; bring it with [[copy_from]], or in rehearsal with --inbox."
        )
    return os.path.join(inbox, names[0])


def netpbm_layout(path: str) -> Layout:
    with open(path, "rb") as file:
        header = HEADER.match(file.read(HEADER_BYTES))
    if not header:
        raise ValueError(
            "it is not a binary PGM or PPM (P5 or P6), a JPEG, a PNG or a TIFF."
            " For a raw frame, give --set width=W --set height=H"
        )
    kind, width, height, top = map(int, header.groups())
    return Layout(width, height, 1 if kind == 5 else 3, top, header.end())


def whole_number(name: str) -> int:
    text = record.parameter(name) or ""
    if not text.isdecimal():
        raise ValueError(f"{name} is {text!r}, and must be a whole number")
    return int(text)


def raw_layout() -> Layout:
    width, height, channels, bits = map(whole_number, ("width", "height", "channels", "bits"))
    if not 1 <= bits <= 16:
        raise ValueError(f"bits is {bits}, and must be 1 to 16")
    return Layout(width, height, channels, (1 << bits) - 1)


def decoded(path: str) -> Tuple[Layout, gpu.DeviceArray]:
    image = files.load_image(path)
    if not image.dtype.startswith("uint"):
        raise ValueError(f"its samples are {image.dtype}, and this job takes unsigned integers")
    height, width, channels = (*image.shape, 1)[:3]
    layout = Layout(width, height, channels, image.full_scale)
    return layout, gpu.to_device(memoryview(image.copy_to_host()).cast("B")).reshape(layout.shape)


def load(path: str) -> Tuple[Layout, gpu.DeviceArray]:
    """The frame's layout, and its bytes in that shape."""
    # A raw frame may begin with any bytes, P5 too, so the parameters decide which kind it is.
    is_raw = record.parameter("width") != "0" or record.parameter("height") != "0"
    with open(path, "rb") as file:
        is_compressed = not is_raw and file.read(4).startswith(COMPRESSED)
    try:
        if is_compressed:
            return decoded(path)
        layout = raw_layout() if is_raw else netpbm_layout(path)
        size = os.path.getsize(path)
        # More pictures may follow a PGM's first. In a raw frame, bytes to spare mean a wrong size.
        if size < layout.file_bytes or (is_raw and size > layout.file_bytes):
            described = "{1} x {0} in {2} channels of {3} bytes".format(*layout.shape)
            raise ValueError(f"it has {size} bytes, and {described} takes {layout.file_bytes}")
    except ValueError as error:
        raise SystemExit(f"Cannot read the frame {path}: {error}.") from None
    return layout, files.load(path, "uint8", layout.shape, layout.offset)
