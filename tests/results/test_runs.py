import json

import pytest
from hypothesis import given, settings, strategies as st

from support.downlinked import BANDWIDTH, BANDWIDTH_TEST, DEVICE, DEVICE_QUERY, RUN, step, write_run
from upmass.core.errors import InputError, NoResultError
from upmass.results import Cause, find_log, read_result, review_path, save_mismatches
from upmass.results.result import MAX_RESULT_BYTES

EARLY, LATE = "20300317T221501Z_", "20300318T030000Z_"


def test_the_result_decides_and_the_log_adds_the_samples(tmp_path):
    write_run(tmp_path, step("query", DEVICE_QUERY + "Segmentation fault\n"), step("copy", BANDWIDTH_TEST))
    report = review_path(tmp_path).model_dump(mode="json")
    assert (report["verdict"], report["causes"], report["run_id"]) == ("pass", [], RUN)
    assert [(s["name"], s["status"], s["exit_code"]) for s in report["steps"]] == [
        ("query", "pass", 0),
        ("copy", "pass", 0),
    ]
    assert (report["devices"], report["bandwidth_gb_s"], report["engine"]) == ([DEVICE], BANDWIDTH, None)


def test_causes_come_from_the_failing_step_alone(tmp_path):
    steps = [
        step("probe", "touch: /usr/é: Read-only file system\n"),
        step("work", "Result = PASS\ncp: No space left on device\n", "fail", 1),
        step("after", "Killed\n"),
    ]
    write_run(tmp_path, *steps, verdict="fail")
    [cause] = review_path(tmp_path).causes
    assert (cause.kind, cause.step, [line.number for line in cause.lines]) == ("disk_full", "work", [6])


@pytest.mark.parametrize(
    ("failed", "kind", "words"),
    [
        (step("a", "last words\n", "fail", 3), "step", "exited with status 3"),
        (step("a", "", "fail", -11), "segfault", "SIGSEGV"),
        (step("a", "", "fail", 137), "memory", "SIGKILL"),
        (step("a", "Segmentation fault\n", "fail", 139), "segfault", "crashed"),
        (step("a", "", "fail", None, reason="needs /usr/src/x"), "step", "needs /usr/src/x"),
        (step("a", "", "fail", None, reason="no cudaErrorLog", unmet_need="cudaErrorLog"), "step", "Log"),
        (step("a", "", "fail", None, reason="Killed: [Errno 8] Exec format error"), "wrong_binary", "Exec"),
        (step("a", "", "fail", None, reason="nvcc not found: [Errno 7] Too long"), "step", "Too long"),
        (step("a", "", "fail", 0, reason="cuCtxSynchronize: CUDA_ERROR_LAUNCH_TIMEOUT"), "watchdog", "cuCtx"),
        (
            step("a", "Killed\n", "timeout", -9, reason="stopped at its time limit"),
            "window_end",
            "time limit",
        ),
        (step("a", "", "not_run", None), "step", "does not say why"),
    ],
)
def test_every_failure_has_a_cause(tmp_path, failed, kind, words):
    write_run(tmp_path, failed, verdict="fail")
    [cause] = review_path(tmp_path).causes
    assert (cause.kind, words in cause.message, bool(cause.hint)) == (kind, True, True)


def test_the_runners_own_causes_are_kept(tmp_path):
    write_run(
        tmp_path, verdict="fail", steps=[], causes=[{"message": "upload x is missing", "hint": "Again."}]
    )
    assert [(c.message, c.hint) for c in review_path(tmp_path).causes] == [("upload x is missing", "Again.")]


def test_a_cut_run_says_where_it_struck(tmp_path):
    write_run(tmp_path, step("a"), step("b", "frame 7\n", "interrupted", None), verdict="incomplete")
    report = review_path(tmp_path)
    assert (report.verdict, report.causes[0].step, report.causes[0].lines[-1].text) == (
        "incomplete",
        "b",
        "frame 7",
    )
    write_run(tmp_path, step("a"), step("b", "", "not_run", None), verdict="incomplete")
    assert "after step a" in review_path(tmp_path).causes[0].message


