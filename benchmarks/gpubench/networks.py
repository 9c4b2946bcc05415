"""Real networks on a real GPU: their outputs beside onnxruntime's, and their speed beside torch's."""

import os
import select
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import torch

from gpubench import latency, torch_network
from gpubench.tables import VERDICTS, header, line
from gpubench.torch_network import batch_of, error, seconds
from upmass_onboard import gpu, nn

BATCHES = {"landcover": 1024, "denoiser": 16, "mobilenet": 1024, "ships": 32}
# The most that each of the staged jobs may take, as a share of eager torch's time on the original.
OF_TORCH = {"exact": 0.9, "trained": 0.6}
WITHIN, OF_TORCHS_START = 1e-4, 0.5
COMPILE_SECONDS = float(os.environ.get("UPMASS_COMPILE_SECONDS", 600))


def _load(staged: Path, kind: str, name: str) -> nn.Network:
    os.environ["UPMASS_JOB"] = str(staged / ("exact" if kind == "exact" else f"{kind}-{name}") / "job")
    return nn.Network(name)


def _error(net: nn.Network, x: Any, wanted: Any) -> float:
    """Over three passes, as the second changes the algorithms."""
    return max(error(np.asarray(net(x).copy_to_host()), wanted) for _ in range(3))


def _accuracy_table(staged: Path) -> list[bool]:
    header("Network", "Largest error, of the largest output", "At most", "Target")
    verdicts = []
    for path in sorted(staged.glob("*-case.npz")):
        (kind, name), case = path.name.removesuffix("-case.npz").split("-", 1), np.load(path)
        found = _error(_load(staged, kind, name), gpu.to_device(case["x"]), case["y"])
        verdicts.append(found <= WITHIN)
        line(f"{name}, {kind}", f"{found:.1e}", f"{WITHIN:.0e}", VERDICTS[verdicts[-1]])
    return verdicts


def _require_right(who: str, name: str, found: float) -> None:
    if not found <= WITHIN:
        raise SystemExit(f"{who} gave a wrong result for {name}: an error of {found:.1e}")


def _start_compiling(staged: Path, name: str) -> "subprocess.Popen[str]":
    files = [str(staged / file) for file in (f"{name}-layers.npz", f"exact-{name}-case.npz")]
    command = [sys.executable, "-P", torch_network.__file__, *files, str(BATCHES[name])]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def _compiled_seconds(compiling: dict[str, Any], deadline: float) -> dict[str, float]:
    """Nothing is timed while anything compiles. A network that fails, or takes too long, is left out."""
    ready = {}
    for name, process in compiling.items():
        answered = select.select([process.stdout], [], [], max(0, deadline - time.monotonic()))[0]
        if answered and (found := process.stdout.readline()):
            _require_right("torch.compile", name, float(found))
            ready[name] = process
        else:
            process.kill()
    return {name: float(process.communicate("\n")[0]) for name, process in ready.items()}


def _eager_seconds(staged: Path, name: str) -> float:
    given, wanted = batch_of(str(staged / f"exact-{name}-case.npz"), BATCHES[name])
    forward, x = torch_network.load(str(staged / f"{name}-layers.npz")), torch.from_numpy(given).cuda()
    _require_right("torch", name, error(forward(x).cpu().numpy(), wanted))
    return seconds(forward, x, torch.cuda.synchronize)


def _our_seconds(staged: Path, kind: str, name: str) -> float:
    given, wanted = batch_of(str(staged / f"{kind}-{name}-case.npz"), BATCHES[name])
    net, x = _load(staged, kind, name), gpu.to_device(given)
    _require_right("upmass", name, _error(net, x, wanted))
    return seconds(net, x, gpu.synchronize)


def _first_answer_seconds(staged: Path) -> tuple[float, float]:
    script = [sys.executable, "-P", torch_network.__file__, str(staged / "landcover-layers.npz")]
    rounds = [(latency.fly(staged / "first"), float(subprocess.check_output(script))) for _ in range(3)]
    return median(ours for ours, _ in rounds), median(theirs for _, theirs in rounds)


def _row(label: str, ours: float, eager: float, compiled: float | None, limit: float) -> bool:
    times = [f"{each * 1000:,.2f}" if each else "-" for each in (ours, eager, compiled)]
    ratios = [f"{ours / each:.2f}" if each else "-" for each in (eager, compiled)]
    line(label, *times, *ratios, str(limit), VERDICTS[ours / eager <= limit])
    return ours / eager <= limit


def _speed_table(staged: Path, compiled: dict[str, float]) -> list[bool]:
    torch.backends.cudnn.benchmark = True
    print()
    peers = "eager torch", "torch.compile", "Of eager", "Of compiled"
    header("Time, ms", "upmass", *peers, "At most, of eager", "Target")
    verdicts = []
    for name, rows in BATCHES.items():
        eager = _eager_seconds(staged, name)
        for kind, limit in OF_TORCH.items():
            if (staged / f"{kind}-{name}-case.npz").exists():
                label, ours = f"{name}, {kind}, batch {rows:,}", _our_seconds(staged, kind, name)
                verdicts.append(_row(label, ours, eager, compiled.get(name), limit))
    first = _first_answer_seconds(staged)
    return [*verdicts, _row("landcover, to the first answer", *first, None, OF_TORCHS_START)]


def main(staged: Path) -> bool:
    versions = f"torch {torch.__version__} and cuDNN {torch.backends.cudnn.version()}"
    print(f"\nNetworks on {gpu.device()['name']}, with {versions}\n")
    deadline = time.monotonic() + COMPILE_SECONDS
    compiling = {name: _start_compiling(staged, name) for name in BATCHES}
    try:
        return all(_accuracy_table(staged) + _speed_table(staged, _compiled_seconds(compiling, deadline)))
    finally:
        for process in compiling.values():
            process.kill()


if __name__ == "__main__":
    sys.exit(not main(Path(sys.argv[1])))
