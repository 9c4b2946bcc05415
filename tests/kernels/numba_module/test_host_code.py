"""Where kernels and their signatures are found, among host code."""

import numpy as np
import pytest
from numba.cuda import random

from support.kernel_cases import stored_number
from support.kernel_jobs import kernel_job
from upmass.core.errors import JobError
from upmass.kernels import compile_kernels
from upmass_onboard import rng


def test_host_code_after_the_last_launch_is_not_waited_for(tmp_path):
    source = """
        from numba import cuda
        from gpu.settings import plot, GAIN

        @cuda.jit
        def put(x): x[0] = 1
        put[1, 1](None)

        @cuda.jit
        def put(x): x[0] = GAIN
        put[1, 1](None)
        __import__("os")._exit(1)
    """
    files = {"gpu/script.py": source, "gpu/settings.py": "from seaborn_is_missing import plot\nGAIN = 5"}
    job = kernel_job(tmp_path, files, module="gpu/script.py", signatures={"put": "int32[::1]"})
    assert [stored_number(kernel.ptx) for kernel in compile_kernels(job, tmp_path / ".cache")] == [5]


def test_a_ufunc_that_cannot_be_compiled_is_refused_at_its_line(tmp_path):
    source = """
        from numba import vectorize

        @vectorize(["float32(float32)"], target="cuda")
        def faulty(x):
            return x.no_such_attribute

        @vectorize(["float32(float32)"], target="cuda")
        def sound(x): return x
    """
    job = kernel_job(
        tmp_path, {"k.py": source}, module="k.py", signatures={"faulty": [], "sound": "int32[::1]"}
    )
    with pytest.raises(JobError) as raised:
        compile_kernels(job, tmp_path / ".cache")
    faulty, sound = (each for each in raised.value.problems if each.severity == "error")
    assert (faulty.line, "no_such_attribute" in faulty.message) == (5, True)
    assert (sound.line, '"float32[::1], float32[::1]"' in sound.fix) == (7, True)


def test_signatures_in_decorators_are_found_anywhere_and_may_have_random_states_or_tuples(tmp_path):
    source = """
        import cupy
        from numba import cuda, float32, jit, void
        from numba.cuda.random import xoroshiro128p_type, xoroshiro128p_uniform_float32

        def make(value):
            @cuda.jit("void(int32[::1])")
            def made(x): x[0] = value
            return made

        made = make(3)

        @jit("int32(int32)", forceobj=True)
        def for_the_cpu(x): return x

        @cuda.jit("void(int32[::1], UniTuple(int64, 2), Tuple((int32, float32)))")
        def pairs(x, shape, more): x[0] = shape[1] + more[0]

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
        ("pairs", "int32[::1], Tuple((int64, int64)), Tuple((int32, float32))", []),
    ]


@pytest.mark.parametrize(("seed", "start"), [(0, 0), (2**63 + 5, 3)])
def test_random_states_on_board_are_numbas(seed, start):
    states = np.zeros(40, random.xoroshiro128p_dtype)
    random.init_xoroshiro128p_states_cpu(states, np.uint64(seed), start)
    assert rng.state_words(40, seed, start).tobytes() == states.tobytes()
