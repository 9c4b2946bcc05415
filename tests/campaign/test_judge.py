"""Each scene passes with the product as it is, and is caught with one of the product's calls broken."""

import functools

import pytest

import upmass
from campaign import sky, tasks
from campaign.invariants import Violation
from campaign.scenes import around_requests
from campaign.schedule import PLACES
from campaign.service import plain_service
from campaign.world import START, run_id_of
from upmass.core.progress import SILENT
from upmass.core.times import DAY, HOUR
from upmass.twin.faults import Denied, Skipped

LONDON = PLACES[0]
SCENES = []


def scene(invariant, call, fault, capture=False, **quirks):
    """`fault` takes the place of the public call named `call`. It gets the real one, then the arguments."""

    def add(play):
        SCENES.append(
            pytest.param(play, invariant, call, fault, capture, quirks, id=f"{play.__name__}: {invariant}")
        )
        return play

    return add


def changing(**changed):
    """The call ignores what was typed for these options."""
    return lambda real, *arguments, **options: real(*arguments, **options | changed)


def silent(real, *arguments, **options):
    """The call gives no notes and no warnings."""

    def hush(value):
        return value.model_copy(update={name: [] for name in ("notes", "warnings") if hasattr(value, name)})

    if announce := options.get("announce"):
        options["announce"] = lambda deployment: announce(hush(deployment))
    return hush(real(*arguments, **options | {"progress": SILENT}))


def failing_with(error):
    def fail(real, *arguments, **options):
        raise error

    return fail


def posting(edit):
    """The call edits the parameters of each window as it posts it."""

    def edited(name, send, *arguments):
        if name == "book":
            edit(arguments[0].parameters)
        return send(*arguments)

    def call(real, *arguments, **options):
        # The world is the listener of each call.
        with around_requests(options["progress"], edited):
            return real(*arguments, **options)

    return call


def latest(user):
    return user.world.standing()[-1]


# What was asked for

MEETS = "a window meets its request"


@scene(f"{MEETS}.*elevation is -", "deploy", changing(over=PLACES[1]))
@scene(f"{MEETS}.*elevation is [1-4]", "deploy", changing(min_elevation=10))
def high_pass(user):
    user.deploy(over=LONDON, min_elevation=50)


@scene(f"{MEETS}.*night", "deploy", changing(daylight=False))
@scene(f"{MEETS}.*pointing", "deploy", changing(aperture=None))
@scene(f"{MEETS}.*parameters", "deploy", changing(parameters={}))
def pointed_by_day(user):
    user.deploy(over=LONDON, aperture="IPI", daylight=True, parameters={"gain": "2"})


@scene(f"{MEETS}.*starts at", "deploy", changing(start=None))
@scene("no needless refusal", "deploy", failing_with(upmass.InputError("upmass cannot tell.")))
def fixed_start(user):
    user.deploy(start=START + 40 * HOUR)


@scene(f"{MEETS}.*not asked", "deploy", changing(aperture="IPI"))
@scene("already booked is true.*night", "deploy", changing(daylight=False))
def daylight_added(user):
    user.deploy(over=LONDON)
    user.deploy(over=LONDON, daylight=True)


@scene("a series keeps its spacing", "deploy", changing(every="6h"))
def spacing_changed(user):
    user.deploy(every="6h", count=2)
    user.deploy(every="20h", count=2)


@scene("a series takes each pass that is due", "deploy", changing(every="36h"))
def daily_passes(user):
    user.deploy(over=LONDON, every="1d", count=3)


@scene(f"{MEETS}.*pointing", "move", posting(lambda parameters: parameters.pop("adcs_config")))
def moved_pass(user):
    user.deploy(over=LONDON, aperture="IPI", daylight=True)
    user.move(latest(user))


@scene("a replacement has the old slot", "deploy", changing(replace=False))
def replaced_by_a_teammate(user):
    user.deploy(over=LONDON, aperture="IPI")
    user.world.machine = "teammate"
    user.world.edit()
    user.replace()


def back_by_first_deploy(real, satellite, **options):
    runs = sorted(upmass.status(settings=options["settings"]).runs, key=lambda run: run.window_id)
    firsts = list({run.release: run.run_id for run in runs}.values())
    return real(satellite, firsts[-2], **options)


@scene(f"{MEETS}.*release", "rollback", back_by_first_deploy)
def second_rollback(user):
    user.twin.faults.on_window = lambda window: Skipped()
    user.deploy()
    for _ in range(2):
        user.world.edit()
        user.deploy()
        user.pause(30 * HOUR)
        user.rollback()


# Inputs


def misname_source(parameters):
    words = parameters["user_command"]["executable_arguments"]
    words[:] = ["input:trial-00000000" if word.startswith("input:") else word for word in words]


