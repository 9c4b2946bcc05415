"""Rehearses cuda_c/checks.py: arguments by value, shared variables, and what nvcc adds to C++.

It runs on this machine's GPU where it has one, and on the emulator where it has not.
"""

import re
import shutil
from pathlib import Path

import pytest

import upmass
from support.ptx_jit import jit_accepts
from upmass.job import load_job
from upmass.kernels import compile_kernels

JOB = Path(__file__).parent / "cuda_c"


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    return shutil.copytree(JOB, tmp_path_factory.mktemp("cuda_c") / "job")


def test_the_jit_accepts_each_module(job, tmp_path):
    modules = [kernel.ptx for kernel in compile_kernels(load_job(job), tmp_path) if b".entry" in kernel.ptx]
    assert modules and all(map(jit_accepts, modules))


def test_each_check_passes(job, tmp_path, python36):
    settings = upmass.Settings(home=tmp_path / "home", python36=python36)
    report = upmass.rehearse(job, settings=settings, out=tmp_path / "out")
    log = report.log.read_text()
    checks = re.findall(r"^@check\ndef (\w+)", (JOB / "checks.py").read_text(), re.M)
    assert re.findall(r"^ok (\w+)", log, re.M) == checks, log
    assert (report.verdict, report.causes) == ("pass", [])
