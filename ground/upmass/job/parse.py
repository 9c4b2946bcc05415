"""Reads `upmass.toml`. A wrong key is reported and then worked around, so that it hides nothing else."""

import json
import re
import tomllib
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from upmass.core.errors import JobError, Problem
from upmass.core.spelling import nearest
from upmass.job.attitude import Attitude
from upmass.job.origin import Key, Origin, lookup
from upmass.job.spec import Capture, CopyFrom, Installed, JobSpec, Kernels, Reference, Step
from upmass.job.values import Invalid

MAX_JOB_FILE_BYTES = 100_000

_TABLES: dict[str | int, type[BaseModel]] = {
    "steps": Step,
    "kernels": Kernels,
    "capture": Capture,
    "copy_from": CopyFrom,
    "references": Reference,
    "installed": Installed,
    "adcs_config": Attitude,
}
# What people bring from other tools, where spelling alone would not find our word.
_SYNONYMS = {"command": "run", "cmd": "run", "script": "run", "environment": "env", "params": "parameters"}
_WANTED = {
    "string_type": "text in quotes",
    "int_type": "a whole number",
    "float_type": "a number",
    "bool_type": "true or false",
    "bool_parsing": "true or false",
    "dict_type": "a table of keys and values",
    "model_type": "a table of keys and values",
}


def parse_job_file(path: Path) -> tuple[JobSpec, Origin, list[Problem]]:
    """As much of the spec as is sound, and what is wrong with the rest. Raises if none can be read."""
    data, origin = _read_toml(path)
    if isinstance(data.get("format"), int) and data["format"] > 1:
        message = f"This job is in format {data['format']}, and this upmass reads format 1."
        raise JobError([origin.problem(("format",), message, "Upgrade upmass.")])
    problems = list(_unknown_keys(data, (), JobSpec, origin))
    for key, table in list(_tables(data)):
        problems += _unknown_keys(table, key, _TABLES[key[0]], origin, top=data)
    explained: set[Key] = set()
    while True:
        try:
            return JobSpec.model_validate(data), origin, problems
        except ValidationError as failure:
            errors = failure.errors()
        by_key = {_key(error, data): error for error in errors}
        # A table that an earlier removal left incomplete is not a second mistake.
        fresh = [key for key in by_key if not any(done[: len(key)] == key for done in explained)]
        problems += dict.fromkeys(_explain(by_key[key], data, origin) for key in fresh)
        explained.update(by_key)
        # A table that lacks a key goes whole, but for a step, whose index the other checks point by.
        repairs = {
            key[:-1] if error["type"] == "missing" and key[0] not in ("name", "steps") else key: error
            for key, error in by_key.items()
        }
        for key in sorted(repairs, key=_innermost_and_last_first):
            _work_around(data, key, repairs[key])


def _read_toml(path: Path) -> tuple[dict[str, Any], Origin]:
    line = None
    try:
        if path.stat().st_size <= MAX_JOB_FILE_BYTES:
            text = unicodedata.normalize("NFC", path.read_text(encoding="utf-8-sig"))
            return tomllib.loads(text), Origin(path.name, text)
        message, fix = "The job file is over 100 KB.", "Name folders or globs, and keep data in files."
    except OSError as error:
        message, fix = f"It cannot be read: {error.strerror}.", "Check its permissions."
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        message, fix = "It is not UTF-8 text.", "Save it as UTF-8."
    except RecursionError:
        message, fix = "Its brackets are nested too deeply.", "Remove the extra brackets."
    except ValueError as error:
        place = re.search(r"at line (\d+)", str(error))
        line = int(place[1]) if place else len(text.rstrip().split("\n"))
        message = f"It is not valid TOML: {error}."
        fix = 'Write key = value, each key once, with text in straight quotes ("...") and / in paths.'
        if pasted := re.search("[\u00a0\u2018\u2019\u201c\u201d]", text.split("\n")[line - 1]):
            fix = f"Type the line again: it holds a {unicodedata.name(pasted[0]).lower()}."
    raise JobError([Problem(path.name, line, message, fix)])


def _tables(data: dict[str, Any]) -> Iterator[tuple[Key, dict[str, Any]]]:
    for name, value in data.items():
        if name in _TABLES and name != "adcs_config":
            if isinstance(value, dict):
                yield (name,), value
            elif isinstance(value, list):
                yield from (((name, at), item) for at, item in enumerate(value) if isinstance(item, dict))


