"""An upgrade costs nothing: what upmass 0.1 booked or planned is the same job to this version."""

import dataclasses
import shutil

import pytest

import upmass
from support.first_release import first_release_fixture  # noqa: F401
from support.jobs import write_job
from support.service import twin_fixture  # noqa: F401
from upmass.builder import assemble_release, build_job, identify, runtime
from upmass.builder.identity import SHIPPED_JOBS
from upmass.core.times import DAY
from upmass.job import bundled_job
from upmass.twin.faults import LostOnBoard

pytestmark = pytest.mark.usefixtures("bubblewrap")

SCRIPT = "from upmass_onboard import files, gpu\nprint('said one')\n"
KERNELS = '[kernels]\nlibrary = ["add:int32", "tonemap"]'
# The process dies once the second of three windows is booked, before it can record that.
KILLED = """
from upmass.tasking import TaskingClient
book, booked = TaskingClient.book, []
def book_and_die(client, request):
    booked.append(book(client, request))
    if len(booked) == 2:
        print("null", flush=True)
        os._exit(9)
    return booked[-1]
TaskingClient.book = book_and_die
"""


@pytest.fixture
def job(tmp_path):
    return write_job(tmp_path / "job", {"main.py": SCRIPT}, top=KERNELS)


def deploying(job, **options):
    return f"print(upmass.deploy('FM1', {job and str(job)!r}, **{options!r}).model_dump_json())"


def standing(twin):
    return [window for window in twin.history.windows if window.cancelled_at is None]


@pytest.mark.parametrize("which", ["the user's job", "the demo"])
def test_the_same_deploy_books_no_second_window(first_release, twin, tmp_path, job, which):
    job = job if which == "the user's job" else None
    old = first_release(deploying(job), twin, tmp_path / "home")
    sent = len(twin.history.uploads)
    for home in ("home", "a machine with no ledger"):
        new = upmass.deploy("FM1", job, settings=twin.settings(tmp_path / home))
        assert new.release != old["release"]
        assert [(run.run_id, run.state) for run in new.runs] == [(old["runs"][0]["run_id"], "already booked")]
    assert (len(twin.history.windows), len(twin.history.uploads)) == (1, sent)


def test_a_pointed_series_is_recognised_and_keeps_its_pointing(first_release, twin, tmp_path, job):
    options = {"over": "51.5,-0.1", "aperture": "IPI", "daylight": True, "every": "1d", "count": 3}
    old = [run["run_id"] for run in first_release(deploying(job, **options), twin, tmp_path / "home")["runs"]]
    mine, theirs = twin.settings(tmp_path / "home"), twin.settings(tmp_path / "elsewhere")
    twin.quirks.omit_parameters, twin.quirks.list_limit = True, 1
    assert [
        run.run_id for run in upmass.deploy("FM1", job, settings=mine, dry_run=True, **options).runs
    ] == old
    twin.quirks.omit_parameters, twin.quirks.list_limit = False, None
    assert [run.run_id for run in upmass.deploy("FM1", job, settings=theirs, **options).runs] == old
    moved = upmass.move(old[0], settings=mine).runs[0]
    passes = upmass.passes("FM1", options["over"], daylight=True, settings=mine)
    assert any(each.rise < moved.start < each.set for each in passes)
    (job / "main.py").write_text(SCRIPT.replace("one", "two"))
    upmass.deploy("FM1", job, replace=True, settings=twin.settings(tmp_path / "a third machine"))
    assert [window.parameters["adcs_config"]["aperture"] for window in standing(twin)] == ["IPI"] * 3


def test_the_first_release_flies_todays_window_arguments_and_opens_todays_ledger(
    first_release, twin, tmp_path, job
):
    settings = twin.settings(tmp_path / "home")
    old = first_release(deploying(job, over="51.5,-0.1", aperture="IPI"), twin, settings.home)["runs"][0]
    moved = upmass.move(old["run_id"], settings=settings).runs[0]
    arguments = standing(twin)[0].parameters["user_command"]["executable_arguments"]
    assert (moved.release, moved.uplink_bytes) == (old["release"], 0) and {"aim:IPI", "elev:10"} < {
        *arguments
    }
    twin.advance_until_idle()
    found = first_release("print(upmass.status().model_dump_json())", twin, settings.home)["runs"]
    assert {run["run_id"]: run["verdict"] for run in found} == {old["run_id"]: None, moved.run_id: "pass"}


def test_an_edited_job_is_another_job(first_release, twin, tmp_path, job):
    first_release(deploying(job), twin, tmp_path / "home")
    (job / "main.py").write_text(SCRIPT.replace("one", "two"))
    settings = twin.settings(tmp_path / "home")
    assert upmass.deploy("FM1", job, settings=settings).runs[0].state == "booked"
    assert upmass.rollback("FM1", settings=settings).runs[0].state == "already booked"


def test_an_unfinished_plan_is_finished_and_flies(first_release, twin, tmp_path, job):
    options = {"every": "3h", "count": 3, "again": True, "start": "+40h", "parameters": {"a": 1}}
    first_release(KILLED + deploying(job, **options), twin, tmp_path / "home")
    assert len(standing(twin)) == 2
    settings = twin.settings(tmp_path / "home")
    new = upmass.deploy("FM1", job, settings=settings, **options)
    assert (len(standing(twin)), new.uplink_bytes) == (3, 0)
    twin.advance_until_idle()
    assert [upmass.review(run.run_id, settings=settings).verdict for run in new.runs] == ["pass"] * 3


def test_a_lost_upload_of_the_earlier_release_is_sent_again(first_release, twin, tmp_path, job):
    twin.faults.add(LostOnBoard(), match=".pack")
    options = {"every": "3d", "count": 2}
    first, second = first_release(deploying(job, **options), twin, tmp_path / "home")["runs"]
    twin.advance(2 * DAY)
    settings = twin.settings(tmp_path / "home")
    assert upmass.review(first["run_id"], settings=settings).verdict == "fail"
    assert upmass.deploy("FM1", job, settings=settings).runs[0].state == "already booked"
    twin.advance_until_idle()
    assert upmass.review(second["run_id"], settings=settings).verdict == "pass"


@pytest.mark.parametrize("name", SHIPPED_JOBS)
def test_a_bundled_job_is_known_as_shipped_until_it_is_edited(name, tmp_path):
    copy = shutil.copytree(bundled_job(name), tmp_path / name)
    identity = identify(build_job(copy, tmp_path).release)
    assert identity.is_bundled, f"add {identity.job_hash} to SHIPPED_JOBS"
    with next(copy.glob("*.py")).open("a") as script:
        script.write("print('mine')\n")
    assert identify(build_job(copy, tmp_path).release).job_hash != identity.job_hash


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
