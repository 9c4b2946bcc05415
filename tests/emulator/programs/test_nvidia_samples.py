"""NVIDIA's samples, unchanged. benchmarks/samples.py tries them all."""

import upmass
from support.jobs import write_job

TUTORIAL = """#!/bin/bash -ex
nvcc -V
cp -a /usr/local/cuda/samples ~/
cd ~/samples/1_Utilities/deviceQuery
make
./deviceQuery
"""
QUICK = {"0_Simple/simpleZeroCopy": "Releasing CPU memory", "7_CUDALibraries/simpleCUBLAS": "test passed"}


def test_the_tutorials_commands_print_the_x1s_figures(tmp_path, equipped):
    others = [f"cd ~/samples/{folder} && make run" for folder in QUICK]
    job = write_job(tmp_path, {"tutorial.sh": TUTORIAL}, [{"run": ["./tutorial.sh"]}, *others], duration=300)
    report = upmass.rehearse(job, gpu=False, settings=equipped)
    assert report.passed(strict=True), report.causes
    assert report.devices == [
        upmass.Device(
            name="NVIDIA Tegra X1",
            compute_capability="5.3",
            memory_mib=1980,
            multiprocessors=1,
            cuda_cores=128,
        )
    ]
    log = report.log.read_text()
    figures = ["(2076352512 bytes)", "922 MHz", "Runtime Version = 10.0", "bin/aarch64/linux/release"]
    assert [words for words in [*figures, *QUICK.values()] if words not in log] == []


def test_the_demo_runs_whole_and_shows_no_rate(equipped, tmp_path):
    report = upmass.demo(gpu=False, settings=equipped)
    assert report.passed(strict=True) and len(report.steps) == 6
    assert [(sample.name, sample.verdict) for sample in report.samples] == [
        (name, "pass") for name in ("deviceQuery", "bandwidthTest", "transpose")
    ]
    assert "transpose was made smaller for the emulator: -dimX=128 -dimY=128" in report.emulator_notes
    (tmp_path / "alone.log").write_bytes(report.log.read_bytes())
    for shown in (report, upmass.review(tmp_path / "alone.log")):
        assert "GB/s" in shown.log.read_text() and shown.bandwidth_gb_s is None
        assert "GB/s" not in {figure.unit for figure in shown.figures}
        assert "transpose sample" not in {table.name for table in shown.tables}
