"""The installers, with the real rattler, apt and git, against made-up sources on loopback."""

import asyncio
import json
import os
import platform
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import upmass
from support.tool_sources import write_tree
from upmass.api import machine
from upmass.host import Tools, downloader, find_tools

pytestmark = pytest.mark.usefixtures("sources")
UPMASS = Path(sys.executable).with_name("upmass")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("UPMASS_HOME", str(tmp_path / "my home"))
    monkeypatch.setattr(machine, "has_gpu", lambda: False)
    return tmp_path / "my home"


class Listener(upmass.Progress):
    def __init__(self):
        self.notes, self.bars = [], {}

    def note(self, text):
        self.notes.append(text)

    def advance(self, task, done, total):
        self.bars.setdefault(task, []).append(done / total)


def tools():
    return find_tools(upmass.Settings())


def left_in(folder):
    return {path.name for path in folder.iterdir() if path.suffix != ".lock"}


def start(command):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    # A suite that a script starts in the background inherits an ignored Ctrl-C, and would pass that on.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return subprocess.Popen([UPMASS, command, "--json"], text=True, **pipes)
    finally:
        signal.signal(signal.SIGINT, previous)


def test_cuda_installs_quietly_leaves_no_cache_and_then_needs_no_network(sources, home, capfd):
    heard = Listener()
    installed = upmass.install_cuda(progress=heard)
    assert (tools().cuda, tools().samples) == (installed.cuda, installed.samples)
    assert left_in(home / "cache") == {"cuda", "cuda-samples"}
    assert (installed.cuda / "lib/specs").read_text() == "/usr/local/cuda-10.0"
    assert [bar[-1] for bar in heard.bars.values()] == [1, 1]
    assert capfd.readouterr() == ("", "")
    sources.stop()
    shutil.rmtree(sources.folder / "git")
    assert upmass.install_cuda() == installed


def test_the_large_libraries_come_only_with_a_gpu_and_a_failed_upgrade_keeps_nvcc(sources, monkeypatch):
    cuda = upmass.install_cuda().cuda
    assert left_in(cuda / "include") == {"cublas.h", "cufft.h", "curand.h"}
    assert left_in(cuda / "lib") == {"specs"} and not any("nvrtc" in path for path in sources.requests)

    monkeypatch.setattr(machine, "has_gpu", lambda: True)
    monkeypatch.setattr(machine, "_compiler", lambda settings: "slow, and beside the point")
    assert {each.name: each.hint for each in upmass.doctor()}["nvcc"] == "`upmass install-cuda` adds them."
    sources.damaged, sources.damage = "libcufft-1", lambda data: bytes(len(data))
    with pytest.raises(upmass.ServiceError):
        upmass.install_cuda()
    assert tools().cuda == cuda
    sources.damaged = None
    assert upmass.install_cuda().cuda == cuda
    assert left_in(cuda / "lib") == {"specs", "libcublas.so", "libcufft.so", "libcurand.so"}

    monkeypatch.setattr(machine, "has_gpu", lambda: False)
    sources.stop()
    assert (upmass.install_cuda().cuda / "lib/libcublas.so").exists()


def test_python_knows_its_final_place_and_bubblewrap_comes_where_there_is_none(home, tmp_path, monkeypatch):
    async def as_in_a_notebook():
        return upmass.install_python36()

    write_tree(tmp_path, {"path/bwrap": "#!/bin/sh"})
    (tmp_path / "path/bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "path"))
    python = asyncio.run(as_in_a_notebook())
    assert subprocess.check_output(python, text=True) == f"Python 3.6.15 at {home}/python36\n"
    assert left_in(home) == {"python36"}
    (tmp_path / "path/bwrap").unlink()
    assert upmass.install_python36() == python
    assert tools() == Tools(python36=python, bubblewrap=home / "bubblewrap/bin/bwrap")


def test_a_python_that_an_earlier_upmass_installed_is_kept_and_an_unfinished_one_replaced(sources, home):
    write_tree(home, {"python36/bin/python3.6": "earlier"})
    assert upmass.install_python36().read_text() == "earlier"
    (home / "python36/bin/python3.6").unlink()
    write_tree(home, {"python36/notes.txt": "mine"})
    assert "3.6.15" in upmass.install_python36().read_text()
    assert (home / "python36.upmass-aside/notes.txt").read_text() == "mine"


def test_a_setting_that_hides_the_installed_tool_is_pointed_out(tmp_path):
    heard = Listener()
    upmass.install_python36(settings=upmass.Settings(python36=tmp_path / "other"), progress=heard)
    assert len(heard.notes) == 1 and "UPMASS_PYTHON36" in heard.notes[0]


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT], ids=["killed", "interrupted"])
def test_an_installation_that_is_ended_leaves_no_tool_and_no_process(sources, home, ending):
    sources.held = "make-"
    with start("install-cuda") as process:
        assert sources.reached.wait(60)
        workers = psutil.Process(process.pid).children(recursive=True)
        assert workers and tools().cuda is None
        process.send_signal(ending)
        said = process.communicate()[1]
        assert process.returncode and "Traceback" not in said and "Nothing arrived" not in said
    _, alive = psutil.wait_procs(workers, timeout=5)
    assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in alive)
    assert tools().cuda is None
    assert left_in(home / "cache") == ({".cuda.partial"} if ending == signal.SIGKILL else set())
    sources.released.set()
    assert (upmass.install_cuda().cuda / "bin/make").exists()
    assert left_in(home / "cache") == {"cuda", "cuda-samples"}


