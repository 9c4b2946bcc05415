"""Races, unwritten memory and stray accesses, in CUDA C kernels: what is found, and what must not be."""

import ctypes
import json
import math
import re
import shutil
from functools import reduce
from operator import xor
from pathlib import Path

import pytest

from support.emulator import stage_kernels

ARRAYS = "x, out = gpu.to_device(array('i', range(1, 1025))), gpu.zeros(1024, 'int32')\n"
THREAD = r"thread \(\d+, 0, 0\) of block \(\d, 0, 0\)"


@pytest.fixture(scope="module")
def cuda_job(tmp_path_factory, cache):
    folder = shutil.copytree(Path(__file__).parent / "cuda_job", tmp_path_factory.mktemp("cuda") / "job")
    stage_kernels(folder, cache)
    return folder


@pytest.fixture(scope="module")
def steps(window, cuda_job):
    with window(cuda_job) as (_, steps):
        yield steps


@pytest.fixture
def line(place, cuda_job):
    return lambda comment: place(comment, "faulty.cu", cuda_job)


def launch(name, *more):
    arguments = "".join(f", {each}" for each in more)
    return f"{ARRAYS}gpu.kernel({name!r})[4, 256](x, out{arguments})\nprint(list(out.copy_to_host()))"


def fault(step):
    assert (step.status, step.said("unsupported")) == (1, []), step.output
    (text,) = step.said("fault")
    return text


SOUND = {
    "early_return": [(i ^ 1) + 1 for i in range(1000)] + [0],
    "lockstep_tail": [sum(range(1025))],
    "warp_exchange": [(i ^ 31) + 1 for i in range(1024)],
    "last_block": [10, 0, 0, 0, 7],
    "locked": [sum(range(1, 1025, 32)), 0],
    "waits_for_a_later_warp": [256, 512, 768, 1024],
    "same_value": [16 * 5, 1],
    "swap_loop": [reduce(xor, range(1025)), 1024],
    "looks_before_it_claims": [8, 1],
    "neighbouring_bytes": [0x01010101] * 256 + [0],
    "reads_and_drops": [int(math.sin(i) > 0) for i in range(1, 65)] + [0],
    "masks_unwritten_bytes": [(i ^ 1) % 8 + 1 for i in range(1024)],
    "aggregated": [341],
}


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_kernel_passes(steps, name):
    step = steps.run(launch(name))
    assert step.value[: len(SOUND[name])] == SOUND[name]
    assert step.said("emulator_notes") == []


@pytest.mark.parametrize(
    ("name", "space", "lines"),
    [
        ("lost_update", "global", ["the sum", "the sum"]),
        ("no_barrier", "shared", ["the fill", "the early read"]),
        ("no_second_barrier", "shared", ["the late read", "the refill"]),
        ("cleared_too_late", "shared", ["the early atomic", "the clearing"]),
        ("counted_too_late", "shared", ["the count", "the early total"]),
        ("maximum_too_early", "shared", ["the maximum", "the early maximum"]),
        ("blind_exchange", "global", ["the exchange", "the exchange"]),
        ("warp_barrier_only", "shared", ["the warp's fill", "the other warp's"]),
        ("different_values", "shared", ["the winner", "the winner"]),
        ("across_blocks", "global", ["the block before", "the block's part"]),
        ("no_fence", "global", ["the last block", "the unfenced part"]),
    ],
)
def test_a_race_names_both_accesses(steps, line, name, space, lines):
    pattern = (
        rf"kernel {name} at (\S+), ({THREAD}): a race in {space} memory: .*, which ({THREAD}) .* at (\S+),"
    )
    place, thread, other_thread, other_place = re.match(pattern, fault(steps.run(launch(name)))).groups()
    assert sorted([place, other_place]) == sorted(map(line, lines))
    assert thread != other_thread


@pytest.mark.parametrize(
    ("name", "comment", "words"),
    [
        ("uncleared_sum", "the uncleared sum", "it read shared memory that nothing wrote, and a result"),
        ("uncleared_maximum", "the uncleared maximum", "it read shared memory that nothing wrote, and a"),
        ("unwritten_local", "the local read", "it read local memory that nothing wrote"),
        ("decided_by_garbage", "the loop's length", "it read shared memory that nothing wrote"),
        ("lanes_that_left", "the shuffle", "a shuffle read from a lane that takes no part in it"),
    ],
)
def test_a_result_from_unwritten_memory_names_the_read(steps, line, name, comment, words):
    assert re.match(rf"kernel {name} at {line(comment)}, {THREAD}: {words}", fault(steps.run(launch(name))))


def test_what_is_undefined_is_followed_through_copies_and_launches_until_it_is_fetched(steps):
    script = f"""{ARRAYS}
x = gpu.device_array(1024, 'int32')
x[:992].fill(5)
gpu.kernel('warp_exchange')[4, 256](x, out)
gpu.kernel('warp_exchange')[4, 256](gpu.zeros(1024, 'int32').copy_to_device(out), x)
print(sum(x[:992].copy_to_host()))
"""
    assert steps.run(script).value == 5 * 992
    found = fault(steps.run(script + "x[1000]"))
    assert "thread (224, 0, 0) of block (3, 0, 0): it read global memory that nothing wrote" in found


@pytest.mark.parametrize(
    ("library", "call"),
    [
        ("cuFFT", "fft.fft(half('complex64'))"),
        ("cuBLAS", "blas.matmul(half('float32'), gpu.zeros((4, 3)))"),
    ],
)
def test_a_library_passes_on_only_the_rows_that_were_unwritten(steps, library, call):
    script = f"""
from upmass_onboard import blas, fft
def half(dtype):
    x = gpu.device_array((2, 4), dtype)
    x[0].fill(0)
    return x
result = {call}
print(max(result[0].copy_to_host()))
"""
    assert steps.run(script).value == 0
    assert fault(steps.run(script + "result[1].copy_to_host()")).startswith(
        f"{library} read memory that nothing"
    )


