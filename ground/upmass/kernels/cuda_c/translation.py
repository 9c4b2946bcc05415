"""Compiles a module without its host code: what NVRTC objects to is left out, if no kernel needs it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from upmass.core.errors import JobError, Problem
from upmass.kernels.cuda_c import dwarf, module, nvrtc, plain_char
from upmass.kernels.cuda_c.declarations import Declaration, used_by
from upmass.kernels.cuda_c.messages import Messages
from upmass.kernels.cuda_c.sources import Sources

# After the module, we add a line for each wanted kernel under this file name. Its errors are about the name.
_WANTED = "upmass.toml"
_DESIGNATOR = re.compile(r"(?:^|[{,])\s*\.[A-Za-z_]\w*\s*[={]", re.M)


class KernelEntry(NamedTuple):
    """A kernel in NVRTC's PTX.

    Attributes:
        description: The debug data of a function with its parameters.
        overload_line: Where it is defined, if it is one of several with its name.
    """

    symbol: str
    description: dwarf.DwarfNode
    overload_line: int = 0


@dataclass
class Translation:
    """The result of compiling some of a module's kernels.

    Attributes:
        ptx: The PTX of them all.
        signed_char_ptx: The same as a PC's nvcc would compile it. Empty if the source has no plain char.
        entries: The kernels that each name stands for. An overloaded name has several.
        refused: What NVRTC said of each name that is not exactly one kernel.
    """

    ptx: str
    signed_char_ptx: str
    entries: dict[str, list[KernelEntry]]
    refused: dict[str, str]
    warnings: list[Problem]


def translate(sources: Sources, functions: list[str]) -> Translation:
    """Compile the kernels that these C++ names stand for, such as `image::blur<float, 3>`.

    Raises:
        JobError: Something that a kernel needs has an error.
    """
    try:
        return _Translator(sources, functions, "c++17").run()
    except JobError:
        if not any(_DESIGNATOR.search(file.text) for file in sources.files.values()):
            raise
    # nvcc allows `{.x = 1}` in any standard. NVRTC does only in C++20, which breaks some older code.
    return _Translator(sources, functions, "c++20").run()


class _Translator:
    def __init__(self, sources: Sources, functions: list[str], standard: str) -> None:
        self._sources, self._functions, self._standard = sources, functions, standard
        self._refused: dict[str, str] = {}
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
        self._used = used_by(names, [each for each in declarations if each.may_be_on_device])
        others = [
            each for each in declarations if each.is_kernel and each.is_function and not self._is_needed(each)
        ]
        # Each has the error for which it was left out, if there was one.
        self._left_out: dict[Declaration, nvrtc.Message | None] = dict.fromkeys([*host, *others])

    def run(self) -> Translation:
        """Compile until there is no error. Leaving one thing out may break the host code that uses it."""
        while True:
            result = self._compile(nvrtc.FOR_THE_BOARD)
            messages = Messages(result, self._sources, self._left_out)
            if not (errors := messages.errors()):
                break
            if self._leave_out(errors, messages):
                continue
            if messages.place(errors[0]) or not (refused := self._refused_names(errors)):
                raise JobError(messages.problems())
            self._refused |= refused
        kept = [each for each in self._sources.declarations if each not in self._left_out]
        has_char = plain_char.is_used(self._used, kept, self._sources, self._functions)
        signed = self._compile(nvrtc.WITH_SIGNED_CHAR).ptx if has_char else ""
        return Translation(result.ptx, signed, self._entries(result), self._refused, [*messages.warnings()])

    def _wanted(self) -> list[str]:
        return [function for function in self._functions if function not in self._refused]

    def _compile(self, build: Sequence[str], addressed: str = "") -> nvrtc.Compilation:
        """Ask for each wanted kernel or, given a template, for its instance of the same type."""
        types = {function: f"decltype(upmass::kernel({function}))" for function in self._wanted()}
        with TemporaryDirectory() as scratch:
            lines = [self._sources.write_copy(Path(scratch), self._left_out), f'#line 1 "{_WANTED}"']
            lines += [f"static_assert(sizeof({kernel}) > 0);" for kernel in types.values()]
            addresses = [f"static_cast<{kernel}>(&{addressed or name})" for name, kernel in types.items()]
            options = [f"-std={self._standard}", *build]
            return nvrtc.compile_program("\n".join(lines) + "\n", addresses, Path(scratch), options)

    def _refused_names(self, errors: list[nvrtc.Message]) -> dict[str, str]:
        """Return the first error on each of the lines that name the wanted kernels."""
        wanted = self._wanted()
        return {
            wanted[line - 1]: error.text
            for error in reversed(errors)
            for file, line in error.places
            if file == _WANTED
        }

    def _entries(self, result: nvrtc.Compilation) -> dict[str, list[KernelEntry]]:
        debug = self._compile(nvrtc.WITH_DEBUG_DATA, "upmass::with_parameters")
        if debug.errors:
            raise JobError(Messages(debug, self._sources, self._left_out).problems())
        described = {nvrtc.repeatable(symbol): node for symbol, node in dwarf.functions(debug.ptx).items()}
        entries = {
            function: [KernelEntry(symbol, described[alike])]
            for function, symbol, alike in zip(self._wanted(), result.entries, debug.entries, strict=True)
        }
        # C++ cannot take the address of an overloaded name, but the PTX has every overload.
        symbols = re.findall(r"\.entry ([\w$]+)", result.ptx)
        for function in self._functions:
            overloads = {symbol: described[symbol] for symbol in symbols if module.is_named(symbol, function)}
            if len(overloads) > 1 or function in self._refused:
                entries[function] = [
                    KernelEntry(symbol, node, node.attributes.get(dwarf.Attribute.LINE, 0))
                    for symbol, node in overloads.items()
                ]
        return entries

    def _is_needed(self, declaration: Declaration) -> bool:
        """Whether leaving it out could silently change a kernel, by making it use another overload.

        If a kernel needs anything else that is left out, NVRTC says that it is undefined.
        """
        if declaration.tokens[0].text == "template" and declaration.tokens[1].text != "<":
            return False  # It only instantiates a template, which NVRTC does itself where it must.
        is_named = not declaration.names or bool(declaration.names & self._used)
        return is_named and (declaration.is_device_code or declaration.is_specialisation)

    def _leave_out(self, errors: list[nvrtc.Message], messages: Messages) -> bool:
        """Leave out each declaration that has an error and is not needed. Return whether there was one."""
        count = len(self._left_out)
        for error in errors:
            place = messages.place(error)
            around = [each for each in self._sources.declarations if place and each.holds(*place)]
            if place and place == error.places[0]:
                around = [each for each in around if each.spans(place[1], error.column)] or around
            # A member function is left out alone, and its class stays.
            around = [each for each in around if each.is_member] or around
            for declaration in around:
                if not self._is_needed(declaration):
                    self._left_out.setdefault(declaration, error)
        return len(self._left_out) > count
