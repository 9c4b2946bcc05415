"""One kernel of a PTX module, translated for this machine."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from upmass.emulator.layout import KernelLayout
from upmass.emulator.native import NativeCode
from upmass.emulator.ptx.syntax import Module
from upmass.kernels import Check, count_registers

# The prefix of a source line in NVIDIA's own code, where no line of the job's can be named.
IN_LIBRARY = "NVIDIA's "


class TranslatedKernel:
    """
    Args:
        module: `ptx`, parsed.
        lines: The source line of each line of the PTX, where that is known.
        checks: Given for a checked build. Such a build does not track unwritten memory.

    Attributes:
        address: The address of the function that runs one thread.
        registers: How many registers one thread uses on the board, or 0 if that is unknown.
    """

    def __init__(
        self,
        ptx: bytes,
        module: Module,
        name: str,
        cache: Path,
        lines: Sequence[str] = (),
        checks: Sequence[Check] | None = None,
    ) -> None:
        self.name, self.checks, self._lines = name, checks, lines
        self.is_checked_build = checks is not None
        self.instructions = module.instructions
        self.layout = KernelLayout(module, module.functions[name])

        def build() -> tuple[str, dict[str, Any]]:
            from upmass.emulator.translator import translate

            text, unsupported = translate(self.layout, tracks_unwritten=not self.is_checked_build)
            is_alone = sum(function.is_kernel for function in module.functions.values()) == 1
            registers = count_registers(ptx) if is_alone and not self.is_checked_build else 0
            return text, {"unsupported": unsupported, "registers": registers}

        self._code = NativeCode(
            cache, f"{name} {self.is_checked_build} ".encode() + ptx, ["run_thread"], build
        )
        self.address = self._code.addresses["run_thread"]
        self.registers: int = self._code.facts["registers"]

    def unsupported(self, site: int) -> str:
        """The feature that keeps the emulator from running the instruction at this site."""
        return str(self._code.facts["unsupported"][str(site)])

    def place(self, site: int) -> str:
        line = self.instructions[site].line
        return (self._lines[line] if line < len(self._lines) else "") or f"line {line + 1} of its PTX"
