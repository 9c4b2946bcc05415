"""A step that exits with 0 fails for a specific failure that it prints, and for nothing else."""

import json
import os
from pathlib import Path
from xml.etree import ElementTree

import pytest

import upmass
from support.downlinked import DEVICE_QUERY, RUN, step, write_run
from support.jobs import write_job
from upmass.results import review_path, write_junit
from upmass_onboard.log import KEPT_BYTES

CUDA_ERROR = "CUDA error: an illegal memory access was encountered\n"
ASSERTION = "a.cu:9: void k(int): block: [1,0,0], thread: [28,0,0] Assertion `i < n` failed.\n"


def traceback(exception, place="main.py"):
    return f'Traceback (most recent call last):\n  File "{place}", line 1, in <module>\n{exception}\n'


FAILING = [
    CUDA_ERROR,
    ASSERTION,
    "cudaGetDeviceCount returned 35",
    "cudaMalloc failed: operation not permitted",
    "cudaMemcpy: invalid argument",
    "GPU kernel assert: invalid argument a.cu 3",
    "alloc -> out of memory",
    "cudaMemcpy(a, b) returned 11",
    "cudaErrorCheck(a) failed",
    "an illegal instruction was encountered",
    "curandGenerate: CURAND_STATUS_LAUNCH_FAILURE",
    "NPP_CUDA_KERNEL_EXECUTION_ERROR",
    "Verification FAILED",
    "Comparing with the CPU's results: FAIL",
    "sqlite3: database or disk is full",
    "cuDNN Error: CUDNN_STATUS_BAD_PARAM a.cu 40",
    "cublasSgemm: CUBLAS_STATUS_EXECUTION_FAILED",
    "cufftExecC2C: CUFFT_EXEC_FAILED",
    "[TensorRT] ERROR: Network must have at least one output",
    "Result = FAIL",
    "Test failed!",
    "sum incorrect for element 17: expected 5.5, but got 0",
    traceback("KeyError: 'gain'"),
    traceback("ZeroDivisionError: division by zero", "<string>"),
    traceback("ModuleNotFoundError: No module named 'numpy'"),
    traceback("FileNotFoundError: [Errno 2] No such file or directory: 'a'"),
    '  File "a.py", line 1\n    def\n      ^\nSyntaxError: invalid syntax',
    "python3: can't open file 'a.py': [Errno 2] No such file or directory",
    "========= Invalid __global__ write of size 4",
    "========= ERROR SUMMARY: 3 errors",
    "========= WARN: Race reported between Write access at 0x48 in scan(int*)",
    "==41==ERROR: AddressSanitizer: heap-use-after-free",
    "a.cpp:3:9: runtime error: signed integer overflow",
    "a.sh: line 2:  77 Segmentation fault      ./a",
    "a.sh: line 2:  77 Killed                  ./a",
    "terminate called after throwing an instance of 'E'",
    "./a: error while loading shared libraries: libb.so: cannot open shared object file",
    "cp: error writing 'a': No space left on device",
    'a.cu(12): error: identifier "x" is undefined',
    "make: *** [Makefile:3: all] Error 1",
]
SURVIVED = [
    "error\nERROR: no frame, will try later\n3 uploads failed\nfatal: not a git repository\ncannot do that",
    "max error: 0.01\nCUDA error: no error\n========= ERROR SUMMARY: 0 errors",
    "option 3: invalid argument\ncudaMemGetInfo returned 1776\ncudaEventQuery returned 34",
    "cudaMalloc returned 0",
    "CUDNN_STATUS_SUCCESS NPP_NO_ERROR CUFFT_FORWARD\nResult: FAILSAFE off",
    "CUDA error check: OK\nCUDA_ERROR_CHECK=1\n-rw-r--r-- 1 root root 3 cudaErrorCheck.h",
    "[ RUN      ] Gpu.cudaErrorInvalidValue\n[       OK ] Gpu.cudaErrorInvalidValue (1 ms)",
    "checking if the disk is full\ndisk is full: no",
    "ls: cannot access 'x': No such file or directory",
    "ls: cannot access '/dev/nvidia0': No such file or directory",
    "cat: /sys/kernel/debug/a: Permission denied\ntouch: cannot touch '/a': Read-only file system",
    "a.sh: line 3: nvidia-smi: command not found\nsh: 1: nvcc: not found",
    "curl: (6) Could not resolve host: a.example",
    "a.sh: line 9:  77 Terminated              tegrastats",
    "no cuDNN: libcudnn.so.8: cannot open shared object file\n\tlibb.so => not found",
    traceback("ModuleNotFoundError: No module named 'numpy'", "<string>"),
    "Exception ignored in: <bound method A.__del__>\n" + traceback("AttributeError: a"),
    "ValueError: tile 3 is cloudy, and was left out",
    "WARNING: CUDA error: out of memory\n+ grep 'Result = FAIL' out.txt",
    "CUDA out of memory, retrying with a batch of 8",
    "algo 3: CUDNN_STATUS_NOT_SUPPORTED",
    "make: *** No rule to make target 'clean'.  Stop.\nmake: *** [Makefile:9: clean] Error 1",
    ASSERTION * 4
    + "\n-- End assert output\n\n"
    + "Device assert failed as expected, CUDA error message is: device-side assert triggered",
]


