"""What a rehearsal makes of the memory that a job holds. The board's figures are scaled down."""

import pytest

import upmass
from support.jobs import write_job
from upmass.twin.payload import monitor

HOLD = """python3 -c 'import time; x = b"x" * ({} << 20); time.sleep(1.5)'; true"""


@pytest.mark.parametrize(("mib", "verdict", "warned"), [(1, "pass", 0), (100, "pass", 1), (220, "fail", 0)])
def test_it_warns_near_the_limit_and_fails_over_it(tmp_path, bubblewrap, monkeypatch, mib, verdict, warned):
    monkeypatch.setattr(monitor, "MEMORY_BYTES", 198 * 2**20)
    monkeypatch.setattr(monitor, "SAFE_MEMORY_BYTES", 90 * 2**20)
    job = write_job(tmp_path / "job", steps=[HOLD.format(mib)])
    report = upmass.rehearse(job, out=tmp_path / "out", gpu=False)
    assert (report.verdict, sum("may not fit" in alert for alert in report.alerts)) == (verdict, warned)
    assert upmass.review(tmp_path / "out").verdict == verdict


def test_a_process_that_fits_only_without_cudas_own_memory_is_killed(tmp_path, bubblewrap, monkeypatch):
    monkeypatch.setattr(monitor, "MEMORY_BYTES", 198 * 2**20)
    script = "import time\nfrom upmass_onboard import gpu\ngpu.synchronize()\ntime.sleep(20)"
    report = upmass.rehearse(write_job(tmp_path / "job", {"main.py": script}), gpu=False)
    assert report.verdict == "fail"
    assert any("Device arrays took 0 MiB, and CUDA's libraries 203 MiB" in note for note in report.notes)


LIBRARIES = """
import sys
from ctypes import byref, c_size_t
from upmass_onboard import gpu
from upmass_onboard.toolkit import Library
held = gpu.device_array(int(sys.argv[1]) << 20, "uint8")
free = [gpu.memory_info()[0] >> 20]
for name, call in [("cublas", "cublasCreate_v2"), ("cudnn", "cudnnCreate")] * 2:
    Library(name, "STATUS_", {}).call(call, byref(c_size_t()))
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
