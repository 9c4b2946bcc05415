"""`status` and `history` agree on each run's place, campaign, job and gaps, on whichever machine."""

from urllib.parse import quote

import pytest

import upmass
from upmass.core.board import GPU_WINDOW
from upmass.core.times import DAY, HOUR
from upmass.operations.ledger import Ledger
from upmass.operations.names import short_name
from upmass.operations.runs import Run, Slot
from upmass.twin.faults import Late

CAPTURE = '[capture]\npayload = "SDR"\nrun = ["rfcollect", "-w", "{output}"]\nduration = 90'
LONG = "Порт " * 10


def record(desk, *runs):
    """Runs that this machine booked and that are still ahead. With no token, the service is not asked."""
    desk.settings = desk.settings.model_copy(update={"token": None})
    with Ledger(desk.settings) as ledger:
        for n, fields in enumerate(runs):
            slot = Slot(type=GPU_WINDOW, start=2**32 + n, duration=60)
            plain = {"job": "job", "release": str(n), "state": "booked", "deployed_at": 1} | fields
            ledger.save_runs(Run(run_id=f"job-{n:08x}", satellite_id="FM1", window=slot, **plain))


def chosen(desk, **names):
    by_status, by_history = (
        [int(run.run_id[-8:], 16) for run in desk.call(call, **names).runs]
        for call in (upmass.status, upmass.history)
    )
    assert by_status == by_history
    return by_status


def test_names_that_share_a_slug_or_differ_in_case_choose_their_own_runs(desk):
    record(
        desk,
        {"job": "港", "campaign": "Ports"},
        {"job": "船", "campaign": "ports"},
        {"job": "Job!", "campaign": LONG},
        {"job": "job", "campaign": short_name(LONG)},
    )
    assert [chosen(desk, job=name) for name in ("港", "job", "JOB!")] == [[0], [3], [2]]
    assert [chosen(desk, campaign=name) for name in ("Ports", "ports", LONG)] == [[0], [1], [2, 3]]
    assert chosen(desk, job="港", campaign="ports") == []
    assert desk.call(upmass.history).runs[3].campaign == LONG
    for names, known in [
        ({"job": "海"}, "'Job!', 'job', '港', '船'"),
        ({"campaign": "PORTS"}, "'Ports', 'ports'"),
    ]:
        for call in (upmass.status, upmass.history):
            with pytest.raises(upmass.InputError) as raised:
                desk.call(call, **names)
            assert known in raised.value.hint
    with pytest.raises(upmass.InputError, match="not both"):
        desk.call(upmass.status, "job-00000000", job="港")


def test_a_run_that_is_known_only_by_its_slug_goes_by_its_release_or_is_shown_with_a_note(desk):
    record(desk, {"job": "港"}, {"job": "船"}, {"deployed_at": None, "release": "1"}, {"deployed_at": None})
    assert chosen(desk, job="港") == [0, 3] and any("known only by their ids" in each for each in desk.notes)


def test_a_capture_is_paid_for_if_its_window_stood_when_it_began(desk):
    capture = Slot(type="PAYLOAD_SDR", start=1000, duration=90, window_id="7")
    record(
        desk,
        {"capture": capture, "state": "cancelled", "cancelled_at": 999},
        {"capture": capture, "state": "cancelled", "cancelled_at": 1001},
        {"capture": capture, "state": "planned"},
        {"capture": capture.model_copy(update={"window_id": None}), "state": "planned"},
    )
    history = desk.call(upmass.history)
    assert [run.capture_seconds for run in history.runs] == [0, 90, 90, 0]
    assert (history.totals.window_seconds, history.totals.paid_seconds) == (0, 180)


def test_a_new_machine_learns_the_place_the_campaign_and_the_cost_from_the_bucket(desk, twin):
    first = desk.write(steps=["true"], top=CAPTURE).run(over="10.12345,-20")
    # As a campaign books it.
    arguments = desk.windows()[-1].parameters["user_command"]["executable_arguments"]
    arguments += [f"place:{quote('Ténès, 100%', safe='')}", "for:ports"]
    desk.run(input_from=first.run_id, start=first.start + HOUR)
    twin.advance_until_idle()
    for machine in (desk, stranger := desk.teammate()):
        totals = machine.call(upmass.history).totals
        assert (totals.window_seconds, totals.capture_seconds, totals.paid_seconds) == (120, 90, 210)
    (place,) = stranger.call(upmass.history).places
    assert (place.name, place.target, len(place.runs)) == ("Ténès, 100%", (10.12345, -20), 2)
    (run,) = stranger.call(upmass.status, campaign="ports").runs
    assert (run.run_id, run.place, run.target) == (first.run_id, place.name, place.target)
    assert stranger.call(upmass.review, first.run_id).place == place.name


def test_status_has_the_gaps_that_history_has_as_outputs_come_down_or_are_dropped(desk, twin):
    script = "echo 1 > $OUTBOX/late.txt; head -c 3000 /dev/urandom > $OUTBOX/big.bin"
    twin.faults.add(Late(3 * DAY), match="late.txt")
    desk.write(steps=[script], top="downlink_cap = 1000\nheld_quota = 4000")
    first, _ = desk.deploy(every="5d", count=2).runs

    def gaps():
        one = desk.stage(first)
        assert one.gaps == desk.call(upmass.status).runs[0].gaps == desk.call(upmass.history).runs[0].gaps
        return [gap.kind for gap in one.gaps]

    twin.advance(first.start + DAY - twin.now)
    assert gaps() == ["held", "not_down"]
    twin.advance_until_idle()
    assert gaps() == ["dropped"]
