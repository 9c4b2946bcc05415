"""Turns the trace of one dry run of make into problems, each at its line of a Makefile."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from glob import escape
from pathlib import PurePosixPath
from posixpath import basename

from upmass.builder.preflight.commands import may_be_supplied, not_uploaded
from upmass.builder.preflight.make_differences import reasons_to_differ, steps_and_scripts
from upmass.builder.preflight.make_trace import FatalError, MissingTarget, RecipeCommand, Trace
from upmass.builder.preflight.shell_tree import ShellCommand, is_known
from upmass.core.errors import Problem
from upmass.core.spelling import did_you_mean
from upmass.job import Job

CheckRecipe = Callable[[str, str, str, str], Iterator[Problem]]
"""Checks a recipe's command, given the file that it is in, its text, its shell and its folder."""

_SYNTAX_FIXES = {
    "missing separator": "Begin a recipe's lines with a tab. Others are `target: files` or `NAME = value`.",
    "recipe commences": "Put it under its target, or remove its tab.",
    "missing 'end|extraneous|only one 'else'": "Give each conditional one endif, and each define one endef.",
    "invalid syntax in conditional": "Write `ifeq (a,b)`, with a space before the bracket.",
    "unterminated": "Close the bracket.",
    "Recursive variable": "Add to it with +=, or assign it with :=.",
}
_SOURCES = (".cu", ".c", ".cc", ".cpp", ".cxx")
_BUILT = ("", ".o", ".a", ".so", ".ptx", ".cubin", ".fatbin")
_OPENS_A_BLOCK = re.compile(r"(?m)^ *(?:ifn?eq|ifn?def|(?:\w+ +)*define)\b")
_CLOSES_A_BLOCK = re.compile(r"(?m)^\s*(?:endif|endef)\b")
_HAS_CONDITION = re.compile(r"(?m)^\s*ifn?(?:eq|def)\b|\$[({](?:if|or|and)\s|\?=")
_MOST_COMMANDS = 500


