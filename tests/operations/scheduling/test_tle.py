"""The ISS TLEs are those in Skyfield's documentation; Vallado's ship with the sgp4 package."""

from importlib.resources import files

import pytest
from sgp4.api import Satrec
from sgp4.io import compute_checksum

from support.scripted_server import reply, scripted_server
from support.service import START, client_fixture, twin_fixture  # noqa: F401
from upmass.core.errors import InputError, ServiceError
from upmass.operations.scheduling.tle import MAX_FILE_BYTES, fetch_tle, parse_tle, read_tle
from upmass.twin.orbit import make_tle

ONE = "1 25544U 98067A   14020.93268519  .00009878  00000-0  18200-3 0  5082"
TWO = "2 25544  51.6498 109.4756 0003572  55.9686 274.8005 15.49815350868473"
ISS = f"ISS (ZARYA)\n{ONE}\n{TWO}\n"
NEWER = """1 25544U 98067A   24127.82853009  .00015698  00000+0  27310-3 0  9995
2 25544  51.6393 160.4574 0003580 140.6673 205.7250 15.50957674452123
"""
FM1 = make_tle("FM1", "99901", START)


@pytest.fixture
def read(tmp_path):
    def read(content, norad_id=None):
        (tmp_path / "sat.tle").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_tle(tmp_path / "sat.tle", norad_id)

    return read


@pytest.mark.parametrize(
    "text",
    [
        ISS,
        "0 " + ISS.rstrip(),
        "\ufeff" + ISS.replace("\n", "\r\n"),
        ISS.replace("\n", "\r"),
        "\n" + ISS.replace("\n", "   \n\n  "),
        ISS.replace(" ", "\N{NO-BREAK SPACE}"),
    ],
)
def test_a_file_as_people_save_it(read, text):
    tle = read(text)
    assert (tle.label, tle.line1, tle.line2) == ("ISS (ZARYA) (25544)", ONE, TWO)


def test_two_lines_are_enough(read):
    assert read(f"\ufeff{ONE}\n{TWO}").label == "25544"


def test_several_sets_are_chosen_from_or_refused_by_name(read):
    assert read(ISS + FM1, "99901").name == "FM1"
    assert read(NEWER + FM1 + ISS, "025544").line1 == NEWER.splitlines()[0]
    with pytest.raises(InputError, match=r"2 TLEs: ISS \(ZARYA\) \(25544\), FM1 \(99901\)"):
        read(ISS + FM1)
    with pytest.raises(InputError, match="none for NORAD id 7"):
        read(ISS + FM1, "7")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no TLE"),
        (ONE, "no TLE"),
        (ISS.encode("utf-16"), "UTF-8"),
        (ISS.replace("51.6498", "51.6499"), r"sat.tle:3: the line's checksum is 4, but it ends in 3"),
        (ISS.replace("   ", " "), "sat.tle:2: the line has 67 characters"),
        (ISS.replace("  51.6498 ", " 51.6498  "), "proper columns"),
        (f"{ONE}\n{FM1.splitlines()[2]}", "different satellites"),
    ],
)
def test_a_bad_file_is_explained(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_a_missing_or_huge_file(read, tmp_path):
    with pytest.raises(InputError, match="Cannot read"):
        read_tle(tmp_path / "absent")
    with pytest.raises(InputError, match="is over"):
        read(bytes(MAX_FILE_BYTES + 1))


def test_vallados_verification_sets_are_read_with_sgp4s_epochs():
    lines = [
        line[:69] for line in (files("sgp4") / "SGP4-VER.TLE").read_text().splitlines() if line[:1] in "12"
    ]
    pairs = zip(lines[::2], lines[1::2], strict=True)
    sound = [pair for pair in pairs if all(str(compute_checksum(line)) == line[68] for line in pair)]
    assert len(sound) > 25
    for pair in sound:
        model = Satrec.twoline2rv(*pair)
        epoch = (model.jdsatepoch - 2440587.5 + model.jdsatepochF) * 86400
        assert parse_tle("\n".join(pair), "Vallado").epoch == pytest.approx(epoch, abs=0.01)


def test_a_set_goes_stale_on_both_sides_of_its_epoch(read):
    tle = read(ISS)
    assert tle.stale_warning(tle.epoch + 3 * 86400) is None
    for days in (30, -30):
        assert "2014-01-20 UTC, 30 days" in tle.stale_warning(tle.epoch + days * 86400)


def test_the_twin_serves_each_satellites_set(twin, client):
    for satellite in client.satellites():
        tle = fetch_tle(twin.tle_url, satellite.norad_id)
        assert (tle.name, round(tle.epoch)) == (satellite.id, START)
    with pytest.raises(ServiceError, match="HTTP 404"):
        fetch_tle(twin.tle_url, "1")


def test_fetching_sends_no_token(monkeypatch):
    monkeypatch.setenv("UPMASS_TOKEN", "secret")
    with scripted_server(reply(ISS)) as (url, seen):
        assert fetch_tle(url, "25544").line2 == TWO
    assert "Authorization" not in seen[0].headers


@pytest.mark.parametrize(
    ("body", "norad_id", "message"),
    [("<html>", "25544", "no TLE"), (FM1, "25544", "another satellite"), (ISS, None, "no NORAD id")],
)
def test_a_fetch_that_brings_the_wrong_thing(body, norad_id, message):
    with scripted_server(reply(body)) as (url, _), pytest.raises(ServiceError, match=message):
        fetch_tle(url, norad_id)
