"""What was typed is done or refused, never dropped. The evidence is the windows that the service holds."""

import json

import pytest
from sgp4.io import fix_checksum

import upmass
from upmass.core.times import DAY, HOUR
from upmass.twin.faults import Skipped, Throttled
from upmass.twin.orbit import make_tle

GPU, SDR = "PAYLOAD_SABERTOOTH", "PAYLOAD_SDR"
ROTTERDAM, HAMBURG, SINGAPORE = "51.95000,4.14000", "53.54000,9.97000", "1.26000,103.84000"
PORT = '[parameters]\nport = "none"\ngain = 1\n'


@pytest.fixture(autouse=True)
def _nothing_flies(twin):
    twin.faults.on_window = lambda window: Skipped()


def capture(seconds, window):
    run = json.dumps(["rfcollect", "-w", "{output}", "-S", "0", "-d", str(seconds)])
    return f'[capture]\npayload = "SDR"\nrun = {run}\nduration = {window}\n'


def ahead(desk, kind=GPU):
    windows = (w for w in desk.windows() if w.type == kind and w.start > desk.twin.now)
    return sorted(windows, key=lambda window: window.start)


def words(window):
    return window.parameters["user_command"]["executable_arguments"]


def tag(window, name):
    return next((word.partition(":")[2] for word in words(window) if word.startswith(f"{name}:")), None)


def booked(desk):
    """The place, the parameters and the release of each window ahead."""
    return {(tag(window, "over"), tag(window, "set"), words(window)[0]) for window in ahead(desk)}


def changes_since(twin, count):
    return [request for request in twin.history.requests[count:] if request.method != "GET"]


def two_ports(desk):
    desk.says("one", top=PORT).deploy(over=ROTTERDAM, parameters={"port": "R"})
    return desk.deploy(over=SINGAPORE, parameters={"port": "S"}).release


def test_an_order_for_one_place_leaves_the_runs_of_another(desk):
    one = two_ports(desk)
    two = desk.says("two", top=PORT).deploy(
        over=SINGAPORE, until="+2d", parameters={"port": "T"}, replace=True
    )
    assert booked(desk) == {(ROTTERDAM, "port=R", one), (SINGAPORE, "port=T", two.release)}


def test_replace_and_rollback_keep_each_runs_own_parameters(desk):
    one = two_ports(desk)
    two = desk.says("two", top=PORT).deploy(replace=True).release
    assert booked(desk) == {(ROTTERDAM, "port=R", two), (SINGAPORE, "port=S", two)}
    desk.call(upmass.rollback, "FM1", replace=True)
    assert booked(desk) == {(ROTTERDAM, "port=R", one), (SINGAPORE, "port=S", one)}


def test_a_typed_parameter_overrides_for_the_runs_that_the_command_names(desk):
    one = two_ports(desk)
    desk.deploy(replace=True, over=SINGAPORE, parameters={"gain": 2})
    assert booked(desk) == {(ROTTERDAM, "port=R", one), (SINGAPORE, "gain=2&port=S", one)}
    desk.says("two", top=PORT).deploy(replace=True)
    desk.call(upmass.rollback, "FM1", replace=True, parameters={"gain": 3})
    assert booked(desk) == {(ROTTERDAM, "gain=3&port=R", one), (SINGAPORE, "gain=3&port=S", one)}


def test_a_replaced_window_has_the_length_that_its_release_needs_and_stays_on_its_pass(desk):
    middle = desk.says("one", duration=30).run(over=ROTTERDAM).start + 15
    desk.twin.advance(60)
    desk.says("two", duration=300).teammate().deploy(replace=True)
    assert [(w.duration, w.start + 150) for w in ahead(desk)] == [(300, middle)]
    desk.call(upmass.rollback, "FM1", replace=True)
    assert [(w.duration, w.start + 15) for w in ahead(desk)] == [(30, middle)]


def test_a_typed_length_stays_until_the_job_needs_more(desk):
    desk.deploy(duration=200)
    for text, needs, gets in (("two", 60, 200), ("three", 100, 200), ("four", 300, 300)):
        desk.says(text, duration=needs).deploy(replace=True)
        assert [window.duration for window in ahead(desk)] == [gets]


def test_a_longer_release_with_no_room_is_refused_and_changes_nothing(desk, twin):
    run = desk.run()
    twin.reserve("FM1", run.start + 60 + 210, run.start + 3600)
    count = len(twin.history.requests)
    with pytest.raises(upmass.InputError, match=f"{run.run_id} .* now needs 300 s"):
        desk.says("two", duration=300).deploy(replace=True)
    assert not changes_since(twin, count)


def test_an_outdated_capture_is_booked_anew(desk):
    def windows():
        (sensor,), (gpu,) = ahead(desk, SDR), ahead(desk)
        return words(sensor)[-1], sensor.duration, sensor.start + sensor.duration / 2, gpu.start - sensor.end

    desk.says("one", top=capture(10, 60)).deploy(over=ROTTERDAM)
    middle = windows()[2]
    desk.says("one", top=capture(90, 120)).deploy(replace=True)
    assert windows() == ("90", 120, middle, 390)
    desk.call(upmass.rollback, "FM1", replace=True)
    assert windows()[:3] == ("10", 60, middle)


