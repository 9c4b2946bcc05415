"""Embeds downlinked images in the page. Each is re-encoded, so that only its pixels reach the browser."""

import base64
import io
import warnings
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from upmass.results.report import File

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_PICTURES = 48
MAX_PIXELS = 30_000_000
MAX_SIDE = 1024
THUMBNAIL_SIDE = 300
MAX_TOTAL_BYTES = 6_000_000

_SUFFIXES = (".png", ".jpg", ".jpeg", ".pgm", ".ppm", ".pbm", ".bmp", ".gif", ".tif", ".tiff", ".webp")
_FORMATS = ["PNG", "JPEG", "PPM", "BMP", "GIF", "TIFF", "WEBP"]


@dataclass(frozen=True)
class Picture:
    caption: str
    source: str
    small: bool = False
    wide: bool = False


def embedded(media_type: str, data: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def pictures(files: list[File]) -> tuple[list[Picture], list[str]]:
    """Return the images that can be shown, and the names of those that cannot."""
    shown: list[Picture] = []
    left_out = []
    for file in files:
        if file.path and _is_image(file):
            room = len(shown) < MAX_PICTURES and sum(len(one.source) for one in shown) < MAX_TOTAL_BYTES
            if room and (picture := _picture(file.name, file.path)):
                shown.append(picture)
            else:
                left_out.append(file.name)
    return shown, left_out


def thumbnails(files: list[File], count: int) -> list[Picture]:
    """Small copies of the first `count` images that can be shown."""
    found = (
        _picture(file.name, file.path, THUMBNAIL_SIDE) for file in files if file.path and _is_image(file)
    )
    return list(islice(filter(None, found), count))


def _is_image(file: File) -> bool:
    return file.state != "damaged" and file.name.lower().endswith(_SUFFIXES)


def open_image(path: Path) -> "Image":
    """Return an image's pixels. Raises OSError or ValueError if it is damaged, or too large to show."""
    import PIL.Image

    try:
        with warnings.catch_warnings(action="ignore"), PIL.Image.open(path, formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise ValueError(f"it has over {MAX_PIXELS:,} pixels")
            image.load()
            return image
    except (SyntaxError, PIL.Image.DecompressionBombError) as error:
        raise ValueError(str(error)) from error


def _picture(name: str, path: Path, side: int = MAX_SIDE) -> Picture | None:
    try:
        opened = open_image(path)
        with warnings.catch_warnings(action="ignore"):
            if opened.mode.startswith(("I", "F")):  # converting would clip values of more than 8 bits
                deep = opened.convert("F")
                scale = 255 / (max(deep.getextrema()) or 1)  # type: ignore[operator]
                image = deep.point(lambda value: value * scale).convert("L")
            else:
                image = opened.convert("L" if opened.mode in ("1", "L") else "RGB")
    except (OSError, ValueError):
        return None
    width, height = image.size
    image.thumbnail((side, side))
    kind = "png" if width * height <= (side // 2) ** 2 else "jpeg"
    data = io.BytesIO()
    image.save(data, kind, quality=88)
    caption = f"{name}, {width} x {height}"
    source = embedded(f"image/{kind}", data.getvalue())
    return Picture(caption, source, small=max(width, height) < 256, wide=width >= max(400, 3 * height))
