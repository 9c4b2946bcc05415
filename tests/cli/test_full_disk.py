"""Commands on a real disk that is full or read-only."""

import inspect
import json
import os
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

import upmass
from support.downlinked import write_run
from support.jobs import write_job
from support.service import twin_fixture  # noqa: F401
from upmass.operations import Ledger

PLENTY = 17_000_000


def test_each_place_is_named_and_nothing_is_left_half_written(cli, twin, tmp_path, bubblewrap):
    for name in ("small", "frozen"):
        Path(name).mkdir()
    write_run(Path("run"))
    write_job(Path("job"), steps=["head -c 20000 /dev/urandom > $OUTBOX/a.bin"])
    write_job(Path("large"), steps=["head -c 30000000 /dev/zero > a.bin"])
    upmass.init("fresh"), upmass.init("kernel", cuda_c=True)
    shutil.rmtree("kernel/compiled")
    Path("kernel/compiled").symlink_to("../small")
    cli("deploy", "FM1", "--job", "job")
    twin.advance_until_idle()
    full_home, frozen_home, scratch = (
        {"UPMASS_HOME": "small/home"},
        {"UPMASS_HOME": "frozen"},
        {"TMPDIR": "small"},
    )
    refused = [
        ("small/home/ledger.sqlite", 0, full_home, "deploy FM2 --job job"),
        ("frozen", 0, frozen_home, "deploy FM2 --job job"),
        ("frozen/ledger.sqlite", 0, frozen_home, "status"),
        ("small/home/cache", 0, full_home, "check fresh"),
        ("kernel/compiled", 0, {}, "check kernel"),
        ("small", 50_000, scratch, "check kernel"),
        ("small", 50_000, scratch, "rehearse job"),
        ("small", PLENTY, scratch, "rehearse large --no-gpu"),
        ("small/down", 9000, {}, "rehearse job --no-gpu --out small/down"),
        ("small/built", 9000, {}, "build job --out small/built"),
        ("small/new", 9000, {}, "init small/new"),
        ("small/pulled", 9000, {}, "pull FM1 --out small/pulled"),
        ("small/disks", 9000, {}, "twin --dir small/disks"),
        ("frozen/a.xml", 0, {}, "review run --junit frozen/a.xml"),
    ]
    steps = [
        *(each[1:] for each in refused),
        (PLENTY, {}, "review run --html small/a.html"),
        (0, {}, "history --html small/a.html"),
        (PLENTY, {}, "init small/new"),
    ]
    mounts = ["--dev-bind", "/", "/", "--size", "20000000", "--tmpfs", tmp_path / "small"]
    mounts += ["--ro-bind", tmp_path / "frozen", tmp_path / "frozen"]
    script = '"$0" "$1" && cp -r small after'
    done = subprocess.run(
        [bubblewrap, *mounts, "sh", "-c", script, sys.executable, Path(__file__).with_name("small_disk.py")],
        input=json.dumps([[free, variables, command.split()] for free, variables, command in steps]),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    outcomes = json.loads(done.stdout)
    for (place, *_), (status, said) in zip(refused, outcomes, strict=False):
        assert status == 2 and place in said and "damaged" not in said, said
    assert [status for status, _ in outcomes[len(refused) :]] == [0, 2, 0]
    assert "upmass review" in Path("after/a.html").read_text()
    left = [file for file in Path("after").rglob("*") if file.is_file()]
    assert {file.parts[1] for file in left} <= {"filler", "home", "pulled", "a.html", "new"}
    assert not [file for file in left if file.suffix == ".tmp"] and len(twin.history.windows) == 1


def test_a_deploy_books_only_what_it_has_recorded_wherever_the_disk_fills_up(twin, tmp_path, monkeypatch):
    job = write_job(tmp_path / "job", steps=["true"])
    settings, write = twin.settings(tmp_path / "home"), Ledger._write
    settings = settings.model_copy(update={"downlink": None})

    def filling(ledger, statements):
        nonlocal room
        room -= 1
        with sqlite3.connect(":memory:") as full, ledger._explained():
            full.execute(f"PRAGMA max_page_count = {1 if room < 0 else 9}")
            full.execute("CREATE TABLE anything (text)")
        write(ledger, statements)

    monkeypatch.setattr(Ledger, "_write", filling)
    for writes in range(30):
        room, before = writes, len(twin.history.windows)
        try:
            upmass.deploy("FM1", job, parameters={"n": writes}, settings=settings)
            break
        except upmass.UpmassError as error:
            assert error.exit_status == 2 and "ledger.sqlite: database or disk is full" in error.message
        with Ledger(settings) as ledger:
            recorded = [run.run_id for run in ledger.runs()]
        assert all(any(run in str(each.parameters) for run in recorded) for each in twin.history.windows)
        room = 99
        upmass.deploy("FM1", job, parameters={"n": writes}, settings=settings)
        assert len(twin.history.windows) == before + 1
    assert 3 < writes < 29


def test_every_call_turns_a_disks_refusal_into_an_error(monkeypatch):
    def refuse(*arguments, **keywords):
        raise OSError(30, os.strerror(30), "/some/file")

    for target in ("upmass.Settings.__init__", "upmass.api.jobs.init_job"):
        monkeypatch.setattr(target, refuse)
    calls = [getattr(upmass, name) for name in upmass.__all__]
    for call in [each for each in calls if inspect.isfunction(each) and ".api." in each.__module__]:
        required = [p for p in inspect.signature(call).parameters.values() if p.default is p.empty]
        with pytest.raises(upmass.InputError, match="Cannot write /some/file"):
            call(*["1"] * len(required))
