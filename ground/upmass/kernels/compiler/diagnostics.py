"""Turns errors from the compilers and ptxas into problems that point at the user's own lines."""

import linecache
import os
import re
import traceback
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from upmass.core.board import BOARD
from upmass.core.errors import InputError, Problem
from upmass.kernels.compiler.ptx import SourceLine, Statement
from upmass.kernels.compiler.sandbox import NotAllowed, TimeIsUp
from upmass.kernels.store import PACKAGE

_SUPPORTED = "See what kernels may use in docs/reference/kernels.md."
_QUOTED_PLACES = (
    re.compile(r'File "(.+?)", line (\d+)'),
    re.compile(r"Raised from (.+?) \((\d+)\)"),
    re.compile(r"^(.+?)\((\d+)\) Error", re.M),
)
# Lines of numba's messages that say nothing about the cause.
_BOILERPLATE = re.compile(r"Failed in \w+ mode pipeline|During: |File \"|raised from ")


class Unknown(NamedTuple):
    """Why a value may not be the one that a numba module has on a machine with a GPU.

    Attributes:
        place: The line that sets or changes the value.
        origin: The statement that could not run for `error`, which may be an earlier one.
        passed_at: The line that stores into or passes on a mutable value, if that is how it began.
    """

    place: SourceLine
    origin: SourceLine
    error: BaseException
    passed_at: SourceLine | None = None


