"""Exactly one window, in the right slot."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

import upmass
from upmass.core.times import DAY, HOUR, iso
from upmass.twin.faults import LostReply, RefusedSlot, ServerError

PLACE = "51.5,-0.1"


def test_the_window_is_a_day_ahead_and_its_command_is_short_and_plain(desk, twin):
    run = desk.run(parameters={"note": "é *; $(x)"})
    assert (run.start, run.duration) == (twin.now + DAY, 60)
    command = desk.windows()[0].parameters["user_command"]
    assert command["executable_arguments"][:3] == [run.release, run.run_id, "60"]
    assert all(re.fullmatch(r"[\w%:=./-]{1,80}", word, re.ASCII) for word in command["executable_arguments"])
    assert desk.land(run).parameters == {"note": "é *; $(x)"}


def test_a_dry_run_and_a_refused_plan_change_nothing(desk, twin):
    plan = desk.deploy(dry_run=True)
    assert plan.runs[0].window_id is None and plan.uplink_bytes > 0
    with pytest.raises(upmass.InputError, match="Nothing was sent"):
        desk.deploy(confirm=lambda plan: False)
    assert {request.method for request in twin.history.requests} == {"GET"}
    assert desk.call(upmass.status).runs == []


def test_the_same_deploy_reports_the_run_and_a_different_one_books(desk, twin):
    first = desk.run()
    for machine in (desk, desk.teammate()):
        same = machine.run()
        assert (same.run_id, same.window_id, same.uplink_bytes) == (first.run_id, first.window_id, 0)
    assert desk.run(start=first.start).run_id == first.run_id
    changes = [
        {"again": True},
        {"duration": "2m"},
        {"parameters": {"a": 1}},
        {"start": "+36h"},
        {"over": PLACE},
    ]
    for count, change in enumerate(changes, 2):
        assert desk.run(**change).uplink_bytes == 0
        twin.advance(60)
        if "again" not in change:
            assert desk.teammate().run(**change).state == "already booked"
        assert len(desk.windows()) == count


def test_what_would_waste_a_window_is_refused(desk, twin):
    with pytest.raises(upmass.InputError, match="Did you mean threshold"):
        desk.says("one", top="[parameters]\nthreshold = 1").deploy(parameters={"Treshold": 2})
    with pytest.raises(upmass.InputError, match="PLACEHOLDER"):
        desk.says("one", top='[capture]\npayload = "IPI"\nrun = ["PLACEHOLDER", "{output}"]').deploy()
    assert not twin.history.requests


def test_two_deploys_at_once_book_one_window(desk, twin):
    twin.faults.latency = 0.02
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda _: desk.run(), range(3)))
    assert len({run.run_id for run in runs}) == len(desk.windows()) == 1


@pytest.mark.parametrize("fault", [LostReply(), ServerError(after_effect=True)], ids=repr)
def test_a_lost_reply_is_looked_up_and_not_posted_again(desk, twin, fault):
    twin.faults.add(fault, match="POST /tasking/upload")
    twin.faults.add(fault, match="POST /tasking/window")
    run = desk.run()
    assert [request.method for request in twin.history.requests].count("POST") == 4
    assert [window.id for window in desk.windows()] == [run.window_id]


def test_the_first_slot_that_fits_with_its_padding_is_taken(desk, twin):
    day = int(twin.now) + DAY
    twin.reserve("FM1", day - 100, day + 1000)
    twin.reserve("FM1", day + 1449, day + 2000)  # leaves one second too few
    assert desk.run().start == day + 2180
    assert desk.run(again=True).start == day + 2180 + 60 + 390


def test_a_refused_slot_moves_on_unless_it_was_chosen(desk, twin):
    twin.faults.add(RefusedSlot(), times=2)
    assert desk.run().start > twin.now + DAY
    twin.faults.add(RefusedSlot())
    with pytest.raises(upmass.ServiceError, match="409"):
        desk.run(start="+48h")
    assert len(desk.windows()) == len(desk.call(upmass.status).runs) == 1


def test_a_start_that_does_not_fit_says_why_and_offers_some_that_do(desk):
    first = desk.run()
    with pytest.raises(upmass.InputError, match="overlaps your window") as refusal:
        desk.run(start=first.start + 100)
    offers = re.findall(r"--start ([\w:-]+)", refusal.value.hint)
    assert offers == [iso(first.start - 450), iso(first.start + 450)]
    assert [iso(desk.run(start=offer).start) for offer in offers] == offers
    with pytest.raises(upmass.InputError, match="has passed"):
        desk.run(start="2020-01-01T00:00Z")


def test_a_window_is_centred_on_the_first_pass_late_enough_and_points_at_the_target(desk, twin):
    passes = desk.call(upmass.passes, "FM1", PLACE, start="+24h", daylight=True)
    twin.reserve("FM1", passes[0].rise, passes[0].set)
    run = desk.run(over=PLACE, aperture="IPI", daylight=True)
    assert run.start + 30 == pytest.approx(passes[1].peak, abs=1)
    assert desk.windows()[0].parameters["adcs_config"] == {
        "mode": "TRACKING",
        "aperture": "IPI",
        "target_latitude_north": 51.5,
        "target_longitude_east": -0.1,
    }


def test_a_series_has_one_upload_and_replace_brings_a_fix_to_each_slot(desk, twin):
    series = desk.deploy(every="12h", count=3).runs
    assert [run.start - series[0].start for run in series] == [0, 12 * HOUR, DAY]
    assert [run.uplink_bytes > 0 for run in series] == [True, False, False]
    assert [run.run_id for run in desk.deploy(every="12h", count=3).runs] == [run.run_id for run in series]
    twin.advance(20 * HOUR)
    fixed = desk.says("two").deploy(replace=True)
    assert [(run.start, run.state) for run in fixed.runs] == list(
        zip([run.start for run in series], ["kept", "booked", "booked"], strict=True)
    )
    assert any("keeps its old release" in note for note in fixed.notes)
    assert [desk.heard(run) for run in fixed.runs] == ["one", "two", "two"]
    assert desk.stage(series[1]).stage == "cancelled"


@pytest.mark.parametrize(("refusals", "words", "left"), [(1, "on its old release", 1), (2, "EMPTY", 0)])
def test_replace_says_what_became_of_a_slot_that_it_could_not_fill(desk, twin, refusals, words, left):
    desk.deploy()
    twin.faults.add(RefusedSlot(), times=refusals)
    with pytest.raises(upmass.DeployError, match=words):
        desk.says("two").deploy(replace=True)
    assert len(desk.windows()) == left


def test_one_satellites_failure_stops_no_other_and_the_same_command_retries_only_it(desk, twin):
    twin.faults.on_booking = lambda request: RefusedSlot() if request.satellite_id == "FM2" else None
    with pytest.raises(upmass.DeployError) as failure:
        desk.deploy("all", again=True)
    assert [run.satellite_id for run in failure.value.deployment.runs] == ["FM1", "FM3"]
    assert [each.satellite_id for each in failure.value.deployment.failures] == ["FM2"]
    twin.faults.clear()
    assert desk.deploy("all", again=True).uplink_bytes == 0
    assert sorted(window.satellite_id for window in desk.windows()) == ["FM1", "FM2", "FM3"]


def test_plain_upload_and_book_reach_any_payload_once(desk, twin):
    script = desk.folder / "hello.sh"
    script.write_text('#!/bin/sh\necho "$1" > "${0%/persist/*}/outbox/hello.txt"\n')
    twin.faults.add(LostReply(), match="POST /tasking/upload")
    twin.faults.add(LostReply(), match="POST /tasking/window")
    desk.call(upmass.upload, "fm1", script, "/persist/bin/", payload="sdr", executable=True)
    assert desk.deploy(dry_run=True).uplinks[0].queued_bytes == script.stat().st_size
    for _ in range(2):
        window = desk.call(upmass.book, "fm1", "1m", ["/persist/bin/hello.sh", "hi"], window_type="sdr")
    lease = desk.call(
        upmass.book, "FM1", 60, window_type="LEASE_ISL", parameters={"isl_receive_satellite_id": "FM2"}
    )
    assert {each.id for each in desk.call(upmass.windows, "FM1")} == {window.id, lease.id}
    assert desk.call(upmass.cancel_window, "FM1", lease.id).window_ids == [lease.id]
    assert [each.id for each in desk.call(upmass.windows, "FM1")] == [window.id]
    assert len(desk.call(upmass.uploads)) == 1
    twin.advance_until_idle()
    assert [path.read_text() for path in desk.call(upmass.pull, "FM1", desk.folder / "out").downloaded] == [
        "hi\n"
    ]
    with pytest.raises(upmass.InputError, match="/persist"):
        desk.call(upmass.upload, "FM1", script, "/usr/bin/hello")
