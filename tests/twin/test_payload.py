import json
import os
import shutil
import socket
import subprocess
import sys
import textwrap
import time
import uuid
from pathlib import Path

import psutil
import pytest

from upmass.core.board import COMMANDS
from upmass.core.errors import InputError
from upmass.emulator import GpuMemory
from upmass.host import sandbox_problem
from upmass.twin.payload import (
    BoardOptions,
    WindowRunner,
    board as board_module,
    gpu,
    has_gpu,
    monitor,
    runaways,
)

PYTHON = (
    "#!/usr/bin/python3\nimport json, os, subprocess, sys, time\nROOT = sys.argv[0][:-len('/persist/job')]\n"
)
SHELL = '#!/bin/sh\nROOT="${0%/persist/job}"\n'


class Payload:
    def __init__(self, folder, **options):
        self.root = folder / "the röot"
        self.board = WindowRunner(BoardOptions(folder / "cache", **{"gpu": False, **options}))

    def upload(self, text, mode=0o755):
        path = self.root / "persist/job"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(mode)

    def run(self, head, body, *arguments, payload="SABERTOOTH", seconds=30, power_cut=None):
        """What the script wrote to /outbox/out."""
        self.upload(head + textwrap.dedent(body))
        self.board.run(self.root, payload, ["/persist/job", *arguments], seconds, power_cut)
        out = self.root / "outbox/out"
        return out.read_text() if out.exists() else None

    def value(self, expression, *arguments):
        body = f"value = {expression}\njson.dump(value, open(ROOT + '/outbox/out', 'w'))"
        text = self.run(PYTHON, body, *arguments)
        assert self.board.events == []
        return json.loads(text)

    def held(self):
        return {condition.name for condition in self.board.conditions() if condition.held}


@pytest.fixture(params=["sandbox", "scratch"])
def sandbox(request):
    return request.param == "sandbox" and bool(request.getfixturevalue("bubblewrap"))


@pytest.fixture
def payload(tmp_path, sandbox):
    return Payload(tmp_path, sandbox=sandbox)


@pytest.fixture
def boxed(tmp_path, bubblewrap):
    return Payload(tmp_path, sandbox=True)


def running(marker):
    return [p for p in psutil.process_iter(["cmdline"]) if marker in (p.info["cmdline"] or [])]


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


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


def test_only_the_root_and_the_boards_three_folders_can_be_written(boxed):
    written = boxed.run(
        SHELL,
        """
        for folder in / /bin /etc /home /inbox /lib /outbox /persist /root /tmp /usr /usr/bin /usr/lib /var
        do touch $folder/probe-of-test && echo $folder >> /outbox/out; done
        """,
    )
    assert written.split() == ["/", "/inbox", "/outbox", "/persist"]
    assert sorted(os.listdir(boxed.root)) == ["inbox", "outbox", "persist", "probe-of-test"]
    assert boxed.run(SHELL, "rm /probe-of-test && echo it lasted > /outbox/out") == "it lasted\n"


def test_the_users_files_are_out_of_sight(boxed, tmp_path):
    (tmp_path / "mine").write_text("private")
    paths = [str(tmp_path / "mine"), __file__, "/etc/hostname", "/usr/lib"]
    assert boxed.value("[os.path.exists(path) for path in sys.argv[1:]]", *paths) == [False] * 3 + [True]


def test_the_network_is_out_of_reach_only_in_the_sandbox(payload, sandbox):
    with socket.create_server(("127.0.0.1", 0)) as server:
        error = payload.value(f"__import__('socket').socket().connect_ex({server.getsockname()})")
    assert (error != 0) == sandbox == ("no network" in payload.held())


def test_only_the_boards_commands_are_there(boxed):
    present = set(boxed.value("[name for name in os.listdir('/bin') if os.path.exists('/bin/' + name)]"))
    assert {"awk", "bash", "sed", "sh", "tar", "python3"} <= present <= COMMANDS
    script = "echo a b | gzip | zcat | awk '{print $2}' > /outbox/out; id -un >> /outbox/out"
    assert boxed.run(SHELL, script) == "b\nuser\n"


@pytest.mark.skipif(not (shutil.which("g++") and shutil.which("make")), reason="needs g++ and make")
def test_make_builds_a_program(boxed):
    script = """
        export PATH=/usr/bin TMPDIR=/persist; cd /persist
        printf '#include <cstdio>\\nint main() { std::puts("built"); }' > hello.cpp
        make hello && ./hello > /outbox/out
    """
    assert boxed.run(SHELL, script) == "built\n", boxed.board.events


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


def test_a_write_outside_the_jobs_folders_is_reported_once(boxed):
    boxed.run(SHELL, "mkdir -p /data /persist/fine; touch /data/x")
    boxed.run(SHELL, "touch /data/y")
    [warning] = boxed.board.warnings
    assert warning.startswith("The job made /data, outside") and boxed.board.events == [warning]