def _unknown_keys(
    table: dict[str, Any], at: Key, model: type[BaseModel], origin: Origin, top: dict[str, Any] | None = None
) -> Iterator[Problem]:
    """Reports each unknown key, and moves its value to the key that was meant."""
    for name in [name for name in table if name not in model.model_fields]:
        value = table.pop(name)
        if top is not None and name in JobSpec.model_fields:
            if name not in top:
                top[name] = value
                origin.taken_for((name,), (*at, name))
            fix = "Move it above the first [table]: TOML gives a key to the heading before it."
        else:
            meant, fix = _meant(name, model)
            if meant and meant not in table:
                table[meant] = value
                origin.taken_for((*at, meant), (*at, name))
        yield origin.problem((*at, name), f"Unknown key {_dotted((*at, name))}.", fix)


def _meant(name: str, model: type[BaseModel]) -> tuple[str | None, str]:
    meant = nearest(_SYNONYMS.get(name, name), model.model_fields)
    return (
        meant,
        f"Did you mean `{meant}`?" if meant else f"The keys here are {', '.join(model.model_fields)}.",
    )


def _key(error: ErrorDetails, data: dict[str, Any]) -> Key:
    """The error's place without the parts that pydantic adds for unions and keys."""
    key = error["loc"]
    while error["type"] != "missing" and key and lookup(data, key) is None:
        key = key[:-1]
    return key


def _dotted(key: Key) -> str:
    return "`" + ".".join(part for part in key if isinstance(part, str)) + "`"


def _explain(error: ErrorDetails, data: dict[str, Any], origin: Origin) -> Problem:
    key, kind, value = _key(error, data), error["type"], error["input"]
    cause = error.get("ctx", {}).get("error")
    if isinstance(cause, Invalid):
        message, fix = cause.message, cause.fix
    elif key == ("steps",) and kind in ("missing", "too_short"):
        message, fix = (
            "is missing or empty",
            'Add [[steps]], with name = "main" and run = ["python3", "main.py"].',
        )
    elif kind == "missing":
        message, fix = (
            "is missing",
            f"Add {key[-1]} = ... {'here' if key[:-1] else 'at the top of the file'}.",
        )
    elif kind == "extra_forbidden":
        message, fix = "is an unknown key", _meant(str(key[-1]), _TABLES[key[0]])[1]
    elif key[:2] == ("kernels", "signatures") and key[2:]:
        key, message, fix = key[:3], "is not text", 'Write it as "float32[::1], float32", or a list of those.'
    elif kind == "list_type" and isinstance(value, dict) and key[-1] in _TABLES:
        message, fix = "must be a list of tables", f"Write [[{key[-1]}]], with two brackets."
    elif kind == "list_type":
        listed = json.dumps(_as_list(key, value), ensure_ascii=False, default=str)
        message, fix = "must be a list", f"Write {key[-1]} = {listed}."
    else:
        message = f"cannot be {json.dumps(value, ensure_ascii=False, default=str)}"
        fix = f"Write {_WANTED[kind]}." if kind in _WANTED else f"{error['msg'].replace('Input', 'It')}."
    return origin.problem(key, f"{_dotted(key)} {message}.", fix)


def _as_list(key: Key, value: object) -> list[Any]:
    if key[-1] == "run" and isinstance(value, str):
        return ["bash", "-c", value] if re.search(r"""[|&;<>$*'"`]""", value) else value.split()
    return [value]


def _innermost_and_last_first(key: Key) -> tuple[int, int]:
    """The order in which deleting from a list moves nothing that is still to be mended."""
    return -len(key), -key[-1] if isinstance(key[-1], int) else 0


def _work_around(data: dict[str, Any], key: Key, error: ErrorDetails) -> None:
    """Mends or drops the value at `key`, keeping each step at its index."""
    holder = lookup(data, key[:-1])
    if holder is None:
        return
    if error["type"] == "list_type" and key[:2] != ("kernels", "signatures"):
        holder[key[-1]] = _as_list(key, error["input"])
    elif key[0] == "steps":
        fillers: dict[object, Any] = {"name": f"step {key[1:2]}", "run": ["true"]}
        if len(key) < 3:
            holder[key[-1]] = fillers if key[1:] else [fillers]
        elif key[2] in fillers:
            data["steps"][key[1]][key[2]] = fillers[key[2]]
        else:
            data["steps"][key[1]].pop(key[2], None)
    elif key == ("name",):
        data["name"] = "job"
    elif lookup(data, key) is not None:
        del holder[key[-1]]
