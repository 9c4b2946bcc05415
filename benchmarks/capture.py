"""Memory and time of examples/radio on a 400 MB capture, against a 40 MB one.

    python benchmarks/capture.py [--rounds N]        (Linux; 2 GB of free disk)

Each run goes through the twin, with kernels on the emulator. Memory is the peak, sampled every 10 ms, of the
window's processes (resident) plus its device arrays; a real driver and cuFFT add their own. Time is the whole
GPU window, the emulator's work included. A 0.4 MB capture shows what of it is start-up.
Exits 1 on a wrong answer or a missed target.
"""

import argparse
import json
import runpy
import statistics
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

import psutil

import upmass
from upmass.emulator import Emulator
from upmass.host import find_tools
from upmass.twin import BoardOptions, Twin, WindowRunner

JOB = Path(__file__).parents[1] / "examples" / "radio"
MAX_MEMORY_MB = 500
MAX_TIME_RATIO = 11  # for ten times the data


class Cost(NamedTuple):
    seconds: float
    memory_mb: float


def window_bytes() -> int:
    """The resident memory of our descendants, apart from the emulator and the sandbox."""
    total = 0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if process.name() != "bwrap" and "upmass.emulator.server" not in process.cmdline():
                total += process.memory_info().rss
    return total


def measure(capture: Path, planted: list[float], folder: Path) -> tuple[Cost, int]:
    """The GPU window's cost, and the bytes that came down."""
    costs = []

    class MeasuringEmulator(Emulator):
        """An emulator is open for exactly as long as its window runs."""

        def __enter__(self) -> Self:
            super().__enter__()
            self.ended = threading.Event()
            self.sampler = threading.Thread(target=self.sample)
            self.sampler.start()
            return self

        def sample(self) -> None:
            started, peak = time.perf_counter(), 0
            while not self.ended.wait(0.01):
                peak = max(peak, window_bytes() + self.memory.arrays)
            costs.append(Cost(time.perf_counter() - started, peak / 1e6))

        def __exit__(self, *exception: object) -> None:
            self.ended.set()
            self.sampler.join()
            super().__exit__(*exception)

    python36 = find_tools(upmass.Settings()).python36
    options = BoardOptions(folder / "cache", python36=python36, gpu=False, capture=capture)
    with Twin(options) as twin, tempfile.TemporaryDirectory() as home:
        twin.board = WindowRunner(options, make_emulator=MeasuringEmulator)
        # Each run has a new ledger, but shares the cache, where the emulator finds the checked builds.
        Path(home, "cache").symlink_to(folder / "cache")
        settings = twin.settings(home)
        (run,) = upmass.deploy("FM1", JOB, settings=settings).runs
        twin.advance_until_idle()
        report = upmass.review(run.run_id, settings=settings)
        down = sum(file.size for file in twin.history.files)
    found = [float(str(row[0])) for table in report.tables for row in table.rows]
    if len(found) != len(planted) or any(abs(a - b) > 1000 for a, b in zip(found, planted, strict=True)):
        sys.exit(f"{capture.name}: {report.verdict}, with {found} for {planted}. {report.causes}")
    (gpu,) = costs
    return gpu, down


def make_captures(folder: Path) -> tuple[dict[float, Path], list[float]]:
    """The files by their megabytes, and the frequencies planted in each."""
    captures = {megabytes: folder / f"{megabytes}.iq" for megabytes in (0.4, 40, 400)}
    make_capture = runpy.run_path(str(JOB / "make_capture.py"))["make_capture"]
    make_capture(captures[0.4], 0.4)
    make_capture(captures[40], 40)
    with captures[400].open("wb") as file:
        file.writelines([captures[40].read_bytes()] * 10)
    truth = json.loads(Path(f"{captures[40]}.truth.json").read_text())
    return captures, [signal["frequency_hz"] for signal in truth["signals"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "cache").mkdir()
        captures, planted = make_captures(folder)
        measure(captures[0.4], planted, folder)  # the emulator compiles
        runs = [
            {size: measure(file, planted, folder) for size, file in captures.items()} for _ in range(rounds)
        ]

    seconds = {size: statistics.median(run[size][0].seconds for run in runs) for size in captures}
    memory = {size: max(run[size][0].memory_mb for run in runs) for size in captures}
    print("| Capture, MB | Peak memory, MB | Seconds | Of 40 MB's time | Bytes down |\n|---|---|---|---|---|")
    for size in captures:
        times = f"{seconds[size]:.1f} | {seconds[size] / seconds[40]:.2f}"
        print(f"| {size} | {memory[size]:.0f} | {times} | {runs[0][size][1]:,} |")
    net = (seconds[400] - seconds[0.4]) / (seconds[40] - seconds[0.4])
    print(f"\nWith start-up taken off both, 400 MB takes {net:.1f} times as long as 40 MB.")
    targets = {
        f"400 MB in under {MAX_MEMORY_MB} MB of memory": memory[400] < MAX_MEMORY_MB,
        f"400 MB in at most {MAX_TIME_RATIO} times the time of 40 MB": seconds[400]
        <= MAX_TIME_RATIO * seconds[40],
    }
    for target, met in targets.items():
        print("met:" if met else "MISSED:", target)
    sys.exit(not all(targets.values()))


if __name__ == "__main__":
    main()
