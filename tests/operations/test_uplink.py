"""What is sent, and that what then runs is right."""

import random
import sqlite3

import pytest

import upmass
from upmass.core.times import DAY, HOUR
from upmass.twin.faults import Damaged, HeldBack, LostOnBoard, NeverDelivered, Skipped


def encodings(deployment):
    return {file.path: file.encoding for file in deployment.uplinks[0].files}


def test_the_demo_fits_its_budget_and_is_never_sent_twice(desk, twin):
    first = desk.call(upmass.deploy, "FM1")
    assert first.runs[0].uplink_bytes == sum(len(upload.data) for upload in twin.history.uploads) <= 25_000
    assert desk.call(upmass.deploy, "FM1", again=True).uplink_bytes == 0
    assert desk.teammate().call(upmass.deploy, "FM1", again=True).uplink_bytes == 0
    assert len(desk.windows()) == 3


def test_one_line_costs_one_line_once_its_base_is_on_board(desk, twin):
    desk.deploy()
    early = desk.says("two").deploy()
    assert (encodings(early)["main.py"], encodings(early)["(loader)"]) == ("xz", "queued")
    twin.advance(12 * HOUR)
    late = desk.says("three").deploy()
    assert encodings(late)["main.py"] == "zlib" and late.uplink_bytes < 400
    assert (desk.heard(late.runs[0]), desk.heard(early.runs[0])) == ("three", "two")


def test_a_delta_decodes_from_the_uploads_of_a_skipped_window(desk, twin):
    twin.faults.add(Skipped())
    desk.deploy()
    twin.advance_until_idle()
    assert desk.heard(desk.says("two").run()) == "two"


def test_our_own_runtime_updates_by_delta(desk, twin, monkeypatch):
    from upmass.builder import runtime

    desk.heard(desk.run())
    source = runtime._source
    monkeypatch.setattr(runtime, "_source", lambda name: source(name) + b"newer=1\n" * (name == "runner.py"))
    update = desk.deploy()
    assert encodings(update)["upmass_onboard/runner.py"] == "zlib" and update.uplink_bytes < 500
    assert desk.heard(update.runs[0]) == "one"


def test_a_teammate_sends_whole_files_but_not_the_runtime(desk):
    desk.heard(desk.run())
    theirs = desk.teammate().says("two")
    deployment = theirs.deploy()
    assert {path for path, how in encodings(deployment).items() if how != "on board"} == {
        "(loader)",
        "main.py",
        "(file list)",
    }
    assert encodings(deployment)["main.py"] == "xz"
    assert theirs.heard(deployment.runs[0]) == "two"


def test_a_damaged_copy_of_a_base_on_the_ground_is_not_used(desk):
    desk.heard(desk.run())
    with sqlite3.connect(desk.settings.home / "ledger.sqlite") as ledger:
        ledger.execute("UPDATE files SET data = X'00' WHERE CAST(data AS TEXT) LIKE '# value_0%'")
    deployment = desk.says("two").deploy()
    assert encodings(deployment)["main.py"] == "xz"
    assert desk.heard(deployment.runs[0]) == "two"


@pytest.mark.parametrize("fault", [Damaged(), LostOnBoard(), NeverDelivered(), HeldBack(2 * DAY)], ids=repr)
@pytest.mark.parametrize("reader", ["review", "status", "pull", "teammate"])
def test_a_bad_upload_is_named_and_then_sent_again(desk, twin, fault, reader):
    twin.faults.add(fault, match=".pack")
    run = desk.run()
    bad = twin.history.uploads[1].destination_path
    twin.advance(DAY + 7 * HOUR)
    if reader == "review":
        report = desk.call(upmass.review, run.run_id)
        assert (report.verdict, report.steps) == ("fail", [])
        assert bad.rpartition("/")[2] in report.causes[0].message
    elif reader == "pull":
        desk.call(upmass.pull, "fm1", desk.folder / "mirror")
    else:
        desk = desk.teammate() if reader == "teammate" else desk
        assert desk.stage(run).verdict == "fail"
    mended = desk.run()
    assert bad.replace("-1.pack", "-2.pack") in [each.destination_path for each in twin.history.uploads[3:5]]
    assert reader == "teammate" or len(twin.history.uploads) == 4
    assert desk.heard(mended) == "one"
    assert desk.run().uplink_bytes == 0


def test_a_lost_loader_does_not_leave_the_satellite_stuck(desk, twin):
    twin.faults.add(LostOnBoard(), match="loader")
    run = desk.run()
    twin.advance(5 * DAY)
    assert desk.stage(run).stage == "overdue"
    assert desk.heard(desk.run()) == "one"


def test_rollback_goes_back_release_by_release_with_nothing_uplinked(desk):
    first = desk.run(parameters={"a": 1})
    for text in ("two", "three"):
        desk.heard(desk.says(text).run())
    for text in ("two", "one"):
        run = desk.call(upmass.rollback, "fm1").runs[0]
        assert (run.uplink_bytes, desk.heard(run)) == (0, text)
    assert desk.land(run).parameters == {"a": "1"}
    with pytest.raises(upmass.InputError, match="no earlier release"):
        desk.call(upmass.rollback, "FM1")
    assert desk.call(upmass.rollback, "FM1", first.run_id[-8:]).release == first.release


def test_a_long_uplink_moves_the_window_and_past_a_week_needs_a_flag(desk, twin):
    desk.write({"main.py": "pass", "weights": random.Random(1).randbytes(1_000_000)})
    with pytest.raises(upmass.InputError, match=r"8\.1 days(.|\n)*weights(.|\n)*--accept-long-uplink"):
        desk.deploy()
    assert not twin.history.uploads
    big = desk.run(accept_long_uplink=True)
    assert big.start == pytest.approx(twin.now + big.uplink_bytes / 125_000 * DAY + 6 * HOUR, abs=2)
    behind = desk.says("small").deploy(dry_run=True)
    assert behind.uplinks[0].queued_bytes == big.uplink_bytes and behind.runs[0].start > big.start
    assert desk.land(big).verdict == "pass"


def test_a_pack_over_the_services_limit_is_refused(desk, twin):
    desk.write({"main.py": "pass", "weights": random.Random(1).randbytes(10_001_000)})
    with pytest.raises(upmass.InputError, match="10 MB"):
        desk.deploy(accept_long_uplink=True)
    assert not twin.history.uploads
