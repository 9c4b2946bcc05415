"""Reads what a dry run of GNU make prints."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from posixpath import join, normpath
from typing import NamedTuple

from upmass.host import CONFINED_FOLDER
from upmass.job import JobFile

TRACING = (
    *("--dry-run", "--keep-going", "--jobs=1", "--trace", "--debug=verbose"),
    "--eval=$(info upmass: starts|$(MAKELEVEL)|$(CURDIR))",
    # make expands IFS just before it prints each command. A warning there tells the commands from other
    # output, such as that of $(info), and says which line of the recipe each comes from.
    "--eval=IFS = $(warning upmass: runs|$(SHELL)|$(CURDIR)|$@)",
)
"""The options whose output `read_trace` reads. A recursive make inherits them."""

_PLACE = r"(?:(?P<file>.+?):(?P<line>\d+)|<builtin>|make(?:\[(?P<level>\d+)\])?): "
_STARTS = re.compile(r"upmass: starts\|(?P<level>\d+)\|(?P<folder>.*)")
_READS = re.compile(r"Reading makefile '(?P<file>.+)'(?P<notes>.*)")
_RECIPE = re.compile(_PLACE + r"(?:update )?target '(?P<target>.+?)' (?:due to|does not exist).*")
_RUNS = re.compile(_PLACE + r"upmass: runs\|(?P<shell>.*?)\|(?P<folder>.*?)\|(?P<target>.*)")
_NO_RULE = re.compile(_PLACE + r"\*\*\* No rule to make target '(?P<target>.+?)'(?P<by>, needed by)?.*")
_STOPS = re.compile(_PLACE + r"\*\*\* (?P<message>.*?)(?P<fatal>\.  Stop\.)?")
_AFTER_A_COMMAND = re.compile(_PLACE + r"(?:upmass: |\*\*\* )| *Successfully remade target |GNU Make \d")
_ONE_SHELL = re.compile(rb"(?m)^ *\.ONESHELL *:")


class RecipeCommand(NamedTuple):
    """A command that make would give to `shell` in `folder`, to make `target`.

    `file` and `line` are where its recipe starts; a built-in rule has no file. `position` counts that
    recipe's lines from 0, without comments and continuations.
    """

    text: str
    shell: str
    folder: str
    target: str
    file: str | None
    line: int
    position: int


class MissingTarget(NamedTuple):
    """A file that does not exist and that no rule makes.

    `name` is as make spells it, and `earlier` lists the commands that make would have run before it.
    """

    name: str
    path: str
    is_goal: bool
    earlier: list[RecipeCommand]


class FatalError(NamedTuple):
    """A fatal error, with its place if make gives one."""

    message: str
    file: str | None
    line: int


@dataclass
class Trace:
    """What make read and would do. Paths in the job are relative to its folder, and others are absolute.

    Attributes:
        makefiles: Each file that make tried to read, in order, and whether it must exist.
    """

    makefiles: dict[str, bool] = field(default_factory=dict)
    commands: list[RecipeCommand] = field(default_factory=list)
    missing: list[MissingTarget] = field(default_factory=list)
    stops: list[FatalError] = field(default_factory=list)


def read_trace(output: str, files: Mapping[str, JobFile]) -> Trace:
    trace, lines = Trace(), output.split("\n")
    folder, folder_at_level = CONFINED_FOLDER, {}
    recipe_starts: dict[tuple[str, str], int] = {}  # by folder and target
    announced = None
    for number, text in enumerate(lines):
        if found := _STARTS.fullmatch(text):
            folder = folder_at_level[found["level"]] = found["folder"]
        elif found := _READS.fullmatch(text):
            trace.makefiles[_in_job(folder, found["file"])] = "don't care" not in found["notes"]
        elif found := _RECIPE.fullmatch(text):
            announced = found
        elif found := _RUNS.fullmatch(text):
            folder, target = found["folder"], found["target"]
            if announced and announced["target"] == target:
                recipe_starts[folder, target], announced = int(announced["line"] or 0), None
            # $(shell) expands IFS too, but before its recipe is announced. And the recipe of an included
            # file is really run, so make may not print it.
            start = recipe_starts.get((folder, target))
            if start is not None and _in_job(folder, target) not in trace.makefiles:
                file = found["file"] and _in_job(folder, found["file"])
                command = _command_at(lines, number + 1, _is_one_shell(trace, files))
                place = (file, start, int(found["line"]) - start) if file else (None, 0, 0)
                trace.commands.append(
                    RecipeCommand(command, found["shell"], _in_job(folder), _in_job(folder, target), *place)
                )
        elif found := _NO_RULE.fullmatch(text):
            path = _in_job(folder_at_level.get(found["level"] or "0", folder), found["target"])
            is_goal = not (found["by"] or found["level"] or path in trace.makefiles)
            trace.missing.append(MissingTarget(found["target"], path, is_goal, trace.commands[:]))
        # The text of a $(warning) may begin with stars too.
        elif (found := _STOPS.fullmatch(text)) and (found["fatal"] or not found["file"]):
            file = found["file"] and _in_job(folder, found["file"])
            trace.stops.append(FatalError(found["message"], file, int(found["line"] or 0)))
    return trace


def _is_one_shell(trace: Trace, files: Mapping[str, JobFile]) -> bool:
    return any(_ONE_SHELL.search(files[path].data) for path in trace.makefiles if path in files)


def _command_at(lines: list[str], start: int, one_shell: bool) -> str:
    """Return one command. What follows it may be its own output, since make runs the lines marked with +."""
    end = start
    while end < len(lines) and not _AFTER_A_COMMAND.match(lines[end]):
        end += 1
        if not one_shell and not lines[end - 1].endswith("\\"):
            break
    return "\n".join(lines[start:end])


def _in_job(folder: str, name: str = ".") -> str:
    path = normpath(join(folder, name))
    return "." if path == CONFINED_FOLDER else path.removeprefix(f"{CONFINED_FOLDER}/")
