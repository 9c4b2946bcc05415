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
