"""Several runs on the twin: their history, a wait for them all, and the files that they leave on board."""

import csv
import hashlib
import json
import re
from urllib.parse import unquote
from xml.etree import ElementTree

import pytest

import upmass
from support.jobs import write_job
from support.service import twin_fixture  # noqa: F401

pytestmark = pytest.mark.usefixtures("python36")

PRODUCT = """import os
from upmass_onboard import record
n = int(record.parameter("n"))
with open(os.environ["OUTBOX"] + "/full.bin", "wb") as file:
    file.write(bytes((n * at * at) % 251 for at in range(3000)))
record.figure("=cloud", n * 10, "%")
raise SystemExit(n == 2)
"""
QUOTA = 'downlink_cap = 1000\nheld_quota = 7000\n[parameters]\nn = "0"'


def test_three_runs_from_their_wait_to_their_history_and_their_files(cli, twin, tmp_path):
    runs = []
    for n in (1, 2, 3):
        write_job(tmp_path / "job", {"main.py": PRODUCT + "# edited" * (n == 3)}, top=QUOTA)
        runs += cli("deploy", "FM1", "--job", "job", "--set", f"n={n}", "--start", f"+{n + 1}d", "--json")[
            "runs"
        ]
    first, second, third = (run["run_id"] for run in runs)
    cli("files", "FM1", status=4)
    twin.advance(2.5 * 86400)
    waited = cli("wait", first, second[-8:], "--timeout", "0", "--json", status=4)
    assert ([each["run_id"] for each in waited["reports"]], waited["no_result"][0]["run_id"]) == (
        [first],
        second,
    )
    assert waited["reports"][0]["gaps"] == [{"kind": "held", "name": "full.bin"}]
    assert cli("review", first, "--strict", status=1).startswith("PASS with gaps: 1 output held")

    twin.advance_until_idle()
    # Before any other command has read the later results.
    said = cli("review", first)
    assert f"has been dropped: it was gone when {third} ended" in said and "was held as" not in said
    assert "error" in cli("wait", "--all", "--junit", "job/main.py/all.xml", "--json", status=2)
    said = cli("wait", "--all", "--junit", "all.xml", "--home", "my home", status=1)
    assert said.endswith(f"\n  upmass acknowledge {second} '--home=my home'\n") and third in said
    suites = ElementTree.parse(tmp_path / "all.xml").getroot()
    assert [(each.get("name"), each.get("failures")) for each in suites] == [
        (first, "0"),
        (second, "2"),
        (third, "0"),
    ]
    assert cli("acknowledge", second[-8:], "--json") == {"run_ids": [second], "shared": False}
    assert f"left out: {second}." in cli("wait", "--all")
    assert cli("wait", "--all", "--strict", status=1).endswith(f"upmass acknowledge {first} {third}\n")

    history = cli("history", "--json", "--csv", "h.csv", "--geojson", "h.json", "--html", "pages/h.html")
    assert [(run["verdict"], run["figures"][0]["value"]) for run in history["runs"]] == [
        ("pass", 10),
        ("fail", 20),
        ("pass", 30),
    ]
    assert history["totals"] == {
        "runs": 3,
        "outcomes": {"pass": 2, "fail": 1},
        "window_seconds": 180,
        "capture_seconds": 0,
        "paid_seconds": 180,
        "bytes_up": sum(run["uplink_bytes"] for run in runs),
        "bytes_down": sum(file.size for file in twin.history.files),
    }
    rows = list(csv.DictReader((tmp_path / "h.csv").open()))
    assert [(row["parameter n"], row["'=cloud (%)"]) for row in rows] == [
        ("1", "10"),
        ("2", "20"),
        ("3", "30"),
    ]
    assert len(json.loads((tmp_path / "h.json").read_text())["features"]) == 3
    assert cli("status", "--job", "job").count("result down, pass, with gaps") == 2
    assert "gap      output full.bin was held on board, and has since been deleted" in cli("status", first)
    page = (tmp_path / "pages/h.html").read_text()
    links = [tmp_path / "pages" / unquote(link) for link in re.findall(r'href="([^"]+)"', page)]
    assert [link.stem for link in links] == [second, second, first, third] and "dropped" in links[
        2
    ].read_text()
    assert re.findall(r'<tr class="([^"]+)"', page) == ["fail", "fail", "gaps", "gaps changed"]
    assert second not in cli("history", "--verdict", "pass", "--job", "JOB", "--satellite", "fm1")
    assert [
        run["run_id"]
        for run in cli("history", "--since", runs[1]["start"], "--until", runs[1]["start"], "--json")["runs"]
    ] == [second]
    cli("history", "--verdict", "good", status=2)

    account = cli("files", "FM1", "--home", "fresh", "--json")
    held = [f"/persist/upmass/held/{run_id}_full.bin" for run_id in (third, second, first)]
    assert [file["path"] for file in account["held"]["files"] + account["dropped"]] == held
    assert held[0] in cli("files", "FM1") and "is not on board" in cli("fetch", "FM1", held[2], status=2)

    assert "is not on board" in cli("fetch", "FM1", f"{first}_full.bin", status=2)
    cli("files", "FM2", status=4)

    fetch = ["fetch", "FM1", held[0], f"{second}_full.bin", "--cap", "4KB", "--json"]
    asked = []
    with pytest.raises(upmass.InputError, match="Nothing was sent"):
        upmass.fetch("FM1", held[:2], cap=4000, confirm=lambda plan: bool(asked.append(plan.notes)))
    assert asked == [["This fetch takes 2 windows, one for each part: 360 s in all."]]
    parts = cli(*fetch)["runs"]
    assert [run["state"] for run in parts + cli(*fetch)["runs"]] == ["booked"] * 2 + ["already booked"] * 2
    twin.advance_until_idle()
    joined = cli("pull", "FM1", "--out", "down", "--json")["joined"]
    assert sorted(joined) == sorted(f"down/fetched{path}" for path in held[:2])
    for path in held[:2]:
        assert (tmp_path / f"down/fetched{path}").read_bytes() == (twin.root("FM1") / path[1:]).read_bytes()
    # A folder alone, on a machine that knows nothing of these runs.
    assert "has been dropped" in cli("review", "down", "--run", first, "--home", "other")


