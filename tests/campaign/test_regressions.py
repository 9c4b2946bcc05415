"""Sequences that once booked twice, lost a run, or kept quiet about a slot."""

import functools

import pytest

from campaign.faults import Killed
from campaign.scenes import killed_at, paths, said
from campaign.world import GPU, release_of, run_id_of
from upmass import cancel, move, rollback
from upmass.core.clock import Clock
from upmass.core.times import DAY, HOUR, utc
from upmass.tasking import TaskingClient
from upmass.twin.faults import RefusedSlot, Skipped, Slow

# Exactly once


def test_an_upload_that_timed_out_gets_time_to_land(world):
    world.twin.faults.add(Slow(3.6), match="POST /tasking/upload")
    # The request really times out, so it is timed by the real clock.
    world.use(client=functools.partial(TaskingClient, timeout=2), clock=Clock())
    assert world.deploy().succeeded
    world.twin.settle()
    assert len(paths(world)) == len(set(paths(world))) == 3


def test_an_upload_in_flight_at_a_kill_is_not_posted_again(world):
    world.faults.in_flight, world.faults.kill_at = True, 0
    assert world.deploy().killed
    assert not paths(world)
    assert world.deploy().succeeded
    world.wait(60)
    assert len(paths(world)) == len(set(paths(world))) == 3


def test_a_resumed_plan_yields_to_what_a_teammate_booked_meanwhile(world):
    with killed_at(world, "book"):
        world.deploy()
    world.machine = "teammate"
    theirs = world.deploy().value.runs[0].run_id
    world.machine = "first"
    assert [(run.run_id, run.state) for run in world.deploy().value.runs] == [(theirs, "already booked")]
    assert len(world.standing()) == 1
    assert list(world.status()) == [theirs]


def test_a_series_that_yields_to_a_teammates_is_dropped_whole_or_not_at_all(world):
    series = {"every": "6h", "count": 3}
    with killed_at(world, "book"):
        world.deploy(**series)
    world.machine = "teammate"
    world.deploy(**series)
    world.machine = "first"

    def kill_once_two_are_dropped(ledger):
        dropped = "SELECT count(*) FROM runs WHERE json_extract(record, '$.state') = 'dropped'"
        if ledger.execute(dropped).fetchone()[0] > 1:
            world.faults.kill()

    world.faults.after_ledger_write = kill_once_two_are_dropped
    assert world.deploy(**series).killed
    world.faults.after_ledger_write = lambda ledger: None
    world.wait(31 * HOUR)
    assert len(world.deploy(**series).value.runs) == 3


def test_a_relative_start_is_not_booked_anew_where_it_already_stood(make_world):
    world = make_world(satellites=["FM1", "FM2"])
    world.deploy("FM1", start="+36h")
    with killed_at(world, "book"):
        world.deploy("FM1,FM2", start="+36h")
    world.wait(2 * HOUR)
    assert world.deploy("FM1,FM2", start="+36h").succeeded
    assert [window.satellite_id for window in world.standing()] == ["FM1", "FM2"]


def test_a_resumed_rollback_with_parameters_goes_no_further_back(world):
    releases = []
    for _ in range(3):
        world.edit()
        releases.append(world.deploy(parameters={"gain": 2}).value.release)
    with killed_at(world, "book", after=True):
        world.type(rollback, "FM1", again=True)
    world.faults.new_process()
    with pytest.raises(Killed):
        rollback("FM1", again=True, settings=world.settings, announce=lambda done: world.faults.kill())
    assert world.type(rollback, "FM1", again=True).value.release == releases[1]
    assert [release_of(window) for window in world.standing()] == [*releases, releases[1]]


def test_a_rollback_passes_over_a_release_whose_booking_was_never_confirmed(world):
    world.twin.faults.on_window = lambda window: Skipped()
    first = world.deploy().value.release
    world.edit()
    with killed_at(world, "book"):
        world.deploy()
    world.wait(30 * HOUR)
    world.edit()
    world.deploy()
    assert world.type(rollback, "FM1").value.release == first


