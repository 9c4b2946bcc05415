"""The image code that flies, which also reads a network's samples on the ground.

These tests use Pillow's libraries. The code was once also run under Python 3.6 with x86 builds of the
board's: libtiff 4.0.9, libpng 1.6.34 and libjpeg-turbo 1.5.2. Both sets read 176 lossless GeoTIFFs from GDAL
exactly, and agreed on PNGs and JPEGs, except by 2 levels on a JPEG whose colour is halved only vertically.
"""

import io
import json
import struct
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image

import upmass
from upmass.core.images import image_libraries, read_image, read_with_pillow
from upmass_onboard import images

RAMP = np.add.outer(np.arange(48), np.arange(72)).astype("uint8")
COLOURS = np.dstack([RAMP, RAMP * 2, 255 - RAMP])


@pytest.fixture
def file(tmp_path):
    return tmp_path / "an image é"


def noise(rng, shape, dtype):
    return rng.integers(0, 256, (*shape, np.dtype(dtype).itemsize), "uint8").view(dtype)[..., 0]


def assert_reads(file, pixels, full_scale):
    found = read_image(file)
    np.testing.assert_array_equal(
        found[0], pixels[..., 0] if pixels.shape[2:] == (1,) else pixels, strict=True
    )
    assert found[1] == full_scale


def by_pillow(pixels, kind, mode=None, **options):
    output = io.BytesIO()
    Image.fromarray(pixels).convert(mode).save(output, kind, **options)
    return output.getvalue()


def png(width, height, bits, colour, rows):
    """With a gamma, which must not be applied."""
    header = b"IHDR" + struct.pack(">IIBB3x", width, height, bits, colour)
    data = b"IDAT" + zlib.compress(b"".join(b"\0" + row for row in rows))
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in (header, b"gAMA" + struct.pack(">I", 70000), data, b"IEND")
    )


def overwrite_tags(file, **values):
    with tifffile.TiffFile(file, mode="r+b") as tiff:
        for name, value in values.items():
            tiff.pages[0].tags[name].overwrite(value)


def test_a_tiff_gives_every_band_as_it_is_stored(file):
    rng = np.random.default_rng(0)
    full_scales = {"uint8": 255, "int8": 127, "uint16": 65535, "int16": 32767, "float32": 1}
    for _ in range(150):
        dtype, bands = str(rng.choice(list(full_scales))), rng.choice([1, 2, 3, 4, 13])
        pixels, planar = noise(rng, (*rng.integers(2, 50, 2), bands), dtype), rng.random() < 0.5
        compression = [None, "zlib", "lzma"][rng.choice(3, p=[0.3, 0.67, 0.03])]
        tifffile.imwrite(
            file,
            pixels[..., 0] if bands == 1 else np.moveaxis(pixels, 2, 0) if planar else pixels,
            photometric="rgb" if bands > 2 and rng.random() < 0.5 else "minisblack",
            planarconfig=None if bands == 1 else "separate" if planar else "contig",
            compression=compression,
            predictor=bool(compression and dtype != "float32" and rng.random() < 0.5),
            byteorder=str(rng.choice(["<", ">"])),
            bigtiff=rng.random() < 0.3,
            **({"tile": (16, 32)} if rng.random() < 0.5 else {"rowsperstrip": rng.integers(1, 60)}),
        )
        assert_reads(file, pixels, full_scales[dtype])


def test_a_packed_tiff_keeps_its_values_and_has_their_full_scale(file):
    tifffile.imwrite(file, np.uint8([[0x93, 0xB0, 0x01, 0xFF, 0xF0]] * 2))
    overwrite_tags(file, ImageWidth=3, BitsPerSample=12)
    assert_reads(file, np.uint16([[2363, 1, 4095]] * 2), 4095)


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
@pytest.mark.parametrize(("colour", "stored", "kept"), [(0, 1, 1), (4, 2, 1), (2, 3, 3), (6, 4, 4)])
def test_a_png_gives_its_stored_values(file, dtype, colour, stored, kept):
    pixels = noise(np.random.default_rng(0), (9, 14, stored), dtype)
    file.write_bytes(png(14, 9, 8 * pixels.itemsize, colour, [row.byteswap().tobytes() for row in pixels]))
    assert_reads(file, pixels[..., :kept], np.iinfo(dtype).max)


