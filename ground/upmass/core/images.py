"""Decodes an image on the ground into the samples that `upmass_onboard.files.load_image` gives on board."""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, TiffImagePlugin, UnidentifiedImageError

from upmass_onboard.images import decode_pnm, format_of

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".pnm", ".pgm", ".ppm")
_OTHER_BYTE = {"16B": "16L", "16L": "16B", "16N": "16B"}


def decode_image(data: bytes) -> NDArray[Any]:
    """uint8 or uint16, of shape (height, width) or (height, width, 3 or 4). Raises ValueError or OSError."""
    format_of(data)
    if direct := decode_pnm(data):
        return np.frombuffer(direct[0], direct[1]).reshape(direct[2])
    image = _open(data)
    if image.mode == "F" or (image.mode == "I" and image.format == "TIFF"):
        raise ValueError("it has signed or 32-bit samples, and only 8 and 16 bits can be read")
    if image.mode.startswith("I"):
        return np.asarray(image).astype(np.uint16)
    if image.mode in ("RGB", "RGBA") and _is_deep(image):
        return np.asarray(_open(data)).astype(np.uint16) << 8 | _low_bytes(image)
    grey = image.mode in ("1", "L", "LA")
    return np.asarray(image.convert("L" if grey else "RGBA" if image.has_transparency_data else "RGB"))


def _open(data: bytes) -> Any:
    try:
        return Image.open(io.BytesIO(data), formats=["PNG", "JPEG", "TIFF", "PPM"])
    except UnidentifiedImageError:
        raise ValueError("it is damaged, or of a kind that the ground cannot decode") from None


def _is_deep(image: Any) -> bool:
    if image.format != "TIFF":
        return image.format == "PNG" and ";16" in image.tile[0].args
    deep = max(image.tag_v2[TiffImagePlugin.BITSPERSAMPLE]) > 8
    if deep and image.tag_v2.get(TiffImagePlugin.PLANAR_CONFIGURATION) == 2:
        raise ValueError("it has 16-bit colour in separate planes, which the ground cannot decode")
    return bool(deep)


def _low_bytes(image: Any) -> NDArray[np.uint8]:
    """Pillow keeps only the high byte of 16-bit colour. Told the other byte order, it keeps the low one."""

    def swapped(raw_mode: str) -> str:
        return raw_mode[:-3] + _OTHER_BYTE[raw_mode[-3:]]

    image.tile = [
        tile._replace(
            args=swapped(tile.args) if isinstance(tile.args, str) else (swapped(tile.args[0]), *tile.args[1:])
        )
        for tile in image.tile
    ]
    return np.asarray(image)
