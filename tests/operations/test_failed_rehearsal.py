"""A release whose latest rehearsal failed gets no window."""

import time

import pytest

import upmass
from upmass.builder import build_job, identify, runtime
from upmass.core.clock import Clock
from upmass.operations import Dependencies, Session, inject, record_rehearsal
from upmass.twin.faults import S3Error, ServerError


def rehearsed(desk, verdict, clock=0):
    """Record a verdict as a rehearsal does, on a machine whose clock is this many seconds ahead."""
    identity = identify(build_job(desk.job, desk.settings.cache).release)
    report = upmass.Report.model_construct(verdict=verdict, steps=[])
    settings = inject(desk.settings, Dependencies(clock=Clock(time=lambda: time.time() + clock)))
    record_rehearsal(Session(settings), identity, f"job-{time.time_ns():x}", report)


def refused(desk, call=None, **options):
    before = len(desk.twin.history.requests)
    with pytest.raises(upmass.InputError, match="--despite-rehearsal"):
        (call or desk.deploy)(**options)
    assert {request.method for request in desk.twin.history.requests[before:]} == {"GET"}


def test_a_real_failure_after_a_pass_stops_every_kind_of_deploy(desk, bubblewrap):
    desk.run()
    desk.write(steps=['test "$PARAM_ok" = 1'])
    for ok, verdict in [(1, "pass"), (0, "fail")]:
        assert desk.call(upmass.rehearse, desk.job, parameters={"ok": ok}, gpu=False).verdict == verdict
    series, standing = {"every": "6h", "count": 2}, {"every": "1d", "until": "+3d"}
    for options in ({}, series, standing, {"replace": True}, {"dry_run": True}, {"satellites": "all"}):
        refused(desk, **options)
    assert desk.run(despite_rehearsal=True).state == "booked"


def test_what_is_booked_can_be_deployed_again_and_moved(desk):
    run = desk.run()
    rehearsed(desk, "incomplete")
    for options in ({}, {"replace": True}):
        again = desk.deploy(**options)
        assert again.runs[0].state == "already booked" and "rehearsal of this release failed" in str(
            again.notes
        )
    refused(desk, again=True)
    refused(desk, resend=True)
    assert desk.call(upmass.move, run.run_id).runs[0].state == "booked"


def test_a_rollback_is_refused_even_after_an_upgrade(desk, monkeypatch):
    desk.run()
    source = runtime._source
    monkeypatch.setattr(runtime, "_source", lambda name: source(name) + b"newer = 1\n")
    rehearsed(desk, "fail")
    desk.says("two").run()
    refused(desk, lambda: desk.call(upmass.rollback, "FM1", replace=True))
    runs = desk.call(upmass.rollback, "FM1", replace=True, despite_rehearsal=True).runs
    assert [run.state for run in runs] == ["already booked", "booked"]


def test_the_flag_carries_on_an_unfinished_deploy(desk, simulated_pauses):
    desk.twin.faults.on_request = lambda method, path: (
        ServerError(503) if method == "POST" and desk.windows() else None
    )
    series = {"every": "6h", "count": 2, "again": True}
    with pytest.raises(upmass.DeployError):
        desk.deploy(**series)
    desk.twin.faults.clear()
    rehearsed(desk, "fail")
    refused(desk, **series)
    desk.deploy(**series, despite_rehearsal=True)
    assert len(desk.windows()) == 2


def test_the_teams_latest_verdict_counts_whatever_the_clocks_say(desk):
    first, second = desk.with_store(), desk.teammate()
    rehearsed(first, "pass", clock=3600)
    rehearsed(second, "fail")
    rehearsed(first, "unknown")
    refused(first)
    rehearsed(first, "pass", clock=-3600)
    assert second.deploy(dry_run=True).runs
    rehearsed(second, "fail")
    refused(desk.teammate())


@pytest.mark.parametrize("newer_pass", [False, True])
def test_a_verdict_that_is_shared_late_keeps_its_place(desk, newer_pass):
    first, second = desk.with_store(), desk.teammate()
    desk.twin.faults.on_s3 = lambda method, key: S3Error(403, "AccessDenied")
    rehearsed(first, "fail")
    desk.twin.faults.clear()
    if newer_pass:
        rehearsed(second, "pass")
    first.call(upmass.status)
    if newer_pass:
        assert first.deploy(dry_run=True).runs
    else:
        refused(second)
