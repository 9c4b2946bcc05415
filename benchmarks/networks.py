"""Shrinking landcover, and rehearsing it on 1,000 tiles and on a 12-megapixel frame, beside onnxruntime.

    UPMASS_NETWORKS=DIR python benchmarks/networks.py

Each is a whole `upmass` command. Memory is the peak, sampled every 20 ms, of all its processes together, the
twin and the emulator included. Exits 1 on a wrong answer or a missed target.
"""

import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnxruntime
import psutil
from network_jobs import write_frame, write_job
from PIL import Image

MAX_SECONDS, MAX_MEMORY_MB = 60, 1000
WORK = 'files.save_npy("scores.npy", frames.classify(net, frame))'


def upmass(folder: Path, *arguments: str) -> tuple[float, float]:
    """The command's seconds, and its peak megabytes."""
    started, peak = time.perf_counter(), 0
    command = [str(Path(sys.executable).with_name("upmass")), *arguments, "--home", "home"]
    with psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children(True)]))
            time.sleep(0.02)
    if process.returncode:
        sys.exit(f"upmass {arguments[0]} failed")
    return time.perf_counter() - started, peak / 1e6


def by_onnxruntime(model: Path, tiles: Any) -> tuple[float, Any]:
    started, session = time.perf_counter(), onnxruntime.InferenceSession(model)
    x = tiles.transpose(0, 3, 1, 2).astype("float32") / 255
    scores = [session.run(None, {"image": x[at : at + 32]})[0] for at in range(0, len(x), 32)]
    return time.perf_counter() - started, np.concatenate(scores)


def rehearse(job: Path, tiles: Any, rows: int, columns: int) -> tuple[float, float, float]:
    """Seconds, megabytes, and onnxruntime's seconds, for a frame of that many tiles."""
    tiles = np.resize(tiles, (rows * columns, 64, 64, 3))
    write_frame(job, tiles, columns)
    cost = upmass(job, "rehearse", "--inbox", "frame.png", "--no-gpu", "--out", f"out{rows}")
    peer, wanted = by_onnxruntime(job / "landcover.onnx", tiles)
    found = np.load(next(job.glob(f"out{rows}/*scores.npy"))).reshape(wanted.shape)
    if np.mean(found.argmax(1) == wanted.argmax(1)) < 0.99:
        sys.exit("Under 99% of the tiles got float32's top class.")
    return *cost, peer


def main() -> None:
    with TemporaryDirectory() as scratch:
        job = Path(scratch)
        write_job(job, "landcover", 'budget = "75 KB"', WORK, "scores.npy")
        tiles = np.stack([np.asarray(Image.open(file)) for file in sorted(job.glob("test/**/*.jpg"))])
        shrinking = *upmass(job, "check"), by_onnxruntime(job / "landcover.onnx", tiles[:256])[0]
        rows = {
            "Shrinking, with 256 samples": shrinking,
            "Rehearsing 1,000 tiles, with empty caches": rehearse(job, tiles, 25, 40),
            "Rehearsing a 12-megapixel frame": rehearse(job, tiles, 47, 63),
        }
    print("| Work | Seconds | Peak MB | Times onnxruntime on those tiles |\n|---|---|---|---|")
    for label, (seconds, memory, peer) in rows.items():
        print(f"| {label} | {seconds:.0f} | {memory:.0f} | {seconds / peer:.0f} |")
    first, second, frame = rows.values()
    sys.exit(max(first[0], second[0]) >= MAX_SECONDS or frame[1] >= MAX_MEMORY_MB)


if __name__ == "__main__":
    main()
