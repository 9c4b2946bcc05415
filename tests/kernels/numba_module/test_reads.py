"""Compiled kernels are stale when something that the job's own code read has changed, and only then."""

import json
import shutil
from types import SimpleNamespace

import pytest

from support.kernel_cases import stored_number
from support.kernel_jobs import kernel_job
from upmass.core.errors import JobError
from upmass.job import load_job
from upmass.kernels import compile_kernels, compiler, store
from upmass.kernels.compiler.opened_files import OpenedFiles
from upmass.kernels.compiler.workspace import CompilerWorkspace

SECRET = "a-secret-value"
FILES = {
    "kernels.py": """
        import argparse, ctypes, functools, glob, json, mimetypes, os, sys, tempfile
        from pathlib import Path
        import numpy as np
        from numba import cuda
        from PIL import Image

        Image.new("L", (1, 1)).save("plot.png")
        libc = ctypes.CDLL(None)
        libc.read(libc.open(b"read-from-c.bin", 0), ctypes.create_string_buffer(1), 1)
        sys.path.append(str(Path(__file__).resolve().parents[1] / "shared"))
        from common import BASE
        try:
            import local_settings
        except ImportError:
            pass

        argparse.ArgumentParser().format_help(), mimetypes.guess_type("a.png"), tempfile.gettempdir()
        cache = Path.home() / "cache"
        os.makedirs("plots", exist_ok=True), Path("plots").resolve().mkdir(exist_ok=True)
        password = os.getenv("PASSWORD")
        if __name__ == "__main__":
            print(os.environ.get("ONLY_FOR_THE_HOST"))
        frame = np.load("/no/such/frame.npy")
        GAIN = BASE + json.load(open("../shared/gain.json")) + int(np.loadtxt("../shared/table.txt"))
        @functools.cache
        def level(): return int(os.environ.get("LEVEL", 0))
        cuda.device_array(level())
        GAIN += level() + len(glob.glob("tables/*.txt"))
        GAIN += os.path.exists("flag") + os.path.getsize("taps.bin")

        @cuda.jit("void(int32[::1])")
        def put(x): x[0] = GAIN
    """,
    "tables/a.txt": "1",
    "taps.bin": "12",
    "plots/old.png": "1",
    "read-from-c.bin": "1",
    "unrelated.txt": "1",
    "../shared/common.py": "BASE = 100",
    "../shared/gain.json": "20",
    "../shared/table.txt": "3",
}


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PASSWORD", SECRET)
        (kernel,) = compile_kernels(kernel_job(folder / "job", FILES, module="kernels.py"), folder / "cache")
    return folder, kernel


@pytest.fixture
def checkout(first, tmp_path, monkeypatch):
    """The job of a teammate who has no compiler."""
    monkeypatch.setenv("PASSWORD", SECRET)
    monkeypatch.setitem(compiler.PINNED, "a-wheel-that-macos-lacks", "1.0")
    return shutil.copytree(first[0], tmp_path / "elsewhere") / "job"


def refusal(folder, cache):
    with pytest.raises(JobError) as raised:
        compile_kernels(load_job(folder), cache)
    return str(raised.value.problems[0])


def test_the_record_has_what_the_job_read_and_nothing_of_this_machine(first):
    text = (first[0] / "job/compiled/kernels.json").read_text()
    assert stored_number(first[1].ptx) == 126
    assert SECRET not in text and str(first[0].parent) not in text
    assert {key for key in json.loads(text)["inputs"] if not key.startswith("exists:")} == {
        *("file:../shared/common.py", "file:../shared/gain.json", "file:../shared/table.txt"),
        *("folder:tables", "variable:LEVEL", "variable:PASSWORD", "package:local_settings"),
    }
    assert "exists:kernels.py" not in text


