"""Kernels among host code: what they depend on runs, and nothing else can stop the compile."""

import re

import numpy as np
import pytest
from numba.cuda import random

from support.kernel_jobs import kernel_job
from upmass.core.errors import JobError
from upmass.kernels import compile_kernels, find_debug_info
from upmass_onboard import rng

# Each kernel stores one number, which its name ends with.
SCRIPT = """
    import cupy as cp, numpy as np
    import tensorflow
    from numba import cuda

    from gpu import settings
    from gpu.settings import plot, SHARED

    try:
        import tensorrt, tensorflow
        HAVE_GPU = cp.cuda.is_available()
    except ImportError:
        HAVE_GPU = False
    if not HAVE_GPU:
        raise SystemExit("needs a GPU")
    open("written-by-host-code", "w")

    if HAVE_GPU and cuda.is_available():
        import cupyx
        VALUE = 11

        @cuda.jit
        def behind_a_test_11(x: cp.ndarray): x[0] = VALUE

        behind_a_test_11[1, 1](cp.zeros(1))
    else:
        VALUE = 0
    VALUE = 12

    @cuda.jit
    def after_a_new_value_12(x): x[0] = VALUE

    def fill(values): values[1] = 3
    def prepare(): fill(TABLE)
    TABLE = np.zeros(4, np.int32)
    for i in range(1): TABLE[i] = 1
    prepare()
    view = TABLE[2:]
    view.fill(20)
    on_device = cuda.to_device(TABLE)
    tensorflow.constant(TABLE)  # the warning
    parts = []
    parts.append(100)
    TOTAL = int(TABLE.sum()) + parts[0]

    @cuda.jit
    def filled_144(x): x[0] = TOTAL

    np.random.seed(1)
    unused = np.random.rand(5)
    DRAWN = int(1000 * np.random.rand())

    @cuda.jit
    def drawn_92(x): x[0] = DRAWN

    settings.set_gain(7)
    settings.OFFSET = 30

    @cuda.jit
    def from_a_module_537(x): x[0] = settings.GAIN + settings.OFFSET + SHARED

    class Model(tensorflow.Module):
        VALUE = 0

        @staticmethod
        @cuda.jit
        def in_a_class_12(x): x[0] = VALUE

    def launch(data):
        from numba import int32
        step = 8
        VALUE = 2 * step

        @cuda.jit(device=True)
        def helper(): return int32(VALUE)

        @cuda.jit
        def in_a_function_16(x): x[0] = helper()

        in_a_function_16[1, 1](data)

    if len(cuda.gpus) > 0:
        @cuda.jit
        def behind_a_query_13(x): x[0] = 13

    @cuda.jit
    def set_under_main_14(x): x[0] = LATE

    while True:
        input()

    if __name__ == "__main__":
        LATE = 14
        launch(cp.zeros(1))
"""
SETTINGS = """
    import seaborn
    GAIN = OFFSET = 0
    SHARED = 500
    seaborn.set_theme()

    def set_gain(value):
        global GAIN
        GAIN = value

    def plot(): seaborn.heatmap()
"""
NAMES = re.findall(r"def (\w+_\d+)\(", SCRIPT)

UNREACHABLE = """
    import cupy  # needs_a_package: needs SIZE: No module named 'cupy'
    import numpy as np
    from numba import cuda, vectorize

    SIZE = 4
    SIZE = cupy.ones(3).size
    WARP = cuda.get_current_device().WARP_SIZE  # asks_the_gpu: needs WARP: this line uses the GPU
    TABLE = np.zeros(4)
    TABLE[0] = 1 / 0  # half_filled: needs TABLE: ZeroDivisionError

    @cuda.jit
    def needs_a_package(x): x[0] = SIZE

    @cuda.jit
    def asks_the_gpu(x): x[0] = WARP

    @cuda.jit
    def half_filled(x): x[0] = cuda.const.array_like(TABLE)[0]

    def make(n):
        size = 2 * n
        weights = np.zeros(2)
        weights[0] = 1

        @cuda.jit  # closure: defined in make(), and uses size
        def closure(x): x[0] = size

        @cuda.jit  # local_table: defined in make(), and uses weights
        def local_table(x): x[0] = weights[0]

        @cuda.jit  # twice: each define it
        def twice(x): x[0] = 1

    @vectorize(["float32(float32)"], target="cuda")
    def ufunc(x): return x  # ufunc: a ufunc is not a kernel

    class Other:
        @cuda.jit
        def twice(x): x[0] = 2

        def __init__(self, gain):
            @cuda.jit  # in_init: keep it as self.in_init, and add `in_init = Other(...).in_init`
            def in_init(x): x[0] = gain

        def build(self, gain):
            @cuda.jit  # in_method: have build return it, and add `in_method = Other(...).build(...)`
            def in_method(x): x[0] = gain

        @classmethod
        def create(cls, gain):
            @cuda.jit  # in_class_method: add `in_class_method = Other.create(...)`
            def in_class_method(x): x[0] = gain
"""


