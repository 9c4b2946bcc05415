"""Runs the commands of the GitHub Actions workflow against a twin, each job on a new machine."""

import os
import shlex
import shutil
import sys
from pathlib import Path
from xml.etree import ElementTree

import yaml

import upmass
from upmass.cli import app
from upmass.cli.exits import guarded

EXAMPLES = Path(__file__).parents[2] / "examples"


def commands(job):
    """The job's lines that call upmass, with its variables filled in. The tests have their own Python 3.6."""
    steps = yaml.safe_load((EXAMPLES / "github-actions.yml").read_text())["jobs"][job]["steps"]
    lines = [line for step in steps for line in step.get("run", "").replace("&&", "\n").splitlines()]
    split = [shlex.split(os.path.expandvars(line.partition("||")[0])) for line in lines]
    ours = [words for words in split if words[0] in ("upmass", "deploy") and words[1] != "install-python36"]
    return [words[words[0] == "upmass" :] for words in ours]


def test_a_pull_request_is_rehearsed_and_each_merge_books_the_week(tmp_path, monkeypatch, capsys, bubblewrap):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(EXAMPLES / "hello", "job")
    Path("places.csv").write_text("name,lat,lon\nManaus,-3.1,-60.0\n")
    keys = 'name = "river"\njob = "job"\nsatellites = ["FM1"]\nplaces = "places.csv"\nrevisit = "8h"\n'
    Path("campaign.toml").write_text(keys)

    def run(job, machine):
        monkeypatch.setenv("UPMASS_HOME", str(tmp_path / machine))
        shutil.rmtree("reports", ignore_errors=True)
        os.mkdir("reports")
        for words in commands(job):
            monkeypatch.setattr(sys, "argv", ["upmass", *words])
            try:
                status = guarded(app)
            except SystemExit as ended:
                status = ended.code
            assert (status or 0) == (4 if words[0] == "wait" else 0), (words, capsys.readouterr())
        assert ElementTree.parse("reports/rehearsal.xml").find(".//testcase") is not None

    run("rehearse", "pull request")
    with upmass.start_twin(["FM1"]) as twin:
        for name, value in twin.environment(store=True).items():
            monkeypatch.setenv(name, value)
        run("deploy", "first merge")
        week = sorted(window.start for window in twin.history.windows)
        with Path("job/hello.sh").open("a") as script:
            script.write("echo edited\n")
        run("deploy", "second merge")
        standing = [window for window in twin.history.windows if window.cancelled_at is None]
        assert sorted(window.start for window in standing) == week and len(week) >= 6
        assert standing == twin.history.windows[len(week) :]
    assert (
        standing[0].parameters["user_command"]["executable_arguments"][1]
        in Path("reports/history.html").read_text()
    )
    assert "never passed a rehearsal" not in capsys.readouterr().err
