"""A team that shares a store, in which any machine is as good as the first."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import upmass
from upmass.api.machine import _store
from upmass.builder import JobIdentity
from upmass.core.clock import Clock
from upmass.core.times import DAY
from upmass.operations import Ledger, Session, record_rehearsal
from upmass.operations.runs import Run, Slot
from upmass.operations.store import Objects, TeamStore
from upmass.results import Step
from upmass.tasking import TaskingClient
from upmass.twin.faults import S3Dropped, S3Error

pytestmark = pytest.mark.usefixtures("simulated_pauses")


@pytest.fixture
def first(desk):
    return desk.with_store()


def stored(desk):
    objects = Objects(desk.settings)
    return {name: objects.get(name).data for name in objects.names("")}


def test_a_fresh_machine_sends_the_same_delta_then_rolls_back_moves_and_knows_the_times(first, twin):
    flown = first.run()
    twin.advance_until_idle()
    first.says("two")
    expected = first.deploy(dry_run=True).uplink_bytes
    edit = first.teammate().deploy()
    assert edit.uplink_bytes == expected < 400

    back = first.teammate().call(upmass.rollback, "FM1")
    assert (back.release, back.uplink_bytes) == (flown.release, 0)
    moved = first.teammate().call(upmass.move, back.runs[0].run_id, "+40h").runs[0]
    assert first.teammate().heard(moved) == "one"
    assert first.teammate().stage(flown).start == flown.start
    with Session(first.teammate().settings).ledger() as ledger:
        assert (
            ledger.outcome(flown.run_id).verdict == "pass" and "result down" in ledger.run(flown.run_id).seen
        )
        sent = [ledger.run(run.run_id).uplink_bytes for run in (flown, edit.runs[0], moved)]
    assert sent == [flown.uplink_bytes, expected, 0]
    assert twin.token.split("/")[1][:20].encode() not in b"".join(stored(first).values())


def test_machines_that_deploy_at_the_same_moment_book_one_window(first, twin):
    first.use(clock=Clock())
    # All have planned before any may act, and the service's list would show none of them the others' window.
    twin.quirks.list_lag, planned = DAY, threading.Barrier(3)
    desks = [first.teammate() for _ in range(3)]
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda desk: desk.run(confirm=lambda plan: planned.wait(30) >= 0), desks))
    assert sorted(run.state for run in runs) == ["already booked", "already booked", "booked"]
    assert (len({run.run_id for run in runs}), len(twin.history.windows)) == (1, 1)
    assert len(twin.history.uploads) == 3


def overtake(first, then_dies=False):
    """Stall the next booking. Returns a list that gets the successor's deployment."""
    successor, done = first.teammate(), []
    successor.job = successor.folder / "checkout"
    successor.says("one")

    def stall(client, request):
        """The request is held up for so long that the successor books the series."""
        first.override_client()
        done.append(successor.deploy(every="6h", count=3))
        # As a service might that finds the slot taken.
        booked = TaskingClient.book(client, request.model_copy(update={"start": request.start + 3600}))
        if then_dies:
            raise KeyboardInterrupt
        return booked

    first.override_client(book=stall)
    return done


def test_a_later_deploy_cancels_the_late_window_of_a_machine_that_died(first):
    done = overtake(first, then_dies=True)
    with pytest.raises(KeyboardInterrupt):
        first.deploy(every="6h", count=3)
    assert (done[0].uplink_bytes, len(first.windows())) == (0, 4)

    again = first.teammate().deploy(every="6h", count=3)
    assert f"was a duplicate of {done[0].runs[0].run_id}" in " ".join(again.notes)
    assert [window.start for window in first.windows()] == [run.start for run in done[0].runs]


@pytest.mark.parametrize("omit_parameters", [False, True])
def test_a_successor_carries_on_and_the_slow_machine_cancels_its_late_window(first, twin, omit_parameters):
    twin.quirks.omit_parameters = omit_parameters
    done = overtake(first)
    with pytest.raises(upmass.DeployError, match="another machine took over") as stopped:
        first.deploy(every="6h", count=3)
    assert stopped.value.exit_status == 3
    assert "This carries on the same command's unfinished plan." in done[0].notes
    assert done[0].uplink_bytes == 0
    assert stopped.value.deployment.runs[0].window_id == done[0].runs[0].window_id
    assert f"was a duplicate of {done[0].runs[0].run_id}" in " ".join(stopped.value.deployment.notes)
    assert [window.start for window in first.windows()] == [run.start for run in done[0].runs]


@pytest.mark.parametrize("method", ["GET", "PUT"])
def test_with_the_store_out_of_reach_nothing_is_sent_or_booked(first, twin, monkeypatch, method):
    monkeypatch.setattr("botocore.endpoint.time.sleep", lambda seconds: None)
    twin.faults.on_s3 = lambda asked, key: S3Error() if (asked, key) == (method, "team/head.json") else None
    for call in (first.deploy, lambda: first.call(upmass.book, "FM1", 60, ["/persist/x"])):
        with pytest.raises(upmass.OutageError, match="out of reach") as failed:
            call()
        assert failed.value.exit_status == 3
    assert not (twin.history.windows or twin.history.uploads or first.call(upmass.status).runs)


