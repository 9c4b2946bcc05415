"""What becomes of a job's outputs on board, and what the report then says."""

import json
import os
import tarfile
from urllib.parse import urlencode
from xml.etree import ElementTree

import pytest
from hypothesis import given, strategies as st

from support.jobs import RUN, Disk, write_job
from upmass.core.text import printable
from upmass.job import bundled_job
from upmass.results import review_path, write_junit
from upmass_onboard.outputs import NAME_BYTES, plain_name

# `put NAME BYTES`. No process starts, so several files are written within one tick of the clock.
PUT = 'put() { printf "%$2s" "" > "$1"; }; '


@pytest.fixture
def disk(tmp_path, python36):
    return Disk(tmp_path / "board", python36)


@pytest.fixture
def fly(disk, tmp_path):
    def fly(*steps, run=RUN, env=None, files=None, name="job", **keys):
        top = "\n".join(f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in keys.items())
        steps = [PUT + step if isinstance(step, str) else step for step in steps]
        disk.load(write_job(tmp_path / "job", files, steps, top, name)).fly(run=run, env=env)
        return review_path(disk.outbox, run)

    return fly


def failures(report):
    assert (report.verdict == "fail") == bool(report.causes)
    return {loss.name: loss.why for loss in report.losses if loss.fails}


def gaps(report):
    return {gap.name: gap.kind for gap in report.gaps}


def sent(report):
    assert all(file.state == "whole" for file in report.files)
    return [file.name.removeprefix(f"{report.run_id}_") for file in report.files[:-1]]


def held(disk):
    return {path.name for path in (disk.store / "held").iterdir()}


SPOILT = "put empty.csv 0; put huge.bin 300; mkdir hollow; "
DECLARED = ["absent.csv", "empty.csv", "huge.bin", "hollow", "*.png"]
LIMITS = {"downlink_cap": 100, "held_quota": 200, "files": {"old.png": "uploaded"}}


def test_each_way_to_lose_an_output_fails_the_run_by_name(fly, tmp_path):
    report = fly(SPOILT + "put $OUTBOX/undeclared.bin 300", outputs=DECLARED, **LIMITS)
    assert failures(report) == {
        "absent.csv": "missing",
        "empty.csv": "empty",
        "huge.bin": "too_large",
        "hollow": "missing",
        "*.png": "unchanged",
        "undeclared.bin": "too_large",
    }
    write_junit(report, tmp_path / "junit.xml")
    text = ElementTree.parse(tmp_path / "junit.xml").find(".//failure").text
    assert all(name in text for name in failures(report)) and "optional_outputs" in text


@pytest.mark.parametrize("outputs", [[], DECLARED])
def test_optional_outputs_are_collected_and_never_fail(fly, outputs):
    report = fly(SPOILT + "put here 1", outputs=outputs, optional_outputs=[*DECLARED, "here"], **LIMITS)
    assert (report.verdict, sent(report)) == ("pass", ["old.png", "here"])
    assert gaps(report) == {"huge.bin": "missing"}


def test_an_optional_pattern_does_not_excuse_the_one_file_that_is_required(fly):
    report = fly("put a.csv 0; put b.csv 0; put c.csv 1", outputs=["a.csv"], optional_outputs=["*.csv"])
    assert failures(report) == {"a.csv": "empty"}


def test_outputs_that_are_not_lost_pass(fly):
    script = "put held 150; mkdir out; put out/a 1; put out/_DONE 0; put $OUTBOX/b.csv 1; put old.png 2"
    report = fly(script + "; put $OUTBOX/empty 0", outputs=["held", "out", "b.csv", "*.png"], **LIMITS)
    assert (report.verdict, gaps(report)) == ("pass", {"held": "held"})
    assert sent(report) == ["out_a", "b.csv", "old.png"]


def test_the_log_is_no_output_and_one_that_a_later_step_removed_is_missing(fly):
    report = fly("put $OUTBOX/a.csv 1", "rm $OUTBOX/*.csv", outputs=["*.log", "a.csv"])
    assert failures(report) == {"*.log": "missing", "a.csv": "missing"}


def test_an_output_that_cannot_be_held_fails_the_run(fly):
    report = fly("touch $PERSIST/upmass/held; put $OUTBOX/big 150", **LIMITS)
    assert failures(report) == {"big": "error"} and "File exists" in report.causes[0].message


