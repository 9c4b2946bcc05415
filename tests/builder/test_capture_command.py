"""No rehearsal runs the capture command, so one that is sure to fail is refused."""

import json

import pytest

import upmass
from support.jobs import write_job


def job(folder, *run):
    top = (
        f'parameters = {{ seconds = 10 }}\n[capture]\npayload = "SDR"\nrun = {json.dumps([*run, "{output}"])}'
    )
    return write_job(folder, {"listen.sh": "date\n"}, ["true"], top)


@pytest.mark.parametrize(
    ("run", "said"),
    [
        (["rfcolect"], "misspelling of rfcollect"),
        (["./listen.sh"], "do not reach the SDR payload"),
        (["rfcollect", "-S", "0", "-d", "56"], "stopped after 55 s"),
    ],
)
def test_check_refuses_it(tmp_path, run, said):
    with pytest.raises(upmass.JobError, match=said):
        upmass.check(job(tmp_path, *run))


def test_deploy_refuses_it_for_its_parameters(tmp_path):
    folder = job(tmp_path, "rfcollect", "-S", "0", "-d", "{seconds}", "-f", "{hertz}")
    assert upmass.check(folder).warnings == []
    with pytest.raises(upmass.InputError, match="needs the parameter hertz"):
        upmass.deploy("FM1", folder)
    with pytest.raises(upmass.InputError, match="record for 90 s"):
        upmass.deploy("FM1", folder, parameters={"seconds": 90, "hertz": 1})


@pytest.mark.parametrize(
    ("files", "step"),
    [
        ({}, {"run": ["rfcollect", "-w", "/outbox/rf.iq"]}),
        ({}, "timeout 20 /usr/bin/rfcollect -w /outbox/rf.iq"),
        ({"rf.sh": '(rfcollect -w /outbox/rf.iq 2>&1 || echo "error: $?")\n'}, {"run": ["sh", "rf.sh"]}),
        ({"main.py": "import subprocess\nsubprocess.run(['rfcollect'])\n"}, {"run": ["python3", "main.py"]}),
    ],
    ids=["a step", "a line of shell", "a script that hides the failure", "python"],
)
def test_a_sensors_command_in_a_gpu_step_is_an_error(tmp_path, files, step):
    with pytest.raises(upmass.JobError, match="rfcollect is a command of the SDR payload"):
        upmass.check(write_job(tmp_path, files, [step]))


def test_a_script_that_looks_for_the_sensors_command_first_may_fly(tmp_path):
    step = "if command -v rfcollect; then rfcollect -w /outbox/rf.iq; fi"
    assert upmass.check(write_job(tmp_path, {}, [step])).warnings == []
