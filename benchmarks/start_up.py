"""`upmass --help` beside a bare typer program's, and a first rehearsal of the demo beside a repeat.

python benchmarks/start_up.py
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import upmass
from upmass.host import find_tools

TOOLS = find_tools(upmass.Settings())
UPMASS = str(Path(sys.executable).with_name("upmass"))
BARE = "import typer\napp = typer.Typer()\n@app.command()\ndef main(name: str): ...\napp()\n"


def seconds(*command: str, home: str = "") -> float:
    # As installed, with bytecode cached. The tools are named, or a new home would skip the demo's samples.
    env = os.environ | {"UPMASS_HOME": home, "PYTHONDONTWRITEBYTECODE": ""}
    env |= {
        f"UPMASS_{name.upper()}": str(getattr(TOOLS, name) or "") for name in ("python36", "cuda", "samples")
    }
    began = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True, env=env)
    return time.perf_counter() - began


def main() -> None:
    pairs = [(seconds(UPMASS, "--help"), seconds(sys.executable, "-c", BARE, "--help")) for _ in range(31)]
    ours, bare = (statistics.median(column) for column in zip(*pairs, strict=True))
    print(
        f"upmass --help {ours:.3f} s; bare typer {bare:.3f} s:"
        f" {ours / bare:.2f} times (limit 1.3). Medians of 31."
    )
    with tempfile.TemporaryDirectory() as home:
        first, repeat = (seconds(UPMASS, "demo", home=home) for _ in range(2))
    print(
        f"upmass demo {first:.1f} s with empty caches (limit 60);"
        f" a repeat {repeat:.1f} s, {repeat / first:.2f} of that."
    )
    sys.exit(ours > 1.3 * bare or first > 60)


if __name__ == "__main__":
    main()
