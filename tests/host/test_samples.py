"""NVIDIA's samples, as they are laid out: made-up ones from each source, and the real ones."""

import os
import platform
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import upmass
from support.tool_sources import SOURCE
from upmass.host.samples_layout import FOLDERS


def make(folder, *options):
    """The words of each line that make prints. Versions of make differ in the spaces between them."""
    printed = subprocess.check_output(["make", *options], cwd=folder, env={"PATH": os.defpath}, text=True)
    return [line.split() for line in printed.splitlines()]


@pytest.mark.parametrize("source", ["Debian", "git"])
def test_a_copy_of_the_samples_is_the_boards_tree(sources, tmp_path, source):
    if source == "Debian":
        system = platform.freedesktop_os_release()
        if system["ID"] != "debian":
            pytest.skip("needs Debian")
        sources.publish_deb(system["VERSION_CODENAME"])
        shutil.rmtree(sources.folder / "git")
    installed = upmass.install_cuda().samples
    assert not (sources.folder / "hook-ran").exists()  # the machine's own apt is left alone
    tree = tmp_path / "samples"
    subprocess.run(["cp", "-a", installed, tree], check=True)
    shutil.rmtree(installed)

    kept = ["0_Simple/cdpSimplePrint", "0_Simple/vectorAdd", "6_Advanced/transpose"]
    assert make(tree) == [[f"{sample}/Makefile" for sample in kept]]
    command = (
        "/usr/local/cuda-10.0/bin/nvcc -I../../common/inc -dc [{}53 61 62 70 72 75] -o ../../bin/aarch64"
    )
    assert make(tree / "0_Simple/vectorAdd", "-n") == [command.format("30 32 ").split()]
    assert make(tree / "0_Simple/cdpSimplePrint", "-n") == [command.format("").split()]
    assert (tree / "0_Simple/vectorAdd/vectorAdd.cu").read_bytes() == SOURCE
    assert (tree / "common/inc/helper.h").read_bytes() == b"one\ntwo\n"
    assert (tree / "common/src/threads.cpp").exists() and not (tree / "6_Advanced/transpose/doc").exists()
    # These are where the samples' unchanged sources look for their files.
    assert (tree / "0_Simple/vectorAdd/../../Common/data/teapot.pgm").read_text() == "teapot"
    assert (tree / "Samples/transpose/data/input.dat").read_text() == "input"


def test_the_real_tree_has_every_sample_and_no_option_or_path_of_a_later_cuda(samples):
    for folder, names in FOLDERS.items():
        for name in names.split():
            makefile = (samples / folder / name / "Makefile").read_text()
            assert not re.search(
                r"--threads|\.\./Common|\.\./\.\./\.\./|SMS \?=.* [89]\d|uname -m", makefile
            ), name


def test_device_query_builds_with_the_commands_of_the_boards_log(samples):
    if "UPMASS_LOG_CORPUS" not in os.environ:
        pytest.skip("needs UPMASS_LOG_CORPUS")
    log = Path(os.environ["UPMASS_LOG_CORPUS"], "sabertooth-x1-setx-make-devicequery.log").read_text()
    commands = log.partition("+ make\n")[2].partition("+ ./deviceQuery")[0]
    assert make(samples / "1_Utilities/deviceQuery", "-n") == [line.split() for line in commands.splitlines()]


def test_the_real_toolkit_builds_at_another_path_with_the_libraries_headers(cuda, bubblewrap, tmp_path):
    headers = ("cublas_v2.h", "cufft.h", "curand.h", "cuda_profiler_api.h", "cstdio")
    includes = "".join(f"#include <{name}>\n" for name in headers)
    (tmp_path / "a.cu").write_text(includes + '__global__ void k() {}\nint main() { printf("ran"); }\n')
    moved = [bubblewrap, "--dev-bind", "/", "/", "--ro-bind", cuda, "/mnt", "--tmpfs", cuda]
    nvcc = ["/mnt/bin/nvcc", "-ccbin", "/mnt/bin/x86_64-conda-linux-gnu-g++", "-arch=sm_53", "a.cu"]
    subprocess.run([*moved, *nvcc], cwd=tmp_path, check=True)
    assert subprocess.check_output(tmp_path / "a.out") == b"ran"
