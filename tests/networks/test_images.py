"""`files.load_image` and `save_jpeg`, with the real ImageMagick and with its stand-in."""

import io
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from upmass.twin.payload.imagemagick import imagemagick_stand_in
from upmass_onboard import images

CONVERT = "/usr/bin/convert"
pytestmark = pytest.mark.skipif(not Path(CONVERT).exists(), reason="needs ImageMagick")


@pytest.fixture(params=["ImageMagick", "stand-in"], autouse=True)
def decoder(request, monkeypatch):
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    with tempfile.TemporaryDirectory() as folder, imagemagick_stand_in(Path(folder)):
        monkeypatch.setattr(images, "REHEARSAL", folder if request.param == "stand-in" else "")
        yield


def picture(channels, dtype):
    shape = (9, 14, channels)[: 2 if channels == 1 else 3]
    return np.random.default_rng(channels).integers(0, np.iinfo(dtype).max, shape, dtype)


def saved(pixels, kind, *options):
    layout = {2: "gray"}.get(pixels.ndim) or "rgba"[: pixels.shape[2]]
    size, depth = f"{pixels.shape[1]}x{pixels.shape[0]}", str(8 * pixels.itemsize)
    command = [
        CONVERT,
        "-size",
        size,
        "-depth",
        depth,
        "-endian",
        "LSB",
        f"{layout}:-",
        *options,
        f"{kind}:-",
    ]
    return subprocess.run(command, input=pixels.tobytes(), capture_output=True, check=True).stdout


def decoded(data):
    pixels, dtype, shape = images.decode(data)
    return np.frombuffer(pixels, dtype).reshape(shape)


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
@pytest.mark.parametrize(
    ("channels", "kind", "options"),
    [
        *((channels, kind, []) for channels in (1, 3) for kind in ("png", "tiff", "pnm")),
        (4, "png", []),
        (3, "png", ["-interlace", "PNG"]),
        (3, "tiff", ["-compress", "LZW", "-define", "tiff:endian=msb"]),
    ],
)
def test_lossless_files_give_their_samples(channels, kind, options, dtype):
    pixels = picture(channels, dtype)
    np.testing.assert_array_equal(decoded(saved(pixels, kind, *options)), pixels, strict=True)


@pytest.mark.parametrize("channels", [1, 3])
def test_a_jpeg_is_written_small_and_read_back(channels):
    ramp = np.add.outer(np.arange(96), np.arange(128)).astype("uint8")
    pixels = ramp if channels == 1 else np.dstack([ramp, ramp // 2, 255 - ramp])
    data = images.encode_jpeg(pixels.tobytes(), 96, 128, channels, 85)
    assert len(data) < pixels.size / 5
    for found in (decoded(data), np.asarray(Image.open(io.BytesIO(data)))):
        assert found.shape == pixels.shape and np.abs(found.astype(int) - pixels).mean() < 2


@pytest.mark.parametrize("kind", ["png", "jpeg", "tiff", "pnm"])
def test_a_file_that_is_cut_short_is_an_error(kind):
    data = saved(np.tile(picture(3, "uint8"), (9, 9, 1)), kind)
    with pytest.raises(ValueError, match=r"\w"):
        decoded(data[: len(data) * 2 // 3])


def test_a_jpeg_with_padding_before_its_end_is_read():
    data = saved(picture(3, "uint8"), "jpeg")
    np.testing.assert_array_equal(decoded(data[:-2] + bytes(42) + data[-2:]), decoded(data))


def test_other_formats_never_reach_imagemagick():
    with pytest.raises(ValueError, match="not PNG, JPEG, TIFF or PNM"):
        decoded(b'<svg xmlns="http://www.w3.org/2000/svg" width="2" height="2"/>')
