"""What holds for every example, and the small ones."""

import os
import shutil
import subprocess
import sys

import pytest

import upmass
from support import example_study
from support.example_runs import EXAMPLES, Run
from upmass.job import bundled_job, load_job
from upmass.kernels import requests, store

JOBS = sorted(file.parent for file in EXAMPLES.glob("*/upmass.toml"))


def is_fresh(folder):
    found = requests.module_requests(load_job(folder), [])
    return all(store.load_fresh(record, request, folder) for record, request in found.items())


# As the tests are collected, because any check or rehearsal recompiles what is stale.
STALE = [job.name for job in JOBS if not is_fresh(job)]


def test_the_committed_kernels_are_fresh():
    assert STALE == [], "run `upmass check` on each, and commit its compiled/ folder"


def test_an_edited_kernel_counts_as_stale(tmp_path):
    job = shutil.copytree(EXAMPLES / "camera", tmp_path / "camera")
    kernels = job / "camera_kernels.py"
    kernels.write_text(kernels.read_text().replace("MAX_TINT = 40", "MAX_TINT = 41"))
    assert not is_fresh(job)


@pytest.mark.parametrize("job", JOBS, ids=lambda job: job.name)
def test_each_checks_with_no_warning_and_is_listed(job, example_settings):
    warnings = upmass.check(job, settings=example_settings).warnings
    assert [each for each in warnings if job.name != "camera" or "PLACEHOLDER" not in each.message] == []
    assert f"upmass rehearse examples/{job.name}" in (job / "README.md").read_text()
    assert f"]({job.name}/)" in (EXAMPLES / "README.md").read_text()


@pytest.mark.parametrize("job", ["hello", "hello/hello.sh"])
def test_hello(rehearse, job):
    _, down = rehearse(EXAMPLES / job, parameters={"name": "Tromsø"})
    assert Run(down).file("hello.txt").read_text("utf-8").startswith("Hello, Tromsø! This is visit 1,")


def test_the_vector_study_matches_numpy_and_its_reference(rehearse):
    report, down = rehearse(example_study.JOB)
    example_study.judge(down)
    assert "checksums.csv matches expected.csv." in report.notes
    assert {(row["ms"], row["gb_s"]) for row in Run(down).tables["vector add"]} == {(None, None)}


def test_the_probe(rehearse):
    report, down = rehearse(bundled_job("probe"))
    run = Run(down)
    assert [step.status for step in report.steps] == ["pass", "skipped", *["pass"] * 5]
    assert run.figures["cuDNN GPU memory"] is None  # the emulator has no costs to report
    assert run.figures["Python"].startswith("3.6.")
    assert {"ctypes", "numpy"} & set(run.file("python-modules.txt").read_text().split()) == {"ctypes"}
    assert {"bash", "curl"} & set(run.file("commands.txt").read_text().split()) == {"bash"}


def test_the_loop_from_python(tmp_path, python36, bubblewrap):
    done = subprocess.run(
        [sys.executable, EXAMPLES / "python_loop.py", tmp_path],
        env=os.environ | {"UPMASS_PYTHON36": str(python36)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "is booked, after 0 bytes of uplink" in done.stdout
    assert "Hello, Earth! This is visit 1," in done.stdout
    assert "Hello, Moon! This is visit 2," in done.stdout
    assert len(list(tmp_path.glob("hello-*.html"))) == 2


def test_vector_add_in_cuda_c(rehearse):
    _, down = rehearse(EXAMPLES / "cuda_c")
    assert Run(down).figures["last sum"] == 1.5 * 49999
