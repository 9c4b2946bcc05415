import shutil
import subprocess
import sys

import pytest

from support.downlinked import DEVICE_QUERY
from support.failure_lines import WORDINGS
from upmass.results import review_path
from upmass.results.logs.failures import BY_KIND, FAILURES
from upmass.results.logs.scan import _conclusive_matcher
from upmass_onboard.log import WORDS

HARMLESS = [
    "nvdc: nvdcEventThread select failed: Bad file descriptor",
    "========= RACECHECK SUMMARY: 0 hazards displayed (0 errors, 0 warnings)",
    "========= LEAK SUMMARY: 0 bytes leaked in 0 allocations",
    "cudaStreamQuery: cudaErrorNotReady",
    "sum: expected 5.5, got 5.5",
    "incorrect results: 0 (expected 0)",
    "a.cu:9: void k(int): block: [1,0,0], thread: [28,0,0] Assertion `i < n` failed.\n\n"
    "Device assert failed as expected, CUDA error message is: device-side assert triggered",
    "Build finished: 0 errors, 0 warnings",
    "========= ERROR SUMMARY: 0 errors",
    "g++ -Wall -Werror -Wfatal-errors -o error.o -c error.cpp",
    "+ echo 'Segmentation fault'",
    "++ grep -c 'Permission denied' old.log",
    'echo "nvcc: command not found"',
    "user@host:~$ grep 'No space left on device' log",
    "make: [clean] Error 1 (ignored)",
    "rm: cannot remove 'a.o': No such file or directory\nmake: [Makefile:9: clean] Error 1 (ignored)",
    "Makefile:9: recipe for target 'clean' failed\nmake: [clean] Error 1 (ignored)",
    "nvcc warning : The 'compute_20' architecture is deprecated",
    "a.c:4:2: warning: this can cause a Segmentation fault",
    "a.py:3: UserWarning: cache not written: Read-only file system",
    "WARNING: could not lock memory: Operation not permitted",
    "^^^^ CUDNN_STATUS_NOT_SUPPORTED for Algo 6: -1.000000 time requiring 0 memory",
    "CUDA error: no error",
    "cudaGetDeviceCount returned 0",
    "cudaError_t status = cudaSuccess",
    "Max error: 0.000000",
    "error: 1.2e-07",
    "12 passed, 0 test failed",
    "Killed 3 stale workers",
    "Terminated normally",
    "Installing a SIGSEGV handler",
    "the root is a read-only file system, so building in /persist",
    "Run time limit on kernels: Yes",
    "exit status 0",
    "error: 0",
    "error: -0.25 (limit 0.5)",
    "error: .5",
    "error: 3e-7",
    "error: 2 px",
    "mean squared error: 12",
    "ERROR: 0.004",
    "INFO 3, WARNING 0, ERROR 0",
    "PASSED: 12 FAILED: 0",
    "[I] [TRT] Some tactics do not have sufficient workspace memory to run.",
    "[12/20/2026-06:00:01] [W] [TRT] Skipping tactic 3: out of memory",
    "[TensorRT] VERBOSE: ImporterContext.hpp:97: Registering tensor: error_map",
    "nvbuf_utils: Could not get EGL display connection",
    "NvMMLiteOpen : Block : BlockType = 261",
    "Could not find a cache, so building one instead",
    "Device has ECC support: Disabled",
    "Error Correction: off",
    "cache not found, building one",
    "Could not open a.cache: No such file or directory. Creating it.",
    "MeanAbsoluteError: 0.02",
    "FitError: 3e-5",
    "Error against the CPU = 0.000012, result = SUCCESS",
    "Computing the error...",
    "error is within 0.001",
    "Failed tiles: 0",
    "CRC errors: 0 of 1200 frames",
    "bad pixels: 12",
    "/dev/mmcblk0p1 on / type ext4 (rw,errors=remount-ro)",
    "[TRT]    could not find engine cache a.engine",
    "ERROR: Deserialize engine failed because file path: /persist/a.engine open error",
    "BIT ERROR RATE: 0.001",
    "epoch 3 error 0.25 time 1.5",
    "STEP | ERROR | SECONDS",
    "step,error,seconds",
    '{"error": null, "failed": false, "errors": []}',
    "0 of 12 tests failed",
    "wrote /outbox/error.png and error_map.csv",
    "checking for error.h... no",
    "06:00:01 - survey - WARNING - failed to lock memory",
    'a.c:3:1: warning: unused value\n   puts("cudaMalloc() failed");\n   ^~~~',
    "a.py:3: UserWarning: slow\n  warn('cannot use the GPU')",
    "[TRT]    Could not register plugin creator -  ::Blur_TRT version 1",
    "[OpenGL] failed to create X11 Window.",
    "[video]  videoOptions -- failed to parse output resource URI (null)",
    "06:00:01: E tensorflow/a.cc:9] could not open file to read NUMA node: /sys/a",
]
# Each is run for real, so that the wording is the tool's own.
COMMANDS = [
    ("bash", "bash -c 'nosuchtool'", "missing_command"),
    ("dash", "PATH=/nowhere nvcc -V", "nvcc_missing"),
    ("bash", "bash -c 'kill -SEGV $$'; true", "segfault"),
    ("dash", "dash -c 'kill -SEGV $$'; true", "segfault"),
    ("bash", "bash -c 'kill -KILL $$'; true", "memory"),
    ("dash", "dash -c 'kill -TERM $$'; true", "window_end"),
    ("bash", "echo x > /dev/full", "disk_full"),
    ("bash", "touch a; ./a", "permissions"),
    ("bash", "printf '#!/bin/sh\\r\\ntrue\\r\\n' > a; chmod +x a; ./a", "wrong_binary"),
    ("bash", "echo 'if true; fi' > a; bash a", "shell"),
    ("dash", "echo 'if true; fi' > a; dash a", "shell"),
    ("gcc", "echo 'int main() { return x; }' > a.c; gcc a.c", "compile"),
    ("gcc", "echo 'int f(); int main() { return f(); }' > a.c; gcc a.c", "link"),
    ("gcc", "echo 'int main() { int error; puts(\"CUDA error: \"); }' > a.c; gcc -std=c89 -Wall a.c", None),
    ("make", "printf 'a:\\n\\tfalse\\n' > Makefile; make", "make"),
    ("make", "printf 'a:\\n\\t-rm nothing\\n' > Makefile; make", None),
    ("bash", f"{sys.executable} -c 'bytearray(1 << 60)'", "memory"),
]


