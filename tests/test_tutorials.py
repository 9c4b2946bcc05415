"""Follows each tutorial as a reader would, and compares what is printed with what the page shows.

A block after "Save this as `PATH`:" is saved, and an `sh` block is typed. A `text` block has lines of the
latest block's output, in order, in which numbers and run ids may differ, and `...` is what is left out.
RUN is the run that was last booked.
"""

import os
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"(?:Save this as `([^`]+)`:\n\n)?```(\w+)\n(.*?)```", re.S)
RUN_ID = r"\w+-[0-9a-f]{8}\b"
# The lines whose numbers are the tutorial's answers, and so must be exactly as shown.
ANSWERS = re.compile(r"last value|bright pixels|cloud fraction|water|ports:")


def pattern(line):
    words = " ".join(line.split())
    if ANSWERS.match(words):
        return re.escape(words)
    return ".+".join(map(re.escape, re.split(rf"{RUN_ID}|\d[\d,.]*|\.\.\.", words)))


@contextmanager
def twin(command, environment):
    """Gives the variables that `upmass twin` prints."""
    with subprocess.Popen(
        shlex.split(command), env=environment, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            variables = {}
            while "AWS_EC2_METADATA_DISABLED" not in variables:
                _, assignment = shlex.split(process.stdout.readline())
                variables.update([assignment.split("=", 1)])
            yield variables
        finally:
            process.terminate()


@pytest.mark.parametrize("page", sorted(ROOT.glob("docs/tutorials/*.md")), ids=lambda page: page.stem)
def test_a_tutorial_does_what_it_shows(page, tmp_path, monkeypatch, python36, bubblewrap):
    monkeypatch.chdir(tmp_path)
    Path("examples").symlink_to(ROOT / "examples")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {**os.environ, "PATH": path, "CUDA_VISIBLE_DEVICES": ""}
    blocks = BLOCK.findall(page.read_text("utf-8"))
    run, output = "RUN", ""
    with ExitStack() as stack:
        for (file, language, text), (*_, following) in zip(blocks, [*blocks[1:], [""]], strict=True):
            if file:
                Path(file).write_text(text, "utf-8")
            elif text.startswith("upmass twin"):
                environment |= stack.enter_context(twin(text, environment))
            elif language == "sh":
                output = ""
                for line in text.splitlines():
                    typed = subprocess.run(
                        ["bash", "-c", "exec 2>&1; " + line.replace(" RUN", f" {run}")],
                        env=environment,
                        stdin=subprocess.DEVNULL,
                        stdout=subprocess.PIPE,
                        text=True,
                    )
                    assert typed.returncode == following.startswith("FAIL"), line + "\n" + typed.stdout
                    run = [run, *re.findall(rf"({RUN_ID}) on \w+: booked", typed.stdout)][-1]
                    output += typed.stdout
            elif language == "text":
                printed = (" ".join(line.split()) for line in output.splitlines())
                for line in (line for line in text.splitlines() if line not in ("", "...")):
                    assert any(re.fullmatch(pattern(line), each) for each in printed), f"{line}\n\n{output}"
    assert "UPMASS_TOKEN" in environment
