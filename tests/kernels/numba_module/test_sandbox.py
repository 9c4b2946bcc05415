"""A module changes none of the user's files and reaches no server, with bubblewrap or without."""

import socket
from pathlib import Path

import pytest

from support.kernel_cases import stored_number
from support.kernel_jobs import kernel_job
from upmass.kernels import compile_kernels
from upmass.kernels.compiler import landlock

PYTHON_CODE = """
import os, shutil, socket, sqlite3, subprocess, threading, time
import numpy as np
from numba import cuda

np.savetxt("own.txt", [1])
shutil.rmtree("old")
open("../beside.txt", "a").write("1")
np.zeros(1).tofile("{folder}/job/own.txt")
os.rename("../beside.txt", "../moved.txt")
os.remove("{folder}/beside.txt")
os.mkdir("../new")
shutil.rmtree("{folder}/job/old")
sqlite3.connect("../new.db").execute("create table t (x)")
subprocess.run(["rm", "{folder}/beside.txt"])
os.system("echo 1 > ../beside.txt")
socket.create_connection(("127.0.0.1", {port}))
threading.Thread(target=time.sleep, args=[1000]).start()
"""
# A library that is written in C raises no audit events.
NATIVE_WRITES = """
import ctypes
libc = ctypes.CDLL(None)
libc.unlink(b"{folder}/job/own.txt")
libc.creat(b"../beside.txt", 0o644)
libc.creat(b"{folder}/new.png", 0o644)
"""
NATIVE_SOCKET = "GAIN = 5 if libc.socket(socket.AF_UNIX, socket.SOCK_STREAM, 0) == -1 else 1"
KERNEL = """
@cuda.jit("void(int32[::1])")
def put(x): x[0] = GAIN
"""


@pytest.mark.parametrize("is_confined", [True, False], ids=["bubblewrap", "none"])
def test_the_module_leaves_no_trace(tmp_path, request, is_confined):
    bubblewrap = Path(request.getfixturevalue("bubblewrap") if is_confined else "/no/such/bwrap")
    folder, users_files = tmp_path / "files", dict.fromkeys(["own.txt", "old/run.txt", "../beside.txt"], "9")
    with socket.create_server(("127.0.0.1", 0)) as server:
        source = PYTHON_CODE + (NATIVE_WRITES if is_confined or landlock.version() else "")
        source += (NATIVE_SOCKET if is_confined else "GAIN = 5") + KERNEL
        files = {"k.py": source.format(folder=folder, port=server.getsockname()[1]), **users_files}
        job = kernel_job(folder / "job", files, module="k.py")
        (kernel,) = compile_kernels(job, tmp_path / "cache", bubblewrap=bubblewrap)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert stored_number(kernel.ptx) == 5
    assert {name: (job.folder / name).read_text() for name in users_files} == users_files
    assert {path.name for path in folder.iterdir()} == {"job", "beside.txt"}
