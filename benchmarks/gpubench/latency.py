"""The cost of one launch, and of getting to the first result."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from upmass_onboard import gpu

LAUNCHES = 2000
LAUNCH_ROUNDS = 15
ROUNDS = 5
RUN_ID = "first-result-00000000"


def launch_seconds(with_numba: bool) -> tuple[float, float | None]:
    """One `kernel[grid, block](a, b, out)`: ours, and numba's. They take turns, as the CPU's speed drifts."""
    launches = [(gpu.kernel("add"), [gpu.zeros(256) for _ in range(3)])]
    if with_numba:
        from numba import cuda

        from gpubench.plain_numba import add

        launches.append((add, [cuda.device_array(256, "float32") for _ in range(3)]))
    rounds = [[_seconds_per_launch(*launch) for launch in launches] for _ in range(1 + LAUNCH_ROUNDS)]
    medians = [median(times) for times in zip(*rounds[1:], strict=True)]
    return medians[0], medians[1] if with_numba else None


def _seconds_per_launch(kernel: Any, arrays: list[Any]) -> float:
    a, b, out = arrays
    started = time.perf_counter()
    for _ in range(LAUNCHES):
        kernel[1, 256](a, b, out)
    gpu.synchronize()
    return (time.perf_counter() - started) / LAUNCHES


def first_result_seconds(staged: Path, with_numba: bool) -> tuple[float, float | None]:
    """Ours from the window's command, and numba's from its import. Each round is a new process."""
    ours = median(fly(staged) for _ in range(ROUNDS))
    if not with_numba:
        return ours, None
    script = [sys.executable, "-P", str(Path(__file__).with_name("first_result_numba.py"))]
    return ours, median(float(subprocess.check_output(script)) for _ in range(ROUNDS))


def fly(staged: Path) -> float:
    """A satellite's first window: the loader must verify and decode every upload."""
    window = json.loads((staged / "window.json").read_text())
    with TemporaryDirectory() as scratch:
        root = Path(shutil.copytree(staged / "root", Path(scratch, "root")))
        loader = root / window["loader"]
        loader.chmod(0o755)
        started = time.monotonic()
        subprocess.run([loader, window["release"], RUN_ID, "60"], check=True)
        result = json.loads((root / "outbox" / f"{RUN_ID}.result.json").read_text())
        if (result["verdict"], result.get("engine")) != ("pass", "cuda"):
            raise SystemExit((root / "outbox" / f"{RUN_ID}.log").read_text())
    return float(result["figures"][0]["value"]) - started
