"""Rehearses cuda_c/checks.py: arguments by value, shared variables, and what nvcc adds to C++.

It runs on this machine's GPU where it has one, and on the emulator where it has not.
"""

import re
import shutil
from pathlib import Path

import upmass

JOB = Path(__file__).parent / "cuda_c"


def test_each_check_passes(tmp_path, python36):
    settings = upmass.Settings(home=tmp_path / "home", python36=python36)
    report = upmass.rehearse(shutil.copytree(JOB, tmp_path / "job"), settings=settings, out=tmp_path / "out")
    log = report.log.read_text()
    checks = re.findall(r"^@check\ndef (\w+)", (JOB / "checks.py").read_text(), re.M)
    assert re.findall(r"^ok (\w+)", log, re.M) == checks, log
    assert (report.verdict, report.causes) == ("pass", [])
