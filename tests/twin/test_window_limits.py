"""A window's limits on time, memory, disk and processes, and how its processes end."""

import shutil
import subprocess
import sys
import textwrap
import time
import uuid

import psutil
import pytest

from support.payload import PYTHON, SHELL, Payload
from upmass.emulator import Emulator, GpuMemory
from upmass.twin.payload import WindowLimits


def running(marker):
    return [p for p in psutil.process_iter(["cmdline"]) if marker in (p.info["cmdline"] or [])]


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize(
    ("script", "kind"),
    [
        ("exec cat /dev/zero > $ROOT/persist/endless", "disk_full"),
        ("exec 3> $ROOT/persist/gone; rm $ROOT/persist/gone; exec cat /dev/zero >&3", "disk_full"),
        ("i=0; while :; do i=$((i + 1)); : > $ROOT/outbox/$i; done", "disk_full"),
        ("for i in $(seq 300); do sleep 30 & done; wait", "processes"),
    ],
)
def test_a_window_that_runs_away_is_stopped(tmp_path, sandbox, script, kind):
    payload = Payload(tmp_path, WindowLimits(disk_bytes=20_000_000, tasks=50), sandbox=sandbox)
    payload.run(SHELL, f'ulimit -f 4000000; cd "$ROOT/"; ROOT=.; {script}')
    [overrun] = payload.board.overruns
    assert overrun.kind == kind and payload.board.events == [overrun.message]
    shutil.rmtree(payload.root)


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


SMALL = WindowLimits(memory_bytes=150 * 2**20)
STEPS = """
    script = 'import sys, time; x = b"x" * (int(sys.argv[1]) << 20); time.sleep(3)'
    steps = [subprocess.Popen([sys.executable, '-c', script, size]) for size in sys.argv[1:]]
    statuses = [step.wait() for step in steps]
    open(ROOT + '/outbox/out', 'w').write(str(statuses))
"""


def test_memory_is_summed_and_only_the_largest_process_dies(tmp_path, sandbox):
    payload = Payload(tmp_path, SMALL, sandbox=sandbox)
    assert payload.run(PYTHON, STEPS, "40", "120") == "[0, -9]"
    [event] = payload.board.events
    assert "for memory" in event


def test_a_window_near_the_limit_lives_and_is_warned_of(tmp_path, sandbox):
    payload = Payload(tmp_path, WindowLimits(150 * 2**20, 60 * 2**20), sandbox=sandbox)
    payload.run(PYTHON, "x = b'x' * (80 << 20); time.sleep(1)")
    [warning] = payload.board.warnings
    assert "over 60 may not fit" in warning and payload.board.events == [warning]


def test_pages_shared_by_forked_workers_count_once(tmp_path, sandbox):
    payload = Payload(tmp_path, SMALL, sandbox=sandbox)
    payload.run(PYTHON, "x = b'x' * (80 << 20); os.fork(); os.fork(); time.sleep(1)")
    assert payload.board.events == []


def test_device_memory_counts_against_the_step_and_not_the_runner(tmp_path, sandbox):
    class Allocating(Emulator):
        @property
        def memory(self):
            return GpuMemory((payload.root / "persist/allocated").exists() * 200 * 2**20)

    payload = Payload(tmp_path, SMALL, Allocating, sandbox=sandbox)
    script = """
        step = subprocess.Popen(['/bin/sleep', '30'])
        time.sleep(0.5)
        open(ROOT + '/persist/allocated', 'w')
        status = step.wait()
        time.sleep(0.5)
        open(ROOT + '/outbox/out', 'w').write(str(status))
    """
    assert payload.run(PYTHON, script) == "-9"


def test_the_emulators_time_extends_the_window(tmp_path, sandbox):
    class Busy(Emulator):
        paused_seconds = 30

    payload = Payload(tmp_path, make_emulator=Busy, sandbox=sandbox)
    assert payload.run(SHELL, 'sleep 1.3; echo late > "$ROOT/outbox/out"', seconds=1) == "late\n"
