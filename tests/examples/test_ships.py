import shutil

import numpy as np
from PIL import Image

from support.example_runs import EXAMPLES, Run, ground_script
from upmass.networks import boxes

JOB = EXAMPLES / "ships"


def test_a_clone_finds_each_ship_once_and_sends_its_picture(rehearse, tmp_path):
    job = shutil.copytree(JOB, tmp_path / "ships", ignore=shutil.ignore_patterns("samples"))
    pixels, truth = ground_script("ships/make_frame.py")["make_scene"](np.random.default_rng(0), 480, 640)
    Image.fromarray(pixels).save(tmp_path / "sea.pgm")
    run = Run(rehearse(job, inbox=tmp_path / "sea.pgm")[1])

    edges = [[row[side] for side in ("left", "top", "right", "bottom")] for row in run.tables["ships"]]
    assert run.figures == {"ships": len(truth)}
    assert boxes.hits(*(np.pad(each, [(0, 0), (0, 2)]) for each in (edges, truth))).all()
    for row, (left, top, right, bottom) in zip(run.tables["ships"], edges, strict=True):
        around = pixels[max(top - 8, 0) : bottom + 8, max(left - 8, 0) : right + 8]
        np.testing.assert_array_equal(run.picture(row["picture"]), around)


def test_the_model_holds_no_path():
    assert b".py" not in (JOB / "ships.onnx").read_bytes()
