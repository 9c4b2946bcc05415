"""What a window's command sees: its arguments, files, commands and sensor."""

import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from support.payload import SHELL, Payload
from upmass.core.board import BOARD


def test_arguments_meet_no_shell_and_board_paths_work(payload):
    arguments = ["a b", "$HOME", "*", "", "/persistent", "/inbox"]
    seen = payload.value(
        "sys.argv[1:-1] + [os.listdir(sys.argv[-1]), os.getcwd() == (ROOT or '/')]", *arguments
    )
    assert seen == [*arguments[:-1], [], True]


def test_the_environment_is_empty_but_for_the_rehearsal_folder(payload, monkeypatch):
    monkeypatch.setenv("UPMASS_TOKEN", "secret")
    names, folder, files = payload.value(
        "[open('/proc/self/environ').read(), os.environ['UPMASS_REHEARSAL'],"
        " os.listdir(os.environ['UPMASS_REHEARSAL'])]"
    )
    assert names == f"UPMASS_REHEARSAL={folder}\0"
    assert "stand_in.py" in files
    assert not Path(folder).exists()


@pytest.mark.parametrize("configured", [False, True])
def test_python_has_its_standard_library_and_no_packages(tmp_path, sandbox, configured, request):
    python36 = request.getfixturevalue("python36") if configured else None
    payload = Payload(tmp_path, sandbox=sandbox, python36=python36)
    script = (
        "import ctypes, hashlib, lzma, sys, zlib, importlib.util as u;"
        "print(*sys.version_info[:2], *map(u.find_spec, ['pip', 'setuptools', 'numpy']))"
    )
    seen = payload.value(
        "subprocess.check_output([ROOT + '/usr/bin/python3', '-c', sys.argv[1]]).decode()", script
    )
    assert seen == f"3 {6 if configured else sys.version_info[1]} None None None\n"
    assert ("Python 3.6" in payload.held()) == configured


def test_bash_comes_from_beside_python_3_6(tmp_path, bubblewrap, python36):
    if not python36.with_name("bash").exists():
        pytest.skip("needs a bash beside Python 3.6")
    version = subprocess.check_output([python36.with_name("bash"), "-c", "echo $BASH_VERSION"], text=True)
    payload = Payload(tmp_path, sandbox=True, python36=python36)
    assert payload.run("#!/bin/bash\n", "echo $BASH_VERSION > /outbox/out") == version


def test_only_the_root_and_the_boards_three_folders_can_be_written(sandboxed):
    written = sandboxed.run(
        SHELL,
        """
        for folder in / /bin /etc /home /inbox /lib /outbox /persist /root /tmp /usr /usr/bin /usr/lib /var
        do touch $folder/probe-of-test && echo $folder >> /outbox/out; done
        """,
    )
    assert written.split() == ["/", "/inbox", "/outbox", "/persist"]
    assert sorted(os.listdir(sandboxed.root)) == ["inbox", "outbox", "persist", "probe-of-test"]
    assert sandboxed.run(SHELL, "rm /probe-of-test && echo it lasted > /outbox/out") == "it lasted\n"


def test_the_users_files_are_out_of_sight(sandboxed, tmp_path):
    (tmp_path / "mine").write_text("private")
    paths = [str(tmp_path / "mine"), __file__, "/etc/hostname", "/usr/lib"]
    assert sandboxed.value("[os.path.exists(path) for path in sys.argv[1:]]", *paths) == [False] * 3 + [True]


def test_the_network_is_out_of_reach_only_in_the_sandbox(payload, sandbox):
    with socket.create_server(("127.0.0.1", 0)) as server:
        error = payload.value(f"__import__('socket').socket().connect_ex({server.getsockname()})")
    assert (error != 0) == sandbox == ("no network" in payload.held())


def test_only_the_boards_commands_are_there(sandboxed):
    present = set(sandboxed.value("[name for name in os.listdir('/bin') if os.path.exists('/bin/' + name)]"))
    assert {"awk", "bash", "sed", "sh", "tar", "python3"} <= present <= BOARD.commands
    script = "echo a b | gzip | zcat | awk '{print $2}' > /outbox/out; id -un >> /outbox/out"
    assert sandboxed.run(SHELL, script) == "b\nuser\n"


