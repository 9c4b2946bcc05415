import os
import unicodedata

import pytest

from support.job_folders import job_file, refusal, write_job
from upmass.core.errors import InputError
from upmass.job import JobFile, bundled_job, init_job, load_job

TREE = [
    *("b.py", "kernels.py", "data/z.bin", "data/deep/a.bin", "data/frame[1].raw", ".env", "data/.hidden"),
    *(
        "b.py~",
        "data/.a.swp",
        "__pycache__/b.pyc",
        ".git/HEAD",
        "compiled/kernels.json",
        "upmass.schema.json",
    ),
]


@pytest.mark.parametrize(
    ("files", "flies"),
    [
        ('["."]', ["b.py", "data/deep/a.bin", "data/frame[1].raw", "data/z.bin", "main.py"]),
        ('["*.py", "./main.py"]', ["b.py", "main.py"]),
        ('["**/*.bin"]', ["data/deep/a.bin", "data/z.bin"]),
        ("['data\\deep\\']", ["data/deep/a.bin"]),
        ('["data/frame[1].raw", ".env", "upmass.toml"]', [".env", "data/frame[1].raw", "upmass.toml"]),
    ],
)
def test_what_flies_and_in_what_order(tmp_path, files, flies):
    toml = job_file(files=files, rest='[kernels]\nmodule = "kernels.py"')
    assert list(load_job(write_job(tmp_path, toml, dict.fromkeys(TREE, "x"))).files) == flies


@pytest.mark.parametrize("on_disk", ["NFC", "NFD"])
@pytest.mark.parametrize("typed", ["NFC", "NFD"])
def test_accents_are_the_same_in_either_form(tmp_path, on_disk, typed):
    toml = unicodedata.normalize(typed, job_file(files='["données/é t.csv"]'))
    job = load_job(write_job(tmp_path, toml, {unicodedata.normalize(on_disk, "données/é t.csv"): "1"}))
    assert list(job.files) == ["donn\xe9es/\xe9 t.csv"]


def test_scripts_are_cleaned_text_keeps_its_mark_and_the_mode_on_disk_is_ignored(tmp_path):
    saved = b"\xef\xbb\xbfa\r\n"
    archive = b"#!/bin/sh\n\0\r\n"
    files = dict.fromkeys(["main.py", "a.sh", "Makefile", "plain", "table.csv"], saved)
    files |= {"tool": b"\xef\xbb\xbf#!/bin/sh\r\n", "elf": b"\x7fELF\r\n", "bundle.sh": archive}
    write_job(tmp_path, job_file(files='["*"]', run='["bash", "-e", "plain"]'), files)
    (tmp_path / "table.csv").chmod(0o755)
    assert load_job(tmp_path).files == {
        **dict.fromkeys(["main.py", "a.sh", "Makefile", "plain"], JobFile(b"a\n", False)),
        "table.csv": JobFile(b"\xef\xbb\xbfa\n", False),
        "tool": JobFile(b"#!/bin/sh\n", True),
        "elf": JobFile(b"\x7fELF\r\n", True),
        "bundle.sh": JobFile(archive, True),
    }


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ("../secret", "outside the job"),
        ("/etc/hosts", "outside the job"),
        ("C:/data.bin", "outside the job"),
        ("link", "leads outside"),
        ("folder link/*", "leads outside"),
        ("pipe", "not a plain file"),
        ("Main.py", "Did you mean main.py?"),
        ("*.cu", "matches no file"),
        ("kernels", "would clash"),
        ("upmass_onboard", "would clash"),
        ("compiled/kernels.json", "never uploaded"),
    ],
)
def test_files_that_cannot_fly(tmp_path, entry, said):
    (tmp_path / "secret").write_text("x")
    files = dict.fromkeys(["kernels/add.ptx", "upmass_onboard/gpu.py", "compiled/kernels.json"], "x")
    folder = write_job(tmp_path / "job", job_file(files=f'["{entry}"]'), files)
    (folder / "link").symlink_to(tmp_path / "secret")
    (folder / "folder link").symlink_to(tmp_path)
    os.mkfifo(folder / "pipe")
    [problem] = refusal(load_job, folder)
    assert problem.line == 2
    assert said in str(problem)


def test_links_inside_the_job_are_followed_but_not_round_a_loop(tmp_path):
    write_job(tmp_path, job_file(files='["."]'))
    (tmp_path / "again.py").symlink_to("main.py")
    (tmp_path / "loop").symlink_to(".")
    assert list(load_job(tmp_path).files) == ["again.py", "main.py"]


def test_a_huge_job_is_refused_unread(tmp_path):
    write_job(tmp_path, job_file(files='["*"]'), {"model.bin": ""})
    os.truncate(tmp_path / "model.bin", 2**40)  # sparse, and more than could be read
    [problem] = refusal(load_job, tmp_path)
    assert "100 MB" in problem.message
    assert "model.bin" in problem.fix


@pytest.mark.parametrize(
    ("name", "text", "run"),
    [
        ("my job.py", "#!/usr/bin/env python\n", ["python3", "my job.py"]),
        ("my job.sh", "\ufeff#!/bin/sh\r\n", ["./my job.sh"]),
        ("my job.sh", "date\n", ["bash", "my job.sh"]),
        ("my job", "#!/usr/bin/python3\n", ["./my job"]),
        ("my job", "date\n", ["bash", "my job"]),
    ],
)
def test_one_script_is_a_job(tmp_path, name, text, run):
    job = load_job(write_job(tmp_path, files={name: text}) / name)
    assert (job.spec.name, job.spec.duration, list(job.files)) == ("my job", 180, [name])
    assert [step.run for step in job.spec.steps] == [run]


@pytest.mark.parametrize(
    ("name", "said"),
    [("lost", "no job at"), ("empty", "no job at"), ("a.cu", "no main"), ("empty/note.txt", "neither")],
)
def test_what_is_no_job(tmp_path, name, said):
    write_job(tmp_path, files={"a.cu": "// int main() {}", "empty/note.txt": ""})
    with pytest.raises(InputError, match=said):
        load_job(tmp_path / name)


def test_the_default_is_this_folder_else_the_demo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert load_job(None).folder == bundled_job("cuda_demo")
    write_job(tmp_path)
    assert load_job(None).spec.name == "trial"


def test_init_names_the_job_after_its_folder_and_points_at_the_schema(tmp_path):
    folder = tmp_path / 'my "café"'
    written = init_job(folder)
    assert sorted(written) == sorted(path for path in folder.rglob("*") if path.is_file())
    assert load_job(folder).spec.name == 'my "café"'
    pointer = (folder / "upmass.toml").read_text(encoding="utf-8").split()[:2]
    assert pointer[0] == "#:schema"
    assert folder / pointer[1] in written


def test_init_overwrites_nothing(tmp_path):
    (tmp_path / "kernels.py").write_text("mine")
    with pytest.raises(InputError, match=r"already holds kernels\.py"):
        init_job(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
