"""Prints the installed upmass's public interface as JSON. `interface-0.1.json` is what 0.1 printed.

Each name maps to a list of facts. Later releases must keep every name and every fact, and may add more.
"""

import dataclasses
import functools
import importlib
import inspect
import json
import re
import tempfile
from pathlib import Path
from typing import Unpack, get_args, get_origin, is_typeddict

import typer.main
from pydantic import BaseModel

import upmass
from upmass.cli import app, deploy_app
from upmass.twin import BoardOptions, Twin

# None stands for a module's `__all__`, or else for all that it defines.
MODULES = {
    "upmass": None,
    "upmass.tasking": ["TaskingClient", "WindowRequest"],
    "upmass.twin": ["Twin", "BoardOptions"],
    "upmass.twin.faults": None,
    "upmass.kernels.vector": None,
    **{f"upmass_onboard.{name}": None for name in ("gpu", "record", "files", "fft", "blas")},
}
TWIN_MEMBERS = [
    "url",
    "token",
    "downlink",
    "s3_options",
    "board.events",
    "faults.latency",
    "faults.on_upload",
]
TWIN_HISTORY = ["requests", "uploads", "windows", "files", "notes"]


def _is_ours(thing):
    return getattr(thing, "__module__", "").startswith("upmass")


def _default(value):
    """A default as text. One that is a function or an object of ours is known only to exist."""
    return "..." if callable(value) or _is_ours(type(value)) else repr(value)


def _arguments(function):
    facts = []
    for position, each in enumerate(inspect.signature(function).parameters.values()):
        if each.kind is each.VAR_KEYWORD:
            if get_origin(each.annotation) is Unpack:
                facts += [f"keyword {key}" for key in get_args(each.annotation)[0].__annotations__]
            else:
                facts.append("any keyword")
        elif each.kind is each.VAR_POSITIONAL:
            facts.append(f"rest from {position}")
        elif each.name not in ("self", "cls"):
            if each.kind is not each.KEYWORD_ONLY:
                facts.append(f"position {position} {each.name}")
            if each.kind is not each.POSITIONAL_ONLY:
                facts.append(f"keyword {each.name}")
            required = each.default is each.empty
            facts.append(
                f"required {each.name}" if required else f"default {each.name}={_default(each.default)}"
            )
    return facts


def _fields(kind):
    if issubclass(kind, BaseModel):
        fields = kind.model_fields | kind.model_computed_fields
        keys = [each.alias or name for name, each in fields.items() if not getattr(each, "exclude", False)]
        return [*(f"member {name}" for name in fields), *(f"JSON {key}" for key in keys)]
    names = [each.name for each in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    return [f"member {name}" for name in names or getattr(kind, "__annotations__", ()) if name[0] != "_"]


def _types_in(annotation):
    if inspect.isclass(annotation) and _is_ours(annotation):
        yield annotation
    for inner in get_args(annotation):
        yield from _types_in(inner)


def _describe(name, thing):
    """Yields (name, facts) for a function or a class, its methods, and the types of its fields."""
    if not inspect.isclass(thing):
        yield name, _arguments(thing) if callable(thing) and not inspect.isbuiltin(thing) else []
        return
    facts = _fields(thing)
    if issubclass(thing, BaseException):
        facts += [f"is a {base.__name__}" for base in thing.__mro__ if base.__name__ in upmass.__all__]
        facts += [f"exit status {thing.exit_status}"] if hasattr(thing, "exit_status") else []
    if issubclass(thing, BaseModel):
        for field, info in thing.model_fields.items():
            for inner in _types_in(info.annotation):
                yield from _describe(f"{name}.{field}", inner)
    elif not is_typeddict(thing) and inspect.isfunction(thing.__init__):
        yield f"{name}()", _arguments(thing.__init__)
    for base in filter(_is_ours, reversed(thing.__mro__)):
        if issubclass(base, BaseException) or thing.__name__ == "DeviceArray":
            # Their public attributes are set in __init__, and declared nowhere.
            facts += [f"member {each}" for each in re.findall(r"self\.([a-z]\w*)", inspect.getsource(base))]
        for member, value in vars(base).items():
            if member[0] != "_" and not hasattr(BaseModel, member):
                facts.append(f"member {member}")
                if inspect.isfunction(value):
                    yield f"{name}.{member}()", _arguments(value)
    yield name, facts


def _flags(command):
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    facts = [f"argument {at}" for at, _ in enumerate(arguments)]
    facts += [f"required argument {at}" for at, each in enumerate(arguments) if each.required]
    for each in command.params:
        if each.param_type_name == "option":
            takes = "switch" if each.is_flag else "values" if each.multiple else "value"
            facts += [f"{spelling} {takes}, default {each.default}" for spelling in each.opts]
            facts += [f"required {each.opts[0]}"] if each.required else []
    return facts


def _twin():
    """What the twin's page shows of a running twin."""
    with (
        tempfile.TemporaryDirectory() as cache,
        Twin(BoardOptions(Path(cache), sandbox=False, gpu=False)) as twin,
    ):
        for member in [*TWIN_MEMBERS, *(f"history.{name}" for name in TWIN_HISTORY)]:
            functools.reduce(getattr, member.split("."), twin)
            yield f"twin.{member}", []
        yield "twin.environment", list(twin.environment())
        for name in TWIN_HISTORY[:-1]:
            (record,) = _types_in(inspect.get_annotations(type(twin.history), eval_str=True)[name])
            yield f"twin.history.{name}[]", _fields(record)


def interface():
    found = dict(_twin())
    for module_name, names in MODULES.items():
        module = importlib.import_module(module_name)
        defined = [n for n, v in vars(module).items() if callable(v) and v.__module__ == module_name]
        for name in names or getattr(module, "__all__", [n for n in defined if n[0] != "_"]):
            found |= _describe(f"{module_name}.{name}", getattr(module, name))
    # Loaders that are already in orbit call these two.
    runner = importlib.import_module("upmass_onboard.runner").Runner
    found |= {"Runner()": _arguments(runner.__init__), "Runner.run()": _arguments(runner.run)}
    found |= {f"$ upmass {name}": _flags(each) for name, each in typer.main.get_command(app).commands.items()}
    found["$ deploy"] = _flags(typer.main.get_command(deploy_app))
    return {name: list(dict.fromkeys(facts)) for name, facts in sorted(found.items())}


if __name__ == "__main__":
    lines = [f"{json.dumps(name)}: {json.dumps(facts)}" for name, facts in interface().items()]
    print("{\n" + ",\n".join(lines) + "\n}")
