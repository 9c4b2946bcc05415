"""The steps of a job that is one .cu file: the board's nvcc builds it, and it runs."""

import re
from pathlib import Path

from upmass.core.board import BOARD
from upmass.core.errors import InputError
from upmass.job.spec import StepSpec

# The option that nvcc needs when the source matches each pattern.
_LIBRARIES = {
    r'include\s*[<"]cublas': "-lcublas",
    r'include\s*[<"]cufft': "-lcufft",
    r'include\s*[<"]curand\.h': "-lcurand",
    r'include\s*[<"]cusparse': "-lcusparse",
    r'include\s*[<"]cusolver': "-lcusolver",
    r'include\s*[<"]cudnn': "-lcudnn",
    r'include\s*[<"]omp\.h': "-Xcompiler=-fopenmp",
    r"\bcuInit\s*\(": "-lcuda",
}


def cuda_program_steps(source: Path, text: str, argument: str) -> list[StepSpec]:
    """Return the build and run steps. `argument` is the file's name, in a form that cannot be an option."""
    code = re.sub(r"//[^\n]*|/\*.*?(?:\*/|\Z)", "", text, flags=re.DOTALL)
    if not re.search(r"\bmain\s*\(", code):
        raise InputError(
            f"{source} has no main(), so it is no program.",
            "Add one. To launch its kernels from Python instead, start from `upmass init DIR --cuda-c`.",
        )
    if re.search(r"""["$`\\,]""", argument):
        raise InputError(f"nvcc cannot take a file named {source.name!a}.", "Rename it.")
    libraries = [option for sign, option in _LIBRARIES.items() if re.search(sign, code)]
    options = [f"-arch={BOARD.sm}", "-O2", f"-std={BOARD.nvcc_standards[-1]}", "--expt-extended-lambda"]
    return [
        StepSpec(name="build", run=["nvcc", *options, argument, "-o", "program", *libraries]),
        StepSpec(name="run", run=["./program"]),
    ]