def test_a_write_whose_reply_is_lost_is_not_taken_for_a_rivals(first, twin, monkeypatch):
    monkeypatch.setattr("botocore.endpoint.time.sleep", lambda seconds: None)
    writes = []

    def lose_every_third(method, key):
        if (method, key) == ("PUT", "team/head.json"):
            writes.append(key)
            return S3Dropped(midway=True) if len(writes) % 3 == 1 else None
        return None

    twin.faults.on_s3 = lose_every_third
    assert first.run().state == "booked" and len(writes) > 20
    assert json.loads(stored(first)["head.json"])["holder"] is None


def test_status_carries_a_ledger_into_the_store_and_a_damaged_file_is_not_used(desk, twin):
    old = desk.run()
    desk.says("two").run()
    # A teammate's record, which was made from the service's list, must not hide the whole one.
    desk.teammate().with_store().call(upmass.status)
    desk.with_store().call(upmass.status)
    assert f"Carried 2 runs from this machine's ledger into the store {twin.store}." in desk.notes
    assert desk.teammate().call(upmass.rollback, "FM1", dry_run=True).release == old.release

    (name,) = [name for name, data in stored(desk).items() if b"'one'" in data]
    Objects(desk.settings).put(name, b"print('something else')")
    fresh = desk.teammate()
    with pytest.raises(upmass.InputError, match="no copy"):
        fresh.call(upmass.rollback, "FM1")
    assert any(f"{name} in the store" in note for note in fresh.notes)


def test_one_run_takes_as_few_requests_among_many_as_among_few(first, twin):
    run, counts = first.run(), []
    first.stage(run)
    for total in (100, 1000):
        slot = Slot(type="PAYLOAD_SABERTOOTH", start=0, duration=60)
        others = [
            Run(run_id=f"old-{n:08x}", satellite_id="FM1", job="old", release="", window=slot)
            for n in range(total)
        ]
        with Session(first.settings).ledger() as ledger:
            ledger.save_runs(*others)
        asked = []
        twin.faults.on_s3 = lambda method, key, asked=asked: asked.append(key) if method != "PUT" else None
        assert first.teammate().stage(run).start == run.start
        counts.append(len(asked))
    assert counts[0] == counts[1]
    with Session(first.teammate().settings).ledger() as ledger:
        assert len(ledger.runs()) == 1001


def test_a_newer_store_is_refused_and_doctor_notices_one_that_ignores_conditions(first):
    class Unconditional(Objects):
        def replace(self, name, data, etag):
            return "written"

    assert "honours conditional writes" in _store(first.settings)
    with pytest.raises(upmass.ServiceError, match="ignores conditional"):
        TeamStore(Unconditional(first.settings)).check_access()
    Objects(first.settings).put("head.json", b'{"format": 2}')
    with pytest.raises(upmass.InputError, match="has format 2"):
        first.deploy()
    assert stored(first)["head.json"] == b'{"format": 2}'


def test_deploy_names_the_steps_that_nobody_has_rehearsed(first):
    first.write(steps=["true", "true", "true"])
    release = first.deploy(dry_run=True).release
    assert "never passed a rehearsal" in first.notes[0]
    for verdict, statuses, unrun in [
        ("pass", ["pass", "skipped", "skipped"], "the steps step2, step3."),
        ("unknown", ["pass", "pass", "fail"], "the steps step2, step3."),
        ("pass", ["skipped", "pass", "skipped"], "the step step3."),
    ]:
        steps = [Step(name=f"step{n}", status=status) for n, status in enumerate(statuses, 1)]
        report = upmass.Report.model_construct(verdict=verdict, steps=steps)
        record_rehearsal(Session(first.teammate().settings), JobIdentity("job", release), "run", report)
        first.notes.clear()
        first.deploy(dry_run=True)
        assert f"No rehearsal of this release has run {unrun}" in first.notes[0]


def test_what_a_teammate_deployed_counts_as_deployed(first):
    release = first.run().release
    fresh = first.teammate().settings
    with Ledger(fresh) as alone, Session(fresh).unsynced_ledger() as shared:
        assert alone.file(release) is None
        assert shared.file(release) and shared.file("0" * 20) is None


@pytest.mark.parametrize(
    ("typed", "store"),
    [(" S3://team.bucket/a/b/ \n", "s3://team.bucket/a/b"), ("s3://b/", "s3://b"), ("none", None)],
)
def test_the_stores_address_as_people_type_it(typed, store):
    assert upmass.Settings(store=typed).store == store
    with pytest.raises(upmass.InputError, match="s3://bucket/prefix"):
        upmass.Settings(store="https://bucket/prefix")
