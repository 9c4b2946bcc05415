"""Reads and writes images with the board's libtiff, libpng and libjpeg. The ground runs this same code.

The libraries work in a second process, which runs this file and stays for the next image. libpng and libjpeg
cannot return from an error, and a damaged file may crash any of them: then only that process ends.
"""

import atexit
import marshal
import os
import re
import sys
from array import array
from ctypes import CDLL, CFUNCTYPE, addressof, byref, c_char, c_char_p, c_int, c_size_t, c_void_p, string_at
from itertools import product
from threading import Lock
from typing import Any, Dict, Tuple

# The limit is a quarter of the board's memory, as the host and the GPU each briefly hold the pixels.
MAX_BYTES = 500000000
# On the ground, the paths of the libraries that replace the board's. A rehearsal uses links in its folder.
LIBRARIES: Dict[str, str] = {}

_FORMATS = {
    "png": rb"\x89PNG",
    "jpeg": rb"\xff\xd8\xff",
    "tiff": rb"II[*+]\0|MM\0[*+]",
    "pnm": rb"P[1-6][\s#]",
}
_NUMBER = rb"(?:\s|#[^\r\n]*[\r\n])+(\d{1,9})"
# The compressions of the board's libtiff: none, three for fax, LZW, JPEG, Deflate twice, PackBits and LZMA.
_COMPRESSIONS = (1, 2, 3, 4, 5, 7, 8, 32946, 32773, 34925)
_LOCK, _SCRIPT = Lock(), os.path.abspath(__file__)
_workers: Dict[int, Any] = {}


def format_of(start: bytes) -> str:
    for name, pattern in _FORMATS.items():
        if re.match(pattern, start):
            return name
    raise ValueError("it is not PNG, JPEG, TIFF or PNM")


def decode(path: Any) -> Tuple[Any, str, Tuple[int, ...], int]:
    """The samples of a file's first image, their dtype, their shape, and the value of full brightness."""
    with open(path, "rb") as file:
        kind = format_of(file.peek(4))
        if kind == "pnm":
            pixels, facts = _pnm(file)
        else:
            pixels, facts = _ask("_" + kind, os.path.realpath(os.fsencode(path)))
    dtype, height, width, bands, full_scale = facts
    return pixels, dtype, (height, width, bands)[: 2 + (bands > 1)], full_scale


def encode_jpeg(pixels: Any, height: int, width: int, channels: int, quality: int) -> Any:
    if not 1 <= quality <= 100:
        raise ValueError("a JPEG's quality is from 1 to 100, not %r" % (quality,))
    return _ask("_to_jpeg", bytes(pixels), height, width, channels, int(quality))[0]


def _limited(size: int) -> int:
    if not 0 < size <= MAX_BYTES:
        raise ValueError(
            "its pixels take %d bytes, and the limit is 500 MB" % size if size else "it is empty"
        )
    return size


def _bits(data: Any) -> str:
    return bin(int.from_bytes(b"\1" + data, "big"))[3:]