@dataclass(frozen=True)
class Diagnostics:
    """Makes the problems for one kernel, or for the module as a whole.

    Attributes:
        folder: The job's folder.
        subject: The words that begin each message, such as `kernel scale`.
        fallback: Gives the file and line for a problem that has no better location.
    """

    folder: Path
    subject: str
    fallback: Problem

    def is_job_file(self, file: Path) -> bool:
        return file.is_relative_to(self.folder) and "site-packages" not in file.relative_to(self.folder).parts

    def name_place(self, file: Path, line: int) -> str:
        """Name a line with no path of this machine in it, as `kernels.py:12`."""
        if file.is_relative_to(PACKAGE):
            root = PACKAGE.parents[1]
        else:
            root = self.folder if self.is_job_file(file) else file.parent
        return f"{file.relative_to(root).as_posix()}:{line}"

    def line_map(self, statements: list[Statement]) -> list[str]:
        """Name the line of the job that each PTX statement comes from, or give "" if there is none."""
        names = {
            places: next((self.name_place(*place) for place in places if self.is_job_file(place.file)), "")
            for places in {statement.places for statement in statements}
        }
        return [names[statement.places] for statement in statements]

    def at(self, places: Iterable[SourceLine], message: str, fix: str) -> Problem:
        """Return a problem at the first of `places` that is in the job's folder."""
        problem = replace(self.fallback, message=": ".join(filter(None, (self.subject, message))), fix=fix)
        for file, line in places:
            if self.is_job_file(file):
                return replace(problem, file=file.relative_to(self.folder).as_posix(), line=line)
        return problem

    def warning(self, places: Iterable[SourceLine], message: str, fix: str) -> Problem:
        return replace(self.at(places, message, fix), severity="warning")

    def unknown_value(self, name: str, unknown: Unknown) -> Problem:
        """Return the refusal of a kernel that needs a value which is not known for sure."""
        cause = replace(self, subject="").about(unknown.origin).exception(unknown.error)
        where = "" if cause.place == self.about(unknown.place).fallback.place else f" ({cause.place})"
        message = f"{name} is not known, because this line may set or change it: {cause.message}{where}"
        fix = cause.fix
        if unknown.passed_at:
            line = self.about(unknown.passed_at).fallback.place
            fix += f" If {line} only reads the array or object that it is given, give it a copy"
            fix += ", or make the array read-only with `.flags.writeable = False` where it is defined."
        return self.at([unknown.place], message, fix)

    def skipped_lines(self, failures: Mapping[SourceLine, BaseException]) -> Problem:
        """Return one warning for all host code that failed. It is stored, so it quotes no error's text."""
        lines: dict[str, list[str]] = {}
        for place, error in failures.items():
            lines.setdefault(_short_reason(error), []).append(self.name_place(*place))
        listed = "; ".join(f"{reason} at {_first_few(places)}" for reason, places in lines.items())
        packages = {
            str(each.name): None for each in failures.values() if isinstance(each, ModuleNotFoundError)
        }
        message = f"some lines failed here, and the module went on without them: {listed}"
        message += f". It lacks {_first_few(list(packages))}" if packages else ""
        fix = "That does no harm, unless they write a file or choose a fallback for a kernel's constant."
        return replace(self, subject="host code").warning(failures, message, fix)

    def about(self, place: SourceLine) -> "Diagnostics":
        """Return diagnostics that blame this line for any problem with no better location."""
        return replace(self, fallback=self.at([place], "", ""))

    def exception(self, error: BaseException) -> Problem:
        """Return the problem for an error that importing or compiling raised."""
        if isinstance(error, InputError):
            return self.at((), error.message, error.hint)
        text = str(error).replace(f"{self.folder}{os.sep}", "")
        places = [place for place in self._places(error, text) if self.is_job_file(place.file)][:1]
        kind = type(error).__name__
        if kind in ("CudaSupportError", "SystemExit"):
            fix = "Work the value out with no GPU, or write it in the module. Nothing runs on a GPU here."
            return self.at(places, "it exits" if kind == "SystemExit" else "it needs a GPU", fix)
        if isinstance(error, NotAllowed | TimeIsUp):
            return self.at(places, text, "Work the value out beforehand, and keep it in the job's folder.")
        if isinstance(error, ImportError):
            fix = "Install it in upmass's environment, put it in the job's folder, or do without it here."
            return self.at(places, text, fix)
        # numba's words for what it does not support are often obscure, so quote the line too.
        code = [linecache.getline(str(file), line).partition("#")[0].strip() for file, line in places]
        quote = f" in `{code[0]}`" if code else ""
        return self.at(places, f"{kind}{quote}: {_cause(text)}", f"Change that line. {_SUPPORTED}")

    def _places(self, error: BaseException, text: str) -> Iterator[SourceLine]:
        """Yield the source lines that may have caused an error, the likeliest first."""
        if isinstance(error, SyntaxError) and error.filename:
            yield SourceLine(Path(error.filename), error.lineno or 1)
        for pattern in _QUOTED_PLACES:
            for name, line in pattern.findall(text):
                if (file := Path(os.path.abspath(self.folder / name))).is_file():
                    yield SourceLine(file, int(line))
        for frame, number in reversed(list(traceback.walk_tb(error.__traceback__))):
            # A plain Python error from inside numba names no line, but numba's objects on the stack do.
            for holder in (error, frame.f_locals.get("self")):
                location: Any = getattr(holder, "__dict__", {}).get("loc")
                if getattr(location, "line", None):
                    yield SourceLine(Path(location.filename), location.line)
            yield SourceLine(Path(frame.f_code.co_filename), number)

    def ptxas_errors(self, log: str, statements: list[Statement]) -> list[Problem]:
        """Return the errors in ptxas's log, with at most one for each source line."""
        problems: dict[int | None, Problem] = {}
        for line, text in re.findall(r"(?:line (\d+); )?(?:error|fatal) *: (.*)", log):
            if line or not problems:
                places = statements[int(line) - 1].places if line else ()
                message = f"the board's GPU ({BOARD.sm}, CUDA {BOARD.cuda}) does not support this: {text}"
                problem = self.at(places, message, f"Rewrite that line without it. {_SUPPORTED}")
                problems.setdefault(problem.line, problem)
        return list(problems.values()) or [self.at((), f"ptxas failed: {log.strip()}", _SUPPORTED)]


def _short_reason(error: BaseException) -> str:
    if isinstance(error, ModuleNotFoundError):
        return "a missing package"
    if isinstance(error, TimeIsUp):
        return str(error)
    reasons = {
        "CudaSupportError": "no GPU",
        "SystemExit": "an exit",
        "NotAllowed": "an action outside the job",
    }
    return reasons.get(type(error).__name__, type(error).__name__)


def _first_few(places: list[str]) -> str:
    return ", ".join(places[:3]) + (f" and {len(places) - 3} more" if len(places) > 3 else "")


def _cause(message: str) -> str:
    """Return numba's explanation on one line, without the quoted source and the overloads that it tried."""
    head = re.split(r"\n\s*(?:File \"|There are \d+ candidate|During: )", message)[0]
    head = re.sub(r" at 0x\w+|>>> ", "", head)
    return " ".join(" ".join(line for line in head.splitlines() if not _BOILERPLATE.match(line)).split())
