"""The page of `plan --html`."""

import html
import re
from dataclasses import replace

import pytest

from support.job_folders import write_job
from support.planning import TODAY, World, satellite
from upmass.campaigns import find_campaign_passes, load_campaign, plan_page, write_plan_page
from upmass.core.errors import InputError
from upmass.operations.scheduling.tle import parse_tle
from upmass.twin.orbit import make_tle

NAME = "<script>alert(1)</script> & {{ 7*7 }}"
ORBITS = {name: parse_tle(make_tle(name, f"9990{name[-1]}", TODAY), name) for name in ("FM1", "FM2")}


@pytest.fixture
def planned(tmp_path):
    """A campaign and a plan with each kind of decision."""
    write_job(tmp_path / "watch")
    (tmp_path / "ports.csv").write_text(f"name,lat,lon\n{NAME},51,4\nPole,90,0\nBrest,48,-4\n")
    keys = 'name = "ports"\njob = "watch"\nsatellites = "all"\nplaces = "ports.csv"\nmin_elevation = 40'
    (tmp_path / "campaign.toml").write_text(keys)
    campaign = load_campaign(tmp_path)
    passes = find_campaign_passes(campaign.sites, campaign.rules, ORBITS, TODAY)
    world = World(campaign.sites, campaign.rules, passes, dict.fromkeys(ORBITS, satellite()))
    world.apply()
    world.runs = [replace(run, outdated="Changed." * (n % 4 >= 2)) for n, run in enumerate(world.runs[:-3])]
    world.sites = world.sites[:2]
    return replace(campaign, sites=world.sites), world.plan()


def test_the_page_shows_each_decision_and_each_unserved_place_as_text(planned):
    campaign, choice = planned
    page = plan_page(campaign, choice, ORBITS, TODAY)
    actions = [each.action for each in choice.decisions]
    assert set(actions) == {"book", "keep", "replace", "cancel"}
    assert sorted(re.findall(r'<p class="(\w+)"><b>', page)) == sorted(actions)
    assert page.count('class="ground-track"') == len(actions) - actions.count("cancel")
    [pole] = choice.unserved
    for text in (NAME, "1 of 2 places served", pole.reason, pole.remedy, "Brest", "Natural Earth"):
        assert text in html.unescape(page)
    assert not re.search("<script|https?:", page)
    assert set(re.findall(r'href="#(.*?)"', page)) == set(re.findall(r'id="(place-\d+)"', page))


def test_it_is_saved_over_an_earlier_plan_and_over_nothing_else(planned, tmp_path):
    for now in (TODAY, TODAY + 60):
        write_plan_page(*planned, ORBITS, now, tmp_path / "out/plan.html")
    [file] = (tmp_path / "out").iterdir()
    assert "00:01:00 UTC" in file.read_text()
    with pytest.raises(InputError, match="left as it is"):
        write_plan_page(*planned, ORBITS, TODAY, tmp_path / "ports.csv")
