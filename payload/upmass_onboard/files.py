"""Device arrays from and to files: raw data and images in; .npy, PNG and JPEG out."""

import os
import zlib
from struct import calcsize, pack
from typing import Any, Iterator, Optional, Tuple

from upmass_onboard import record
from upmass_onboard.arrays import CODES, DeviceArray, to_device

__all__ = ["load", "load_image", "save_jpeg", "save_npy", "save_png"]

# The host and the GPU share 2 GB, so large arrays are copied in pieces rather than held twice.
_CHUNK_BYTES = 1 << 22


def _pieces(array: DeviceArray) -> Iterator[DeviceArray]:
    flat, step = array.reshape(-1), _CHUNK_BYTES // array.itemsize
    return (flat[start : start + step] for start in range(0, flat.size, step))


def load(
    path: Any, dtype: str = "uint8", shape: Any = None, offset: int = 0, out: Optional[DeviceArray] = None
) -> DeviceArray:
    """Raw little-endian data from byte `offset` on: enough for `out` or `shape`, else all the rest."""
    with open(path, "rb") as file:
        available = max(os.fstat(file.fileno()).st_size - offset, 0)
        if out is None:
            out = DeviceArray(available // calcsize(CODES.get(dtype, "B")) if shape is None else shape, dtype)
        if out.nbytes > available:
            raise EOFError("%s has %d bytes from byte %d on, not %d" % (path, available, offset, out.nbytes))
        file.seek(offset)
        for piece in _pieces(out):
            piece.copy_to_device(file.read(piece.nbytes))
    return out


def _record_classes(path: Any, image: Any) -> None:
    """A map of class numbers would look black, so have the report draw it in colours, with a legend."""
    if isinstance(image, DeviceArray) and image._memory.classes is not None:
        record.plot(path, classes=image._memory.classes)


def save_npy(path: Any, array: DeviceArray) -> None:
    """For numpy.load on the ground."""
    _record_classes(path, array)
    fields = (array.dtype[0], array.itemsize, array.shape)
    header = "{'descr': '<%s%d', 'fortran_order': False, 'shape': %r}" % fields
    # The data starts at a multiple of 64 bytes.
    header += " " * (-(len(header) + 11) % 64) + "\n"
    with open(path, "wb") as file:
        file.write(b"\x93NUMPY\1\0" + pack("<H", len(header)) + header.encode())
        for piece in _pieces(array):
            file.write(piece.copy_to_host())


def _pixels(image: Any, shape: Any) -> Tuple[memoryview, int, int, int]:
    """An image's bytes, height, width and channels."""
    on_device = isinstance(image, DeviceArray)
    pixels = memoryview(image.copy_to_host() if on_device else image)
    shape = tuple(shape or (image if on_device else pixels).shape or ())
    if pixels.format != "B" or len(shape) < 2 or shape[2:] not in ((), (1,), (3,)) or 0 in shape:
        raise ValueError(
            "an image takes uint8 of shape (height, width) or (height, width, 3), not %r" % (shape,)
        )
    height, width, channels = (*shape, 1)[:3]
    if pixels.nbytes != height * width * channels:
        raise ValueError("%d bytes do not fit shape %r" % (pixels.nbytes, shape))
    return pixels.cast("B"), height, width, channels


def save_png(path: Any, image: Any, shape: Any = None) -> None:
    """uint8 pixels, (height, width) for grey or (height, width, 3) for RGB. A host buffer needs `shape`."""
    pixels, height, width, channels = _pixels(image, shape)
    _record_classes(path, image)
    row = width * channels
    compressor = zlib.compressobj()
    # Each row begins with its filter: none.
    parts = [compressor.compress(b"\0" + pixels[start : start + row]) for start in range(0, len(pixels), row)]
    with open(path, "wb") as file:
        file.write(b"\x89PNG\r\n\x1a\n")
        for chunk in (
            b"IHDR" + pack(">IIBB3x", width, height, 8, 2 if channels == 3 else 0),
            b"IDAT" + b"".join(parts) + compressor.flush(),
            b"IEND",
        ):
            file.write(pack(">I", len(chunk) - 4) + chunk + pack(">I", zlib.crc32(chunk)))


def save_jpeg(path: Any, image: Any, shape: Any = None, quality: int = 85) -> None:
    """As save_png, but lossy, and often a tenth of the bytes. `quality` is from 1 to 100."""
    from upmass_onboard import images  # it flies only with a job that names this function or the next

    data = images.encode_jpeg(*_pixels(image, shape), quality)
    with open(path, "wb") as file:
        file.write(data)


def load_image(path: Any) -> DeviceArray:
    """A PNG, JPEG, TIFF or PNM file's stored values, as (height, width) or (height, width, bands)."""
    from upmass_onboard import images

    try:
        pixels, dtype, shape, full_scale = images.decode(path)
    except ValueError as error:
        raise ValueError("cannot read the image %s: %s" % (path, error)) from None
    image = to_device(pixels, dtype, shape)
    image._memory.full_scale = full_scale
    return image
