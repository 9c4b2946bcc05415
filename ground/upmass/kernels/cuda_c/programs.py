"""Checks the kernels of CUDA programs that a job builds on board with nvcc."""

from collections.abc import Mapping
from pathlib import Path

from upmass.core.disk import scratch_folder, write_whole
from upmass.core.errors import JobError, Problem
from upmass.kernels import compiler
from upmass.kernels.cuda_c import plain_char
from upmass.kernels.cuda_c.declarations import used_by
from upmass.kernels.cuda_c.sources import Sources
from upmass.kernels.model import CompileRequest

_SOURCES = (".cu", ".cuh", ".h", ".hpp", ".inl", ".inc")


def char_warnings(files: Mapping[str, bytes]) -> list[Problem]:
    """Warn of the kernels in these files, given by path, whose results depend on char being unsigned.

    Templates are passed over, and so is whatever NVRTC cannot compile, since nvcc may well accept it.
    """
    programs = [path for path in files if path.endswith(".cu")]
    if not programs or compiler.missing("cuda-c"):
        return []
    with scratch_folder() as scratch:
        folder = Path(scratch).resolve()
        write_whole({folder / path: data for path, data in files.items() if path.endswith(_SOURCES)})
        results = [
            compiler.run(CompileRequest(path, ".", [], "cuda-c"), folder)
            for path in programs
            if _kernels_use_char(folder, path)
        ]
    warnings = (warning for result in results for kernel in result.kernels for warning in kernel.warnings)
    return [warning for warning in dict.fromkeys(warnings) if warning.fix == plain_char.FIX]


def _kernels_use_char(folder: Path, path: str) -> bool:
    try:
        sources = Sources(folder, path)
    except JobError:
        return False
    code = [each for each in sources.declarations if each.may_be_on_device]
    kernels = [name for each in code if each.is_kernel for name in each.names]
    return bool(kernels) and plain_char.is_used(used_by(kernels, code), code, sources, [])
