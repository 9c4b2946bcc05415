"""The ISS TLE and its passes over Bluffton are the example in Skyfield's documentation
("Earth Satellites", by Brandon Rhodes). The sun is checked against JPL's DE430, which Skyfield ships.
"""

from contextlib import closing
from datetime import UTC, datetime
from importlib.resources import files

import numpy as np
import pytest
from skyfield.api import EarthSatellite, load, load_file, wgs84

from upmass.core.errors import InputError
from upmass.operations.scheduling import GroundTarget
from upmass.operations.scheduling.geometry import sun_elevation
from upmass.operations.scheduling.passes import find_passes, find_passes_over, ground_track
from upmass.operations.scheduling.tle import Tle, parse_tle
from upmass.twin.orbit import make_tle

DAY = 86400
ISS = Tle(
    "ISS (ZARYA)",
    "1 25544U 98067A   14020.93268519  .00009878  00000-0  18200-3 0  5082",
    "2 25544  51.6498 109.4756 0003572  55.9686 274.8005 15.49815350868473",
)
BLUFFTON = GroundTarget(40.8939, -83.8917)


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


JUNE = utc("2030-06-21")
POLAR = parse_tle(make_tle("FM1", "99901", JUNE), "the twin")


def test_the_published_passes():
    found = find_passes(ISS, BLUFFTON, utc("2014-01-23"), utc("2014-01-24"), min_elevation=30)
    published = ["06:25:37", "06:26:58", "06:28:19", "12:54:56", "12:56:27", "12:57:58"]
    times = [time for each in found for time in (each.rise, each.peak, each.set)]
    assert times == pytest.approx([utc(f"2014-01-23T{time}") for time in published], abs=1.5)


def test_a_pass_under_way_is_whole_and_belongs_to_the_span_of_its_peak():
    peak = utc("2014-01-23T06:26:58")
    [found] = find_passes(ISS, BLUFFTON, peak - 5, peak + 5, min_elevation=30)
    assert found.set - found.rise == pytest.approx(162, abs=2)
    assert find_passes(ISS, BLUFFTON, peak + 5, peak + 600, min_elevation=30) == []


@pytest.mark.parametrize("place", [(90, 0), (-90, 45), (0, 180), (-16.8, -179.99), (65, 179.99)])
def test_passes_agree_with_a_plain_scan_at_the_poles_and_the_date_line(place):
    timescale = load.timescale(builtin=True)
    seconds = np.arange(0, DAY, 20)
    sight = EarthSatellite(POLAR.line1, POLAR.line2, ts=timescale) - wgs84.latlon(*place)
    elevations = sight.at(timescale.utc(2030, 6, 21, 0, 0, seconds)).altaz()[0].degrees
    found = find_passes(POLAR, GroundTarget(*place), JUNE - 600, JUNE + DAY + 600)
    inside = [any(each.rise <= JUNE + second <= each.set for each in found) for second in seconds]
    assert any(inside)
    assert np.all((inside == (elevations > 10)) | (abs(elevations - 10) < 0.1))
    assert max(each.elevation for each in found) == pytest.approx(elevations.max(), abs=5)


MOLNIYA = Tle(
    "made up",
    "1 99902U 99001A   14020.50000000  .00000000  00000-0  00000-0 0    10",
    "2 99902  63.4000 100.0000 7000000 270.0000  20.0000  2.00600000    10",
)


@pytest.mark.parametrize(("tle", "least"), [(ISS, 0), (ISS, 40), (MOLNIYA, 10)])
def test_many_places_at_once_agree_with_skyfield(tle, least):
    draw = np.random.default_rng(least).uniform
    targets = [GroundTarget(draw(-60, 60), draw(-180, 180)) for _ in range(6)]
    start = utc("2014-01-21")
    everywhere = find_passes_over(tle, targets, start, start + 2 * DAY, least)
    timescale = load.timescale(builtin=True)
    satellite = EarthSatellite(tle.line1, tle.line2, ts=timescale)
    for target, found in zip(targets, everywhere, strict=True):
        place = wgs84.latlon(target.latitude, target.longitude)
        times, events = satellite.find_events(
            place, timescale.utc(2014, 1, 20), timescale.utc(2014, 1, 24), least
        )
        seconds = np.array([time.timestamp() for time in times.utc_datetime()])
        for peak in seconds[(events == 1) & (seconds > start + DAY / 2) & (seconds < start + 1.5 * DAY)]:
            assert sum(each.rise <= peak <= each.set for each in found) == 1
        for each in found:
            for time, event in ((each.rise, 0), (each.peak, 1), (each.set, 2)):
                assert abs(seconds[events == event] - time).min() < (1 if tle is ISS else 10)
            at = timescale.utc(2014, 1, 21, 0, 0, each.peak - start)
            sight = (satellite - place).at(at)
            assert each.elevation == pytest.approx(sight.altaz()[0].degrees, abs=0.02)
            assert each.off_nadir == pytest.approx(sight.separation_from(satellite.at(at)).degrees, abs=0.02)
            assert each.sun_elevation == sun_elevation(target.latitude, target.longitude, each.peak)
    assert sum(map(len, everywhere)) >= 6