@pytest.mark.parametrize(
    ("kind", "mode", "options", "result"),
    [
        *(
            (kind, mode, {}, result)
            for kind in ("PNG", "TIFF")
            for mode, result in [("1", "L"), ("P", "RGB")]
        ),
        ("PNG", "P", {"transparency": 0}, "RGBA"),
        *(("TIFF", "RGB", {"compression": name}, "RGB") for name in ("tiff_lzw", "packbits", "jpeg")),
        ("TIFF", "1", {"compression": "group4"}, "L"),
        ("TIFF", "CMYK", {}, "RGB"),
        *(("JPEG", "RGB", {"subsampling": number}, "RGB") for number in range(3)),
        ("JPEG", "L", {"progressive": True}, "L"),
        ("JPEG", "CMYK", {}, "RGB"),
    ],
)
def test_pictures_look_as_they_do_to_pillow_and_so_on_windows(file, kind, mode, options, result):
    file.write_bytes(by_pillow(COLOURS, kind, mode, **options))
    with Image.open(file) as image:
        assert_reads(file, np.asarray(image.convert(result)), 255)
    assert_reads(file, *read_with_pillow(file))


@pytest.mark.parametrize(
    "pixels", [COLOURS.astype("uint16"), RAMP.astype("int8"), COLOURS[..., [0, 1, 2, 0]]]
)
def test_windows_refuses_what_pillow_would_change(file, pixels):
    colour = {"photometric": "rgb", "extrasamples": [0] * (pixels.shape[2] - 3)} if pixels.ndim == 3 else {}
    tifffile.imwrite(file, pixels, **colour)
    with pytest.raises(ValueError, match="Use WSL 2"):
        read_with_pillow(file)


@pytest.mark.parametrize(
    ("data", "pixels", "full_scale"),
    [
        (b"P5 2 1\n# camera\r\n4095\n\x0f\x3c\x00\x0a and more", np.uint16([[3900, 10]]), 4095),
        (b"P2\r\n2 1\r\n4095\r\n3900 # bright\r\n10\r\n", np.uint16([[3900, 10]]), 4095),
        (b"P6\r\n1 1\r\n255\r\n\1\2\3", np.uint8([[[1, 2, 3]]]), 255),
        (b"P6#\n1 1 100\n\n #", np.uint8([[[10, 32, 35]]]), 100),
        (b"P3 1 1 255 1 2 3", np.uint8([[[1, 2, 3]]]), 255),
        (b"P1 3 2 011 1 0 0", np.uint8([[255, 0, 0], [0, 255, 255]]), 255),
        (b"P4 3 2 \x60\x80", np.uint8([[255, 0, 0], [0, 255, 255]]), 255),
    ],
)
def test_pnm_keeps_its_values_and_states_their_full_scale(file, data, pixels, full_scale):
    file.write_bytes(data)
    assert_reads(file, pixels, full_scale)


