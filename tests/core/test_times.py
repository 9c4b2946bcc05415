import pytest

from upmass.core.errors import InputError
from upmass.core.times import When, parse_duration

NOW, THEN = 1_800_000_000, 1_900_000_000


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("2030-03-17T17:46:40Z", THEN),
        (" 2030-03-17 17:46:40 UTC ", THEN),
        ("2030-03-17t19:46:40+02:00", THEN),
        ("20300317T174640Z", THEN),
        ("1900000000", THEN),
        (THEN, THEN),
        ("+36h", NOW + 36 * 3600),
        ("+1d12h", NOW + 36 * 3600),
    ],
)
def test_a_start_as_people_type_it(typed, meant):
    assert When.parse(typed).at(NOW) == meant


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("2030-03-17T17:46", "no time zone"),
        ("20300317", "no time zone"),
        ("1900000000000", "milliseconds"),
        ("03/04/2030 10:00", "not a time"),
        ("36h", r"\+36h"),
        ("+1h30", "whole number"),
    ],
)
def test_an_unclear_start_is_refused_with_the_fix(typed, words):
    with pytest.raises(InputError, match=words):
        When.parse(typed)


def test_durations():
    assert {parse_duration(typed, "") for typed in (180, "180", "3m", "3 min", "2m60s", "0.05H")} == {180}
    for typed in ("0", "-5", "1.5", "3x", "", "9" * 5000):
        with pytest.raises(InputError):
            parse_duration(typed, "--duration")