def test_a_pass_has_the_same_times_in_any_search():
    together = find_passes_over(POLAR, [GroundTarget(0, 0), BLUFFTON], JUNE - 12345, JUNE + 2 * DAY)[1][-1]
    [alone] = find_passes(POLAR, BLUFFTON, together.peak - 7, together.peak + 7, together.elevation - 1)
    assert alone.peak == pytest.approx(together.peak, abs=1e-3)


def test_the_ground_track_agrees_with_skyfield():
    timescale = load.timescale(builtin=True)
    at = EarthSatellite(ISS.line1, ISS.line2, ts=timescale).at(
        timescale.utc(2014, 1, 21, 0, range(0, 91, 10))
    )
    expected = np.transpose([angle.degrees for angle in wgs84.latlon_of(at)])
    track = ground_track(ISS, utc("2014-01-21"), utc("2014-01-21T01:30"), 600)
    assert np.array(track) == pytest.approx(expected, abs=0.01)


def test_both_sides_of_the_date_line_are_one_place():
    east, west = (find_passes(POLAR, GroundTarget(0, side), JUNE, JUNE + DAY) for side in (180, -180))
    assert [each.peak for each in east] == pytest.approx([each.peak for each in west], abs=1)


def test_in_june_the_north_pole_has_daylight_and_the_south_none():
    assert len(find_passes(POLAR, GroundTarget(90, 0), JUNE, JUNE + DAY, daylight_only=True)) in (15, 16)
    assert len(find_passes(POLAR, GroundTarget(-90, 0), JUNE, JUNE + DAY)) in (15, 16)
    assert find_passes(POLAR, GroundTarget(-90, 0), JUNE, JUNE + DAY, daylight_only=True) == []


def test_a_place_out_of_the_orbits_reach_has_no_passes():
    assert find_passes(ISS, GroundTarget(90, 0), ISS.epoch, ISS.epoch + 3 * DAY) == []


@pytest.mark.parametrize("place", [(0, 0), (40.9, -83.9), (-33.9, 151.2), (89, 180)])
def test_the_sun_agrees_with_jpl(place):
    timescale = load.timescale(builtin=True)
    with closing(load_file(str(files("skyfield") / "tests/data/de430-2015-03-02.bsp"))) as planets:
        observer = planets["earth"] + wgs84.latlon(*place)
        for hour in range(0, 24, 5):
            sun = (planets["sun"] - observer).at(timescale.utc(2015, 3, 2, hour))
            ours = sun_elevation(*place, utc("2015-03-02") + hour * 3600)
            assert ours == pytest.approx(sun.altaz()[0].degrees, abs=0.03)


@pytest.mark.parametrize(
    ("days", "elevation", "message"), [(-1, 10, "-1 days"), (400, 10, "400 days"), (1, 90, "elevation 90")]
)
def test_searches_out_of_range_are_refused(days, elevation, message):
    with pytest.raises(InputError, match=message):
        find_passes(POLAR, BLUFFTON, JUNE, JUNE + days * DAY, elevation)


def test_an_orbit_that_has_decayed_is_an_error_and_not_an_empty_list():
    with pytest.raises(InputError, match="gives no orbit"):
        find_passes(ISS, BLUFFTON, utc("2060-01-01"), utc("2060-01-02"))


@pytest.mark.parametrize(
    "text",
    [
        "51.5,-0.125",
        " +51.5 , -.125 ",
        "51.5 -0.125",
        "(51.5; -0.125)",
        "51.5,\u22120.125",
        "51.5n,0.125w",
        "51.5° N, 0.125° W",
        "0.125W 51.5N",
        "51.5,359.875",
        "51°30'N 0°07'30\"W",
        "51° 30\u2032 0\u2033 N, 0° 7\u2032 30\u2033 W",
    ],
)
def test_a_place_as_people_type_it(text):
    assert GroundTarget.parse(text) == GroundTarget(51.5, -0.125)
    assert str(GroundTarget.parse(text)) == "51.5,-0.125"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "Cannot read"),
        ("51.5", "Cannot read"),
        ("London", "Cannot read"),
        ("nan,0", "Cannot read"),
        ("51,5,-0,125", "decimal point"),
        ("151.2,-33.9", "swapped"),
        ("0,400", "longitude 400"),
        ("-33S,151E", "both a sign and a hemisphere"),
        ("33N,51N", "E or W"),
        ("51°61'N 0°W", "under 60"),
    ],
)
def test_a_place_that_is_wrong_or_ambiguous(text, message):
    with pytest.raises(InputError, match=message):
        GroundTarget.parse(text)