@pytest.fixture
def review(tmp_path):
    def reviewed(text):
        (tmp_path / "a.log").write_text(text, encoding="utf-8")
        return review_path(tmp_path / "a.log")

    return reviewed


def test_every_kind_has_wordings_here():
    assert set(WORDINGS) == {failure.kind for failure in FAILURES}


@pytest.mark.parametrize(("kind", "line"), [(kind, line) for kind in WORDINGS for line in WORDINGS[kind]])
def test_a_failure_has_its_kind_its_line_and_a_hint(review, kind, line):
    report = review(f"starting\n{line}\nleaving\n")
    [cause] = report.causes
    assert (report.verdict, cause.kind) == ("fail", kind)
    assert [(shown.number, shown.text) for shown in cause.lines] == [(2, line)]
    assert line.strip() in cause.message
    assert cause.hint


@pytest.mark.parametrize("line", ["caught signal 11", "returncode: -9", "onnx2trt_utils.cpp:7 In function f"])
def test_a_failure_known_by_its_number_shows_beside_a_warning_of_the_same_kind(review, line):
    warning = "warning: a Segmentation fault, std::bad_alloc or CUBLAS_STATUS_NOT_SUPPORTED may follow"
    [cause] = review(f"{warning}\n{line}\n").causes
    assert cause.kind != "error"


@pytest.mark.parametrize("line", HARMLESS)
def test_a_harmless_line_spoils_no_pass(review, line):
    report = review(f"{line}\n{DEVICE_QUERY}{line}\n")
    assert (report.verdict, report.causes) == ("pass", [])


@pytest.mark.parametrize(("tool", "command", "kind"), COMMANDS)
def test_what_real_tools_print(review, tmp_path, tool, command, kind):
    if not shutil.which(tool):
        pytest.skip(f"needs {tool}")
    shell = "dash" if tool == "dash" else "bash"
    script = f"exec 2>&1; ulimit -c 0; export LC_ALL=C\n{command}"
    output = subprocess.run([shell, "-c", script], cwd=tmp_path, capture_output=True, text=True).stdout
    assert output
    assert [cause.kind for cause in review(output).causes][:1] == ([kind] if kind else []), output


