import subprocess

import numpy as np
import pytest
from PIL import Image

from support.example_camera import JOB, compare, judge, make_input
from support.example_runs import Run, truth_of
from upmass.job import load_job


def sea(width, height):
    return np.full((height, width, 3), (18, 48, 84), np.uint8)


def test_a_frame_comes_down_as_its_ships(rehearse, tmp_path):
    given = make_input(tmp_path)
    truth = truth_of(given["capture"])
    assert len(truth["targets"]) == 8
    assert {decoy["kind"] for decoy in truth["decoys"]} == {"puff", "islet", "lighthouse", "roof"}
    _, down = rehearse(JOB, **given)
    judge(down, **given)
    assert Run(down).bytes_down() < 100_000


@pytest.mark.parametrize("seed", range(1, 3))
def test_every_planted_ship_and_no_decoy(run_step, tmp_path, seed):
    given = make_input(tmp_path, seed, 1201, 903)
    assert truth_of(given["capture"])["targets"]
    judge(run_step(JOB, **given), **given)


def test_the_judges_notice_a_miss(run_step, tmp_path):
    given = make_input(tmp_path, 1, 640, 480)
    down, blind = run_step(JOB, **given), run_step(JOB, bright=230, **given)
    compare(down, run_step(JOB, **given))
    with pytest.raises(AssertionError):
        compare(down, blind)
    with pytest.raises(AssertionError):
        judge(blind, **given)


def test_a_crowded_sea_still_comes_down_small(run_step, tmp_path):
    frame = sea(1000, 1000)
    y, x = np.mgrid[:1000, :1000]
    frame[(y % 36 < 3) & (x % 36 < 3)] = 230
    Image.fromarray(frame).save(tmp_path / "fleet.ppm")
    run = Run(run_step(JOB, tmp_path / "fleet.ppm"))
    assert (run.figures["targets"], len(run.tables["targets"]), len(run.pictures())) == (26 * 26, 500, 16 + 1)


@pytest.mark.parametrize(("side", "cloud"), [(1, 0), (100, 1)])
def test_a_tiny_frame_and_an_overcast_one(run_step, tmp_path, side, cloud):
    Image.fromarray(sea(side, side) | np.uint8(255 * cloud)).save(tmp_path / "flat.ppm")
    run = Run(run_step(JOB, tmp_path / "flat.ppm"))
    assert run.figures == {"cloud fraction": cloud, "water fraction": 1 - cloud, "targets": 0}


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (b"GIF89a", "it is not PNG, JPEG"),
        (b"P6\n# note\n2 2\n255\nabc", "it has 3 of its 12 bytes"),
    ],
)
def test_a_bad_frame_is_named(run_step, tmp_path, data, said):
    (tmp_path / "bad").write_bytes(data)
    with pytest.raises(RuntimeError, match=f"^The capture is not a usable frame: .*/bad: {said}"):
        run_step(JOB, tmp_path / "bad")


def test_the_placeholder_fails_and_says_what_it_is():
    done = subprocess.run(load_job(JOB).spec.capture.run, capture_output=True, text=True)
    assert (done.returncode, done.stdout[:12]) == (1, "PLACEHOLDER:")


@pytest.mark.parametrize(
    ("name", "mode", "water"),
    [
        ("deep.png", "RGBA", (12, 15, 19)),
        ("bay.jpg", "RGB", (80, 92, 76)),
        ("grey.png", "I;16", (30, 30, 30)),
    ],
)
def test_a_red_hull_on_water_that_is_not_blue(run_step, tmp_path, name, mode, water):
    frame = np.full((200, 300, 3), water, np.int16) + np.random.default_rng(0).integers(-3, 4, (200, 300, 1))
    frame[95:105, 70:130] = (200, 90, 60)
    frame[:, 240:] = (150, 130, 90)  # a shore
    image = (
        Image.fromarray(np.uint16(frame[..., 0]) * 257)
        if mode == "I;16"
        else Image.fromarray(np.uint8(frame)).convert(mode)
    )
    image.save(tmp_path / name)
    run = Run(run_step(JOB, tmp_path / name))
    [ship] = run.tables["targets"]
    assert (ship["x"], ship["y"]) == pytest.approx((100, 100), abs=2)
    assert run.figures["water fraction"] == pytest.approx(0.79, abs=0.02)


def save_ship(path, white, stated=None, brightness=230):
    """A PPM file of one ship at sea, whose samples go up to `white` and whose header says `stated`."""
    frame, stated = sea(96, 96), stated or white
    frame[46:50, 46:50] = brightness
    samples = np.rint(frame * (white / 255)).astype(">u2" if stated > 255 else "u1")
    path.write_bytes(b"P6\n# a camera\n96 96\n%d\n" % stated + samples.tobytes())
    return path


def test_a_ppm_gives_the_same_whatever_its_full_scale(run_step, tmp_path):
    clean = run_step(JOB, save_ship(tmp_path / "a", 255))
    assert Run(clean).figures["targets"] == 1
    for white in (4095, 1000):
        compare(clean, run_step(JOB, save_ship(tmp_path / "a", white)))
    assert Run(run_step(JOB, save_ship(tmp_path / "a", 100))).figures == Run(clean).figures


def test_few_bits_in_a_file_of_sixteen_are_named(run_step, tmp_path):
    with pytest.raises(RuntimeError, match=r"^No sample uses over 12 of its 16 bits\. Set bits"):
        run_step(JOB, save_ship(tmp_path / "a", 4095, 65535))
    assert Run(run_step(JOB, tmp_path / "a", bits=12)).figures["targets"] == 1
    assert "over 14 of" in Run(run_step(JOB, save_ship(tmp_path / "a", 16383, 65535))).figures["warning"]
