"""What `deploy` says before and after it books."""

import pytest

from support.jobs import write_job
from support.service import twin_fixture  # noqa: F401


@pytest.mark.parametrize("words", [["FM3", "cloud"], ["cloud", "FM3"], ["cloud/main.py"], ["FM3", "absent"]])
def test_a_job_in_the_place_of_a_satellite_sends_nothing(cli, twin, tmp_path, words):
    write_job(tmp_path / "cloud", {"main.py": "print(1)\n"})
    assert "--job" in cli("deploy", *words, status=2)
    assert not twin.history.requests


def test_the_demo_is_announced_first_and_our_runtime_is_one_row(cli):
    said = cli("deploy", "FM1", "--dry-run")
    assert said.count("upmass's runtime") == 1 and "upmass_onboard" not in said and "(loader)" not in said
    notes = said.partition("A dry run: nothing was sent or booked.\n")[2]
    assert notes.startswith("This folder has no upmass.toml, so the CUDA demo is deployed.")


def test_a_standing_order_in_a_team_gives_its_total_and_names_a_parameter_that_nothing_reads(
    cli, twin, tmp_path, monkeypatch
):
    monkeypatch.setenv("UPMASS_STORE", twin.store)
    write_job(tmp_path, steps=["echo $PARAM_gain"])
    order = ["deploy", "FM1", "--every", "6h", "--until", "+49h", "--set", "gain=2", "--set", "colour=red"]
    said = cli(*order)
    assert "To book: 5 windows, 300 s in all." in said and said.count(" booked") == 5
    assert "never mentions colour" in said and "never mentions gain" not in said
    monkeypatch.setenv("UPMASS_HOME", str(tmp_path / "another home"))
    assert "There is nothing new to book." in cli(*order)
    assert cli(*order, "--resend", "--json")["uplink_bytes"] == sum(
        len(u.data) for u in twin.history.uploads[:3]
    )
