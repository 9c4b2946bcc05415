"""The failures that a log can show.

To add one, add a `FailurePattern` here, and real examples of its lines to tests/support/failure_lines.py.

Patterns are RE2 (no look-around). They match anywhere in one line's bytes and ignore case. A line belongs to
the first entry that matches it, so specific kinds come first. Entries may share a kind.
"""

from collections import Counter

from upmass.core.board import BOARD
from upmass.results.logs import emulator, jetson, sanitizers
from upmass.results.logs.patterns import FailurePattern, cuda, errno, shell_signal, signal
from upmass.results.logs.symptoms import SYMPTOMS

_NO_SUCH_FILE = errno("No such file or directory", "ENOENT")
# Any path in /persist but those in the runner's own folder, upmass/. RE2 has no lookahead to say so.
_UPLOAD = r"/persist/(?:[^u]|u[^p]|up[^m]|upm[^a]|upma[^s]|upmas[^s]|upmass[^/])"
_CUDA_CALL = r"(?-i:\bcu(?:da)?(?:Mem|Mal|Free|Launch|Ctx|Module|Stream|Event|Device|Set)\w*)"
_WENT_WRONG = r"\b(?:failed|failure|error)\b"

FAILURES = (
    *emulator.FINDINGS,
    *sanitizers.FINDINGS,
    FailurePattern(
        "watchdog",
        "A kernel ran too long, and the GPU's watchdog stopped it",
        "Split the work into launches of well under a second each.",
        cuda("launch timeout"),
        r"launch (?:has )?timed out|GPU is probably locked|(?:gk20a|nvgpu).*(?:timed out|timeout_hand)",
    ),
    FailurePattern(
        "architecture",
        "The code was built for another GPU architecture",
        f"Build for the board: `-arch={BOARD.sm}`, or `make SMS={BOARD.sm_number}`."
        f" CUDA {BOARD.cuda} knows {BOARD.architecture_range}.",
        cuda("no binary for gpu", "no kernel image for device", "invalid device function", "invalid symbol"),
        r"unsupported gpu architecture|no kernel image is available|invalid device function",
        r"invalid device symbol|is not defined for option '(?:gpu-|arch)|_STATUS_ARCH_MISMATCH"
        r"|requires \.target sm_",
        r"SM version specified by \.target is higher|unsupported \.target",
    ),
    FailurePattern(
        "no_jit",
        "The driver has no JIT compiler, so it can load no PTX",
        "upmass's own kernels then go through the board's `ptxas`. Build other code for the GPU itself: "
        f"`-arch={BOARD.sm}`, or `make SMS={BOARD.sm_number}`.",
        cuda("jit compiler not found", "jit compilation disabled"),
        r"PTX JIT compil\w+ (?:library not found|was disabled)|libnvidia-ptxjitcompiler\S*: cannot open",
    ),
    FailurePattern(
        "ptx",
        "The driver could not compile the PTX",
        f"The board takes PTX {BOARD.ptx} for {BOARD.sm} at most."
        f" Let upmass compile the kernels, or use CUDA {BOARD.cuda}'s nvcc.",
        cuda("invalid ptx", "unsupported ptx version"),
        cuda("invalid image", "invalid kernel image"),
        r"PTX JIT compil\w+ failed|compiled with an unsupported toolchain",
        r"unsupported \.version|unsupported PTX (?:ISA )?version|requires PTX ISA",
        r"kernel image is invalid|ptxas application ptx input.*(?:error|fatal) *:",
    ),
    FailurePattern(
        "permissions",
        "Permission was denied",
        "Write only under /outbox and /persist, and make scripts executable. "
        "If it is the GPU (nvmap, nvhost), ask Spire to give the sandbox access.",
        errno("Permission denied", "EACCES"),
        errno("Operation not permitted", "EPERM"),
        r"\bPermissionError: |ERR_NVGPUCTRPERM",
    ),
    FailurePattern(
        "driver",
        "The CUDA driver is missing, or does not match the runtime",
        f"Build with the board's own CUDA {BOARD.cuda}. `upmass probe` shows what the payload has.",
        cuda("insufficient driver", "system driver mismatch", "stub library", r"compat not supported\w*"),
        r"driver version is insufficient|driver and runtime version may be mismatched",
        r"driver/library version mismatch|unsupported display driver|found no NVIDIA driver",
        r"libcuda\.so[.\d]*: cannot open|CUDA driver library cannot be found|driver is a stub library",
        r"couldn't communicate with the NVIDIA driver|forward compatibility was attempted",
    ),
    FailurePattern(
        "no_device",
        "CUDA found no usable GPU",
        "Check that the window was on SABERTOOTH, and run `upmass probe`. If that finds no GPU, tell Spire.",
        cuda("no device", "invalid device", "devices? unavailable"),
        r"no CUDA[- ]capable device|no CUDA GPUs are available|no devices? supporting CUDA",
        r"no available device\(s\) that support CUDA|invalid device ordinal|are busy or unavailable",
        r"\bNvRm\w+ failed|^\s*No devices were found",
    ),
    jetson.DEVICE_NODE,
    FailurePattern(
        "missing_library",
        "A native library could not be loaded",
        "This is not a lack of memory. For static TLS, load the library first, by LD_PRELOAD or the "
        "order of imports. "
        "For a missing symbol, build against the board's own libraries.",
        r"in static TLS block|any more object with static TLS|failed to map segment from shared object",
        r"symbol lookup error|\.so[.\d]*: (?:undefined symbol|symbol \S+ version)|version .lib\S+' not found",
    ),
    FailurePattern(
        "gpu_memory",
        "The GPU ran out of memory",
        "The board's 2 GB are shared by CPU and GPU. Work in pieces, and free arrays when done with them.",
        cuda("out of memory", "memory allocation"),
        r"(?:\bcu(?:da|mem)|gpuassert|error code|gpu api call|\.cu\b).*out of memory|OOM when allocating",
        r"out of memory.*\.cu\b|\bcu(?:da)?M(?:alloc|emAlloc)\w*\W* (?:failed|returned)\D{0,20}\b2\b",
        r"(?:failed to|error|unable to|could ?n[o']t|cannot) allocat\w+ (?:device|GPU|CUDA) memory",
        jetson.TENSORRT_MEMORY,
        r"\bCU\w+_ALLOC_FAILED|NvMapMemAlloc\w*.*error 12",
    ),
    FailurePattern(
        "memory",
        "A process ran out of memory, or was killed for it",
        "The board has about 2 GB for CPU and GPU together. Work in pieces, and build with `make -j1`.",
        shell_signal("Killed"),
        signal(9, "KILL"),
        errno("Cannot allocate memory", "ENOMEM"),
        r"Killed \(program|Killed signal terminated|error: Killed|Killed process \d|signal: killed",
        r"invoked oom-killer|\boom-?kill(?:ed)?\b|(?:^|[:\]>] )out of memory",
        r"MemoryError(?::|\s*$)|std::bad_alloc|memory exhausted|\(-4\b.*Failed to allocate \d",
    ),
    FailurePattern(
        "kernel_fault",
        "An assertion failed in a kernel",
        "Fix the line that the assertion names, or what the kernel was given.",
        cuda("assert"),
        r"device-side assert trig|block: \[[\d,]+\], thread: \[[\d,]+\] Assertion",
    ),
    FailurePattern(
        "kernel_fault",
        "A kernel accessed memory at a misaligned address",
        "A value must lie at a multiple of its size. Check pointer casts, as to float4, and byte offsets.",
        cuda("misaligned address"),
        r"misaligned address",
    ),
    FailurePattern(
        "kernel_fault",
        "A kernel accessed memory out of bounds",
        "Guard the index, as in `if i < x.size`. In a rehearsal, the emulator names the thread and the line. "
        'If the value that is read is never used, add KERNEL = ["out-of-bounds"] under [kernels.allow].',
        cuda("illegal (?:address|instruction)", "launch fail(?:ed|ure)"),
        r"illegal memory access|illegal instruction was encountered|unspecified launch failure",
        r"hardware stack error|invalid program counter|not supported on global/shared address space",
        r"Invalid __(?:global|shared|local)__ (?:read|write)|\bkernel\b.*\bthread\b.*out of bounds",
    ),
    jetson.GPU_FAULT,
    FailurePattern(
        "launch",
        "A kernel was given arguments of other types than it was compiled for",
        "Pass the types that it takes or, if the kernel is your own, change its `signatures` in upmass.toml.",
        r"^TypeError: \w+ takes \(.*\), not \(",
    ),
    FailurePattern(
        "launch",
        "The GPU refused a kernel's launch shape",
        f"A block holds at most {BOARD.max_block_threads} threads, {BOARD.max_shared_bytes >> 10} KB of"
        f" shared memory and, on the Tegra, {BOARD.max_block_registers} registers.",
        cuda("launch out of resources", "invalid configuration"),
        r"too many resources requested for launch|invalid configuration argument",
        general=True,
    ),
    FailurePattern(
        "read_only",
        "Something wrote to a read-only folder",
        "The system's folders are read-only. Copy sources to /persist before building, and set TMPDIR.",
        errno("Read-only file ?system", "EROFS"),
    ),
    FailurePattern(
        "disk_full",
        "The disk is full",
        "Delete old files under /persist, /persist/tmp among them, and write less.",
        errno("No space left on device", "ENOSPC"),
        errno("Disk quota exceeded", "EDQUOT"),
        r"(?:^|[:.!] |\bor )(?:the )?disk is full(?:[.!]? *$|[,;])",
    ),
    FailurePattern(
        "nvcc_missing",
        "nvcc was not found",
        f"On board it is in /usr/local/cuda/bin or {BOARD.cuda_folder}/bin. Put both on PATH.",
        r"\bnvcc\W{0,4} (?:command )?not found|\bnvcc\W{1,4} no such file|\bno nvcc in \(",
        r"(?:not found|no such file or directory): \W{0,3}(?:\S*/)?nvcc\b",
        r"program 'nvcc' is currently not installed|No CMAKE_CUDA_COMPILER could be found",
    ),
    FailurePattern(
        "segfault",
        "A program crashed on a bad memory access",
        "Check sizes and pointers in native code and ctypes calls, and run the step under cuda-memcheck.",
        signal(11, "SEGV"),
        signal(7, "BUS"),
        shell_signal("Bus error"),
        r"(?-i:Segmentation [Ff]ault)|(?::|\d) +segmentation fault|\bsegfault at\b|stack smashing detec",
        r"double free or corruption|\b(?:free|malloc|munmap_chunk)\(\): (?:invalid|double|.*corrupt)",
        general=True,
    ),
    FailurePattern(
        "window_end",
        "The job was stopped from outside, as happens at the end of the window",
        "Book a longer window with `--duration`, or do less in one.",
        shell_signal("Terminated"),
        signal(15, "TERM"),
        r"^timeout: sending signal",
    ),
    FailurePattern(
        "wrong_binary",
        "A program cannot be executed on the board",
        f"Native programs must be built for {BOARD.processor} and glibc {BOARD.glibc}."
        " Scripts need a #! line and LF line ends.",
        shell_signal("Illegal instruction"),
        r"exec format error|cannot execute(?: binary file|: required file)|bad interpreter",
        r"\\r\W+ (?:command not found|no such file)|version .GLIBC\w*_[\d.]+' not found|wrong ELF class",
        r"invalid ELF header|ELF load command|\.so[.\d]*: file too short",
    ),
    FailurePattern(
        "missing_library",
        "A native library is not on board",
        f"Link against the board's own CUDA {BOARD.cuda}, cuDNN {BOARD.cudnn} and TensorRT {BOARD.tensorrt},"
        " or put the library in `files` "
        "and its folder on LD_LIBRARY_PATH.",
        r"error while loading shared libraries|cannot open shared object file|\.so[.\d]* => not found",
    ),
    FailurePattern(
        "missing_library",
        "A Python module is not on board",
        "The board's Python 3 has no numpy and no pip. `upmass check` finds such imports on the ground.",
        r"\bModuleNotFoundError: |: No module named ",
    ),
    FailurePattern(
        "missing_library",
        "A library was built without a feature that the program uses",
        "Do without the feature, or put a build that has it in `files`. OpenCV often lacks CUDA and windows.",
        r"(?:error|exception)\b.*(?:(?:compiled|built) without|not (?:compiled|built) with|No CUDA support)",
        r"error\b.*Rebuild the library with",
    ),
    *jetson.TENSORRT,
    FailurePattern(
        "abort",
        "A check failed while the program ran",
        "The program was built, but rejected its input. The message names the check. "
        "If it speaks of an empty image, a file did not load.",
        r"what\(\): .*:\d+: error|^ *(?:OpenCV\([\w.-]+\) )?[\w./-]+:\d+: error: \(-\d"
        r"|\bOpenCV(?:\([\w.-]+\))? Error: ",
        # These failed assertions look like compiler errors. A static assertion really is one, so the pattern
        # leaves it out.
        r"[\d)] ?: (?:fatal )?error\b.*(?:[^c] |[^\w ])assert(?:ion)?\b.*\bfail",
        r"[\d)] ?: (?:fatal )?error:? +(?:assertion\b|(?:check|require)(?:\w*\(| failed)|in \".*\": )",
        r"[\d)]: error: (?-i:Expected(?: equality|:)|Value of:)",
    ),
    FailurePattern(
        "link",
        "The build failed while linking",
        "Name every library and object that the program needs, and check that the board has them.",
        r"undefined reference to|\bld(?:\.\w+)?: (?:cannot find|error)|ld returned [1-9]\d* exit status",
        r"multiple definition of|\bnvlink (?:error|fatal)",
    ),
    FailurePattern(
        "compile",
        "The code did not compile",
        f"Fix the line that is named. The board has gcc {BOARD.gcc} and CUDA {BOARD.cuda}.",
        # OpenCV's runtime errors look the same but have a code, as in "error: (-215)", and are left out.
        r"\.(?:c|cc|cpp|cxx|cu|cuh|h|hpp|inl|s)(?::\d+(?::\d+)?|\(\d+\)) ?: "
        r"(?:fatal |catastrophic |internal )?error(?: |: (?:[^(]|\([^-]))",
        r"(?:^|[\s/-])(?:gcc|[gc]\+\+|cc|cc1|cc1plus|clang)(?:-\d+)?: (?:fatal )?error",
        r"\b(?:nvcc|ptxas) (?:fatal|error) *:|[1-9]\d* (?:\w+ )?errors? detected in the compilation",
        r"internal compiler error|^<(?:command-line|stdin)>.*: (?:fatal )?error|^\s*CMake Error",
    ),
    FailurePattern(
        "missing_upload",
        "A file that should be under /persist is not there",
        "Its upload may have come after the window. Check `upmass uploads`, then book again.",
        rf"{_UPLOAD}[^\s:]*: (?:no such file or directory|not found)",
        rf"(?:no such file or directory:|can't open file|\d: (?:can't|cannot) open) '?{_UPLOAD}",
    ),
    FailurePattern(
        "missing_command",
        "A command was not found",
        "The board does not have it, or its folder is not on PATH. `upmass check` finds this on the ground.",
        r": command not found|: \d+: \S+: not found|\bsh: \S+: not found|^command '\S+' not found",
    ),
    FailurePattern(
        "missing_file",
        "A file or folder was not found",
        "Check the path. A file flies only if the job's `files` names it; /inbox is emptied between windows.",
        _NO_SUCH_FILE,
        r"\bFileNotFoundError: |\*\*\* No rule to make target|: \d+: can't cd to",
    ),
    FailurePattern(
        "network",
        "The job tried to use the network",
        "The board reaches only the satellite's other payloads. Put what the job needs in `files`.",
        r"Network is unreachable|Temporary failure (?:in name resolution|resolving)"
        r"|Name or service not known",
        r"(?:could not|unable to) resolve host|(?-i:No route to host|Connection refused)",
    ),
    jetson.MEDIA,
    FailurePattern(
        "shell",
        "A shell script has a mistake",
        f"The board has bash {BOARD.bash}, and `sh` is dash."
        " `upmass check` finds syntax errors on the ground.",
        r": (?:line )?\d+: .*(?:syntax error|unexpected EOF|bad substitution|illegal option)",
        r": (?:line )?\d+: \S+: (?:unbound variable|parameter not set)",
    ),
    FailurePattern(
        "cuda_library",
        "A CUDA library reported an error",
        f"Look the status up for cuDNN {BOARD.cudnn} or CUDA {BOARD.cuda}."
        " On a Tegra an internal error can be lack of memory.",
        r"(?-i:\b(?:CUDNN|CUBLAS|CURAND|CUSPARSE|CUSOLVER)_STATUS_(?:[A-RT-Z]|S[A-TV-Z]))",  # any but SUCCESS
        r"(?-i:\bCUFFT_(?:INVALID|INTERNAL|EXEC|SETUP|NOT|NO|UNALIGNED|INCOMPLETE|PARSE|LICENSE)_)",
        r"(?-i:\bNVRTC_ERROR_[A-Z]|\bNPP_(?:[A-MO-Z]|N[A-NP-Z]|NOT_)\w*_ERROR\b)",
        r"\bcu(?:dnn|blas|fft|rand|sparse|solver)\w*(?:\(\))? (?:\w+ )?(?:error|failed)\b",
    ),
    FailurePattern(
        "cuda",
        "A CUDA call failed",
        f"Look the error up in CUDA {BOARD.cuda}'s reference, and run the step under cuda-memcheck.",
        r"(?-i:\bCUDA_ERROR_[A-Z]|\bcudaError[A-Z])|\bGPUassert: |ERROR SUMMARY: [1-9]",
        r"\bCUDA (?:runtime |driver |status )?(?:API )?(?:error|failure) ?(?::|at |in |\(|\d)",
        r"^\s*Failed to .*\(error code |\bcuda[A-Z]\w+\(\) failed",
        rf"{_CUDA_CALL}.*{_WENT_WRONG}|{_WENT_WRONG}.*{_CUDA_CALL}|kernel (?:launch|execution) failed",
        # These CUDA error strings are also everyday phrases, so they count only at the end of a line about
        # the GPU.
        r"(?:cuda|gpu|kernel|launch|memcpy|memset|\bsync|\.cu\b).*[:=>(-] ?"
        r"(?-i:invalid argument|unknown error|initialization error)(?:\W*$|\W+\S*\.cu\b)",
        r"(?-i:\bcuda(?:Memcpy|Memset|Malloc|Launch|\w*Synchronize)\w*)(?:\(.*\))? returned [1-9]\d?\W*$",
        r"(?-i:\bcudaError\W+[1-9])|uncorrectable ECC error",
        r"\bRuntime API error|\b(?:CUDA|GPU) error \W?[a-z]|thrust::system::system_error",
        r"^\[cuda\] .*\(error [1-9]|\bcuda (?:runtime )?error\W+(?:code|number)\W+[1-9]",
        r"invalid (?:resource handle|device (?:pointer|context)|pitch argument"
        r"|texture reference|copy direction)",
        general=True,
    ),
    FailurePattern(
        "python",
        "A Python script raised an exception",
        "Fix the line that the traceback ends in. Then check the fix with `upmass rehearse`.",
        r"Traceback \(most recent call last\)|^Fatal Python error",
        r"(?-i:^\s*(?:\w+\.)*[A-Z]\w*(?:Error|Exception): |^\w+\.error: )",
        r"(?-i:^[A-Z]\w+Error$|^KeyboardInterrupt$)",
    ),
    *SYMPTOMS,
)

_ENTRIES = Counter(failure.kind for failure in FAILURES)
BY_KIND = {failure.kind: failure for failure in FAILURES if failure.general or _ENTRIES[failure.kind] == 1}
"""The general entry of each kind. A kind that has only special cases is left out."""