def test_a_missing_output_is_not_blamed_on_a_step_that_did_not_run(fly):
    skipped = {"run": ["true"], "needs": ["/usr/src/absent"]}
    report = fly("true", skipped, outputs=["a.csv"], env={"UPMASS_REHEARSAL": "1"})
    assert (report.verdict, gaps(report)) == ("pass", {"step2": "skipped", "a.csv": "missing"})
    report = fly("exit 3", outputs=["a.csv"], run="job-00000002")
    assert [cause.step for cause in report.causes] == ["step1"]
    lacking = """echo '{"lacking": "convert"}' > $UPMASS_RECORDS"""
    assert (
        fly(lacking, outputs=["a.csv"], run="job-00000003", env={"UPMASS_REHEARSAL": "1"}).verdict
        == "unknown"
    )


def test_declared_outputs_get_the_room_first_then_the_rest_as_written(fly, disk):
    first = "cd $OUTBOX; put z 30; put y 30; put x 30"
    second = "put $OUTBOX/a 12; put second 20; put third 5; put first 20"
    report = fly(first, second, outputs=["first", "second"], optional_outputs=["third"], downlink_cap=100)
    # `a` had no room after its step. It fits in what `y` leaves.
    assert (report.verdict, sent(report)) == ("pass", ["first", "second", "third", "z", "a"])
    assert set(disk.outputs()) == set(sent(report)) and held(disk) == {f"{RUN}_y", f"{RUN}_x"}


def test_a_power_cut_leaves_earlier_steps_files_sent_or_held(disk, tmp_path):
    steps = [PUT + "cd $OUTBOX; put b 60; put a 60", "kill -9 $PPID"]
    job = write_job(tmp_path / "job", steps=steps, top='downlink_cap = 100\noutputs = ["late"]')
    disk.load(job).start().wait()
    report = review_path(disk.outbox)
    assert (report.verdict, report.files[0].name, report.files[0].state) == (
        "incomplete",
        f"{RUN}_b",
        "whole",
    )
    assert (gaps(report), held(disk)) == ({"a": "held"}, {f"{RUN}_a"})


def test_a_link_to_what_will_soon_be_gone_is_held_as_a_copy(fly, disk):
    script = """mkdir $INBOX; put $INBOX/frame 150; put $PERSIST/mine 150; put next 20; mkdir $OUTBOX/many
ln -s $INBOX/frame $PERSIST/mine $OUTBOX; for n in $(seq 33); do ln -s $PWD/next $OUTBOX/many/$n; done"""
    report = fly(script, "test -f next -a -f $INBOX/frame", downlink_cap=100)
    paths = {output.name: disk.root / output.path[1:] for output in report.held}
    assert report.verdict == "pass" and paths["mine"] == disk.root / "persist/mine"
    assert held(disk) == {f"{RUN}_frame", f"{RUN}_many"}
    assert not (paths["frame"].is_symlink() or (paths["many"] / "33").is_symlink())


def test_a_file_that_a_later_step_adds_to_comes_down_whole(fly):
    report = fly("put $OUTBOX/a 1", "echo more >> $OUTBOX/${UPMASS_RUN_ID}_a")
    assert (sent(report), report.files[0].bytes) == (["a"], 6)


def test_names_are_kept_and_none_is_taken_for_another(fly, disk):
    kept = ["снимок.png", "облако.png", "图像.png", "चित्र.txt", "نقش\u200cتی", "-5dB__x.csv", "a_b", "x"]
    odd = ["a b", "a\x1b\u202eb", "я" * 100 + ".txt", "ю" + "я" * 99 + ".txt", f"{RUN}_x"]
    script = "cd $OUTBOX; " + "".join(f"printf %s '{name}' > './{name}'; " for name in [*odd, *kept])
    script += "cd $UPMASS_JOB; mkdir папка; for n in $(seq 33); do put папка/$n.йод 1; done"
    report = fly({"run": ["sh", "main.sh"]}, files={"main.sh": PUT + script}, outputs=["папка"])
    archive, *others = report.files[:-1]
    assert archive.name == f"{RUN}_папка.tar.gz"
    with tarfile.open(archive.path) as folder:
        assert "./33.йод" in folder.getnames()
    names = {file.path.read_text(): file for file in others}
    assert report.verdict == "pass" and set(names) == {*kept, *odd}
    assert all(names[name].name == f"{RUN}_{name}" for name in kept[:-1])
    assert {file.written_as for file in others} == {None, *odd[:-1], "x"} and len(report.alerts) == 5