@pytest.mark.skipif(not (shutil.which("g++") and shutil.which("make")), reason="needs g++ and make")
def test_make_builds_a_program(sandboxed):
    script = """
        export PATH=/usr/bin TMPDIR=/persist; cd /persist
        printf '#include <cstdio>\\nint main() { std::puts("built"); }' > hello.cpp
        make hello && ./hello > /outbox/out
    """
    assert sandboxed.run(SHELL, script) == "built\n", sandboxed.board.events


def test_the_named_toolkit_and_samples_are_where_the_board_has_them(tmp_path, sandbox):
    toolkit, samples = tmp_path / "my toolkit", tmp_path / "my samples"
    for path, text in {
        toolkit / "bin/nvcc": '#!/bin/sh\n/bin/cat "${0%/*}/../include/$1"',
        toolkit / "bin/zstd": "#!/bin/sh\necho the board has no zstd",
        toolkit / "include/cuda.h": "header\n",
        samples / "Makefile": "sample\n",
    }.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755)
    script = 'cd "$ROOT/usr/local/cuda"; exec >"$ROOT/outbox/out"; bin/nvcc cuda.h; cat samples/*; bin/zstd'
    equipped = Payload(tmp_path, sandbox=sandbox, cuda=toolkit, samples=samples)
    assert equipped.run(SHELL, script) == "header\nsample\n"
    assert (
        Payload(tmp_path, sandbox=sandbox).value("os.path.exists(ROOT + '/usr/local/cuda/samples')") is False
    )


def test_a_write_outside_the_jobs_folders_is_reported_once(sandboxed):
    sandboxed.run(SHELL, "mkdir -p /data /persist/fine; touch /data/x")
    sandboxed.run(SHELL, "touch /data/y")
    [warning] = sandboxed.board.warnings
    assert warning.startswith("The job made /data, outside") and sandboxed.board.events == [warning]


def test_the_cache_may_be_deleted_between_windows(sandboxed, tmp_path):
    assert sandboxed.value("1") == 1
    shutil.rmtree(tmp_path / "cache")
    assert sandboxed.value("2") == 2


def test_a_failing_command_leaves_its_last_output(payload):
    payload.run(SHELL, "seq 100000; echo the cause >&2; exit 3")
    [event] = payload.board.events
    assert "status 3" in event and event.endswith("100000\nthe cause") and len(event) < 1200


@pytest.mark.parametrize(
    ("text", "mode", "executable", "said"),
    [
        (SHELL, 0o755, "/persist/absent", "/persist/absent is missing"),
        (SHELL, 0o644, "/persist/job", "not uploaded as executable"),
        ("echo hello", 0o755, "/persist/job", "does not begin with #!"),
        ("#!/bin/sh\r\n", 0o755, "/persist/job", "No such file"),
        (SHELL, 0o755, "/usr/bin/absent", "No such file"),
        (SHELL, 0o755, "/usr/bin/\0", "could not start"),
    ],
)
def test_a_command_that_cannot_start_is_an_event(payload, text, mode, executable, said):
    payload.upload(text, mode)
    payload.board.run(payload.root, "SABERTOOTH", [executable], 30)
    [event] = payload.board.events
    assert said in event


CAPTURE = """
    export OUTPUT="$ROOT/persist/capture"; shift 2
    "$@" > "$ROOT/outbox/out" 2>&1; echo "status $?" >> "$ROOT/outbox/out"
    ls "$UPMASS_REHEARSAL" >> "$ROOT/outbox/out"
"""


@pytest.mark.parametrize("sensor", ["rfcollect", "ls", "/usr/bin/camera", "/persist/bin/my camera"])
def test_a_capture_file_replaces_the_sensor(tmp_path, sandbox, sensor):
    capture = tmp_path / "it's a capture.iq"
    capture.write_bytes(bytes(range(256)))
    payload = Payload(tmp_path, sandbox=sandbox, capture=capture)
    log = payload.run(SHELL, CAPTURE, "job-0123abcd", "60", sensor, "-w", "{output}", payload="SDR")
    assert "simulated" in log and "status 0" in log and "stand_in.py" not in log
    assert (payload.root / "persist/capture").read_bytes() == capture.read_bytes()


def test_with_no_capture_file_the_sensor_says_how_to_give_one(payload):
    log = payload.run(SHELL, CAPTURE, "job-0123abcd", "60", "camera", payload="IPI")
    assert "--capture FILE" in log and "status 1" in log
    assert not (payload.root / "persist/capture").exists()
