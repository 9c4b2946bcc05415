"""Networks that flew or were trained elsewhere, on their own real inputs, through deploys to the twin."""

import io
import shutil
import zipfile

import numpy as np
import onnx
import pytest
from PIL import Image

import upmass
from support.networks import SHARED, assert_close, by_onnxruntime, needs_shared, write_models
from upmass.twin import BoardOptions

pytestmark = needs_shared

CLASSIFY = """
import os
from upmass_onboard import files, nn
x = files.load(os.environ["INBOX"] + "/x", "float32").reshape(-1, 3, 64, 64)
files.save_npy(os.environ["OUTBOX"] + "/out.npy", nn.load("net")(x))
"""
DENOISE = """
import os
from upmass_onboard import files, frames, nn
frame = files.load_image(os.environ["INBOX"] + "/x")
clean = frames.stitch(nn.load("net"), frame, size=224, dtype="uint8")
files.save_npy(os.environ["OUTBOX"] + "/out.npy", clean)
files.save_jpeg(os.environ["OUTBOX"] + "/clean.jpg", clean)
"""


def images(archive, folder=""):
    """As the networks take them: RGB / 255, with the channels first."""
    with zipfile.ZipFile(SHARED / archive) as files:
        names = sorted(name for name in files.namelist() if name.startswith(folder) and name.endswith("g"))
        pixels = np.stack([np.asarray(Image.open(io.BytesIO(files.read(name)))) for name in names])
    return pixels.transpose(0, 3, 1, 2).astype("float32") / 255


def hazy(x):
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)], "edge")
    mean = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3)).mean((4, 5))
    return ((x + mean) / 2 * np.array([0.85, 0.9, 0.8]).reshape(3, 1, 1) + 0.08).astype("float32")


def model(name):
    return onnx.load(SHARED / f"{name}.onnx")


@pytest.fixture
def fly(tmp_path, python36, kernel_cache):
    """Deploys the job, and returns the bytes that went up and the array that came down."""
    (tmp_path / "inbox").mkdir()
    with upmass.Twin(BoardOptions(kernel_cache, python36=python36), inbox=tmp_path / "inbox") as twin:

        def fly(job):
            settings = twin.settings(tmp_path / "home")
            run = upmass.deploy("FM1", job, settings=settings).runs[0]
            twin.advance_until_idle()
            report = upmass.review(run.run_id, settings=settings)
            assert report.verdict == "pass", report.causes
            return run.uplink_bytes, np.load(
                next(file.path for file in report.files if file.name.endswith(".npy"))
            )

        yield fly


def test_landcover_in_75_kb_and_its_update_in_10(fly, tmp_path):
    job, tiles = tmp_path / "job", images("eurosat-test.zip")
    write_models(job, {"net": model("landcover")}, CLASSIFY, budget="75 KB", samples="tiles")
    shutil.unpack_archive(SHARED / "eurosat-samples.zip", job / "tiles")
    tiles.tofile(tmp_path / "inbox/x")
    sent, scores = fly(job)
    agreement = np.mean(scores.argmax(1) == by_onnxruntime(model("landcover"), tiles)[0].argmax(1))
    (facts,) = upmass.check(job).models
    print(f"landcover: {facts.bytes:,} bytes, {sent:,} deployed, {agreement:.1%}")
    assert facts.bytes <= 75_000 and agreement >= 0.99

    settings = {"budget": "75 KB", "update_budget": "10 KB", "samples": "hazy.npy"}
    write_models(job, {"net": model("landcover-tuned")}, CLASSIFY, **settings)
    np.save(job / "hazy.npy", hazy(images("eurosat-samples.zip")))
    hazy(tiles).tofile(tmp_path / "inbox/x")
    sent, scores = fly(job)
    agreement = np.mean(
        scores.argmax(1) == by_onnxruntime(model("landcover-tuned"), hazy(tiles))[0].argmax(1)
    )
    print(f"its update: {sent:,} deployed, {agreement:.1%}")
    assert sent <= 11_000 and agreement >= 0.99


def test_the_denoiser_in_70_kb_matches_the_spacecraft(fly, tmp_path):
    noisy, flown = images("opssat-frames.zip", "in/"), images("opssat-frames.zip", "out/")
    job = write_models(
        tmp_path / "job", {"net": model("denoiser")}, DENOISE, budget="70 KB", samples="some.npy"
    )
    np.save(job / "some.npy", noisy[:9])
    # Frames that were no samples, one above the other.
    strip = np.rint(np.concatenate(noisy[9:15].transpose(0, 2, 3, 1)) * 255).astype("uint8")
    Image.fromarray(strip).save(tmp_path / "inbox/x", "PNG")
    sent, clean = fly(job)
    decibels = -10 * np.log10(np.mean((clean / 255 - np.concatenate(flown[9:15].transpose(0, 2, 3, 1))) ** 2))
    print(f"denoiser: {sent:,} deployed, {decibels:.1f} dB")
    assert sent <= 105_000 and decibels >= 48


def test_exact_weights_give_onnxruntimes_outputs(board, tmp_path):
    tiles, frames = images("eurosat-samples.zip")[::40], images("opssat-frames.zip", "in/")[:2]
    larger = np.pad(frames, [(0, 0), (0, 0), (64, 64), (64, 64)], "reflect")
    inputs = {
        "fastestdet": larger,
        "denoiser": frames[:, :, :96, :160],
        "landcover": tiles,
        "landcover-tuned": hazy(tiles),
    }
    models = {name: model(name) for name in inputs}
    found = board.outputs(write_models(tmp_path, models), {name: [[x]] for name, x in inputs.items()})
    for name, x in inputs.items():
        wanted = np.concatenate([by_onnxruntime(models[name], row[None])[0] for row in x])
        print(name, np.abs(found[name][0][0] - wanted).max() / np.abs(wanted).max())
        assert_close(found[name][0], [wanted])
