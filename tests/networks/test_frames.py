"""Whole frames: tiles cut and normalised on the GPU, their scores, and stitched maps."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto

from support.networks import Board, Builder, assert_close, by_onnxruntime, classifier, write_models

MAPS = ("plain", "channels-last", "last-to-first", "uint8", "doubled")
RNG = np.random.default_rng(0)
FRAME = RNG.integers(0, 256, (40, 53, 3), "uint8")


def mapper(kind):
    """Two 3 x 3 convolutions, so a pixel of the map depends on those within 2 of it."""
    b = Builder()
    if kind in ("channels-last", "last-to-first"):
        x = b("Transpose", b.input("n", "h", "w", 3), perm=[0, 3, 1, 2])
    elif kind == "uint8":
        x = b(
            "Div", b("Cast", b.input("n", 3, "h", "w", dtype=TensorProto.UINT8), to=TensorProto.FLOAT), 255.0
        )
    else:
        x = b.input("n", 3, "h", "w")
    x = b("Sigmoid", b.conv(b("Relu", b.conv(x, 3, 4)), 4, 3))
    if kind == "doubled":
        x = b("Resize", x, "", [1.0, 1.0, 2.0, 2.0])
    if kind == "unpadded":
        x = b.conv(x, 3, 3, pads=[0] * 4)
    if kind == "classes":
        x = b("ArgMax", x, axis=1, keepdims=0)
    return b.model(b("Transpose", x, perm=[0, 2, 3, 1]) if kind == "channels-last" else x)


@pytest.fixture(scope="module")
def run(python36, kernel_cache, tmp_path_factory):
    models = {kind: mapper(kind) for kind in (*MAPS, "classes", "unpadded")}
    models |= {"tiles": classifier(), "fixed": classifier(batch=4)}
    script = "from upmass_onboard import files, frames, nn"
    job = write_models(tmp_path_factory.mktemp("job"), models, f"{script}\nframes.stitch")
    onnx.save(classifier(), job / "declared.onnx")
    with (job / "upmass.toml").open("a") as file:
        file.write('[models.declared]\nfile = "declared.onnx"\nexact = true\n')
        file.write("bands = [4, 0, 2]\nscale = 0.01\nmean = [0.4, 0.5, 0.6]\nstd = 0.25\n")
    board = Board(python36, kernel_cache).stage(job)

    def run(call, frame=FRAME):
        frame.tofile(board.folder / "frame")
        load = f"frame = files.load('frame', {frame.dtype.name!r}, {frame.shape})"
        step = board.run(f"{script}\n{load}\nfiles.save_npy('out.npy', frames.{call})")
        run.plots = step.said("plots")
        return step.output if step.status else np.load(board.folder / "out.npy")

    with board:
        yield run


def whole(kind, frame=FRAME):
    """The network over the frame in one piece, as (height, width, channels)."""
    x = frame.transpose(2, 0, 1)[None].astype("float32") / 255
    return np.atleast_3d(np.moveaxis(by_onnxruntime(mapper(kind), x)[0][0], 0, -1))


@pytest.mark.parametrize(("name", "dtype"), [("tiles", "uint8"), ("tiles", "uint16"), ("fixed", "float32")])
def test_each_tile_is_normalised_and_scored(run, name, dtype):
    frame = FRAME.astype(dtype) * {"uint8": 1, "uint16": 257, "float32": np.float32(1 / 255)}[dtype]
    normalised = ((FRAME / 255 - [0.4, 0.5, 0.6]) / 0.25).astype("float32").transpose(2, 0, 1)
    tiles = [normalised[:, y : y + 16, x : x + 16] for y in (0, 16, 24) for x in (0, 16, 32, 37)]
    found = run(f"classify(nn.load({name!r}), frame, mean=[0.4, 0.5, 0.6], std=0.25)", frame)
    assert_close([found], [by_onnxruntime(classifier(), np.stack(tiles))[0].reshape(3, 4, 5)])


@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_the_job_files_settings_hold_unless_the_call_has_its_own(run, dtype):
    frame = RNG.integers(-128, 128, (16, 16, 6)).astype(dtype)

    def scores(x):
        return [by_onnxruntime(classifier(), np.float32([x.transpose(2, 0, 1)]))[0][None]]

    declared = (frame[:, :, [4, 0, 2]] * 0.01 - [0.4, 0.5, 0.6]) / 0.25
    assert_close([run("classify(nn.load('declared'), frame)", frame)], scores(declared))
    own = run("classify(nn.load('declared'), frame, bands=[1, 1, 5], mean=0)", frame)
    assert_close([own], scores(frame[:, :, [1, 1, 5]] * 0.01 / 0.25))
    plain = run("classify(nn.load('tiles'), frame, bands=[0, 1, 2])", frame)
    assert_close([plain], scores(frame[:, :, :3] / np.iinfo(dtype).max))


def test_grey_serves_as_colour_as_it_does_in_samples(run):
    call = "classify(nn.load('tiles'), frame)"
    assert_close([run(call, FRAME[:, :, 0].copy())], [run(call, FRAME[:, :, [0, 0, 0]].copy())])


def test_alpha_is_ignored(run):
    call = "classify(nn.load('tiles'), frame)"
    assert_close([run(call, np.dstack([FRAME, FRAME[:, :, 0]]))], [run(call)])


@pytest.mark.parametrize("name", MAPS)
def test_patches_that_overlap_enough_leave_no_seam(run, name):
    found = run(f"stitch(nn.load({name!r}), frame, size=(16, 20), overlap=4)")
    assert_close([found], [whole("doubled" if name == "doubled" else "plain")])


def test_a_uint8_map_is_ready_to_save(run):
    found = run("stitch(nn.load('plain'), frame, size=16, overlap=4, dtype='uint8')")
    assert found.dtype == "uint8" and np.abs(found - whole("plain") * 255).max() <= 0.501


def test_class_numbers_are_stitched_as_they_are(run):
    found = run("stitch(nn.load('classes'), frame, size=16, overlap=4, dtype='uint8')")
    np.testing.assert_array_equal(found[:, :, 0], whole("plain").argmax(2))
    assert run.plots == [{"file": "out.npy", "classes": []}]  # so the report draws it in colours


def test_a_frame_smaller_than_a_patch_keeps_its_size(run):
    found = run("stitch(nn.load('plain'), frame, size=64)")
    assert found.shape == FRAME.shape and run.plots == []
    assert_close([found[:-2, :-2]], [whole("plain")[:-2, :-2]])


@pytest.mark.parametrize(
    ("call", "frame", "message"),
    [
        ("stitch(nn.load('plain'), frame)", FRAME, "takes images of any size: choose one"),
        ("stitch(nn.load('unpadded'), frame, size=16)", FRAME, "not the tile scaled by a whole factor"),
        ("stitch(nn.load('tiles'), frame)", FRAME, "gives scores, not a map"),
        ("classify(nn.load('tiles'), frame, overlap=16)", FRAME, "the overlap must be"),
        ("classify(nn.load('tiles'), frame, mean=[0, 0])", FRAME, "one for each of the 3 channels"),
        ("classify(nn.load('tiles'), frame)", FRAME[:, :, :2].copy(), "takes 3 channels, not 2"),
        ("classify(nn.load('declared'), frame)", FRAME, "numbered from 0 to 2"),
        ("classify(nn.load('tiles'), frame)", FRAME.astype("int32"), "uint8, uint16, int8, int16, float32"),
    ],
)
def test_mistakes_are_named(run, call, frame, message):
    assert message in run(call, frame)
