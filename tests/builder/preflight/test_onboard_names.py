import subprocess
import sys

import pytest

from support.job_folders import refusal, write_job
from upmass.builder.preflight import check_job

GPU = "from upmass_onboard import gpu\n"


@pytest.mark.parametrize(
    ("code", "said"),
    [
        (GPU + "gpu.device_array_like(1)", "Did you mean device_array?"),
        (GPU + "def f(): return gpu.syncronize().x", "Did you mean synchronize?"),
        ("from upmass_onboard import gpuu", "Did you mean gpu?"),
        ("from upmass_onboard.gpu import zeros, nope", "to_device"),
        ("import upmass_onboard.record\nupmass_onboard.record.figures()", "Did you mean figure?"),
        ("import upmass_onboard.gpu as cuda\ncuda.todevice(1)", "Did you mean to_device?"),
        ("import upmass_onboard\nupmass_onboard.gpuu.zeros(1)", "Did you mean gpu?"),
    ],
)
def test_a_name_that_is_not_there_is_refused(tmp_path, code, said):
    [problem] = refusal(check_job, write_job(tmp_path, files={"main.py": code}), tmp_path)
    assert problem.line == code.count("\n") + 1
    assert said in str(problem)


@pytest.mark.parametrize(
    "code",
    [
        GPU + "gpu.zeros(1).anything, gpu.ENGINE, gpu.event(), gpu.call, gpu.Dict, gpu.__file__",
        GPU + "gpu = gpu.device()\ngpu.get('name')",
        GPU + "def f(gpu): return gpu.name",
        GPU + "for gpu in []: gpu.name",
        GPU + "gpu.mine = 1\nprint(gpu.mine)",
        GPU + "hasattr(gpu, 'nope') and gpu.nope()",
        GPU + "if hasattr(gpu, 'nope'):\n    from upmass_onboard.gpu import nope",
        GPU + "try: gpu.nope()\nexcept AttributeError: pass",
        "try: from upmass_onboard.gpu import nope\nexcept ImportError: nope = None",
        "from upmass_onboard.gpu import *",
        "import os as gpu\ngpu.getcwd()",
    ],
)
def test_no_false_alarm(tmp_path, code):
    assert check_job(write_job(tmp_path, files={"main.py": code}), tmp_path).warnings == []


def test_the_driver_is_not_imported(tmp_path):
    write_job(tmp_path, files={"main.py": GPU + "gpu.zeros(1)"})
    code = "import sys, upmass; upmass.check('.'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).split()
    assert "upmass.builder.preflight.onboard" in loaded and "upmass_onboard.driver" not in loaded