def test_a_name_that_the_downlink_garbles_is_found_by_its_hash(fly, disk):
    fly("put $OUTBOX/снимок 3")
    garbled = disk.outputs()["снимок"].rename(disk.outbox / f"{RUN}_%D1%81")
    report = review_path(disk.outbox)
    assert (sent(report), report.files[0].path) == (["снимок"], garbled)


@given(st.text(st.characters(), min_size=1, max_size=200))
def test_any_name_becomes_one_that_is_safe(name):
    plain = plain_name(name)
    assert plain == printable(plain) == plain_name(plain) and 0 < len(plain.encode()) <= NAME_BYTES
    assert not set(plain) & set("/\\*?[ \t\n'\"<>&$:")


def test_a_quota_counts_and_evicts_only_the_jobs_own_files(fly, disk):
    (disk.store / "held").mkdir()
    (disk.store / "held/job-00000000_of-an-older-runner").write_text("x" * 5000)

    def hold(number, size, name):
        run = f"job-0000000{number}"
        return fly(f"put $OUTBOX/f {size}", run=run, name=name, downlink_cap=10, held_quota=1000)

    # All these names have the slug `job`.
    hold(1, 900, "облака")
    hold(2, 300, "корабли")
    os.utime(disk.store / "held/job-00000002_f", (2**32, 2**32))
    assert not hold(3, 400, "корабли").disk.dropped
    report = hold(4, 500, "корабли")
    assert held(disk) == {"job-00000000_of-an-older-runner", *(f"job-0000000{n}_f" for n in (1, 3, 4))}
    assert {file.path for file in report.disk.held.files} == {f"/persist/upmass/held/{n}" for n in held(disk)}
    assert report.verdict == "pass" and "job-00000002_f (300 bytes) was never fetched" in report.alerts[0]


def test_a_run_that_overfills_its_quota_keeps_its_first_files_and_fails(fly, disk):
    report = fly("put $OUTBOX/b 150; put $OUTBOX/a 150", **LIMITS)
    assert (failures(report), held(disk)) == ({"a": "too_large"}, {f"{RUN}_b"})


def test_evicting_what_was_never_wholly_fetched_fails_unless_the_job_set_its_quota(fly, disk):
    def hold(number, **keys):
        return fly("truncate -s 450000000 $OUTBOX/f", run=f"job-0000000{number}", downlink_cap=10, **keys)

    def fetch(name, part):
        query = urlencode({"paths": f"/persist/upmass/held/{name}", "cap": 40, "part": part})
        result = disk.load(bundled_job("fetch")).fly(run="fetch-00000000", options=[f"set:{query}"])
        assert result["verdict"] == "pass"

    def outcome(report):
        return [os.path.basename(file.path) for file in report.disk.dropped], list(failures(report))

    folder = "mkdir $OUTBOX/папка; for n in $(seq 33); do put $OUTBOX/папка/$n 2; done; put $OUTBOX/half 60"
    fly(f"truncate -s 99999880 $OUTBOX/old; {folder}", run="job-00000001", downlink_cap=10)
    old, whole, half = (f"job-00000001_{name}" for name in ("old", "папка", "half"))
    for name, part in [(whole, 2), (whole, 1), (half, 2)]:
        fetch(name, part)
    assert outcome(hold(2)) == ([], [])
    assert outcome(hold(3)) == ([whole], [])
    assert outcome(hold(4)) == ([old, half, "job-00000002_f"],) * 2
    report = hold(5, held_quota="1 GB")
    assert outcome(report) == (["job-00000003_f"], []) and "never fetched" in report.alerts[0]


def test_a_declared_output_is_found_by_its_plain_name_and_after_the_run_id(fly):
    step = "put 'frame[1].raw' 1; put $OUTBOX/${UPMASS_RUN_ID}_a.csv 1; put ${UPMASS_RUN_ID}_b.csv 1"
    report = fly(step, outputs=["frame[1].raw", "a.csv", "b.csv"])
    assert (report.verdict, sent(report)) == ("pass", ["frame_1_.raw", "a.csv", "b.csv"])


def test_a_new_mode_or_link_does_not_write_an_uploaded_file(fly):
    files = dict.fromkeys(["a.txt", "b.txt", "c.txt"], "old")
    report = fly("sleep 0.02; chmod -R a+x .; ln b.txt link; put c.txt 3", files=files, outputs=list(files))
    assert failures(report) == {"a.txt": "unchanged", "b.txt": "unchanged"}