def test_files_are_whole_on_their_way_or_damaged(tmp_path):
    timed = "frame_20300317T180000Z.png"
    write_run(tmp_path, outputs={"good": b"1", "late": b"2", "bad": b"3", "twice": b"4", timed: b"5"})
    (tmp_path / f"{RUN}_late").unlink()
    (tmp_path / f"{RUN}_bad").write_bytes(b"x")
    (tmp_path / f"{LATE}{RUN}_twice").write_bytes(b"x")
    (tmp_path / f"{RUN}_extra").write_bytes(b"6")
    (tmp_path / f"{RUN}.result.json.tmp").write_bytes(b"{")
    report = review_path(tmp_path)
    assert {file.name.removeprefix(RUN): file.state for file in report.files} == {
        "_good": "whole",
        "_late": "on_its_way",
        "_bad": "damaged",
        "_twice": "whole",
        f"_{timed}": "whole",
        ".log": "whole",
        "_extra": "unchecked",
    }
    assert f"{RUN}_bad does not match" in report.notes[0]


def test_a_run_that_came_down_over_two_days_is_found_from_any_of_its_files(tmp_path):
    result = write_run(tmp_path / "2030/03/17", step("query", DEVICE_QUERY), stamp=EARLY)
    (tmp_path / "2030/03/18").mkdir()
    log = (result.parent / f"{EARLY}{RUN}.log").rename(tmp_path / f"2030/03/18/{LATE}{RUN}.log")
    for path in (tmp_path, result, log):
        report = review_path(path)
        assert (report.verdict, len(report.samples), find_log(path, RUN)) == ("pass", 1, log)
        assert read_result(path, RUN).verdict == "pass"
    assert report.timeline[-1].time.isoformat() == "2030-03-17T22:15:01+00:00"
    assert (read_result(tmp_path, "other-00000000"), find_log(tmp_path / "absent", RUN)) == (None, None)


@pytest.mark.parametrize(("final", "early"), [(EARLY, LATE), (LATE, EARLY)])
def test_the_most_final_of_two_results_counts(tmp_path, final, early):
    write_run(tmp_path, step("main"), stamp=final)
    write_run(tmp_path, step("main", "", "interrupted", None), verdict="incomplete", stamp=early)
    (tmp_path / f"20300319T000000Z_{RUN}.result.json").write_text("{")
    assert review_path(tmp_path).verdict == read_result(tmp_path, RUN).verdict == "pass"


def test_several_runs_need_a_run_id(tmp_path):
    write_run(tmp_path)
    write_run(tmp_path, step("a", "", "fail", 1), verdict="fail", run_id=f"my-{RUN}")
    with pytest.raises(InputError, match=f"2 runs: {RUN}, my-{RUN}"):
        review_path(tmp_path)
    assert (review_path(tmp_path, RUN).verdict, review_path(tmp_path, f"my-{RUN}").verdict) == (
        "pass",
        "fail",
    )
    with pytest.raises(NoResultError):
        review_path(tmp_path, "other-00000000")


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda text: text[:60], "not whole JSON"),
        (lambda text: "", "not whole JSON"),
        (lambda text: "[" * 100_000, "not whole JSON"),
        (lambda text: "[]", "damaged"),
        (lambda text: text.replace('"verdict": "pass"', '"verdict": "fine"'), "damaged: verdict"),
        (lambda text: text.replace('"format": 1', '"format": 2'), "format 2"),
        (lambda text: text.replace('"format": 1', '"format": "2"'), "damaged: format"),
        (lambda text: text.replace('"status": "pass"', '"status": "fail"'), "step main has status fail"),
        (lambda text: text.replace('"status": "pass"', '"status": "skipped"'), "no step passed"),
        (lambda text: text.replace('"exit_code": 0', '"exit_code": 1'), "exited with 1"),
        (lambda text: text.replace(f'"run_id": "{RUN}"', '"run_id": "x-00000000"'), "its name says"),
    ],
)
def test_a_result_that_cannot_be_trusted_is_never_a_pass(tmp_path, spoil, words):
    result = write_run(tmp_path, step("main", DEVICE_QUERY))
    result.write_text(spoil(result.read_text()))
    for path in (tmp_path, result):
        report = review_path(path)
        assert (report.verdict, words in report.causes[0].message) == ("unknown", True), report.causes
        assert read_result(path, RUN).verdict == "unknown"


def test_a_result_past_the_limit_is_refused(tmp_path):
    with write_run(tmp_path).open("ab") as file:
        file.truncate(MAX_RESULT_BYTES + 1)
    with pytest.raises(InputError, match="the limit"):
        review_path(tmp_path)