def test_a_move_resumed_after_its_new_window_books_no_third(world):
    run_id = world.deploy(start="+60h").value.runs[0].run_id
    with killed_at(world, "cancel"):
        world.type(move, run_id, "+30h")
    world.wait(31 * HOUR)
    assert world.type(move, run_id, "+30h").succeeded
    assert [window.outcome for window in world.twin.history.windows] == ["ahead", "ran"]
    assert not world.ahead()


# A series


def test_one_slot_that_is_gone_does_not_cost_a_series_the_rest(world):
    series = {"start": "+30h", "every": "6h", "count": 3}
    with killed_at(world, "book", after=True):
        world.deploy(**series)
    first = world.standing()[0].start
    world.twin.reserve("FM1", first + 5 * HOUR, first + 7 * HOUR)
    assert utc(first + 6 * HOUR) in world.deploy(**series).error.message
    assert [window.start - first for window in world.standing()] == [0, 12 * HOUR]


def test_a_start_that_has_passed_does_not_block_a_series(world):
    series = {"start": "+12h", "every": "24h", "count": 2}
    with killed_at(world, "upload"):
        world.deploy(**series)
    world.wait(13 * HOUR)
    assert len(world.deploy(**series).value.runs) == len(world.standing()) == 1
    assert "was never booked" in said(world)


@pytest.mark.parametrize("hours", [20, 30])
def test_a_series_resumed_late_keeps_its_spacing(world, hours):
    with killed_at(world, "upload"):
        world.deploy(every="6h", count=3)
    world.wait(hours * HOUR)
    world.deploy(every="6h", count=3)
    first, *rest = sorted(window.start for window in world.standing())
    assert [start - first for start in rest] == [6 * HOUR, 12 * HOUR]


# --replace


@pytest.fixture
def old(world):
    """A run that the job has been edited since."""
    run = world.deploy().value.runs[0]
    world.edit()
    return run


def test_an_edit_after_a_cut_short_replace_is_told_of_the_empty_slot(world, old):
    with killed_at(world, "cancel", after=True):
        world.deploy(replace=True)
    assert any("EMPTY" in text for run in world.status().values() for text in run.warnings)
    world.heard.clear()
    world.edit()
    world.deploy(replace=True)
    assert f"{utc(old.start)} EMPTY" in said(world)


@pytest.mark.parametrize("count", [1, 2])
def test_a_replace_resumed_after_its_slot_says_that_it_may_have_been_empty(world, count):
    world.deploy(every="2d", count=count)
    world.edit()
    with killed_at(world, "book"):
        world.deploy(replace=True)
    world.wait(30 * HOUR)
    world.deploy(replace=True)
    assert f"or left the slot at {utc(world.twin.history.windows[0].start)} EMPTY" in said(world)


def test_a_kill_while_the_old_window_is_put_back_leaves_no_empty_slot(world, old):
    world.twin.faults.add(RefusedSlot())
    with killed_at(world, "book", nth=2):
        world.deploy(replace=True)
    assert world.deploy(replace=True).succeeded
    assert [(window.start, release_of(window)) for window in world.standing()] == [(old.start, world.release)]


def test_a_window_put_back_just_before_a_kill_is_known_to_status(world, old):
    world.twin.faults.add(RefusedSlot())
    with killed_at(world, "book", nth=2, after=True):
        world.deploy(replace=True)
    assert world.status()[old.run_id].stage == "queued"


def test_a_replace_resumed_too_late_keeps_the_old_window(world, old):
    with killed_at(world, "upload"):
        world.deploy(replace=True)
    world.wait(22 * HOUR)
    assert [(run.run_id, run.state) for run in world.deploy(replace=True).value.runs] == [
        (old.run_id, "kept")
    ]
    assert list(map(run_id_of, world.standing())) == [old.run_id]


# Two windows


