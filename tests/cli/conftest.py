import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from upmass.cli import app
from upmass.cli.exits import guarded

BIN = Path(sys.executable).parent


@pytest.fixture
def shell(tmp_path):
    """Runs the installed scripts as a user would. No output may hold a traceback."""

    def run(program, *arguments, status=0, env=None):
        done = subprocess.run(
            [BIN / program, *map(str, arguments)],
            cwd=tmp_path,
            env=os.environ | (env or {}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert done.returncode == status, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        done.json = json.loads(done.stdout) if "--json" in arguments else None
        return done

    return run


@pytest.fixture
def cli(twin, tmp_path, monkeypatch, capsys):
    """Runs `upmass` against the twin in this process, which is quicker. Returns its JSON or its text."""
    monkeypatch.chdir(tmp_path)
    for name, value in twin.environment().items():
        monkeypatch.setenv(name, value)

    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["upmass", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            sys.exit(guarded(app))
        out, err = capsys.readouterr()
        assert ended.value.code == status, out + err
        return json.loads(out) if "--json" in arguments else out + err

    return run
