import random
import re
import threading

import pytest

import upmass
from upmass.core.times import DAY, HOUR
from upmass.twin.faults import HeldBack, PowerCut, ServerError, Skipped


def test_a_run_goes_through_its_stages(desk, twin):
    run = desk.write({"main.py": "pass", "data": random.Random(1).randbytes(40_000)}).run()
    seen = []
    for seconds in (0, 6 * HOUR, 12 * HOUR, 6 * HOUR + 100, 6 * HOUR):
        twin.advance(seconds)
        seen.append(desk.stage(run).stage)
    assert seen == ["queued", "uplinking", "synced", "window passed", "result down"]
    assert desk.stage(desk.run()).stage == "on board"
    labels = [event.label for event in desk.call(upmass.review, run.run_id).timeline]
    assert (labels[0], labels[-1]) == ("Uploaded and booked", "Result came down")


def test_a_machine_with_no_ledger_rebuilds_runs_from_the_service_and_the_bucket(desk):
    done = desk.run()
    desk.land(done)
    ahead = desk.run()
    found = desk.teammate().call(upmass.status).runs
    assert [(each.run_id, each.verdict) for each in found] == [(done.run_id, "pass"), (ahead.run_id, None)]
    assert "said one" in desk.teammate().call(upmass.logs, done.run_id)


def test_reading_results_needs_no_token_and_calls_no_api(desk, twin):
    run = desk.run()
    with pytest.raises(upmass.NoResultError):
        desk.call(upmass.review, run.run_id)
    twin.advance_until_idle()
    calls = len(twin.history.requests)
    desk.settings = desk.settings.model_copy(update={"token": None})
    desk.call(upmass.pull, "FM1", desk.folder / "mirror", since="2030-03-17", run_id=run.run_id)
    assert desk.call(upmass.review, desk.folder / "mirror").verdict == "pass"
    assert "said one" in desk.call(upmass.logs, run.run_id)
    assert len(twin.history.requests) == calls


def test_a_late_upload_is_warned_of_in_time_with_a_command_that_saves_the_run(desk, twin):
    twin.faults.add(HeldBack(30 * HOUR), match=".pack")
    run = desk.run()
    assert desk.stage(run).warnings == []
    twin.advance(18 * HOUR)
    run_id, start = re.search(r"upmass move (\S+) --start (\S+)", desk.stage(run).warnings[0]).groups()
    moved = desk.call(upmass.move, run_id, start).runs[0]
    assert [window.id for window in desk.windows()] == [moved.window_id]
    assert (moved.uplink_bytes, desk.heard(moved)) == (0, "one")


def test_silence_is_no_result_and_never_a_failure(desk, twin):
    twin.faults.add(Skipped())
    run = desk.run()
    twin.advance(3 * DAY)
    assert desk.stage(run).stage == "window passed"
    with pytest.raises(upmass.NoResultError, match="timeout"):
        desk.call(upmass.wait, run.run_id, 0)
    twin.advance(2 * DAY)
    status = desk.stage(run)
    assert (status.stage, status.verdict) == ("overdue", None) and "no result" in status.next
    with pytest.raises(upmass.NoResultError, match="overdue"):
        desk.call(upmass.wait, run.run_id)


def test_a_power_cut_reads_as_incomplete(desk, twin):
    twin.faults.add(PowerCut(5))
    report = desk.write(steps=["sleep 50"]).land(desk.run())
    assert (report.verdict, report.steps[0].status) == ("incomplete", "interrupted")


def test_wait_outlasts_an_outage(desk, twin):
    run = desk.run()
    twin.faults.on_request = lambda method, path: ServerError(503)
    landing = threading.Thread(target=twin.advance_until_idle)
    desk.progress.note = lambda text: landing.ident or landing.start()
    assert desk.call(upmass.wait, run.run_id, "2m").verdict == "pass"
    landing.join()


def test_a_wait_on_the_twin_says_how_to_move_its_clock(desk, twin):
    run = desk.run()
    desk.progress.note = lambda text: "/twin/advance" in text and twin.advance_until_idle()
    assert desk.call(upmass.wait, run.run_id, "1m").verdict == "pass"


def test_an_empty_run_id_names_no_run(desk):
    desk.land(desk.run())
    for call in (upmass.wait, upmass.status):
        with pytest.raises(upmass.InputError, match="No such run"):
            desk.call(call, "")


def test_wait_outlasts_s3_being_out_of_reach(desk):
    run = desk.run()
    nowhere = desk.settings.s3_options | {"endpoint_url": "http://127.0.0.1:9"}
    desk.settings = desk.settings.model_copy(update={"s3_options": nowhere})
    with pytest.raises(upmass.NoResultError, match="S3 is out of reach"):
        desk.call(upmass.wait, run.run_id, 0)


def test_cancel_confirms_and_warns_of_a_synced_window(desk, twin):
    cancelled = desk.run().run_id
    assert desk.call(upmass.cancel, cancelled).warnings == []
    with pytest.raises(upmass.NoResultError, match="cancelled; to fly it, deploy the job again"):
        desk.call(upmass.wait, cancelled)
    run = desk.run()
    twin.advance(6 * HOUR)
    assert "may still run" in desk.teammate().call(upmass.cancel, run.run_id).warnings[0]
    assert desk.windows() == []
    past = desk.run()
    desk.land(past)
    with pytest.raises(upmass.InputError, match="too late"):
        desk.call(upmass.cancel, past.run_id)