def _pnm(file: Any) -> Any:
    start = file.read(65536)
    kind = int(start[1:2])  # 1 to 3 are bitmap, grey and colour as text; 4 to 6 are the same as bytes
    # One character ends the header, or two if it was written with Windows line ends.
    end = rb"(?:#[^\r\n]*)?(?:\r\n|\s)"
    header = re.match(b"P." + _NUMBER * (2 if kind % 3 == 1 else 3) + end, start)
    width, height, top = (*map(int, header.groups()), 255)[:3] if header else (0, 0, 0)
    if not (header and 0 < top < 65536):
        raise ValueError("its header is damaged")
    bands, pixels = 1 if kind % 3 else 3, array("BH"[top > 255])
    count = width * height * bands
    size = _limited(count * pixels.itemsize)
    data = start[header.end() :] + file.read(size if kind > 3 else MAX_BYTES)
    if kind > 4:
        pixels.frombytes(memoryview(data)[: min(size, len(data) // pixels.itemsize * pixels.itemsize)])
        pixels.byteswap()
    elif kind == 4:
        row = -(-width // 8)
        for at in range(0, min(row * height, len(data)), row):
            pixels.extend(255 * (bit == "0") for bit in _bits(data[at : at + row])[:width])
    else:
        # In a bitmap each digit is a pixel. Otherwise spaces divide the numbers.
        words = re.finditer(rb"#[^\r\n]*|(\S%s)" % (b"+" * (kind > 1)), data)
        for _, value in zip(range(count), (int(word.group(1)) for word in words if word.group(1))):
            if not 0 <= value <= top:
                raise ValueError("it has the value %d, and its maximum is %d" % (value, top))
            pixels.append(value if kind > 1 else 255 * (not value))
    if len(pixels) < count:
        raise ValueError("it has %d of its %d bytes of pixels" % (len(pixels) * pixels.itemsize, size))
    return pixels, ("uint%d" % (8 * pixels.itemsize), height, width, bands, top)


def _ask(*request: Any) -> Any:
    """Call one of the functions below in the worker process. Each returns bytes and their metadata."""
    from subprocess import PIPE, Popen  # it takes long to import, and a job that reads PNM does not need it

    with _LOCK:
        worker: Any = _workers.get(os.getpid())  # a forked process needs its own
        if not worker or worker.poll() is not None:
            worker = _workers[os.getpid()] = Popen([sys.executable, "-IS", _SCRIPT], stdin=PIPE, stdout=PIPE)
        facts = "it is damaged, or too large: the image library crashed"
        try:
            marshal.dump((LIBRARIES, request), worker.stdin)
            worker.stdin.flush()
            size, reply = marshal.load(worker.stdout)
            data = worker.stdout.read(size)
            facts = reply if len(data) == size else facts
        except (EOFError, BrokenPipeError):
            pass
        finally:
            if isinstance(facts, str):
                _stop()
    if isinstance(facts, str):
        raise ValueError(facts)
    return data, facts


@atexit.register
def _stop() -> None:
    worker = _workers.pop(os.getpid(), None)
    if worker:
        worker.kill()
        worker.communicate()


def _reply(data: Any, facts: Any) -> None:
    marshal.dump((len(data), facts), sys.stdout.buffer)
    sys.stdout.buffer.write(data)
    sys.stdout.flush()


def _fail(reason: str) -> None:
    _reply(b"", reason)
    os._exit(0)


def _complain(text: bytes, fatal: bool = True) -> None:
    # libjpeg only warns of a file that is cut short or garbled, and fills the rest with grey.
    if fatal or re.match(rb"Premature end|Corrupt JPEG(?!.*extraneous)", text):
        _fail("it is damaged, or of a kind that is not read (%s)" % text.decode(errors="replace"))


def _library(name: str, *giving_pointers: str) -> Any:
    link = os.environ.get("UPMASS_REHEARSAL", "") + "/" + name
    library = CDLL(LIBRARIES.get(name) or (os.readlink(link) if os.path.islink(link) else name))
    for function in giving_pointers:
        getattr(library, function).restype = _Pointer
    return library


class _Pointer(c_void_p):
    """ctypes would turn a plain c_void_p into an int, and cut that to 32 bits in the next call."""


def _at(buffer: Any, offset: int = 0) -> Any:
    return c_void_p(addressof(c_char.from_buffer(buffer)) + offset)


def _rows(pixels: Any, height: int) -> Any:
    start = _at(pixels).value
    return (c_void_p * height)(*range(start, start + len(pixels), len(pixels) // height))


def _open(path: bytes) -> Any:
    libc.fopen.restype = _Pointer
    return libc.fopen(path, b"rb")


def _png(path: bytes) -> Any:
    lib = _library("libpng16.so.16", "png_create_read_struct", "png_create_info_struct")
    handler = CFUNCTYPE(None, c_void_p, c_char_p)
    error, warning = handler(lambda _, text: _complain(text)), handler(lambda *_: None)
    png, file = lib.png_create_read_struct(b"1.6.0", None, error, warning), _open(path)
    info = lib.png_create_info_struct(png)
    lib.png_init_io(png, file)
    lib.png_read_info(png, info)
    # A palette becomes colour, and grey loses its alpha. No gamma is applied.
    grey = not lib.png_get_color_type(png, info) & 2
    for change in ["expand", "swap", "interlace_handling"] + ["strip_alpha"] * grey:
        getattr(lib, "png_set_" + change)(png)
    lib.png_read_update_info(png, info)
    height, width = lib.png_get_image_height(png, info), lib.png_get_image_width(png, info)
    bands, bits = lib.png_get_channels(png, info) & 255, lib.png_get_bit_depth(png, info) & 255
    pixels = bytearray(_limited(height * width * bands * bits // 8))
    lib.png_read_image(png, _rows(pixels, height))
    lib.png_destroy_read_struct(byref(png), byref(info), None)
    libc.fclose(file)
    return pixels, ("uint%d" % bits, height, width, bands, 2**bits - 1)


def _start_jpeg(create: str, *sizes: int) -> Any:
    """libjpeg, its state as 32-bit words, and whether it has version 8's layout, as on board, or 6's.

    `sizes` are the bytes of that state in versions 6 and 8, which libjpeg checks.
    """
    lib = _library("libjpeg.so.8")
    eight = hasattr(lib, "jpeg_core_output_dimensions")
    state: Any = (c_int * 200)()
    errors, text = (c_size_t * 32)(), (c_char * 200)()

    def report(fatal: bool) -> None:
        CFUNCTYPE(None, c_void_p, c_void_p)(errors[3])(state, text)  # format_message
        _complain(text.value, fatal)

    # These take the places of error_exit and emit_message.
    handlers = CFUNCTYPE(None)(lambda: report(True)), CFUNCTYPE(None)(lambda: report(False))
    lib.jpeg_std_error(errors)
    errors[:2] = [c_size_t.from_buffer(each).value for each in handlers]
    c_void_p.from_buffer(state).value, state.handlers = addressof(errors), handlers
    getattr(lib, create)(state, (62, 80)[eight], c_size_t(sizes[eight]))
    return lib, state, eight


def _jpeg(path: bytes) -> Any:
    (lib, state, _), file = _start_jpeg("jpeg_CreateDecompress", 632, 656), _open(path)
    lib.jpeg_stdio_src(state, file)
    lib.jpeg_read_header(state, 1)
    width, height, bands = state[12:15]  # image_width, image_height and num_components
    pixels = bytearray(_limited(height * width * bands))
    lib.jpeg_start_decompress(state)
    rows = _rows(pixels, height)
    for row in range(height):
        lib.jpeg_read_scanlines(state, byref(rows, 8 * row), 1)
    lib.jpeg_destroy(state)
    libc.fclose(file)
    if bands == 4:  # CMYK, which JPEG stores inverted
        pixels = bytearray((value * pixels[at | 3] + 127) // 255 for at, value in enumerate(pixels))
        del pixels[3::4]
    return pixels, ("uint8", height, width, min(bands, 3), 255)


def _to_jpeg(pixels: bytes, height: int, width: int, channels: int, quality: int) -> Any:
    lib, state, eight = _start_jpeg("jpeg_CreateCompress", 520, 584)
    out, size, source = c_void_p(), c_size_t(), bytearray(pixels)
    lib.jpeg_mem_dest(state, byref(out), byref(size))
    state[12:16] = width, height, channels, 1 + (channels > 1)  # the last is grey or RGB
    lib.jpeg_set_defaults(state)
    lib.jpeg_set_quality(state, quality, 1)
    state[66 + 8 * eight] = 1  # optimize_coding
    if quality >= 90:  # colour keeps its full resolution: comp_info[0]'s sampling factors
        (c_int * 4).from_address(c_size_t.from_buffer(state, 88 + 16 * eight).value)[2:] = [1, 1]
    lib.jpeg_start_compress(state, 1)
    lib.jpeg_write_scanlines(state, _rows(source, height), height)
    lib.jpeg_finish_compress(state)
    data = string_at(out, size.value)
    lib.jpeg_destroy(state)
    libc.free(out)
    return data, None


def _tiff(path: bytes) -> Any:
    lib, text = _library("libtiff.so.5", "TIFFOpen"), (c_char * 200)()

    def report(fatal: bool) -> Any:
        def handler(_: Any, template: bytes, values: Any) -> None:
            libc.vsnprintf(text, c_size_t(200), template, values)
            # While opening a file, libtiff also reports errors that it recovers from, such as a bad tag.
            _complain(text.value, fatal and bool(tiff))

        return CFUNCTYPE(None, c_void_p, c_char_p, _Pointer)(handler)

    def tag(number: int) -> int:
        value = c_size_t()
        lib.TIFFGetFieldDefaulted(tiff, number, byref(value))
        return value.value

    tiff, error, warning = None, report(True), report(False)
    lib.TIFFSetErrorHandler(error)
    lib.TIFFSetWarningHandler(warning)
    lib.TIFFGetFieldDefaulted.argtypes = c_void_p, c_int  # the rest is variadic, which matters on a Mac
    tiff = lib.TIFFOpen(path, b"rm")
    if not tiff:
        _complain(text.value)
    # TIFF's tags go by number. 339 is the kind of sample, and 262 what the samples mean.
    width, height, bits, compression, colour, bands = map(tag, (256, 257, 258, 259, 262, 277))
    kind = {2: "int", 3: "float", 5: "complex", 6: "complex"}.get(tag(339), "uint")
    if compression not in _COMPRESSIONS or (compression == 7 and bits != 8):
        _fail("the board lacks its compression, number %d: save it with Deflate or LZW" % compression)
    dtype = "%s%d" % (kind, bits + -bits % 8 if kind == "uint" and bits < 16 else bits)
    if not re.match("(u?int(8|16|32)|float32)$", dtype):
        _fail("its samples are %s: save them as integers of 8 or 16 bits, or as float32" % dtype)
    _limited(height * width * bands * -(-bits // 8))
    count = (lib.TIFFNumberOfTiles if lib.TIFFIsTiled(tiff) else lib.TIFFNumberOfStrips)(tiff)
    if 0 in (c_size_t * count).from_address(tag(273)):  # where each part starts
        _fail("parts of it are missing: it is damaged, or was saved as sparse")
    # libtiff converts to RGB the kinds that do not store brightness: inverted, 1-bit, palette, CMYK, YCbCr,
    # Lab.
    if bits <= 8 and kind == "uint" and bands == {0: 1, 1: bits == 1, 3: 1, 5: 4, 6: 3, 8: 3}.get(colour):
        pixels = bytearray(_limited(4 * height * width))
        if not lib.TIFFReadRGBAImageOriented(tiff, width, height, _at(pixels), tag(274), 1):  # unrotated
            _complain(text.value)
        del pixels[3::4]
        pixels, bands, bits = (pixels[::3], 1, 8) if colour < 2 else (pixels, 3, 8)
    else:
        pixels = _tiff_samples(lib, tiff, tag, height, width, bands, bits)
    lib.TIFFClose(tiff)
    return pixels, (dtype, height, width, bands, 1 if kind == "float" else 2 ** (bits - (kind == "int")) - 1)


def _tiff_samples(lib: Any, tiff: Any, tag: Any, height: int, width: int, bands: int, bits: int) -> Any:
    """Join the strips or tiles. Each has all the bands, or one if tag 284 says so."""
    tiled, planes, item = lib.TIFFIsTiled(tiff), bands if tag(284) == 2 else 1, -(-bits // 8)
    across, down = (tag(322), tag(323)) if tiled else (width, min(tag(278), height))
    row_bits = across * bands // planes * bits
    row_bytes = -(-row_bits // 8)
    part, pixels = bytearray(_limited(down * row_bytes)), bytearray(height * width * bands * item)
    code: Any = {1: "B", 2: "H", 4: "I"}[item]
    out, read = memoryview(pixels).cast(code), lib.TIFFReadEncodedTile if tiled else lib.TIFFReadEncodedStrip
    corners = product(range(planes), range(0, height, down), range(0, width, across))
    for number, (plane, top, left) in enumerate(corners):
        rows, count = min(down, height - top), min(across, width - left) * bands
        if read(tiff, number, _at(part), c_size_t(len(part))) < rows * row_bytes:
            _complain(b"a part is too short")
        for row in range(rows):
            values: Any = memoryview(part)[row * row_bytes :][:row_bytes]
            if bits % 8:
                digits = _bits(values)
                values = array(code, (int(digits[at : at + bits], 2) for at in range(0, row_bits, bits)))
            else:
                values = values.cast(code)
            start = ((top + row) * width + left) * bands
            out[start + plane : start + count : planes] = values[: count // planes]
    return pixels


if __name__ == "__main__":
    import signal

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the process that asked
    libc = CDLL(None)
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        LIBRARIES, (function, *arguments) = marshal.load(sys.stdin.buffer)
        try:
            _reply(*globals()[function](*arguments))
        except (ValueError, OSError, MemoryError) as failure:
            _fail(str(failure) or "there is no memory for it")
