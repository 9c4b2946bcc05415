"""The names, calls, flags and JSON keys that a released manual shows are still there."""

import inspect
import operator
import pkgutil
import tomllib
from pathlib import Path

import pytest
import typer.main

import upmass
from support.service import twin_fixture  # noqa: F401
from upmass.cli import app, deploy_app
from upmass_onboard.runner import Runner

MANUAL = tomllib.loads(Path(__file__).with_name("manual-2.toml").read_text())


def takes(function, parameters):
    """Whether the shortest call that `parameters` allow fits `function`, and the longest, in either form."""
    ordered, _, keywords = parameters.replace(",", " ").partition("*")
    required = [word for word in ordered.split() if word[-1] not in "?/"]
    unnamed, _, named = (part.split() for part in ordered.replace("?", "").rpartition("/"))
    bind, keywords = inspect.signature(function).bind, dict.fromkeys(keywords.split())
    try:
        bind(*required)
        in_order = bind(*unnamed, *named, **keywords)
        return in_order == bind(*unnamed, **{name: name for name in named}, **keywords)
    except TypeError:
        return False


@pytest.mark.parametrize(
    ("function", "fits"),
    [
        (lambda renamed, b, c=0, new=0, *, d=0: None, True),
        (lambda a, b, c, *, d=0: None, False),
        (lambda a, c=0, b=0, *, d=0: None, False),
        (lambda a, b, *, c=0, d=0: None, False),
        (lambda a, b, c=0: None, False),
        (lambda a, b, c=0, *, d=0, new: None, False),
    ],
)
def test_a_call_may_gain_only_optional_parameters(function, fits):
    assert takes(function, "a, /, b, c?, *, d") == fits


def test_the_calls():
    broken = [
        f"{module}.{name}"
        for module, calls in MANUAL["calls"].items()
        for name, parameters in calls.items()
        if not takes(pkgutil.resolve_name(f"{module}.{name}"), parameters)
    ]
    assert broken == []


@pytest.mark.parametrize("name", MANUAL["names"])
def test_the_names(name):
    owner = pkgutil.resolve_name(name)
    fields = getattr(owner, "model_fields", ())
    assert [
        each for each in MANUAL["names"][name].split() if not (each in fields or hasattr(owner, each))
    ] == []


def test_the_twins_members(twin):
    members = MANUAL["twin"]["members"].split()
    assert len(operator.attrgetter(*members)(twin)) == len(members)


def test_the_commands_and_their_flags():
    commands = [*typer.main.get_command(app).commands.items(), ("deploy", typer.main.get_command(deploy_app))]
    assert MANUAL["flags"].keys() <= dict(commands).keys()
    for name, command in commands:
        options = [each for each in command.params if each.param_type_name == "option"]
        flags = {flag if each.is_flag else f"{flag}=" for each in options for flag in each.opts}
        assert set(MANUAL["flags"].get(name, "").split()) <= flags, name


@pytest.mark.parametrize("name", MANUAL["json"])
def test_the_json_keys(name):
    keys = getattr(upmass, name).model_json_schema(mode="serialization")["properties"]
    assert set(MANUAL["json"][name].split()) <= keys.keys()


def test_the_runner_takes_what_loaders_in_orbit_give_it():
    assert takes(Runner, "root, work, plan, options, started, result, save, /") and takes(Runner.run, "self")