def test_a_traceback_shows_the_jobs_own_line_and_the_exception(review, tmp_path):
    (tmp_path / "job.py").write_text("import json\ndef read():\n    return json.loads('{')\nread()\n")
    output = subprocess.run([sys.executable, tmp_path / "job.py"], capture_output=True, text=True).stderr
    [cause] = review(output).causes
    assert 'job.py", line 3' in cause.lines[0].text
    assert "JSONDecodeError: Expecting" in cause.message


def test_an_exception_of_a_known_kind_is_one_cause_with_its_place(review, tmp_path):
    (tmp_path / "job.py").write_text("import absent_module\n")
    output = subprocess.run([sys.executable, tmp_path / "job.py"], capture_output=True, text=True).stderr
    [cause] = review(output).causes
    assert (cause.kind, 'job.py", line 1' in cause.lines[0].text) == ("missing_library", True)


def test_a_symptom_gives_way_to_its_cause(review):
    report = review("make: *** [a] Error 1\ncp: a: No space left on device\nResult = FAIL\n")
    assert [cause.kind for cause in report.causes] == ["disk_full"]


@pytest.mark.parametrize(
    ("crash", "kind"),
    [
        ("Segmentation fault (core dumped)", "segfault"),
        (
            "Traceback (most recent call last):\n  File \"a.py\", line 1\nTypeError: 'NoneType' is no list",
            "python",
        ),
    ],
)
@pytest.mark.parametrize(
    ("error", "first"), [("ERROR: no calibration table", "error"), ("[E] [TRT] no bindings", "cuda_library")]
)
def test_the_first_cause_comes_before_the_crash_that_followed_it(review, error, first, crash, kind):
    assert [cause.kind for cause in review(f"{error}\nloading\n{crash}\n").causes] == [first, kind]


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("CUDA error: device-side assert triggered", "An assertion failed in a kernel"),
        ("CUDA error: misaligned address", "at a misaligned address"),
        ("cv2.error: /opencv/a.hpp:7: error: (-216:No CUDA support) in function f", "without a feature"),
        ("gst-launch: WARNING: erroneous pipeline: no element", "video"),
    ],
)
def test_a_special_case_of_a_kind_has_its_own_words(review, line, said):
    [cause] = review(f"{line}\n").causes
    assert said in cause.summary


def test_one_error_shows_among_many_innocent_lines(review):
    lines = [f"tile {number}: {int(number == 4321)} failed, error: 0.{number}" for number in range(5000)]
    [cause] = review("\n".join(lines)).causes
    assert [line.number for line in cause.lines] == [4322]


def test_the_order_of_entries_does_not_choose_which_stands_for_a_kind():
    general = [failure.kind for failure in FAILURES if failure.general]
    assert len(general) == len(set(general))
    assert (BY_KIND["abort"].message, "kernel_fault" in BY_KIND) == ("A program aborted", False)


def test_a_logged_exception_is_its_traceback(review):
    log = 'ERROR:root:tile 3\nTraceback (most recent call last):\n  File "a.py", line 1\nKeyError: 3\n'
    assert [cause.kind for cause in review(log).causes] == ["python"]


def test_an_uncaught_cpp_exception_is_quoted_by_its_own_words(review):
    [cause] = review(
        "terminate called after throwing an instance of 'E'\n  what():  no tiles\nAborted\n"
    ).causes
    assert cause.message.endswith("no tiles")


def test_a_native_library_has_nothing_to_do_with_pip(review):
    [cause] = review("ImportError: libcublas.so.9.0: cannot open shared object file: No such file\n").causes
    assert ("LD_LIBRARY_PATH" in cause.hint, "pip" in cause.hint) == (True, False)


def test_the_board_knows_a_word_of_each_failure_that_fails_a_step():
    """It needs one to keep the line, if that is in the middle of a long output."""
    lines = [line for each in WORDINGS.values() for text in each for line in text.encode().split(b"\n")]
    conclusive = [line for line in lines if _conclusive_matcher()(line) == [0]]
    assert len(conclusive) > 100
    assert [line for line in conclusive if not any(word in line.lower() for word in WORDS)] == []
