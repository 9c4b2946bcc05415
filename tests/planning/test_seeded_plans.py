"""Seeded campaigns, held against Skyfield, a search of every subset, and themselves."""

import random
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from importlib.resources import files

import pytest
from skyfield.api import EarthSatellite, load, load_file, wgs84

from support.planning import CAMERA, DAY, GPU, HOUR, TODAY, World, overhead, satellite, site
from upmass.campaigns import CampaignSite, KnownRun, Rules, TimedWindow, find_campaign_passes
from upmass.campaigns.limits import PartSizes
from upmass.operations import GroundTarget, WindowShape
from upmass.operations.scheduling.tle import parse_tle
from upmass.twin.orbit import make_tle


def crowded_world(seed, places, passes_each, levels=3, gpu_seconds=(60,)):
    """Made-up passes, in bunches so that they compete, beside other windows and gaps in the free time."""
    draw = random.Random(seed)
    capture = draw.choice([None, WindowShape(CAMERA, 120, points=True)])
    rules = Rules(WindowShape(GPU, draw.choice(gpu_seconds)), capture, 2 * DAY, draw.choice([HOUR, DAY]))
    budget = draw.choice([None, 1, 2, places // 2])
    rules = replace(rules, daily_budget=budget and budget * rules.run_seconds, daylight=draw.random() < 0.3)

    def hour():
        return draw.choice([20, 30, 40, 55]) + draw.uniform(0, places / 12)

    sites = [site(f"place {number}", draw.randrange(levels)) for number in range(places)]
    passes = {each.key: {"FM1": [], "FM2": []} for each in sites}
    for over in passes.values():
        for _ in range(passes_each):
            over[draw.choice(["FM1", "FM2"])].append(
                overhead(hour(), draw.uniform(5, 90), draw.random() < 0.8)
            )
    gap = TODAY + round(hour() * HOUR)
    other = TimedWindow(WindowShape("PAYLOAD_SDR", 60, points=True), TODAY + round(hour() * HOUR))
    free = [(TODAY, gap), (gap + 20 * HOUR, TODAY + 9 * DAY)] if not capture else [(TODAY, TODAY + 9 * DAY)]
    return World(sites, rules, passes, {"FM1": satellite(free), "FM2": satellite(others=[other])})


def merit(world, runs, elevations):
    served = {run.site for run in runs}
    levels = sorted({each.priority for each in world.sites}, reverse=True)
    by_level = [sum(each.key in served for each in world.sites if each.priority == level) for level in levels]
    return *by_level, len(runs), round(sum(elevations), 6)


def best_of_every_subset(world):
    rules, candidates = world.rules, []
    for key, over in world.passes.items():
        for name, found in [(name, each) for name, own in over.items() for each in own]:
            start = round(found.peak - (rules.capture or rules.gpu).duration / 2)
            windows = [TimedWindow(rules.gpu, start)]
            if rules.capture:
                windows = [TimedWindow(rules.capture, start), TimedWindow(rules.gpu, start + 120 + 210 + 180)]
            if start >= TODAY + DAY and found.elevation >= 10 and (found.daylight or not rules.daylight):
                candidates.append((KnownRun("", key, name, windows), found.elevation))
    subsets = [([], [])]
    for run, elevation in candidates:
        grown = [([*runs, run], [*elevations, elevation]) for runs, elevations in subsets]
        subsets += [each for each in grown if not world.broken_limit(each[0])]
    return max(merit(world, *each) for each in subsets)


@pytest.mark.parametrize("seed", range(40))
def test_a_small_plan_is_the_best_of_every_subset(seed):
    world = crowded_world(seed, *((5, 3) if seed % 4 else (17, 1, 99)))
    if not seed % 4:
        # More priorities than one objective can weigh. The budget keeps the subsets few.
        world.edit(daily_budget=2 * world.rules.run_seconds)
    choice = world.apply()
    assert world.broken_limit(world.runs) is None
    elevations = [each.elevation for each in choice.decisions]
    assert merit(world, world.runs, elevations) == best_of_every_subset(world)
    assert choice.gap == 0
    assert {each.site.key for each in choice.unserved} == set(world.passes) - {run.site for run in world.runs}


@pytest.mark.parametrize("seed", range(16))
def test_after_any_edit_the_plan_breaks_no_limit_and_is_stable(seed):
    world, draw = crowded_world(seed, 12, 4, gpu_seconds=(60, 300)), random.Random(seed)
    if seed % 2:
        # As a large campaign is solved: in parts.
        world.sizes = PartSizes(whole=12, first_runs=20, further_runs=12)
    places = world.sites
    for _ in range(4):
        world.apply()
        assert world.broken_limit(world.runs) is None
        draw.shuffle(world.runs)
        draw.shuffle(world.sites)
        assert world.plan().changes == []
        world.sites = [replace(each, priority=draw.randrange(3)) for each in draw.sample(places, 9)]
        edits = {
            "gpu": WindowShape(GPU, draw.choice([30, 100])),
            "revisit": draw.choice([HOUR, 12 * HOUR, 2 * DAY]),
            "daily_budget": draw.choice([None, 500, 900]),
            "min_elevation": draw.choice([10, 40]),
        }
        world.edit(**dict(draw.sample(sorted(edits.items()), 2)))


@pytest.mark.parametrize("seed", range(12))
def test_a_booked_run_gives_way_only_to_a_place_of_higher_priority_that_had_none(seed):
    world = crowded_world(seed, 12, 3)
    places, world.sites = world.sites, world.sites[:6]
    world.apply()
    served, world.sites = {run.site for run in world.runs}, places
    changes = world.apply().changes
    newly_served = [each.site for each in changes if each.action == "book" and each.site.key not in served]
    for each in changes:
        assert each.action == "book" or any(new.priority > each.site.priority for new in newly_served)


@pytest.mark.parametrize("seed", range(3))
def test_every_window_is_on_its_pass_by_skyfield(seed):
    draw, now = random.Random(seed), datetime(2015, 2, 28, 9, tzinfo=UTC).timestamp()
    orbits = {name: parse_tle(make_tle(name, f"9990{name[-1]}", now), name) for name in ("FM1", "FM2")}
    sites = [
        CampaignSite(str(n), GroundTarget(draw.uniform(30, 60), draw.uniform(-10, 30)), n % 2)
        for n in range(10)
    ]
    rules = Rules(WindowShape(GPU, 90), WindowShape(CAMERA, 40, True), 3 * DAY, 12 * HOUR, 900, 30, seed > 0)
    free = [(int(now), int(now) + 40 * HOUR), (int(now) + 45 * HOUR, int(now) + 9 * DAY)]
    fleet = dict.fromkeys(orbits, satellite(free, int(now) + DAY))
    world = World(sites, rules, find_campaign_passes(sites, rules, orbits, now), fleet, now=now)
    decisions = world.apply().decisions
    assert len(decisions) >= 8
    assert world.broken_limit(world.runs) is None

    timescale = load.timescale(builtin=True)
    with closing(load_file(str(files("skyfield") / "tests/data/de430-2015-03-02.bsp"))) as planets:
        for each in decisions:
            tle, target = orbits[each.satellite_id], each.site.target
            place = wgs84.latlon(target.latitude, target.longitude)
            middle = timescale.from_datetime(datetime.fromtimestamp(each.start + 20, UTC))
            sight = (EarthSatellite(tle.line1, tle.line2, ts=timescale) - place).at(middle)
            assert sight.altaz()[0].degrees == pytest.approx(each.elevation, abs=0.3)
            assert each.elevation >= 30
            assert each.start >= now + DAY
            sun = (planets["sun"] - (planets["earth"] + place)).at(middle).altaz()[0].degrees
            assert sun > 0 or not rules.daylight

    # Another machine, later that day, searches again.
    world.now += 3 * HOUR
    world.passes = find_campaign_passes(sites, rules, orbits, world.now)
    assert world.plan().changes == []
