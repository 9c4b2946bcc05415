"""The board's own script cuts files into parts, and the ground joins them."""

import json
import os
import runpy
import tempfile
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import given, strategies as st

from upmass.job import bundled_job
from upmass.results import join_fetched


def fetch(root, part, cap, day=1):
    """Run one part, deliver it to `root/down`, and return how many parts there are."""
    (root / "outbox").mkdir(exist_ok=True)
    (root / "down").mkdir(exist_ok=True)
    variables = {"OUTBOX": f"{root}/outbox", "PERSIST": f"{root}/persist", "PARAM_paths": "/persist/*"}
    with mock.patch.dict(os.environ, variables, PARAM_part=str(part), PARAM_cap=str(cap)):
        runpy.run_path(str(bundled_job("fetch") / "fetch.py"), run_name="__main__")
    parts = json.loads((root / "outbox/upmass-fetched.json").read_text())["parts"]
    for file in (root / "outbox").iterdir():
        assert file.suffix == ".json" or file.stat().st_size <= cap
        file.rename(root / f"down/203003{day:02}T000000Z_fetch-{day:04}{part:04}_{file.name}")
    return parts


def put(root, **files):
    (root / "persist").mkdir(exist_ok=True)
    for name, data in files.items():
        (root / "persist" / name).write_bytes(data)


def joined(root):
    files, unjoined, _ = join_fetched(root / "down")
    assert set(files) == {path for path in (root / "down/fetched").rglob("*") if path.is_file()}
    return {file.name: file.read_bytes() for file in files}, unjoined


@given(st.dictionaries(st.sampled_from("abcd"), st.binary(max_size=30), min_size=1), st.integers(8, 50))
def test_any_files_come_back_whole(files, cap):
    with tempfile.TemporaryDirectory() as folder:
        put(root := Path(folder), **files)
        for part in range(2, fetch(root, 1, cap) + 1):
            fetch(root, part, cap)
        assert joined(root) == (files, [])


def test_a_file_that_is_added_between_two_parts_moves_no_other(tmp_path):
    put(tmp_path, b=b"1" * 10, c=b"2" * 10)
    fetch(tmp_path, 1, 10)
    put(tmp_path, a=b"3" * 10)
    os.utime(tmp_path / "persist/a", (2**32, 2**32))
    fetch(tmp_path, 2, 10)
    files, unjoined = joined(tmp_path)
    assert (sorted(files), [file.path for file in unjoined]) == (["b", "c"], ["/persist/a"])


def test_a_file_that_fell_between_two_parts_is_named(tmp_path):
    put(tmp_path, a=b"1" * 10, b=b"2" * 10, c=b"3" * 10)
    fetch(tmp_path, 1, 10)
    (tmp_path / "persist/a").unlink()
    fetch(tmp_path, 2, 10)
    files, (missed,) = joined(tmp_path)
    assert (sorted(files), missed.path) == (["a", "c"], "/persist/b") and "by its name" in missed.reason


def test_a_damaged_part_gives_no_file_until_it_is_fetched_again(tmp_path):
    put(tmp_path, a=b"0123456789")
    fetch(tmp_path, 1, 5), fetch(tmp_path, 2, 5)
    next((tmp_path / "down").glob("*0002_*.bin")).write_bytes(b"XXXXX")
    files, (problem,) = joined(tmp_path)
    assert (files, problem.path, problem.damaged) == ({}, "/persist/a", True)
    fetch(tmp_path, 2, 5, day=2)
    assert joined(tmp_path) == ({"a": b"0123456789"}, [])


def test_parts_of_two_versions_are_not_joined(tmp_path):
    put(tmp_path, a=b"0123456789")
    fetch(tmp_path, 1, 5)
    put(tmp_path, a=b"abcdefghij")
    fetch(tmp_path, 2, 5)
    files, (problem,) = joined(tmp_path)
    assert files == {} and "changed on board" in problem.reason
    fetch(tmp_path, 1, 5, day=2)
    assert joined(tmp_path) == ({"a": b"abcdefghij"}, [])


def test_an_edited_file_is_set_aside_and_an_earlier_version_is_replaced(tmp_path):
    for day, data in enumerate((b"first", b"later"), 1):
        put(tmp_path, a=data)
        fetch(tmp_path, 1, 5, day)
        assert joined(tmp_path) == ({"a": data}, [])
    file = tmp_path / "down/fetched/persist/a"
    file.write_bytes(b"mine!")
    _, _, (kept,) = join_fetched(tmp_path / "down")
    assert (file.read_bytes(), kept.read_bytes()) == (b"later", b"mine!")


@pytest.mark.parametrize("path", ["/../../escaped", "/persist/a\0", "//etc/escaped", "/", "/c:/x"])
def test_a_path_from_orbit_stays_inside_the_folder(tmp_path, path):
    put(tmp_path, a=b"data")
    fetch(tmp_path, 1, 5)
    index = next((tmp_path / "down").glob("*.json"))
    index.write_text(index.read_text().replace('"/persist/a"', json.dumps(path)))
    files, (problem,) = joined(tmp_path)
    assert files == {} and "not a plain path" in problem.reason
