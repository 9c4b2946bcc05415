"""`status`, `wait` and `review` tell one truth, and trouble with one thing hides no other."""

import errno
import json

import boto3
import filelock
import pytest

import upmass
from upmass.core.times import DAY
from upmass.twin.faults import Denied, S3Dropped


def deliver_copy(twin, stamp, **changes):
    """Put another copy of the only result in the bucket."""
    s3, bucket = boto3.client("s3", **twin.s3_options), twin.downlink.split("/")[2]
    (key,) = [key for file in twin.history.files for key in file.keys if key.endswith("result.json")]
    result = json.load(s3.get_object(Bucket=bucket, Key=key)["Body"])
    folder, name = key.rsplit("/", 1)
    body = json.dumps(result | {"started": result["started"] + 5} | changes)
    s3.put_object(Bucket=bucket, Key=f"{folder}/{stamp}_{name.split('_', 1)[1]}", Body=body)


def test_status_and_review_choose_the_same_copy_and_doubt_another_release(desk, twin):
    run = desk.run()
    twin.advance_until_idle()
    assert desk.stage(run).verdict == "pass"
    deliver_copy(twin, "20990101T000000Z", verdict="fail")
    assert desk.stage(run).verdict == desk.call(upmass.review, run.run_id).verdict == "fail"
    deliver_copy(twin, "20990102T000000Z", release="0" * 20)
    status, report = desk.stage(run), desk.call(upmass.review, run.run_id)
    assert status.verdict == report.verdict == "unknown"
    assert status.warnings == [report.causes[0].message] and run.release in status.warnings[0]


def test_one_unreadable_result_blocks_no_other_run(desk, twin):
    archived, sound = desk.run(), desk.run(again=True)
    twin.faults.add(Denied("InvalidObjectState"), match=f"{archived.run_id}.result")
    twin.advance(6 * DAY)
    first, second = desk.call(upmass.status).runs
    assert (first.stage, second.verdict) == ("window passed", "pass")
    assert archived.run_id in first.warnings[0]
    assert desk.teammate().call(upmass.wait, sound.run_id).verdict == "pass"
    with pytest.raises(upmass.ServiceError, match=archived.run_id):
        desk.call(upmass.wait, archived.run_id, "1m")


def test_wait_outlasts_cut_downloads(desk, twin, simulated_pauses):
    run = desk.run()
    twin.advance_until_idle()
    twin.faults.add(S3Dropped(midway=True), match=".result.json", times=4)
    assert desk.teammate().call(upmass.wait, run.run_id, "1m").verdict == "pass"


def test_a_damaged_record_or_a_read_only_home_gets_a_message(desk, monkeypatch):
    desk.run()
    with monkeypatch.context() as patched:

        def refuse(*_, **__):
            raise OSError(errno.EROFS, "Read-only file system")

        # Tests may run as root, whom no permission stops.
        patched.setattr(filelock.FileLock, "acquire", refuse)
        with pytest.raises(upmass.InputError, match="Read-only"):
            desk.run(again=True)
    ledger = desk.settings.home / "ledger.sqlite"
    ledger.write_bytes(ledger.read_bytes().replace(b'"state":"booked"', b'"state":"bookdd"'))
    for command in (lambda: desk.call(upmass.status), desk.deploy):
        with pytest.raises(upmass.InputError, match="a record is damaged"):
            command()
    assert len(desk.windows()) == 1
