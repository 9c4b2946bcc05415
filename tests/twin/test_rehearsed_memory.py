"""What a rehearsal makes of the memory that a job holds."""

import pytest

import upmass
from support.jobs import write_job

# Each worker is charged 602 MiB for CUDA's libraries, which costs this machine nothing.
WORKER = """
import sys
from ctypes import byref, c_size_t
from upmass_onboard.toolkit import ToolkitLibrary
for name, call in [("cublas", "cublasCreate_v2"), ("cudnn", "cudnnCreate")]:
    ToolkitLibrary(name, "STATUS_", {}).call(call, byref(c_size_t()))
print(flush=True)
sys.stdin.read()
"""
HOLD = """
import sys, time
from subprocess import PIPE, Popen
workers = [Popen([sys.executable, "worker.py"], stdin=PIPE, stdout=PIPE) for _ in range(int(sys.argv[1]))]
for worker in workers:
    worker.stdout.readline()
held = b"x" * (220 << 20)
time.sleep(1.5)
"""


@pytest.mark.parametrize(("workers", "verdict", "warned"), [(0, "pass", 0), (2, "pass", 1), (3, "fail", 0)])
def test_it_warns_near_the_limit_and_fails_over_it(tmp_path, bubblewrap, workers, verdict, warned):
    files = {"hold.py": HOLD, "worker.py": WORKER}
    job = write_job(tmp_path / "job", files, [f"python3 hold.py {workers}; true"])
    report = upmass.rehearse(job, out=tmp_path / "out", gpu=False)
    assert (report.verdict, sum("may not fit" in alert for alert in report.alerts)) == (verdict, warned)
    assert upmass.review(tmp_path / "out").verdict == verdict
    if verdict == "fail":
        assert any("arrays took 0 MiB, and CUDA's libraries 1,806 MiB" in note for note in report.notes)


LIBRARIES = """
import sys
from ctypes import byref, c_size_t
from upmass_onboard import gpu
from upmass_onboard.toolkit import ToolkitLibrary
held = gpu.device_array(int(sys.argv[1]) << 20, "uint8")
free = [gpu.memory_info()[0] >> 20]
for name, call in [("cublas", "cublasCreate_v2"), ("cudnn", "cudnnCreate")] * 2:
    ToolkitLibrary(name, "STATUS_", {}).call(call, byref(c_size_t()))
    free.append(gpu.memory_info()[0] >> 20)
print("free", free)
"""


def test_each_library_is_charged_once_in_each_process(tmp_path, bubblewrap):
    steps = [{"run": ["python3", "main.py", mib], "continue_on_failure": True} for mib in ("1", "1", "1800")]
    report = upmass.rehearse(write_job(tmp_path / "job", {"main.py": LIBRARIES}, steps), gpu=False)
    assert [step.status for step in report.steps] == ["pass", "pass", "fail"]
    assert report.log.read_text().count("free [1776, 1618, 1377, 1377, 1377]") == 2
    (cause,) = report.causes
    assert cause.kind == "gpu_memory" and "203 MiB taken by CUDA's libraries" in cause.message
