"""What is typed is done or refused, and only a verdict exits with 1."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import typer.main

import upmass
from support.downlinked import RUN, write_run
from support.jobs import write_job
from support.service import twin_fixture  # noqa: F401
from upmass.cli import app, deploy_app

UPMASS = Path(sys.executable).with_name("upmass")
PROGRAMS = {f"upmass {name}": command for name, command in typer.main.get_command(app).commands.items()}
PROGRAMS["deploy"] = typer.main.get_command(deploy_app)
# Each of these has a test below that every value counts.
REPEATABLE = {"--set", "--inbox", "--over"}


@pytest.mark.parametrize("program", PROGRAMS)
def test_every_flag_with_a_value_is_refused_twice_or_empty(program):
    command = PROGRAMS[program]
    for option in command.params:
        if option.param_type_name == "option" and not option.is_flag:
            flag = option.opts[0]
            with pytest.raises(upmass.InputError, match=f"{flag} is empty"):
                command.make_context(program, [flag, ""])
            if flag not in REPEATABLE:
                with pytest.raises(upmass.InputError, match=f"{flag} is given 2 times"):
                    command.make_context(program, [flag, "1", f"{option.opts[-1]}=2"])


def test_each_inbox_and_each_set_counts(cli, bubblewrap):
    for name in "ab":
        Path(name).write_text(name)
    write_job(Path("job"), steps=['test "$(cat $INBOX/*)$PARAM_x$PARAM_y" = ab12'])
    cli(
        "rehearse",
        "job",
        "--inbox",
        "a",
        "--inbox",
        "b",
        "--set",
        "x=1",
        "--set",
        "y=2",
        "--no-gpu",
        "--no-gpu",
    )


def test_each_over_counts(cli, twin):
    runs = cli("deploy", "FM1", "--over", "1,2", "--over", "-3,4", "--json")["runs"]
    assert {run["target"] for run in runs} == {"1.00000,2.00000", "-3.00000,4.00000"}
    assert len(twin.history.windows) == 2


def test_contradictions_are_refused_and_nothing_is_booked(cli, twin):
    write_run(Path("run"))
    cli("review", "run")
    run = cli("probe", "FM2", "--json")["runs"][0]["run_id"]
    book = ["book", "FM1", "--duration", 60, "--parameters"]
    for words, *arguments in [
        ("--over is given 2 times", "passes", "FM1", "--over", "1,2", "--over", "3,4"),
        ("--set gives x more than once", "deploy", "FM1", "--set", "x=1", "--set", " x=2"),
        ("need a target", "deploy", "FM1", "--min-elevation", 10),
        ("gives a more than once", *book, '{"b": {"a": 1, "a": 2}}'),
        ("another in --parameters", *book, '{"user_command": {}}', "--", "/persist/a.sh"),
        ("RUN is empty", "status", ""),
        ("RUN is empty", "wait", run, ""),
        ("TOKEN SAT_ID is empty", "deploy", "", "FM1"),
        ("JOB is empty", "check", ""),
        ("not both", "status", run, "--all"),
        ("Two runs are named", "review", run, "--run", RUN),
        ("of another run", "review", f"run/{RUN}.log", "--run", run),
        ("is a run of FM2", "pull", "FM1", "--run", run),
        ("needs a cap", "twin", "--clip-availability"),
        ("one file", "review", "run", "--html", "page", "--csv", "./page"),
    ]:
        assert words in cli(*arguments, status=2), arguments
    assert len(twin.history.windows) == 1


@pytest.mark.parametrize("command", ["demo", "rehearse", "history", "wait --all", "review main.py"])
def test_a_report_over_the_users_file_is_refused_before_any_work(cli, twin, command):
    Path("main.py").write_text("print(1)")
    for flag in {"--html", "--csv", "--junit"} & {
        p.opts[0] for p in PROGRAMS[f"upmass {command.split()[0]}"].params
    }:
        assert cli(*command.split(), flag, "main.py", status=2).startswith("main.py exists")
    assert Path("main.py").read_text() == "print(1)" and not twin.history.requests


@pytest.mark.parametrize(
    ("error", "status"),
    [(KeyError("x"), 5), (EOFError(), 5), (BrokenPipeError(32, "x"), 5), (typer.Abort(), 130)],
)
def test_an_unexpected_exception_is_no_verdict(cli, monkeypatch, error, status):
    def fail(*arguments, **keywords):
        raise error

    monkeypatch.setattr(upmass, "review", fail)
    said = cli("review", "run", "--junit", "junit.xml", status=status)
    if status == 5:
        assert "fault in upmass" in said and 'errors="1"' in Path("junit.xml").read_text()


def test_a_full_or_closed_output_is_no_verdict(tmp_path):
    (tmp_path / "log").write_text("Result = FAIL\n")
    reader, closed = os.pipe()
    os.close(reader)
    with open("/dev/full", "w") as full, open(closed, "w") as pipe:
        for arguments, output, errors, status in [
            (["--help"], full, subprocess.PIPE, 2),
            (["review", "log", "--json"], full, subprocess.PIPE, 2),
            (["review", "log"], full, full, 2),
            (["review", "log"], pipe, subprocess.PIPE, 141),
        ]:
            done = subprocess.run([UPMASS, *arguments], cwd=tmp_path, stdout=output, stderr=errors, text=True)
            assert done.returncode == status, done.stderr
            if done.stderr is not None:
                assert done.stderr.startswith("Cannot write to standard output") == (output is full)
                assert "Error" not in done.stderr
