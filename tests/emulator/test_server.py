"""The emulator's life: its clock, its memory, its cache and its process."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil

from support.emulator import build_job

ENDLESS = "gpu.kernel('access')[1, 1](gpu.zeros(2, 'int32'), gpu.zeros((1, 1), 'int32'), 11)"


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def servers(folder):
    """The emulator servers that have this folder's meter open."""
    return [
        child
        for child in psutil.Process().children(recursive=True)
        if "upmass.emulator.server" in child.cmdline()
        and any(file.path == str(folder.resolve() / "meter") for file in child.open_files())
    ]


def start_endless_kernel(emulator, steps):
    step = steps.start(ENDLESS.replace("11)", "0); print()") + "\n" + ENDLESS)
    step.stdout.readline()
    loaded = emulator.paused_seconds
    eventually(lambda: emulator.paused_seconds > loaded + 0.3)
    return step


def test_it_invents_nothing(run):
    step = run("""
        start = gpu.event().record()
        gpu.kernel('add')(*[gpu.zeros(4)] * 3)
        print(json.dumps(start.elapsed_time(gpu.event().record())))
    """)
    assert step.value is None
    assert step.said("engine") == ["cpu"]
    assert step.said("device")[0]["name"] == "emulator"


def test_no_server_starts_for_a_job_that_leaves_the_gpu_alone(window):
    with window() as (emulator, steps):
        step = steps.run("""
            import time, upmass_onboard
            print(json.dumps(time.monotonic() <= upmass_onboard.EMULATOR['clock']() <= time.monotonic()))
        """)
        assert step.value is True
        assert (servers(steps.folder), emulator.paused_seconds, emulator.memory) == ([], 0, (0, 0))


def test_the_clock_stands_still_while_a_kernel_runs_and_goes_on_when_its_process_dies(window):
    read_twice = """
        import time, upmass_onboard
        clock = upmass_onboard.EMULATOR['clock']
        first = clock()
        time.sleep(0.05)
        print(json.dumps([first, clock()]))
    """
    with window() as (emulator, steps):
        before = steps.run(read_twice).value
        step = start_endless_kernel(emulator, steps)
        during = steps.run(read_twice).value
        step.kill()
        steps.finish(step)
        eventually(lambda: emulator.memory == (0, 0))
        after = steps.run(read_twice).value
        assert before[1] < during[0] == during[1] < after[0] <= after[1] - 0.05
        paused = emulator.paused_seconds
    assert emulator.paused_seconds == paused > 0.3


def test_processes_share_the_budget_but_not_their_memory(window):
    with window() as (emulator, steps):
        holder = steps.start("x = gpu.zeros(1000); gpu.zeros(5000); print(x.pointer); input(); print(x[0])")
        pointer = int(holder.stdout.readline())
        assert emulator.memory == (4000, 203 << 20)
        other = steps.run(f"""
            print(gpu.memory_info())
            gpu.DeviceArray(1, 'float32', True, {pointer}).fill(1)
        """)
        assert other.output.startswith(f"({(1980 - 2 * 203) * 2**20 - 4000}, {1980 * 2**20})")
        assert "not inside one allocation" in other.said("fault")[0]
        print(file=holder.stdin, flush=True)
        assert steps.finish(holder).value == 0
        eventually(lambda: emulator.memory == (0, 0))


def test_threads_copy_at_once(run):
    assert run("""
        import os
        from concurrent.futures import ThreadPoolExecutor
        def round_trip(size):
            data = os.urandom(size)
            return gpu.to_device(data).copy_to_host().tobytes() == data
        print(json.dumps(all(ThreadPoolExecutor(4).map(round_trip, [0, 1, 8191, 3 * 2**20 + 1] * 8))))
    """).value


def test_a_crash_is_named_and_the_next_step_gets_a_new_server(window):
    with window() as (emulator, steps):
        step = start_endless_kernel(emulator, steps)
        (server,) = servers(steps.folder)
        server.kill()
        (crash,) = steps.finish(step).said("unsupported")
        assert crash.startswith("the emulator crashed during a launch (Killed")
        assert emulator.memory == (0, 0)
        assert steps.run("print(gpu.zeros(1)[0])").value == 0
        (server,) = servers(steps.folder)
    assert not server.is_running()


def test_the_server_dies_with_its_parent(tmp_path_factory):
    folder = tmp_path_factory.mktemp("s")
    script = (
        "import socket, sys; from pathlib import Path; from upmass.emulator import Emulator\n"
        "with Emulator(Path(sys.argv[1]), Path(sys.argv[1])), socket.socket(socket.AF_UNIX) as client:\n"
        "    client.connect(sys.argv[1] + '/socket'); client.send(b'not a request\\n')\n"
        "    print(client.recv(999).decode(), flush=True); input()"
    )
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", script, folder], stdin=pipe, stdout=pipe) as parent:
        assert b"unsupported" in parent.stdout.readline()
        (server,) = servers(folder)
        parent.kill()
    eventually(lambda: not server.is_running() or server.status() == psutil.STATUS_ZOMBIE)


def test_only_a_changed_kernel_or_a_damaged_cache_compiles_again(window, tmp_path, monkeypatch):
    kernel = "from numba import cuda\n@cuda.jit\ndef put(x):\n    x[0] = {}"
    job, cache = tmp_path / "job", tmp_path / "cache"

    def put():
        """What the kernel writes, and the files that were compiled for it."""
        with window(job, cache) as (_, steps):
            value = steps.run("x = array('i', [0]); gpu.kernel('put')[1, 1](x); print(x[0])").value
        files = {file: file.stat().st_ino for file in (cache / "emulator").iterdir()}
        written = [file for file in files if known.get(file) != files[file]]
        known.update(files)
        return value, written

    # A folder of its own, which starts with whatever other tests have compiled, the runtime above all.
    shared = Path(os.environ["UPMASS_EMULATOR_CACHE"])
    shared.mkdir(exist_ok=True)
    shutil.copytree(shared, cache / "emulator", ignore=shutil.ignore_patterns("*.tmp"))
    monkeypatch.delenv("UPMASS_EMULATOR_CACHE")
    known = {}
    build_job(job, cache, {"put": "int32[::1]"}, files={"kernels.py": kernel.format(1)})
    assert put()[0] == 1
    build_job(job, cache, {"put": "int32[::1]"}, files={"kernels.py": kernel.format(2)})
    value, flown_and_checked = put()
    assert (value, len(flown_and_checked)) == (2, 2)
    assert put() == (2, [])
    damaged = flown_and_checked[0]
    damaged.write_bytes(damaged.read_bytes()[:-9])
    assert put() == (2, [damaged])
