"""Turns NVRTC's errors and warnings into problems at the job's own lines, each with a way out."""

import re
from collections.abc import Iterator, Mapping

from upmass.core.board import BOARD
from upmass.core.errors import Problem
from upmass.kernels.cuda_c import unsupported
from upmass.kernels.cuda_c.declarations import Declaration
from upmass.kernels.cuda_c.nvrtc import Compilation, Message
from upmass.kernels.cuda_c.sources import LEFT_OUT, Sources

_UNDEFINED_NAME = re.compile(r'(?<=")\w+(?=" is undefined)|(?<=has no member ")\w+')
_UNDEFINED_VALUE = re.compile("missing return statement|used before its value is set")
_MAY_NEED_A_HEADER = re.compile('undefined|followed by "::"|no operator|incomplete type|not a template')


class Messages:
    """What NVRTC said in one compilation.

    Args:
        left_out: The declarations that it did not see, each with the error for which it was left out, if any.
    """

    def __init__(
        self, result: Compilation, sources: Sources, left_out: Mapping[Declaration, Message | None]
    ) -> None:
        self._result, self._sources, self._left_out = result, sources, left_out

    def place(self, message: Message) -> tuple[str, int] | None:
        return next((place for place in message.places if place[0] in self._sources.files), None)

    def errors(self) -> list[Message]:
        """Return the errors in the job's files, or else all of them."""
        # NVRTC drops some anonymous structs with a warning, which would move the members after them.
        errors = self._result.errors + list(filter(self._is_dropped_struct, self._result.warnings))
        return list(filter(self.place, errors)) or errors

    def problems(self) -> list[Problem]:
        """Return one problem for each line. Unsupported features hide the errors that follow from them."""
        found: dict[str, Problem] = {}
        causes = list(map(self._first_cause, self.errors()))
        for error in [each for each in causes if unsupported.in_source(self._line(each))] or causes:
            problem = self._explain(error)
            if problem.place not in found or '"__global__" does not apply' in found[problem.place].message:
                found[problem.place] = problem
        return list(found.values())

    def warnings(self) -> Iterator[Problem]:
        for header, (file, line) in self._missing_headers():
            if header.startswith('"'):
                message = f"{header} is not in the job's folder, so the kernels were compiled without it"
                fix = "Copy it into the job's folder, or remove this line if only host code needs it."
                yield Problem(file, line, message, fix, "warning")
        # The compiler picks a value for what has none, so a rehearsal cannot find these faults.
        for warning in self._result.warnings:
            if _UNDEFINED_VALUE.search(warning.text) and (place := self.place(warning)):
                yield Problem(*place, warning.text, "Give it a value on every path.", "warning")

    def _line(self, message: Message) -> str:
        if not (place := self.place(message)):
            return ""
        return "".join(self._sources.files[place[0]].text.split("\n")[place[1] - 1 : place[1]])

    def _is_dropped_struct(self, message: Message) -> bool:
        return "does not declare anything" in message.text and "struct" in self._line(message)

    def _left_out_declaration(self, error: Message) -> Declaration | None:
        """Return the declaration of the name that this error calls undefined, if we left that out."""
        name = _UNDEFINED_NAME.search(error.text)
        return next((each for each in self._left_out if name and name[0] in each.names), None)

    def _first_cause(self, error: Message) -> Message:
        """Trace an undefined type or variable back to the error for which it was left out."""
        for _ in self._left_out:
            declaration = self._left_out_declaration(error)
            if not declaration or declaration.is_function:
                break
            error = self._left_out[declaration] or error
        return error

    def _explain(self, error: Message) -> Problem:
        file, line = self.place(error) or (self._sources.module, None)
        if (host := self._left_out_declaration(error)) and host.is_function:
            message = f"a kernel uses {min(host.names)}, which is host code ({host.file}:{host.line})"
            return Problem(file, line, message, "Mark it __device__, or do its work in the job's Python.")
        if feature := unsupported.in_source(self._line(error)):
            return Problem(file, line, f"{feature.message} ({error.text})", feature.fix)
        headers = ", ".join(dict.fromkeys(header for header, _ in self._missing_headers()))
        if self._is_dropped_struct(error):
            message = "NVRTC cannot compile this anonymous struct"
            return Problem(file, line, message, "Put a member's name after its closing brace.")
        if 'overloaded function "atomicAdd"' in error.text:
            fix = (
                f"{BOARD.sm} adds only int, unsigned, unsigned long long and float."
                " For others, use atomicCAS."
            )
        elif headers and _MAY_NEED_A_HEADER.search(error.text):
            fix = f"If it needs a header, copy that into the job's folder. Not found: {headers}."
        elif _UNDEFINED_NAME.search(error.text):
            fix = "Declare it above this line. If nvcc's -D option gave it, #define it in the file."
        else:
            fix = "Change that line. See what CUDA C may use in docs/reference/kernels.md."
        return Problem(file, line, error.text, fix)

    def _missing_headers(self) -> list[tuple[str, tuple[str, int]]]:
        found = ((each.text.partition(f"{LEFT_OUT} ")[2], each.places[0]) for each in self._result.warnings)
        return [(header, place) for header, place in dict.fromkeys(found) if header]
