"""Two windows, one run."""

import hashlib

import pytest

import upmass
from upmass.twin import BoardOptions
from upmass.twin.faults import LostOnBoard, RefusedSlot, Skipped
from upmass.twin.payload import WindowRunner

CAPTURE = '[capture]\npayload = "SDR"\nrun = ["rfcollect", "-w", "{output}"]\naperture = "SBAND_SDR"'
READS = "import os; print('said', os.path.getsize(os.environ['CAPTURE']))"


@pytest.fixture
def desk(desk):
    return desk.write({"main.py": READS}, top=CAPTURE)


def test_one_deploy_books_the_capture_over_the_target_and_the_gpu_after_both_paddings(desk, twin):
    run = desk.run(over="10,20")
    capture, gpu = desk.windows()
    assert (capture.type, gpu.start - capture.end) == ("PAYLOAD_SDR", 210 + 180)
    assert (
        capture.parameters["adcs_config"]["aperture"] == "SBAND_SDR" and "adcs_config" not in gpu.parameters
    )
    assert all(run.run_id in copy["src_path"] for copy in gpu.parameters["copy_from"])
    assert all(copy["dst_path"].startswith("/inbox/") for copy in gpu.parameters["copy_from"])
    assert not any("marker" in upload.destination_path for upload in twin.history.uploads)
    assert [len(upload.data) < 700 for upload in twin.history.uploads if upload.payload == "SDR"] == [True]
    assert desk.teammate().run(over="10,20").capture.window_id == capture.id
    assert desk.heard(run) == "30000"


def test_a_run_on_another_runs_capture_is_told_where_and_when_that_was_taken(desk):
    names = " ".join(
        f"$UPMASS_{name}" for name in ("TARGET_LAT", "TARGET_LON", "CAPTURE_START", "CAPTURE_END")
    )
    first = desk.write(steps=[f"echo said {names}"], top=CAPTURE).run(over="10.5,-20")
    later = desk.run(input_from=first.run_id, start=first.start + 3600)
    expected = [10.5, -20, first.capture.start, first.capture.start + first.capture.duration]
    for run in (first, later):
        assert [float(word) for word in desk.heard(run).split()] == expected


def test_parameters_reach_the_capture_command(desk):
    top = (
        CAPTURE.replace('"-w"', '"-f{hz}", "{band}", "a{other}", "-w"')
        + '\n[parameters]\nhz = 1\nband = "UHF"'
    )
    desk.write({"main.py": READS}, top=top).deploy(parameters={"hz": 2, "output": "x"})
    arguments = desk.windows()[0].parameters["user_command"]["executable_arguments"]
    assert arguments[2:] == ["rfcollect", "-f2", "UHF", "a{other}", "-w", "{output}"]


def test_both_windows_are_cancelled_replaced_and_repeated_together(desk):
    runs = desk.deploy(every="6h", count=2).runs
    desk.call(upmass.cancel, runs[0].run_id)
    assert [window.id for window in desk.windows()] == [runs[1].capture.window_id, runs[1].window_id]
    new = desk.write({"main.py": READS + "  # fixed"}, top=CAPTURE).run(replace=True)
    assert [window.start for window in desk.windows()] == [runs[1].capture.start, runs[1].start]
    assert desk.heard(new) == "30000"


def test_a_capture_is_not_left_behind_when_no_gpu_window_can_follow(desk, twin):
    twin.faults.add(RefusedSlot(), match="SABERTOOTH", times=20)
    with pytest.raises(upmass.DeployError) as failure:
        desk.deploy()
    assert desk.windows() == []
    assert "capture window" in failure.value.deployment.notes[0]


def test_a_skipped_capture_fails_by_name_and_an_old_one_is_not_taken_for_it(desk, twin):
    desk.heard(desk.run())
    twin.faults.add(Skipped(), match="PAYLOAD_SDR")
    run = desk.run()
    report = desk.land(run)
    assert (report.verdict, report.steps[0].status) == ("fail", "not_run")
    assert f"{run.run_id}.bin is missing" in report.causes[0].message