@pytest.mark.parametrize("quality", [85, 95])
@pytest.mark.parametrize("pixels", [RAMP, COLOURS], ids=["grey", "colour"])
def test_a_jpeg_is_written_as_pillow_writes_it(monkeypatch, pixels, quality):
    monkeypatch.setattr(images, "LIBRARIES", image_libraries())
    data = images.encode_jpeg(pixels.tobytes(), 48, 72, pixels[0, 0].size, quality)
    halved = pixels.ndim == 3 and quality < 90
    assert data == by_pillow(pixels, "JPEG", quality=quality, optimize=True, subsampling=2 * halved)


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "TIFF", "PPM"])
def test_a_damaged_file_is_an_error_and_the_next_is_read(file, kind):
    data, rng = by_pillow(COLOURS, kind), np.random.default_rng(0)
    file.write_bytes(data[: len(data) * 4 // 5])
    with pytest.raises(ValueError, match=r"it is damaged|of its \d+ bytes"):
        read_image(file)
    for at in rng.integers(0, 200, 6):
        file.write_bytes(data[:at] + rng.bytes(2) + data[at + 2 :])
        try:
            assert read_image(file)[0].size
        except ValueError as error:
            assert "crashed" not in str(error)
    file.write_bytes(data)
    assert read_image(file)[0].shape == COLOURS.shape


def test_a_jpeg_with_padding_before_its_end_is_read(file):
    data = by_pillow(COLOURS, "JPEG")
    file.write_bytes(data[:-2] + bytes(42) + data[-2:])
    assert_reads(file, np.asarray(Image.open(io.BytesIO(data))), 255)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "not PNG, JPEG, TIFF or PNM"),
        (b"P5 99999 99999 255 ", "limit is 500 MB"),
        (png(99999, 99999, 8, 0, []), "limit is 500 MB"),
        (by_pillow(RAMP, "JPEG").replace(struct.pack(">2H", 48, 72), b"\xf0" * 4, 1), "limit is 500 MB"),
        ({"ImageWidth": 99999, "ImageLength": 99999}, "limit is 500 MB"),
        ({"Compression": 50000}, "the board lacks its compression"),
        ({"BitsPerSample": 64}, "its samples are uint64"),
        ({"StripOffsets": 0}, "saved as sparse"),
    ],
    ids=range(8),
)
def test_what_the_board_cannot_read_is_refused_with_the_reason(file, data, message):
    if isinstance(data, dict):
        tifffile.imwrite(file, RAMP)
        overwrite_tags(file, **data)
    else:
        file.write_bytes(data)
    with pytest.raises(ValueError, match=message):
        read_image(file)


def test_a_library_that_crashes_is_an_error():
    with pytest.raises(ValueError, match="the image library crashed"):
        images._ask("string_at", 8)


SCRIPT = """
import glob, json, os
from upmass_onboard import files, record
for path in glob.glob(os.environ["INBOX"] + "/*"):
    image = files.load_image(path)
    found = [image.dtype, image.shape, image[1:].full_scale, sum(image.copy_to_host())]
    record.figure(os.path.basename(path), json.dumps(found))
"""


def test_a_rehearsal_reads_what_the_ground_reads(tmp_path):
    (inbox := tmp_path / "inbox").mkdir()
    tifffile.imwrite(
        inbox / "bands", COLOURS.astype("int16").T - 99, planarconfig="contig", photometric="minisblack"
    )
    for kind in ("PNG", "JPEG"):
        (inbox / kind).write_bytes(by_pillow(COLOURS, kind))
    (inbox / "pgm").write_bytes(b"P2 1 2 4095 3900 7")
    (tmp_path / "main.py").write_text(SCRIPT)
    report = upmass.rehearse(tmp_path / "main.py", inbox=inbox, gpu=False)
    wanted = {file.name: read_image(file) for file in inbox.iterdir()}
    assert {each.name: json.loads(each.value) for each in report.figures} == {
        name: [x.dtype.name, list(x.shape), full_scale, x.sum()] for name, (x, full_scale) in wanted.items()
    }


@pytest.mark.parametrize(("call", "flies"), [("save_png", False), ("save_jpeg", True), ("load_image", True)])
def test_the_codecs_fly_only_with_a_job_that_calls_them(tmp_path, call, flies):
    (tmp_path / "main.py").write_text(f"from upmass_onboard import files\nprint(files.{call})\n")
    built = upmass.build(tmp_path / "main.py", tmp_path / "out")
    assert any(file.path.endswith("/images.py") for file in built.files) == flies
