import json
import os
import pty
import re
import subprocess
import sys
from pathlib import Path

import pytest
import requests

import upmass
from support.jobs import write_job
from support.service import twin_fixture  # noqa: F401

BIN = Path(sys.executable).parent
REPORT_KEYS = {"verdict", "steps", "engine", "samples", "devices", "nvcc_release", "bandwidth_gb_s", "causes"}


def test_the_demo_passes_under_python_36_in_the_sandbox(shell, tmp_path, python36, bubblewrap):
    report = shell("upmass", "demo", "--json", "--no-gpu", "--out", "down").json
    assert report.keys() >= REPORT_KEYS
    assert (report["verdict"], report["engine"], report["samples"]) == ("pass", "cpu", [])
    assert [step["name"] for step in report["steps"] if step["status"] != "skipped"] == ["kernels"]
    assert {row[3] for row in report["tables"][0]["rows"]} == {None}
    assert [held["name"] for held in report["conditions"] if not held["held"]] == ["real GPU"]
    assert shell("upmass", "review", "down").stdout.startswith("PASS")


def test_without_bubblewrap_the_demo_runs_and_says_so_but_a_users_job_needs_the_flag(shell, tmp_path):
    env = {"PATH": str(tmp_path)}
    report = shell("upmass", "demo", "--json", "--no-gpu", env=env).json
    assert report["verdict"] == "pass" and "no sandbox" in report["conditions"][0]["detail"]
    (tmp_path / "job.py").write_text("print(1)")
    assert "--no-sandbox" in shell("upmass", "rehearse", "job.py", env=env, status=2).stderr
    shell("upmass", "rehearse", "job.py", "--no-sandbox", env=env)


def test_from_init_to_a_passed_rehearsal(shell, tmp_path, bubblewrap):
    shell("upmass", "init", "my job")
    built = shell("upmass", "build", "my job", "--out", "built", "--json").json
    assert built["kernels"][0]["registers"] > 0
    assert b".version 6.3" in next((tmp_path / "built").rglob("*.ptx")).read_bytes()
    report = shell("upmass", "rehearse", "my job", "--json", "--html", "page.html").json
    assert report["verdict"] == "pass" and report["release"] == built["release"]
    assert "verdict: pass" in shell("upmass", "logs", report["run_id"]).stdout
    assert report["run_id"] in (tmp_path / "page.html").read_text()


def test_the_served_twin_takes_a_real_deploy_from_token_to_report(shell, tmp_path, bubblewrap):
    write_job(tmp_path / "job", steps=["printf 'said \\033[31m[bold]hi\\n'"])
    with subprocess.Popen([BIN / "upmass", "twin"], stdout=subprocess.PIPE, text=True) as served:
        try:
            env = dict(
                served.stdout.readline().removeprefix("export ").strip().split("=", 1) for _ in range(9)
            )
            token = env.pop("UPMASS_TOKEN")
            said = shell("deploy", f"Bearer {token}\n", "fm1", "--job", "job", env=env)
            assert re.search(r"\d UTC, 60 s(.|\n)*expected by(.|\n)*upmass wait", said.stdout)
            assert "never passed a rehearsal" in said.stderr
            env["UPMASS_TOKEN"] = token
            (run,) = shell("upmass", "deploy", "FM1", "--job", "job", "--json", env=env).json["runs"]
            assert run["run_id"] in said.stdout and run["uplink_bytes"] == 0
            assert run.keys() >= {"run_id", "satellite_id", "window_id", "start", "duration"}
            assert "queued" in shell("upmass", "status", env=env).stdout
            assert run["run_id"] in shell("upmass", "windows", "FM1", env=env).stdout
            shell("upmass", "review", run["run_id"], env=env, status=4)
            headers = {"Authorization": f"Bearer {token}"}
            requests.post(
                f"{env['UPMASS_API_URL']}/twin/advance?until=idle", headers=headers
            ).raise_for_status()
            assert shell("upmass", "wait", run["run_id"], "--json", env=env).json["verdict"] == "pass"
            assert "said \\x1b[31m[bold]hi" in shell("upmass", "logs", run["run_id"], env=env).stdout
            assert (
                len(shell("upmass", "pull", "FM1", "--out", "down", "--json", env=env).json["downloaded"])
                == 2
            )
            findings = shell("upmass", "doctor", "--json", env=env).json["findings"]
            assert {f["state"] for f in findings if f["name"] not in ("Python 3.6", "nvcc", "samples")} == {
                "ok"
            }
        finally:
            served.terminate()
    stored = [path.read_bytes() for path in Path(os.environ["UPMASS_HOME"]).rglob("*") if path.is_file()]
    assert stored and not any(token.encode() in data for data in stored)


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["wrong/token+0123456789abcdef", "FM1"], 3, "401"),
        (["TOKEN", "FM9"], 2, "FM1, FM2, FM3"),
        (["FM1", "TOKEN"], 2, "where the token goes"),
        (["TOKEN"], 2, "UPMASS_TOKEN"),
        (["TOKEN", "FM1", "TOKEN"], 2, "Expected a token"),
        (["TOKEN", "FM1", "--count", "TOKEN"], 2, "--count"),
        (["--job", "TOKEN", "FM1"], 2, "..."),
        (["TOKEN", "FM1", "--over", "TOKEN"], 2, "LAT,LON"),
        (["TOKEN", "FM1", "--job", "absent"], 2, "absent"),
        (["TOKEN", "FM1", "--start", "2030-03-19T10:00"], 2, "2030-03-19T10:00:00Z"),
        (["TOKEN", "FM1", "--duration", "29"], 2, "30 s"),
        (["TOKEN", "FM1", "--api-url", "http://127.0.0.1:9"], 3, "127.0.0.1:9"),
    ],
)
def test_a_mistake_gets_its_cause_and_status_and_never_the_token(shell, twin, arguments, status, words):
    arguments = [twin.token if word == "TOKEN" else word for word in arguments]
    done = shell("deploy", *arguments, status=status, env={"UPMASS_API_URL": twin.url})
    assert words in done.stderr
    assert twin.token not in done.stdout + done.stderr and "wrong/token" not in done.stderr
    assert not twin.history.uploads


