"""Small made-up versions of what the installers download, served on loopback.

rattler, apt and git are not Python, so the tests' guard cannot stop them. Their own settings send them here.
"""

import functools
import hashlib
import io
import json
import subprocess
import tarfile
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
import rattler

from upmass.host.samples_download import REPOSITORY

PLACEHOLDER = "/opt/placeholder_of_the_prefix"
TOP_MAKEFILE = """\
export CUDA_PATH\t?= /usr
all:
\t@echo $(CUDA_PATH) $(sort $(shell find Samples -name Makefile))
"""
SAMPLE_MAKEFILE = """\
CUDA_PATH ?= /usr/local/cuda
HOST_ARCH := $(shell uname -m)
INCLUDES := -I../../../Common
SMS ?= 61 70 80 90
ALL_CCFLAGS += -dc --threads 0 --std=c++11
all:
\t$(CUDA_PATH)/bin/nvcc $(INCLUDES) $(ALL_CCFLAGS) [$(SMS)] -o ../../../bin/$(HOST_ARCH)
"""
SOURCE = b'#include <helper.h>\r\n// reads "../../../Common/data" with --threads 0\n\xff'
SAMPLES_TREE = {
    "Makefile": TOP_MAKEFILE,
    "Common/helper.h": "one\ntwo\n",
    "Common/threads.cpp": "",
    "Common/UtilNPP/Image.h": "",
    "Common/data/teapot.pgm": "teapot",
    "Samples/0_Introduction/vectorAdd/Makefile": SAMPLE_MAKEFILE,
    "Samples/0_Introduction/vectorAdd/vectorAdd.cu": SOURCE,
    "Samples/3_CUDA_Features/cdpSimplePrint/Makefile": SAMPLE_MAKEFILE,
    "Samples/3_CUDA_Features/graphMemoryNodes/Makefile": SAMPLE_MAKEFILE,
    "Samples/6_Performance/transpose/Makefile": SAMPLE_MAKEFILE,
    "Samples/6_Performance/transpose/data/input.dat": "input",
    "Samples/6_Performance/transpose/doc/paper.pdf": "",
}


def _program(answer):
    return f"#!/bin/sh\necho '{answer}'\n"


# Each package's version, files and dependencies.
PACKAGES = {
    "python": ("3.6.15", {"bin/python3.6": _program(f"Python 3.6.15 at {PLACEHOLDER}")}, []),
    "bash": ("4.4.18", {"bin/bash": _program("GNU bash, version 4.4.18(1)")}, []),
    "bubblewrap": ("0.11.1", {"bin/bwrap": _program("bubblewrap 0.11.1")}, []),
    "make": ("4.4.1", {"bin/make": _program("GNU Make 4.4.1")}, []),
    "gxx_impl_linux-64": (
        "7.5.0",
        {"bin/x86_64-conda-linux-gnu-g++": _program("g++ (packager 1.24) 7.5.0"), "lib/specs": PLACEHOLDER},
        [],
    ),
    "sysroot_linux-64": ("2.28", {}, []),
    "cuda-nvcc-tools": ("12.4", {"bin/nvcc": _program("release 12.4, V12.4.131")}, []),
    **{
        f"cuda-{name}": ("12.4", {}, [])
        for name in (
            "version",
            "nvcc-dev_linux-64",
            "cudart-dev",
            "cccl",
            "profiler-api",
            "driver-dev",
            "nvrtc",
        )
    },
    **{
        f"lib{name}-dev": ("1", {f"include/{name}.h": ""}, [f"lib{name}"])
        for name in ("cublas", "cufft", "curand")
    },
    **{
        f"lib{name}": ("1", {f"lib/lib{name}.so": ""}, ["cuda-nvrtc"])
        for name in ("cublas", "cufft", "curand")
    },
}


