"""Compiles a module without its host code: what NVRTC objects to is left out, if no kernel needs it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from upmass.core.errors import JobError, Problem
from upmass.kernels.cuda_c import nvrtc, parameters
from upmass.kernels.cuda_c.declarations import Declaration, used_by
from upmass.kernels.cuda_c.sources import LEFT_OUT, Sources

_PROBES = "upmass.toml"
_SUPPORTED = "See what CUDA C may use in docs/reference/kernels.md."
_ANONYMOUS = "NVRTC has no anonymous structs: put a member's name after its closing brace."
_UNDEFINED_VALUE = re.compile("missing return statement|used before its value is set")
# For words on a line that has an error.
_FIXES = {
    r"<<<": "The board cannot launch a kernel from a kernel: launch both from the job's Python.",
    r"\b(texture|surface)\s*<": "Textures are not supported: pass the array as a pointer.",
    r"\bcuda[A-Z]\w+\(": "A kernel cannot call CUDA's runtime on the board: do that in the job's Python.",
    r"\batomic\w+_(system|block)\b": "sm_53 has only the plain atomic functions, such as atomicAdd.",
    r"\bcurand": "cuRAND is not supported: write a small generator, or pass random numbers in an array.",
    r"\b(thrust|cub)::": "Thrust and CUB are not supported: write that step in the kernel.",
}


@dataclass
class Translation:
    """The result of compiling some of a module's kernels.

    Attributes:
        ptx: The PTX of them all.
        entries: For each kernel that was found, the number of its probe and its name in the PTX.
        refused: What NVRTC said of each name that is not one kernel.
    """

    ptx: str = ""
    entries: dict[str, tuple[int, str]] = field(default_factory=dict)
    refused: dict[str, str] = field(default_factory=dict)
    warnings: list[Problem] = field(default_factory=list)


class Translator:
    """Compiles the kernels that these C++ names stand for, such as `image::blur<float, 3>`."""

    def __init__(self, sources: Sources, functions: list[str]) -> None:
        self._sources, self._functions = sources, functions
        declarations = sources.declarations
        # The definition of a device function need not repeat the `__device__` of its prototype.
        on_device = {name for each in declarations if each.is_device_code for name in each.names}
        host = [
            each
            for each in declarations
            if each.is_function and not (each.is_device_code or each.is_member or each.names & on_device)
            if not any(token.text == "::" for token in each.tokens[:12])
        ]
        names = re.findall(r"\w+", " ".join(functions))
        self._used = used_by(names, [each for each in declarations if self._may_be_needed(each)])
        others = [
            each for each in declarations if each.is_kernel and each.is_function and not self._is_needed(each)
        ]
        # With each, the error for which it was left out, if any.
        self._left_out: dict[Declaration, nvrtc.Message | None] = dict.fromkeys([*host, *others])

    def run(self) -> Translation:
        """Compile again and again, as leaving one thing out may break the host code that uses it.

        Raises:
            JobError: Something that a kernel needs has an error.
        """
        refused: dict[str, str] = {}
        while True:
            functions = [function for function in self._functions if function not in refused]
            result = self._compile(functions)
            # NVRTC drops an anonymous struct with a warning, which would move the members after it.
            errors = result.errors + [each for each in result.warnings if self._is_anonymous_struct(each)]
            if not errors:
                entries = dict(zip(functions, enumerate(result.entries), strict=True))
                warnings = [*self._missing_headers(result), *self._undefined_values(result)]
                return Translation(result.ptx, entries, refused, warnings)
            errors = [error for error in errors if self._place(error)] or errors
            if self._leave_out(errors):
                continue
            if self._place(errors[0]) or not (lines := _probe_lines(errors)):
                raise JobError(self._problems(errors, result))
            refused |= {functions[line - 1]: text for line, text in lines.items()}

    def _compile(self, functions: list[str]) -> nvrtc.Compilation:
        with TemporaryDirectory() as scratch:
            lines = [self._sources.write_copy(Path(scratch), self._left_out), f'#line 1 "{_PROBES}"']
            lines += [parameters.probe(function, number) for number, function in enumerate(functions)]
            addresses = [parameters.address(function) for function in functions]
            return nvrtc.compile_program("\n".join(lines) + "\n", addresses, Path(scratch))

    @staticmethod
    def _may_be_needed(declaration: Declaration) -> bool:
        return declaration.is_device_code or not declaration.is_function

    def _is_needed(self, declaration: Declaration) -> bool:
        """Whether leaving it out could change a kernel in silence, as another overload would be taken.

        If a kernel needs anything else that is left out, NVRTC says that it is undefined.
        """
        if declaration.tokens[0].text == "template" and declaration.tokens[1].text != "<":
            return False  # It only instantiates a template, which NVRTC does itself where it must.
        is_specialisation = "template" in declaration.head and "(" not in declaration.head
        is_named = not declaration.names or bool(declaration.names & self._used)
        return is_named and (declaration.is_device_code or is_specialisation)

    def _leave_out(self, errors: list[nvrtc.Message]) -> bool:
        """Leave out each declaration that has an error and is not needed. Return whether there was one."""
        count = len(self._left_out)
        for error in errors:
            place = self._place(error)
            around = [each for each in self._sources.declarations if place and each.holds(*place)]
            if place and place == error.places[0]:
                around = [each for each in around if each.spans(place[1], error.column)] or around
            # A member function is left out alone, and its class stays.
            around = [each for each in around if each.is_member] or around
            for declaration in around:
                if not self._is_needed(declaration):
                    self._left_out.setdefault(declaration, error)
        return len(self._left_out) > count

    def _place(self, message: nvrtc.Message) -> tuple[str, int] | None:
        return next((place for place in message.places if place[0] in self._sources.files), None)

    def _line(self, message: nvrtc.Message) -> str:
        place = self._place(message)
        return (
            "".join(self._sources.files[place[0]].text.split("\n")[place[1] - 1 : place[1]]) if place else ""
        )

    def _is_anonymous_struct(self, message: nvrtc.Message) -> bool:
        return "does not declare anything" in message.text and "struct" in self._line(message)

    def _problems(self, errors: list[nvrtc.Message], result: nvrtc.Compilation) -> list[Problem]:
        """Return one problem for each line. What is not supported hides the errors that follow from it."""
        found: dict[str, Problem] = {}
        for error in errors:
            problem = self._explain(error, result)
            if problem.place not in found or '"__global__" does not apply' in found[problem.place].message:
                found[problem.place] = problem
        return [each for each in found.values() if each.fix in (*_FIXES.values(), _ANONYMOUS)] or list(
            found.values()
        )

    def _explain(self, error: nvrtc.Message, result: nvrtc.Compilation, depth: int = 0) -> Problem:
        """Return the problem for an error, or for the earlier one that made its name undefined."""
        file, line = self._place(error) or (self._sources.module, None)
        undefined = re.search(r'(?<=")\w+(?=" is undefined)|(?<=has no member ")\w+', error.text)
        for declaration, cause in self._left_out.items():
            if undefined and undefined[0] in declaration.names and depth < len(self._left_out):
                if cause and not declaration.is_function:
                    return self._explain(cause, result, depth + 1)
                place = f"{declaration.file}:{declaration.line}"
                message = f"a kernel uses {undefined[0]}, which is host code ({place})"
                return Problem(file, line, message, "Mark it __device__, or do its work in the job's Python.")
        fix = next((fix for words, fix in _FIXES.items() if re.search(words, self._line(error))), "")
        headers = ", ".join(dict.fromkeys(header for header, _ in _headers_left_out(result)))
        if self._is_anonymous_struct(error):
            fix = _ANONYMOUS
        elif 'overloaded function "atomicAdd"' in error.text:
            fix = (
                "sm_53 adds only int, unsigned, unsigned long long and float: for others, loop on atomicCAS."
            )
        elif headers and not fix and re.search('undefined|followed by "::"|no operator', error.text):
            fix = f"If it needs a header, copy that into the job's folder. Not found: {headers}."
        return Problem(file, line, error.text, fix or f"Change that line. {_SUPPORTED}")

    def _undefined_values(self, result: nvrtc.Compilation) -> Iterator[Problem]:
        """Pass these warnings on, because the PTX has a made-up value there that no rehearsal can notice."""
        for warning in result.warnings:
            if _UNDEFINED_VALUE.search(warning.text) and (place := self._place(warning)):
                yield Problem(*place, warning.text, "Give it a value on every path.", "warning")

    def _missing_headers(self, result: nvrtc.Compilation) -> Iterator[Problem]:
        for header, (file, line) in _headers_left_out(result):
            if header.startswith('"'):
                message = f"{header} is not in the job's folder, so the kernels were compiled without it"
                fix = "Copy it into the job's folder, or remove this line if only host code needs it."
                yield Problem(file, line, message, fix, "warning")


def _headers_left_out(result: nvrtc.Compilation) -> list[tuple[str, tuple[str, int]]]:
    found = ((warning.text.partition(f"{LEFT_OUT} ")[2], warning.places[0]) for warning in result.warnings)
    return [(header, place) for header, place in dict.fromkeys(found) if header]


def _probe_lines(errors: list[nvrtc.Message]) -> dict[int, str]:
    return {line: error.text for error in reversed(errors) for file, line in error.places if file == _PROBES}
