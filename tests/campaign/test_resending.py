"""Sequences that once wasted uplink, or never recovered from a lost or damaged upload."""

import shutil

import pytest

from campaign.invariants import Judge
from campaign.scenes import fly, killed_at, kinds, strike
from upmass import cancel
from upmass.builder import capture_script
from upmass.core.times import DAY
from upmass.twin.faults import Damaged, LostOnBoard


def test_a_teammates_upload_that_was_lost_on_board_is_sent_again(world):
    strike(world, "runtime", LostOnBoard())
    world.deploy()
    world.wait(2 * DAY)
    world.machine = "teammate"
    world.status()
    world.edit()
    assert fly(world) == ("pass", ["loader", "runtime", "job"])


def test_an_upload_lost_on_board_long_before_is_named_in_the_result(world):
    strike(world, "runtime", LostOnBoard())
    run_id = world.deploy().value.runs[0].run_id
    world.type(cancel, run_id)
    world.wait(DAY)
    world.machine = "teammate"
    assert fly(world) == ("fail", ["loader"])
    assert fly(world) == ("pass", ["runtime"])


def test_one_damaged_upload_does_not_cost_a_teammate_the_sound_ones(world):
    strike(world, "job", Damaged())
    assert fly(world)[0] == "fail"
    world.machine = "teammate"
    assert fly(world) == ("pass", ["loader", "job"])


def test_a_loader_that_finds_itself_damaged_costs_only_a_loader(world):
    class WrongDate(Damaged):
        def apply(self, data):
            """The date in the zip's first header, which Python does not look at."""
            return data[:31] + b"\x01" + data[32:]

    strike(world, "loader", WrongDate())
    assert fly(world)[0] == "fail"
    world.machine = "teammate"
    world.status()
    assert fly(world) == ("pass", ["loader"])


def fly_unwatched(world):
    """As `fly`, but no command reads the result before the next deploy."""
    before = len(world.twin.history.uploads)
    run_id = world.deploy().value.runs[0].run_id
    world.wait(5 * DAY)
    passed = Judge(world).ended("FM1", run_id) == "0"
    return passed, kinds(world, world.twin.history.uploads[before:])


@pytest.mark.parametrize("machines", [["first"] * 3, ["new-1", "new-2"]])
def test_a_wiped_disk_is_noticed_and_filled_by_deploys_alone(world, machines):
    assert fly_unwatched(world)[0]
    shutil.rmtree(world.twin.root("FM1") / "persist/upmass")
    flights = []
    for world.machine in machines:
        flights.append(fly_unwatched(world))
    assert flights[-2] == (False, ["loader"])
    assert flights[-1][0] and flights[-1][1][-2:] == ["runtime", "job"]


def test_resend_sends_everything_once_even_if_it_is_cut_short(world):
    assert fly_unwatched(world)[0]
    booked = world.deploy().value.runs[0]
    shutil.rmtree(world.twin.root("FM1") / "persist/upmass")
    with killed_at(world, "upload", 2):
        world.deploy(resend=True, replace=True)
    (run,) = world.deploy(resend=True, replace=True).value.runs
    assert (run.replaces, run.start) == (booked.run_id, booked.start)
    assert kinds(world, world.twin.history.uploads) == ["loader", "runtime", "job"] * 2
    world.wait(2 * DAY)
    assert world.status()[run.run_id].verdict == "pass"


def test_a_booked_run_gets_what_a_result_found_damaged_though_another_release_has_passed(world):
    strike(world, "job", Damaged())
    world.deploy(every="4d", count=2)
    first = {name: (world.job / name).read_text() for name in ("main.sh", "data.txt")}
    world.wait(2 * DAY)
    world.status()
    world.edit()
    assert fly(world)[0] == "pass"
    for name, text in first.items():
        (world.job / name).write_text(text)
    assert fly(world) == ("pass", ["job"])


def test_a_capture_script_damaged_in_its_own_check_is_sent_again(make_world):
    world = make_world(capture=True)
    script = capture_script("trial")
    strike(world, "capture", Damaged((script.index(b"exit 125") + 0.5) / len(script)))
    assert fly(world)[0] == "fail"
    assert fly(world) == ("pass", ["capture"])