def test_a_faulty_job_lists_every_problem_and_sends_nothing(shell, twin, tmp_path):
    files = {"main.py": "import numpy\nprint(x := 1)\n", "weights": os.urandom(1_000_000)}
    write_job(tmp_path, files)
    problems = shell("upmass", "check", "--json", status=2).json["problems"]
    assert [(each["file"], each["line"]) for each in problems] == [
        ("main.py", 1),
        ("main.py", 2),
        ("upmass.toml", None),
    ]
    assert "main.py:1" in shell("deploy", "FM1", status=2, env=twin.environment()).stderr
    assert not twin.history.requests


@pytest.mark.parametrize(("answer", "status", "booked"), [("y", 0, 1), ("n", 2, 0)])
def test_on_a_terminal_deploy_shows_the_plan_and_asks(twin, tmp_path, answer, status, booked):
    ours, theirs = pty.openpty()
    command = [BIN / "deploy", "FM1", "--json"]
    env = os.environ | twin.environment()
    with subprocess.Popen(
        command, stdin=theirs, stderr=theirs, stdout=subprocess.PIPE, env=env, cwd=tmp_path
    ) as child:
        os.close(theirs)
        shown = b""
        while b"Go ahead?" not in shown:
            shown += os.read(ours, 4096)
        assert b"vector_add.py" in shown and b"UTC" in shown and not twin.history.uploads
        os.write(ours, answer.encode() + b"\n")
        document = json.loads(child.stdout.read())
    os.close(ours)
    assert (child.returncode, len(twin.history.windows), len(document.get("runs", []))) == (
        status,
        booked,
        booked,
    )


def test_a_flag_outranks_the_environment_which_outranks_the_config_file(shell, twin, tmp_path):
    config = tmp_path / "config/upmass/config.toml"
    config.parent.mkdir(parents=True)
    config.write_bytes(f'\ufefftoken = "{twin.token}"\r\napi_url = "{twin.url}/"\r\n'.encode())
    env = {"XDG_CONFIG_HOME": str(tmp_path / "config"), "UPMASS_API_URL": ""}
    assert len(shell("upmass", "satellites", "--json", env=env).json["satellites"]) == 3
    env["UPMASS_API_URL"] = "ftp://127.0.0.1"
    shell("upmass", "satellites", env=env, status=2)
    assert "FM3" in shell("upmass", "satellites", "--api-url", twin.url, env=env).stdout
    config.write_text(f'tokn = "{twin.token}"')
    refusal = shell("upmass", "satellites", env=env, status=2).stderr
    assert "tokn" in refusal and twin.token not in refusal


def test_help_imports_only_typer_and_rich():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", BIN / "upmass", "--help"], capture_output=True, text=True
    )
    imported = set(re.findall(r"\| +(\w+)$", done.stderr, re.MULTILINE))
    assert "rehearse" in done.stdout and "typer" in imported
    assert not imported & {"pydantic", "requests", "boto3", "numba", "numpy", "sqlite3", "moto"}


def test_the_shell_completes_commands(shell):
    env = {"_UPMASS_COMPLETE": "complete_bash", "COMP_WORDS": "upmass re", "COMP_CWORD": "1"}
    assert shell("upmass", env=env).stdout.split() == ["rehearse", "review"]


def test_every_command_is_a_call_and_every_public_name_is_listed():
    from upmass.cli import app

    commands = {command.callback.__name__ for command in app.registered_commands}
    assert commands - set(upmass.__all__) == {"twin"}
    manual = (Path(__file__).parents[2] / "docs/reference/python.md").read_text()
    for name in upmass.__all__:
        assert callable(getattr(upmass, name)) and re.search(rf"`{name}\b", manual), name
