import pytest

from support.downlinked import RUN, step, write_run
from upmass.results import review_path, write_html
from upmass.results.output_logs import MAX_FILES

FULL = b"fine\ncp: a: No space left on device\n"


def failed(folder, outputs, printed=""):
    write_run(folder, step("main", printed, "fail", 1), verdict="fail", outputs=outputs)
    return review_path(folder)


@pytest.mark.parametrize("name", ["my.log", "out.TXT"])
def test_a_silent_failure_is_explained_by_the_jobs_own_log(tmp_path, name):
    report = failed(tmp_path, {name: FULL, "data.csv": FULL})
    ending, cause = report.causes
    assert "status 1" in ending.message
    assert (cause.kind, cause.file, cause.lines[0].number) == ("disk_full", f"{RUN}_{name}", 2)
    assert name in cause.message and name in cause.summary
    write_html(report, tmp_path / "page.html")
    assert 'href="#L2"' not in (tmp_path / "page.html").read_text("utf-8")


def test_outputs_are_not_searched_without_need(tmp_path):
    [cause] = failed(tmp_path / "said", {"my.log": FULL}, "Segmentation fault\n").causes
    assert cause.kind == "segfault"
    write_run(tmp_path / "passed", outputs={"my.log": FULL})
    assert review_path(tmp_path / "passed").causes == []


def test_the_search_is_bounded_and_takes_logs_first(tmp_path):
    outputs = {**{f"{n}.txt": FULL for n in range(MAX_FILES * 2)}, "z.log": FULL}
    found = [cause.file for cause in failed(tmp_path, outputs).causes[1:]]
    assert (len(found), found[0]) == (MAX_FILES, f"{RUN}_z.log")


def test_a_log_with_no_known_error_gives_its_end(tmp_path):
    assert failed(tmp_path, {"my.log": b"a\ntoo cloudy\n"}).causes[1].message.endswith("too cloudy")
