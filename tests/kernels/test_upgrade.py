"""A `compiled/` folder from an earlier release flies where there is no compiler, and books nothing."""

import shutil
from pathlib import Path

import pytest

import upmass
from support.kernel_cases import stored_number
from support.released import copy_of
from upmass.builder import build_job, identify
from upmass.builder.preflight import check_job
from upmass.core.progress import Progress
from upmass.job import load_job
from upmass.kernels import compile_kernels, compiler, count_registers, prebuild, store

RELEASED = sorted((Path(__file__).parents[1] / "released").glob("compiled-*"))


@pytest.fixture
def no_compiler(monkeypatch):
    monkeypatch.setitem(compiler.PINNED, "a-wheel-that-macos-lacks", "1.0")
    monkeypatch.delattr(compiler, "run")


@pytest.fixture
def vector_changed(tmp_path, monkeypatch):
    package = shutil.copytree(store.PACKAGE, tmp_path / "kernels")
    with (package / "vector.py").open("a") as file:
        file.write("# changed by a later release\n")
    monkeypatch.setattr(store, "PACKAGE", package)


@pytest.fixture(params=RELEASED, ids=lambda path: path.name)
def job(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "job")


@pytest.mark.usefixtures("no_compiler", "vector_changed")
def test_released_ptx_is_used_as_it_is(job, tmp_path):
    assert "vector.py" in store.read(job / "compiled/kernels.json").upmass_files
    (kernel,) = check_job(job, tmp_path / "cache").kernels
    assert kernel.ptx == (job / "compiled/double.ptx").read_bytes()


@pytest.mark.usefixtures("no_compiler")
def test_released_ptx_flies(job, tmp_path):
    report = upmass.rehearse(job, settings=upmass.Settings(home=tmp_path / "home"), out=tmp_path / "out")
    assert report.verdict == "pass"


@pytest.mark.usefixtures("vector_changed")
def test_a_change_to_upmass_makes_the_library_stale():
    request, folder, record = prebuild.shipped()["add"]
    assert store.changed_files(store.read(record), folder) == ["vector.py"]
    assert store.load_fresh(record, request, folder) is None


def test_registers_are_counted_only_with_a_compiler(job, request):
    (kernel,) = store.read(job / "compiled/kernels.json").kernels
    assert count_registers(kernel.ptx) == kernel.registers > 0
    request.getfixturevalue("no_compiler")
    assert count_registers(kernel.ptx) == 0


class Notes(Progress):
    def __init__(self):
        self.texts = []

    def note(self, text):
        self.texts.append(text)


@pytest.mark.usefixtures("no_compiler")
def test_released_cuda_c_flies_as_it_was_where_there_is_no_compiler(tmp_path):
    job = copy_of("cuda-c-2", tmp_path)
    report = upmass.rehearse(job, settings=upmass.Settings(home=tmp_path / "home"), out=tmp_path / "out")
    assert report.verdict == "pass" and "[-1, 0, 0]" in report.log.read_text()


def test_released_cuda_c_is_compiled_again_once_and_books_nothing(tmp_path, request):
    job, notes = copy_of("cuda-c-2", tmp_path), Notes()
    compile_kernels(load_job(job), tmp_path, notes)
    (note,) = notes.texts
    assert "changed count, report." in note
    request.getfixturevalue("no_compiler")
    built = build_job(job, tmp_path)
    assert identify(built.release, built.kernels).matches("the release that 0.2 made", "2752c536e0a7")
    report = upmass.rehearse(job, settings=upmass.Settings(home=tmp_path / "home"), out=tmp_path / "out")
    assert report.verdict == "pass" and "[255, 65, 2]" in report.log.read_text()


def test_a_released_numba_constant_is_mended_once_and_books_nothing(tmp_path, monkeypatch):
    job, notes = copy_of("numba-2", tmp_path), Notes()
    with monkeypatch.context() as patch:
        patch.setitem(compiler.PINNED, "a-wheel-that-macos-lacks", "1.0")
        (old,) = compile_kernels(load_job(job), tmp_path)
    (new,) = compile_kernels(load_job(job), tmp_path, notes)
    assert (stored_number(old.ptx), stored_number(new.ptx)) == (0, 3)
    assert len(notes.texts) == 1 and "changed put." in notes.texts[0]

    def is_as_booked():
        built = build_job(job, tmp_path)
        return identify(built.release, built.kernels).job_hash == "1837056715dc"

    with monkeypatch.context() as patch:
        patch.delattr(compiler, "run")
        assert is_as_booked()
    monkeypatch.setenv("EXTRA_BANDS", "0")
    assert is_as_booked()
    monkeypatch.setenv("EXTRA_BANDS", "1")
    assert not is_as_booked()
