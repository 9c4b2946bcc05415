"""What is kept in compiled/, and when it counts as fresh."""

import json
import shutil
import subprocess
import sys

import pytest

from support.kernel_jobs import kernel_job
from upmass.core.errors import JobError
from upmass.job import load_job
from upmass.kernels import compile_kernels, compiler

FILES = {
    "gpu/__init__.py": "",
    "gpu/kernels.py": """
        from pathlib import Path

        from numba import cuda, float32

        from .helpers import double

        OFFSET = int(Path(__file__).with_name("offset.txt").read_text())

        @cuda.jit
        def shift(x):
            tile = cuda.shared.array(32, float32)
            tile[cuda.laneid] = x[cuda.laneid]
            cuda.syncthreads()
            x[cuda.laneid] = double(tile[31 - cuda.laneid]) + float32(OFFSET)

        @cuda.jit("void(int32[::1])")
        def clear(x):
            x[0] = 0
    """,
    "gpu/helpers.py": "from numba import jit\n\n@jit\ndef double(x):\n    return x + x\n",
    "gpu/offset.txt": "3\n",
    "unrelated.py": "",
}
TABLE = {"module": "gpu/kernels.py", "signatures": {"shift": ["float32[::1]", "int32[::1]"]}}


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    return folder / "job", compile_kernels(kernel_job(folder / "job", FILES, **TABLE), folder / "cache")


@pytest.fixture
def folder(first, tmp_path):
    """A teammate's checkout."""
    return shutil.copytree(first[0], tmp_path / "checkout")


@pytest.fixture
def build(folder, tmp_path):
    return lambda: compile_kernels(load_job(folder), tmp_path / "cache")


def remove_compiler(monkeypatch):
    monkeypatch.setitem(compiler.PINNED, "a-wheel-that-macos-lacks", "1.0")
    monkeypatch.delattr(compiler, "run")


@pytest.fixture
def no_compiler(first, monkeypatch):
    remove_compiler(monkeypatch)


def test_each_signature_is_a_ptx_file_for_cuda_10(first):
    folder, kernels = first
    assert [(kernel.path, kernel.signature) for kernel in kernels] == [
        ("kernels/shift.ptx", "float32[::1]"),
        ("kernels/shift.1.ptx", "int32[::1]"),
    ]
    header, *lines = kernels[1].ptx.decode("ascii").splitlines()
    assert json.loads(header.removeprefix("//")) == {"format": 1, "args": [["int32", 1]]}
    assert lines[:2] == [".version 6.3", ".target sm_53"]
    assert (kernels[0].shared_bytes, kernels[0].warnings) == (128, []) and kernels[0].registers > 0
    assert str(folder) not in (folder / "compiled/kernels.json").read_text()
    assert not list(folder.rglob("__pycache__"))


@pytest.mark.usefixtures("no_compiler")
def test_a_teammate_needs_no_compiler_even_after_git_changed_the_line_ends(first, folder, build):
    for file in (*folder.glob("gpu/*"), *folder.glob("compiled/*")):
        mark = b"\xef\xbb\xbf" if file.suffix == ".py" else b""
        file.write_bytes(mark + file.read_bytes().replace(b"\n", b"\r\n"))
    (folder / "unrelated.py").write_text("changed = True")
    assert build() == first[1]


@pytest.mark.usefixtures("no_compiler")
@pytest.mark.parametrize(
    ("file", "old", "new", "words"),
    [
        ("gpu/kernels.py", "31", "30", "stale (gpu/kernels.py changed)"),
        ("gpu/helpers.py", "x + x", "x * x", "stale (gpu/helpers.py changed)"),
        ("gpu/offset.txt", "3", "4", "stale (gpu/offset.txt changed)"),
        ("upmass.toml", "int32", "int16", "stale (the [kernels] table changed)"),
        ("compiled/shift.ptx", "ret;", "", "not been compiled"),
        ("compiled/kernels.json", "numba 0.", "numba 9.", "not been compiled"),
        ("compiled/kernels.json", '"format": 1', '"format": 2', "not been compiled"),
        ("compiled/kernels.json", '"kernels"', "<<<<<<< HEAD", "not been compiled"),
    ],
)
def test_stale_kernels_never_fly(folder, build, file, old, new, words):
    (folder / file).write_text((folder / file).read_text().replace(old, new))
    with pytest.raises(JobError) as raised:
        build()
    (problem,) = raised.value.problems
    assert words in problem.message and "no compiler" in problem.message and "compiled/" in problem.fix


def test_ptx_depends_on_no_place_comment_encoding_or_setting(first, folder, build, monkeypatch):
    module = folder / "gpu/kernels.py"
    setting = "import os\nos.environ['NUMBA_DEBUGINFO'] = '1'\n"
    module.write_text(setting + module.read_text().replace("    cuda.sync", "\n    # wait\n    cuda.sync"))
    module.write_bytes(b"\xef\xbb\xbf" + module.read_bytes())
    helpers = folder / "gpu/helpers.py"
    helpers.write_bytes("# coding: latin-1\n# Tromsø\n".encode("latin-1") + helpers.read_bytes())
    monkeypatch.setenv("NUMBA_ENABLE_CUDASIM", "1")
    assert build() == first[1]


def test_with_no_signatures_the_decorators_decide_and_old_ptx_goes(folder, tmp_path):
    (kernel,) = compile_kernels(kernel_job(folder, module="gpu/kernels.py"), tmp_path / "cache")
    assert (kernel.name, kernel.signature) == ("clear", "int32[::1]")
    assert {file.name for file in (folder / "compiled").iterdir()} == {
        "clear.ptx",
        "kernels.json",
        "kernels.debug.xz",
    }


def test_a_job_whose_folder_cannot_be_written_compiles_once(first, folder, build, monkeypatch):
    # Permissions do not stop root, but a file in the folder's place does.
    shutil.rmtree(folder / "compiled")
    (folder / "compiled").touch()
    assert build() == first[1]
    remove_compiler(monkeypatch)
    assert build() == first[1]


@pytest.mark.usefixtures("no_compiler")
def test_a_job_gets_only_the_library_kernels_that_it_names(tmp_path):
    kernels = compile_kernels(kernel_job(tmp_path, library=["add:int32", "sum"]), tmp_path / "cache")
    assert [(kernel.path, kernel.signature.partition("[")[0]) for kernel in kernels] == [
        ("kernels/add.ptx", "int32"),
        ("kernels/sum.ptx", "float32"),
    ]


def test_the_calling_process_never_imports_numba(folder, tmp_path):
    script = (
        "import sys, pathlib, upmass.job, upmass.kernels;"
        "job = upmass.job.load_job(pathlib.Path(sys.argv[1]));"
        "print(len(upmass.kernels.compile_kernels(job, pathlib.Path(sys.argv[2]))), 'numba' in sys.modules)"
    )
    kernel_job(folder, **TABLE, library=["add2d"])
    output = subprocess.check_output([sys.executable, "-c", script, folder, tmp_path], text=True)
    assert output == "3 False\n"
