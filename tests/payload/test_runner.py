import hashlib
import json
import signal
import tarfile
import time

import psutil
import pytest

from support.jobs import RUN, Disk, write_job
from upmass.results import review_path


@pytest.fixture
def board(tmp_path, python36):
    def load(*arguments, **keywords):
        return Disk(tmp_path / "board", python36).load(write_job(tmp_path / "job", *arguments, **keywords))

    return load


def statuses(result):
    return [(step["status"], step["exit_code"]) for step in result["steps"]]


def until(condition):
    for _ in range(3000):
        if condition():
            return
        time.sleep(0.02)
    pytest.fail("it never happened")


def is_gone(pid_file):
    try:
        return psutil.Process(int(pid_file.read_text())).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_step_gets_utf8_a_home_and_a_temp_folder(board):
    script = """import os, sys, tempfile
print("é", sys.version_info[:2], sys.argv[1], open("données à lire.txt").read(), os.environ["WORD"])
open(os.path.expanduser("~/x"), "w").close()
tempfile.mkstemp()"""
    step = {"run": ["python3", "main.py", "ü $HOME *"], "env": {"WORD": "ñ"}}
    disk = board({"main.py": script, "données à lire.txt": "ç"}, [step])
    assert disk.fly()["verdict"] == "pass"
    assert "é (3, 6) ü $HOME * ç ñ\n" in disk.log()


def test_the_status_is_the_exit_status_whatever_was_printed(board):
    steps = ["echo 'Result = FAIL'", "echo 'Result = PASS'; printf '[upmass] verdict: pass'; exit 3", "true"]
    disk = board(steps=steps)
    result = disk.fly()
    assert (result["verdict"], statuses(result)) == ("fail", [("pass", 0), ("fail", 3), ("not_run", None)])
    assert disk.log().endswith("[upmass] verdict: fail\n")


def test_a_step_may_let_later_ones_run(board):
    steps = [{"run": ["no-such-program"], "continue_on_failure": True}, "kill -SEGV $$"]
    result = board(steps=steps).fly()
    assert statuses(result) == [("fail", None), ("fail", -11)]
    assert "no-such-program" in result["steps"][0]["reason"]


@pytest.mark.parametrize("limit", [{"timeout": 2}, {}])
def test_an_overrun_is_killed_with_children_that_ignore_sigterm_and_detach(board, limit):
    script = """trap '' TERM
(env -i setsid sh -c "echo \\$\\$ > $PERSIST/daemon; exec sleep 300" &)
echo $$ > $PERSIST/own; echo partial > $OUTBOX/so-far.txt; sleep 300"""
    disk = board(steps=[{"run": ["sh", "-c", script], **limit}, "true"])
    result = disk.fly(seconds=60 if limit else 6)
    assert (result["verdict"], statuses(result)) == ("fail", [("timeout", -9), ("not_run", None)])
    assert result["steps"][0]["reason"].endswith("its time limit" if limit else "end of the window")
    assert is_gone(disk.root / "persist/daemon") and is_gone(disk.root / "persist/own")
    assert list(disk.outputs()) == ["so-far.txt"]


def test_what_a_finished_step_left_running_is_stopped(board):
    disk = board(steps=["sleep 300 & echo $! > $PERSIST/child"])
    assert disk.fly()["verdict"] == "pass"
    assert is_gone(disk.root / "persist/child")


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_runner_leaves_incomplete_and_shows_where(board, number):
    disk = board(
        steps=["true", "printf so-; echo far; while [ ! -e $PERSIST/stop ]; do sleep .1; done", "true"]
    )
    runner = disk.start()
    until(lambda: (disk.outbox / f"{RUN}.log").exists() and "so-far" in disk.log())
    runner.send_signal(number)
    runner.wait()
    (disk.root / "persist/stop").touch()
    assert disk.result()["verdict"] == "incomplete"
    assert statuses(disk.result()) == [("pass", 0), ("interrupted", None), ("not_run", None)]


def test_an_endless_log_keeps_its_head_and_tail_and_hides_no_later_step(board):
    disk = board(steps=["seq 1 3000000", "echo second"])
    result, log = disk.fly(), disk.log()
    assert len(log) < 1_010_000
    assert "\n1\n2\n3\n" in log and "\n2999999\n3000000\n" in log and "bytes left out" in log
    first, end = result["steps"][1]["log"]
    assert log[first:end].startswith("[upmass] step step2") and "\nsecond\n" in log[first:end]


def test_a_step_that_empties_the_outbox_does_not_lose_the_log(board):
    disk = board(steps=["echo before; rm $OUTBOX/*; echo after"])
    assert disk.fly()["verdict"] == "pass"
    assert "\nbefore\nafter\n" in disk.log()


def test_steps_that_tidy_up_break_nothing(board):
    steps = ["echo 1 > $OUTBOX/a; rm -r $TMPDIR", "rm -r $OUTBOX", "echo 2 > $TMPDIR/b; cp $TMPDIR/b $OUTBOX"]
    result = board(steps=steps).fly()
    assert (result["verdict"], result["notes"]) == ("pass", [f"A later step removed {RUN}_a"])
    assert [file["name"] for file in result["files"]] == [f"{RUN}_b", f"{RUN}.log"]


def test_links_are_copied_from_and_odd_files_are_passed_over(board):
    script = """mkdir $PERSIST/kept; echo 1 > $PERSIST/kept/a; cd $OUTBOX; ln -s $PERSIST/kept res
echo 2 > b; ln -s b latest; mkfifo pipe; mkdir inner; mkfifo inner/pipe"""
    disk = board(steps=[script])
    assert disk.fly()["verdict"] == "pass"
    found = {name: path.read_text() for name, path in disk.outputs().items()}
    assert found == {"res_a": "1\n", "b": "2\n", "latest": "2\n"}
    assert (disk.root / "persist/kept/a").exists() and len(list(disk.outbox.iterdir())) == 5


