"""What a release stored opens whole. README.md says what each folder holds."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

import upmass
from support.jobs import Disk
from support.released import RELEASED, copy_of, query, service_of
from upmass.builder import loader
from upmass.kernels import compiler
from upmass.operations.ledger import Ledger
from upmass.operations.uplink.names import next_name

each_release = pytest.mark.parametrize("name", ["1", "2"])


def window(stored):
    return json.loads((stored / "window.json").read_text())


def holds(now, stored):
    """Whether a record has every value that was stored. It may have gained fields."""
    if isinstance(stored, dict):
        return all(key in now and holds(now[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(now) == len(stored) and all(map(holds, now, stored))
    return now == stored


@pytest.mark.parametrize("name", ["1", "capture-1", "2"])
def test_the_ledger_opens_whole(name, tmp_path):
    stored = copy_of(name, tmp_path)
    tables = {table for (table,) in query(stored, "SELECT name FROM sqlite_master")}
    rows = {
        table: [json.loads(text) for (text,) in query(stored, f"SELECT record FROM {table} ORDER BY rowid")]
        for table in tables & {"runs", "outcomes", "uploads", "windows"}
    }
    rehearsed = query(stored, "SELECT release FROM rehearsed")
    with Ledger(upmass.Settings(home=stored, api_url=service_of(stored))) as ledger:
        read = {
            "runs": ledger.runs(),
            "outcomes": ledger.outcomes(),
            "uploads": ledger.uploads(),
            "windows": ledger.windows("FM3"),
        }
        for table, records in read.items():
            assert holds([record.model_dump(mode="json") for record in records], rows.get(table, [])), table
            # A field that was renamed would be carried along as an unknown one.
            assert not any(record.model_extra for record in records), table
        # A rollback needs the same id from the stored files.
        assert {ledger.release(run.release).id for run in read["runs"]} == {
            run["release"] for run in rows["runs"]
        }
        assert all(ledger.rehearsals(release) for (release,) in rehearsed)


@pytest.mark.parametrize(
    ("folder", "verdict", "steps", "causes", "gaps"),
    [
        ("1/downlink", "pass", ["pass"], [], []),
        # Its step printed a CUDA error and exited 0.
        ("2/downlink", "pass", ["pass"], [], [("missing", "never.csv"), ("held", "large.bin")]),
        ("2/failed-rehearsal", "fail", ["fail", "skipped"], ["kernel_fault"], [("skipped", "site tool")]),
        ("2/missed-reference", "fail", ["pass", "skipped"], ["reference"], [("skipped", "site tool")]),
    ],
)
def test_a_result_keeps_its_verdict(folder, verdict, steps, causes, gaps):
    report = upmass.review(RELEASED / folder)
    assert (report.verdict, [step.status for step in report.steps]) == (verdict, steps)
    assert [cause.kind for cause in report.causes] == causes
    assert [(gap.kind, gap.name) for gap in report.gaps] == gaps
    result = json.loads(next((RELEASED / folder).glob("*.result.json")).read_text())
    assert {file.name for file in report.files if file.state == "whole"} == {
        f["name"] for f in result["files"]
    }
    shown = report.model_dump(mode="json")
    for key in result.keys() & {"run_id", "job", "release", "parameters", "engine", "figures", "tables"}:
        assert holds(shown[key], result[key]), key
    models = [(model["name"], model["updates"], model["snr_db"]) for model in result.get("models", [])]
    assert [(model.name, model.updates, model.snr_db) for model in report.models] == models


def test_a_held_output_can_still_be_found():
    (held,) = upmass.review(RELEASED / "2/downlink").held
    assert (held.path, held.bytes) == (f"/persist/upmass/held/{held.as_of}_large.bin", 100_000)


def fly_with_todays_loader(stored, disk, arguments):
    shutil.copytree(stored / "uploads", disk.store, dirs_exist_ok=True)
    todays = disk.store / next_name("loader", loader(), "pyz", ())
    todays.write_bytes(loader())
    subprocess.run([disk.python, todays, *arguments], env={}, check=True)


@each_release
def test_todays_loader_runs_the_stored_release_from_its_deltas(name, tmp_path, python36):
    disk = Disk(tmp_path / "board", python36)
    fly_with_todays_loader(RELEASED / name, disk, window(RELEASED / name)["executable_arguments"])
    assert next(disk.outbox.glob("*_said.txt")).read_text() == "second, orbit\n"


def test_todays_loader_unpacks_the_stored_kernels_and_model(tmp_path, python36):
    stored, disk = RELEASED / "2", Disk(tmp_path / "board", python36)
    booked = json.loads((stored / "ahead.json").read_text())["windows"][1]
    arguments = booked["parameters"]["user_command"]["executable_arguments"]
    fly_with_todays_loader(stored, disk, arguments)
    release, run_id = arguments[:2]
    files = json.loads((stored / "store/files" / release).read_text())["files"]
    assert {"job/kernels/weigh.ptx", "job/compiled/models/tiny/1.weights"} < files.keys()
    for path, (key, _) in files.items():
        assert (disk.store / "work" / run_id / path).read_bytes() == (
            stored / "store/files" / key
        ).read_bytes()


@each_release
def test_the_stored_loader_runs_todays_runner(name, tmp_path, python36):
    disk = Disk(tmp_path / "board", python36).load(RELEASED / "1/job")
    shutil.copytree(RELEASED / name / "uploads", disk.store, dirs_exist_ok=True)
    disk.upload_plan.loader = Path(window(RELEASED / name)["executable"]).name
    assert disk.fly()["verdict"] == "pass"
    assert disk.outputs()["said.txt"].read_text() == "second, ground\n"


def test_the_stored_kernels_and_model_give_the_same_answers_with_no_compiler(
    tmp_path, monkeypatch, bubblewrap
):
    """The job's reference is what 0.2.0 computed."""

    def compiled(job):
        return {
            file.relative_to(job): file.read_bytes() for file in job.glob("compiled/**/*") if file.is_file()
        }

    job = copy_of("2/job", tmp_path)
    (job / "samples.npy").unlink()
    monkeypatch.setitem(compiler.PINNED, "a-wheel-that-macos-lacks", "1.0")
    monkeypatch.delattr(compiler, "run")
    report = upmass.rehearse(job, capture=RELEASED / "2/capture.bin", gpu=False)
    assert (report.verdict, report.causes) == ("pass", [])
    assert [(model.updates, model.self_check) for model in report.models] == [(1, "passed")]
    assert compiled(job) == compiled(RELEASED / "2/job")