@pytest.mark.parametrize(("said", "verdict"), [("pass", "incomplete"), ("fail", "fail")])
def test_our_log_without_its_result_is_never_a_pass(tmp_path, said, verdict):
    write_run(tmp_path, step("query", DEVICE_QUERY), verdict=said).unlink()
    assert (review_path(tmp_path).verdict, read_result(tmp_path, RUN)) == (verdict, None)
    renamed = (tmp_path / f"{RUN}.log").rename(tmp_path / "copy.txt")
    assert (review_path(renamed).verdict, bool(review_path(renamed).causes)) == (verdict, True)


def test_a_result_without_its_log(tmp_path):
    write_run(tmp_path, step("a", "", "fail", 1), verdict="fail")
    (tmp_path / f"{RUN}.log").unlink()
    report = review_path(tmp_path)
    assert (report.verdict, report.files[0].state, len(report.causes)) == ("fail", "on_its_way", 1)


def test_a_lone_capture_log_means_that_the_result_is_to_come(tmp_path):
    log = tmp_path / f"{EARLY}{RUN}.capture.log"
    log.write_text("collected\nexit status 0\n")
    for path in (tmp_path, log):
        with pytest.raises(NoResultError, match=r"exit status 0.*still to come"):
            review_path(path)
    assert find_log(tmp_path, RUN) == log


@pytest.mark.parametrize(("engine", "names"), [("cuda", ["Board"]), ("cpu", []), (["odd"], [])])
def test_the_results_device_stands_in_only_for_a_real_gpu(tmp_path, engine, names):
    write_run(tmp_path, engine=engine, device={"name": "Board", "memory_mib": "lots"})
    assert [device.name for device in review_path(tmp_path).devices] == names


def test_what_the_emulator_could_not_run_is_named(tmp_path):
    skipped = step("a", "", "skipped", 1, reason="shfl_sync")
    write_run(tmp_path, skipped, verdict="unknown", rehearsal=True, unsupported=["shfl_sync"])
    assert "shfl_sync" in review_path(tmp_path).causes[0].message


def test_odd_figures_become_text(tmp_path):
    values = [float("nan"), float("-inf"), 10**30, [1, 2], "\ud800", True, None, 1.5]
    result = write_run(
        tmp_path, figures=[{"name": 7, "value": value} for value in [*values, "LONG"]] + ["junk"]
    )
    result.write_text(result.read_text().replace('"LONG"', "9" * 5000))
    report = review_path(tmp_path)
    expected = ["NaN", "-Infinity", str(10**30), "[1, 2]", "?", True, None, 1.5, "9" * 1999 + "…"]
    assert (report.verdict, [figure.value for figure in report.figures]) == ("pass", expected)


ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=30)
@given(name=ANYTHING, value=ANYTHING, rows=ANYTHING)
def test_nothing_that_a_job_records_breaks_the_report(tmp_path_factory, name, value, rows):
    folder = tmp_path_factory.mktemp("run")
    figures, tables = [{"name": name, "value": value, "unit": rows}], [{"columns": name, "rows": rows}]
    write_run(folder, figures=figures, tables=tables, engine="cuda", device=value)
    document = json.dumps(review_path(folder).model_dump(mode="json"), allow_nan=False)
    assert json.loads(document)["verdict"] == "pass"


@pytest.mark.parametrize("named", ["", f"{RUN}.result.json", f"{RUN}.log", f"{RUN}.references.json"])
def test_a_rehearsal_that_missed_its_references_stays_failed(tmp_path, named):
    write_run(tmp_path, rehearsal=True)
    causes = [Cause(kind="reference", message="a.csv differs.")]
    save_mismatches(tmp_path, RUN, causes)
    report = review_path(tmp_path / named)
    assert (report.verdict, report.causes) == ("fail", causes)
    assert [file.name for file in report.files] == [f"{RUN}.log"]


@pytest.mark.parametrize("text", ["", '{"format": 1}', '{"format": 2, "causes": []}'])
def test_unreadable_mismatches_are_no_pass(tmp_path, text):
    write_run(tmp_path, rehearsal=True)
    (tmp_path / f"{RUN}.references.json").write_text(text)
    report = review_path(tmp_path)
    assert (report.verdict, report.causes[0].kind) == ("unknown", "bad_result")
