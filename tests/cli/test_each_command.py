"""Each command's flags reach the service. test_commands.py has the journeys through the installed scripts."""

import re
from pathlib import Path

import numpy as np
import pytest
import typer.main

import upmass
from support.jobs import write_job
from support.networks import classifier, smooth_images, write_models
from support.service import HOUR, START, twin_fixture  # noqa: F401
from upmass.cli import app

COMMANDS = typer.main.get_command(app).commands
LATER = START + 72 * HOUR


def booked(cli):
    return cli("windows", "FM1", "--json")["windows"]


def deployed(cli, text, *flags):
    write_job(Path("job"), {"main.py": f"print({text!r})\n"})
    return cli("deploy", "FM1", "--job", "job", "--json", *flags)


def test_every_command_is_run_by_some_test():
    tests = "".join(path.read_text() for path in Path(__file__).parent.glob("test_*.py"))
    assert COMMANDS.keys() - set(re.findall(r'(?:"upmass",|\bcli\()\s*"([\w-]+)"', tests)) == set()


@pytest.mark.parametrize("command", [[], *([name] for name in COMMANDS)], ids=" ".join)
def test_help_shows_a_switch_with_no_type(command, capsys):
    with pytest.raises(SystemExit):
        app([*command, "--help"])
    shown = capsys.readouterr().out
    assert "Usage" in shown and "bool" not in shown


@pytest.mark.parametrize("program", ["upmass", "deploy"])
def test_version(shell, program):
    assert shell(program, "--version").stdout == f"upmass {upmass.__version__}\n"


@pytest.mark.parametrize("arguments", [["{}"], ["--{}"], ["windows", "--{}"], ["windows", "FM1", "{}"]])
def test_the_parsers_errors_hide_a_misplaced_token(cli, twin, arguments):
    said = cli(*(word.format(twin.token) for word in arguments), status=2)
    assert "..." in said.partition("Error")[2] and twin.token[:12] not in said


def test_probe_books_once_and_a_dry_run_books_nothing(cli):
    assert "A dry run" in cli("probe", "FM1", "--dry-run")
    assert not booked(cli)
    (run,) = cli("probe", "FM1", "--start", LATER, "--json")["runs"]
    assert run["run_id"].startswith("probe-")
    assert "already booked" in cli("probe", "FM1", "--start", LATER)
    assert [window["start"] for window in booked(cli)] == [LATER]


def test_rollback_books_the_earlier_release_and_uploads_nothing(cli, twin):
    first, second = deployed(cli, "one"), deployed(cli, "two")
    uploads = len(twin.history.uploads)
    to = first["runs"][0]["run_id"]
    back = cli("rollback", "FM1", "--to", to, "--start", LATER, "--duration", "3m", "--json")
    assert back["release"] == first["release"] != second["release"]
    assert (LATER, 180) in [(window["start"], window["duration"]) for window in booked(cli)]
    assert len(twin.history.uploads) == uploads


def test_rollback_takes_a_target_and_cancel_says_when_it_is_pending(cli, twin):
    to = cli("probe", "FM1", "--json")["runs"][0]["run_id"]
    (back,) = cli("rollback", "FM1", "--to", to, "--over", "10,20", "--aperture", "IPI", "--json")["runs"]
    assert twin.history.windows[-1].parameters["adcs_config"]["target_longitude_east"] == 20
    twin.quirks.list_cancelled = True
    said = cli("cancel", back["run_id"])
    assert "cancellation pending" in said and "is cancelled" not in said


def test_move_leaves_one_window_and_cancel_none(cli):
    old = deployed(cli, "one")["runs"][0]["run_id"]
    (new,) = cli("move", old[-8:], "--start", LATER, "--json")["runs"]
    assert new["replaces"] == old and [window["start"] for window in booked(cli)] == [LATER]
    assert f"{new['run_id']} is cancelled" in cli("cancel", new["run_id"])
    assert not booked(cli)


def test_upload_queues_a_file_and_uploads_lists_it(cli):
    assert "No uploads" in cli("uploads")
    Path("tool.sh").write_text("echo hi\n")
    assert "/persist" in cli("upload", "FM1", "tool.sh", "/etc/tool.sh", status=2)
    said = cli("upload", "FM1", "tool.sh", "/persist/bin/", "--payload", "SDR", "--executable")
    assert "/persist/bin/tool.sh on FM1 SDR" in said
    (upload,) = cli("uploads", "FM1", "--json")["uploads"]
    assert (upload["payload"], upload["destination_path"]) == ("SDR", "/persist/bin/tool.sh")
    assert "/persist/bin/tool.sh" in cli("uploads")


def test_book_sends_what_was_typed_and_cancel_takes_its_window(cli, twin):
    assert "not a JSON object" in cli("book", "FM1", "--duration", 60, "--parameters", "[1", status=2)
    flags = ["--type", "PAYLOAD_SDR", "--start", LATER, "--parameters", '{"downlink_budget": 2}', "--json"]
    made = cli("book", "FM1", "--duration", "2m", *flags, "--", "/persist/tool.sh", "--loud")
    (window,) = booked(cli)
    assert (window["type"], window["start"], window["duration"]) == ("PAYLOAD_SDR", LATER, 120)
    sent = twin.history.windows[0].parameters
    assert sent["downlink_budget"] == 2
    assert sent["user_command"]["executable_arguments"] == ["--loud"]
    cli("cancel", "FM1", "--window", made["id"], "--json")
    assert not booked(cli)


def test_passes_obey_their_filters(cli):
    search = ["FM1", "--over", "51.5,-0.1", "--days", 3]
    every = cli("passes", *search, "--json")["passes"]
    high = cli("passes", *search, "--min-elevation", 30, "--daylight", "--json")["passes"]
    assert 0 < len(high) < len(every) and all(each["elevation"] >= 30 and each["daylight"] for each in high)
    assert len(cli("passes", *search).splitlines()) == 1 + len(every)


def test_plan_shows_the_difference_and_apply_makes_it(cli):
    write_job(Path("job"), {"main.py": "print(1)\n"})
    Path("ports.csv").write_text("name,lat,lon\n[red]Oslo,59.9,10.7\nPole,-90,0\n")
    keys = 'name = "ports"\njob = "job"\nsatellites = "FM1"\nplaces = "ports.csv"\nahead = "3d"\n'
    Path("campaign.toml").write_text(keys + "min_elevation = 40\n")
    said = cli("plan")
    assert re.search(r"book +\[red]Oslo +FM1", said) and "1 place not served" in said and not booked(cli)
    done = cli("apply", "campaign.toml", "--json")
    assert [each["start"] for each in done["actions"]] == [window["start"] for window in booked(cli)]
    assert all(each["action"] == "book" and each["elevation"] >= 40 for each in done["actions"])
    assert [each["place"] for each in done["unserved"]] == ["Pole"] and "no changes" in cli("apply")
    Path("campaign.toml").write_text(keys.replace("FM1", "FM9"))
    assert "campaign.toml:3" in cli("plan", status=2)


def test_evaluate_compares_a_network_and_saves_it(cli):
    write_models(Path("job"), {"net": classifier()}, exact=False)
    np.save("x.npy", smooth_images(8))
    said = cli("evaluate", "job", "--data", "x.npy", "--html", "page.html", "--onnx", "flown.onnx")
    assert (
        "of top classes (95% interval" in said and Path("page.html").exists() and Path("flown.onnx").exists()
    )
    assert cli("evaluate", "job", "--data", "x.npy", "--json")["samples"] == 8
    assert "Did you mean" in cli("evaluate", "job", "--data", "x.npy", "--model", "nett", status=2)
