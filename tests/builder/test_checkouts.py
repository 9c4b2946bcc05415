"""Every checkout of a job has the same release, and none is booked a second time."""

import dataclasses
import hashlib
import json
import os
import shutil
import subprocess
import unicodedata

import pytest
from hypothesis import given, strategies as st

import upmass
from support.jobs import write_job
from support.released import copy_of
from upmass.builder import assemble_release, build_job, identify
from upmass.core.checkout import git_may_convert, with_crlf, with_lf
from upmass.job import JobFile, load_job
from upmass.job.git_attributes import is_marked_binary

TEXT = {
    "classes.txt": b"forest\nwater\n",
    "table": b"\xef\xbb\xbf1,2\n3,4",
    "gains.dat": b"1.5\n2.5\n",
    "src/add.cu": b"// caf\xe9\nint main() {}\n",
    "places": b"for\xeat et mer\n",
    "plain.pgm": b"P2\n1 1\n255\n7\n",
    "names.CSV": b'"two\nlines",Bras\xedlia\n',
}
UNTOUCHED = {
    "weights": b"\0\1\r\n\2\r\n",
    "samples.dat": b"\x80\xff\r\n\x90",
    "frame.pgm": b"P5 2 2 255\r\nA\r\n",
    "mixed.dat": b"a\r\nb\n",
    "progress.txt": b"1%\r2%\r\n",
    "wide.txt": "a\r\n".encode("utf-16"),
    "modem/commands.txt": b"AT\r\n",
}


def git(*words):
    options = ["-c", "user.name=a", "-c", "user.email=a@example.com"]
    env = {**os.environ, "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    return subprocess.run(["git", *options, *words], env=env, check=True, capture_output=True).stdout


def windows_checkout(repository):
    git("init", repository)
    git("-C", repository, "add", ".")
    git("-C", repository, "commit", "-m", "job")
    git("clone", "-c", "core.autocrlf=true", repository, repository.with_name("windows"))
    return repository.with_name("windows")


def test_a_windows_checkout_has_the_same_release_and_only_its_text_is_changed(tmp_path):
    job = write_job(tmp_path / "repository/job", TEXT | UNTOUCHED, ["true"])
    (job.parent / ".gitattributes").write_text("job/modem/* -text\n")
    other = windows_checkout(job.parent) / "job"
    assert all(b"\r\n" in (other / name).read_bytes() for name in TEXT)
    (other / "table").chmod(0o755)
    os.utime(other / "table", (0, 0))
    assert {name: file.data for name, file in load_job(other).files.items()} == TEXT | UNTOUCHED
    assert assemble_release(load_job(other), []).id == assemble_release(load_job(job), []).id


@given(st.lists(st.sampled_from([b"a", b"\r", b"\n", b"\r\n", b"\xc3\xa9"])).map(b"".join))
def test_what_is_converted_can_be_converted_back(data):
    assert not git_may_convert("a", data) or data in (with_lf(data), with_crlf(with_lf(data)))


def test_text_with_mixed_endings_has_the_release_of_its_commit(tmp_path):
    job = write_job(tmp_path / "repository", {"table.csv": b"1\r\n2\n"}, ["true"])
    (job / ".gitattributes").write_text("* text=auto\n")
    here, there = (assemble_release(load_job(folder), []) for folder in (job, windows_checkout(job)))
    as_in_0_2 = dataclasses.replace(here, files=here.files | {"job/table.csv": JobFile(b"1\r\n2\n", False)})
    assert here.id == there.id and identify(here).matches("", identify(as_in_0_2).job_hash)


def test_an_archive_of_the_repository_keeps_its_attributes(tmp_path):
    (tmp_path / ".gitattributes").write_text("job/modem/* -text\n")
    assert is_marked_binary(tmp_path / "job", "modem/commands.txt")


def test_attributes_are_read_as_git_reads_them(tmp_path):
    git("init", tmp_path)
    (tmp_path / "job/deep").mkdir(parents=True)
    top = '* text=auto\n# *.b -text\n*.a binary\n/x.b -text\njob/**/y.* -text\ndeep/ -text\n"my z" -text\n'
    (tmp_path / ".gitattributes").write_text(top + "job/kept/** -text diff\n*.c eol=crlf\n")
    (tmp_path / "job/deep/.gitattributes").write_bytes(b"*.a text\r\n/x.b -text\r\n")
    names = [
        folder + name for folder in ("", "deep/", "kept/a/") for name in ("x.a", "x.b", "y.c", "my z", "z.c")
    ]
    said = git("-C", tmp_path / "job", "check-attr", "text", "--", *names).decode().splitlines()
    assert [is_marked_binary(tmp_path / "job", name) for name in names] == [
        line.endswith("unset") for line in said
    ]


@pytest.mark.parametrize("count", [3, 30])
def test_a_run_that_was_booked_with_its_line_endings_is_recognised_from_either_checkout(tmp_path, count):
    names = [f"{number}.txt" for number in range(count)]

    def release(*crlf):
        files = {name: b"a\r\n" if name in crlf else b"a\n" for name in names}
        return assemble_release(load_job(write_job(tmp_path, files, ["true"])), [])

    def as_in_0_2(*crlf):
        files = release().files | {f"job/{name}": JobFile(b"a\r\n", False) for name in crlf}
        return identify(dataclasses.replace(release(), files=files)).job_hash

    for now in ([], names):
        assert all(identify(release(*now)).matches("", as_in_0_2(*then)) for then in ([], names))
    # One file was committed with CRLF.
    assert identify(release(*(names if count == 3 else ["1.txt"]))).matches("", as_in_0_2("1.txt"))
    booked = identify(release())
    (tmp_path / ".gitattributes").write_text("1.txt -text\n")
    assert not identify(release("1.txt")).matches(booked.release_id, booked.job_hash)


def test_committed_kernels_and_models_stay_fresh(tmp_path, monkeypatch):
    job = copy_of("2", tmp_path) / "job"
    # The module also read this file, and 0.2 recorded it as it lay on a Windows disk.
    (job / "gainé.dat").write_bytes(b"1\n2\n")
    record = json.loads((job / "compiled/kernels.json").read_text())
    record["job_files"]["gainé.dat"] = hashlib.sha256(b"1\r\n2\r\n").hexdigest()
    (job / "compiled/kernels.json").write_text(json.dumps(record))
    text = (job / "upmass.toml").read_text()
    (model,) = (path for path in job.glob("*.onnx") if path.name in text)
    (job / "upmass.toml").write_text(text.replace(model.name, "modèle.onnx"))
    model.rename(job / "modèle.onnx")
    other = windows_checkout(shutil.copytree(job, tmp_path / "repository"))
    for name in ("gainé.dat", "modèle.onnx"):
        (other / name).rename(other / unicodedata.normalize("NFD", name))
    monkeypatch.setattr("upmass.kernels.compiler.missing", lambda language: "this is a Mac")
    monkeypatch.setattr("upmass.networks.store.save", None)
    here, there = (build_job(folder, tmp_path / "cache") for folder in (job, other))
    assert here.release.id == there.release.id
    assert identify(here.release, here.kernels) == identify(there.release, there.kernels)


def test_a_plain_upload_is_never_altered_so_a_script_with_crlf_is_refused(tmp_path):
    (tmp_path / "a.sh").write_bytes(b"#!/bin/sh\r\ndate\r\n")
    with pytest.raises(upmass.InputError, match="Windows line endings"):
        upmass.upload("FM1", tmp_path / "a.sh", "/persist/", executable=True)
