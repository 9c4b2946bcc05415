"""Each numbered folder is what a release stored, as it stored it. Never edit one: add the next."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

import upmass
from support.jobs import Disk
from upmass.builder import loader
from upmass.operations.ledger import Ledger
from upmass.operations.uplink.names import next_name

RELEASED = sorted(path.parent for path in Path(__file__).parent.glob("*/window.json"))


@pytest.fixture(params=RELEASED, ids=lambda path: path.name)
def stored(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "stored")


def window(stored):
    return json.loads((stored / "window.json").read_text())


def test_the_ledger_opens_whole(stored):
    with Ledger(upmass.Settings(home=stored, api_url=window(stored)["api_url"])) as ledger:
        runs = ledger.runs("FM1")
        assert [(run.state, run.parameters) for run in runs] == [("booked", {"who": "orbit"})] * 2
        assert [ledger.outcome(run.run_id).verdict for run in runs] == ["pass", "pass"]
        assert {sent.name for sent in ledger.uploads()} == {
            path.name for path in (stored / "uploads").iterdir()
        }
        # A rollback needs the same id from the stored files.
        assert [ledger.release(run.release).id for run in runs] == [run.release for run in runs]


def test_the_result_reviews(stored):
    report = upmass.review(stored / "downlink")
    assert (report.verdict, [file.state for file in report.files]) == ("pass", ["whole", "whole"])


def test_todays_loader_runs_the_stored_release_from_its_deltas(stored, tmp_path, python36):
    disk = Disk(tmp_path / "board", python36)
    shutil.copytree(stored / "uploads", disk.store, dirs_exist_ok=True)
    todays = disk.store / next_name("loader", loader(), "pyz", ())
    todays.write_bytes(loader())
    subprocess.run([python36, todays, *window(stored)["executable_arguments"]], env={}, check=True)
    assert next(disk.outbox.glob("*_said.txt")).read_text() == "second, orbit\n"


def test_the_stored_loader_runs_the_stored_job_as_built_today(stored, tmp_path, python36):
    disk = Disk(tmp_path / "board", python36).load(stored / "job")
    shutil.copytree(stored / "uploads", disk.store, dirs_exist_ok=True)
    disk.upload_plan.loader = Path(window(stored)["executable"]).name
    assert disk.fly()["verdict"] == "pass"
    assert disk.outputs()["said.txt"].read_text() == "second, ground\n"
