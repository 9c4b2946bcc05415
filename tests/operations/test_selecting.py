"""`cancel` and `rollback` with --job and --campaign."""

import pytest

import upmass
from upmass.api.building import build_in
from upmass.builder import identify
from upmass.operations import DeployInput, Session
from upmass.operations.booking.command import STANDING_ORDER, BookingCommand
from upmass.operations.booking.deployer import Deployer
from upmass.operations.booking.plan import WantedRuns
from upmass.operations.leases import run_with_lease
from upmass.operations.runs import RunRequest

PLACE = "51.95000,4.14000"


def book_campaign(desk, name, satellites="FM1"):
    """One run on each satellite, which takes the place of any that the campaign has there."""
    session = Session(desk.settings, desk.progress)
    built = build_in(session, desk.job)
    source = DeployInput(built.release, identify(built.release), built.job.spec.duration, name)
    asked = RunRequest(target=PLACE, place_name="Rotterdam", campaign=name, min_elevation=10)

    def wanted(snapshot):
        own, run = list(filter(snapshot.owns, snapshot.runs)), snapshot.new_run(asked)
        snapshot.placer(without=own).place(run, run.slots[0], snapshot.earliest_start)
        run.replaces = own[0].run_id if own else None
        return WantedRuns([run], own)

    command = BookingCommand([name], STANDING_ORDER, campaign=name)
    return run_with_lease(
        session, lambda ledger: Deployer(session, ledger, satellites, source, command).run(wanted)
    )


def releases(desk):
    """By run."""
    arguments = (window.parameters["user_command"]["executable_arguments"] for window in desk.windows())
    return {run_id: release for release, run_id, *_ in arguments}


def ids(deployment):
    return {run.run_id for run in deployment.runs}


def test_cancel_takes_a_campaigns_runs_on_every_satellite_and_no_others(desk):
    ports, others = (
        book_campaign(desk, "Ports", "FM1,FM2"),
        ids(book_campaign(desk, "dams")) | ids(desk.deploy()),
    )
    asked = []
    with pytest.raises(upmass.InputError, match="Nothing was cancelled"):
        desk.call(upmass.cancel, campaign="Ports", confirm=asked.extend)
    assert set(asked) == ids(ports) and releases(desk).keys() == others | ids(ports)
    assert set(desk.teammate().call(upmass.cancel, campaign="ports").run_ids) == ids(ports)
    assert releases(desk).keys() == others


def test_cancel_tells_apart_two_jobs_with_one_slug(desk):
    mine, other = desk.says("one", name="my job").run(), desk.says("one", name="My-Job").run()
    assert desk.teammate().call(upmass.cancel, job="my job").run_ids == [mine.run_id]
    assert list(releases(desk)) == [other.run_id]


@pytest.mark.parametrize("call", [upmass.cancel, upmass.rollback])
@pytest.mark.parametrize("name", [{"job": "jbo"}, {"campaign": "prots"}, {}], ids=str)
def test_a_name_that_selects_nothing_is_refused(desk, call, name):
    run = desk.run()
    with pytest.raises(upmass.InputError):
        desk.call(call, **name)
    assert list(releases(desk)) == [run.run_id]


def test_rollback_takes_the_job_that_is_named_on_each_of_its_satellites(desk):
    one = desk.deploy("FM1,FM2").release
    desk.says("two").deploy("FM1,FM2", replace=True)
    other = desk.says("two", name="other").run()
    back = desk.call(upmass.rollback, job="job", replace=True)
    assert releases(desk) == dict.fromkeys(ids(back), one) | {other.run_id: other.release}
    assert [run.satellite_id for run in back.runs] == ["FM1", "FM2"]


def test_a_campaigns_runs_change_only_when_it_is_named_and_its_rollback_stays(desk):
    one = book_campaign(desk, "Ports").release
    desk.run()
    ports = book_campaign(desk.says("two"), "Ports")
    plain = desk.run(replace=True)
    assert releases(desk).keys() == ids(ports) | {plain.run_id}
    (back,) = desk.call(upmass.rollback, campaign="ports").runs
    assert (back.campaign, back.place_name, back.start) == ("Ports", "Rotterdam", ports.runs[0].start)
    book_campaign(desk, "Ports")
    assert releases(desk) == {back.run_id: one, plain.run_id: plain.release}
