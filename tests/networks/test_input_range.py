"""A rehearsal fails where a network's input is far from its samples."""

import numpy as np
import pytest

import upmass
from support.networks import Board, classifier, write_models
from upmass.twin.payload.layout import wrapper

IMPORT = "from upmass_onboard import files, frames, gpu, nn\nnet = nn.load('net')\n"
RNG = np.random.default_rng(0)
FRAME = RNG.integers(0, 256, (32, 32, 3), "uint8")
NORMALISED = "mean=0.5, std=0.25"
FILLED = """
def filled(dtype, *values):
    pattern = array({"uint8": "B", "uint16": "H", "float32": "f"}[dtype], values)
    return gpu.zeros((16, 16, 3), dtype).fill(pattern)
"""


def write_job(folder, script):
    np.save(folder / "s.npy", (RNG.random((40, 3, 16, 16)) - 0.5) / 0.25)
    return write_models(folder, {"net": classifier(width=4)}, IMPORT + script, exact=True, samples="s.npy")


@pytest.fixture(scope="module")
def faults(python36, kernel_cache, tmp_path_factory):
    def faults(script):
        step = board.run(f"{IMPORT}frame = files.load('frame', 'uint8', {FRAME.shape})\n{FILLED}{script}")
        assert step.status == 0, step.output
        return step.said("fault")

    with Board(python36, kernel_cache) as board:
        board.stage(write_job(tmp_path_factory.mktemp("job"), ""))
        (board.rehearsal / "input_range.py").write_text(wrapper("input_range.py"))
        FRAME.tofile(board.folder / "frame")
        yield faults


@pytest.mark.parametrize(
    ("script", "words"),
    [
        (f"frames.classify(net, frame, scale=1, {NORMALISED})", "to 1.02e+03, lies far outside"),
        (f"frames.classify(net, frame, scale=1 / 4095, {NORMALISED})", "white would be only -1.75"),
        (f"frames.classify(net, filled('uint16', 9, 4095), {NORMALISED})", "scale=1/4095 for 12 bits"),
        ("frames.classify(net, filled('uint8', 60, 90))", "to 0.353, is not normalised"),
        ("net(filled('float32', 0.02, 0.97).reshape(1, 3, 16, 16))", "to 0.97, is not normalised"),
    ],
)
def test_each_wrong_scaling_is_named_even_after_a_right_one(faults, script, words):
    (fault,) = faults(f"frames.classify(net, frame, {NORMALISED})\n{script}")
    assert words in fault and "its samples, from -2 to 2" in fault


@pytest.mark.parametrize(
    "script",
    [
        f"frames.classify(net, filled('uint8', 1, 9), {NORMALISED})",
        f"frames.classify(net, filled('uint8', 130, 180), {NORMALISED})",
        "frames.classify(net, filled('uint8', 0, 0, 0, 230), mean=0.9, std=0.05)",
        f"frames.classify(net, filled('uint16', 9, 900), scale=1 / 65535, {NORMALISED})",
        f"net.samples_full_scale = 65535\nframes.classify(net, filled('uint16', 9, 900), {NORMALISED})",
        "net(filled('float32', -2, -1.9).reshape(1, 3, 16, 16))",
        "net(filled('float32', 0.1, 0.8).reshape(1, 3, 16, 16))",
    ],
    ids=["dark", "hazy", "black border", "stated scale", "deep samples", "dark directly", "hazy directly"],
)
def test_an_honest_frame_that_is_unlike_the_samples_is_no_fault(faults, script):
    assert faults(script) == []


def test_warming_up_and_a_hot_pixel_are_no_fault(faults):
    script = f"""
x = gpu.zeros((1, 3, 16, 16))
net(x)
net(x.fill(array("f", [-1, 1] * 100 + [1e6, float("nan")])))
frames.classify(net, frame, {NORMALISED})
"""
    assert faults(script) == []


def test_a_direct_call_fails_a_rehearsal(tmp_path, python36):
    job = write_job(tmp_path, "net(gpu.zeros((1, 3, 16, 16)).fill(200))")
    report = upmass.rehearse(job, settings=upmass.Settings(home=tmp_path / "home"), python36=python36)
    assert report.verdict == "fail"
    assert "model net, from 200 to 200, lies far outside" in report.steps[0].reason