@pytest.mark.parametrize("more", [{}, {"until": "+3d"}], ids=["one run", "a standing order"])
def test_each_of_several_places_is_booked_once_although_they_share_passes(desk, more):
    places = [ROTTERDAM, HAMBURG, SINGAPORE]
    desk.deploy(over=places, **more)
    assert {tag(window, "over") for window in ahead(desk)} == set(places)
    assert desk.teammate().deploy(over=places, **more).window_seconds == 0


def test_an_order_for_a_place_whose_passes_are_all_taken_is_refused(desk):
    desk.deploy(over=HAMBURG, until="+3d")
    with pytest.raises(upmass.InputError, match=f"no room for the pass over {ROTTERDAM}"):
        desk.deploy(over=ROTTERDAM, until="+3d", min_elevation=30)


@pytest.mark.parametrize("replace", [False, True])
def test_a_newer_orbit_moves_the_windows_that_have_drifted(desk, twin, tmp_path, replace):
    order = {"over": ROTTERDAM, "until": "+2d", "min_elevation": 20, "replace": replace}
    old = [run.start for run in desk.deploy(**order).runs]
    name, first, second = make_tle("FM1", 99901, twin.now).splitlines()
    # The satellite is 150 s further back along its track.
    second = fix_checksum(f"{second[:43]}{(float(second[43:51]) - 9.5) % 360:8.4f}{second[51:]}")
    (tle := tmp_path / "new.tle").write_text(f"{name}\n{first}\n{second}\n")
    desk.deploy(**order, tle=tle)
    peaks = [each.peak for each in desk.call(upmass.passes, "FM1", ROTTERDAM, days=3, tle=tle)]
    starts = [window.start for window in ahead(desk)]
    assert all(100 < new - was < 200 for new, was in zip(starts, old, strict=True))
    assert all(min(abs(start + 30 - peak) for peak in peaks) < 2 for start in starts)
    assert desk.deploy(**order, tle=tle).window_seconds == 0


@pytest.mark.parametrize("store", [False, True], ids=["alone", "a team"])
def test_a_rollback_stays_until_a_new_release_is_deployed(desk, twin, store):
    desk = desk.with_store() if store else desk
    order = {"every": "1d", "until": "+3d", "replace": True}
    good = desk.deploy(**order).release
    desk.says("bad").deploy(**order)
    desk.call(upmass.rollback, "FM1", replace=True)
    twin.advance(DAY)
    daily = (desk.teammate() if store else desk).deploy(**order)
    assert daily.window_seconds == 60 and any("was rolled back" in note for note in daily.notes)
    assert booked(desk) == {(None, None, good)}
    with pytest.raises(upmass.InputError, match="was rolled back"):
        desk.deploy()
    fixed = desk.says("fixed").deploy(**order).release
    assert words(ahead(desk)[-1])[0] == fixed != good


def test_a_rollback_that_is_too_late_for_every_window_stays_too(desk, twin):
    order = {"every": "1d", "until": "+30h", "replace": True}
    good = desk.deploy(**order).release
    desk.says("bad").deploy(**order)
    twin.advance(22 * HOUR)
    assert [run.state for run in desk.call(upmass.rollback, "FM1", replace=True).runs] == ["kept"]
    assert [run.release for run in desk.deploy(**order).runs if run.state == "booked"] == [good]


def test_a_release_that_was_rolled_back_returns_when_it_is_named(desk):
    order = {"every": "1d", "until": "+2d", "replace": True}
    desk.deploy(**order)
    wanted = desk.says("two").run(**order)
    desk.call(upmass.rollback, "FM1", replace=True)
    count = len(desk.twin.history.requests)
    # A machine with no copy of the release in use cannot go on with it.
    with pytest.raises(upmass.InputError, match="was rolled back"):
        desk.teammate().deploy(**order)
    assert not changes_since(desk.twin, count)
    desk.call(upmass.rollback, "FM1", wanted.run_id, replace=True)
    assert not any("rolled back" in note for note in desk.deploy(**order).notes)
    assert booked(desk) == {(None, None, wanted.release)}


def test_nothing_changes_before_the_question(desk, twin):
    posts = []

    def hold_up_the_second_window(method, path):
        posts.extend([path] * (method == "POST" and path.startswith("/tasking/window")))
        return Throttled(500) if method == "POST" and len(posts) > 1 else None

    twin.faults.on_request = hold_up_the_second_window
    with pytest.raises(upmass.DeployError, match="no GPU window after it"):
        desk.says("one", top=capture(10, 60)).deploy()
    twin.faults.on_request = lambda method, path: None
    (left,), count, plans = desk.windows(), len(twin.history.requests), []
    with pytest.raises(upmass.InputError, match="Nothing was sent or booked"):
        desk.says("two", top=capture(10, 60)).deploy(confirm=plans.append)
    assert not changes_since(twin, count)
    assert [run.capture.window_id for run in plans[0].cancelled] == [left.id]
    desk.deploy(confirm=lambda plan: True)
    assert left.id not in [window.id for window in desk.windows()] and len(desk.windows()) == 2