def test_two_at_once_download_once(sources):
    sources.held = "make-"
    with start("install-cuda") as first:
        assert sources.reached.wait(60)
        with start("install-cuda") as second:
            assert "Another upmass is installing nvcc" in second.stderr.readline()
            sources.released.set()
            answers = [json.loads(process.communicate()[0]) for process in (first, second)]
    assert answers == [{"cuda": str(tools().cuda), "samples": str(tools().samples)}] * 2
    assert sum("make-" in path for path in sources.requests) == 1


@pytest.mark.parametrize("fault", ["no network", "silence", "cut short", "another file"])
def test_a_failed_download_is_explained_and_leaves_nothing(sources, home, monkeypatch, fault):
    if fault == "no network":
        sources.stop()
    elif fault == "silence":
        monkeypatch.setattr(downloader, "STALL_SECONDS", 1)
        sources.held = "/"
    else:
        other = (sources.folder / "channel/noarch/make-4.4.1-0.tar.bz2").read_bytes()
        if fault == "cut short":
            sources.damaged, sources.damage = "bash-", lambda data: data[:100]
        else:
            (sources.folder / "channel/noarch/bash-4.4.18-0.tar.bz2").write_bytes(other)
    with pytest.raises(upmass.ServiceError, match=r"Could not download Python 3.6.\n.+") as raised:
        upmass.install_python36()
    assert "network" in raised.value.hint and "Traceback" not in raised.value.message
    assert tools().python36 is None and left_in(home) == set()


@pytest.mark.parametrize("megabytes", [1100, 0], ids=["from the start", "midway"])
def test_a_full_disk_is_named(sources, home, bubblewrap, megabytes):
    program = (
        "import dataclasses, os, upmass, upmass.host.install as i\n"
        f"i.TOOLKIT = i.TOOLKIT_FOR_GPU = dataclasses.replace(i.TOOLKIT, megabytes={megabytes})\n"
        "try: upmass.install_cuda()\n"
        "except upmass.InputError as error: print(error, os.listdir(upmass.Settings().cache))"
    )
    home.mkdir()
    small_home = [bubblewrap, "--dev-bind", "/", "/", "--size", "100000", "--tmpfs", home]
    said = subprocess.check_output([*small_home, sys.executable, "-c", program], text=True)
    assert "too full to install nvcc" in said and "UPMASS_HOME" in said
    assert "'cuda'" not in said and "partial" not in said
    assert bool(sources.requests) == (not megabytes)


def test_a_home_that_cannot_be_written_is_named(home):
    home.touch()
    with pytest.raises(upmass.InputError, match="Cannot install nvcc in"):
        upmass.install_cuda()


@pytest.mark.parametrize(
    ("system", "processor", "call"),
    [
        ("Linux", "aarch64", "install_cuda"),
        ("Darwin", "x86_64", "install_cuda"),
        ("Darwin", "arm64", "install_python36"),
        ("Windows", "AMD64", "install_python36"),
    ],
)
def test_an_unsupported_machine_is_named(sources, monkeypatch, system, processor, call):
    monkeypatch.setattr(platform, "system", lambda: system)
    monkeypatch.setattr(platform, "machine", lambda: processor)
    with pytest.raises(upmass.InputError, match=f"{system} {processor}"):
        getattr(upmass, call)()
    assert not sources.requests


def test_nvcc_stays_when_the_samples_fail(sources, home, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("PATH", os.devnull)
        patch.setattr(platform, "freedesktop_os_release", lambda: {"ID": "ubuntu"})
        with pytest.raises(upmass.ServiceError, match=r"(?s)^nvcc is installed.*not run Debian.*run git"):
            upmass.install_cuda()
    assert tools().cuda and not tools().samples and left_in(home / "cache") == {"cuda"}
    sources.stop()
    assert upmass.install_cuda().samples == tools().samples
