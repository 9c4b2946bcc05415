"""The compiler. It runs in a child process, because it alters numba, runs the user's code, and may crash."""

import io
import os
import pickle
import subprocess
import sys
from importlib import metadata, util
from pathlib import Path
from typing import Any

from upmass.core.disk import scratch_folder
from upmass.core.errors import Problem
from upmass.kernels.compiler import sandbox
from upmass.kernels.compiler.workspace import CompilerWorkspace
from upmass.kernels.debug_info import Check, CheckedBuild, DebugInfo, Language
from upmass.kernels.model import CompiledKernel, CompileRequest, CompileResult, KernelRequest

NVCC_WHEEL = "nvidia-cuda-nvcc-cu12"
PINNED = {"numba": "0.65.1", "llvmlite": "0.47.0", NVCC_WHEEL: "12.4.131"}
# Changing this makes every job's compiled/ folder stale, even on machines that cannot compile, unless the
# old value goes into OUTDATED_VERSIONS. Raise the last number only if earlier PTX may be wrong.
VERSION = ", ".join(f"{name} {version}" for name, version in PINNED.items()) + ", recipe 2"
NVRTC_WHEEL = "nvidia-cuda-nvrtc-cu12"
HEADER_WHEELS = {"nvidia-cuda-runtime-cu12": "12.4.127", "nvidia-cuda-cccl-cu12": "12.4.127.post1"}
PINNED_FOR_CUDA_C = {NVRTC_WHEEL: "12.4.127", **HEADER_WHEELS}
VERSIONS: dict[Language, str] = {"numba": VERSION, "cuda-c": f"{NVRTC_WHEEL} 12.4.127, recipe 2"}
# Builds of these versions are made again where there is a compiler, and fly as they are where there is none.
OUTDATED_VERSIONS = {
    "numba 0.65.1, llvmlite 0.47.0, nvidia-cuda-nvcc-cu12 12.4.131, recipe 1",
    "nvidia-cuda-nvrtc-cu12 12.4.127, recipe 1",
}
CHANGED_SINCE_OUTDATED: dict[Language, str] = {
    "numba": "The whole module is now run, so each constant has the value that Python gives it.",
    "cuda-c": "As with nvcc on the board, char is now unsigned, a half is passed as a number, "
    "and the kernels of a file share its variables.",
}
TIMEOUT_SECONDS = 600
# A statement of a numba module that runs for longer is skipped.
STATEMENT_SECONDS = 30.0
_RESULT_CLASSES = {CompileResult, CompileRequest, KernelRequest, CompiledKernel, Problem}
_RESULT_CLASSES |= {DebugInfo, CheckedBuild, Check}


def missing(language: Language = "numba") -> str | None:
    """Return the reason why this machine cannot compile, or None if it can."""
    for name, version in (PINNED if language == "numba" else PINNED | PINNED_FOR_CUDA_C).items():
        if _installed(name) != version:
            return f"{name} {version} is not installed"
    is_replaced = language == "numba" and _installed("numba-cuda")
    return "numba-cuda replaces the pinned numba.cuda" if is_replaced else None


def _installed(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None


def path_on_board(name: str, number: int) -> str:
    """Return the path of the PTX for a kernel's signature, which is numbered from 0."""
    return f"kernels/{name}.{number}.ptx" if number else f"kernels/{name}.ptx"


def module_file(request: CompileRequest) -> str:
    if request.language == "cuda-c":
        return request.module
    return (Path(request.root or ".") / (request.module.replace(".", "/") + ".py")).as_posix()


def run(request: CompileRequest, folder: Path, bubblewrap: Path | None = None) -> CompileResult:
    """Compile a request of the job in `folder`, in a child process. Errors are returned as problems."""
    # The user's own numba settings (the simulator, debug info) must not reach the PTX.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    runs_users_code = request.language == "numba" and request.root is not None
    bubblewrap = sandbox.working_bubblewrap(bubblewrap) if runs_users_code else None
    with scratch_folder() as scratch:
        workspace = CompilerWorkspace(
            Path(scratch).resolve(), folder.resolve(), STATEMENT_SECONDS, bool(bubblewrap)
        )
        # The answer comes back in a file, since the module may print.
        exchange = workspace.scratch / "exchange"
        exchange.write_bytes(question := pickle.dumps((request, workspace)))
        command = [sys.executable, "-P", "-m", __name__, str(exchange)]
        if runs_users_code:
            workspace.copy_job()
            _cache_numbas_bytecode(environment)
        if bubblewrap:
            command = sandbox.confined(command, bubblewrap, workspace)
        writable = dict.fromkeys(("TMPDIR", "NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "MPLCONFIGDIR"), scratch)
        try:
            child = subprocess.run(
                command,
                cwd=workspace.copy if runs_users_code else folder,
                env=environment | writable | {"PYTHONHASHSEED": "0", "MPLBACKEND": "Agg"},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                timeout=TIMEOUT_SECONDS,
            )
            if (answer := exchange.read_bytes()) != question:
                return _ResultReader(io.BytesIO(answer)).load()  # type: ignore[no-any-return]
            last_line = " ".join(child.stderr.decode(errors="replace").strip().splitlines()[-1:])
            message = f"the compiler stopped with status {child.returncode}: {last_line}"
        except subprocess.TimeoutExpired:
            message = f"compiling took more than {TIMEOUT_SECONDS} s"
    fix = 'Move host code under `if __name__ == "__main__":`, or name fewer kernels to find the cause.'
    return CompileResult(request, problems=[Problem(module_file(request), None, message, fix)])


def _cache_numbas_bytecode(environment: dict[str, str]) -> None:
    """Some installers write no .pyc files. The sandbox cannot write them either, and would always be slow."""
    source = Path(str(metadata.distribution("numba").locate_file("numba/cuda/cudaimpl.py")))
    is_cached = Path(util.cache_from_source(str(source))).exists()
    if not (is_cached or sys.dont_write_bytecode) and os.access(source.parent, os.W_OK):
        code = f"from {__name__} import toolchain; toolchain.to_ptx(lambda: None, (), False)"
        subprocess.run([sys.executable, "-P", "-c", code], env=environment, capture_output=True)


class _ResultReader(pickle.Unpickler):
    """The child has run the user's code, so its answer must not be able to run code outside the sandbox."""

    def find_class(self, module: str, name: str) -> Any:
        return {(each.__module__, each.__name__): each for each in _RESULT_CLASSES}[module, name]
