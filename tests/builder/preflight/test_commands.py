import json

import pytest

from support.job_folders import job_file, refusal, write_job
from upmass.builder.preflight import check_job

FILES = {"left.py": "", "my tool": "#!/bin/bash\ndate\n", "Makefile": "all:\n"}


def job_running(folder, run, rest=""):
    toml = job_file(run=json.dumps(run), files='["main.py", "my tool", "Makefile"]', rest=rest)
    return write_job(folder, toml, FILES)


@pytest.mark.parametrize(
    ("run", "said"),
    [
        (["curl", "-O", "x"], "no curl command"),
        (["/usr/bin/jq"], "python3"),
        (["pyhton3", "main.py"], "Did you mean python3?"),
        (["env", "A=1", "python3.11", "main.py"], "which is 3.6"),
        (["/opt/homebrew/bin/python3", "main.py"], "on your machine"),
        (["main.py"], "./main.py"),
        (["./main.py"], "no #! line"),
        (["python3", "-u", "left.py"], 'Add "left.py"'),
        (["python3", "mian.py"], "Did you mean main.py?"),
        (["./a.out"], "does not exist"),
        (["python3", "-m", "pip", "install", "a"], "no network"),
        (["python3", "-c", "import numpy"], "numpy"),
        (["bash", "-c", "date | jq ."], "jq"),
        (["python3 main.py"], "taken whole"),
        (["python3", "main.py", ">", "out.txt"], "no shell"),
        (["make", "&&", "./a.out"], "no shell"),
        (["ls", "-l", "|", "wc"], "no shell"),
        (["cd", "src"], "no shell"),
        (["A=1", "python3", "main.py"], "no shell"),
        (["cp", "main.py", "$OUTBOX/"], "$OUTBOX is not expanded"),
        (["cat", "*.py"], "not expanded"),
    ],
    ids=str,
)
def test_a_step_that_cannot_start(tmp_path, run, said):
    [problem] = refusal(check_job, job_running(tmp_path, run), tmp_path)
    assert (problem.file, problem.line) == ("upmass.toml", 6)
    assert said in str(problem)


@pytest.mark.parametrize(
    ("run", "rest"),
    [
        (["/usr/local/cuda/bin/nvcc", "-V"], ""),
        (["./my tool"], ""),
        (["/persist/bin/mine"], ""),
        (["jq", "."], '[installed]\ncommands = ["jq"]'),
        (["make"], '[[steps]]\nname = "built"\nrun = ["./a.out"]'),
        (["bash", "-ec", "ls *.py > $OUTBOX/list"], ""),
        (["python3", "-m", "main"], ""),
        (["cut", "-d", "|", "-f", "1", "main.py"], ""),
        (["find", ".", "-exec", "ls", "{}", ";", "-print"], ""),
    ],
    ids=str,
)
def test_a_step_that_can(tmp_path, run, rest):
    assert check_job(job_running(tmp_path, run, rest), tmp_path).warnings == []


def script(folder, text):
    return write_job(folder, files={"job.sh": text}) / "job.sh"


@pytest.mark.parametrize(
    ("text", "line", "said"),
    [
        ("date\nif true; then\n", 2, "bash cannot parse"),
        ("date\nfi\ndate\n", 2, "`fi'"),
        ("", None, "is empty"),
        ("#!/usr/bin/env zsh\n", 1, "no zsh"),
        ("#!/usr/bin/env bash -e\n", 1, "one program's name"),
        ("#!/usr/bin/bash\n", 1, "/usr/bin/env bash"),
        ("#!/bin/sh\nset -euo pipefail\n", 2, "dash"),
        ("date\nx=$(curl -s a)\n", 2, "no curl"),
        ("f() {\n  sudo pip3 install numpy || exit 1\n}\n", 2, "no pip3"),
        ("date\npython3 main.py\n", 2, "main.py is not uploaded"),
        ("date\npython3 - <<'END'\nimport os\nimport numpy\nEND\n", 4, "numpy"),
    ],
)
def test_a_shell_script_that_would_fail(tmp_path, text, line, said):
    [problem] = refusal(check_job, script(tmp_path, text), tmp_path)
    assert (problem.file, problem.line) == ("job.sh", line)
    assert said in str(problem)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff#!/bin/bash\r\nif true; then\r\n  date > /outbox/a\r\nfi\r\n",
        "# curl a\necho 'curl a' jq\ncat <<END\ncurl a\nEND\n",
        "if command -v jq >/dev/null; then jq . a; fi\n",
        "curl() { wget $1; }\ncurl a\n",
        "shopt -s extglob\nls !(a)\n",
        'cd "$TMPDIR"; nvcc a.cu -o a; ./a; "$HOME/b"; /persist/bin/c\n',
        "for i\ndo\n  echo $i\ndone\n",
    ],
)
def test_a_shell_script_that_runs(tmp_path, text):
    assert check_job(script(tmp_path, text), tmp_path).warnings == []


@pytest.mark.parametrize("text", ["nvidia-smi || true\n", "unheard-of\n"])
def test_what_is_not_sure_is_a_warning(tmp_path, text):
    [warning] = check_job(script(tmp_path, text), tmp_path).warnings
    assert text.split()[0] in warning.message


def test_checking_runs_nothing(tmp_path):
    check_job(script(tmp_path, f"touch {tmp_path}/ran\n"), tmp_path)
    assert not (tmp_path / "ran").exists()
