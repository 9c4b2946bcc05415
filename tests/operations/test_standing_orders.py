"""`--until`, typed day after day."""

import itertools

import pytest

import upmass
from upmass.core.times import DAY, HOUR
from upmass.twin.faults import RefusedSlot, Skipped

PLACE = (51.48, -0.01)


@pytest.fixture(autouse=True)
def _nothing_flies(twin):
    twin.faults.on_window = lambda window: Skipped()


def starts(deployment, *states):
    return [run.start for run in deployment.runs if run.state in states]


def test_every_pass_is_booked_once_through_top_ups_edits_and_replacing(desk, twin):
    order = {"over": PLACE, "daylight": True, "until": "+3d"}
    found = desk.call(upmass.passes, "FM1", PLACE, start="+24h", days=3, daylight=True)
    due = [round(each.peak - 30) for each in found]
    today = desk.deploy(**order)
    count = len(today.runs)
    assert 2 < count < len(due) and today.window_seconds == 60 * count
    assert starts(today, "booked") == pytest.approx([t for t in due if t <= twin.now + 3 * DAY], abs=2)
    assert f"To book: {count} windows, {60 * count} s in all." in desk.notes

    # Even with another length and other parameters, and from a machine with no record.
    edited = desk.teammate().says("two").deploy(**order, duration=30, parameters={"gain": 2})
    assert (starts(edited, "kept"), edited.uplink_bytes) == (starts(today, "booked"), 0)
    assert len(edited.runs) == count and edited.window_seconds == 0

    twin.advance(DAY)
    tomorrow = desk.deploy(**order, replace=True)
    assert [window.start for window in sorted(desk.windows(), key=lambda w: w.start)] == pytest.approx(
        due, abs=2
    )
    late = [run for run in tomorrow.runs if run.start > twin.now + 7 * HOUR]
    assert {run.release for run in late} == {edited.release}
    assert {bool(run.replaces) for run in late} == {True, False}
    assert desk.deploy(**order, replace=True).window_seconds == 0


def test_steps_keep_their_rhythm_around_what_is_in_the_way(desk, twin):
    first = int(twin.now) + DAY
    twin.reserve("FM1", first + 11 * HOUR, first + 13 * HOUR)
    twin.reserve("FM1", first + 23 * HOUR, first + 31 * HOUR)
    today = desk.deploy(every="12h", until="+61h")
    assert [round((t - first) / HOUR) for t in starts(today, "booked")] == [0, 13, 36]
    assert any("has no room for the step at" in note for note in today.notes)
    twin.advance(17 * HOUR)
    later = desk.says("two").deploy(every="12h", until="+61h")
    assert starts(later, "booked") == [today.runs[0].start + 48 * HOUR]


def test_a_pass_a_day_is_the_same_pass_when_typed_again(desk, twin):
    order = {"over": PLACE, "every": "1d", "until": "+5d"}
    today = starts(desk.deploy(**order), "booked")
    assert len(today) >= 4 and all(abs(b - a - DAY) < 3 * HOUR for a, b in itertools.pairwise(today))
    assert starts(desk.deploy(**order), "booked") == []
    twin.advance(2 * DAY)
    assert min(starts(desk.deploy(**order), "booked")) > today[-1] + DAY / 2


@pytest.mark.parametrize("over", [None, PLACE])
def test_a_daily_top_up_keeps_the_rhythm_when_no_run_is_left_ahead(desk, twin, over):
    for _ in range(8):
        desk.deploy(every="4d", until="+3d", over=over)
        twin.advance(DAY + 60)
    booked = sorted(window.start for window in desk.windows())
    assert len(booked) == 3 and all(abs(b - a - 4 * DAY) < 8 * HOUR for a, b in itertools.pairwise(booked))


def test_what_a_booked_run_keeps_is_said_with_the_way_to_change_it(desk):
    booked = starts(desk.deploy(over=PLACE, until="+40h"), "booked")
    order = {"over": PLACE, "until": "+40h", "duration": 120}
    kept = desk.says("two").deploy(**order)
    assert starts(kept, "kept") == booked
    assert any("keep the release and length" in note and "--replace" in note for note in kept.notes)
    for state in ("booked", "already booked"):
        assert starts(desk.deploy(**order, replace=True), state) == [start - 30 for start in booked]
    assert {window.duration for window in desk.windows()} == {120}


def test_the_uplink_of_replaced_runs_is_counted_once(desk):
    order = {"every": "1d", "until": "+30h", "replace": True}
    first, second = desk.deploy(**order), desk.says("two").deploy(**order)
    desk.call(upmass.rollback, "FM1", replace=True)
    # The runs that were replaced never flew, and the one that took their place has their uplink.
    history = desk.call(upmass.history)
    assert (len(history.runs), history.totals.bytes_up) == (1, first.uplink_bytes + second.uplink_bytes)


def test_a_top_up_says_that_results_have_stopped_coming(desk, twin):
    order = {"every": "12h", "until": "+40h"}
    assert not any("sent no result" in note for note in desk.deploy(**order).notes)
    twin.advance(2 * DAY)
    assert any("The last 2 runs on FM1 have sent no result" in note for note in desk.deploy(**order).notes)


def test_a_refused_step_holds_up_no_other_and_is_tried_again_with_the_next_top_up(desk, twin):
    twin.faults.add(RefusedSlot())
    with pytest.raises(upmass.DeployError, match="is not booked") as refused:
        desk.deploy(every="12h", until="+49h")
    second, third = starts(refused.value.deployment, "booked")
    twin.advance(12 * HOUR)
    desk.deploy(every="12h", until="+49h")
    assert sorted(w.start for w in desk.windows()) == [second - 12 * HOUR, second, third, third + 12 * HOUR]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"until": "+7d"}, "needs to know when"),
        ({"until": "+7d", "every": "1d", "count": 3}, "combined with --count"),
        ({"until": "+7d", "every": "1d", "again": True}, "combined with --count, --again"),
        ({"until": "2030-04-01", "every": "1d"}, "no time zone"),
        ({"until": "-1h", "every": "1d"}, "within the next 366 days"),
        ({"until": "+400d", "over": PLACE}, "within the next 366 days"),
        ({"until": "+300d", "every": "1h"}, "over 100 windows"),
        ({"until": "+2d", "every": "1m"}, "with its padding"),
        ({"until": "+12h", "every": "1h"}, "the earliest start is"),
    ],
)
def test_an_order_that_cannot_be_met_books_nothing(desk, twin, options, message):
    with pytest.raises(upmass.InputError, match=message):
        desk.deploy(**options)
    assert not (twin.history.windows or twin.history.uploads)