def checked(name, output="", **fields):
    return step(name, output.removesuffix("\n") + "\n", check_log=True, **fields)


def review(folder, *steps, **fields):
    return review_path(write_run(folder, *steps, **fields))


@pytest.mark.parametrize("output", FAILING)
def test_a_specific_failure_fails_its_step_as_it_does_a_plain_log(tmp_path, output):
    report = review(tmp_path / "run", checked("before"), checked("main", output), checked("after"))
    assert (report.verdict, [each.status for each in report.steps]) == ("fail", ["pass", "fail", "pass"])
    (tmp_path / "plain.log").write_text(output)
    [cause], [plain] = report.causes, review_path(tmp_path / "plain.log").causes
    assert (cause.step, cause.message) == ("main", plain.message)
    assert cause.hint.startswith(plain.hint) and "ignore_log" in cause.hint


@pytest.mark.parametrize("output", SURVIVED)
def test_what_a_healthy_script_meets_fails_nothing(tmp_path, output):
    report = review(tmp_path, checked("main", output))
    assert (report.verdict, report.causes) == ("pass", [])


def test_many_survived_errors_hide_no_failure_and_take_no_blame(tmp_path):
    report = review(tmp_path, checked("main", "\n".join(SURVIVED * 8) + "\n" * 50 + "Result = FAIL"))
    assert (report.verdict, report.causes[0].lines[0].text) == ("fail", "Result = FAIL")


def test_a_sample_that_fails_in_words_of_its_own_fails_its_step(tmp_path):
    output = "[Vector addition of 50000 elements]\nFailed to allocate host vectors!"
    assert review(tmp_path, checked("main", output)).causes[0].message == "vectorAdd failed."


def test_a_step_that_is_not_marked_keeps_its_status(tmp_path):
    assert review(tmp_path, step("main", CUDA_ERROR), checked("other")).verdict == "pass"


def test_a_run_that_was_cut_off_stays_incomplete(tmp_path):
    cut = checked("second", status="interrupted", exit_code=None)
    report = review(tmp_path, checked("first", CUDA_ERROR), cut, verdict="incomplete")
    assert (report.verdict, report.steps[0].status, report.awaits_log) == ("incomplete", "fail", False)


@pytest.mark.parametrize("name", [f"{RUN}.log", f"{RUN}_own.log"])
def test_there_is_no_pass_without_each_whole_log(tmp_path, name):
    result = write_run(tmp_path, checked("main", DEVICE_QUERY), outputs={"own.log": b"all is well\n"})
    assert review_path(result).verdict == "pass"
    os.truncate(tmp_path / name, 5)
    damaged = review_path(result)
    (tmp_path / name).unlink()
    absent = review_path(result)
    assert [(each.verdict, each.causes[0].kind, each.awaits_log) for each in (damaged, absent)] == [
        ("unknown", "bad_log", True),
        ("incomplete", "no_log", True),
    ]


