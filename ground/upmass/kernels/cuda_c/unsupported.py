"""The parts of CUDA that kernels cannot use with upmass, each with what to do in its place."""

import re
from typing import NamedTuple

from upmass.core.board import BOARD

_OR_LEAVE_OUT = "To do without this kernel, name only the others under [kernels.signatures]."


class Feature(NamedTuple):
    """One such part.

    Attributes:
        in_source: Matches a line of C++ that uses it. Only lines that NVRTC refuses are searched.
        in_ptx: Matches an instruction that uses it, where NVRTC accepts it.
    """

    message: str
    advice: str
    in_source: str = ""
    in_ptx: str = ""

    @property
    def fix(self) -> str:
        return f"{self.advice} {_OR_LEAVE_OUT}"


_FEATURES = [
    Feature("the board cannot launch a kernel from a kernel", "Launch both from the job's Python.", "<<<"),
    Feature(
        "textures and surfaces are not supported",
        "Pass the array as a pointer, and index it.",
        r"\b(texture|surface)\s*<",
        r"(tex|tld4|txq|suld|sust)\.",
    ),
    Feature("a grid cannot synchronise on the board", "Split the kernel at grid.sync().", "", r".*%envreg"),
    Feature(
        "a kernel cannot call CUDA's runtime on the board",
        "Do that in the job's Python.",
        r"\bcuda(Malloc|Free|Mem|Device|Stream|Event|Get|Peek)\w*\s*\(",
    ),
    Feature(
        f"{BOARD.sm} has no atomic functions that end in _system or _block",
        "Remove that ending.",
        r"\batomic\w+_(system|block)\b",
    ),
    Feature("cuRAND is not supported", "Pass random numbers in an array, or write a generator.", r"\bcurand"),
    Feature(
        "CUB is not supported",
        "Write that step with shared memory and warp shuffles.",
        r"\bcub::|\b(Block|Warp)(Reduce|Scan|Load|Store|RadixSort|Histogram|Exchange)\s*<",
    ),
    Feature(
        "of Thrust, only thrust::complex is supported",
        "Write that step as a loop in the kernel.",
        r"\bthrust::(?!(complex|abs|arg|norm|conj|polar|proj|exp|log(10)?|pow|sqrt|a?(sin|cos|tan)h?)\b)",
    ),
]


def in_source(line: str) -> Feature | None:
    return next((each for each in _FEATURES if each.in_source and re.search(each.in_source, line)), None)


def in_ptx(statement: str) -> Feature | None:
    return next((each for each in _FEATURES if each.in_ptx and re.match(each.in_ptx, statement)), None)
