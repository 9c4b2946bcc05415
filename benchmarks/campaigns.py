"""Planning a campaign of 200 places, 10 satellites and 14 days, against Skyfield finding the same passes.

    python benchmarks/campaigns.py [CASE ...]        (Linux)

A plan is all from reading the file to the decisions, in a process of its own. Times are CPU seconds.
Each plan is then taken as booked and made again, which must change nothing. Exits 1 on a missed target.
The gap is against a bound that counts each limit alone, so where places compete it may overstate the loss.
"""

import math
import multiprocessing
import random
import resource
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from upmass.campaigns import KnownRun, Rules, SatelliteTime, choose, find_campaign_passes, load_campaign
from upmass.core.times import DAY
from upmass.operations import Tle, WindowShape
from upmass.operations.scheduling.tle import parse_tle
from upmass.twin.orbit import make_tle

JOB = Path(__file__).parents[1] / "examples" / "camera"
NOW = datetime(2030, 3, 1, 9, tzinfo=UTC).timestamp()
PLACES, SATELLITES, DAYS, MIN_ELEVATION = 200, 10, 14, 30
MAX_RATIO, MAX_MEMORY_MB, MAX_GROWTH = 3, 1000, 15


class Case(NamedTuple):
    places: int = PLACES
    area: tuple[float, float, float, float] = (-55, 65, -180, 180)
    """South, north, west and east."""
    priorities: int = 3
    budget: str = ""


CASES = {
    "tenfold": Case(PLACES * 10),
    "world": Case(),
    "tenth": Case(PLACES // 10),
    "budget": Case(budget='daily_budget = "20m"'),
    "ranked": Case(priorities=10**6, budget='daily_budget = "20m"'),
    "europe": Case(area=(35, 60, -10, 30)),
}


class Cost(NamedTuple):
    seconds: float
    again_seconds: float
    memory_mb: float
    passes: int
    runs: int
    unserved: int
    gap: float
    is_stable: bool


def orbits() -> dict[str, Tle]:
    return {f"FM{n}": parse_tle(make_tle(f"FM{n}", str(99901 + n), NOW), "") for n in range(SATELLITES)}


def places(case: Case) -> list[tuple[float, float, int]]:
    """Latitude, longitude and priority, spread evenly over the area."""
    draw, sines = random.Random(1), [math.sin(math.radians(each)) for each in case.area[:2]]
    return [
        (
            math.degrees(math.asin(draw.uniform(*sines))),
            draw.uniform(*case.area[2:]),
            draw.randrange(case.priorities),
        )
        for _ in range(case.places)
    ]


def plan(case: Case) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        rows = [f"Port {n},{lat:.4f},{lon:.4f},{rank}\n" for n, (lat, lon, rank) in enumerate(places(case))]
        Path(folder, "places.csv").write_text("name,lat,lon,priority\n" + "".join(rows))
        Path(folder, "campaign.toml").write_text(
            f'name = "ports"\njob = \'{JOB}\'\nsatellites = "all"\nplaces = "places.csv"\n'
            f'ahead = "{DAYS}d"\nmin_elevation = {MIN_ELEVATION}\n{case.budget}\n'
        )
        started = time.process_time()
        campaign = load_campaign(folder)
    sites, rules = campaign.sites, campaign.rules
    free = {shape.type: [rules.period(NOW)] for shape in rules.shapes}
    fleet = dict.fromkeys(orbits(), SatelliteTime(free, int(NOW) + DAY))
    passes = find_campaign_passes(sites, rules, orbits(), NOW)
    searched = time.process_time()
    choice = choose(sites, rules, passes, fleet, [], NOW)
    planned = time.process_time()
    runs = [
        KnownRun(str(n), d.site.key, d.satellite_id, d.windows)
        for n, d in enumerate(choice.decisions)
        if d.site
    ]
    is_stable = not choose(sites, rules, passes, fleet, runs, NOW).changes
    return Cost(
        planned - started,
        time.process_time() - planned + searched - started,
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000,
        sum(rules.allow(each) for over in passes.values() for own in over.values() for each in own),
        len(runs),
        len(choice.unserved),
        choice.gap,
        is_stable,
    )


def skyfield() -> tuple[float, int]:
    """The seconds that it takes to find the passes of the case `world`, and their number."""
    from skyfield.api import EarthSatellite, load, wgs84

    timescale, found = load.timescale(builtin=True), 0
    period = Rules(WindowShape("", 0), ahead=DAYS * DAY).period(NOW)
    start, end = (timescale.from_datetime(datetime.fromtimestamp(each, UTC)) for each in period)
    started = time.process_time()
    for tle in orbits().values():
        satellite = EarthSatellite(tle.line1, tle.line2, ts=timescale)
        for latitude, longitude, _ in places(CASES["world"]):
            _, events = satellite.find_events(wgs84.latlon(latitude, longitude), start, end, MIN_ELEVATION)
            found += int((events == 1).sum())
    return time.process_time() - started, found


def main() -> None:
    costs = {}
    print("| Case | Passes | Runs | Unserved | Gap | Seconds | Again | Peak MB |\n" + "|---" * 8 + "|")
    pool = multiprocessing.get_context("spawn").Pool(3, maxtasksperchild=1)
    peer_job = None if sys.argv[1:] else pool.apply_async(skyfield)
    jobs = {name: pool.apply_async(plan, [CASES[name]]) for name in sys.argv[1:] or CASES}
    pool.close()
    for name, job in jobs.items():
        cost = costs[name] = job.get()
        counts = f"{cost.passes:,} | {cost.runs:,} | {cost.unserved} | {cost.gap:.1%}"
        times = f"{cost.seconds:.1f} | {cost.again_seconds:.1f}"
        print(f"| {name} | {counts} | {times} | {cost.memory_mb:.0f} |", flush=True)
    targets = {
        "planning again changes nothing": all(cost.is_stable for cost in costs.values()),
        f"under {MAX_MEMORY_MB} MB": all(cost.memory_mb < MAX_MEMORY_MB for cost in costs.values()),
    }
    if peer_job:
        peer, found = peer_job.get()
        print(f"\nSkyfield finds {found:,} passes in {peer:.1f} s.")
        ratios = {name: cost.seconds / peer for name, cost in costs.items() if CASES[name].places == PLACES}
        for name, ratio in ratios.items():
            targets[f"{name} takes {ratio:.2f} of Skyfield's time, at most {MAX_RATIO}"] = ratio <= MAX_RATIO
        for few, many in (("tenth", "world"), ("world", "tenfold")):
            growth = costs[many].seconds / costs[few].seconds
            targets[f"{many} takes {growth:.1f} times {few}, at most {MAX_GROWTH}"] = growth <= MAX_GROWTH
    for target, met in targets.items():
        print("met:" if met else "MISSED:", target)
    sys.exit(not all(targets.values()))


if __name__ == "__main__":
    main()