def test_what_libraries_read_for_themselves_does_not_count(first, checkout, tmp_path, monkeypatch):
    for name in ("COLUMNS", "LANG", "TMPDIR", "HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    (checkout / "unrelated.txt").write_text("2")
    (checkout / "plot.png").touch()
    shutil.rmtree(checkout / "plots")
    (checkout / "tables/.DS_Store").touch()
    assert compile_kernels(load_job(checkout), tmp_path) == [first[1]]


@pytest.mark.parametrize(
    ("file", "words"),
    [
        ("../shared/gain.json", "../shared/gain.json changed"),
        ("../shared/table.txt", "../shared/table.txt changed"),
        ("../shared/common.py", "../shared/common.py changed"),
        ("tables/b.txt", "the listing of tables changed"),
        ("read-from-c.bin", "read-from-c.bin changed"),
        ("flag", "flag changed"),
        ("taps.bin", "taps.bin changed"),
        ("local_settings.py", "local_settings.py changed"),
    ],
)
def test_a_file_makes_it_stale(checkout, tmp_path, file, words):
    (checkout / file).write_text("7")
    assert words in refusal(checkout, tmp_path)


@pytest.mark.parametrize("name", ["LEVEL", "PASSWORD"])
def test_a_variable_makes_it_stale(checkout, tmp_path, monkeypatch, name):
    monkeypatch.setenv(name, "7")
    assert f"the environment variable {name} changed" in refusal(checkout, tmp_path)


def test_a_path_of_this_machine_is_followed_but_kept_out_of_the_record(tmp_path, monkeypatch):
    source = """
        import os
        from numba import cuda
        GAIN = int(open(os.environ["CALIBRATION"]).read())
        @cuda.jit("void(int32[::1])")
        def put(x): x[0] = GAIN
    """
    job, file = kernel_job(tmp_path / "job", {"k.py": source}, module="k.py"), tmp_path / "private-name"
    monkeypatch.setenv("CALIBRATION", str(file))
    kernels, notes = [], []
    for gain in "23":
        file.write_text(gain)
        kernels += compile_kernels(job, tmp_path / "cache", SimpleNamespace(note=notes.append))
    assert [stored_number(kernel.ptx) for kernel in kernels] == [2, 3]
    assert f"k.py reads {file}, so a machine with no compiler" in notes[0]
    assert kernels[0].source_hash != kernels[1].source_hash
    assert "private-name" not in (job.folder / "compiled/kernels.json").read_text()
    monkeypatch.setitem(compiler.PINNED, "a-wheel-that-macos-lacks", "1.0")
    assert compile_kernels(job, tmp_path / "cache") == kernels[1:]
    words = refusal(job.folder, tmp_path / "a teammate's cache")
    assert "absolute path" in words and "Move that read" in words


def test_a_package_that_was_missed_makes_it_stale_once_it_is_installed(first, tmp_path, monkeypatch):
    monkeypatch.setenv("PASSWORD", SECRET)
    (tmp_path / "local_settings.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    build = store.read(first[0] / "job/compiled/kernels.json")
    assert store.changed_files(build, first[0] / "job") == ["local_settings"]
    monkeypatch.setitem(compiler.PINNED, "a-wheel-that-macos-lacks", "1.0")
    assert store.changed_files(build, first[0] / "job") == []


def test_a_read_from_c_is_seen_in_a_file_that_is_too_large_to_copy(tmp_path):
    (tmp_path / "job").mkdir()
    with (tmp_path / "job/mask.tif").open("wb") as file:
        file.truncate(200_000_000)
    workspace = CompilerWorkspace(tmp_path / "scratch", tmp_path / "job", 1, is_confined=True)
    workspace.copy_job()
    opened = OpenedFiles(workspace.places_to_watch())
    (mask := workspace.copy / "mask.tif").open().close()
    assert mask.is_symlink() and opened.found([]) == {mask}


def test_where_reads_cannot_be_watched_any_file_counts_that_the_source_might_name(tmp_path):
    for name in ("mask-3.PNG", "taps", "main.py", "notes.txt"):
        (tmp_path / name).touch()
    opened = OpenedFiles([tmp_path, tmp_path / "cannot be watched"])
    found = opened.found(["""cv2.imread(f"mask-{band}.png"), load('taps')"""])
    assert {file.name for file in found} == {"mask-3.PNG", "taps"}