def write_tree(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def _write_channel(folder):
    records = {}
    for name, (version, files, depends) in PACKAGES.items():
        index = {"name": name, "version": version, "build": "0", "build_number": 0, "depends": depends}
        paths = [
            {"_path": path, "path_type": "hardlink"}
            | ({"prefix_placeholder": PLACEHOLDER, "file_mode": "text"} if PLACEHOLDER in text else {})
            for path, text in files.items()
        ]
        info = {"info/index.json": index, "info/paths.json": {"paths_version": 1, "paths": paths}}
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w:bz2") as archive:
            for path, text in (files | {path: json.dumps(value) for path, value in info.items()}).items():
                member = tarfile.TarInfo(path)
                member.size, member.mode = len(text), 0o755
                archive.addfile(member, io.BytesIO(text.encode()))
        data, file = packed.getvalue(), f"{name}-{version}-0.tar.bz2"
        write_tree(folder, {f"noarch/{file}": data})
        records[file] = index | {"size": len(data), "sha256": hashlib.sha256(data).hexdigest()}
    for subdir, packages in (("noarch", records), (rattler.Subdir.current(), {})):
        repodata = {"info": {"subdir": str(subdir)}, "packages": packages}
        write_tree(folder, {f"{subdir}/repodata.json": json.dumps(repodata)})


def _write_repository(folder):
    write_tree(folder, SAMPLES_TREE)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], [*author, "commit", "-m", "Samples"], ["tag", "v11.8"]):
        subprocess.run(["git", *command], cwd=folder, check=True, capture_output=True)


class _Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        sources = self.server.sources
        sources.requests.append(self.path)
        if sources.held and sources.held in self.path:
            sources.reached.set()
            sources.released.wait()
        super().do_GET()

    def copyfile(self, source, output):
        sources = self.server.sources
        data = source.read()
        output.write(sources.damage(data) if sources.damaged and sources.damaged in self.path else data)

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 64

    def handle_error(self, *_):
        """Tests kill their clients."""


class ToolSources:
    """A conda channel, a git repository, and a Debian mirror that is empty until `publish_deb`.

    Attributes:
        requests: The paths that were asked for.
        held: A request with this in its path sets `reached`, then waits until `released` is set.
        damaged: A file with this in its path is sent as `damage` returns it.
    """

    def __init__(self, folder):
        self.folder = folder
        self.requests = []
        self.held = self.damaged = self.damage = None
        self.reached, self.released = threading.Event(), threading.Event()
        self.server = _Server(("127.0.0.1", 0), functools.partial(_Handler, directory=folder))
        self.server.sources = self
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self.released.set()
        self.server.shutdown()
        self.server.server_close()

    def publish_deb(self, codename):
        """Put the samples on the Debian mirror, and make that the mirror of this machine's release."""
        package, mirror = self.folder / "package", self.folder / "debian"
        control = (
            "Package: nvidia-cuda-samples\nVersion: 11.8\nArchitecture: all\nMaintainer: t\nDescription: t\n"
        )
        write_tree(package, {"DEBIAN/control": control})
        write_tree(package / "usr/share/doc/nvidia-cuda-toolkit/examples", SAMPLES_TREE)
        (package / "DEBIAN").chmod(0o755)
        mirror.mkdir()
        subprocess.run(["dpkg-deb", "--build", package, mirror / "s.deb"], check=True, capture_output=True)
        deb = (mirror / "s.deb").read_bytes()
        index = f"{control}Filename: s.deb\nSize: {len(deb)}\nSHA256: {hashlib.sha256(deb).hexdigest()}\n"
        write_tree(mirror, {"dists/bookworm/contrib/binary-amd64/Packages": index})
        write_tree(self.folder, {"apt/sources.list": f"deb {self.url}/debian {codename} main\n"})


@pytest.fixture
def sources(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("sources")
    served = ToolSources(folder)
    channel = rattler.Channel("conda-forge").base_url
    settings = {
        "rattler/config.toml": f'[mirrors]\n"{channel}" = ["{served.url}/channel"]\n',
        ".gitconfig": f'[url "file://{folder}/git"]\ninsteadOf = {REPOSITORY}\n[core]\nautocrlf = true\n',
        "apt/apt.conf.d/hook": f'APT::Update::Pre-Invoke {{"touch {folder}/hook-ran"}};\n',
        "apt/unsigned.conf": (
            f'Dir::Etc "{folder}/apt";\n'
            "Acquire::AllowInsecureRepositories true;\nAPT::Get::AllowUnauthenticated true;\n"
        ),
    }
    for name in ("HOME", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(name, str(folder))
    monkeypatch.setenv("APT_CONFIG", str(folder / "apt/unsigned.conf"))
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file")
    monkeypatch.delenv("UPMASS_PYTHON36", raising=False)
    _write_channel(folder / "channel")
    _write_repository(folder / "git")
    write_tree(folder, settings)
    yield served
    served.stop()
