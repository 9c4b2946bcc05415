"""What was typed is what is booked, and every later command keeps it."""

import itertools
import re

import pytest

import upmass
from upmass.core.times import DAY, HOUR

PLACE = "51.5,-0.1"
POINTED = {"over": PLACE, "aperture": "IPI", "daylight": True, "min_elevation": 40}
CAPTURE = '[capture]\npayload = "SDR"\nrun = ["rfcollect", "-w", "{output}"]'
READS = "import os; print('said', os.path.getsize(os.environ['CAPTURE']))"


def pass_of(desk, start):
    (found,) = desk.call(upmass.passes, "FM1", PLACE, start=start - 600, days=0.02)
    return found


def all_are_pointed_in_daylight(desk):
    ahead = [window for window in desk.windows() if window.start > desk.twin.now]
    passes = [pass_of(desk, window.start) for window in ahead]
    apertures = {window.parameters.get("adcs_config", {}).get("aperture") for window in ahead}
    return apertures == {"IPI"} and all(each.daylight and each.elevation >= 40 for each in passes)


def gaps(runs):
    return [later.start - run.start for run, later in itertools.pairwise(runs)]


@pytest.mark.parametrize("more", [{"aperture": "IPI"}, {"daylight": True}, {"min_elevation": 70}], ids=str)
def test_a_window_that_falls_short_of_the_request_is_not_already_booked(desk, twin, more):
    passes = desk.call(upmass.passes, "FM1", PLACE, start="+25h")
    twin.advance(next(p for p in passes if not p.daylight and p.elevation < 60).peak - twin.now - DAY - 600)
    plain = desk.run(over=PLACE)
    stricter = desk.deploy(over=PLACE, **more)
    assert stricter.runs[0].state == "booked" and any(plain.run_id in note for note in stricter.notes)
    assert desk.teammate().run(over=PLACE, **more).run_id == stricter.runs[0].run_id


def test_a_window_that_happens_to_meet_more_is_already_booked(desk):
    run = desk.run(**POINTED)
    higher = int(pass_of(desk, run.start).elevation)
    assert higher > 40
    assert desk.teammate().run(over=PLACE, min_elevation=higher).run_id == run.run_id


def test_another_spacing_is_another_series_and_each_is_recognised(desk):
    hourly = desk.deploy(every="1h", count=3).runs
    daily = desk.deploy(every="1d", count=3).runs
    assert gaps(daily) == [DAY, DAY] and len(desk.windows()) == 5
    for every, runs in (("1h", hourly), ("1d", daily)):
        assert [r.run_id for r in desk.teammate().deploy(every=every, count=3).runs] == [
            r.run_id for r in runs
        ]


def test_a_series_with_a_moved_run_is_still_whole(desk):
    desk.call(upmass.move, desk.deploy(every="6h", count=3).runs[1].run_id, "+100h")
    assert {run.state for run in desk.teammate().deploy(every="6h", count=3).runs} == {"already booked"}


@pytest.mark.parametrize("more", [{}, {"daylight": True}], ids=str)
def test_a_daily_series_takes_each_days_pass(desk, more):
    runs = desk.deploy(over=PLACE, every="1d", count=6, **more).runs
    assert all(abs(gap - DAY) < 2 * HOUR for gap in gaps(runs)) and min(gaps(runs)) < DAY


def test_a_series_takes_up_its_spacing_again_after_days_with_no_pass(desk, twin):
    twin.advance(34 * HOUR)
    first, second = gaps(desk.deploy(over=PLACE, min_elevation=50, every="2d", count=3).runs)
    assert first > 3 * DAY and abs(second - 2 * DAY) < 2 * HOUR


def test_move_replace_and_rollback_keep_the_pointing_and_the_conditions(desk):
    first = desk.run(**POINTED)
    desk.call(upmass.move, first.run_id)
    assert all_are_pointed_in_daylight(desk)
    teammate = desk.teammate()
    desk.says("two")
    replaced = teammate.run(replace=True)
    assert all_are_pointed_in_daylight(desk)
    teammate.call(upmass.move, replaced.run_id)
    assert all_are_pointed_in_daylight(desk)
    desk.twin.advance(60)
    desk.says("three").deploy(replace=True)
    back = desk.call(upmass.rollback, "FM1", first.run_id).runs[0]
    assert (back.state, back.release) == ("booked", first.release)
    assert len(desk.windows()) == 2 and all_are_pointed_in_daylight(desk)


def test_a_move_off_the_pass_is_refused_with_a_start_that_works(desk):
    run = desk.run(**POINTED)
    with pytest.raises(upmass.InputError, match="in daylight") as refusal:
        desk.call(upmass.move, run.run_id, run.start + 12 * HOUR)
    desk.call(upmass.move, run.run_id, re.search(r"--start (\S+)\.", refusal.value.hint)[1])
    assert len(desk.windows()) == 1 and all_are_pointed_in_daylight(desk)


def test_parameters_and_apertures_are_checked_by_every_command(desk):
    top = "[parameters]\nthreshold = 1"
    odd = desk.says("one", top=top).deploy(over=PLACE, aperture="ipi camera", parameters={"gains": 2})
    moved = desk.call(upmass.move, odd.runs[0].run_id)
    assert all(any("'ipi camera' is not a documented" in note for note in d.notes) for d in (odd, moved))
    with pytest.raises(upmass.InputError, match="Did you mean threshold"):
        desk.call(upmass.rollback, "FM1", moved.runs[0].run_id, parameters={"treshold": 2})
    kept = desk.says("two", top=top + "\ngain = 1").deploy(replace=True)
    assert kept.runs[0].state == "kept" and "Did you mean gain" in kept.notes[0]
    assert desk.run(replace=True, parameters={"gain": 2}).state == "booked"


