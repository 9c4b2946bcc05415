"""Reads `campaign.toml`, with the job and the places that it names."""

import math
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError

from upmass.campaigns.facts import CampaignSite, Rules
from upmass.campaigns.limits import MAX_AHEAD_DAYS, MAX_NAME
from upmass.campaigns.places import read_places
from upmass.core.board import GPU_WINDOW
from upmass.core.disk import disk_errors
from upmass.core.errors import InputError, JobError, Problem
from upmass.core.spelling import did_you_mean, nearest
from upmass.core.times import DAY, to_seconds
from upmass.core.window_parameters import InvalidValue, Name, StrictTable, one_line
from upmass.job import GroundPath, JobSpec, KeyLocator, Seconds, explain_error, load_job, read_toml
from upmass.operations import MIN_ELEVATION, WindowShape

FORMAT = 1


def _name(text: str) -> str:
    if len(text) > MAX_NAME:
        raise InvalidValue(f"is over {MAX_NAME} characters", "Shorten it.")
    return text


def _satellites(value: object) -> object:
    names = value.split(",") if isinstance(value, str) else value
    if not (isinstance(names, list) and names and all(isinstance(name, str) for name in names)):
        raise InvalidValue("names no satellites", 'Write ["FM1", "FM2"], or "all".')
    names = list(dict.fromkeys(map(one_line, names)))
    if "all" in map(str.lower, names):
        if names[1:]:
            raise InvalidValue('has "all" beside other names', 'Write "all" alone, or only the names.')
        return ["all"]
    return names


def _with_unit(value: object) -> int:
    seconds = to_seconds(value)
    # A unit is required, because a user who writes 7 means days, and it would be read as seconds.
    if seconds is None or not re.search("[dhms]", str(value).lower()):
        raise InvalidValue(f"is {value!r}, not a length of time with its unit", 'Write it as "7d" or "12h".')
    return seconds


def _ahead(seconds: int) -> int:
    if not DAY <= seconds <= MAX_AHEAD_DAYS * DAY:
        raise InvalidValue(
            f"is not between 1 and {MAX_AHEAD_DAYS} days",
            'Write "7d", and apply the file daily for as long as the campaign should last.',
        )
    return seconds


def _elevation(value: object) -> object:
    if isinstance(value, bool) or not (isinstance(value, int | float) and 0 <= value < 90):
        raise InvalidValue(f"is {value!r}, not an elevation", "Write 0 to 89 degrees, as a number: 30.")
    return value


class _Keys(StrictTable):
    format: Literal[1] = 1
    name: Annotated[Name, AfterValidator(_name)]
    job: GroundPath
    satellites: Annotated[list[str], BeforeValidator(_satellites)]
    places: GroundPath
    columns: dict[str, str] = {}
    ahead: Annotated[int, BeforeValidator(_with_unit), AfterValidator(_ahead)] = 7 * DAY
    revisit: Annotated[int, BeforeValidator(_with_unit)] = DAY
    daily_budget: Seconds | None = None
    min_elevation: Annotated[float, BeforeValidator(_elevation)] = MIN_ELEVATION
    daylight: Annotated[bool, Field(strict=True)] = False
    aperture: Name | None = None
    tle: GroundPath | None = None


@dataclass(frozen=True)
class Campaign:
    name: str
    job: Path
    satellites: list[str]
    """Their ids, or just `all`."""
    sites: list[CampaignSite]
    rules: Rules
    aperture: str | None
    """As the file gives it. The job may name one too."""
    tle: Path | None
    locator: KeyLocator
    """Makes a `Problem` at a key's line, for errors that are found later, once the service is asked."""


