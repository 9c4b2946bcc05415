"""`plan` and `apply` against the twin. The planner has its own tests, and kills are in the fault campaign."""

import collections

import pytest

import upmass
from upmass.core.times import DAY, HOUR
from upmass.twin.faults import ServerError, Skipped

PORTS = "name,lat,lon,port\nOslo,59.9,10.7,north\nLima,-12.05,-77.15,south\nPerth,-31.95,115.85,\n"
CAPTURE = '[capture]\npayload = "SDR"\nrun = ["rfcollect", "-S", "0", "-w", "{output}"]\n'


class Watch:
    def __init__(self, desk):
        self.desk, self.file = desk, desk.folder / "campaign.toml"
        desk.twin.faults.on_window = lambda window: Skipped()
        self.job("one").places(PORTS).keys()

    def job(self, text, capture="", **keywords):
        self.desk.says(text, top=f'{capture}[parameters]\nport = "none"', **keywords)
        return self

    def places(self, text):
        self.file.with_name("ports.csv").write_text(text)
        return self

    def keys(self, satellites='["FM1", "FM2"]', ahead="3d", more=""):
        head = f'name = "ports"\njob = "job"\nplaces = "ports.csv"\nahead = "{ahead}"'
        self.file.write_text(f"{head}\nsatellites = {satellites}\n{more}\n")
        return self

    def plan(self, desk=None):
        return (desk or self.desk).call(upmass.plan, self.file)

    def apply(self, desk=None, **options):
        return (desk or self.desk).call(upmass.apply, self.file, **options)

    def spent(self):
        seconds = collections.Counter()
        for window in self.desk.windows():
            seconds[window.start // DAY] += window.duration
        return seconds


@pytest.fixture
def watch(desk):
    return Watch(desk)


def changes(done):
    return {(each.action, each.place) for each in done.changes}


def slots(done):
    return [(each.satellite_id, each.start, each.place) for each in done.actions]


def test_apply_books_what_plan_showed_and_then_no_machine_has_a_change(watch, desk, twin):
    planned = watch.job("one", CAPTURE).plan()
    with pytest.raises(upmass.InputError, match="Nothing was sent"):
        watch.apply(confirm=lambda shown: shown != planned)
    assert not twin.history.windows and not twin.history.uploads

    done = watch.apply()
    assert slots(done) == slots(planned) and {each.place for each in done.actions} == {
        "Oslo",
        "Lima",
        "Perth",
    }
    assert done.window_seconds == planned.window_seconds == sum(watch.spent().values())
    assert done.uplink_bytes == planned.uplink_bytes > 0
    runs = desk.call(upmass.history, campaign="ports").runs
    assert {(run.place, run.parameters.get("port")) for run in runs} >= {("Oslo", "north"), ("Lima", "south")}
    for machine in (desk, desk.teammate()):
        again = watch.apply(machine)
        assert slots(again) == slots(done) and not again.changes and not again.uplink_bytes


def test_an_edit_changes_only_the_windows_that_it_must(watch, desk):
    other = desk.run(over="59.9,10.7")
    before = watch.apply()
    assert changes(watch.places(PORTS.replace("south", "west")).apply()) == {("replace", "Lima")}
    renamed = watch.places(PORTS.replace("south", "west").replace("Oslo", "Kristiania")).apply()
    assert changes(renamed) == {("replace", "Kristiania")}
    watch.places(PORTS).job("two")
    edited = watch.apply()
    assert slots(edited) == slots(before) and {each.action for each in edited.actions} == {"replace"}
    assert changes(watch.places(PORTS.rpartition("Perth")[0]).apply()) == {("cancel", "Perth")}
    assert other.window_id in [window.id for window in desk.windows()]


def test_a_satellite_that_leaves_the_file_loses_its_windows_on_any_machine(watch, desk):
    assert {each.satellite_id for each in watch.apply().actions} == {"FM1", "FM2"}
    watch.keys('["FM2"]').apply(desk.teammate())
    assert {window.satellite_id for window in desk.windows()} == {"FM2"}


def test_nothing_is_booked_until_the_time_that_it_needs_is_given_up(watch, desk, twin, simulated_pauses):
    watch.keys('["FM1"]', more="daily_budget = 120").apply()
    before = list(desk.windows())
    twin.faults.on_request = lambda method, path: ServerError(500) if method == "DELETE" else None
    with pytest.raises(upmass.DeployError):
        watch.keys('["FM2"]', more="daily_budget = 120").apply()
    assert desk.windows() == before
    twin.faults.on_request = lambda method, path: None
    watch.apply()
    assert {window.satellite_id for window in desk.windows()} == {"FM2"}
    assert max(watch.spent().values()) == 120


def test_past_runs_count_toward_the_revisit_time(watch, desk, twin):
    watch.keys(more='revisit = "5d"').apply()
    for _ in range(3):
        twin.advance(2 * DAY)
        watch.apply()
    oslo = [run.start for run in desk.call(upmass.history, campaign="ports").runs if run.place == "Oslo"]
    assert len(oslo) == 2 and abs(oslo[1] - oslo[0]) >= 5 * DAY


def test_a_window_that_cannot_be_replaced_in_time_stays(watch, twin):
    first = watch.apply().actions[0]
    twin.advance(first.start - 2 * HOUR - twin.now)
    kept, *later = watch.job("two").apply().actions
    assert (kept.action, kept.run_id) == ("keep", first.run_id) and "too late" in kept.reason
    assert later[-1].action != "keep"


def test_a_capture_that_another_run_works_on_stays(watch, desk):
    source = next(each for each in watch.job("one", CAPTURE).apply().actions if each.place == "Perth")
    follower = desk.run(
        satellites=source.satellite_id, input_from=source.run_id, start=source.start + 9 * DAY
    )
    done = watch.places(PORTS.rpartition("Perth")[0]).apply()
    (kept,) = (each for each in done.actions if each.run_id == source.run_id)
    assert kept.action == "keep" and follower.run_id in kept.reason


def test_a_rollback_holds_on_every_satellite_until_the_job_is_edited(watch, desk):
    good = watch.keys('["FM1"]').apply().release
    bad = watch.job("two").apply().release
    desk.call(upmass.rollback, campaign="ports")
    done = watch.keys(ahead="5d").apply()
    runs = desk.call(upmass.history, campaign="ports").runs
    assert "FM2" in {each.satellite_id for each in done.changes}
    assert {run.release for run in runs} == {good} == {done.release}
    assert watch.job("three").apply().release not in (good, bad)


def test_a_machine_that_cannot_tell_whose_the_windows_are_books_none(watch, desk, twin):
    twin.quirks.omit_parameters = True
    booked = len(watch.apply().actions)
    with pytest.raises(upmass.InputError, match="cannot tell"):
        watch.apply(desk.teammate())
    assert not watch.apply().changes and len(desk.windows()) == booked


def test_the_token_in_a_column_does_not_fly(watch, twin):
    with pytest.raises(upmass.InputError, match="Lima: The column port holds") as refused:
        watch.places(PORTS.replace("south", twin.token)).apply()
    assert twin.token not in str(refused.value) and not twin.history.windows


def test_a_rollback_to_longer_windows_keeps_to_the_budget(watch, desk):
    watch.job("one", duration=120).keys(more="daily_budget = 180").apply()
    watch.job("two", duration=60).apply()
    before = watch.spent()
    with pytest.raises(upmass.InputError, match="240 s on 2030-03-18, and its `daily_budget` is 180 s"):
        desk.call(upmass.rollback, campaign="ports")
    assert watch.spent() == before
    assert not watch.keys(more="daily_budget = 360").apply().changes
    desk.call(upmass.rollback, campaign="ports")
    assert watch.spent() == before + before


def test_a_run_is_not_moved_to_a_day_whose_budget_is_spent(watch, desk):
    first, *_, last = watch.keys('["FM1"]', more="daily_budget = 60").apply().actions
    with pytest.raises(upmass.InputError, match="The next that is free") as off_pass:
        desk.call(upmass.move, first.run_id, last.start // DAY * DAY)
    with pytest.raises(upmass.InputError, match="`daily_budget` is 60 s"):
        desk.call(upmass.move, first.run_id, off_pass.value.hint.split()[-1].rstrip("."))
    assert max(watch.spent().values()) == 60


def test_an_aperture_that_leaves_the_file_leaves_the_windows(watch, desk):
    watch.keys(ahead="2d", more='aperture = "IPI"').apply()
    assert {each.action for each in watch.keys(ahead="2d").apply().actions} == {"replace"}
    assert not any("adcs_config" in window.parameters for window in desk.windows())


def test_a_cell_that_spells_out_the_default_changes_nothing(watch):
    watch.keys(ahead="2d").apply()
    assert not watch.places(PORTS.replace("115.85,", "115.85,none")).plan().changes
    assert {each.reason for each in watch.places(PORTS.replace("south", "")).plan().changes} == {
        "Changed: parameters."
    }


def test_a_silent_satellite_gets_advice_that_works_for_a_campaign(watch, twin):
    watch.keys('["FM1"]', ahead="4d").apply()
    twin.advance(2.5 * DAY)
    assert "apply with --resend" in " ".join(watch.plan().notes)
    assert watch.apply(resend=True).uplink_bytes


@pytest.mark.parametrize("capture", ["", CAPTURE], ids=["plain", "capture"])
def test_a_new_machine_places_a_past_run_on_its_pass_whatever_the_boards_clock(watch, desk, twin, capture):
    watch.job("one", capture).places("name,lat,lon\nOslo,59.9,10.7").keys('["FM1"]', more='revisit = "30h"')
    first, second = watch.apply().actions[:2]
    watch.keys('["FM1"]', ahead="2d", more=f'revisit = "{second.start - first.start}s"')
    twin.faults.on_window = lambda window: None
    twin.advance(first.start + 12 * HOUR - twin.now)
    assert watch.plan(desk.teammate()).actions == watch.plan().actions
    assert watch.plan().actions[0].run_id == second.run_id


def test_a_deploy_over_a_campaigns_place_books_a_run_that_apply_leaves_alone(watch, desk):
    theirs = {action.run_id for action in watch.keys('["FM1"]').apply().actions}
    own = desk.run(over="-31.95,115.85")
    assert own.state == "booked" and own.run_id not in theirs
    assert desk.teammate().run(over="-31.95,115.85").run_id == own.run_id
    watch.places("name,lat,lon\nOslo,59.9,10.7\n").apply()
    assert own.window_id in [window.id for window in desk.windows()]


def test_a_plan_lists_each_satellites_windows_once(watch, twin):
    watch.plan()
    assert sum(request.path.startswith("/tasking/windows") for request in twin.history.requests) == 3
