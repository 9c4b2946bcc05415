"""Our cuDNN calls against version 7.6.5, the nearest to the board's 7.5 that can be had."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from support.networks import Builder, write_models
from upmass_onboard import cudnn

FOLDER = Path(os.environ.get("UPMASS_CUDNN7", "/nonexistent"))
pytestmark = pytest.mark.skipif(not FOLDER.is_dir(), reason="needs UPMASS_CUDNN7 to name cuDNN 7.6.5")

# It prints each call that loading the model makes, with the C type that each argument amounts to.
SPY = """
import ctypes
from upmass_onboard import cudnn, nn
calls, kinds, find = [], {}, cudnn._cudnn.function

def kind(argument):
    if isinstance(argument, ctypes.c_size_t):
        return kinds.get(id(argument), "pointer or size")
    return {int: "int", ctypes.c_double: "double"}.get(type(argument), "pointer or size")

def spy(name):
    def call(*arguments):
        calls.append([name, list(map(kind, arguments))])
        if name.startswith("cudnnCreate"):
            kinds[id(arguments[0]._obj)] = "cudnn%s_t" % (name[len("cudnnCreate"):] or "Handle")
        return find(name)(*arguments)
    return call

cudnn._cudnn.function = spy
nn.load("net")
print(json.dumps(calls))
"""
DESCRIBE = """
import ctypes
from upmass_onboard import cudnn
library = cudnn._cudnn.library = ctypes.CDLL(%r)
shape, groups, mode = [ctypes.c_int() for _ in range(4)], ctypes.c_int(), ctypes.c_int()
settings = cudnn._convolution(2, 1, 0, 2, 3, 1, 2)
described = settings, cudnn._tensor(5, 8, 20, 31), cudnn._filter(6, 4, 3, 5)
cudnn._cudnn.call("cudnnGetConvolution2dForwardOutputDim", *described, *map(ctypes.byref, shape))
cudnn._cudnn.call("cudnnGetConvolutionGroupCount", settings, ctypes.byref(groups))
unused = ctypes.byref(ctypes.c_int()), ctypes.byref(ctypes.c_double())
identity = cudnn._activation(cudnn.IDENTITY)
cudnn._cudnn.call("cudnnGetActivationDescriptor", identity, ctypes.byref(mode), *unused)
print(json.dumps([library.cudnnGetVersion(), [x.value for x in shape], groups.value, mode.value]))
"""


@pytest.fixture
def staged(board, tmp_path):
    b = Builder()
    x = b("Relu", b.conv(b.input(1, 2, 8, 8), 2, 4))
    x = b("Sigmoid", b.conv(x, 4, 4))
    return board.stage(write_models(tmp_path, {"net": b.model(b("ConvTranspose", x, b.random(4, 2, 2, 2)))}))


def declared_kind(parameter):
    words = parameter.replace("const", "").split()
    if "*" in parameter or "size_t" in words:
        return "pointer or size"
    return words[0] if re.search("Descriptor_t|Handle_t|double", words[0]) else "int"


def test_every_call_has_the_arguments_that_the_header_declares(staged):
    header = re.sub(r"/\*.*?\*/", "", (FOLDER / "include/cudnn.h").read_text(), flags=re.DOTALL)
    declared = dict(re.findall(r"CUDNNWINAPI\s+(\w+)\(([^)]*)\)", header))
    calls = staged.run(SPY).value
    for name, kinds in calls:
        assert kinds == list(map(declared_kind, declared[name].split(","))), name
    made = {name for name, _ in calls}
    assert {
        f"cudnnConvolution{each}" for each in ("Forward", "BiasActivationForward", "BackwardData")
    } <= made


def test_the_constants_and_the_offers_layout_are_the_headers(tmp_path):
    facts = {
        "CUDNN_DATA_FLOAT": cudnn.FLOAT,
        "CUDNN_TENSOR_NCHW": cudnn.NCHW,
        "CUDNN_CROSS_CORRELATION": cudnn.CROSS_CORRELATION,
        "CUDNN_ACTIVATION_RELU": cudnn.RELU,
        "CUDNN_ACTIVATION_IDENTITY": cudnn.IDENTITY,
        "CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM": cudnn.IMPLICIT_PRECOMP_GEMM,
        **{f"CUDNN_STATUS_{name}": code for code, name in cudnn._STATUSES.items()},
    }
    for offer in ("cudnnConvolutionFwdAlgoPerf_t", "cudnnConvolutionBwdDataAlgoPerf_t"):
        facts |= {f"sizeof({offer})": 4 * cudnn.OFFER_INTS, f"offsetof({offer}, algo)": 0}
        facts[f"offsetof({offer}, status)"] = 4
    # The header wants two of the toolkit's, of which it uses only this type.
    (tmp_path / "driver_types.h").write_text("typedef void *cudaStream_t;")
    (tmp_path / "cuda_runtime.h").touch()
    lines = ["#include <stddef.h>", "#include <stdint.h>", "#include <cudnn.h>"]
    lines += [f'_Static_assert({fact} == {value}, "{fact}");' for fact, value in facts.items()]
    command = ["gcc", "-fsyntax-only", "-I", tmp_path, "-I", FOLDER / "include", "-x", "c", "-"]
    compiled = subprocess.run(command, input="\n".join(lines), text=True, capture_output=True)
    assert compiled.returncode == 0, compiled.stderr


def test_the_library_reads_our_descriptors_as_we_mean_them(staged):
    found = staged.run(DESCRIBE % str(FOLDER / "lib/libcudnn.so.7")).value
    assert found == [7605, [5, 6, 10, 8], 2, cudnn.IDENTITY]
