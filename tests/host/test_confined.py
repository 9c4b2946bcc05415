"""The sandbox for commands that a job's files control."""

import socket
from pathlib import Path

import psutil
import pytest

from upmass.host import Limits, confinement_problem, run_confined


@pytest.fixture
def confined(tmp_path, bubblewrap):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/a.txt").write_text("flown\n")

    def run(script, **limits):
        command, variables = ["/bin/bash", "-c", script], {"PATH": "/usr/bin:/bin"}
        return run_confined(Path(bubblewrap), command, tmp_path / "folder", {}, variables, Limits(**limits))

    return run


def test_it_works_on_a_copy(confined, tmp_path):
    run = confined("cat a.txt; echo changed > a.txt; cat a.txt >&2; exit 3")
    assert (run.status, run.output, run.exceeded) == (3, b"flown\nchanged\n", None)
    assert (tmp_path / "folder/a.txt").read_text() == "flown\n"


def test_it_sees_no_home_and_no_variables_and_cannot_write_to_the_system(confined, tmp_path):
    looks = f"for path in {Path.home()} {tmp_path} /etc/passwd; do [ -e $path ] && echo $path; done"
    writes = "for path in / /usr /dev /.original /tmp; do [ -w $path ] && echo $path; done"
    assert confined(f"{looks}; {writes}; echo $UPMASS_HOME").output == b"/tmp\n\n"


def test_it_cannot_reach_a_server_on_this_machine(confined):
    with socket.create_server(("127.0.0.1", 0)) as server:
        assert b"refused" in confined(f": > /dev/tcp/127.0.0.1/{server.getsockname()[1]}").output


def test_each_writable_folder_is_small(confined):
    run = confined("for f in . /tmp /dev/shm; do head -c 2M /dev/zero > $f/a; done", folder_bytes=2**20)
    assert run.output.count(b"No space left") == 3


@pytest.mark.parametrize(
    ("script", "limits", "said"),
    [
        ("exec >&- 2>&-; sleep 61.25", {"seconds": 0.2}, "time"),
        ("yes", {"output_bytes": 1000}, "printed"),
        ("for i in {1..30}; do (sleep 61.25 &); done; sleep 61.25", {"threads": 20}, "processes"),
        ("a=$(head -c 30M /dev/zero | tr '\\0' a); sleep 61.25; :", {"memory_bytes": 2**24}, "memory"),
    ],
)
def test_a_limit_ends_every_process(confined, script, limits, said):
    run = confined(script, **limits)
    assert (said in run.exceeded, len(run.output) <= 1000) == (True, True)
    left = [each for each in psutil.process_iter(["cmdline"]) if each.info["cmdline"] == ["sleep", "61.25"]]
    assert psutil.wait_procs(left, timeout=10)[1] == []


def test_a_bubblewrap_that_cannot_limit_a_folder_is_not_used(tmp_path):
    (tmp_path / "bwrap").write_text('#!/bin/sh\ncase "$*" in *--size*) exit 1;; esac\n')
    (tmp_path / "bwrap").chmod(0o755)
    assert "too old" in confinement_problem(tmp_path / "bwrap")