class MakeFindings:
    """Finds the problems in the dry run of `command`, a make command in the file `caller`.

    `makefile` is the first file that make reads.
    """

    def __init__(self, job: Job, caller: str, command: ShellCommand, makefile: str, trace: Trace) -> None:
        self._job, self._caller, self._command = job, caller, command
        self._makefile, self._trace = makefile, trace
        self._texts = {
            path: re.sub(r"(?m)(?:^| )#.*", "", job.files[path].data.decode(errors="replace"))
            for path in [makefile, *trace.makefiles]
            if path in job.files
        }
        self._text = "\n".join(self._texts.values())
        # These included files were missing or generated here, so on board they may differ. A .d file does not
        # matter, as it only lists headers.
        self._unread = [
            path
            for path in trace.makefiles
            if path not in job.files and not path.endswith(".d") and self._may_exist_on_board(path)
        ]
        reasons = [f"{path} could not be read here" for path in self._unread]
        self._may_differ_because = next(iter(reasons or reasons_to_differ(job, command, self._texts)), None)

    def problems(self, check_recipe: CheckRecipe) -> Iterator[Problem]:
        yield from map(self._stop_problem, self._trace.stops[:1])
        of_files = list(filter(None, map(self._missing_problem, self._trace.missing)))
        yield from of_files
        if any(each.path in self._trace.makefiles for each in self._trace.missing):
            return  # without the included file's variables, the commands are not the real ones
        # Drop the compiler check's reports of files that make builds, or that were already reported missing.
        accounted_for = {each.target for each in self._trace.commands} | {
            each.path for each in self._trace.missing
        }
        for command in self._trace.commands[:_MOST_COMMANDS]:
            for problem in self._command_problems(command, check_recipe):
                about = re.match(r"(.*) is not uploaded|The job has no (.*)\.$", problem.message)
                if not (about and (about[1] or about[2]) in accounted_for):
                    yield problem

    def _may_exist_on_board(self, path: str) -> bool:
        is_made_by_make = re.search(rf"(?m)^\S*{re.escape(basename(path))}\s*:", self._text)
        return path.startswith("/") or not self._command.is_first or bool(is_made_by_make)

    def _as_warning_if_unsure(self, problem: Problem) -> Problem:
        if not self._may_differ_because or problem.severity == "warning":
            return problem
        fix = f"{problem.fix} This is only a warning, since {self._may_differ_because}."
        return replace(problem, fix=fix, severity="warning")

    def _stop_problem(self, stop: FatalError) -> Problem:
        message = f"make stops here: {stop.message.rstrip('.')}."
        if re.fullmatch(r"No targets|(?:unrecognized|invalid) option .*", stop.message):
            advice = "Correct make's arguments, or give the Makefile a target."
            return self._as_warning_if_unsure(Problem(self._caller, self._command.line, message, advice))
        if stop.file not in self._texts:
            message = f"It was checked only in part, as `make -n` failed: {stop.message.rstrip('.')}."
            return Problem(self._makefile, None, message, "`upmass rehearse` runs the real build.", "warning")
        lines = self._texts[stop.file].rstrip("\n").split("\n")
        number = min(stop.line, len(lines))
        before = "\n".join(lines[: number - 1])
        is_reached = len(_OPENS_A_BLOCK.findall(before)) <= len(_CLOSES_A_BLOCK.findall(before))
        # An included file may be under a condition that is false on board.
        is_reached &= stop.file == self._makefile or not self._may_differ_because
        fix = next((fix for start, fix in _SYNTAX_FIXES.items() if re.match(start, stop.message)), None)
        if fix or not re.search(r"\$[({]error\s", self._text):
            problem = Problem(stop.file, number, message, fix or "Correct the line.")
            is_sure = (is_reached and "shell" not in lines[number - 1]) or stop.line > len(lines)
            return problem if is_sure else self._as_warning_if_unsure(problem)
        if is_reached and re.match(r" *\$[({]error\s", lines[number - 1]):
            return Problem(
                stop.file, number, message, "Remove the $(error ...), or put it under a condition."
            )
        fix = "If its condition holds on board too, the build will fail. The rest was not checked."
        return Problem(stop.file, number, message, fix, "warning")

    def _missing_problem(self, missing: MissingTarget) -> Problem | None:
        path, job = PurePosixPath(missing.path), self._job
        file, line = self._first_mention(path.name, path.stem) or (self._makefile, None)
        # If only compilers, mkdir and echo ran earlier, then nothing can have created the missing file.
        surely_absent = self._command.is_first and all(
            each.target.endswith(".o") or each.text.startswith(("mkdir ", "echo "))
            for each in missing.earlier
        )
        sources = [f"{path.stem}{suffix}" for suffix in _SOURCES] if path.suffix in ("", ".o") else []
        names = sources if missing.is_goal else [path.name, *sources]
        is_outside = path.is_absolute() or not is_known(missing.path)
        if is_outside or (not surely_absent and self._may_be_made(names, missing)):
            if missing.path not in self._trace.makefiles:
                return None
            message = f"Its commands were not checked, since it includes {missing.name}, which is not here."
            fix = "If the board has that file, or an earlier step makes it, all is well."
            return Problem(file, line, message, fix, "warning")

        # Look for the source in any folder, as build/a.o may come from src/a.cu. A product of a local build
        # is not reported, since it should not be uploaded.
        found = job.folder.rglob(f"{escape(path.stem)}.c*") if sources else ()
        candidates = sorted(each.relative_to(job.folder).as_posix() for each in found if each.name in sources)
        candidates += [missing.path] if surely_absent or path.suffix not in _BUILT else []
        targets = set(re.findall(r"(?m)^([\w./-]+)\s*:(?!=)", self._text)) - {missing.name}
        if finding := next(filter(None, (not_uploaded(name, job) for name in candidates)), None):
            problem = Problem(file, line, *finding)
        elif missing.is_goal:
            message = f"{self._makefile} has no target {missing.name}."
            fix = did_you_mean(missing.name, targets) or "Name one of its targets."
            problem = Problem(self._caller, self._command.line, message, fix)
            return (
                self._as_warning_if_unsure(problem) if self._unread or missing.name in self._text else problem
            )
        else:
            alike = {name for name in (*job.files, *targets) if PurePosixPath(name).suffix == path.suffix}
            message = f"The job has no {missing.path}, and make finds nothing to make it from."
            fix = did_you_mean(missing.path, alike) or "Add it or its source to the job."
            problem = Problem(file, line, message, fix, "error" if surely_absent else "warning")
        return self._as_warning_if_unsure(problem) if _HAS_CONDITION.search(self._text) else problem

    def _may_be_made(self, names: list[str], missing: MissingTarget) -> bool:
        """Whether a step, a script or an earlier recipe mentions one of these files, or may create it."""
        texts = [f"{each.target} {each.text}" for each in missing.earlier]
        words = re.findall(r"[\w.+-]+", " ".join([steps_and_scripts(self._job, "shell", "python"), *texts]))
        return bool(names) and (not set(names).isdisjoint(words) or may_be_supplied(names, self._job))

    def _command_problems(self, command: RecipeCommand, check_recipe: CheckRecipe) -> Iterator[Problem]:
        file = command.file if command.file in self._texts else self._makefile
        line, may_fail = self._recipe_line(command) if file == command.file else (None, False)
        # A make that is not spelled $(MAKE) gets a dry run of its own, without its parent's variables.
        may_fail |= bool(re.search(r"(?<![\w/.-])make\b", command.text))
        for problem in check_recipe(file, command.text, command.shell, command.folder):
            if problem.file == file:
                problem = replace(problem, line=line and line + (problem.line or 1) - 1)
            problem = self._where_written(problem)
            yield replace(problem, severity="warning") if may_fail else self._as_warning_if_unsure(problem)

    def _recipe_line(self, command: RecipeCommand) -> tuple[int, bool]:
        """Return a command's line, and whether a leading - lets it fail."""
        lines = self._texts[command.file or ""].split("\n")
        starts, has_conditional = [command.line], False
        for number, text in enumerate(lines[command.line :], command.line + 1):
            if lines[number - 2].endswith("\\") or not text.strip(" "):
                continue
            if text.startswith("\t"):
                starts.append(number)
            elif re.match(r" *(?:ifn?eq|ifn?def|else|endif)\b", text):
                has_conditional = True
            else:
                break
        line = starts[min(command.position, len(starts) - 1)]
        # make does not count the lines of a branch that it skips, so then any of the lines may be the one.
        candidates = starts if has_conditional else [line]
        return line, any(re.match(r"[\s@+]*-", text) for at in candidates for text in lines[at - 1 : at])

    def _where_written(self, problem: Problem) -> Problem:
        """Move a problem with an architecture from the recipe to where the architecture is named."""
        found = re.search(r"(?:sm|compute)_(\d+)", problem.message)
        if not found:
            return problem
        named = re.compile(rf"(?:(?:sm|compute)_|=(?:[ \d]* )?){found[1]}\b")
        if any(map(named.search, self._command.words)):
            return replace(problem, file=self._caller, line=self._command.line)
        places = list(self._places(named))
        if not places or (problem.file, problem.line) in places:
            return problem
        return replace(problem, file=places[0][0], line=places[0][1])

    def _first_mention(self, *names: str) -> tuple[str, int] | None:
        patterns = (re.compile(rf"(?<![\w-]){re.escape(name)}(?![\w-])") for name in names if name)
        return next((place for pattern in patterns for place in self._places(pattern)), None)

    def _places(self, pattern: re.Pattern[str]) -> Iterator[tuple[str, int]]:
        for path, text in self._texts.items():
            yield from ((path, at) for at, line in enumerate(text.split("\n"), 1) if pattern.search(line))