@pytest.mark.parametrize(
    ("how", "comment", "words"),
    [
        (
            0,
            "past the end",
            "(255, 0, 0) of block (3, 0, 0): out of bounds write of 4 bytes at byte 4,096 of argument 2",
        ),
        (1, "before the start", "out of bounds read of 4 bytes at byte -4 of argument 1 (4,096 bytes)"),
        (3, "misaligned", "misaligned read of 4 bytes at byte 2 of argument 1"),
        (
            4,
            "past the tile",
            "(8, 0, 0) of block (0, 0, 0): out of bounds write of 4 bytes at byte 32 of a shared",
        ),
        (5, "past the local array", "(1, 0, 0) of block (0, 0, 0): out of bounds write of 4 bytes"),
        (6, "the assertion", "(5, 0, 0) of block (0, 0, 0): the assertion threadIdx.x < 5 is false"),
        (7, "the trap", "it ran a trap"),
        (11, "the print", "it read shared memory that nothing wrote, and what is printed at"),
    ],
)
def test_a_stray_access_or_a_failed_assertion(steps, line, how, comment, words):
    found = fault(steps.run(launch("strays", how, 0)))
    assert found.startswith(f"kernel strays at {line(comment)}, thread")
    assert words in found


def test_no_pointer_reaches_the_hosts_memory_or_memory_that_was_freed(steps):
    host = ctypes.addressof(ctypes.c_int()) // 4 * 4
    addresses = [0, -4, 2**63 - 4, -(2**63), 2**32, 3 << 23, host, "gpu.zeros(4).pointer"]
    launches = [
        f"try: gpu.kernel('strays')[1, 1](x, out, 2, {each})\nexcept gpu.CudaError: pass"
        for each in addresses
    ]
    found = steps.run(ARRAYS + "\n".join(launches)).said("fault")
    assert ["out of bounds write" in text for text in found] == [True] * len(addresses)


@pytest.mark.parametrize(
    ("how", "comment", "words"), [(8, "the clock", "uses %clock"), (9, "the heap", "calls malloc")]
)
def test_what_the_emulator_lacks_is_named_only_when_a_thread_gets_there(steps, line, how, comment, words):
    step = steps.run(launch("strays", how, 0))
    (text,) = step.said("unsupported")
    assert (words in text, text.endswith(line(comment)), step.said("fault")) == (True, True, [])


def test_an_instruction_that_it_lacks_is_named(steps):
    ptx = ".entry add() { .reg .b32 r; vadd4.u32.u32.u32 r, r, r, r; }"
    step = steps.run(f"""
        from upmass_onboard import driver
        function = driver.create('cuModuleGetFunction', driver.create('cuModuleLoadData', b'{ptx}'), b'add')
        driver.call('cuLaunchKernel', function, 1, 1, 1, 1, 1, 1, 0, None, None, None)
    """)
    assert step.said("unsupported") == [
        "kernel add uses the instruction vadd4.u32.u32.u32, at line 1 of its PTX"
    ]


def test_printf(steps):
    assert steps.run(launch("strays", 10, 2**40)).output.startswith("-3  0.50 text 10000000000 z%\n")


def test_recursion_runs_until_it_is_too_deep(steps, line):
    assert steps.run(launch("recursive", 100)).value[0] == reduce(xor, range(101))
    assert f"{line('the descent')}, thread (0, 0, 0)" in fault(steps.run(launch("recursive", 1000)))


def test_local_memory_past_cudas_limit(steps, line):
    found = fault(steps.run(launch("too_local")))
    assert f"{line('the large array')}, every thread: 560,000 bytes of local memory" in found


def test_races_are_sought_in_the_first_launches_of_each_shape_and_bounds_in_all(steps):
    script = ARRAYS + "for _ in range(400): gpu.kernel('early_return')[4, 256](x, out)\n"
    (note,) = steps.run(script).said("emulator_notes")
    assert note == "Races in kernel early_return were looked for only in the first launches of each shape."
    assert "out of bounds" in fault(steps.run(script + "gpu.kernel('early_return')[4, 256](x, out[100:])"))
    # With one array for both, a block overwrites what the next one reads.
    found = fault(steps.run(script + "gpu.kernel('early_return')[4, 200](x, x[2:])"))
    assert "a race" in found and "Arguments 1 and 2 share this memory" in found


@pytest.mark.parametrize(
    ("kind", "arguments"),
    [("race", ["lost_update"]), ("unwritten", ["uncleared_sum"]), ("out-of-bounds", ["strays", 1, 0])],
)
def test_a_job_can_allow_one_kind_of_finding(window, cuda_job, tmp_path, kind, arguments):
    shutil.copytree(cuda_job / "kernels", tmp_path / "kernels")
    file = tmp_path / "kernels" / f"{arguments[0]}.ptx"
    header, _, body = file.read_text().partition("\n")

    def run(allowed, script):
        file.write_text("//" + json.dumps(json.loads(header[2:]) | {"allow": [allowed]}) + "\n" + body)
        return steps.run(script)

    with window(tmp_path) as (_, steps):
        # What is read out of bounds must still be dropped.
        step = run(kind, launch(*arguments).replace("out.copy", "out[1:].copy"))
        assert len(step.value) == 1023
        assert step.said("emulator_notes")[0].startswith("The job allows")
        assert fault(run("assert", launch(*arguments)))
        if kind == "out-of-bounds":
            assert "a result that was copied to the host" in fault(run(kind, launch(*arguments)))
            assert "out of bounds write" in fault(run(kind, launch("strays", 0, 0)))
