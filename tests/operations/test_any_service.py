"""Right, or honest, against a service that differs from the plain twin where Spire's documents are silent."""

import pytest

import upmass
from upmass.core.times import DAY, HOUR
from upmass.tasking import Refused
from upmass.twin.faults import Failed, LostReply, RefusedSlot, Repeated, ServerError

pytestmark = pytest.mark.usefixtures("simulated_pauses")

POOR_LISTS = [{"list_lag": 5}, {"list_limit": 1}, {"omit_parameters": True}, {"null_when_empty": True}]
LINGERING = [{"list_cancelled": True}, {"cancelled_state": "DELETING"}, {"cancelled_state": "STATE_7"}]
SERIES = {"every": "6h", "count": 3}
COMMAND = ["/persist/a.sh"]


@pytest.fixture
def quirks(request, twin):
    for name, value in request.param.items():
        setattr(twin.quirks, name, value)


def under(*cases):
    return pytest.mark.parametrize("quirks", cases, indirect=True, ids=str)


def said(notes):
    return " ".join(notes)


@under(*POOR_LISTS, {"no_upload_list": True}, {"pending_status": "QUEUED"})
def test_the_same_command_books_and_sends_nothing_more(desk, twin, quirks):
    for _ in range(2):
        runs = desk.deploy(**SERIES).runs
        desk.call(upmass.book, "FM1", 90, COMMAND, start="+50h")
    assert [run.state for run in runs] == ["already booked"] * 3
    assert desk.run(again=True).uplink_bytes == 0
    assert (len(desk.windows()), len(twin.history.uploads)) == (5, 3)


@under(*POOR_LISTS)
def test_cancel_and_replace_reach_a_window_that_the_list_hides(desk, twin, quirks):
    runs = desk.deploy(**SERIES).runs
    assert not desk.call(upmass.cancel, runs[2].run_id).pending
    fixed = desk.says("two").deploy(replace=True).runs
    plain = desk.call(upmass.book, "FM1", 90, COMMAND, start="+50h")
    desk.call(upmass.cancel_window, "FM1", plain.id)
    assert [window.id for window in desk.windows()] == [run.window_id for run in fixed]
    assert [run.start for run in fixed] == [run.start for run in runs[:2]]


@under({"list_lag": 10}, {"omit_parameters": True})
def test_a_lost_reply_is_found_in_a_poor_list(desk, twin, quirks):
    twin.faults.add(ServerError(502, after_effect=True), match="POST /tasking/upload")
    twin.faults.add(ServerError(502, after_effect=True), match="POST /tasking/window")
    run = desk.run()
    assert len(twin.history.uploads) == 3
    assert [window.id for window in desk.windows()] == [run.window_id]


@under({"list_limit": 1})
def test_a_lost_reply_that_no_list_settles_is_said_and_not_booked_again(desk, twin, quirks):
    first = desk.run(duration=90)
    twin.faults.add(LostReply(), match="POST /tasking/window")
    for _ in range(2):
        with pytest.raises(upmass.DeployError, match="cannot tell"):
            desk.deploy()
    with pytest.raises(upmass.InputError, match="cannot tell"):
        desk.deploy(every="1d", count=2)
    hidden = desk.call(upmass.status).runs[1]
    assert hidden.stage == "unconfirmed"
    desk.call(upmass.cancel, first.run_id)
    assert desk.run().run_id == hidden.run_id and len(desk.windows()) == 1


@under({"omit_parameters": True})
def test_a_window_that_may_be_this_job_needs_the_users_word(desk, quirks):
    desk.run()
    teammate = desk.teammate()
    for spend in (teammate.deploy, lambda: teammate.call(upmass.book, "FM1", 60, COMMAND)):
        with pytest.raises(upmass.InputError, match="cannot tell"):
            spend()
    assert "cannot tell" in said(teammate.deploy(dry_run=True).notes) and len(desk.windows()) == 1
    teammate.deploy(confirm=lambda plan: "cannot tell" in said(plan.notes))
    desk.teammate().deploy(again=True)
    assert len(desk.windows()) == 3


