"""`kill -9` of the real `deploy` process, at the moments when the service has acted and it has not heard."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from campaign.invariants import Judge
from campaign.world import run_id_of
from upmass.core.times import HOUR

DEPLOY = Path(sys.executable).with_name("deploy")


def start(world, *words):
    environment = os.environ | world.twin.environment() | {"UPMASS_HOME": str(world.settings.home)}
    command = [DEPLOY, "FM1", "--job", world.job, "--json", *words]
    return subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


def finish(world, process):
    output, notes = process.communicate(timeout=120)
    world.heard += [output, notes]
    assert process.returncode == 0, notes
    return json.loads(output)["runs"]


@pytest.mark.parametrize(
    ("words", "request_line", "nth", "runs"),
    [
        ([], "POST /tasking/upload", 2, 1),
        (["--again"], "POST /tasking/window", 1, 1),
        (["--start", "+36h", "--every", "6h", "--count", "3"], "POST /tasking/window", 2, 3),
        (["--replace"], "DELETE /tasking/window", 1, 1),
    ],
)
def test_the_same_command_resumes_after_kill_9(world, words, request_line, nth, runs):
    if "--replace" in words:
        world.deploy()
        world.edit()
    requests = []

    def kill_at_the_request(method, path):
        requests.append(f"{method} {path}")
        if requests[-1] == request_line and requests.count(request_line) == nth:
            process.kill()

    world.twin.faults.on_request = kill_at_the_request
    process = start(world, *words)
    process.communicate(timeout=120)
    assert process.returncode == -signal.SIGKILL
    world.twin.settle()
    world.wait(HOUR)

    told = finish(world, start(world, *words))

    assert sorted(run["run_id"] for run in told) == sorted(map(run_id_of, world.standing()))
    assert [run["release"] for run in told] == [world.release] * runs
    judge = Judge(world)
    judge.uploads()
    judge.token()


def test_two_deploys_at_once_book_one_window(world):
    world.twin.faults.latency = 0.05
    processes = [start(world), start(world)]
    first, second = (finish(world, process) for process in processes)
    assert [first[0]["run_id"]] == [second[0]["run_id"]] == list(map(run_id_of, world.standing()))
    Judge(world).uploads()
