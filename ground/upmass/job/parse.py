"""Reads `upmass.toml`, and puts pydantic's errors in plain words, each with its line and its fix."""

import json
import re
import tomllib
import unicodedata
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from upmass.core.errors import JobError, Problem
from upmass.core.spelling import nearest
from upmass.core.window_parameters import AdcsConfig, CopyFrom, InvalidValue
from upmass.job.files import unreadable
from upmass.job.locator import KeyLocator, KeyPath, lookup
from upmass.job.spec import Capture, InstalledSpec, JobSpec, KernelsSpec, ModelSpec, ReferenceSpec, StepSpec

MAX_JOB_FILE_BYTES = 100_000

_TABLES: dict[str | int, type[BaseModel]] = {
    "steps": StepSpec,
    "kernels": KernelsSpec,
    "models": ModelSpec,
    "capture": Capture,
    "copy_from": CopyFrom,
    "references": ReferenceSpec,
    "installed": InstalledSpec,
    "adcs_config": AdcsConfig,
}
# These are other tools' names for our keys. They are too different for the spelling check to suggest the
# right one.
_SYNONYMS = {
    "command": "run",
    "cmd": "run",
    "script": "run",
    "environment": "env",
    "params": "parameters",
    "path": "file",
    "onnx": "file",
}
_EXPECTED = {
    "string_type": "text in quotes",
    "int_type": "a whole number",
    "float_type": "a number",
    "bool_type": "true or false",
    "bool_parsing": "true or false",
    "dict_type": "a table of keys and values",
    "model_type": "a table of keys and values",
}


def parse_job_file(path: Path) -> tuple[JobSpec, KeyLocator]:
    """Read and validate a job file.

    Raises:
        JobError: It is not readable TOML, is in a newer format, or has wrong keys. All of those are listed.
    """
    data, locator = read_toml(path, "job file")
    if isinstance(data.get("format"), int) and data["format"] > 1:
        message = f"This job is in format {data['format']}, and this upmass reads format 1."
        raise JobError([locator.problem(("format",), message, "Upgrade upmass.")])
    try:
        return JobSpec.model_validate(data), locator
    except ValidationError as failure:
        errors = failure.errors()
    problems, meant_keys = [], set()
    for key in (error["loc"] for error in errors if error["type"] == "extra_forbidden"):
        meant, fix = _guess_meant_key(key)
        meant_keys.add(meant)
        problems.append(locator.problem(key, f"Unknown key {_dotted(key)}.", fix))
    # A key that is missing because it was misspelt is not a second mistake.
    others = {
        _key(error, data): error
        for error in errors
        if error["type"] != "extra_forbidden"
        and not (error["type"] == "missing" and error["loc"] in meant_keys)
    }
    problems += dict.fromkeys(explain_error(error, data, locator) for error in others.values())
    raise JobError(sorted(problems, key=lambda problem: problem.line or 0))


def read_toml(path: Path, kind: str) -> tuple[dict[str, Any], KeyLocator]:
    """Read a job's or a campaign's file, or raise a JobError with the line."""
    line = None
    try:
        if path.stat().st_size <= MAX_JOB_FILE_BYTES:
            text = unicodedata.normalize("NFC", path.read_text(encoding="utf-8-sig"))
            return tomllib.loads(text), KeyLocator(path.name, text)
        message, fix = f"The {kind} is over 100 KB.", "Name folders or globs, and keep data in files."
    except OSError as error:
        message, fix = unreadable("It", error)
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


def _guess_meant_key(key: KeyPath) -> tuple[KeyPath | None, str]:
    """Return the key that an unknown one was probably meant to be, and the fix."""
    parent, name = key[:-1], str(key[-1])
    if name in JobSpec.model_fields:
        return (name,), "Move it above the first [table]: TOML gives a key to the heading before it."
    known = (_TABLES[key[0]] if parent else JobSpec).model_fields
    if meant := nearest(_SYNONYMS.get(name, name), known):
        return (*parent, meant), f"Did you mean `{meant}`?"
    return None, f"The keys here are {', '.join(known)}."


def _key(error: ErrorDetails, data: dict[str, Any]) -> KeyPath:
    """Return the error's key, without the parts that pydantic adds for unions and dict keys."""
    key = error["loc"]
    while error["type"] != "missing" and key and lookup(data, key) is None:
        key = key[:-1]
    return key


def _dotted(key: KeyPath) -> str:
    return "`" + ".".join(part for part in key if isinstance(part, str)) + "`"


def explain_error(error: ErrorDetails, data: dict[str, Any], locator: KeyLocator) -> Problem:
    """Put one of pydantic's errors in plain words, with its line and its fix."""
    key, kind, value = _key(error, data), error["type"], error["input"]
    cause = error.get("ctx", {}).get("error")
    if isinstance(cause, InvalidValue):
        message, fix = cause.message, cause.fix
    elif key == ("steps",) and kind in ("missing", "too_short"):
        message = "is missing or empty"
        fix = 'Add [[steps]], with name = "main" and run = ["python3", "main.py"].'
    elif kind == "missing":
        message = "is missing"
        fix = f"Add {key[-1]} = ... {'here' if key[:-1] else 'at the top of the file'}."
    elif key[:2] == ("kernels", "signatures") and key[2:]:
        key, message, fix = key[:3], "is not text", 'Write it as "float32[::1], float32", or a list of those.'
    elif key[:1] == ("models",) and kind in ("dict_type", "model_type"):
        message, fix = "is not a named model", "Give each model a heading with its name, as [models.clouds]."
    elif kind == "list_type" and isinstance(value, dict) and key[-1] in _TABLES:
        message, fix = "must be a list of tables", f"Write [[{key[-1]}]], with two brackets."
    elif kind == "list_type":
        listed = json.dumps(_as_list(key, value), ensure_ascii=False, default=str)
        message, fix = "must be a list", f"Write {key[-1]} = {listed}."
    else:
        message = f"cannot be {json.dumps(value, ensure_ascii=False, default=str)}"
        fix = f"Write {_EXPECTED[kind]}." if kind in _EXPECTED else f"{error['msg'].replace('Input', 'It')}."
    return locator.problem(key, f"{_dotted(key)} {message}.", fix)


def _as_list(key: KeyPath, value: object) -> list[Any]:
    if key[-1] == "run" and isinstance(value, str):
        return ["bash", "-c", value] if re.search(r"""[|&;<>$*'"`]""", value) else value.split()
    return [value]
