"""Checks a `make` command, by asking make what it would do."""

import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from posixpath import basename, join, normpath

from upmass.builder.preflight.commands import not_uploaded, option_values
from upmass.builder.preflight.compilers import lacking_architecture
from upmass.builder.preflight.dry_run import RECURSIVE_MAKE, dry_run, find_make
from upmass.builder.preflight.make_differences import without_job_count
from upmass.builder.preflight.make_findings import CheckRecipe, MakeFindings
from upmass.builder.preflight.make_trace import TRACING, FatalError, Trace, read_trace
from upmass.builder.preflight.shell_tree import UNKNOWN, ShellCommand, is_known
from upmass.core.errors import Problem
from upmass.host import Tools, confinement_problem
from upmass.job import Job

_NAMES = ("GNUmakefile", "makefile", "Makefile")
_SECONDS_FOR_A_JOB = 20.0
_CATCH_ALL_RULE = "--eval=.DEFAULT: ;"


class _NotCheckedError(Exception):
    """make cannot be run. The arguments are the cause and the fix."""


class MakeChecker:
    """Checks the `make` commands of one job. They share a time limit, and one warning if make cannot run."""

    def __init__(self, job: Job, tools: Tools) -> None:
        self._job, self._tools = job, tools
        self._seconds_left = _SECONDS_FOR_A_JOB
        self._gave_up = False

    def problems(self, name: str, command: ShellCommand, check_recipe: CheckRecipe) -> Iterator[Problem]:
        """Yield what is wrong with a command of the file `name`, if it is make."""
        program, *words = command.words
        # A recursive make has already run, as part of its parent's dry run.
        if basename(program) != "make" or program == RECURSIVE_MAKE or {"-v", "--version"} & set(words):
            return
        paths = _makefile_paths(command)
        makefile = next((path for path in paths if path in self._job.files), None)
        if not makefile:
            # NVIDIA's samples, whose Makefiles are on board, take their architectures as SMS.
            numbers = " ".join(option_values(words, "SMS")).split()
            findings = [lacking_architecture(f"sm_{number}") for number in numbers if number.isdecimal()]
            findings += [not_uploaded(path, self._job) for path in paths]
            yield from [Problem(name, command.line, *finding) for finding in findings if finding][:1]
        elif not self._gave_up:
            try:
                trace = self._trace(command)
            except _NotCheckedError as error:
                self._gave_up = True
                cause, fix = error.args
                yield Problem(makefile, None, f"It was not checked: {cause}.", fix, "warning")
            else:
                yield from MakeFindings(self._job, name, command, makefile, trace).problems(check_recipe)

    def _trace(self, command: ShellCommand) -> Trace:
        trace = self._run(command, [])
        # make skips whatever depends on a missing file. So run it again, pretending that those files can be
        # made.
        if any(not each.is_goal for each in trace.missing):
            return replace(self._run(command, [_CATCH_ALL_RULE]), missing=trace.missing)
        return trace

    def _run(self, command: ShellCommand, options: list[str]) -> Trace:
        bubblewrap, make = self._tools.bubblewrap, find_make(self._tools)
        lacking = confinement_problem(bubblewrap)
        if lacking or not (bubblewrap and make):
            fix = lacking or "make is not installed. `upmass install-cuda` gets it."
            raise _NotCheckedError("the check runs `make -n`, which needs make and a sandbox", fix)
        arguments = [*TRACING, *options, "-C", command.folder or ".", *_arguments(command.words[1:])]
        variables = {f"PARAM_{name}": value for name, value in self._job.spec.parameters.items()}
        variables |= {name: _value(value) for name, value in command.environment.items()}
        started = time.monotonic()
        try:
            run = dry_run(self._job, arguments, variables, bubblewrap, make, self._seconds_left)
        except (OSError, ValueError) as error:
            fix = "Check make's arguments, and the room in the temporary folder."
            raise _NotCheckedError(f"make did not start ({error})", fix) from None
        self._seconds_left -= time.monotonic() - started
        if run.exceeded:
            fix = "Look for a $(shell ...), a line marked with + or a recursion that does not end."
            raise _NotCheckedError(f"`make -n` {run.exceeded}", fix)
        output = run.output.decode(errors="replace")
        trace = read_trace(output, self._job.files)
        if run.status and not (trace.stops or trace.missing):
            # make failed without a message that we know: it had a wrong option, did not start, or crashed.
            said = output.partition("\n")[0] if not trace.makefiles else f"exit status {run.status}"
            trace.stops.append(FatalError(said.removeprefix(f"{RECURSIVE_MAKE}: "), None, 0))
        return trace


def _makefile_paths(command: ShellCommand) -> list[str]:
    """Return the paths in the job at which make will look for its Makefile."""
    words = [part for word in command.words[1:] for part in re.split(r"(?<=^-[Cf])(?=.)", word)]
    folder = command.path(join(".", *option_values(words, "-C --directory")).removeprefix("./"))
    names = option_values(words, "-f --file --makefile")[:1] or _NAMES
    if command.folder is None or not folder or folder.startswith("/"):
        return []
    return [normpath(join(folder, name)) for name in names]


def _arguments(words: Sequence[str]) -> Iterator[str]:
    """Yield the arguments, without -j, which would interleave the output, or words with shell variables."""
    for word in without_job_count(words):
        name, equals, value = word.partition("=")
        if is_known(word):
            yield word
        elif equals and name.isidentifier():
            yield f"{name}={_value(value)}"


def _value(text: str) -> str:
    """Return a variable's value for make, which turns $$ into $ and so prints UNKNOWN."""
    return text if is_known(text) else f"${UNKNOWN}"
