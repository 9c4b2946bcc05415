"""The counts of work behind the lower bound on the board's time."""

import pytest

CLOCK, BANDWIDTH = 921.6e6, 15.7e9


def totals(step):
    found = {}
    for record in step.said("estimates"):
        for key, value in record.items():
            if key != "name":
                found.setdefault(record["name"], {}).setdefault(key, []).append(value)
    return {name: {key: sum(values) for key, values in fields.items()} for name, fields in found.items()}


def accumulate(blocks, threads, count):
    size = blocks * threads
    arrays = f"gpu.zeros({size}, 'int32').fill(1), {count}, gpu.zeros((2, {size}), 'float64')"
    return f"gpu.kernel('accumulate')[{blocks}, {threads}]({arrays})"


def test_an_add_is_bound_by_its_bytes(run):
    add = totals(run("for _ in range(2): gpu.kernel('add')(*[gpu.zeros(2**16) for _ in range(3)])"))["add"]
    assert (add["launches"], add["bytes"]) == (2, 2 * 3 * 4 * 2**16)
    assert add["seconds"] == pytest.approx(add["bytes"] / BANDWIDTH)


def test_float64_is_bound_by_its_four_units_and_one_thread_by_its_own_length(run):
    wide, alone = (totals(run(accumulate(*shape)))["accumulate"] for shape in ((2, 256, 1000), (1, 1, 10**5)))
    assert wide["seconds"] == pytest.approx(512 * 1000 / 4 / CLOCK)
    assert alone["seconds"] == pytest.approx(alone["instructions"] / CLOCK)
    assert 10**5 < alone["instructions"] < 2 * 10**6


def test_the_libraries_count_their_operations(run):
    found = totals(
        run("""
        from upmass_onboard import blas, fft
        blas.matmul(gpu.zeros((200, 300)), gpu.zeros((300, 400)))
        fft.fft(gpu.zeros((10, 1024), 'complex64'))
    """)
    )
    assert found["cuBLAS"]["seconds"] == pytest.approx(200 * 300 * 400 / 128 / CLOCK)
    assert found["cuFFT"]["seconds"] == pytest.approx(2 * 8 * 10240 / BANDWIDTH)


def test_a_launch_too_long_to_emulate_is_still_estimated(window):
    with window(launch_seconds=0.5) as (_, steps):
        step = steps.run(accumulate(4000, 256, 2000))
    assert "more than 0.5 s" in step.said("unsupported")[0]
    assert totals(step)["accumulate"]["longest_seconds"] == pytest.approx(
        4000 * 256 * 2000 / 4 / CLOCK, rel=0.6
    )
