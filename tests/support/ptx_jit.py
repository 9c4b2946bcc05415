"""NVIDIA's 10.1 JIT, the nearest to the board's that can be had."""

import ctypes
import os

import pytest


def jit_accepts(ptx):
    if not os.environ.get("UPMASS_PTX_JIT"):
        pytest.skip("needs UPMASS_PTX_JIT to name the library that .ci/fetch-jit unpacks")
    jit, handle = ctypes.CDLL(os.environ["UPMASS_PTX_JIT"]), ctypes.c_void_p()
    assert jit.nvPTXCompilerCreate(ctypes.byref(handle), ctypes.c_size_t(len(ptx)), ptx) == 0
    return jit.nvPTXCompilerCompile(handle, 1, (ctypes.c_char_p * 1)(b"--gpu-name=sm_53")) == 0