@pytest.mark.parametrize(
    ("story", "expected"),
    [("12<3<", "11"), ("123<<", "21"), ("121<", "2"), ("12m<", "1"), ("123<4<<", "221")],
)
@pytest.mark.parametrize("cancels", [False, True], ids=["windows ahead", "none ahead"])
def test_rollback_goes_to_the_release_that_was_in_use_before(desk, story, expected, cancels):
    """A digit deploys that version, `<` rolls back, and `m` moves the first run."""
    versions, runs, reached = {}, [], ""
    for step in story:
        if step == "m":
            desk.call(upmass.move, runs[0].run_id)
            continue
        runs.append(desk.call(upmass.rollback, "FM1").runs[0] if step == "<" else desk.says(step).run())
        reached += versions.setdefault(runs[-1].release, step) * (step == "<")
        if cancels and "m" not in story:
            desk.call(upmass.cancel, runs[-1].run_id)
    assert reached == expected


def test_rollback_with_replace_finishes_a_rollback_and_goes_no_further(desk):
    desk.says("one").deploy(every="6h", count=2)
    second = desk.says("two").deploy(replace=True).release
    desk.says("three").deploy(replace=True)
    assert "`upmass rollback FM1 --replace` moves them" in desk.call(upmass.rollback, "FM1").notes[0]
    assert [run.release for run in desk.call(upmass.rollback, "FM1", replace=True).runs] == [second] * 3


def test_rollback_counts_a_teammates_release_and_not_one_that_was_cancelled(desk):
    desk.run()
    in_use = desk.says("two").run(replace=True)
    desk.call(upmass.cancel, desk.says("three").run().run_id)
    desk.says("four").teammate().run(replace=True)
    assert desk.call(upmass.rollback, "FM1", replace=True).release == in_use.release


def test_a_renamed_run_is_not_cancelled_or_moved_by_its_old_id(desk, twin):
    old = desk.run()
    new = desk.says("two").teammate().run(replace=True)
    twin.advance(60)
    for call in (upmass.cancel, upmass.move, upmass.wait):
        with pytest.raises(upmass.UpmassError, match=f"has become {new.run_id}"):
            desk.call(call, old.run_id)
    past = desk.run(again=True)
    twin.advance(DAY + HOUR)
    desk.call(upmass.move, past.run_id)
    with pytest.raises(upmass.InputError, match="has become"):
        desk.call(upmass.move, past.run_id)


def test_an_elevation_is_never_dropped_unsaid(desk):
    run = desk.run(**POINTED)
    for options, words in (({}, "need a target"), ({"replace": True}, "keeps the job's windows")):
        with pytest.raises(upmass.InputError, match=words):
            desk.deploy(min_elevation=60, **options)
    desk.call(upmass.rollback, "FM1", run.run_id, min_elevation=10, again=True)
    assert {"elev:10", "sun:1"} < {*desk.windows()[1].parameters["user_command"]["executable_arguments"]}


def test_passes_at_another_spacing_are_not_already_booked(desk):
    desk.deploy(over=PLACE, every="24h", count=3)
    assert desk.deploy(over=PLACE, every="20h", count=3).runs[2].state == "booked"
    assert {run.state for run in desk.deploy(over=PLACE, every="20h", count=3).runs} == {"already booked"}


def test_a_run_on_a_capture_that_will_not_be_there_is_refused(desk):
    source = desk.write({"main.py": READS}, top=CAPTURE).run(start="+60h")
    for machine in (desk, desk.teammate()):
        with pytest.raises(upmass.InputError, match="before its capture") as refusal:
            machine.run(input_from=source.run_id)
    user = desk.run(input_from=source.run_id, start=re.search(r"--start (\S+)", refusal.value.hint)[1])
    with pytest.raises(upmass.InputError, match="would come before it"):
        desk.call(upmass.move, source.run_id, "+90h")
    assert any(user.run_id in warning for warning in desk.call(upmass.cancel, source.run_id).warnings)
    assert "will fail" in desk.stage(user).warnings[0]
    with pytest.raises(upmass.InputError, match="was cancelled"):
        desk.run(input_from=source.run_id, start="+80h")


def test_runs_on_a_capture_follow_it_through_replace_and_move(desk, twin):
    source = desk.write({"main.py": READS}, top=CAPTURE).run()
    desk.run(input_from=source.run_id, start="+50h")
    desk.write({"main.py": READS}, top=CAPTURE, name="other").run(input_from=source.run_id, start="+52h")
    renamed = desk.write({"main.py": READS + "\n"}, top=CAPTURE).run(replace=True)
    runs = desk.call(upmass.move, renamed.run_id, "+30h").runs
    runs.append(desk.run(input_from=source.run_id, start="+54h"))
    runs.append(desk.teammate().run(input_from=renamed.run_id, start="+56h"))
    assert len(desk.windows()) == 6
    assert [desk.heard(run) for run in runs] == ["30000"] * 5


def test_a_run_belongs_to_one_service(desk, twin):
    run = desk.run()
    desk.settings = desk.settings.model_copy(update={"api_url": "http://127.0.0.1:9"})
    for call in (upmass.cancel, upmass.status, upmass.wait, upmass.move):
        with pytest.raises(upmass.InputError, match=f"belongs to the service at {twin.url}"):
            desk.call(call, run.run_id)
    assert desk.land(run).timeline[0].label == "Uploaded and booked"
