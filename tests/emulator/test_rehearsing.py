"""What a user sees of the emulator, through the twin."""

import upmass
from upmass.twin import BoardOptions, Twin

KERNELS = """\
from numba import cuda

@cuda.jit
def smooth(x, out):
    i = cuda.grid(1)
    left = x[i - 1]
    out[i] = x[i] + (left if i else 0)

@cuda.jit
def total(x, out):
    out[0] += x[cuda.grid(1)]
"""
MAIN = """\
import sys
from array import array
from upmass_onboard import gpu, record
out = gpu.zeros(64, "int32")
gpu.kernel(sys.argv[1])[2, 32](gpu.to_device(array("i", range(64))), out)
record.figure("last", out[63])
"""
JOB = """\
name = "findings"
files = ["main.py"]
steps = [{{ name = "{0}", run = ["python3", "main.py", "{0}"] }}]
[kernels]
module = "kernels.py"
signatures = {{ smooth = "int32[::1], int32[::1]", total = "int32[::1], int32[::1]" }}
{1}
"""


def test_findings_an_allowance_and_a_twin_that_has_only_the_uploads(tmp_path, python36):
    job = tmp_path / "job"
    job.mkdir()
    (job / "kernels.py").write_text(KERNELS)
    (job / "main.py").write_text(MAIN)

    def rehearse(kernel, more=""):
        (job / "upmass.toml").write_text(JOB.format(kernel, more))
        return upmass.rehearse(job, python36=python36, gpu=False, sandbox=None)

    race = rehearse("total")
    assert (race.verdict, [cause.kind for cause in race.causes]) == ("fail", ["race"])
    assert race.steps[0].reason.count("kernels.py:11") == 2
    assert "kernels.py:6" in rehearse("smooth").steps[0].reason

    allowed = rehearse("smooth", 'allow = { smooth = ["negative-index"] }')
    assert (allowed.verdict, allowed.figures[0].value) == ("pass", 125)
    assert allowed.emulator_notes[0].startswith("The job allows this: kernel smooth at kernels.py:6")

    with Twin(BoardOptions(tmp_path / "another cache", python36=python36, gpu=False)) as twin:
        settings = twin.settings(tmp_path / "home")
        (run,) = upmass.deploy("FM1", job=job, settings=settings).runs
        twin.advance_until_idle()
        report = upmass.review(run.run_id, settings=settings)
    assert (report.verdict, report.figures[0].value) == ("pass", 125)
    assert "negative indices and asserts went unchecked" in report.emulator_notes[0]
