"""The search for races covers a whole first launch, and says so where it could not."""

import re

import pytest

import upmass
from support.emulator import stage_kernels

KERNELS = """#define I (blockIdx.x * blockDim.x + threadIdx.x)
__global__ void shift(int *x, int n) { x[I] = x[(I + n / 2) % n] + 1; }
__global__ void two_ends(int *x, int n) {
    if (I == 0) x[0] = 7;
    for (int i = I + 1; i < n; i += gridDim.x * blockDim.x) x[i] = 1;
    if (I == gridDim.x * blockDim.x - 1) x[n - 1] = x[0];
}
__global__ void total(int *x, int n) {
    x[I + 1] = 1;
    if (I != 300 || x[n + 1]) __threadfence();
    if (atomicAdd(x, 1) == n - 1) for (int i = 2; i <= n; i++) x[1] += x[i];
}
__global__ void bytes(int *x, int n) {
    if (I == 0) x[0] = 7;
    else x[I] = ((char *)x)[I == n - 1 ? 3 : 4 * I + 1];
}
__global__ void arrays(int *x, int n) {
    __shared__ char a[20000], b[20000];
    if (I == 0) for (int i = 0; i < n; i++) a[i] = b[i] = i;
    else x[0] = a[x[1]] + b[x[1]];
}
__global__ void copy(int *x, int *out) { out[I] = x[I] + 1; }
"""
JOB = """name = "large"
duration = 60
files = ["main.py"]
steps = [{ name = "step", run = ["python3", "main.py"] }]
kernels = { module = "k.cu" }
"""
N = 2**21


@pytest.fixture(scope="module")
def large_job(tmp_path_factory, cache):
    folder = tmp_path_factory.mktemp("large")
    (folder / "k.cu").write_text(KERNELS)
    (folder / "upmass.toml").write_text(JOB)
    (folder / "main.py").write_text("from upmass_onboard import record\nrecord.emit(partly_checked='shift')")
    stage_kernels(folder, cache)
    return folder


@pytest.fixture(scope="module")
def steps(window, large_job):
    with window(large_job) as (_, steps):
        yield steps


def launch(name, blocks=N // 256, threads=256, n=N, before=""):
    return f"x = gpu.zeros({n + 2}, 'int32')\n{before}\ngpu.kernel({name!r})[{blocks}, {threads}](x, {n})\n"


def racing_threads(step):
    (text,) = step.said("fault")
    assert "a race in" in text
    found = re.findall(r"thread \((\d+), 0, 0\) of block \((\d+), 0, 0\)", text)
    return [(int(thread), int(block)) for thread, block in found]


@pytest.mark.parametrize(
    ("script", "threads"),
    [
        (launch("shift"), [(0, N // 512), (0, 0)]),
        (launch("two_ends"), [(255, N // 256 - 1), (0, 0)]),
        (launch("two_ends", blocks=1, n=N + 1), [(255, 0), (0, 0)]),
        (launch("total"), [(255, N // 256 - 1), (44, 1)]),
        (launch("bytes"), [(255, N // 256 - 1), (0, 0)]),
        (launch("arrays", 1, 2, 20000), [(1, 0), (0, 0)]),
    ],
    ids=["fftshift", "one cell", "one block", "one missing fence", "a narrow read", "shared memory"],
)
def test_a_race_is_found_at_any_distance_and_names_both_threads(steps, script, threads):
    assert racing_threads(steps.run(script)) == threads


FENCED_TOTAL = launch("total", before=f"x[{N + 1}:].fill(1)") + "print(x[1])"


def test_a_large_sound_launch_is_searched_whole(steps):
    step = steps.run(FENCED_TOTAL)
    assert (step.value, step.said("emulator_notes"), step.said("partly_checked")) == (N, [], [])


def test_overlapping_arguments_make_a_new_shape(steps):
    script = (
        "x, out = gpu.zeros(2**19, 'int32'), gpu.zeros(2**19, 'int32')\ncopy = gpu.kernel('copy')[1024, 256]"
    )
    assert racing_threads(steps.run(f"{script}\ncopy(x, out)\ncopy(x, x[1:])")) == [(1, 0), (0, 0)]


@pytest.mark.parametrize("history_bytes", [1000, 220_000, 2**20])
def test_a_search_that_runs_out_of_memory_invents_no_race_and_is_a_gap(window, large_job, history_bytes):
    with window(large_job, history_bytes=history_bytes) as (_, steps):
        step = steps.run(FENCED_TOTAL)
        assert (step.value, step.said("partly_checked")) == (N, ["total"])
        assert "because the search needs over" in step.said("emulator_notes")[0]
        if history_bytes == 2**20:
            # What was recorded before the memory ran out is watched to the end.
            assert racing_threads(steps.run(launch("shift"))) == [(0, N // 512), (0, 0)]


def test_a_partly_checked_kernel_is_a_gap_in_the_report(large_job):
    report = upmass.rehearse(large_job, gpu=False)
    assert [(gap.kind, gap.name) for gap in report.gaps] == [("partly_checked", "shift")]
    assert (report.passed(), report.passed(strict=True)) == (True, False)