@pytest.mark.parametrize(
    ("script", "kind"),
    [
        ("exec cat /dev/zero > $ROOT/persist/endless", "disk_full"),
        ("exec 3> $ROOT/persist/gone; rm $ROOT/persist/gone; exec cat /dev/zero >&3", "disk_full"),
        ("i=0; while :; do i=$((i + 1)); : > $ROOT/outbox/$i; done", "disk_full"),
        ("for i in $(seq 300); do sleep 30 & done; wait", "processes"),
    ],
)
def test_a_window_that_runs_away_is_stopped(payload, monkeypatch, script, kind):
    monkeypatch.setattr(runaways, "MAX_DISK_BYTES", 20_000_000)
    monkeypatch.setattr(runaways, "MAX_TASKS", 50)
    payload.run(SHELL, f'ulimit -f 4000000; cd "$ROOT/"; ROOT=.; {script}')
    [overrun] = payload.board.overruns
    assert overrun.kind == kind and payload.board.events == [overrun.message]
    shutil.rmtree(payload.root)


def test_the_cache_may_be_deleted_between_windows(boxed, tmp_path):
    assert boxed.value("1") == 1
    shutil.rmtree(tmp_path / "cache")
    assert boxed.value("2") == 2


DAEMON = """
    if os.fork() == 0:
        os.setsid()
        if os.fork() == 0:
            open(ROOT + '/outbox/out', 'w').write('started')
            time.sleep(60)
        os._exit(0)
    while not os.path.exists(ROOT + '/outbox/out'):
        time.sleep(0.01)
    time.sleep(float(sys.argv[2]))
"""


@pytest.mark.parametrize(
    ("sleep", "limits", "event"),
    [("0", {}, None), ("60", {"seconds": 2}, "window's end (2 s)"), ("60", {"power_cut": 1.5}, "cut 1.5 s")],
)
def test_no_process_outlives_the_window(payload, sleep, limits, event):
    marker = uuid.uuid4().hex
    assert payload.run(PYTHON, DAEMON, marker, sleep, **limits) is not None
    assert running(marker) == []
    assert [event in said for said in payload.board.events] == ([True] if event else [])


@pytest.mark.parametrize("moment", [0, 0.002, 0.01])
def test_a_power_cut_as_the_window_opens(payload, moment):
    marker = uuid.uuid4().hex
    payload.run(PYTHON, "time.sleep(60)", marker, power_cut=moment)
    assert running(marker) == []


def test_a_power_cut_lets_nobody_report_it(payload):
    script = "subprocess.call(['/bin/sleep', '60'], start_new_session=True); open(ROOT + '/outbox/out', 'w')"
    assert payload.run(PYTHON, script, power_cut=0.5) is None


def test_no_process_outlives_a_killed_twin(payload, sandbox, tmp_path):
    marker = uuid.uuid4().hex
    payload.upload(PYTHON + textwrap.dedent(DAEMON))
    script = (
        "from pathlib import Path; from upmass.twin.payload import WindowRunner, BoardOptions;"
        f"WindowRunner(BoardOptions(Path({str(tmp_path)!r}), {sandbox}, gpu=False))"
        f".run(Path({str(payload.root)!r}), 'SABERTOOTH', ['/persist/job', {marker!r}, '60'], 60)"
    )
    with subprocess.Popen([sys.executable, "-c", script]) as twin:
        try:
            wait_for((payload.root / "outbox/out").exists)
            assert running(marker)
        finally:
            twin.kill()
    wait_for(lambda: not running(marker))


@pytest.fixture
def small_memory(monkeypatch):
    monkeypatch.setattr(monitor, "MEMORY_BYTES", 150 * 2**20)


STEPS = """
    script = 'import sys, time; x = b"x" * (int(sys.argv[1]) << 20); time.sleep(3)'
    steps = [subprocess.Popen([sys.executable, '-c', script, size]) for size in sys.argv[1:]]
    statuses = [step.wait() for step in steps]
    open(ROOT + '/outbox/out', 'w').write(str(statuses))
"""


def test_memory_is_summed_and_only_the_largest_process_dies(payload, small_memory):
    assert payload.run(PYTHON, STEPS, "40", "120") == "[0, -9]"
    [event] = payload.board.events
    assert "for memory" in event


def test_a_window_near_the_limit_lives_and_is_warned_of(payload, small_memory, monkeypatch):
    monkeypatch.setattr(monitor, "SAFE_MEMORY_BYTES", 60 * 2**20)
    payload.run(PYTHON, "x = b'x' * (80 << 20); time.sleep(1)")
    [warning] = payload.board.warnings
    assert "over 60 may not fit" in warning and payload.board.events == [warning]


def test_pages_shared_by_forked_workers_count_once(payload, small_memory):
    payload.run(PYTHON, "x = b'x' * (80 << 20); os.fork(); os.fork(); time.sleep(1)")
    assert payload.board.events == []


@pytest.fixture
def emulator_figures(monkeypatch):
    def set_figure(name, value):
        monkeypatch.setattr(board_module.Emulator, name, property(lambda _: value()))

    return set_figure