def test_a_failed_capture_shows_its_own_log_and_exit_status(desk, twin, tmp_path):
    twin.board = WindowRunner(BoardOptions(tmp_path / "cache", gpu=False))
    report = desk.land(desk.run())
    assert "is empty" in report.causes[0].message and "exit status 1" in report.causes[0].message
    assert report.input["exit_code"] == 1
    with pytest.raises(upmass.InputError, match="failed, so no step would run"):
        desk.deploy(input_from=report.run_id)


def test_a_failed_run_sends_a_sample_and_its_fix_runs_on_the_same_data(desk, tmp_path):
    failed = desk.write({"main.py": "raise SystemExit(1)"}, top=CAPTURE).run()
    report, sensed = desk.land(failed), (tmp_path / "sensor.bin").read_bytes()
    assert (report.input["bytes"], report.input["sha256"]) == (30_000, hashlib.sha256(sensed).hexdigest())
    assert report.files[0].path.read_bytes() == sensed[:16384]
    (tmp_path / "sensor.bin").write_bytes(b"other")
    fixed = desk.write({"main.py": READS}, top=CAPTURE).run(input_from=failed.run_id)
    assert (fixed.capture, desk.heard(fixed)) == (None, "30000")


def grow(twin, run, size):
    with open(twin.root("FM1") / f"persist/upmass/inputs/{run.run_id}.bin", "r+b") as capture:
        capture.truncate(size)


def test_a_job_evicts_only_its_own_captures_on_both_payloads(desk, twin):
    # The two names have one slug.
    other = desk.write(steps=["true"], top=CAPTURE, name="Job").run()
    first = desk.write(steps=["true"], top=CAPTURE).run()
    twin.advance_until_idle()
    inputs = twin.root("FM1") / "persist/upmass/inputs"
    captures = twin.root("FM1", "SDR") / "persist/upmass/captures"
    for folder in (inputs, captures):
        (folder / "job-00000000.bin").write_text("of an older runner")
        (folder / "job-00000000.log").write_text("\nexit status 0\n")
    for run in (other, first):
        grow(twin, run, 1_000_000_000)
    runs = desk.deploy(every="1h", count=4).runs
    late = desk.run(input_from=first.run_id, start=runs[-1].start + 3600)
    report = desk.land(runs[0])
    kept = {"job-00000000", other.run_id, *(run.run_id for run in runs)}
    assert {path.stem for path in inputs.iterdir()} == {path.stem for path in captures.iterdir()} == kept
    assert report.verdict == "pass" and f"{first.run_id}.bin (1,000,000,000 bytes)" in report.alerts[0]
    assert "no longer kept" in desk.land(late).causes[0].message
    with pytest.raises(upmass.InputError, match=f"{first.run_id} is not on board, by the result of"):
        desk.deploy(input_from=first.run_id)


def test_a_capture_that_would_evict_a_booked_runs_input_is_refused(desk, twin):
    first = desk.write(steps=['truncate -s 520000000 "$CAPTURE"'], top=CAPTURE).run()
    twin.advance_until_idle()
    reader = desk.run(input_from=first.run_id, start="+3d")
    sent = len(twin.history.windows), len(twin.history.uploads)
    with pytest.raises(upmass.InputError, match=f"{reader.run_id} needs the capture of {first.run_id}"):
        desk.write(steps=["echo edited"], top=CAPTURE).deploy()
    assert (len(twin.history.windows), len(twin.history.uploads)) == sent
    later = desk.run(start="+4d")
    with pytest.raises(upmass.InputError, match="would evict"):
        desk.call(upmass.move, later.run_id, start="+2d")
    with pytest.raises(upmass.InputError, match="a new run needs"):
        desk.deploy(input_from=first.run_id, start="+5d")
    assert desk.write(steps=["true"], top=CAPTURE, name="Job").run().start < reader.start


def test_a_capture_outlives_a_run_whose_upload_was_lost(desk, twin):
    twin.faults.add(LostOnBoard(), match=".pack")
    lost = desk.run()
    assert "Nothing ran" in desk.land(lost).causes[0].message
    assert desk.heard(desk.run(input_from=lost.run_id)) == "30000"