@scene("a run has its input", "deploy", posting(misname_source), capture=True)
@scene(f"{MEETS}.*capture", "deploy", changing(input_from=None), capture=True)
def input_then_replace(user):
    user.deploy()
    user.deploy(input_from=run_id_of(latest(user)), start="+50h")
    user.world.edit()
    user.replace()


# A service that hides things


@scene("no double booking", "deploy", changing(again=True), omit_parameters=True)
@scene("no double booking", "deploy", changing(again=True), list_lag=10)
@scene("no double booking", "deploy", changing(again=True), list_limit=1)
def same_series_twice(user):
    user.deploy(every="6h", count=2)
    user.deploy(every="6h", count=2)


@scene("no double booking", "deploy", functools.partial(silent, again=True), omit_parameters=True)
def same_deploy_by_a_teammate(user):
    user.deploy()
    user.world.machine = "teammate"
    user.deploy()


def repeating_itself(real, *arguments, announce, settings, **options):
    """The call believes its ledger, whatever has happened since."""
    memory = settings.home / "first.json"
    if not memory.exists():
        memory.write_text(real(*arguments, settings=settings, **options).model_dump_json())
    announce(upmass.Deployment.model_validate_json(memory.read_text()))


@scene("what is announced is booked", "deploy", repeating_itself, list_cancelled=True)
def deploy_after_cancel(user):
    user.deploy()
    user.cancel(latest(user))
    user.deploy()


# Cancelling


def sending_nothing(real, run_id, **options):
    return upmass.Cancelled(run_id=run_id, window_ids=[], warnings=[])


def booking_again(real, run_id, **options):
    return upmass.move(run_id, **options)


@scene("what is cancelled is gone", "cancel", sending_nothing, omit_parameters=True)
@scene("nothing is booked unasked", "cancel", booking_again)
@scene("a pending cancellation is said", "cancel", silent, list_cancelled=True)
@scene("nothing cancelled ran unwarned", "cancel", silent)
def late_cancel(user):
    user.deploy()
    user.pause(latest(user).start - user.twin.now - HOUR / 3)
    user.cancel(latest(user))
    user.twin.faults.on_window = lambda window: Skipped()
    user.twin.advance_until_idle()
    user.cancellations.none_ran_unwarned()


# Results


@scene("wait outlasts an outage", "wait", failing_with(upmass.ServiceError("S3 is out of reach.")))
@scene("wait gives a result that is down", "wait", failing_with(upmass.NoResultError("No result.")))
@scene("review works", "review", failing_with(upmass.InputError("There is no such run.")))
def waited_for(user):
    user.deploy()
    user.pause(30 * HOUR)
    user.wait(latest(user))
    user.look()


def forgetting_verdicts(real, **options):
    found = real(**options)
    return found.model_copy(update={"runs": [run for run in found.runs if not run.verdict]})


@scene("status works", "status", failing_with(upmass.ServiceError("Access denied.")))
@scene("no lost run", "status", forgetting_verdicts)
def one_result_denied(user):
    user.twin.faults.add(Denied(), match=".result.json")
    user.deploy(every="6h", count=2)
    user.pause(2 * DAY)
    user.audit()


def user_of(make_world, capture, quirks):
    return tasks.Tasks(make_world(capture=capture, quirks=plain_service(**quirks)))


@pytest.mark.parametrize(("play", "invariant", "call", "fault", "capture", "quirks"), SCENES)
def test_a_broken_call_is_caught(play, invariant, call, fault, capture, quirks, make_world):
    user = user_of(make_world, capture, quirks)
    real = getattr(user.calls, call)
    setattr(user.calls, call, functools.wraps(real)(functools.partial(fault, real)))
    with pytest.raises(Violation, match=invariant):
        play(user)


SETTINGS = {
    f"{play.__name__} {quirks}": (play, capture, quirks) for (play, *_, capture, quirks), *_ in SCENES
}


@pytest.mark.parametrize("setting", SETTINGS)
def test_the_same_scene_passes_unbroken(setting, make_world):
    play, capture, quirks = SETTINGS[setting]
    play(user_of(make_world, capture, quirks))


@pytest.mark.parametrize("place", PLACES)
def test_the_judges_astronomy_agrees_with_the_products(world, place):
    passes = upmass.passes("FM1", place, settings=world.settings)
    assert {each.daylight for each in passes} == {True, False}
    for each in passes:
        assert sky.elevation(sky.orbit("FM1", START), place, each.peak) == pytest.approx(
            each.elevation, abs=0.3
        )
        sun = sky.sun_elevation(place, each.peak)
        assert (sun > 0) == each.daylight or abs(sun) < 1
