"""Line maps, checked builds and allowed findings. tests/emulator runs the checked builds."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from support.kernel_jobs import kernel_job
from upmass.builder import assemble_release
from upmass.core.errors import JobError
from upmass.job import bundled_job, load_job
from upmass.kernels import compile_kernels, compiler, find_debug_info
from upmass.kernels.debug_info import LIBRARY_COMPILED

FILES = {
    "kernels.py": """
        import helpers
        from numba import cuda
        from upmass.kernels import vector

        @cuda.jit
        def smooth(x, m):
            i = cuda.grid(1)
            assert i < 5, "too {far}"
            x[-1] = m[0, i - 1]
            x[i] = helpers.lazy(x, i) + helpers.eager(x, i)
            cuda.atomic.add(x, i, vector.load(x, i, 4)[0])
    """,
    "helpers.py": """
        from numba import cuda, njit

        @njit
        def lazy(values, index):
            return values[index + 1]

        @cuda.jit("float32(float32[::1], int64)", device=True)
        def eager(values, index):
            return values[index + 2]
    """,
}
TABLE = {"module": "kernels.py", "signatures": {"smooth": "float32[::1], float32[:, ::1]"}}


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    (kernel,) = compile_kernels(kernel_job(folder / "job", FILES, **TABLE), folder / "cache")
    return folder / "job", kernel.ptx, find_debug_info(kernel.ptx, folder / "cache")


@pytest.fixture
def folder(first, tmp_path):
    return shutil.copytree(first[0], tmp_path / "checkout")


@pytest.fixture
def no_compiler(first, monkeypatch):
    monkeypatch.setitem(compiler.PINNED, "a-wheel-that-macos-lacks", "1.0")


def info_after_building(folder, cache):
    (kernel,) = compile_kernels(load_job(folder), cache)
    return find_debug_info(kernel.ptx, cache)


def places_of(words, ptx, lines):
    return {place for text, place in zip(ptx.decode().splitlines(), lines, strict=True) if words in text}


def test_each_line_of_both_builds_maps_to_the_innermost_line_of_the_job(first):
    _, ptx, info = first
    for code, lines in ((ptx, info.lines), (info.checked.ptx, info.checked.lines)):
        assert places_of("ld.global.f32", code, lines) >= {"helpers.py:5", "helpers.py:9"}
        assert places_of(".add.f32", code, lines) == {"kernels.py:11"}
    assert b"upmass_check_failed" in info.checked.ptx and b"upmass_check_failed" not in ptx
    assert info.checked.ptx.partition(b"\n")[0] == ptx.partition(b"\n")[0]


def test_the_checks_and_which_may_be_allowed(first):
    found = {
        (*check[:2], check.message.format(7, 3)[:26], check.allowable) for check in first[2].checked.checks
    }
    assert found >= {
        ("assert", "kernels.py:8", "AssertionError: too {far}.", True),
        ("negative-index", "kernels.py:9", "out of bounds read of m: i", True),
        ("out-of-bounds", "kernels.py:9", "out of bounds write to x: ", False),
        ("out-of-bounds", "helpers.py:5", "out of bounds read of valu", True),
        ("out-of-bounds", "helpers.py:9", "out of bounds read of valu", True),
        ("out-of-bounds", "kernels.py:11", "out of bounds atomic on x:", False),
        ("out-of-bounds", "kernels.py:11", "a vector access of 16 byte", True),
    }
    assert ("negative-index", "kernels.py:9", "out of bounds write to x: ", True) not in found


@pytest.mark.usefixtures("no_compiler")
def test_a_teammate_gets_it_from_compiled_and_flies_without_it_if_it_is_damaged(first, folder, tmp_path):
    assert info_after_building(folder, tmp_path / "cache") == first[2]
    file = folder / "compiled/kernels.debug.xz"
    file.write_bytes(file.read_bytes()[:-40])
    assert info_after_building(folder, tmp_path / "other cache") is None


@pytest.mark.parametrize("same_ptx", [True, False])
def test_a_folder_that_lost_it_gets_it_in_the_cache_and_stays_as_it_is(
    folder, tmp_path, monkeypatch, same_ptx
):
    (folder / "compiled/kernels.debug.xz").unlink()
    before = {file.name: file.read_bytes() for file in (folder / "compiled").iterdir()}
    if not same_ptx:
        monkeypatch.setattr(compiler, "run", another_pythons(compiler.run))
    info = info_after_building(folder, tmp_path / "cache")
    assert any(info.lines) == same_ptx and info.checked.checks
    assert len(info.lines) == before["smooth.ptx"].count(b"\n")
    assert {file.name: file.read_bytes() for file in (folder / "compiled").iterdir()} == before
    monkeypatch.delattr(compiler, "run")
    assert info_after_building(folder, tmp_path / "cache") == info


def another_pythons(run):
    def changed(*arguments):
        build = run(*arguments)
        return replace(build, kernels=[replace(kernel, ptx=b"/" + kernel.ptx) for kernel in build.kernels])

    return changed


def test_what_ships_is_found_with_any_cache_and_no_heavy_import(tmp_path):
    files = [LIBRARY_COMPILED / "add.1.ptx", LIBRARY_COMPILED / "nn_sum.ptx"]
    files.append(bundled_job("starter") / "compiled/scale.ptx")
    script = """if True:
        import pathlib, sys
        from upmass.kernels import find_debug_info
        for name in sys.argv[1:]:
            info = find_debug_info(pathlib.Path(name).read_bytes() + bytes(1), pathlib.Path("absent"))
            print(max(info.lines).partition(":")[0], bool(info.checked))
        print(sorted({"numba", "pydantic"} & set(sys.modules)))
    """
    assert subprocess.check_output([sys.executable, "-c", script, *files], text=True).splitlines() == [
        "upmass/kernels/library/add.py True",
        "upmass/kernels/library/rows.py False",
        "kernels.py True",
        "[]",
    ]


def allowing(folder, line):
    with (folder / "upmass.toml").open("a") as file:
        file.write(f"\n[kernels.allow]\n{line}\n")
    return load_job(folder)


@pytest.mark.usefixtures("no_compiler")
def test_allowed_findings_fly_in_the_header_and_need_no_compiler(first, folder, tmp_path):
    job = allowing(folder, 'smooth = ["race", "negative-index"]')
    flown = assemble_release(job, compile_kernels(job, tmp_path)).files["job/kernels/smooth.ptx"].data
    header, _, body = flown.partition(b"\n")
    assert json.loads(header[2:])["allow"] == ["negative-index", "race"]
    assert body == first[1].partition(b"\n")[2]
    assert find_debug_info(flown, tmp_path).checked.ptx.startswith(header)


@pytest.mark.parametrize(
    ("line", "fix"),
    [
        ('smoth = ["race"]', "Did you mean smooth?"),
        ('smooth = ["negative_index"]', "Did you mean negative-index?"),
        ('smooth = "race"', 'smooth = ["race"]'),
    ],
)
def test_a_slip_in_what_is_allowed(folder, tmp_path, line, fix):
    with pytest.raises(JobError) as raised:
        compile_kernels(allowing(folder, line), tmp_path)
    (problem,) = raised.value.problems
    assert problem.place == "upmass.toml:10" and fix in problem.fix
