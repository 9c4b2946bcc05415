"""The kernel library and the runtime on a real GPU, beside torch, CuPy, numba and a device-to-device copy.

    python benchmarks/gpu.py
    python benchmarks/gpu.py --stage DIR       # or build here, with no GPU,
    python benchmarks/gpu.py --staged DIR      # and measure where there is only numpy, and any of the peers
    python benchmarks/gpu.py --networks DIR [--trained JOB...]    # also $UPMASS_NETWORKS; this needs torch

Kernels: inputs are random, and every result, the peers' too, is first checked against numpy. A peer's figure
is the fastest of its ways in gpubench/peers.py: torch is eager, and numba's kernels are the textbook ones.
The cache is emptied before each 12-megapixel frame, but may still hold some of the output when the time is
taken, so a frame can beat the copy.

Launching: a launch is the mean of 2,000 calls, as the median of 15 rounds. The first result is timed from the
start of the window's command on a new satellite's disk, and numba's from its import, as medians of 5.

Networks: batches are timed by the wall clock, with the input already on the GPU. torch has BatchNorm folded
and activations in place. Untrained networks have `exact` weights, as rounding leaves the same layers.

Peers that are not installed are left out. Exits 1 if a result is wrong or a target is missed.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory


def stage(folder: Path, networks: Path | None, trained: list[Path]) -> None:
    from gpubench import network_staging, staging

    staging.stage(Path(__file__).with_name("gpubench") / "job", folder)
    if networks:
        network_staging.stage(networks, folder / "networks")
        for job in trained:
            network_staging.stage_trained(networks, job, folder / "networks")


def measure(staged: Path, side: int) -> bool:
    # The runtime under test is the staged copy, which is what flies.
    for name in [name for name in sys.modules if name.partition(".")[0] == "upmass_onboard"]:
        del sys.modules[name]
    sys.path.insert(0, str(staged / "job"))
    os.environ.update(
        UPMASS_JOB=str(staged / "job"), UPMASS_RECORDS=os.devnull, NUMBA_CUDA_LOW_OCCUPANCY_WARNINGS="0"
    )
    from gpubench.report import report

    met = report(staged, side)
    if (staged / "networks").is_dir():
        # A process has one job's runtime, so the networks' job gets a process of its own.
        command = [sys.executable, "-m", "gpubench.networks", str(staged / "networks")]
        job = str(staged / "networks/exact/job")
        environment = os.environ | {"UPMASS_JOB": job, "PYTHONPATH": job}
        met &= subprocess.run(command, cwd=Path(__file__).parent, env=environment).returncode == 0
    return met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--stage", type=Path, metavar="DIR", help="only write what --staged needs; no GPU")
    where.add_argument("--staged", type=Path, metavar="DIR", help="run from that folder, without upmass")
    parser.add_argument("--side", type=int, default=16384, help="of the large square; less for a small GPU")
    parser.add_argument(
        "--networks", type=Path, metavar="DIR", help="also measure the real networks that the tests use"
    )
    parser.add_argument(
        "--trained", type=Path, nargs="+", default=[], metavar="JOB", help="and these, trained from them"
    )
    options = parser.parse_args()
    if options.trained and not options.networks:
        parser.error("--trained needs --networks")
    if options.side < 1:
        parser.error("--side must be at least 1")
    if options.stage:
        stage(options.stage, options.networks, options.trained)
        return
    if options.staged and not (options.staged / "window.json").is_file():
        parser.error(f"{options.staged} is not a staged folder: write one with --stage")
    with TemporaryDirectory() as scratch:
        if not options.staged:
            stage(Path(scratch), options.networks, options.trained)
        sys.exit(0 if measure((options.staged or Path(scratch)).resolve(), options.side) else 1)


if __name__ == "__main__":
    main()