@pytest.fixture(scope="module")
def script(tmp_path_factory):
    folder = tmp_path_factory.mktemp("script")
    files = {"gpu/script.py": SCRIPT, "gpu/settings.py": SETTINGS}
    job = kernel_job(folder, files, module="gpu/script.py", signatures=dict.fromkeys(NAMES, "int32[::1]"))
    return folder, {kernel.name: kernel for kernel in compile_kernels(job, folder / ".cache")}


@pytest.mark.parametrize("name", NAMES)
def test_a_kernel_and_its_checked_build_have_the_value_that_running_the_script_would_give(script, name):
    folder, kernels = script
    flown = kernels[name].ptx
    for ptx in (flown, find_debug_info(flown, folder / ".cache").checked.ptx):
        register = re.search(rb"st\.global\.u32 \[.*\],(%r\d+)", ptx)[1]
        assert b"mov.u32 %s,%s;" % (register, name.rpartition("_")[2].encode()) in ptx


def test_host_code_does_not_run_and_a_failed_line_that_may_matter_is_named(script):
    folder, kernels = script
    assert not (folder / "written-by-host-code").exists()
    (warning,) = [each for kernel in kernels.values() for each in kernel.warnings]
    assert SCRIPT.splitlines()[warning.line].endswith("# the warning")
    assert "mentions TABLE" in warning.message and "No module named 'tensorflow'" in warning.message


def test_a_kernel_that_cannot_be_reached_is_refused_at_the_line_that_is_in_the_way(tmp_path):
    marks = [(n, re.search(r"# (\w+): (.*)", line)) for n, line in enumerate(UNREACHABLE.splitlines())]
    expected = {mark[1]: (line, mark[2]) for line, mark in marks if mark}
    table = dict.fromkeys(expected, "float32[::1]")
    with pytest.raises(JobError) as raised:
        compile_kernels(
            kernel_job(tmp_path, {"k.py": UNREACHABLE}, module="k.py", signatures=table), tmp_path
        )
    found = {re.match(r"kernel (\w+)", each.message)[1]: each for each in raised.value.problems}
    assert found.keys() == expected.keys()
    for name, (line, words) in expected.items():
        assert (found[name].line, words in str(found[name])) == (line, True), found[name]


def test_signatures_in_decorators_are_found_anywhere_and_may_have_random_states(tmp_path):
    source = """
        import cupy
        from numba import cuda, float32, void
        from numba.cuda.random import xoroshiro128p_type, xoroshiro128p_uniform_float32

        def make(value):
            @cuda.jit("void(int32[::1])")
            def made(x): x[0] = value
            return made

        made = make(3)

        class Noise:
            @cuda.jit(void(xoroshiro128p_type[::1], float32[::1]))
            def dither(states, x): x[0] += xoroshiro128p_uniform_float32(states, 0)

            @cuda.jit(fastmath=True)
            def unsigned(x): x[0] = cupy.pi
    """
    kernels = compile_kernels(kernel_job(tmp_path, {"k.py": source}, module="k.py"), tmp_path)
    assert [(kernel.name, kernel.signature, kernel.warnings) for kernel in kernels] == [
        ("dither", "xoroshiro128p[::1], float32[::1]", []),
        ("made", "int32[::1]", []),
    ]


@pytest.mark.parametrize(("seed", "start"), [(0, 0), (2**63 + 5, 3)])
def test_random_states_on_board_are_numbas(seed, start):
    states = np.zeros(40, random.xoroshiro128p_dtype)
    random.init_xoroshiro128p_states_cpu(states, np.uint64(seed), start)
    assert rng.state_words(40, seed, start).tobytes() == states.tobytes()
