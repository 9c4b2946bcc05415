"""A plan as one HTML page that needs no network: a map, the unserved places, and a calendar by satellite."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path

from upmass.campaigns.decisions import Decision, Solution
from upmass.campaigns.facts import CampaignSite, Rules
from upmass.campaigns.file import Campaign
from upmass.core.progress import SILENT, Progress
from upmass.core.times import DAY, span, utc
from upmass.operations import Tle, ground_track
from upmass.results import MapPlace, MapTrack, place_labels, render, save_reports, world_map

_MAX_TRACKS = 150
_SERVED, _UNSERVED = "#047857", "#c81e1e"
_TRACK_COLOURS = ["#2563eb", "#d97706", "#9333ea", "#0891b2", "#db2777", "#475569", "#854d0e", "#65a30d"]


def write_plan_page(
    campaign: Campaign,
    solution: Solution,
    orbits: Mapping[str, Tle],
    now: float,
    file: Path | str,
    progress: Progress = SILENT,
) -> None:
    """Save `plan_page` to `file`. An existing file is replaced only if upmass wrote it."""
    save_reports([(Path(file), plan_page(campaign, solution, orbits, now))], "html", progress)


def plan_page(campaign: Campaign, solution: Solution, orbits: Mapping[str, Tle], now: float) -> str:
    """Render the page. `orbits` has the TLE of each of the campaign's satellites, by id."""
    labels = _labels(campaign.sites)

    def place(decision: Decision) -> str:
        return labels.get(decision.place_key) or decision.place_key.rpartition(" (")[0]

    runs = [each for each in solution.decisions if each.action != "cancel"]
    by_site = defaultdict(list)
    for each in runs:
        by_site[each.place_key].append(each)
    unserved = {each.site.key: each for each in solution.unserved}
    sites = sorted(campaign.sites, key=lambda site: (site.key not in unserved, -site.priority))
    numbers = {site.key: number for number, site in enumerate(sites)}
    dots = [
        MapPlace(
            labels[site.key],
            site.target.latitude,
            site.target.longitude,
            _UNSERVED if site.key in unserved else _SERVED,
            unserved[site.key].reason if site.key in unserved else f"runs planned: {len(by_site[site.key])}",
            f"place-{numbers[site.key]}",
        )
        for site in sites
    ]
    colours = dict(zip(sorted(orbits), itertools.cycle(_TRACK_COLOURS)))
    tracks = [
        MapTrack(
            f"{each.satellite_id} over {place(each)}, {utc(each.start)}",
            ground_track(orbits[each.satellite_id], each.found.rise, each.found.set),
            colours[each.satellite_id],
        )
        for each in runs[:_MAX_TRACKS]
        if each.found
    ]
    calendar: dict[str, dict[int, list[Decision]]] = {name: {} for name in sorted(orbits)}
    seconds: Counter[int] = Counter()
    for each in solution.decisions:
        calendar.setdefault(each.satellite_id, {}).setdefault(each.start // DAY * DAY, []).append(each)
        seconds[each.start // DAY * DAY] += each.seconds * (each.action != "cancel")
    return render(
        "plan.html",
        Path(),
        name=campaign.name,
        made=utc(now),
        rules=_in_words(campaign.rules),
        counts=Counter(each.action for each in solution.decisions),
        map=world_map(dots, tracks, {"served": _SERVED, "not served": _UNSERVED} | colours),
        tracks_shown=min(len(runs), _MAX_TRACKS),
        runs=runs,
        unserved=solution.unserved,
        served=[(site, by_site[site.key]) for site in sites if site.key not in unserved],
        explained=[each for each in solution.decisions if each.reason],
        numbers=numbers,
        calendar=calendar,
        colours=colours,
        days=sorted({*range(*campaign.rules.period(now), DAY), *seconds}),
        seconds=seconds,
        place=place,
        when=lambda time, form: format(datetime.fromtimestamp(time, UTC), form),
    )


def _labels(sites: Sequence[CampaignSite]) -> dict[str, str]:
    """Map each place's key to its label: its name, plus its position if several places have that name."""
    places = {site.key: (site.name, (site.target.latitude, site.target.longitude)) for site in sites}
    labels = place_labels(places.values())
    return {key: labels[place] for key, place in places.items()}


def _in_words(rules: Rules) -> str:
    budget = f"at most {rules.daily_budget:,} s a day" if rules.daily_budget else "no daily budget"
    passes = f"above {rules.min_elevation:g}°{' in daylight' * rules.daylight}"
    return f"{rules.run_seconds} s a run, {passes}, {span(rules.revisit)} apart or more, {budget}"
