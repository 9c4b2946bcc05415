"""Reads images on the ground with the on-board code, and finds the libraries that this code calls."""

import ctypes.util
import functools
import importlib.metadata
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from upmass_onboard import images

if TYPE_CHECKING:
    from numpy.typing import NDArray

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".pnm", ".pgm", ".ppm", ".pbm")
_BOARD_LIBRARIES = {"png16": "libpng16.so.16", "jpeg": "libjpeg.so.8", "tiff": "libtiff.so.5"}


@functools.cache
def image_libraries() -> dict[str, str]:
    """Map the name of each image library on the board to this machine's copy, as a path or a library name.

    Pillow's wheels include all three. With Pillow from conda or the system, they are in Python's `lib`.
    """
    pillow_files = [
        Path(str(file.locate()))
        for file in importlib.metadata.files("pillow") or ()
        if ".py" not in file.name
    ]
    files = [*pillow_files, *sorted(Path(sys.base_prefix, "lib").glob("lib*"))]
    found = {}
    for stem, name in _BOARD_LIBRARIES.items():
        own = (file for file in files if re.fullmatch(rf"lib{stem}([-.].*)?\.(so[.\d]*|dylib)", file.name))
        if library := next((str(file.resolve()) for file in own), None) or ctypes.util.find_library(stem):
            found[name] = library
    return found


def read_image(path: Path) -> tuple["NDArray[Any]", int]:
    """The pixels that `files.load_image` gives on board, and their `full_scale`.

    Raises:
        ValueError, OSError: The file cannot be read.
    """
    import numpy as np  # a rehearsal imports this module, and may need no numpy

    if sys.platform == "win32" and not re.match(rb"P\d", path.read_bytes()):
        return read_with_pillow(path)
    images.LIBRARIES = image_libraries()
    pixels, dtype, shape, full_scale = images.decode(path)
    return np.frombuffer(pixels, dtype).reshape(shape), full_scale


def read_with_pillow(path: Path) -> tuple["NDArray[Any]", int]:
    """Read an image on Windows, which lacks the libraries. It refuses any that Pillow would alter."""
    import numpy as np
    from PIL import Image
    from PIL.ExifTags import Base as Tag

    try:
        image: Any = Image.open(path, formats=["PNG", "JPEG", "TIFF"])
    except Image.DecompressionBombError:
        raise ValueError("it has too many pixels") from None
    with image:
        tags, is_16_bit = getattr(image, "tag_v2", {}), image.mode.startswith("I;16")
        if image.format == "TIFF":
            bits = max(tags.get(Tag.BitsPerSample, (1,)))
            is_unsigned, is_upright = (
                max(tags.get(Tag.SampleFormat, (1,))) == 1,
                tags.get(Tag.Orientation, 1) == 1,
            )
            has_all_bands = tags.get(Tag.SamplesPerPixel, 1) <= len(image.getbands())
            is_exact = (
                is_unsigned and is_upright and has_all_bands and bits in ((16,) if is_16_bit else (1, 8))
            )
        else:
            # Pillow reduces 16-bit colour to 8 bits. Byte 24 of a PNG is its bit depth.
            is_exact = image.format != "PNG" or is_16_bit or path.read_bytes()[24] <= 8
        if not is_exact:
            raise ValueError(
                "Windows cannot read an image of this kind. Use WSL 2, or save the samples as .npy"
            )
        if is_16_bit:
            return np.asarray(image).astype(np.uint16), 65535
        grey = image.mode in ("1", "L") or (image.mode, image.format) == ("LA", "PNG")
        mode = (
            "L" if grey else "LA" if image.mode == "LA" else "RGBA" if image.has_transparency_data else "RGB"
        )
        return np.asarray(image.convert(mode)), 255
