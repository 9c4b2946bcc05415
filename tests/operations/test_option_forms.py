"""A deploy option that was added in only some of its places fails here."""

import dataclasses
import inspect

import typer

import upmass
from upmass.cli import app
from upmass.operations import DeployOptions, DeployRequest, RunRequest

OPTIONS = set(DeployOptions.__annotations__)


def test_each_option_is_a_field_of_exactly_one_request():
    of_command = {field.name for field in dataclasses.fields(DeployRequest)} - {"moves", "typed", "inherited"}
    of_run = set(RunRequest.model_fields) - {"target", "place_name", "campaign", "daily_budget"}
    assert sorted([*of_command, *of_run]) == sorted(OPTIONS)


def test_each_option_has_a_flag_and_a_description():
    flags = {parameter.name for parameter in typer.main.get_command(app).commands["deploy"].params}
    assert {"set" if name == "parameters" else name for name in OPTIONS} <= flags
    assert [name for name in OPTIONS if f"\n    {name}: " not in inspect.getdoc(upmass.deploy)] == []


def test_a_zero_is_a_value_and_travels_with_the_window(desk):
    run = desk.run(over="10,20", min_elevation=0)
    assert "elev:0" in desk.windows()[0].parameters["user_command"]["executable_arguments"]
    assert desk.teammate().run(over="10,20", min_elevation=0).run_id == run.run_id
