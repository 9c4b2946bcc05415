"""What an edit changes, and what is said of the places that get no run."""

from dataclasses import replace

import pytest

from support.planning import CAMERA, DAY, GPU, HOUR, TODAY, World, overhead, satellite
from upmass.campaigns import CampaignSite, KnownRun, Rules, TimedWindow, find_campaign_passes
from upmass.campaigns.limits import MAX_SEARCH
from upmass.core.errors import InputError
from upmass.operations import GroundTarget, WindowShape
from upmass.operations.scheduling.tle import parse_tle
from upmass.twin.orbit import make_tle


def changes(world):
    """Apply, and list what changed with the hour of each."""
    done = world.apply().changes
    assert world.plan().changes == []
    return [(each.action, each.site and each.site.name, round((each.start - TODAY) / HOUR)) for each in done]


def past_run(world, hours, seconds=60):
    window = TimedWindow(WindowShape(GPU, seconds), TODAY + hours * HOUR)
    return KnownRun("past", world.sites[0].key, "FM1", [window])


@pytest.fixture
def booked():
    world = World.of({"Aden": [overhead(30, 80), overhead(60, 20)], "Brest": [overhead(32, 40)]})
    assert changes(world) == [("book", "Aden", 30), ("book", "Brest", 32), ("book", "Aden", 60)]
    return world


def test_a_better_pass_does_not_move_a_booked_run(booked):
    booked.passes[booked.sites[1].key]["FM1"].append(overhead(35, 89))
    assert changes(booked) == []


@pytest.mark.parametrize(
    ("edit", "expected", "reason"),
    [
        ({"min_elevation": 30}, [("cancel", "Aden", 60)], "no pass above 30 degrees"),
        ({"revisit": 2 * DAY}, [("cancel", "Aden", 60)], "nearer than `revisit`"),
        ({"ahead": DAY}, [("cancel", "Aden", 60)], "later than `ahead`"),
        ({"daily_budget": 60}, [("cancel", "Aden", 30)], "`daily_budget` has no room"),
    ],
)
def test_a_tighter_limit_cancels_only_what_breaks_it(booked, edit, expected, reason):
    booked.edit(**edit)
    assert reason in booked.plan().changes[0].reason
    assert changes(booked) == expected


def test_a_place_that_is_removed_loses_its_runs(booked):
    del booked.sites[1]
    assert changes(booked) == [("cancel", None, 32)]


def test_a_satellite_that_is_removed_loses_its_runs(booked):
    booked.fleet = {}
    assert [action for action, *_ in changes(booked)] == ["cancel"] * 3


def test_a_new_release_replaces_a_run_at_its_own_time(booked):
    old = booked.runs[1] = replace(booked.runs[1], outdated="Changed: release.")
    [decision] = booked.plan().changes
    assert (decision.action, decision.known, decision.windows) == ("replace", old, old.windows)


def test_a_longer_job_is_centred_on_the_same_passes(booked):
    booked.edit(gpu=WindowShape(GPU, 200))
    assert changes(booked) == [("replace", "Aden", 30), ("replace", "Brest", 32), ("replace", "Aden", 60)]
    assert booked.runs[0].start == TODAY + 30 * HOUR - 100


def test_a_run_that_cannot_be_replaced_in_time_is_kept(booked):
    booked.runs = [replace(run, outdated="Changed: release.") for run in booked.runs]
    booked.fleet["FM1"] = satellite(earliest=TODAY + 40 * HOUR)
    assert "cannot be replaced in time" in booked.plan().decisions[0].reason
    assert changes(booked) == [("replace", "Aden", 60)]


def test_a_run_that_is_too_near_to_cancel_is_kept(booked):
    booked.now, booked.sites = TODAY + 31 * HOUR, []
    assert [each.action for each in booked.plan().decisions] == ["keep", "cancel"]


@pytest.mark.parametrize(("seconds", "expected"), [(40, []), (300, [("replace", "Brest", 32)])])
def test_a_newer_orbit_moves_a_run_that_is_off_its_pass(booked, seconds, expected):
    booked.passes[booked.sites[1].key]["FM1"] = [overhead(32 + seconds / HOUR)]
    assert changes(booked) == expected


