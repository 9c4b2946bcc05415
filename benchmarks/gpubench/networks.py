"""Real networks on a real GPU: their outputs beside onnxruntime's, and their speed beside eager torch's."""

import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import torch

from gpubench import latency, torch_network
from gpubench.tables import VERDICTS, header, line
from upmass_onboard import gpu, nn

BATCHES = {"landcover": 1024, "denoiser": 16}
WITHIN, OF_TORCH, OF_TORCHS_START = 1e-4, 0.9, 0.5
WARM_UPS, ROUNDS = 5, 30


def _error(found: Any, wanted: Any) -> float:
    return float(np.abs(np.reshape(found, wanted.shape) - wanted).max() / np.abs(wanted).max())


def _accuracy_table(staged: Path) -> list[bool]:
    header("Exact weights", "Largest error, of the largest output", "At most", "Target")
    verdicts = []
    for path in sorted(staged.glob("*-case.npz")):
        name, case = path.name.removesuffix("-case.npz"), np.load(path)
        net, x = nn.load(name), gpu.to_device(case["x"])
        # The second pass changes the algorithms.
        error = max(_error(net(x).copy_to_host(), case["y"]) for _ in range(3))
        verdicts.append(error <= WITHIN)
        line(name, f"{error:.1e}", f"{WITHIN:.0e}", VERDICTS[verdicts[-1]])
    return verdicts


def _seconds(forward: Callable[[Any], Any], x: Any, wait: Callable[[], None]) -> float:
    times = []
    for _ in range(WARM_UPS + ROUNDS):
        started = time.perf_counter()
        forward(x)
        wait()
        times.append(time.perf_counter() - started)
    return median(times[WARM_UPS:])


def _batch_seconds(staged: Path, name: str) -> tuple[float, float]:
    case = np.load(staged / f"{name}-case.npz")
    x, wanted = (case[key].repeat(BATCHES[name] // len(case[key]), 0) for key in "xy")
    ours, theirs = nn.load(name), torch_network.load(str(staged / f"{name}-layers.npz"))
    our_x, their_x = gpu.to_device(x), torch.from_numpy(x).cuda()
    times = _seconds(ours, our_x, gpu.synchronize), _seconds(theirs, their_x, torch.cuda.synchronize)
    for who, found in ("upmass", ours(our_x).copy_to_host()), ("torch", theirs(their_x).cpu().numpy()):
        if not _error(found, wanted) <= WITHIN:
            raise SystemExit(f"{who} gave a wrong result for {name}")
    return times


def _first_answer_seconds(staged: Path) -> tuple[float, float]:
    script = [sys.executable, "-P", torch_network.__file__, str(staged / "landcover-layers.npz")]
    rounds = [(latency.fly(staged / "first"), float(subprocess.check_output(script))) for _ in range(5)]
    return median(ours for ours, _ in rounds), median(theirs for _, theirs in rounds)


def _speed_table(staged: Path) -> list[bool]:
    torch.backends.cudnn.benchmark = True
    rows = [
        (f"{name}, batch {size:,}", *_batch_seconds(staged, name), OF_TORCH) for name, size in BATCHES.items()
    ]
    rows.append(("landcover, to the first answer", *_first_answer_seconds(staged), OF_TORCHS_START))
    print()
    header("Time, ms", "upmass", f"torch {torch.__version__}", "Ratio", "At most", "Target")
    for label, ours, theirs, limit in rows:
        times = f"{ours * 1000:,.2f}", f"{theirs * 1000:,.2f}"
        line(label, *times, f"{ours / theirs:.2f}", str(limit), VERDICTS[ours / theirs <= limit])
    return [ours / theirs <= limit for _, ours, theirs, limit in rows]


if __name__ == "__main__":
    print(f"\nNetworks, with cuDNN {torch.backends.cudnn.version()}\n")
    sys.exit(not all(_accuracy_table(Path(sys.argv[1])) + _speed_table(Path(sys.argv[1]))))