def test_a_pattern_is_the_same_fetch_after_another_file_is_held(cli, twin, tmp_path):
    write_job(tmp_path / "job", {"main.py": PRODUCT}, top=QUOTA)
    for start in ("+24h", "+40h"):
        cli("deploy", "FM1", "--job", "job", "--start", start)
    twin.advance(32 * 3600)
    fetch = ["fetch", "FM1", "*_full.bin", "--cap", "3KB", "--json"]
    assert "may drop the oldest held files" in " ".join(cli(*fetch)["notes"])
    twin.advance(16 * 3600)
    assert [run["state"] for run in cli(*fetch)["runs"]] == ["already booked", "booked"]


def test_a_file_of_unknown_size_comes_down_in_two_rounds(cli, twin, tmp_path):
    data = hashlib.shake_128(b"seed").digest(2500)
    (twin.root("FM1") / "persist/my data").mkdir(parents=True)
    (twin.root("FM1") / "persist/my data/\u00e9 [1].bin").write_bytes(data)
    fetch = ["fetch", "FM1", "/persist/my data/", "--cap", "1300", "--json"]
    assert "run the same command again" in cli(*fetch)["notes"][0]
    twin.advance_until_idle()
    assert "is not all down (of 2 parts, here: 1)" in cli("pull", "FM1")
    assert len(cli(*fetch)["runs"]) == 1
    twin.advance_until_idle()
    cli("pull", "FM1")
    assert (tmp_path / "downlink/fetched/persist/my data/\u00e9 [1].bin").read_bytes() == data


def test_status_has_every_open_run_and_then_a_few_that_have_ended(cli, twin, tmp_path):
    write_job(tmp_path / "job", steps=["true"])
    runs = cli("deploy", "FM1", "--job", "job", "--every", "1h", "--count", "30", "--json")["runs"]
    for run in runs[:7]:
        cli("cancel", run["run_id"])
    lines = cli("status").splitlines()
    assert [line.split()[0] for line in lines[1:24]] == [run["run_id"] for run in runs[7:]]
    assert max(map(len, lines[:30])) <= 80 and "and 2 more that have ended" in lines[29]
    assert runs[0]["run_id"] in cli("status", "--all")
    assert len(cli("status", "--json")["runs"]) == 30


def test_junit_says_why_there_is_no_report(cli, tmp_path):
    cli("review", "absent.log", "--junit", "junit.xml", status=2)
    assert ElementTree.parse(tmp_path / "junit.xml").getroot().get("errors") == "1"


def test_the_demo_tells_its_story_in_one_screen(cli):
    lines = cli("demo", "--no-gpu", "--out", "kept").splitlines()
    assert len(lines) <= 22
    stages = ["PASS", "built", "uploaded", "booked", "flown", "pulled", "Next"]
    assert [word for line in lines for word in line.split()[:1] if word in stages] == stages
    suggested = next(line for line in lines if "upmass review" in line).split()[1:3]
    assert cli(*suggested, "--strict", status=1).startswith("PASS with gaps: 5 steps skipped")
    assert "step kernels" in cli("logs", suggested[1][-8:])


def test_a_capture_job_with_no_capture_is_told_what_to_add(cli, tmp_path):
    write_job(tmp_path, steps=["true"], top='[capture]\npayload = "IPI"\nrun = ["touch", "{output}"]')
    assert "Add --capture FILE" in cli("rehearse", status=2)


def test_init_can_start_a_job_in_cuda_c(cli):
    assert "job/kernels.cu" in cli("init", "job", "--cuda-c", "--json")["files"]


def test_a_name_in_other_letters_is_kept_from_the_board_to_the_users_disk(cli, twin, tmp_path):
    script = "echo 1 > 'итог 1.txt'; echo 2 > итог_1.txt; seq 500 > $OUTBOX/图像.bin"
    top = 'outputs = ["итог*"]\ndownlink_cap = 100\n[[references]]\noutput = "итог 1.txt"\nfile = "one.txt"'
    write_job(tmp_path / "job", steps=[script], top=top)
    (tmp_path / "job/one.txt").write_text("1\n")
    assert "итог 1.txt matches one.txt" in cli("rehearse", "job", "--no-gpu")
    run = cli("deploy", "FM1", "--job", "job", "--json")["runs"][0]["run_id"]
    twin.advance_until_idle()
    cli("review", run, "--html", "page.html")
    assert f">{run}_итог_1.txt</a>" in (tmp_path / "page.html").read_text()
    assert f"/persist/upmass/held/{run}_图像.bin" in cli("files", "FM1")
    cli("fetch", "FM1", f"{run}_图像.bin")
    twin.advance_until_idle()
    cli("pull", "FM1")
    assert [path.read_text() for path in tmp_path.glob(f"downlink/**/*_{run}_итог_1.txt")] == ["2\n"]
    assert (tmp_path / f"downlink/fetched/persist/upmass/held/{run}_图像.bin").read_text().endswith("\n500\n")