@pytest.mark.parametrize(
    ("priority", "hours", "expected"),
    [
        (0, [30], []),
        (1, [30], [("cancel", "Aden", 30), ("book", "Cork", 30)]),
        (1, [30, 34], [("book", "Cork", 34)]),
    ],
)
def test_only_a_higher_priority_with_no_other_pass_takes_a_booked_time(priority, hours, expected):
    cork = [overhead(hour + 0.01, 110 - hour) for hour in hours]
    world = World.of({"Aden": [overhead(30)], "Cork": cork}, {"Cork": priority})
    places, world.sites = world.sites, world.sites[:1]
    world.apply()
    world.sites = places
    assert changes(world) == expected


def test_past_runs_count_toward_revisit_and_budget():
    world = World.of({"Aden": [overhead(14), overhead(27)], "Brest": [overhead(16)]}, daily_budget=150)
    world.now, world.fleet["FM1"] = TODAY + 5 * HOUR, satellite(earliest=TODAY + 12 * HOUR)
    world.runs = [past_run(world, 2, seconds=100)]
    assert changes(world) == [("book", "Aden", 27)]


def test_places_of_one_priority_take_turns_when_the_budget_is_too_small_for_all():
    passes = {
        name: [overhead(24 * day + n, 80 - 10 * n) for day in range(9)] for n, name in enumerate("ABCDE", 1)
    }
    world = World.of(passes, daily_budget=60, ahead=DAY)
    for day in range(8):
        world.now = TODAY + day * DAY
        world.fleet["FM1"] = satellite(earliest=world.now + DAY)
        world.apply()
        assert world.plan().changes == []
    assert "".join(run.site[0] for run in world.runs) == "ABCDEABC"


def test_a_place_that_is_not_due_again_is_not_called_unserved():
    world = World.of({"Aden": [overhead(30)]}, revisit=30 * DAY)
    world.runs = [past_run(world, -30)]
    assert (world.plan().decisions, world.plan().unserved) == ([], [])


def test_the_gpu_takes_its_first_free_slot_after_the_capture():
    world = World.of({"Aden": [overhead(30)]}, capture=WindowShape(CAMERA, 40, points=True))
    other = TimedWindow(WindowShape(GPU, 600), TODAY + 30 * HOUR)
    world.fleet["FM1"] = satellite(others=[other])
    [decision] = world.plan().decisions
    assert [window.start - other.start for window in decision.windows] == [-20, 600 + 210 + 180]
    assert decision.seconds == 100


@pytest.mark.parametrize(
    ("passes", "cause", "said"),
    [
        ([], "orbit", "Add a satellite"),
        ([overhead(60, 24.6), overhead(62, 28, daylight=False)], "elevation", "Lower `min_elevation` to 24."),
        ([overhead(60, daylight=False)], "daylight", "Drop `daylight`."),
        ([overhead(60, 12, daylight=False)], "daylight", "and lower `min_elevation` to 12."),
        ([overhead(20)], "upload", "too soon"),
        ([overhead(90)], "free_time", "no free time"),
        ([overhead(26)], "revisit", "within 2.0 days of its last run"),
        ([overhead(44)], "budget", 'daily_budget = "2m"'),
        ([overhead(40.01)], "taken", "needed for Brest"),
    ],
)
def test_an_unserved_place_has_its_reason_and_remedy(passes, cause, said):
    limits = {"min_elevation": 30, "daylight": True, "revisit": 2 * DAY, "daily_budget": 60}
    world = World.of({"Aden": passes, "Brest": [overhead(40)]}, {"Brest": 1}, **limits)
    world.fleet["FM1"] = satellite([(TODAY, TODAY + 80 * HOUR)])
    world.runs = [past_run(world, -10)]
    [unserved] = world.plan().unserved
    assert (unserved.site.name, unserved.cause) == ("Aden", cause)
    assert said in f"{unserved.reason} {unserved.remedy}"


def test_a_place_out_of_reach_gets_its_lower_passes_and_too_large_a_search_is_refused():
    orbits = {"FM1": parse_tle(make_tle("FM1", "99901", TODAY), "FM1")}
    pole, rules = (
        CampaignSite("Pole", GroundTarget(90, 0)),
        Rules(WindowShape(GPU, 60), ahead=2 * DAY, min_elevation=40),
    )
    passes = find_campaign_passes([pole], rules, orbits, TODAY)
    [unserved] = World([pole], rules, passes, {"FM1": satellite()}).plan().unserved
    assert (
        unserved.remedy
        == f"Lower `min_elevation` to {int(max(p.elevation for p in passes[pole.key]['FM1']))}."
    )
    with pytest.raises(InputError, match="times 2 days ahead"):
        find_campaign_passes([pole] * MAX_SEARCH, rules, orbits, TODAY)