@under({"list_limit": 2})
@pytest.mark.parametrize("series", [SERIES, {"every": "1d", "count": 3, "over": "51.5,-0.1"}], ids=str)
def test_a_teammates_series_that_runs_off_the_list_is_not_booked_again(desk, twin, quirks, series):
    unfinished = desk.teammate()
    twin.faults.add(ServerError(503), match="POST /tasking/upload", times=4)
    with pytest.raises(upmass.DeployError):
        unfinished.deploy(**series)
    desk.deploy(**series)
    for machine in (unfinished, desk.teammate()):
        with pytest.raises(upmass.InputError, match="cut short"):
            machine.deploy(**series)


def test_a_teammates_cancellation_is_believed_once_the_slot_is_offered_again(desk, twin):
    run = desk.run()
    desk.teammate().call(upmass.cancel, run.run_id)
    assert "cannot tell" in said(desk.deploy().notes)
    twin.advance(60)
    assert desk.stage(run).stage == "cancelled"
    assert desk.run().state == "booked"


@under({"list_limit": 1})
def test_an_availability_that_ignores_our_own_windows_proves_nothing(desk, twin, quirks):
    desk.deploy(**SERIES)
    twin.advance(HOUR)
    always = [upmass.tasking.Span(start=0, end=2**32)]
    desk.override_client(availability=lambda *query: always)
    assert [run.state for run in desk.deploy(**SERIES).runs] == ["already booked"] * 3


@under(*LINGERING)
def test_a_cancellation_is_pending_while_the_window_is_listed(desk, twin, quirks):
    run = desk.run()
    done = desk.call(upmass.cancel, run.run_id)
    assert done.pending and "Cancellation pending" in done.warnings[0]
    assert desk.stage(run).stage == "cancellation pending"
    theirs = desk.teammate().deploy(dry_run=True)
    assert theirs.runs[0].state == "planned" or "cannot tell" in said(theirs.notes)
    assert desk.run().state == "booked"
    twin.advance(6 * HOUR)
    assert desk.stage(run).stage == "cancelled"


@under(*LINGERING)
def test_replace_fills_the_slot_of_a_window_that_is_still_listed(desk, quirks):
    old = desk.run()
    assert "Cancellation pending" in said(desk.says("two").deploy(replace=True).notes)
    desk.says("three")
    (new,) = desk.teammate().deploy(replace=True).runs
    assert [(window.id, window.start) for window in desk.windows()] == [(new.window_id, old.start)]


@under({"cancelled_blocks": True}, {"cancelled_blocks": True, "list_cancelled": True})
def test_a_slot_that_the_old_window_holds_is_filled_by_the_same_command_later(desk, twin, quirks):
    old = desk.run()
    with pytest.raises(upmass.DeployError, match=r"(?s)EMPTY.*after the next contact"):
        desk.says("two").deploy(replace=True)
    twin.advance(6 * HOUR)
    new = desk.run(replace=True)
    assert [(window.id, window.start) for window in desk.windows()] == [(new.window_id, old.start)]


@under({"cancelled_blocks": True})
def test_an_emptied_slot_is_filled_with_its_pointing_though_the_job_has_changed(desk, twin, quirks):
    old = desk.run(over="10,20", aperture="IPI")
    with pytest.raises(upmass.DeployError, match="EMPTY"):
        desk.says("two").deploy(replace=True)
    twin.advance(6 * HOUR)
    desk.says("three").deploy(replace=True)
    assert [(w.start, w.parameters["adcs_config"]["aperture"]) for w in desk.windows()] == [
        (old.start, "IPI")
    ]


@under({"list_cancelled": True})
def test_a_teammates_replace_revives_no_window_that_is_still_listed(desk, quirks):
    moved, cancelled, _ = desk.deploy(**SERIES).runs
    desk.call(upmass.move, moved.run_id, "+50h")
    desk.call(upmass.cancel, cancelled.run_id)
    fixed = desk.says("two").teammate().deploy(replace=True)
    assert len(desk.windows()) == 2 and "cannot tell" in said(fixed.notes)


