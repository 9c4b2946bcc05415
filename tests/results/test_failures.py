import shutil
import subprocess
import sys

import pytest

from support.downlinked import DEVICE_QUERY
from upmass.results import review_path
from upmass.results.logs.failures import BY_KIND, FAILURES
from upmass.results.logs.scan import _conclusive_matcher
from upmass_onboard.log import WORDS

KERNEL = "CudaError: cuLaunchKernel: CUDA_ERROR_ILLEGAL_ADDRESS (700): kernel k, thread (1) of block (0): "
WORDINGS = {
    "race": [
        KERNEL + "a race in shared memory: it reads what thread 0 wrote",
        "========= WARN: Race reported between Write access at 0x00000050 in scan(int*)",
        "========= Warning: (Warp Level Programming) Potential RAW hazard detected at __shared__ 0x4",
        "========= RACECHECK SUMMARY: 2 hazards displayed (0 errors, 2 warnings)",
    ],
    "unwritten": [
        KERNEL + "it read shared memory that nothing wrote, and a write depends on that",
        "========= Uninitialized __global__ memory read of size 4",
    ],
    "sanitizer": [
        "==41==ERROR: AddressSanitizer: heap-buffer-overflow on address 0x602000000014",
        "WARNING: ThreadSanitizer: data race (pid=41)",
        "========= LEAK SUMMARY: 4096 bytes leaked in 1 allocations",
        "==41== Invalid write of size 4",
    ],
    "watchdog": [
        "upmass_onboard.driver.CudaError: cuCtxSynchronize: CUDA_ERROR_LAUNCH_TIMEOUT (702)",
        'CUDA error at scan.cu:88 code=6(cudaErrorLaunchTimeout) "cudaDeviceSynchronize()"',
        "cudaFree() failed. Reason: the launch timed out and was terminated",
        "nvgpu: 57000000.gpu gk20a_channel_timeout_handler:1570 [ERR] Job on channel 507 timed out",
    ],
    "architecture": [
        "nvcc fatal   : Unsupported gpu architecture 'compute_86'",
        "nvcc fatal   : Value 'sm_87' is not defined for option 'gpu-architecture'",
        "RuntimeError: CUDA error: no kernel image is available for execution on the device",
        "cuModuleLoadData: CUDA_ERROR_NO_BINARY_FOR_GPU (209)",
    ],
    "no_jit": [
        "cuModuleLoadDataEx: CUDA_ERROR_JIT_COMPILER_NOT_FOUND (221)",
        "CUDA error: PTX JIT compiler library not found",
    ],
    "ptx": [
        "cuModuleLoadDataEx: CUDA_ERROR_UNSUPPORTED_PTX_VERSION (222)",
        "ptxas application ptx input, line 9; fatal   : Unsupported .version 8.4; current version is '6.3'",
        "CudaAPIError: [218] Call to cuLinkAddData results in CUDA_ERROR_INVALID_PTX",
    ],
    "permissions": [
        "/persist/bin/entry.sh: line 30: /persist/bin/job.py: Permission denied",
        "PermissionError: [Errno 13] Permission denied: '/var/x'",
        "chown: changing ownership of 'a': Operation not permitted",
        "open /dev/nvmap: permission denied",
    ],
    "driver": [
        "OSError: libcuda.so.1: cannot open shared object file: No such file or directory",
        "CUDA error at a.cu:1 code=35(cudaErrorInsufficientDriver)",
        "Failed to initialize NVML: Driver/library version mismatch",
    ],
    "no_device": [
        "Couldn't create nvvic Session: Cannot allocate memory",
        "open(/dev/nvhost-ctrl): No such file or directory",
        "cuInit: CUDA_ERROR_NO_DEVICE (100)",
        "There is no device supporting CUDA.",
    ],
    "no_cuda": ["cudaGetDeviceCount returned 30", "cuInit(0) returned 999"],
    "gpu_memory": [
        "[TensorRT] ERROR: ../rtSafe/safeRuntime.cpp (25) - Cuda Error in allocate: 2 (out of memory)",
        "cudaMallocPitch returned error 2",
        "out of memory in tiles.cu at line 7",
        "cuMemAlloc_v2: CUDA_ERROR_OUT_OF_MEMORY (2)",
        "RuntimeError: CUDA out of memory. Tried to allocate 20.00 MiB",
        "Error: CUDNN_STATUS_ALLOC_FAILED",
    ],
    "memory": [
        "Killed",
        "./job.sh: line 4:  1234 Killed                  python3 big.py",
        "c++: fatal error: Killed signal terminated program cc1plus",
        "nvcc error   : 'cicc' died due to signal 9 (Kill signal)",
        "make: *** [Makefile:3: all] Error 137",
        "[ 812.4] Out of memory: Kill process 411 (python3) score 900 or sacrifice child",
        "virtual memory exhausted: Cannot allocate memory",
        "MemoryError",
        "  what():  std::bad_alloc",
    ],
    "kernel_fault": [
        KERNEL.replace("ILLEGAL_ADDRESS", "INVALID_VALUE") + "it ran a trap",
        "CUDA_ERROR_OUT_OF_MEMORY (2): kernel k at a.py:3, every thread: 600,000 bytes of local memory",
        "cuMemcpyDtoH_v2: CUDA_ERROR_ILLEGAL_ADDRESS (700)",
        "GPUassert: unspecified launch failure main.cu 40",
        "========= Invalid __global__ write of size 4",
        "========= Barrier error detected. Divergent thread(s) in block",
        "nvgpu: 57000000.gpu gk20a_fifo_handle_mmu_fault_locked:1610 [ERR]  mmu fault on engine 0",
        "[ 91.2] gk20a gpu.0: gk20a_set_error_notifier: error notifier set to 31 for ch 507",
        "NVRM: Xid (PCI:0000:01:00): 31, Ch 00000010, engmask 00000101",
    ],
    "launch": ["CUDA error: too many resources requested for launch"],
    "read_only": [
        "mkdir: cannot create directory '/usr/local/x': Read-only file system",
        "OSError: [Errno 30] Read-only file system: '/home/a'",
        "a.cpp:1:1: fatal error: opening dependency file a.d: Read-only file system",
    ],
    "disk_full": ["OSError: [Errno 28] No space left on device", "tar: a: Cannot write: Disk quota exceeded"],
    "nvcc_missing": [
        "/bin/sh: 1: nvcc: not found",
        "make: /usr/local/cuda/bin/nvcc: Command not found",
        "./job.sh: line 2: /usr/local/cuda/bin/nvcc: No such file or directory",
        "FileNotFoundError: [Errno 2] No such file or directory: 'nvcc': 'nvcc'",
        "Command 'nvcc' not found, but can be installed with:",
        "env: \u2018nvcc\u2019: No such file or directory",
    ],
    "segfault": [
        "job.sh: line 9:   77 Segmentation fault      (core dumped) ./transpose",
        "subprocess.CalledProcessError: Command '['./a']' died with <Signals.SIGSEGV: 11>.",
        "Program received signal SIGSEGV",
        "Bus error (core dumped)",
        "free(): invalid pointer",
    ],
    "window_end": ["Terminated", "make: *** [Makefile:9: all] Terminated", "job exited with code 143"],
    "wrong_binary": [
        "bash: ./tool: cannot execute binary file: Exec format error",
        "job.sh: line 2: $'\\r': command not found",
        "./a: /lib/aarch64-linux-gnu/libc.so.6: version `GLIBC_2.34' not found (required by ./a)",
    ],
    "missing_library": [
        "OSError: dlopen: cannot load any more object with static TLS",
        "./a: symbol lookup error: ./a: undefined symbol: cudnnFoo",
        "ImportError: libb.so: failed to map segment from shared object: Cannot allocate memory",
        "ModuleNotFoundError: No module named 'numpy'",
        "./a: error while loading shared libraries: libfftw3.so.3: cannot open shared object file",
    ],
    "link": ["/usr/bin/ld: cannot find -lfreeimage", "a.cpp:(.text+0x10): undefined reference to `f()'"],
    "compile": [
        'add.cu(12): error: identifier "x" is undefined',
        "a.c:3:9: error: unused variable 'x' [-Werror=unused-variable]",
        "a.cpp:1:10: fatal error: helper_cuda.h: No such file or directory",
        "a.cpp:3:1: error: static assertion failed: too wide",
        'a.cu(3): error: static assertion failed with "too wide"',
        "a.cpp:3:1: error: static_assert failed",
        "a.c:3:1: error: 'assert' was not declared in this scope",
        "a.c:3:1: error: expected ';' before 'check'",
        "g++: error: unrecognized command line option '-std=c++20'",
    ],
    "missing_upload": [
        "/persist/bin/entry.sh: line 30: /persist/bin/job.py: No such file or directory",
        "python3: can't open file '/persist/bin/job.py': [Errno 2] No such file or directory",
        "FileNotFoundError: [Errno 2] No such file or directory: '/persist/weights.bin'",
    ],
    "missing_command": ["job.sh: line 3: curl: command not found", "job.sh: 3: jq: not found"],
    "missing_file": [
        "cat: /inbox/a: No such file or directory",
        "FileNotFoundError: [Errno 2] No such file or directory: '/persist/upmass/work/job/a'",
    ],
    "shell": ["job.sh: line 7: syntax error near unexpected token `fi'", "job.sh: 2: Bad substitution"],
    "cuda_library": [
        "[TensorRT] ERROR: no output",
        "[12/20/2026-06:00:01] [E] [TRT] 4: [network.cpp::validate::2411] no input",
        "[TRT] [E] 1: [a.cpp::b::30] Error Code 1: Serialization (Magic tag does not match)",
        "ERROR: builtin_op_importers.cpp:695 In function importGather:",
        "UffParser: Validator error: a: Unsupported operation _Cast",
        "While parsing node number 3 [Pad]:",
        "In node 3 (importPad): UNSUPPORTED_NODE: Assertion failed: mode == 0",
        "engine log: FAILED_EXECUTION: std::exception",
        "cuFFT error: no plan",
        "cufftPlanMany: CUFFT_INVALID_SIZE",
        "cublasCreate: CUBLAS_STATUS_NOT_INITIALIZED",
    ],
    "cuda": [
        "[cuda]   operation not supported (error 801) (hex 0x321)",
        "scan.cu(45) : CUDA error: invalid argument",
        "cuMemHostRegister failed: invalid value",
        "copy: invalid pitch argument",
        "blurKernel launch failed: unknown error",
        "cudaStreamSynchronize returned error code 4",
        "Error in cudaMemset",
        "cuLaunchKernel: CUDA_ERROR_INVALID_VALUE (1)",
        "CUDA error: invalid argument",
    ],
    "python": [
        "cv2.error: OpenCV(3.3.1) /src/a.cpp:7: error: (-215) n > 0 in function f",
        "SyntaxError: invalid syntax",
        "AssertionError",
        "KeyError: 0",
        "ImportError: cannot import name 'blur'",
        "json.decoder.JSONDecodeError: Expecting value",
    ],
    "abort": [
        "OpenCV Error: Assertion failed (scn == 3) in cvtColor, file color.cpp, line 11",
        "/src/a.cpp:7: error: (-215) n > 0 in function f",
        "a.cpp:3:9: runtime error: signed integer overflow",
        "Aborted (core dumped)",
        "#assertion/src/plugin/blur.cpp,20",
        "a: a.c:4: main: Assertion `n > 0' failed.",
        "a: a.cpp:4: Error tile(int): Assertion `n > 0' failed.",
        "tiles.cpp:88: error: Assertion failed: rows > 0",
        "tiles.cu(88): error: in blur: assertion 'rows > 0' failed",
        "tiles.cpp:88: ERROR: CHECK( rows > 0 ) is NOT correct!",
        'tiles.cpp(88): error: in "blur": check rows > 0 has failed',
        "tiles.cc(88): error: Expected equality of these values:",
    ],
    "sample": [
        "Result = FAIL",
        "Test failed!",
        "simpleCUBLAS test failed.",
        "simpleAtomicIntrinsics completed, returned ERROR!",
        "sum incorrect for element 17: expected 5.5, but got 0",
        "Mismatch at index 3: got 4, expected 5",
        "&&&& FAILED TensorRT.sample_mnist # ./sample_mnist",
        "FAILED (errors=2)",
        "blur_test.cpp:9: Failure",
        "[  FAILED  ] Blur.Edges (1 ms)",
        "==== 2 failed, 9 passed in 1.5s ====",
    ],
    "make": ["make[1]: *** [all] Error 2", "Makefile:4: *** missing separator.  Stop."],
    "error": [
        "gemm requires SM 8.0 or higher.  Exiting...",
        "ERROR: no frame",
        "12:00:01 [ERROR] gave up",
        "EXIT CODE: 1",
        "Error: ./tiles/3.png is empty",
        "error: 3 tiles are missing",
        "ERROR: 0 frames were decoded",
        "Error: -22",
        "ERROR:root:no frame",
        "tileNet -- failed to start",
        "seek went wrong (errno 29)",
        "2026-12-20 06:00:01,120 - survey - ERROR - no frame",
        "[06:00:01] [error] gave up",
        "E1220 06:00:01.123456  411 net.cpp:71] no such layer",
        "[ERROR:0] VIDEOIO: no backend",
        "** ERROR: <main:61>: no pipeline",
        "Failed to read the calibration table",
        "survey: could not map the buffer",
        "readTile() failed",
        "ioctl: Invalid argument",
        "06:00:01 ERROR 7 tiles lost",
        "==41== Error: no profile",
        "libtiff error: short read",
        "identify: no decode delegate @ error/constitute.c/ReadImage/504.",
        "tar: Child returned status 2",
        "the checksums do not match",
        "[worker] ValueError: no tiles",
        '{"status": "error", "tiles": 0}',
        "comparing...failed",
        "Bad tile size",
        "pixel 7: expected 12 but got 0",
        "the block size is invalid",
        "Error at tile 5: 0.25",
        "max error: nan",
        "mean error 0.5 > 0.01",
        "blur | ERROR | slow",
        # Innocent words beside an error do not hide it.
        "Could not decode the tile using libjpeg",
        "Unable to read a.raw, the job will stop",
        "Cannot open a.raw, try another path",
        "ERROR: no tiles, using none",
        "ERROR: gave up after 1 warning: see above",
        "2 failed, 0 errors",
        "passed: 0 failed: 3",
        "max error: 0.5, so the check failed",
        "checking the tiles... FAILED",
        "GPU 0 failed",
        "Error: 0.5 is no size",
    ],
    "network": [
        "wget: unable to resolve host address 'a.example'",
        "OSError: [Errno 101] Network is unreachable",
    ],
    "media": [
        "[gstreamer] gstDecoder failed to open the stream",
        "nvbuf_utils: Failed to create EGLImage from dma-buf fd (-1)",
        "(Argus) Error Timeout: (propagating from a.cpp)",
    ],
}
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