def test_an_unmarked_pass_needs_no_log(tmp_path):
    result = write_run(tmp_path, step("main"))
    (tmp_path / f"{RUN}.log").unlink()
    assert review_path(result).verdict == "pass"


def test_a_text_that_is_not_down_is_only_a_gap(tmp_path):
    result = write_run(tmp_path, checked("main"), outputs={"a.txt": b"1\n"})
    (tmp_path / f"{RUN}_a.txt").unlink()
    report = review_path(result)
    assert (report.verdict, [gap.kind for gap in report.gaps]) == ("pass", ["not_down"])


@pytest.mark.parametrize("name", ["own.log", "sample.TXT", "nohup.out", "run.err"])
def test_a_log_that_the_job_wrote_is_checked_unless_a_step_opts_out(tmp_path, name):
    outputs = {name: CUDA_ERROR.encode(), "data.csv": b"Result = FAIL\n"}
    report = review(tmp_path / "a", checked("main"), outputs=outputs)
    assert (report.verdict, [cause.file for cause in report.causes]) == ("fail", [f"{RUN}_{name}"])
    assert review(tmp_path / "b", checked("main"), step("ignored"), outputs=outputs).verdict == "pass"


def test_the_report_says_when_the_log_leaves_output_out(tmp_path):
    [alert] = review(tmp_path, checked("main", "tile\n" * (KEPT_BYTES // 2))).alerts
    assert "Step main" in alert and "leaves out the middle" in alert


MAKE_STOPPED = "make: *** [Makefile:3: a] Error 127\n"


@pytest.mark.parametrize(
    ("output", "own_log", "verdict"),
    [
        ("", "", "pass"),
        (MAKE_STOPPED, "", "unknown"),
        ("", MAKE_STOPPED, "unknown"),
        (traceback("FileNotFoundError: [Errno 2] No such file or directory: './a'"), "", "unknown"),
        (traceback("KeyError: 'gain'"), "", "fail"),
        ("", CUDA_ERROR, "fail"),
        ("ls: x: No such file or directory\nResult = FAIL", "", "fail"),
    ],
)
def test_what_a_lacking_tool_explains_is_no_failure(tmp_path, output, own_log, verdict):
    main, outputs = checked("main", output, lacking=["nvcc"]), {"own.log": own_log.encode() + b"done\n"}
    assert review(tmp_path, main, rehearsal=True, outputs=outputs).verdict == verdict


def test_a_rehearsal_and_all_that_is_made_of_it_agree(tmp_path):
    steps = [
        {"run": ["sh", "-c", "echo 'Result = FAIL'"], "ignore_log": True},
        "true\n# a script's own text, such as CUDA error: invalid argument, is not its output",
        "python3 -c 'print({}[0])'; date",
    ]
    report = upmass.rehearse(write_job(tmp_path / "job", steps=steps), gpu=False)
    assert [(each.status, each.exit_code) for each in report.steps] == [("pass", 0), ("pass", 0), ("fail", 0)]
    assert (report.verdict, upmass.review(report.run_id).verdict) == ("fail", "fail")
    write_junit(report, tmp_path / "junit.xml")
    failed = ElementTree.parse(tmp_path / "junit.xml").findall(".//testcase[failure]")
    assert [case.get("name") for case in failed] == ["step3", "verdict"]


CORPUS = os.environ.get("UPMASS_LOG_CORPUS")


@pytest.mark.skipif(not CORPUS, reason="needs UPMASS_LOG_CORPUS")
def test_real_logs_as_the_output_of_a_step(tmp_path):
    differing = {}
    for name, expected in json.loads(Path(CORPUS, "expected.json").read_text()).items():
        verdict = review(tmp_path / name, checked("main", Path(CORPUS, name).read_text("utf-8"))).verdict
        if (verdict == "fail") != (expected["verdict"] == "fail"):
            differing[name] = verdict
    # This one shows nothing but a command that was not found, as a probe for it would.
    assert differing == {"jetson-nvcc-command-not-found.log": "pass"}