def test_device_memory_counts_against_the_step_and_not_the_runner(payload, small_memory, emulator_figures):
    allocated = payload.root / "persist/allocated"
    emulator_figures("memory", lambda: GpuMemory(allocated.exists() * 200 * 2**20))
    script = """
        step = subprocess.Popen(['/bin/sleep', '30'])
        time.sleep(0.5)
        open(ROOT + '/persist/allocated', 'w')
        status = step.wait()
        time.sleep(0.5)
        open(ROOT + '/outbox/out', 'w').write(str(status))
    """
    assert payload.run(PYTHON, script) == "-9"


def test_the_emulators_time_extends_the_window(payload, emulator_figures):
    emulator_figures("paused_seconds", lambda: 30)
    assert payload.run(SHELL, 'sleep 1.3; echo late > "$ROOT/outbox/out"', seconds=1) == "late\n"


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
def test_a_capture_file_stands_in_for_the_sensor(tmp_path, sandbox, sensor):
    capture = tmp_path / "it's a capture.iq"
    capture.write_bytes(bytes(range(256)))
    payload = Payload(tmp_path, sandbox=sandbox, capture=capture)
    log = payload.run(SHELL, CAPTURE, "job-0123abcd", "60", sensor, "-w", "{output}", payload="SDR")
    assert "stand-in" in log and "status 0" in log and "stand_in.py" not in log
    assert (payload.root / "persist/capture").read_bytes() == capture.read_bytes()


def test_with_no_capture_file_the_sensor_says_how_to_give_one(payload):
    log = payload.run(SHELL, CAPTURE, "job-0123abcd", "60", "camera", payload="IPI")
    assert "--capture FILE" in log and "status 1" in log
    assert not (payload.root / "persist/capture").exists()


def test_conditions_say_what_held(payload, sandbox):
    sandboxed = {"read-only system", "board's commands", "no network"} if sandbox else set()
    assert payload.held() == {"memory", "window's length"} | sandboxed


@pytest.mark.parametrize("refusing", [False, True])
def test_where_bubblewrap_is_missing_or_cannot_work(tmp_path, monkeypatch, refusing):
    if refusing:
        (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: No permissions' >&2; exit 1")
        (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert ("No permissions" if refusing else "install-python36") in sandbox_problem(shutil.which("bwrap"))
    with pytest.raises(InputError, match="--no-sandbox"):
        Payload(tmp_path, sandbox=True)
    with pytest.raises(InputError, match="sandbox=False"):
        Payload(tmp_path).value("ROOT")
    unconfined = Payload(tmp_path, sandbox=False)
    assert unconfined.value("ROOT") == str(unconfined.root)
    assert "read-only system" not in unconfined.held()


@pytest.mark.parametrize(
    ("option", "value", "said"),
    [
        ("python36", sys.executable, "not 3.6"),
        ("python36", "/absent/python3.6", "Cannot run"),
        ("python36", shutil.which("true"), "does not answer"),
        ("cuda", os.path.dirname(__file__), "bin/nvcc"),
        ("samples", "/absent", "samples"),
        ("capture", os.path.dirname(__file__), "capture file"),
    ],
)
def test_a_wrong_option_is_refused(tmp_path, option, value, said):
    with pytest.raises(InputError, match=said):
        Payload(tmp_path, **{option: Path(value)})


def test_a_gpu_that_is_not_there_is_refused(tmp_path, monkeypatch, request):
    monkeypatch.setattr(gpu, "DEVICE_PATTERNS", ())
    gpu.driver_folder.cache_clear()
    request.addfinalizer(gpu.driver_folder.cache_clear)
    assert not has_gpu()
    with pytest.raises(InputError, match="No working NVIDIA GPU"):
        Payload(tmp_path, gpu=True)


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
def test_a_driver_that_has_a_device_replaces_the_emulator(tmp_path, sandbox, monkeypatch, request):
    source = "int cuInit(int f) { return 0; } int cuDeviceGetCount(int *n) { *n = 1; return 0; }"
    (tmp_path / "driver").mkdir()
    build = ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "driver/libcuda.so.1"]
    subprocess.run(build, input=source, text=True, check=True)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path / "driver"))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    monkeypatch.setattr(gpu, "DEVICE_PATTERNS", ("null",))
    gpu.driver_folder.cache_clear()
    request.addfinalizer(gpu.driver_folder.cache_clear)

    payload = Payload(tmp_path, sandbox=sandbox, gpu=None)
    assert "real GPU" in payload.held()
    assert str(tmp_path) not in Path("/proc/self/maps").read_text()
    assert payload.value(
        "[__import__('ctypes').CDLL('libcuda.so.1').cuInit(0), os.environ['CUDA_VISIBLE_DEVICES'],"
        " 'stand_in.py' in os.listdir(os.environ['UPMASS_REHEARSAL'])]"
    ) == [0, "3", False]