def test_outputs_that_overlap_send_each_file_once(board):
    disk = board(steps=["mkdir out; echo 1 > out/x.csv"], top='outputs = ["out/**", "*/*.csv", "out"]')
    disk.fly()
    assert list(disk.outputs()) == ["out_x.csv"]


def test_a_steps_own_pythonpath_does_not_hide_our_modules(board):
    files = {"main.py": "import mine; from upmass_onboard import record", "lib/mine.py": "pass"}
    step = {"run": ["python3", "main.py"], "env": {"PYTHONPATH": "lib"}}
    assert board(files, [step]).fly()["verdict"] == "pass"


def test_a_missing_need_fails_in_orbit_and_skips_in_rehearsal(board):
    disk = board(steps=[{"run": ["true"], "needs": ["/usr/src/absent"]}])
    result = disk.fly()
    assert (result["verdict"], statuses(result)) == ("fail", [("fail", None)])
    assert "/usr/src/absent" in result["steps"][0]["reason"]
    result = disk.fly(env={"UPMASS_REHEARSAL": "1"})
    assert (result["verdict"], statuses(result)) == ("unknown", [("skipped", None)])


def test_outputs_come_down_flat_under_the_run_id_with_their_hashes(board):
    script = """cd $OUTBOX; mkdir -p few/deep many; echo 1 > few/deep/a.txt; echo 2 > 'b c.txt'; : > empty
for n in $(seq 40); do echo $n > many/$n; done; echo 3 > $UPMASS_RUN_ID.own; ln -s /nowhere dangling
echo 4 > $UPMASS_JOB/made.csv"""
    disk = board(steps=[script, "echo 5 > $OUTBOX/'b c.txt'"], top='outputs = ["*.csv", "absent"]')
    result, outputs = disk.fly(), disk.outputs()
    assert tarfile.open(outputs.pop("many.tar.gz")).extractfile("./40").read() == b"40\n"  # noqa: SIM115
    assert {name: path.read_text().strip() for name, path in outputs.items()} == {
        "few_deep_a.txt": "1",
        "b_c.txt": "2",
        "own": "3",
        "made.csv": "4",
        "b_c_again.txt": "5",
    }
    on_disk = {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in disk.outbox.iterdir()}
    del on_disk[f"{RUN}.result.json"]
    assert {file["name"]: file["sha256"] for file in result["files"]} == on_disk
    losses = [(loss["name"], loss["why"], loss["fails"]) for loss in result["losses"]]
    assert losses == [("empty", "empty", False), ("absent", "missing", True)]


def test_a_step_that_empties_persist_still_gets_its_result(board):
    result = board(steps=['rm -rf "$PERSIST/upmass"']).fly()
    assert (result["verdict"], result["disk"]["held"]["count"]) == ("pass", 0)


def test_steps_read_where_and_when(board):
    disk = board(
        steps=["echo at $UPMASS_TARGET_LAT $UPMASS_TARGET_LON $UPMASS_CAPTURE_START $UPMASS_CAPTURE_END"]
    )
    disk.fly(options=["over:1,2", "target:-3.5,4", "capture:1900000000,1900000060"])
    assert "\nat -3.5 4 1900000000 1900000060\n" in disk.log()
    report = review_path(disk.outbox)
    assert (report.target, report.capture_end.timestamp()) == ((-3.5, 4), 1900000060)


def test_parameters_figures_and_tables_reach_the_result(board):
    script = """from upmass_onboard import record
record.figure("said", record.parameter("a") + record.parameter("b"), "words")
record.table("t", ["x"], [[float("nan")], [1]])"""
    disk = board({"main.py": script}, top='[parameters]\na = "x"\nb = "y"')
    result = disk.fly(options=["set:b=%C3%A9%20%26%3D"])
    assert result["parameters"] == {"a": "x", "b": "é &="}
    assert result["figures"] == [{"name": "said", "value": "xé &=", "unit": "words", "step": "step1"}]
    assert result["tables"][0]["rows"] == [["NaN"], [1]]


def test_no_record_is_lost_to_the_limit_or_to_a_line_that_was_cut(board):
    script = """import os
from upmass_onboard import record
for n in range(3):
    record.figure(n, "x" * 400000)
open(os.environ["UPMASS_RECORDS"], "a").write('{"figures": {"na\\n')
record.emit(fault="after the cut")"""
    disk = board({"main.py": script})
    result = disk.fly()
    assert [figure["name"] for figure in result["figures"]] == [0, 1]
    assert json.loads(disk.outputs()["upmass-records.jsonl"].read_text())["figures"]["name"] == 2
    assert (result["verdict"], result["steps"][0]["reason"]) == ("fail", "after the cut")


def test_a_step_runs_under_the_tool_that_it_asks_for(board):
    disk = board(steps=[{"run": ["echo", "inner"], "tool": "cuda-memcheck"}])
    assert "cuda-memcheck" in disk.fly()["steps"][0]["reason"]
    assert "ran without cuda-memcheck" in disk.fly(env={"UPMASS_REHEARSAL": "1"})["notes"][0]
    tool = disk.root / "usr/bin/cuda-memcheck"
    tool.write_text('#!/bin/sh\necho "========= ERROR SUMMARY: 1 error"; code=$2; shift 2; "$@"; exit $code')
    tool.chmod(0o755)
    assert statuses(disk.fly()) == [("fail", 1)]
    assert "ERROR SUMMARY: 1 error\ninner\n" in disk.log()
