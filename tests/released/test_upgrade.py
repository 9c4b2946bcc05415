"""An upgrade books nothing: releases that differ only in upmass's own files are the same job."""

import dataclasses
import shutil

import pytest

import upmass
from support.jobs import write_job
from support.released import copy_of
from support.service import twin_fixture  # noqa: F401
from upmass.builder import assemble_release, build_job, identify, runtime
from upmass.builder.identity import SHIPPED_JOBS
from upmass.job import bundled_job

pytestmark = pytest.mark.usefixtures("bubblewrap")

SCRIPT = "from upmass_onboard import files, gpu\nprint('said one')\n"
KERNELS = '[kernels]\nlibrary = ["add:int32", "tonemap"]'


@pytest.fixture
def job(tmp_path):
    return write_job(tmp_path / "job", {"main.py": SCRIPT}, top=KERNELS)


@pytest.mark.parametrize("name", SHIPPED_JOBS)
def test_a_bundled_job_is_known_as_shipped_until_it_is_edited(name, tmp_path):
    copy = shutil.copytree(bundled_job(name), tmp_path / name)
    identity = identify(build_job(copy, tmp_path).release)
    assert identity.is_bundled, f"add {identity.job_hash} to SHIPPED_JOBS"
    with next(copy.glob("*.py")).open("a") as script:
        script.write("print('mine')\n")
    assert identify(build_job(copy, tmp_path).release).job_hash != identity.job_hash


def test_a_quota_set_to_the_default_is_the_job_that_was_booked_without_it_before_an_upgrade(tmp_path):
    plain, chosen = (
        identify(build_job(write_job(tmp_path / "job", steps=["true"], top=top), tmp_path).release)
        for top in ("", 'held_quota = "1 GB"')
    )
    assert chosen.matches("a release with an older runtime", plain.job_hash)
    assert not chosen.matches(plain.release_id, plain.job_hash)


def test_a_jobs_own_kernel_counts_by_its_source_and_not_its_ptx(tmp_path):
    built = build_job(bundled_job("starter"), tmp_path)

    def job_hash(**changes):
        kernels = [dataclasses.replace(kernel, **changes) for kernel in built.kernels]
        return identify(assemble_release(built.job, kernels), kernels).job_hash

    assert job_hash() == job_hash(ptx=built.kernels[0].ptx + b"\n") != job_hash(source_hash="edited")


def test_a_later_upgrade_is_recognised_from_the_window_alone(twin, tmp_path, job, monkeypatch):
    before = upmass.deploy("FM1", job, settings=twin.settings(tmp_path / "home"))
    source = runtime._source
    monkeypatch.setattr(runtime, "_source", lambda name: source(name) + b"newer = 1\n")
    for options in ({}, {"replace": True}):
        after = upmass.deploy("FM1", job, settings=twin.settings(tmp_path / "elsewhere"), **options)
        assert after.release != before.release
        assert [(run.run_id, run.state) for run in after.runs] == [(before.runs[0].run_id, "already booked")]


@pytest.mark.parametrize(("folder", "booked_as"), [("2/job", "27e517af61e9"), ("maps-2", "e69307e17b42")])
def test_a_job_that_cuts_frames_has_the_hash_that_0_2_gave_it(tmp_path, folder, booked_as):
    job = copy_of(folder, tmp_path)
    with (job / "main.py").open("a") as script:
        script.write("from upmass_onboard import frames\n")
    built = build_job(job, tmp_path)
    assert identify(built.release, built.kernels).job_hash == booked_as
