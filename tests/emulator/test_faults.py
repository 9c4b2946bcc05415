"""What the emulator refuses, and how it says so."""

import pytest

ACCESS = "gpu.kernel('access')[2, 5](gpu.zeros({}, 'int32'), gpu.zeros((3, 6), 'int32'), {})"
ALONE = "gpu.kernel('access')[1, 1](gpu.zeros(2, 'int32'), gpu.zeros((1, 1), 'int32'), {})"


def only(step, kind):
    """The one thing that a failed step reported, which its error must say too."""
    (text,) = step.said(kind)
    assert step.said({"fault": "unsupported", "unsupported": "fault"}[kind]) == []
    assert step.status == 1
    assert text in step.output
    return text


@pytest.mark.parametrize(
    ("how", "line", "thread", "words"),
    [
        (0, ["the write"], 8, "out of bounds write to a: index 8 on axis 0, whose size is 8"),
        (1, ["the neighbour"], 0, "read of a: index -1 on axis 0, whose size is 8. On a GPU a negative"),
        (3, ["the row"], 6, "read of m: index 6 on axis 1, whose size is 6"),
        (4, ["the fetch", "helpers.py"], 4, "read of values: index 8"),
        (5, ["the atomic"], 3, "atomic on m: index 3 on axis 0, whose size is 3"),
        (6, ["the vector"], 2, "out of bounds"),
        (7, ["the odd vector"], 0, "misaligned"),
        (8, ["the slice"], 3, "index 3 on axis 0, whose size is 3"),
        (9, ["the flat index"], 9, "index 18 on axis 0, whose size is 18"),
        (10, ["the assertion"], 5, "AssertionError: too {far}"),
    ],
)
def test_a_bad_access_names_kernel_line_thread_and_block(run, place, how, line, thread, words):
    fault = only(run(ACCESS.format(8, how)), "fault")
    where = f"kernel access at {place(*line)}, thread ({thread % 5}, 0, 0) of block ({thread // 5}, 0, 0): "
    assert fault.startswith(where)
    assert words in fault


def test_an_index_written_with_a_minus_counts_from_the_end_but_not_past_the_start(run):
    assert run(ACCESS.format(10, 2) + "; print(1)").value == 1
    assert "index -9 on axis 0, whose size is 8" in only(run(ACCESS.format(8, 2)), "fault")


def test_a_fault_is_recorded_even_if_the_job_catches_it_and_the_next_launch_runs(run):
    step = run(f"try: {ACCESS.format(8, 0)}\nexcept gpu.CudaError: {ACCESS.format(10, 0)}")
    assert (step.status, len(step.said("fault"))) == (0, 1)


def test_dynamic_shared_memory_ends_where_the_launch_says(run, place):
    fault = only(run("gpu.kernel('reverse')[1, 64, 0, 156](gpu.zeros(41), 40)"), "fault")
    assert f"{place('the dynamic tile')}, thread (39, 0, 0)" in fault


@pytest.mark.parametrize(("how", "line"), [(0, "the other barrier"), (1, "the half shuffle")])
def test_a_warp_that_splits_where_it_must_not(run, place, how, line):
    fault = only(run(f"gpu.kernel('divergent')[1, 32](gpu.zeros(1, 'int32'), {how})"), "fault")
    assert place(line) in fault
    assert "undefined on a GPU" in fault


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ("1, (33, 32)", "1,056 threads per block, and its limit is 1,024"),
        ("1, (1, 1, 65)", "the block's z is 65"),
        ("(1, 65536), 1", "the grid's y is 65,536"),
        ("1, 1, 0, 49152 - 15", "16 bytes of static and 49,137 of dynamic shared memory"),
    ],
)
def test_a_launch_that_the_tegra_would_refuse(run, config, words):
    assert words in only(run(f"gpu.kernel('tiled')[{config}](gpu.zeros(1, 'int32'))"), "fault")


def test_a_launch_at_the_limits_runs(run):
    assert run("gpu.kernel('tiled')[1, 1024, 0, 49152 - 16](gpu.zeros(1, 'int32')); print(1)").value


def test_too_many_registers_for_a_block(run):
    fault = only(run("gpu.kernel('hungry')[1, 1024](gpu.zeros(48))"), "fault")
    assert "32,768 registers" in fault
    most = fault.split("at most ")[1].split()[0]
    assert run(f"gpu.kernel('hungry')[1, {most}](gpu.zeros(48)); print(1)").value
    assert only(run(f"gpu.kernel('hungry')[1, {most} + 1](gpu.zeros(48))"), "fault")


def test_memory_past_the_boards(run):
    step = run("kept = gpu.device_array(2**20, 'uint8'); gpu.device_array(1979 * 2**20 + 1, 'uint8')")
    assert "out of memory" in only(step, "fault")
    assert "CUDA_ERROR_OUT_OF_MEMORY" in step.output


@pytest.mark.parametrize(
    "use", ["longer.copy_to_host()", "longer.fill(0)", "gpu.kernel('add')(longer, longer, longer)"]
)
def test_an_array_that_claims_more_than_its_allocation(run, use):
    step = run(f"x = gpu.zeros(8); longer = gpu.DeviceArray(9, 'float32', x._memory); {use}")
    assert "not inside one allocation" in only(step, "fault")


def test_a_forked_child_cannot_use_its_parents_gpu(run):
    step = run("""
        import os
        x = gpu.zeros(1)
        if os.fork():
            os.wait()
        print(x[0])
    """)
    assert "fork" in step.said("fault")[0]
    assert step.output.endswith("0.0\n")


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("driver.call('cuStreamCreate', 0, 0)", "the call cuStreamCreate"),
        ("driver.create('cuModuleLoadData', b'.version 6.3\\nnot PTX')", "cannot read, at line 2: not PTX"),
        ("driver.load_library('libcurand.so.10.0')", "the library libcurand.so.10.0"),
        ("driver.attribute(130)", "device attribute 130"),
    ],
)
def test_what_it_cannot_run_is_named(run, script, words):
    assert words in only(run("from upmass_onboard import driver\n" + script), "unsupported")


def test_an_endless_kernel_and_endless_launches_are_stopped(window):
    with window(launch_seconds=0.2) as (_, steps):
        endless = only(steps.run(ALONE.format(11)), "unsupported")
        assert "more than 0.2 s: stopped kernel access at kernels.py:" in endless
        assert steps.run(ACCESS.format(10, 0) + "; print(1)").value
    with window(total_seconds=1) as (_, steps):
        assert "more than 1 s of work" in only(steps.run("while True: " + ALONE.format(12)), "unsupported")
