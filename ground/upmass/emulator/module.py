"""A PTX module that one process has loaded: its variables, its kernels and their checked builds."""

import json
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from upmass.emulator.errors import NOT_FOUND, JobFault, UnsupportedFeature
from upmass.emulator.memory import Memory
from upmass.emulator.options import Caches
from upmass.emulator.ptx.parser import parse
from upmass.emulator.ptx.syntax import BITS, Address, Immediate, Module, Operand, PtxVariable
from upmass.emulator.runtime import state as s
from upmass.emulator.translated import TranslatedKernel
from upmass.kernels import Argument, find_debug_info, signatures


@dataclass(frozen=True)
class LoadedKernel:
    """A kernel that is ready to launch. Its results depend only on the uploaded PTX.

    Attributes:
        arguments: Their types, from the PTX's header. None for PTX that upmass did not compile.
        allowed: The kinds of finding that the job allows in it.
        unchecked: A note on what cannot be checked or shown because its debug file is missing.
    """

    name: str
    flown: TranslatedKernel
    checked: TranslatedKernel | None
    arguments: list[Argument] | None
    allowed: frozenset[str]
    unchecked: str

    def named(self, name: str, allowed: Iterable[str]) -> "LoadedKernel":
        """The kernel under the name that its source gives it, with the findings that are allowed in it."""
        flown = copy(self.flown)
        flown.name = name
        return replace(self, name=name, flown=flown, allowed=frozenset(allowed))


class ModuleImage:
    """The parsed text of a module, which processes share. Kernels are translated when first asked for.

    Args:
        lines: For a whole program, the source line of each line of the PTX.
        registers: For a whole program, how many registers each kernel uses.
    """

    def __init__(
        self, ptx: bytes, caches: Caches, lines: Sequence[str], registers: Mapping[str, int]
    ) -> None:
        if ptx.startswith((b"\x7fELF", b"P\xedU\xba")):
            raise UnsupportedFeature("a module of machine code. Load PTX instead")
        self._ptx, self._caches, self._lines, self._registers = ptx, caches, lines, registers
        self.module = parse(ptx.decode("latin-1"))
        self._kernels: dict[str, LoadedKernel] = {}

    def kernel(self, name: str) -> LoadedKernel:
        if name not in self._kernels:
            if name not in self.module.functions or not self.module.functions[name].is_kernel:
                raise JobFault(f"the PTX has no kernel named {name}", NOT_FOUND)
            self._kernels[name] = self._translate(name)
        return self._kernels[name]

    def _translate(self, name: str) -> LoadedKernel:
        first_line = self._ptx.partition(b"\n")[0]
        header = json.loads(first_line[2:]) if first_line.startswith(b'//{"') else {}
        # A module of kernels that share variables has a header for each.
        header = header["entries"][name] if "entries" in header else header
        arguments = [signatures.from_header(*each) for each in header["args"]] if header else None
        info = find_debug_info(self._ptx, Path(self._caches.debug_info))
        cache = Path(self._caches.machine_code)
        lines = info.lines if info else self._lines
        flown = TranslatedKernel(self._ptx, self.module, name, cache, lines)
        flown.registers = self._registers.get(name, flown.registers)
        checked = None
        if build := info and info.checked:
            checked = TranslatedKernel(
                build.ptx, parse(build.ptx.decode()), name, cache, build.lines, build.checks
            )
        unchecked = []
        if not info and any(leaf.ndim > 0 for each in arguments or () for leaf in each.leaves()):
            unchecked.append("indices past an inner axis, negative indices and asserts went unchecked")
        if not any(lines):
            unchecked.append("findings name lines of its PTX, not of its source")
        note = ""
        if unchecked:
            note = (
                f"This machine has no debug information for kernel {name}, so {', and '.join(unchecked)}."
                " For a kernel in the job file, `upmass check` provides it."
            )
        # In a module of several kernels, the second signature of `blur` is the entry `blur$1`.
        flown.name = name.partition("$")[0] if header else name
        return LoadedKernel(flown.name, flown, checked, arguments, frozenset(header.get("allow", ())), note)


class LoadedModule:
    """An image with its global and constant variables in one process's memory.

    Args:
        placed: The addresses of the variables that have their memory already, by name.
    """

    def __init__(self, image: ModuleImage, memory: Memory, placed: Mapping[str, int] = {}) -> None:
        self.image, self._memory, self._placed = image, memory, placed
        self._addresses: dict[PtxVariable, int] = {}
        self._place(image.module)

    def addresses(self, program: TranslatedKernel) -> list[int]:
        self._place(program.layout.module)
        return [self._addresses[variable] for variable in program.layout.variables]

    def find(self, name: str) -> tuple[int, int]:
        """The address and the size of a variable."""
        for variable in self.image.module.variables:
            if variable.name == name and variable in self._addresses:
                return self._addresses[variable], variable.size
        raise JobFault(f"the PTX has no variable named {name}", NOT_FOUND)

    def _place(self, module: Module) -> None:
        new = [
            each
            for each in module.variables
            if each.space in ("global", "const") and each not in self._addresses
        ]
        for each in new:
            self._addresses[each] = self._placed.get(each.name) or self._memory.allocate(each.size or 1)
        for variable in new:
            size = BITS[variable.type] // 8
            initial = b"".join(
                (self._bits(item, variable.type) % 256**size).to_bytes(size, "little")
                for item in variable.initial
            )
            target = self._memory.view(self._addresses[variable], variable.size, "a variable")
            target.data[:] = np.frombuffer(initial.ljust(variable.size, b"\0"), np.uint8)
            target.shadow[:] = s.WRITTEN

    def _bits(self, item: Operand, kind: str) -> int:
        match item:
            case Immediate():
                return item.bits_as(kind)
            case Address(base, offset):
                return self._bits(base, kind) + offset
            case PtxVariable():
                return self._addresses[item]
        # This is a function's address. Any value will do, because a call through a pointer is refused.
        return 0
