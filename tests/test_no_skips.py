"""With CI set, conftest.py turns a skip into a failure."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

TESTS = """
import pytest

def test_tool(): pytest.skip("needs a tool")
@pytest.mark.skipif(True, reason="needs a tool")
def test_marked(): pass
@pytest.mark.needs_gpu
def test_gpu(): pytest.skip("needs a GPU")
def test_logs_that_are_here(): pytest.skip("needs UPMASS_LOG_CORPUS")
def test_networks_that_are_not(): pytest.skip("needs UPMASS_NETWORKS")
"""


def test_only_a_missing_gpu_or_missing_shared_data_excuses_a_test(tmp_path):
    tests = tmp_path / "checkout/tests"
    shutil.copytree(Path(__file__).with_name("guard"), tests / "guard")
    shutil.copy(Path(__file__).with_name("conftest.py"), tests)
    (tests / "test_skips.py").write_text(TESTS)
    (tmp_path / "shared/logs").mkdir(parents=True)
    command = [sys.executable, "-m", "pytest", "-v"]
    done = subprocess.run(command, cwd=tests, env=os.environ | {"CI": "true"}, capture_output=True, text=True)
    assert re.findall(r"::test_(\w+) (SKIPPED|FAILED|ERROR)", done.stdout) == [
        ("tool", "FAILED"),
        ("marked", "ERROR"),
        ("gpu", "SKIPPED"),
        ("logs_that_are_here", "FAILED"),
        ("networks_that_are_not", "SKIPPED"),
    ]
