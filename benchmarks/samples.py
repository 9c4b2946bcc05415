"""Builds and runs NVIDIA's samples, unchanged, each in a rehearsal of its own, and counts the verdicts.

    python benchmarks/samples.py [NAME ...]

With no names it tries every sample that needs no display, which takes over an hour. `scan` alone needs over
half an hour of the emulator, so the published count leaves it out.
"""

import json
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import upmass
from upmass.host import find_tools

SCRIPT = """cp -a /usr/local/cuda/samples ~/
cd ~/samples/{folder}
make
"""
JOB = """name = "{name}"
duration = 900
[[steps]]
name = "build"
run = ["bash", "-ec", {script}]
[[steps]]
name = "run"
run = ["bash", "-ec", "cd ~/samples/{folder}; exec ./{name}"]
"""


def needs_display(makefile: Path) -> bool:
    return any(word in makefile.read_text() for word in ("findgllib", "findgleslib", "findegl"))


def rehearse(folder: Path) -> upmass.Report:
    with tempfile.TemporaryDirectory() as job:
        script = json.dumps(SCRIPT.format(folder=folder))
        Path(job, "upmass.toml").write_text(JOB.format(name=folder.name, folder=folder, script=script))
        return upmass.rehearse(job, gpu=False)


def main(names: list[str]) -> None:
    samples = find_tools(upmass.Settings()).samples
    if not samples:
        sys.exit("Run `upmass install-cuda` first.")
    verdicts = Counter[str]()
    for makefile in sorted(samples.glob("[0-9]_*/*/Makefile")):
        if makefile.parent.name in names if names else not needs_display(makefile):
            started = time.monotonic()
            report = rehearse(makefile.parent.relative_to(samples))
            verdicts[report.verdict] += 1
            why = " | ".join(cause.message for cause in report.causes)
            seconds = time.monotonic() - started
            print(
                f"{makefile.parent.name}: {report.verdict}, {seconds:.0f} s, {report.run_id}. {why}",
                flush=True,
            )
    print(dict(verdicts))


if __name__ == "__main__":
    main(sys.argv[1:])
