"""A board that differs from the usual one: a full disk, another CUDA folder, a driver with no JIT."""

import os
import shutil
import subprocess

import pytest

from support.jobs import RUN, Disk, write_job
from upmass.builder import build_job
from upmass.kernels.compiler import ptxas
from upmass.operations.uplink import Packer
from upmass.results import review_path

FILL = "head -c 3000000 /dev/zero > "


@pytest.mark.parametrize(
    ("small", "step"),
    [
        ("", "head -c 1500000 /dev/zero > a.bin"),
        ("", FILL + "$PERSIST/big; yes | head -c 100000"),
        ("outbox", FILL + "$OUTBOX/big; true"),
    ],
)
def test_a_full_disk_is_reported_as_that(tmp_path, python36, bubblewrap, small, step):
    job = write_job(tmp_path / "job", steps=[step], top='outputs = ["a.bin"]')
    disk = Disk(tmp_path / "board", python36).load(job)
    shutil.copytree(disk.root, tmp_path / "uploaded", symlinks=True)
    script = f'cp -a uploaded/. board; {python36} "$@"; cp -r board/outbox down'
    mounts = ["--dev-bind", "/", "/", "--size", "2500000", "--tmpfs", disk.root / small]
    subprocess.run(["bwrap", *mounts, "sh", "-c", script, "sh", *disk.command()], cwd=tmp_path, check=True)
    report = review_path(tmp_path / "down", RUN)
    assert (report.verdict, {cause.kind for cause in report.causes}) == ("fail", {"disk_full"})
    assert {file.state for file in report.files} <= {"whole", "unchecked"}
    assert not (tmp_path / "down" / f"{RUN}_a.bin").exists()


@pytest.mark.parametrize(("there", "named"), [("cuda", "cuda-10.0"), ("cuda-10.0", "cuda")])
def test_either_cuda_folder_will_do(tmp_path, python36, there, named):
    step = {"run": ["nvcc"], "needs": [f"/usr/local/{named}/bin/nvcc"]}
    disk = Disk(tmp_path / "board", python36).load(write_job(tmp_path / "job", steps=[step]))
    nvcc = disk.root / "usr/local" / there / "bin/nvcc"
    nvcc.parent.mkdir(parents=True)
    nvcc.write_text("#!/bin/sh\necho found it")
    nvcc.chmod(0o755)
    assert disk.fly()["verdict"] == "pass"
    assert "found it" in disk.log()


NO_JIT = """
import ctypes
class Driver:
    def cuModuleLoadDataEx(self, *arguments):
        return 221
    def cuModuleLoadData(self, module, image):
        print("loaded", image[:4], b".text.add" in image)
    def cuDeviceGetAttribute(self, value, number, device):
        value._obj.value = {75: 5, 76: 3}.get(number.value, 1)
    def __getattr__(self, name):
        return lambda *arguments: 0
library = lambda name: Driver()
"""
LAUNCH = "from upmass_onboard import gpu\nx = gpu.device_array(4, 'int32')\ngpu.kernel('add')(x, x, x)"


def test_a_driver_with_no_jit_gets_what_ptxas_assembled(tmp_path, python36):
    job = write_job(tmp_path / "job", {"main.py": LAUNCH}, top='[kernels]\nlibrary = ["add:int32"]')
    disk = Disk(tmp_path / "board", python36)
    disk.release = build_job(job, tmp_path / "cache").release
    disk.upload_plan = Packer(disk.release).plan(None, capture=False)
    for upload in disk.upload_plan.new:
        (disk.store / upload.name).write_bytes(upload.data)
    os.symlink(ptxas.toolkit_folder() / "bin/ptxas", disk.root / "usr/bin/ptxas")
    (tmp_path / "stand_in.py").write_text(NO_JIT)
    assert disk.fly(env={"UPMASS_REHEARSAL": str(tmp_path)})["verdict"] == "pass", disk.log()
    assert r"loaded b'\x7fELF' True" in disk.log()


def test_a_capture_with_no_room_to_be_kept_is_read_where_it_is(tmp_path, python36, bubblewrap):
    top = '[capture]\npayload = "SDR"\nrun = ["rfcollect", "{output}"]'
    disk = Disk(tmp_path / "board", python36).load(
        write_job(tmp_path / "job", None, ["wc -c <$CAPTURE"], top)
    )
    (disk.root / "inbox").mkdir()
    (disk.root / f"inbox/{RUN}.bin").write_bytes(bytes(300_000))
    (disk.root / f"inbox/{RUN}.log").write_text("exit status 0")
    mounts = ["--dev-bind", "/", "/", "--size", "100000", "--tmpfs", disk.store / "inputs"]
    subprocess.run(["bwrap", *mounts, python36, *disk.command()], check=True)
    assert disk.result()["verdict"] == "pass" and "\n300000\n" in disk.log()
    assert "could not be kept" in disk.result()["notes"][0]


@pytest.mark.parametrize(
    ("flags", "target", "expected"),
    [
        ('"-S", "0", "-s", "2", "-b", "2"', "/inbox/a", []),
        ('"-s", "2"', "/persist/new/a", ["the satellite may not create it", "no start time", "bandwidth"]),
    ],
)
def test_a_job_that_departs_from_spires_examples_is_warned(tmp_path, flags, target, expected):
    top = f'copy_from = [{{ src_payload = "SDR", src_path = "/persist/a", dst_path = "{target}" }}]\n'
    top += f'[capture]\npayload = "SDR"\nrun = ["rfcollect", "-w", "{{output}}", {flags}]'
    warnings = build_job(write_job(tmp_path / "job", None, ["true"], top), tmp_path / "cache").warnings
    assert len(warnings) == len(expected)
    assert all(any(words in warning.message for warning in warnings) for words in expected)
