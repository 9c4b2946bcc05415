import shutil
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

import upmass
from support.example_runs import EXAMPLES, Run, truth_of
from upmass.job import load_job

JOB = EXAMPLES / "landcover"
# What a deploy sends besides the update itself: its packing, and the change to the list of files.
PACKING_BYTES = 300


@pytest.fixture
def job(tmp_path):
    """As in a clone: with no samples, so nothing can be rounded."""
    return shutil.copytree(JOB, tmp_path / "landcover", ignore=shutil.ignore_patterns("samples"))


def compiled(job):
    return {path.relative_to(job): path.read_bytes() for path in job.glob("compiled/**/*") if path.is_file()}


def make(job, script, *arguments):
    subprocess.run([sys.executable, script, *arguments], cwd=job, check=True)


def classes_on_map(run):
    (plot,) = upmass.review(run.folder, run.run_id).plots
    return [[plot.classes[number] for number in row] for row in run.picture("map.png")]


def test_a_clone_rehearses_to_the_true_map_and_shares(rehearse, job):
    run, truth = Run(rehearse(job)[1]), truth_of(job / "made-up.jpg")
    assert compiled(job) == compiled(JOB)
    assert run.figures == {"frame": "made-up.jpg"}
    assert classes_on_map(run) == truth
    assert {row["class"]: (row["tiles"], row["share"]) for row in run.tables["land cover"]} == {
        name: (count, count / np.size(truth)) for name, count in Counter(np.ravel(truth)).items()
    }


def test_the_update_fits_its_budget_and_sees_through_haze(
    job, tmp_path, example_settings, python36, bubblewrap
):
    make(job, "make_tiles.py", "hazy", "--hazy", "--seed", "2", "--count", "20")
    make(job, "make_frame.py", "hazy", "hazy.png")
    make(job, "make_tiles.py", "samples", "--hazy", "--count", "20")
    board = {"inbox": job / "hazy.png", "python36": python36, "gpu": False}
    with upmass.start_twin(settings=example_settings, **board) as twin:
        settings = twin.settings(tmp_path / "home")
        upmass.deploy("FM1", job, settings=settings)
        twin.advance_until_idle()

        shutil.copy(job / "landcover-hazy.onnx", job / "landcover.onnx")
        (update,) = upmass.deploy("FM1", job, settings=settings).runs
        twin.advance_until_idle()
        upmass.pull("FM1", tmp_path / "down", settings=settings)

    budget = load_job(job).spec.models["landcover"].update_budget
    assert (job / "compiled/models/landcover/1.weights").stat().st_size <= budget
    assert 0 < update.uplink_bytes <= budget + PACKING_BYTES

    right = {}
    for result in (tmp_path / "down").rglob("*.result.json"):
        run = Run(result.parent)
        assert run.figures == {"frame": "hazy.png"}
        found = np.array(classes_on_map(run))
        right[run.run_id == update.run_id] = np.mean(found == truth_of(job / "hazy.png"))
    assert right[False] < 0.7
    assert right[True] >= 0.95


@pytest.mark.parametrize("name", ["landcover.onnx", "landcover-hazy.onnx"])
def test_the_models_hold_no_stack_trace(name):
    assert b".py" not in (JOB / name).read_bytes()