@disk_errors()
def load_campaign(file: Path | str) -> Campaign:
    """Read a campaign's file, or the `campaign.toml` in a folder.

    Raises:
        InputError: There is no such file.
        JobError: It has problems, or its job or its places have. Each has its line and its fix.
    """
    path = Path(os.path.expanduser(file))
    path = path / "campaign.toml" if path.is_dir() else path
    if not path.is_file():
        raise InputError(
            f"There is no campaign at {path.absolute()}: no such file.",
            "Give the path of the campaign's TOML file, or of a folder that holds campaign.toml.",
        )
    keys, locator = _read_keys(path)
    named = {"job": keys.job, "places": keys.places, "tle": keys.tle}
    paths = {key: path.parent.absolute() / os.path.expanduser(text) for key, text in named.items() if text}
    if missing := [_missing(key, each, locator) for key, each in paths.items() if not os.path.exists(each)]:
        raise JobError(missing)
    try:
        spec = load_job(paths["job"]).spec
    except JobError:
        raise
    except InputError as error:
        raise JobError([locator.problem(("job",), error.message, error.hint)]) from None
    rules = _rules(keys, spec)
    if rules.daily_budget and rules.daily_budget < rules.run_seconds:
        parts = f" ({spec.capture.duration} s of them on the sensor)" if spec.capture else ""
        message = f"`daily_budget` is {rules.daily_budget} s, and one run takes {rules.run_seconds} s{parts}."
        fix = f'Write daily_budget = "{math.ceil(rules.run_seconds / 60)}m" or more, or shorten the job.'
        raise JobError([locator.problem(("daily_budget",), message, fix)])
    sites = read_places(paths["places"], keys.columns, spec.parameters, locator)
    return Campaign(
        keys.name, paths["job"], keys.satellites, sites, rules, keys.aperture, paths.get("tle"), locator
    )


def _read_keys(path: Path) -> tuple[_Keys, KeyLocator]:
    data, locator = read_toml(path, "campaign file")
    if isinstance(data.get("format"), int) and data["format"] > FORMAT:
        message = f"This campaign is in format {data['format']}, and this upmass reads format {FORMAT}."
        raise JobError([locator.problem(("format",), message, "Upgrade upmass.")])
    problems = _move_unknown_keys(data, locator)
    try:
        keys = _Keys.model_validate(data)
    except ValidationError as failure:
        problems += dict.fromkeys(explain_error(error, data, locator) for error in failure.errors())
    if problems:
        raise JobError(sorted(problems, key=lambda problem: problem.line or 0))
    return keys, locator


def _move_unknown_keys(data: dict[str, Any], locator: KeyLocator) -> list[Problem]:
    """Report each unknown key. Read it as the key that was meant, which is then not reported missing."""
    known, problems = _Keys.model_fields, []
    for name in [name for name in data if name not in known]:
        value, meant = data.pop(name), nearest(name, known)
        fix = f"Did you mean `{meant}`?" if meant else f"The keys are {', '.join(known)}."
        problems.append(locator.problem((name,), f"Unknown key `{name}`.", fix))
        if meant and meant not in data:
            data[meant] = value
            locator.note_alias((meant,), (name,))
    columns = data.get("columns")
    for name in [name for name in known if isinstance(columns, dict) and name in columns and name != "name"]:
        # Under a [columns] heading, a top-level key is misplaced. In an inline table it names a parameter.
        if name not in data and locator.line(("columns", name)) != locator.line(("columns",)):
            data[name] = data["columns"].pop(name)
            locator.note_alias((name,), ("columns", name))
            fix = "Move it above [columns]: TOML gives a key to the heading before it."
            problems.append(locator.problem(("columns", name), f"`{name}` is under [columns].", fix))
    return problems


def _missing(key: str, path: Path, locator: KeyLocator) -> Problem:
    beside = os.listdir(path.parent) if os.path.isdir(path.parent) else []
    fix = f"{did_you_mean(path.name, beside)} Paths are relative to {locator.file}.".strip()
    return locator.problem((key,), f"`{key}` names {path}, which does not exist.", fix)


def _rules(keys: _Keys, spec: JobSpec) -> Rules:
    """Build the planner's rules from the campaign's keys and its job.

    In a job with a capture, only the sensor's window points the satellite, as in `scheduling.attitude`.
    """
    attitude = spec.adcs_config or {}
    aperture = keys.aperture or (spec.capture and spec.capture.aperture) or attitude.get("aperture")
    points = bool(aperture) or attitude.get("mode", "NOOP") != "NOOP"
    return Rules(
        WindowShape(GPU_WINDOW, spec.duration, points and not spec.capture),
        WindowShape(spec.capture.window_type, spec.capture.duration, points) if spec.capture else None,
        keys.ahead,
        keys.revisit,
        keys.daily_budget,
        keys.min_elevation,
        keys.daylight,
    )
