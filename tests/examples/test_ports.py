"""Plans and applies the example's campaign, and flies its first two runs."""

import json
import subprocess
import sys
from pathlib import Path

import upmass
from support.example_runs import EXAMPLES
from upmass.cli import app
from upmass.cli.exits import guarded
from upmass.core.times import DAY


def test_from_the_plan_to_the_map(tmp_path, monkeypatch, capsys, bubblewrap):
    monkeypatch.chdir(tmp_path)
    Path("examples").symlink_to(EXAMPLES)
    scene = ["examples/camera/make_scene.py", "scene.ppm", "--width", "512", "--height", "384"]
    plan = ["upmass", "plan", "examples/ports/campaign.toml", "--html", "plan.html"]
    apply = ["upmass", "apply", "examples/ports/campaign.toml"]
    history = ["upmass", "history", "--campaign", "ports", "--html", "week.html", "--geojson", "week.geojson"]

    def run(words):
        monkeypatch.setattr(sys, "argv", words)
        try:
            status = guarded(app)
        except SystemExit as ended:
            status = ended.code
        out, err = capsys.readouterr()
        assert not status, out + err
        return out

    subprocess.run([sys.executable, *scene], check=True)
    with upmass.start_twin(capture="scene.ppm", gpu=False) as twin:
        for name, value in twin.environment().items():
            monkeypatch.setenv(name, value)
        assert "to book" in run(plan) and "Rotterdam" in Path("plan.html").read_text()
        actions = json.loads(run([*apply, "--json"]))["actions"]
        assert len({each["place"] for each in actions}) >= 11 and "no changes" in run(plan)
        twin.advance(actions[1]["start"] + DAY / 3 - twin.now)
        run(history)
    rows = [feature["properties"] for feature in json.loads(Path("week.geojson").read_text())["features"]]
    assert [row["place"] for row in rows] == [each["place"] for each in actions]
    assert [row["verdict"] for row in rows[:2]] == ["pass"] * 2 and 0.1 < rows[0]["cloud fraction"] < 0.3
    assert "data:image/" in Path("week.html").read_text()
