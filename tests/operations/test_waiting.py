"""`wait --all` is red for a failed or overdue run, whoever has looked, until the run is acknowledged."""

import pytest

import upmass
from upmass.core.times import DAY, HOUR
from upmass.twin.faults import Late, S3Error, Skipped


def alarms(desk):
    return desk.call(upmass.wait_all, None, 0).alarms


def advance_to(twin, time):
    twin.advance(time - twin.now)


def test_the_alarm_is_the_same_on_every_machine_until_each_run_is_acknowledged(desk, twin):
    twin.faults.add(Skipped(), match="FM1")
    skipped, failed = (
        r.run_id for r in desk.with_store().write(steps=["false"]).deploy(every="1h", count=2).runs
    )
    twin.advance(5 * DAY)
    ahead, laptop = desk.run().run_id, desk.teammate()
    assert laptop.call(upmass.wait, failed).verdict == "fail"
    assert alarms(laptop) == alarms(laptop) == alarms(desk.teammate()) == [skipped, failed]

    for wrong, said in ((ahead, "has a result or is overdue"), ("job-00000000", "No such run")):
        with pytest.raises(upmass.InputError, match=said):
            laptop.call(upmass.acknowledge, [failed, wrong])
    twin.faults.on_s3 = lambda method, key: S3Error(403, "AccessDenied") if method == "PUT" else None
    with pytest.raises(upmass.ServiceError):
        laptop.call(upmass.acknowledge, failed)
    twin.faults.on_s3 = lambda method, key: None
    assert alarms(laptop) == [skipped, failed]

    assert laptop.call(upmass.acknowledge, skipped[-8:]) == upmass.Acknowledged(
        run_ids=[skipped], shared=True
    )
    waited = desk.teammate().call(upmass.wait_all, None, 0)
    assert (waited.alarms, waited.acknowledged) == ([failed], [skipped])
    assert [each.run_id for each in waited.no_result] == [ahead]

    # With no store, the bucket shows the failure. What is acknowledged then is shared once there is a store.
    alone = desk.teammate()
    alone.settings = twin.settings(alone.settings.home)
    assert alarms(alone) == [failed] and not alone.call(upmass.acknowledge, failed).shared
    assert (alarms(alone), alarms(desk)) == ([], [failed])
    alone.with_store().call(upmass.status)
    assert alarms(desk) == []

    twin.faults.on_s3 = lambda method, key: S3Error(403, "AccessDenied") if "head.json" in key else None
    with pytest.raises(upmass.ServiceError):
        alarms(desk.teammate())


def test_the_seven_days_begin_when_the_result_comes_down_or_the_run_becomes_overdue(desk, twin):
    twin.faults.add(Skipped(), match="FM1")
    skipped, prompt, late = desk.write(steps=["false"]).deploy(every="1h", count=3).runs
    twin.faults.add(Late(9 * DAY), match=f"{late.run_id}.result")
    for days, expected in [
        (2.9, [prompt]),
        (6.9, [skipped, prompt, late]),
        (9.9, [skipped, late]),
        (15.9, [late]),
        (16.5, []),
    ]:
        advance_to(twin, skipped.start + days * DAY)
        assert alarms(desk) == [run.run_id for run in expected], days


def test_a_log_that_comes_down_late_starts_the_seven_days(desk, twin):
    twin.faults.add(Late(2 * DAY), match=".log")
    run = desk.says("Result = FAIL").run()
    advance_to(twin, run.start + DAY)
    assert alarms(desk) == []
    advance_to(twin, run.start + 9 * DAY - HOUR)
    assert alarms(desk) == [run.run_id]


def test_a_result_that_may_not_be_read_raises_the_alarm_and_hides_no_other(desk, twin):
    first, second = (run.run_id for run in desk.deploy(every="1h", count=2).runs)
    twin.advance_until_idle()
    twin.faults.on_s3 = lambda method, key: S3Error(403, "AccessDenied") if first in key else None
    stranger = desk.teammate()
    for machine in (desk, stranger):
        waited = machine.call(upmass.wait_all)
        assert [each.run_id for each in waited.no_result] == waited.alarms == [first]
        assert [each.run_id for each in waited.reports] == [second]
    stranger.call(upmass.acknowledge, first)
    assert alarms(stranger) == []
    twin.faults.on_s3 = lambda method, key: None
    assert alarms(desk) == []


def test_a_run_that_is_replaced_meanwhile_is_followed(desk, twin):
    desk.with_store().deploy()
    successors = []

    def replace_and_fly(note):
        if not successors:
            successors.append(desk.says("two").teammate().run(replace=True).run_id)
            twin.advance_until_idle()

    desk.progress.note = replace_and_fly
    waited = desk.call(upmass.wait_all, None, 60)
    assert ([report.run_id for report in waited.reports], waited.no_result) == (successors, [])
