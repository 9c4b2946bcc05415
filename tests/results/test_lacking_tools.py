"""A rehearsal that lacks one of the board's tools proves nothing; a wrong job still fails."""

import pytest

import upmass
from support.downlinked import step, write_run
from support.jobs import write_job
from upmass.results import review_path

# No test has nvcc or the samples unless it asks for them.
MAKEFILE = "NVCC := $(shell which nvcc)\na: a.cu\n\t$(NVCC) -arch=sm_53 -o a a.cu\n"
FILES = {"Makefile": MAKEFILE, "a.cu": "int main() {}\n", "wrong.py": "print({}['gain'])\n"}


def rehearse(folder, *steps, **options):
    return upmass.rehearse(write_job(folder, FILES, steps), gpu=False, **options)


def kinds(report):
    return [cause.kind for cause in report.causes]


@pytest.mark.parametrize("sandbox", [True, False])
def test_a_missing_nvcc_is_unknown_now_and_in_a_later_review(tmp_path, sandbox):
    report = rehearse(tmp_path, {"run": ["make"], "continue_on_failure": True}, "./a", sandbox=sandbox)
    assert (report.verdict, report.steps[0].lacking) == ("unknown", ["nvcc"])
    assert "upmass install-cuda" in report.causes[kinds(report).index("lacking_tool")].hint
    assert upmass.review(report.run_id).verdict == "unknown"


@pytest.mark.parametrize(
    "script",
    [
        "/usr/local/cuda-10.0/bin/nvcc -V 2>/dev/null || exit 3",
        "python3 -c \"import subprocess; subprocess.check_call(['nvcc'])\"",
        "cp -a /usr/local/cuda/samples ~/",
        "cd /usr/local/cuda/samples/0_Simple/vectorAdd; make; date",
    ],
)
def test_however_a_script_meets_the_lack_it_is_unknown(tmp_path, script):
    report = rehearse(tmp_path, script)
    assert report.verdict == "unknown" and "install-cuda" in report.causes[0].hint


def test_a_missing_tool_hides_no_fault(tmp_path):
    report = rehearse(tmp_path, "nvcc --version || true; python3 wrong.py")
    assert (report.verdict, kinds(report)) == ("fail", ["python", "lacking_tool"])
    assert "KeyError: 'gain'" in report.causes[0].message


def test_a_step_that_goes_on_without_a_tool_leaves_a_gap_and_names_the_command_that_closes_it(tmp_path):
    skipped = {"run": ["nvcc", "-V"], "needs": ["/usr/local/cuda/bin/nvcc"]}
    report = rehearse(tmp_path, "nvcc --version || true", skipped, {"run": ["true"], "needs": ["gpu"]})
    assert [step.status for step in report.steps] == ["pass", "skipped", "pass"]
    assert [(gap.kind, gap.name) for gap in report.gaps] == [("skipped", "step2"), ("lacking", "nvcc")]
    assert report.verdict == "pass" and ["install-cuda" in alert for alert in report.alerts] == [True, True]


def review(folder, *steps, rehearsal=True):
    return review_path(write_run(folder, *steps, verdict="fail", rehearsal=rehearsal, cuda=["samples"]))


@pytest.mark.parametrize(
    ("output", "verdict"),
    [
        ("a.cu:1:10: fatal error: cudnn.h: No such file or directory\n", "unknown"),
        ("a.c:1:10: fatal error: cuda_runtime.h: No such file or directory\n", "unknown"),
        ("ld: cannot find -lcusparse\ncollect2: error: ld returned 1 exit status\n", "unknown"),
        ("a.cu(3): error: texture is not a template\n", "unknown"),
        (
            'a.cu:1:10: fatal error: cudnn.h: No such file\nb.cu(2): error: identifier "x" is undefined\n',
            "fail",
        ),
        ("ld: cannot find -lcudnnn\n", "fail"),
        ("a.c:1:10: fatal error: mine.h: No such file or directory\n", "fail"),
        ("sh: 1: cd: can't cd to /usr/local/cuda/samples/0_Simple/misspelt\n", "fail"),
        # The rehearsal has every command of the board's, so this one was mislaid or is not on board.
        ("sh: 1: convert: not found\n", "fail"),
    ],
)
def test_a_header_or_a_library_that_only_the_rehearsal_lacks(tmp_path, output, verdict):
    failed = step("main", output, "fail", 1)
    assert review(tmp_path / "ground", failed).verdict == verdict
    assert review(tmp_path / "orbit", failed, rehearsal=False).verdict == "fail"


NO_CONVERT = step("first", "", "fail", 127, lacking=["convert"])


@pytest.mark.parametrize(
    ("later", "verdict"),
    [
        (step("second", "cat: a.jpg: No such file or directory\n", "fail", 1), "unknown"),
        (step("second", "NameError: name 'x' is not defined\n", "fail", 1), "fail"),
        (step("second", "", "fail", 0, reason="cudaFree at a.cu:3: the emulator's finding"), "fail"),
        (step("second", "", "timeout", -15), "fail"),
    ],
)
def test_a_later_step_is_excused_only_for_what_it_did_not_find(tmp_path, later, verdict):
    assert review(tmp_path, NO_CONVERT, later).verdict == verdict


def test_an_earlier_failure_stands(tmp_path):
    assert review(tmp_path, step("zero", "", "fail", 1), NO_CONVERT).verdict == "fail"
