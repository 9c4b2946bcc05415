"""A short campaign, a kill at every moment of each command, and proof that the checks can fail."""

import pytest

from campaign.faults import damage_cache
from campaign.invariants import Judge, Violation
from campaign.schedule import play
from campaign.shortcuts import forget_builds
from campaign.world import new_world, release_of, run_id_of
from upmass import move
from upmass.builder import runtime
from upmass.core.times import DAY, HOUR
from upmass.operations.store.objects import Objects
from upmass.tasking import Unconfirmed
from upmass.tasking.bearer import BearerToken


@pytest.mark.parametrize("seed", range(12))
def test_schedule(seed, board_cache, python36):
    assert play(seed, board_cache, python36).judge.checked["no double booking"]


@pytest.mark.parametrize("seed", range(1, 4))
def test_schedule_of_a_team_with_a_store(seed, board_cache, python36):
    assert play(seed, board_cache, python36, store=True).judge.checked["no double booking"]


@pytest.mark.parametrize(
    ("seed", "store"),
    [
        pytest.param(827, False, id="a series that a refusal displaced is typed again"),
        pytest.param(1464, False, id="a kill comes between a guess and its warning"),
        pytest.param(298, False, id="a longer window is refused, and leaves the old one's slot empty"),
        pytest.param(922, False, id="--replace meets a run whose booking is in doubt"),
        pytest.param(304, False, id="a list ends between a capture and its GPU window"),
        pytest.param(492, True, id="a stalled request lands after a successor has moved the run"),
    ],
)
def test_rare_schedule(seed, store, board_cache, python36):
    assert play(seed, board_cache, python36, store=store).judge.checked["what is announced is booked"]


def another_series(world):
    world.deploy(start="+30h")
    return lambda: world.deploy(again=True, start="+36h", every="6h", count=2), 3


def first_capture(world):
    return world.deploy, 1


def replacement(world):
    world.deploy()
    world.edit()
    return lambda: world.deploy(replace=True), 1


def moving(world):
    run_id = world.deploy().value.runs[0].run_id
    return lambda: world.type(move, run_id, "+40h"), 1


def distinct_moments(world, command):
    """Kills leave the same state unless a write, a POST, a DELETE or a word to the user comes between."""
    writes, states = [], []

    def note_state():
        changes = sum(request.method != "GET" for request in world.twin.history.requests)
        states.append((len(writes), changes, len(world.heard)))

    world.faults.after_ledger_write, world.faults.on_moment = writes.append, note_state
    assert command().succeeded and len(states) > 20
    return [states.index(state) for state in dict.fromkeys(states)]


@pytest.mark.parametrize("prepare", [another_series, first_capture, replacement, moving])
def test_a_kill_at_each_request_and_each_ledger_write(prepare, board_cache, python36):
    with new_world(board_cache, python36, capture=prepare is first_capture) as world:
        moments = distinct_moments(world, prepare(world)[0])
    assert len(moments) > 8
    for moment in moments:
        with new_world(board_cache, python36, capture=prepare is first_capture) as world:
            command, runs = prepare(world)
            world.faults.kill_at = moment
            typed = command()
            assert typed.killed, moment
            if not typed.succeeded:
                world.wait(HOUR)
                typed = command()
            windows = world.standing()
            assert typed.succeeded, (moment, typed.error)
            assert [release_of(window) for window in windows] == [world.release] * runs, moment
            assert len(world.standing(None)) == runs * (1 + world.capture), moment
            assert {run.run_id for run in typed.announced.runs} <= set(map(run_id_of, windows)), moment
            Judge(world).uploads()


def caught(invariant, board_cache, python36):
    with pytest.raises(Violation, match=invariant):
        for seed in range(100):
            play(seed, board_cache, python36, network=0.4, plain=True)


def test_a_client_that_retries_blindly_is_caught(monkeypatch, board_cache, python36):
    def blindly(client, post, *_):
        while True:
            try:
                return post()
            except Unconfirmed:
                client.sleep(1)

    monkeypatch.setattr("upmass.operations.booking.posting.post_once", blindly)
    caught("no double booking", board_cache, python36)


def test_a_client_that_writes_the_store_unconditionally_is_caught(monkeypatch, board_cache, python36):
    monkeypatch.setattr(Objects, "replace", lambda objects, name, data, _: objects.put(name, data) or "etag")
    with pytest.raises(Violation):
        for seed in range(40):
            play(seed, board_cache, python36, store=True)


def test_a_client_that_shows_the_token_is_caught(monkeypatch, board_cache, python36):
    monkeypatch.setattr(BearerToken, "excerpt", lambda token, text: text)
    caught("the token nowhere", board_cache, python36)


@pytest.fixture
def break_on_board(monkeypatch):
    """Flies one of our modules with some of its text changed."""

    def change(module, changes):
        sound = runtime._source
        source = sound(f"{module}.py").decode()
        for old, new in changes.items():
            assert old in source
            source = source.replace(old, new)
        monkeypatch.setattr(
            runtime, "_source", lambda name: source.encode() if name == f"{module}.py" else sound(name)
        )
        forget()

    def forget():
        forget_builds()
        for cached in (runtime.loader, runtime._imports_of):
            cached.cache_clear()

    yield change
    forget()


def test_a_runner_that_ignores_a_failure_is_caught(break_on_board, world):
    break_on_board("runner", {'"fail" if code else "pass",exit_code=code': '"pass",exit_code=0'})
    world.edit(passes=False)
    world.deploy()
    world.wait(2 * DAY)
    with pytest.raises(Violation, match="no false pass"):
        Judge(world).status(world.status())


def test_a_loader_that_checks_no_hash_is_caught(break_on_board, world):
    break_on_board("loader", {"digest(data) == start": "data", "digest(data) == wanted": "data"})
    world.deploy(every="2d", count=2)
    world.wait(2 * DAY)
    Judge(world).executed_files()
    damage_cache(world.twin.root("FM1") / "persist")
    world.wait(2 * DAY)
    with pytest.raises(Violation, match="no unverified file executed"):
        Judge(world).executed_files()
