import numpy as np
import pytest
from PIL import Image

from support.example_image import JOB, compare, judge, judge_samples, make_input
from support.example_runs import Run, ground_script

SCRIPT = ground_script("image/make_frame.py")


def test_every_kernel_agrees_with_scipy_and_scikit_image(rehearse, run_step, tmp_path):
    given = make_input(tmp_path)
    _, down = rehearse(JOB, **given)
    judge(down, **given)
    assert Run(down).bytes_down() < 100_000
    compare(down, run_step(JOB, inbox=tmp_path))

    other = make_input(tmp_path, seed=1)
    with pytest.raises(AssertionError):
        judge(down, **other)
    with pytest.raises(AssertionError):
        compare(down, run_step(JOB, inbox=tmp_path))


def test_a_missing_frame_fails_by_name(rehearse):
    report, _ = rehearse(JOB)
    assert report.verdict == "fail"
    assert "No frame is at /inbox/frame.*" in report.causes[0].lines[-1].text


@pytest.mark.parametrize(
    ("header", "shape", "top"),
    [
        (b"P5 301 7 255\n", (7, 301, 1), 255),
        (b"P5\n# GIMP\n#\n33 # 99 99\r\n517\r\n# 12 bits\n4095\n", (517, 33, 1), 4095),
        (b"P6#tight\n40\t30 65535#last\n", (30, 40, 3), 65535),
        (b"P6\n1 1\n255\n", (1, 1, 3), 255),
        (b"P5\n9 9\n1\n", (9, 9, 1), 1),
    ],
)
def test_headers_as_programs_write_them(run_step, tmp_path, header, shape, top):
    samples = np.random.default_rng(0).integers(0, top + 1, shape)
    samples.flat[0] = min(10, top)  # in 8 bits a newline, which is not part of the header
    (tmp_path / "frame.pnm").write_bytes(header + samples.astype("u1" if top < 256 else ">u2").tobytes())
    judge_samples(run_step(JOB, inbox=tmp_path), samples, top)


@pytest.mark.parametrize("bits", [8, 10])
def test_a_raw_frame_is_sized_by_parameters(run_step, tmp_path, bits):
    SCRIPT["make_frame"](tmp_path / "shot [1].raw", 300, 201, bits)
    down = run_step(JOB, inbox=tmp_path, frame="shot [1].raw", width=300, height=201, bits=bits)
    judge_samples(down, SCRIPT["scene"](300, 201, 1, bits, 0), 2**bits - 1)


@pytest.mark.parametrize(
    ("data", "parameters", "said"),
    [
        (bytes(600), {}, "For a raw frame, give --set width"),
        (b"P2 1 1 255\n7\n", {}, "not a binary PGM or PPM"),
        (b"P5 " + b"# " * 50_000, {}, "not a binary PGM or PPM"),
        (b"P5 30 20 255\n" + bytes(599), {}, "it has 612 bytes, and 30 x 20 .* takes 613"),
        (b"P5 0 20 255\n", {}, "cannot be 0 x 20"),
        (bytes(1200), {"width": 30, "height": 20}, "it has 1200 bytes, and 30 x 20 .* takes 600"),
        (bytes(600), {"width": 30}, "cannot be 30 x 0"),
        (bytes(600), {"width": "30px", "height": 20}, "width is '30px'"),
        (bytes(600), {"width": 30, "height": 20, "bits": 32}, "bits is 32"),
    ],
    ids=range(9),
)
def test_a_bad_frame_is_named_with_its_fault(run_step, tmp_path, data, parameters, said):
    (tmp_path / "frame.x").write_bytes(data)
    with pytest.raises(RuntimeError, match=f"^Cannot read the frame .*/frame.x: .*{said}"):
        run_step(JOB, inbox=tmp_path, **parameters)


def test_two_frames_are_not_chosen_between(run_step, tmp_path):
    for name in ("frame.pgm", "frame.ppm"):
        (tmp_path / name).touch()
    with pytest.raises(RuntimeError, match=r"More than one frame.*holds: frame\.pgm, frame\.ppm"):
        run_step(JOB, inbox=tmp_path)


@pytest.mark.parametrize(
    ("name", "channels", "top"), [("frame.png", 4, 255), ("frame.png", 1, 65535), ("frame.jpg", 1, 255)]
)
def test_a_png_or_a_jpeg(run_step, tmp_path, name, channels, top):
    samples = np.random.default_rng(0).integers(0, top + 1, (30, 41, channels), np.min_scalar_type(top))
    Image.fromarray(samples.squeeze()).save(tmp_path / name)
    with Image.open(tmp_path / name) as image:
        saved = np.asarray(image).reshape(samples.shape)
    judge_samples(run_step(JOB, inbox=tmp_path), saved[..., :3], top)
