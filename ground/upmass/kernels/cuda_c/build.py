"""Answers a request for the kernels of a CUDA C module."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from upmass.core.errors import InputError, JobError, Problem
from upmass.kernels import signatures
from upmass.kernels.compiler import float64, gate, ptx
from upmass.kernels.compiler.diagnostics import Diagnostics
from upmass.kernels.cuda_c import module, parameters, plain_char, sharing, unsupported, variables
from upmass.kernels.cuda_c.declarations import Declaration, used_by
from upmass.kernels.cuda_c.sharing import KernelFile
from upmass.kernels.cuda_c.sources import Sources
from upmass.kernels.cuda_c.translation import KernelEntry, translate
from upmass.kernels.debug_info import DebugInfo, key_of
from upmass.kernels.model import CompileRequest, CompileResult, KernelRequest
from upmass.kernels.signatures import Argument

# The board's driver has these, and nothing else is linked.
_DRIVERS_FUNCTIONS = {"vprintf", "__assertfail", "malloc", "free"}
_NOT_FOUND = re.compile("undefined|no member")
_FLOAT64_FIX = (
    "Put an f after each number that meets a float, as in x * 0.1f, and write powf, sqrtf and so on."
)


class _Wanted(NamedTuple):
    """A kernel that the job asks for.

    Attributes:
        name: Its name on board.
        function: Its name in C++.
        signature: Its signature, or None to take each overload with its own parameters.
    """

    name: str
    function: str
    signature: str | None


def build(request: CompileRequest, folder: Path) -> CompileResult:
    try:
        return _ModuleBuild(request, Sources(folder, request.module)).run()
    except JobError as error:
        return CompileResult(request, problems=error.problems)


class _ModuleBuild:
    def __init__(self, request: CompileRequest, sources: Sources) -> None:
        self._request, self._sources = request, sources
        self._definitions: dict[str, list[Declaration]] = {}
        for each in sources.declarations:
            if each.is_kernel and each.is_function:
                self._definitions.setdefault(min(each.names, default=""), []).append(each)
        self._wanted = list(self._by_signature(request.kernels or self._plain_kernels()))
        functions = list(dict.fromkeys(each.function for each in self._wanted))
        self._translation = translate(sources, functions)
        self._whole = self._statements(self._translation.ptx)
        self._with_signed_char = self._statements(self._translation.signed_char_ptx)

    def run(self) -> CompileResult:
        files: list[KernelFile] = []
        problems: list[Problem] = []
        for wanted in self._wanted:
            try:
                for entry, arguments in self._overloads(wanted):
                    number = sum(file.kernel.name == wanted.name for file in files)
                    files.append(self._compile(wanted, number, entry, arguments))
            except JobError as error:
                problems += error.problems
            except InputError as error:
                problems.append(self._diagnostics(wanted).exception(error))
        diagnostics = replace(self._diagnostics(self._wanted[0]), subject="the kernels that share variables")
        files = files if problems else sharing.joined(files, self._whole, diagnostics)
        kernels = [file.kernel for file in files]
        debug = {
            key_of(file.kernel.ptx): DebugInfo("cuda-c", diagnostics.line_map(file.statements))
            for file in files
        }
        hashes, problems = dict(sorted(self._sources.hashes.items())), list(dict.fromkeys(problems))
        return CompileResult(self._request, kernels, hashes, {}, problems, debug, sorted(self._definitions))

    def _statements(self, text: str) -> list[ptx.Statement]:
        # NVRTC takes every file to be in the current folder, its own headers too.
        files = {Path(name).absolute(): self._sources.folder / name for name in self._sources.files}
        return [
            ptx.Statement(line, tuple(ptx.SourceLine(files[file], n) for file, n in places if file in files))
            for line, places in ptx.read(text)
        ]

    def _plain_kernels(self) -> list[KernelRequest]:
        """Return the kernels to compile if the job names none: all that are not templates."""
        if not self._definitions:
            fix = "Name the file that has the kernels. If a macro defines them, give each a signature."
            raise JobError([Problem(self._request.module, None, "it has no __global__ function", fix)])
        names = [name for name, found in self._definitions.items() if not all(x.is_template for x in found)]
        if not names:
            first = self._definitions[min(self._definitions)][0]
            message = "all its kernels are templates"
            raise JobError([Problem(first.file, first.line, message, _template_fix(first))])
        return [KernelRequest(name, name, []) for name in sorted(names)]

    def _by_signature(self, kernels: list[KernelRequest]) -> Iterator[_Wanted]:
        for kernel in kernels:
            texts: list[str | None] = [*kernel.signatures]
            for text in texts or [None]:
                function = signatures.function_in(text or "") or kernel.function
                scopes = {each.scope for each in self._definitions_of(function)}
                if len(scopes) == 1 and "::" not in function.partition("<")[0]:
                    function = scopes.pop() + function
                yield _Wanted(kernel.name, function, text)

    def _definitions_of(self, function: str) -> list[Declaration]:
        return self._definitions.get(signatures.bare_name(function), [])

    def _diagnostics(self, wanted: _Wanted, entry: KernelEntry | None = None) -> Diagnostics:
        """Problems with no line of their own are placed at the definition of the kernel, or of `entry`."""
        found = self._definitions_of(wanted.function)
        if entry:
            found = [each for each in found if each.holds(each.file, entry.overload_line)] or found
        line = entry.overload_line if entry and entry.overload_line else None
        file, line = (found[0].file, found[0].line) if found else (self._request.module, line)
        return Diagnostics(self._sources.folder, f"kernel {wanted.name}", Problem(file, line, "", ""))

    def _overloads(self, wanted: _Wanted) -> list[tuple[KernelEntry, tuple[Argument, ...]]]:
        """Return the kernels that fit, each with its arguments.

        Raises:
            JobError: None fits, or a launch could not tell two apart.
        """
        if not (entries := self._translation.entries[wanted.function]):
            self._refuse_name(wanted)
        given = None if wanted.signature is None else signatures.read(wanted.signature)
        fitting: dict[str, tuple[KernelEntry, tuple[Argument, ...]]] = {}
        misfits = []
        for entry in entries:
            try:
                sizes = module.parameter_sizes(module.entry(self._whole, entry.symbol))
                arguments = parameters.fit(given, parameters.of_kernel(entry.description, sizes))
            except InputError as error:
                misfits.append(self._diagnostics(wanted, entry).exception(error))
                continue
            if (text := ", ".join(map(parameters.as_a_launch_sees, arguments))) in fitting:
                message = f"an earlier overload also takes ({text}) from Python, so a launch could not choose"
                fix = "Rename one of them."
                if arguments != fitting[text][1]:
                    signature = ", ".join(map(str, arguments))
                    fix += f' Or pick one under [kernels.signatures], as in {wanted.name} = "{signature}".'
                raise JobError([self._diagnostics(wanted, entry).at((), message, fix)])
            fitting[text] = entry, arguments
        if misfits and (given is None or not fitting):
            raise JobError(misfits)
        return list(fitting.values())

    def _refuse_name(self, wanted: _Wanted) -> None:
        """Explain why a name is no kernel. The caller of `build` reports a name that the module lacks."""
        found, reason = self._definitions_of(wanted.function), self._translation.refused[wanted.function]
        # A kernel that the job did not name may be under a false #if.
        may_be_absent = not self._request.kernels and any(self._translation.entries.values())
        if not found or (may_be_absent and _NOT_FOUND.search(reason)):
            return
        templates = [each for each in found if each.is_template]
        if _NOT_FOUND.search(reason) or not templates:
            message = f"NVRTC does not find {wanted.function}: {reason}"
            raise InputError(message, "Check its namespace and its arguments, and any #if around it.")
        message = f"it is a template, and {wanted.function} does not pick exactly one instance of it"
        rename = " If two templates of this name take those values, rename one." if templates[1:] else ""
        raise InputError(message, _template_fix(templates[0]) + rename)

    def _compile(
        self, wanted: _Wanted, number: int, entry: KernelEntry, arguments: tuple[Argument, ...]
    ) -> KernelFile:
        gate.check_name(wanted.name)
        diagnostics, declarations = self._diagnostics(wanted, entry), self._sources.declarations
        own = module.only_kernel(self._whole, entry.symbol)
        _check_support(own, diagnostics)
        used = list(variables.used_in(own, declarations))
        names = {variable.symbol: variable.name for variable in used}
        for name, count in Counter([wanted.name, *names.values()]).items():
            if count > 1:
                message = f"it uses a variable {name}, and it or another of its variables has that name too"
                raise InputError(message, "Rename the variable: on board, names have no namespace.")
        statements = ptx.finish(own, wanted.name, module.layout_of(arguments), None, names)
        statements = gate.with_header(statements, arguments, **variables.for_header(used))
        text = wanted.signature or ", ".join(map(str, arguments))
        kernel = gate.assemble(statements, wanted.name, text, number, diagnostics)
        signed = module.only_kernel(self._with_signed_char, entry.symbol)
        warnings = [*self._translation.warnings, *plain_char.warnings(own, signed, diagnostics)]
        if not float64.is_asked_for(arguments) and "double" not in wanted.function:
            warnings += self._float64_warnings(statements, diagnostics)
        kernel, changeable = replace(kernel, warnings=warnings), variables.changeable(own, declarations)
        return KernelFile(kernel, statements, entry.symbol, arguments, used, changeable)

    def _float64_warnings(self, statements: list[ptx.Statement], diagnostics: Diagnostics) -> list[Problem]:
        """Warn of each line that computes in float64, unless its function or a caller names `double`."""
        declarations = self._sources.declarations
        types = [each for each in declarations if each.head & {"typedef", "using"}]
        intended = [
            each for each in declarations if each.is_function and "double" in used_by(each.words, types)
        ]
        lines = set()
        for chain in float64.call_chains(statements, diagnostics):
            places = [(file.relative_to(diagnostics.folder).as_posix(), line) for file, line in chain]
            if not any(each.holds(*place) for each in intended for place in places):
                lines.add(chain[0])
        return [float64.warning(line, _FLOAT64_FIX, diagnostics) for line in sorted(lines)]


def _why_not_linked(function: str) -> tuple[str, str]:
    message = f"it calls {module.unmangled(function)}, which no device code of this module defines"
    return message, "Mark its definition __device__, and #include the file that has it: nothing is linked."


def _check_support(statements: list[ptx.Statement], diagnostics: Diagnostics) -> None:
    gate.check_linking(statements, _DRIVERS_FUNCTIONS, _why_not_linked, diagnostics)
    for text, places in statements:
        if feature := unsupported.in_ptx(text):
            raise JobError([diagnostics.at(places, feature.message, feature.fix)])


def _template_fix(template: Declaration) -> str:
    (name,) = template.names
    head = " ".join(token.text for token in template.tokens).partition(">")[0] + ">"
    listed = ", ".join(re.findall(r"(\w+) ?(?:=[^,>]*)?[,>]", head))
    return (
        f'Under [kernels.signatures], write {name} = "{name}<{listed}>(...)", with a value for each of'
        " those, and the types of its arguments in the brackets."
    )
