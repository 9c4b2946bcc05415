"""Mistakes that pre-flight cannot see are caught in rehearsal."""

import pytest

import upmass
from support.jobs import write_job

pytestmark = pytest.mark.usefixtures("bubblewrap", "python36")


@pytest.mark.parametrize(
    ("script", "kind"),
    [
        ("open('/usr/lib/x', 'w')", "read_only"),
        ("import subprocess; subprocess.check_call(['cu' + 'rl'])", "missing"),
        ("b'x'.hex(*[':'])", "python"),
        ("kept = [b'x' * (1 << 27) for _ in range(20)]; import time; time.sleep(30)", "memory"),
        ("import ctypes; ctypes.string_at(0)", "segfault"),
    ],
)
def test_what_would_fail_on_board_fails_with_its_cause(tmp_path, script, kind):
    report = upmass.rehearse(write_job(tmp_path, {"main.py": script}))
    assert report.verdict == "fail"
    assert any(cause.kind.startswith(kind) for cause in report.causes), report.causes


def test_a_step_that_outlasts_its_time_fails(tmp_path):
    report = upmass.rehearse(write_job(tmp_path, steps=[{"run": ["sleep", "100"], "timeout": 1}]))
    assert (report.verdict, report.steps[0].status) == ("fail", "timeout")


def test_a_script_for_spires_entry_sh_flies_unchanged(tmp_path):
    (tmp_path / "frame.raw").write_text("pixels")
    (tmp_path / "my jöb.sh").write_bytes(
        b"\xef\xbb\xbf#!/bin/bash\r\nset -e\r\nmkdir -p /persist/data\r\n"
        b"cp /inbox/frame.raw $HOME/a; cp $HOME/a $TMPDIR/b; cp $TMPDIR/b /persist/data/c\r\n"
        b"cp /persist/data/c /outbox/out.txt\r\n"
    )
    report = upmass.rehearse(tmp_path / "my jöb.sh", inbox=tmp_path / "frame.raw", out=tmp_path / "down")
    assert (report.verdict, report.window_seconds) == ("pass", 180)
    assert (tmp_path / "down" / f"{report.run_id}_out.txt").read_text() == "pixels"


@pytest.mark.parametrize(("value", "verdict"), [("1.004", "pass"), ("1.02", "fail"), ("", "fail")])
def test_outputs_must_match_their_references_and_only_a_pass_counts_as_rehearsed(tmp_path, value, verdict):
    reference = '[[references]]\noutput = "a b.csv"\nfile = "want.csv"\ntolerance = 0.01'
    job = write_job(tmp_path, steps=["printf \"$PARAM_x\" > $OUTBOX/'a b.csv'"], top=reference)
    (job / "want.csv").write_text("1.0\n")
    report = upmass.rehearse(job, parameters={"x": value})
    assert (report.verdict, len(report.causes)) == (verdict, int(verdict == "fail"))
    later = upmass.review(report.run_id)
    assert (later.verdict, later.causes, later.files) == (verdict, report.causes, report.files)
    notes, progress = [], upmass.Progress()
    progress.note = notes.append
    with upmass.start_twin() as twin:
        upmass.deploy(
            "FM1",
            job,
            dry_run=True,
            despite_rehearsal=True,
            settings=twin.settings(upmass.Settings().home),
            progress=progress,
        )
    assert any("never passed a rehearsal" in note for note in notes) == (verdict == "fail")


def test_a_reference_fails_only_an_output_that_is_wrong(tmp_path):
    wanted = {
        "crlf.dat": "1\r\n",
        "marked.dat": "1\r\n",
        "held": "long line\n",
        "wrong": "other one\n",
        "skipped": "1\n",
    }
    top = "downlink_cap = 5\n" + "".join(
        f'[[references]]\noutput = "{name}"\nfile = "{name}"\n' for name in wanted
    )
    steps = [
        "cd $OUTBOX; echo 1 | tee crlf.dat > marked.dat; echo long line | tee held > wrong",
        {"run": ["true"], "needs": ["/usr/src/absent"]},
    ]
    job = write_job(tmp_path, steps=steps, top=top)
    for name, text in {**wanted, ".gitattributes": "marked.dat -text\n"}.items():
        (job / name).write_bytes(text.encode())
    report = upmass.rehearse(job)
    assert [cause.message.split()[2] for cause in report.causes] == ["marked.dat", "wrong"]
    assert {"held matches held.", "crlf.dat matches crlf.dat."} <= set(report.notes)
    assert any(note.startswith("skipped was not compared") for note in report.notes)


def test_references_can_be_left_out(tmp_path):
    job = write_job(tmp_path, steps=["true"], top='[[references]]\noutput = "a"\nfile = "upmass.toml"')
    assert upmass.rehearse(job, references=False).verdict == "pass"


def test_a_run_with_every_step_skipped_is_unknown(tmp_path):
    report = upmass.rehearse(write_job(tmp_path, steps=[{"run": ["true"], "needs": ["/usr/src/absent"]}]))
    assert (report.verdict, report.steps[0].status) == ("unknown", "skipped")


def test_a_script_that_keeps_its_own_log_fails_with_its_cause(tmp_path):
    (tmp_path / "job.sh").write_text("#!/bin/bash\nexec > $OUTBOX/my.log 2>&1\ntouch /usr/lib/x\n")
    report = upmass.rehearse(tmp_path / "job.sh")
    assert (report.causes[-1].kind, report.causes[-1].file) == ("read_only", f"{report.run_id}_my.log")


def test_a_pass_names_its_gaps_and_its_estimate(tmp_path):
    script = """import os
from upmass_onboard import record
for seconds in (1.5, 2.5):
    record.emit(estimates={"name": "k", "launches": 2, "seconds": 12 * seconds, "longest_seconds": seconds})
    record.emit(emulator_notes="Races went unchecked.")
open("big.bin", "w").write("x" * 2000)
open("empty.csv", "w").close()
record.figure("latitude", float(os.environ["UPMASS_TARGET_LAT"]))"""
    steps = [{"run": ["python3", "main.py"], "timeout": 20}, {"run": ["true"], "needs": ["/usr/src/absent"]}]
    top = 'outputs = ["big.bin", "empty.csv", "*.png"]\ndownlink_cap = 1000'
    job = write_job(tmp_path, {"main.py": script}, steps, top, duration=50)
    report = upmass.rehearse(job, over=(-33.9, 18.4), gpu=False)
    assert (report.passed(), report.passed(strict=True)) == (True, False)
    assert {(gap.kind, gap.name) for gap in report.gaps} == {
        ("skipped", "step2"),
        ("missing", "empty.csv"),
        ("missing", "*.png"),
        ("held", "big.bin"),
    }
    (part,) = report.estimate.parts
    assert (part.step, part.launches, part.seconds, part.longest_seconds) == ("step1", 4, 48, 2.5)
    for warning, limit in zip(report.estimate.warnings, ["42.5 s", "timeout is 20", "watchdog"], strict=True):
        assert limit in warning and warning in report.alerts
    assert report.emulator_notes == ["Races went unchecked."]
    assert (report.target, report.figures[0].value) == ((-33.9, 18.4), -33.9)
