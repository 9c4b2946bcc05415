"""Errors from numba and ptxas as problems at the user's own lines."""

import linecache
import os
import re
import traceback
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from upmass.core.errors import Problem
from upmass.kernels.compiler.ptx import Place, Statement

_SUPPORTED = "See what kernels may use in docs/porting.md."
_QUOTED_PLACES = (
    re.compile(r'File "(.+?)", line (\d+)'),
    re.compile(r"Raised from (.+?) \((\d+)\)"),
    re.compile(r"^(.+?)\((\d+)\) Error", re.M),
)
# What numba's messages say around the cause.
_BOILERPLATE = re.compile(r"Failed in \w+ mode pipeline|During: |File \"|raised from ")


@dataclass(frozen=True)
class Reporter:
    """Words the findings about one kernel, or about the module as a whole."""

    folder: Path
    subject: str
    fallback: Problem
    """Its place serves where no better one is known."""

    def is_users(self, file: Path) -> bool:
        return file.is_relative_to(self.folder) and "site-packages" not in file.relative_to(self.folder).parts

    def at(self, places: Iterable[Place], message: str, fix: str) -> Problem:
        """At the first of these places that is in the job's folder."""
        problem = replace(self.fallback, message=f"{self.subject}: {message}", fix=fix)
        for file, line in places:
            if self.is_users(file):
                return replace(problem, file=file.relative_to(self.folder).as_posix(), line=line)
        return problem

    def exception(self, error: BaseException) -> Problem:
        text = str(error).replace(f"{self.folder}{os.sep}", "")
        places = [place for place in self._places(error, text) if self.is_users(place.file)][:1]
        kind = type(error).__name__
        if kind in ("CudaSupportError", "SystemExit"):
            fix = 'Put host code under `if __name__ == "__main__":`.'
            return self.at(places, "it uses the GPU or exits as it is imported", fix)
        if isinstance(error, ImportError):
            fix = "Install it beside upmass, or import it only in the host code that uses it."
            return self.at(places, text, fix)
        # numba's words for what it does not support are often obscure, so quote the line too.
        code = [linecache.getline(str(file), line).partition("#")[0].strip() for file, line in places]
        quote = f" in `{code[0]}`" if code else ""
        return self.at(places, f"{kind}{quote}: {_cause(text)}", f"Change that line. {_SUPPORTED}")

    def _places(self, error: BaseException, text: str) -> Iterator[Place]:
        """The likeliest first."""
        if isinstance(error, SyntaxError) and error.filename:
            yield Place(Path(error.filename), error.lineno or 1)
        for pattern in _QUOTED_PLACES:
            for name, line in pattern.findall(text):
                if (file := Path(os.path.abspath(self.folder / name))).is_file():
                    yield Place(file, int(line))
        for frame, number in reversed(list(traceback.walk_tb(error.__traceback__))):
            # Where numba lets a plain Python error through, its own objects still know the line.
            for holder in (error, frame.f_locals.get("self")):
                location: Any = getattr(holder, "__dict__", {}).get("loc")
                if getattr(location, "line", None):
                    yield Place(Path(location.filename), location.line)
            yield Place(Path(frame.f_code.co_filename), number)

    def refusals(self, ptxas_said: str, statements: list[Statement]) -> list[Problem]:
        """One for each line of the source."""
        problems: dict[int | None, Problem] = {}
        for line, text in re.findall(r"(?:line (\d+); )?(?:error|fatal) *: (.*)", ptxas_said):
            if line or not problems:
                places = statements[int(line) - 1].places if line else ()
                message = f"CUDA 10.0 on sm_53 cannot take this: {text}"
                problem = self.at(places, message, f"Do without it. {_SUPPORTED}")
                problems.setdefault(problem.line, problem)
        return list(problems.values()) or [self.at((), f"ptxas failed: {ptxas_said.strip()}", _SUPPORTED)]


def _cause(message: str) -> str:
    """numba's explanation on one line, without the quoted source and the list of overloads it tried."""
    head = re.split(r"\n\s*(?:File \"|There are \d+ candidate|During: )", message)[0]
    head = re.sub(r" at 0x\w+|>>> ", "", head)
    return " ".join(" ".join(line for line in head.splitlines() if not _BOILERPLATE.match(line)).split())
