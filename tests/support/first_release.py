"""Runs upmass 0.1 itself, taken from this repository's history."""

import io
import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

COMMIT = "0cf5154"


@pytest.fixture(name="first_release", scope="session")
def first_release_fixture(tmp_path_factory):
    """A function that runs Python code against that version and a twin, and returns the JSON it prints."""
    folder = tmp_path_factory.mktemp("first-release")
    command = ["git", "archive", COMMIT, "ground", "payload"]
    archive = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True)
    if archive.returncode:
        pytest.skip(f"needs a clone that has the commit {COMMIT}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="tar")

    def run(code, twin, home):
        path = os.pathsep.join([str(folder / "ground"), str(folder / "payload"), os.environ["PYTHONPATH"]])
        env = os.environ | twin.environment() | {"UPMASS_HOME": str(home), "PYTHONPATH": path}
        start = f"import json, os, upmass\nassert upmass.__file__.startswith({str(folder)!r})\n"
        done = subprocess.run(
            [sys.executable, "-c", start + code], env=env, cwd=folder, stdout=subprocess.PIPE
        )
        return json.loads(done.stdout)

    return run