def test_a_cancellation_that_never_takes_effect_leaves_the_run_booked(desk, twin):
    run = desk.run()
    desk.override_client(cancel=lambda *_: None)
    desk.call(upmass.cancel, run.run_id)
    assert "Cancellation pending" in said(desk.deploy(dry_run=True).notes)
    twin.advance(8 * HOUR)
    same = desk.deploy()
    assert same.runs[0].run_id == run.run_id and "has had no effect" in said(same.notes)
    moved = desk.call(upmass.move, run.run_id, "+50h").runs[0]
    twin.advance(8 * HOUR)
    assert f"upmass cancel {run.run_id}" in said(desk.stage(moved).warnings)


@under({"omit_parameters": True})
def test_a_refused_replacement_puts_back_the_whole_window(desk, twin, quirks):
    desk.run(over="10,20", aperture="IPI")
    twin.faults.add(RefusedSlot())
    with pytest.raises(upmass.DeployError, match="on its old release"):
        desk.says("two").deploy(replace=True)
    old, restored = twin.history.windows
    assert (restored.start, restored.parameters) == (old.start, old.parameters)


@under({}, {"list_lag": 5})
def test_a_service_that_ignores_or_refuses_the_request_has_not_cancelled(desk, quirks):
    ignored, refused = desk.run(), desk.run(again=True)
    desk.override_client(cancel=lambda *_: None)
    assert desk.call(upmass.cancel, ignored.run_id).pending

    def refuse(*_):
        raise Refused("No such path.", status=404)

    desk.override_client(cancel=refuse)
    for _ in range(2):
        with pytest.raises(upmass.ServiceError, match="It may run"):
            desk.call(upmass.cancel, refused.run_id)
    assert "cancel" not in desk.stage(refused).stage


@pytest.mark.parametrize("state", ["FAILED", "STATE_7"])
def test_an_upload_in_an_unknown_state_is_warned_of_and_sent_again(desk, twin, state):
    twin.faults.add(Failed(state), match=".pack")
    run = desk.run()
    twin.advance(12 * HOUR)
    assert state in said(desk.stage(run).warnings)
    repaired = desk.run()
    assert (repaired.state, repaired.uplink_bytes > 0) == ("already booked", True)
    assert (desk.run().uplink_bytes, desk.stage(run).warnings) == (0, [])
    assert desk.heard(run) == "one"


@under({"pending_status": "QUEUED"})
def test_an_unknown_state_counts_as_waiting_until_the_upload_is_due(desk, quirks):
    status = desk.stage(desk.run())
    assert status.stage == "queued" and "'QUEUED', which is not documented" in said(status.warnings)


@under({"availability_cap": DAY}, {"availability_cap": 2 * DAY, "clip_availability": True})
def test_capped_availability_is_searched_piece_by_piece(desk, twin, quirks):
    end = int(twin.now) + 5 * DAY - 400  # the window then lies across two answers
    twin.reserve("FM1", twin.now, end)
    assert desk.run().start == end + 180


@under({"no_upload_list": True})
def test_with_no_list_of_uploads_a_result_shows_what_is_on_board(desk, quirks):
    run = desk.run()
    assert "cannot tell" in said(desk.stage(run).warnings)
    assert desk.heard(run) == "one"
    fix = desk.says("two").run()
    assert fix.uplink_bytes < 600 and desk.heard(fix) == "two"


@under({"no_upload_list": True, "no_upload": True})
def test_a_virtual_satellite_gives_a_plan_and_no_window_without_its_files(desk, quirks):
    assert "no list of uploads" in said(desk.deploy(dry_run=True).notes)
    with pytest.raises(upmass.DeployError, match="POST /tasking/upload"):
        desk.deploy()
    assert not desk.windows()


@under({"keys": "{name}"}, {"keys": "other/{satellite}/downlink/{date}/{stamp}_{name}"})
def test_results_are_found_under_another_prefix_or_flat(desk, twin, quirks):
    twin.faults.add(Repeated())
    run = desk.run()
    twin.advance_until_idle()
    assert desk.stage(run).verdict == desk.teammate().call(upmass.wait, run.run_id).verdict == "pass"
