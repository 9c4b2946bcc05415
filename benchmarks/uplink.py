"""Bytes uplinked by each kind of deploy, beside tar.xz of the whole release and bare bsdiff4.

    python benchmarks/uplink.py

Each deploy goes to a twin and flies there, and the job prints the hash of what it found on board.
The time and memory to apply a delta are the whole window's command, under UPMASS_PYTHON36 if set. Linux only.
"""

import hashlib
import io
import json
import random
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from array import array
from pathlib import Path

import bsdiff4
from rich.console import Console
from rich.table import Table

import upmass
from upmass.operations.ledger import Ledger

SHOWS_HASH = "import hashlib\nprint(hashlib.sha256(open({!r}, 'rb').read()).hexdigest())\n"
# In a small process of its own, because a child's peak memory starts at its parent's.
MEASURE = """import resource, subprocess, sys, time
began = time.monotonic()
subprocess.check_call(sys.argv[1:])
print(time.monotonic() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1000)
"""
RANDOM = random.Random(1)


def script(size: int) -> list[str]:
    lines = [SHOWS_HASH.format("main.py")]
    words = ["gain", "frame", "offset", "level", "band", "peak", "noise", "window", "target", "scale"]
    while sum(map(len, lines)) < size:
        name, first, second = (f"{RANDOM.choice(words)}_{RANDOM.randrange(99)}" for _ in range(3))
        lines.append(
            f"def {name}({first}, {second}_):\n    return {first} * {RANDOM.random():.4f} + {second}_\n"
        )
    return lines


def weights(size: int) -> tuple[bytes, bytes]:
    """Before and after 1% of them, scattered, get new values."""
    values = array("f", (RANDOM.gauss(0, 1) for _ in range(size // 4)))
    before = values.tobytes()
    for index in RANDOM.sample(range(len(values)), len(values) // 100):
        values[index] = RANDOM.gauss(0, 1)
    return before, values.tobytes()


class Bench:
    def __init__(self, twin: upmass.Twin, folder: Path) -> None:
        self.twin, self.folder = twin, folder
        self.settings = twin.settings(folder / "home")
        self.table = Table("Deploy", "upmass", "At most", "tar.xz", "bsdiff4", "Of tar.xz", box=None)
        self.missed = False

    def deploy(self, name: str, path: str, data: bytes) -> upmass.Deployment:
        job = self.folder / name
        job.mkdir(exist_ok=True)
        files = {"main.py": SHOWS_HASH.format(path).encode(), path: data}
        for each, content in files.items():
            (job / each).write_bytes(content)
        steps = 'steps = [{ name = "show", run = ["python3", "main.py"] }]'
        (job / "upmass.toml").write_text(f'name = "{name}"\nfiles = {json.dumps(list(files))}\n{steps}\n')
        return upmass.deploy("FM1", job, accept_long_uplink=True, settings=self.settings)

    def fly(self, deployment: upmass.Deployment, content: bytes | None = None) -> None:
        self.twin.advance_until_idle()
        run_id = deployment.runs[0].run_id
        passed = upmass.review(run_id, settings=self.settings).verdict == "pass"
        log = upmass.logs(run_id, settings=self.settings)
        if not passed or (content and hashlib.sha256(content).hexdigest() not in log):
            sys.exit(f"{run_id} did not run the right content:\n{log}")

    def row(self, label: str, deployment: upmass.Deployment, limit: int, patch: int | None = None) -> None:
        posted_at = self.twin.history.windows[-1].booked_at
        sent = sum(len(upload.data) for upload in self.twin.history.uploads if upload.posted_at == posted_at)
        archive = io.BytesIO()
        with Ledger(self.settings) as ledger, tarfile.open(fileobj=archive, mode="w:xz") as tar:
            release = ledger.release(deployment.release)
            for path, file in release.files.items() if release else ():
                entry = tarfile.TarInfo(path)
                entry.size = len(file.data)
                tar.addfile(entry, io.BytesIO(file.data))
        whole = archive.tell()
        self.missed |= sent > limit
        bare = "" if patch is None else f"{patch:,}"
        self.table.add_row(label, f"{sent:,}", f"{limit:,}", f"{whole:,}", bare, f"{sent / whole:.3f}")

    def change(self, label: str, name: str, path: str, before: bytes, after: bytes, limit: int) -> str:
        """Returns the times, beside bsdiff4's own."""
        self.fly(self.deploy(name, path, before), before)
        began = time.perf_counter()
        deployment = self.deploy(name, path, after)
        packed = time.perf_counter()
        patch = bsdiff4.diff(before, after)
        peer = time.perf_counter() - packed
        self.row(label, deployment, limit, len(patch))
        seconds, megabytes = self.apply()
        self.fly(deployment, after)
        self.missed |= packed - began > 10 or seconds > 2 or megabytes > 100
        return (
            f"{label}: the whole deploy took {packed - began:.1f} s (limit 10),"
            f" {(packed - began) / peer:.1f} times bare bsdiff4's diff;"
            f" the whole window {seconds:.2f} s (limit 2) and {megabytes:.0f} MB (limit 100)."
        )

    def apply(self) -> tuple[float, float]:
        """Run the last window's command on a copy of the board's disk."""
        root = self.folder / "copy"
        shutil.rmtree(root, ignore_errors=True)
        shutil.copytree(self.twin.root("FM1") / "persist", root / "persist")
        for upload in self.twin.history.uploads:
            (root / upload.destination_path[1:]).write_bytes(upload.data)
        command = self.twin.history.windows[-1].parameters["user_command"]
        python = str(upmass.Settings().python36 or sys.executable)
        arguments = [python, f"{root}{command['executable']}", *command["executable_arguments"]]
        seconds, megabytes = subprocess.check_output([python, "-c", MEASURE, *arguments]).split()
        if json.loads(next((root / "outbox").glob("*.result.json")).read_text())["verdict"] != "pass":
            sys.exit("The timed window did not pass.")
        return float(seconds), float(megabytes)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, upmass.start_twin(sandbox=None) as twin:
        bench = Bench(twin, Path(folder))
        for label, limit in (("the CUDA demo, to a new satellite", 25_000), ("the same again (--again)", 0)):
            demo = upmass.deploy("FM1", again=True, settings=bench.settings)
            bench.row(label, demo, limit)
            bench.fly(demo)
        lines = script(25_000)
        before = "".join(lines).encode()
        lines[200] = lines[200].replace(" * ", " * 2.5 / ")
        bench.change(
            "one line changed in a 25 KB script", "script", "main.py", before, "".join(lines).encode(), 600
        )
        back = upmass.rollback("FM1", settings=bench.settings)
        bench.row("a rollback", back, 0)
        bench.fly(back, before)
        bench.change("1% of 100 KB of float32 changed", "small", "weights", *weights(100_000), 2_500)
        times = bench.change("1% of 5 MB changed", "large", "weights", *weights(5_000_000), 75_000)
    Console(width=120).print(bench.table, times, "Each flew on the twin with the right content.")
    sys.exit("A limit was missed." if bench.missed else 0)


if __name__ == "__main__":
    main()
