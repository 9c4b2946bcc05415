"""A run's verdict rests on its log too, so every command must agree on it, however the log comes down."""

import shutil

import boto3
import pytest

import upmass
from upmass.core.times import DAY
from upmass.operations.ledger import Ledger
from upmass.twin.faults import Late


def verdicts(desk, run):
    """By `status` for one run and for all, `history` and `review`."""
    return {
        desk.stage(run).verdict,
        desk.call(upmass.status).runs[0].verdict,
        desk.call(upmass.history).runs[0].verdict,
        desk.call(upmass.review, run.run_id).verdict,
    }


def fly_with_late_log(desk, twin, days):
    twin.faults.add(Late(days * DAY), match=".log")
    run = desk.run()
    twin.advance(run.start - twin.now + DAY / 2)
    return run


@pytest.mark.parametrize(("said", "verdict"), [("all is well", "pass"), ("Result = FAIL", "fail")])
def test_a_wait_lasts_until_the_log_is_down(desk, twin, tmp_path, said, verdict):
    run = fly_with_late_log(desk.with_store().says(said), twin, 2.5)
    assert (verdicts(desk, run), desk.stage(run).stage) == ({"incomplete"}, "window passed")
    with pytest.raises(upmass.NoResultError, match="a whole log may still come"):
        desk.call(upmass.wait, run.run_id, 0)
    desk.call(upmass.pull, "FM1", tmp_path / "early")

    twin.advance_until_idle()
    assert desk.call(upmass.wait, run.run_id, 0).verdict == verdict
    # An earlier copy without the log takes nothing back.
    assert desk.call(upmass.review, tmp_path / "early").verdict == "incomplete"
    with Ledger(desk.settings) as ledger:
        assert ledger.outcome(run.run_id).verdict == verdict
    assert verdicts(desk, run) == verdicts(desk.teammate(), run) == {verdict}


def test_a_log_that_never_comes_ends_the_wait_with_no_pass(desk, twin):
    run = fly_with_late_log(desk, twin, 30)
    twin.advance(4 * DAY)
    assert [report.verdict for report in desk.call(upmass.wait_all, None, 0).reports] == ["incomplete"]
    assert desk.stage(run).stage == "result down"


def test_a_wait_outlasts_a_damaged_log_until_a_whole_copy_comes(desk, twin):
    run = desk.run()
    twin.advance_until_idle()
    s3, bucket = boto3.client("s3", **twin.s3_options), twin.downlink.split("/")[2]
    (key,) = [key for file in twin.history.files for key in file.keys if key.endswith(".log")]
    whole = s3.get_object(Bucket=bucket, Key=key)["Body"].read()
    s3.put_object(Bucket=bucket, Key=key, Body=whole[:20])
    assert verdicts(desk, run) == {"unknown"}
    with pytest.raises(upmass.NoResultError):
        desk.call(upmass.wait, run.run_id, 0)
    s3.put_object(Bucket=bucket, Key=key, Body=whole)
    assert desk.call(upmass.wait, run.run_id, 0).verdict == "pass"


def test_a_pass_that_an_older_upmass_recorded_from_the_result_alone_is_checked(desk, twin):
    run = desk.says("Result = FAIL").run()
    assert desk.land(run).verdict == "fail"
    with Ledger(desk.settings) as ledger:
        ledger.save_outcome(
            ledger.outcome(run.run_id).model_copy(update={"verdict": "pass", "settled": False})
        )
    shutil.rmtree(desk.settings.cache / "runs")
    assert desk.stage(run).verdict == "fail"