def test_a_lone_capture_window_is_named_and_can_be_cancelled_with_no_ledger(make_world):
    world = make_world(capture=True)
    with killed_at(world, "book", nth=2):
        world.deploy()
    lone = run_id_of(world.standing(None)[0])
    world.machine = "new"
    assert f"upmass cancel {lone}" in " ".join(world.deploy().value.notes)
    assert f"upmass cancel {lone}" in world.status()[lone].warnings[0]
    assert world.type(cancel, lone).succeeded
    assert lone not in map(run_id_of, world.standing(None))


@pytest.mark.parametrize("limit", [None, 1])
def test_a_capture_left_by_a_cut_short_replace_is_said_to_stand(make_world, limit):
    world = make_world(capture=True)
    old = world.deploy(every="6h", count=2).value.runs[1].run_id
    world.twin.quirks.list_limit = limit
    world.edit()
    with killed_at(world, "cancel", nth=3, after=True):
        world.deploy(replace=True)
    for _ in range(2):
        world.wait(60)
        assert "may still run" in " ".join(world.status()[old].warnings)
    assert world.type(cancel, old).succeeded
    assert old not in map(run_id_of, world.standing(None))


def test_a_lone_capture_seen_by_a_teammate_becomes_a_whole_run_for_them(make_world):
    world = make_world(capture=True)
    with killed_at(world, "book", nth=2):
        world.deploy()
    world.machine = "teammate"
    world.status()
    world.machine = "first"
    run_id = world.deploy().value.runs[0].run_id
    world.machine = "teammate"
    assert [run.run_id for run in world.deploy().value.runs] == [run_id]
    assert world.status()[run_id].release == world.release


def test_a_capture_window_cancelled_just_before_a_kill_is_booked_again(make_world):
    world = make_world(capture=True)
    world.twin.faults.add(RefusedSlot(), match=GPU, times=8)
    with killed_at(world, "cancel", after=True):
        world.deploy()
    assert world.deploy().succeeded
    assert sorted(window.type for window in world.standing(None)) == [GPU, "PAYLOAD_SDR"]


def test_replace_books_no_run_on_a_capture_that_is_gone(make_world):
    world = make_world(capture=True)
    source = world.deploy().value.runs[0].run_id
    user = world.deploy(input_from=source, start="+50h").value.runs[0].run_id
    world.type(cancel, source)
    world.edit()
    assert [(run.run_id, run.state) for run in world.deploy(replace=True).value.runs] == [(user, "kept")]
    assert f"upmass cancel {user}" in said(world)


def test_a_window_that_could_not_be_cancelled_is_not_called_cancelled_once_past(world):
    world.twin.quirks.list_limit = 1
    world.deploy(duration=90)
    with killed_at(world, "book", after=True):
        world.deploy()
    hidden = run_id_of(world.standing()[1])
    assert world.type(cancel, hidden).value.pending
    world.twin.faults.on_window = lambda window: Skipped()
    world.wait(2 * DAY)
    assert world.status()[hidden].stage == "window passed"


@pytest.mark.parametrize("command", [cancel, move])
def test_an_unconfirmed_run_is_named_when_its_capture_goes(make_world, command):
    world = make_world(capture=True)
    world.twin.quirks.list_limit, world.twin.quirks.list_cancelled = 2, True
    source = world.deploy().value.runs[0].run_id
    with killed_at(world, "book", after=True):
        world.deploy(input_from=source, start="+50h")
    hidden = run_id_of(world.standing()[-1])
    assert world.type(command, source).succeeded
    assert f"cannot tell whether {hidden}" in said(world)


def test_rollback_asks_before_taking_a_release_that_may_never_have_been_booked(world):
    with killed_at(world, "book"):
        world.deploy()
    world.edit()
    world.wait(2 * DAY)
    world.deploy()
    assert not world.type(rollback, "FM1").succeeded and "cannot tell whether" in said(world)
    assert len(world.twin.history.windows) == 1
