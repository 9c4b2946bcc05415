"""Programs that nvcc builds give what they gave on an H200, which is in the .out file beside each.

To renew those, run `PYTHONPATH=tests python` with this file on a machine with a GPU.
"""

import re
import tempfile
from pathlib import Path

import pytest

import upmass
from support.jobs import write_job

SOUND = Path(__file__).parent / "sound"


def rehearse(folder, **options):
    files = {file.name: file.read_text() for file in [*SOUND.glob("*.cu"), SOUND / "check.h"]}
    steps = [
        {
            "name": name,
            "run": ["sh", "-c", f"nvcc -w {name}.cu -o {name} -lcublas -lcufft && ./{name}"],
            "continue_on_failure": True,
            "ignore_log": name == "errors",
        }
        for name in sorted(file.stem for file in SOUND.glob("*.cu"))
    ]
    return upmass.rehearse(write_job(folder, files, steps, duration=500), **options)


def output_of(report, step):
    return re.search(rf"(?s)\] step {step}: [^\n]*\n(.*?)\[upmass\]", report.log.read_text())[1]


def without_times(output):
    return re.sub(r"(?m)^time .*\n", "", output)


def test_each_program_prints_what_a_gpu_does_and_its_events_read_the_floor(tmp_path, equipped):
    report = rehearse(tmp_path, gpu=False, settings=equipped)
    assert (report.verdict, report.causes) == ("pass", [])
    for step in report.steps:
        assert without_times(output_of(report, step.name)) == (SOUND / f"{step.name}.out").read_text()
    (scale,) = (part for part in report.estimate.parts if part.name == "scale")
    milliseconds = float(re.search(r"time (.*)", output_of(report, "streams"))[1])
    assert milliseconds == pytest.approx(scale.seconds * 1000, abs=2e-6)
    assert report.engine == "cpu" and re.fullmatch(r"nvcc 12\.4 with gcc 7\.\d\.\d", report.compiler)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        on_gpu = rehearse(Path(scratch), gpu=True)
    print(on_gpu.verdict, on_gpu.compiler, on_gpu.causes)
    for passed in (step for step in on_gpu.steps if step.status == "pass"):
        (SOUND / f"{passed.name}.out").write_text(without_times(output_of(on_gpu, passed.name)))
