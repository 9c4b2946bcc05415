"""Results from the runners of 0.1.0 and 0.2.0, which gave some facts only as English sentences."""

import pytest

from support.downlinked import RUN, step, write_run
from upmass.results import review_path

HELD = f"/persist/upmass/held/{RUN}_big.bin"
NOTES = [
    f"big.bin (5000 bytes) is over the downlink cap. It stays on board as {HELD}",
    "No file matches the output *.png",
    "The output a.csv is empty, and was not sent",
    "b.csv was not sent: [Errno 13] Permission denied",
    "scratch.txt is empty, and was not sent",
]
NVCC = "/usr/local/cuda/bin/nvcc"


def test_an_old_runners_notes_become_fields(tmp_path):
    write_run(tmp_path, notes=NOTES)
    report = review_path(tmp_path)
    assert report.verdict == "pass"
    assert [(held.name, held.bytes, held.path) for held in report.held] == [("big.bin", 5000, HELD)]
    assert [(loss.name, loss.why, loss.error) for loss in report.losses] == [
        ("*.png", "missing", ""),
        ("a.csv", "empty", ""),
        ("b.csv", "error", "[Errno 13] Permission denied"),
    ]
    assert [gap.kind for gap in report.gaps] == ["missing"] * 3 + ["held"]
    assert len(report.notes) == len(NOTES) and NOTES[-1] in report.notes


def test_todays_notes_are_only_shown(tmp_path):
    write_run(tmp_path, notes=NOTES, runner=3)
    report = review_path(tmp_path)
    assert (report.notes, report.gaps) == (NOTES, [])


@pytest.mark.parametrize(
    ("runner", "fields", "hinted"),
    [
        ({}, {"reason": f"needs {NVCC}, which is not there"}, True),
        ({"runner": 3}, {"reason": "in other words", "unmet_need": NVCC}, True),
        ({"runner": 3}, {"reason": f"needs {NVCC}, which is not there", "unmet_need": "/opt/tool"}, False),
    ],
)
def test_a_skipped_steps_need_is_a_field(tmp_path, runner, fields, hinted):
    write_run(tmp_path, step("a"), step("b", "", "skipped", None, **fields), rehearsal=True, **runner)
    assert any("install-cuda" in alert for alert in review_path(tmp_path).alerts) == hinted


@pytest.mark.parametrize("damage", [{"notes": 5}, {"steps": [7]}, {"notes": NOTES, "held": 1}])
def test_a_damaged_old_result_is_unknown(tmp_path, damage):
    write_run(tmp_path, **damage)
    assert [cause.kind for cause in review_path(tmp_path).causes] == ["bad_result"]
