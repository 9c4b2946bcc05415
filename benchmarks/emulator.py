"""The emulator against numba's CUDA simulator, on one plain kernel that adds 2^15 numbers.

    python benchmarks/emulator.py

The emulator is timed as a job meets it: from another process, through upmass_onboard.gpu and the socket, with
both inputs copied in and the result copied out, compile time aside. That process is $UPMASS_PYTHON36 if set.
Exits 1 if a result is wrong or the ratio is under the target. Needs the kernel compiler, so Linux only.
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import upmass_onboard
from upmass.emulator import Emulator
from upmass.job import load_job
from upmass.kernels import compile_kernels

TARGET = 1000
FILES = {
    "upmass.toml": """
name = "add"
duration = 60
[kernels]
module = "kernels.py"
signatures = { add = "int32[::1], int32[::1], int32[::1]" }
[[steps]]
name = "add"
run = ["true"]
""",
    "kernels.py": """
from numba import cuda

@cuda.jit
def add(a, b, out):
    i = cuda.grid(1)
    if i < out.size:
        out[i] = a[i] + b[i]
""",
}
TIMED = """
import statistics, time
a, b = make(range(2**15)), make(range(0, 2**16, 2))
times = []
for _ in range(ROUNDS):
    out = make([0] * 2**15)
    start = time.perf_counter()
    add[128, 256](a, b, out)
    times.append(time.perf_counter() - start)
    assert list(out) == list(range(0, 3 * 2**15, 3))
print(statistics.median(times))
"""
ON_THE_EMULATOR = """
from array import array
from upmass_onboard import gpu
add, make, ROUNDS = gpu.kernel("add"), lambda values: array("i", values), 51
"""
ON_THE_SIMULATOR = """
import numpy
from kernels import add
make, ROUNDS = lambda values: numpy.array(values, "int32"), 1
"""


def seconds(python: str, set_up: str, job: Path, **variables: str) -> float:
    command = [python, "-B", "-c", set_up + TIMED]
    return float(subprocess.check_output(command, cwd=job, env=os.environ | variables))


def main() -> None:
    with TemporaryDirectory() as scratch:
        job, cache, folder = (Path(scratch, name) for name in ("job", "cache", "emulator"))
        (job / "kernels").mkdir(parents=True)
        for name, text in FILES.items():
            (job / name).write_text(text)
        for kernel in compile_kernels(load_job(job), cache):
            (job / kernel.path).write_bytes(kernel.ptx)
        with Emulator(folder, cache):
            ours = seconds(
                os.environ.get("UPMASS_PYTHON36", sys.executable),
                ON_THE_EMULATOR,
                job,
                UPMASS_REHEARSAL=str(folder),
                UPMASS_JOB=str(job),
                PYTHONPATH=str(Path(upmass_onboard.__file__).parents[1]),
            )
        theirs = seconds(sys.executable, ON_THE_SIMULATOR, job, NUMBA_ENABLE_CUDASIM="1")
    print(f"numba's simulator  {1000 * theirs:12,.2f} ms")
    print(f"the emulator       {1000 * ours:12,.2f} ms (median of 51)")
    print(f"ratio              {theirs / ours:12,.0f} (target {TARGET:,})")
    sys.exit(theirs / ours < TARGET)


if __name__ == "__main__":
    main()
