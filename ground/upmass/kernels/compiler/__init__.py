"""The compiler. It runs in a child process, because it alters numba, runs the user's code, and may crash."""

import os
import pickle
import subprocess
import sys
from importlib import metadata
from pathlib import Path

from upmass.core.disk import scratch_folder
from upmass.core.errors import Problem
from upmass.kernels.debug_info import Language
from upmass.kernels.model import CompileRequest, CompileResult

NVCC_WHEEL = "nvidia-cuda-nvcc-cu12"
PINNED = {"numba": "0.65.1", "llvmlite": "0.47.0", NVCC_WHEEL: "12.4.131"}
# Changing this makes every job's compiled/ folder stale, even on machines that cannot compile.
# Raise the last number only if PTX that was compiled earlier must no longer fly.
VERSION = ", ".join(f"{name} {version}" for name, version in PINNED.items()) + ", recipe 1"
NVRTC_WHEEL = "nvidia-cuda-nvrtc-cu12"
HEADER_WHEELS = {"nvidia-cuda-runtime-cu12": "12.4.127", "nvidia-cuda-cccl-cu12": "12.4.127.post1"}
PINNED_FOR_CUDA_C = {NVRTC_WHEEL: "12.4.127", **HEADER_WHEELS}
VERSIONS: dict[Language, str] = {"numba": VERSION, "cuda-c": f"{NVRTC_WHEEL} 12.4.127, recipe 1"}
TIMEOUT_SECONDS = 600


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


def run(request: CompileRequest, folder: Path) -> CompileResult:
    """Compile a request in a child process that starts in `folder`. Errors are returned as problems."""
    # The user's own numba settings (the simulator, debug info) must not reach the PTX.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    with scratch_folder() as scratch:
        # The answer comes back in a file, since the module may print.
        exchange = Path(scratch, "exchange")
        exchange.write_bytes(pickle.dumps(request))
        try:
            child = subprocess.run(
                [sys.executable, "-P", "-m", __name__, exchange],
                cwd=folder,
                env=environment | {"PYTHONHASHSEED": "0", "NUMBA_CACHE_DIR": scratch},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=TIMEOUT_SECONDS,
            )
            answer = pickle.loads(exchange.read_bytes())
            if isinstance(answer, CompileResult):
                return answer
            last_line = " ".join(child.stderr.strip().splitlines()[-1:])
            message = f"the compiler stopped with status {child.returncode}: {last_line}"
        except subprocess.TimeoutExpired:
            message = f"compiling took more than {TIMEOUT_SECONDS} s"
    fix = "Name fewer kernels, to find the one that causes it."
    return CompileResult(request, problems=[Problem(module_file(request), None, message, fix)])
