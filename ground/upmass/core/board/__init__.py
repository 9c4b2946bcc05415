"""What the payloads have on board. The data files beside this one name their sources."""

import re
from collections.abc import Sequence
from importlib import resources

GPU_PAYLOAD = "SABERTOOTH"
GPU_WINDOW = f"PAYLOAD_{GPU_PAYLOAD}"


def _by_package(file: str) -> dict[str, list[str]]:
    """Reads `package: name name ...`, where the names may run on over several lines."""
    packages: dict[str, list[str]] = {}
    names: list[str] = []
    for line in resources.files(__name__).joinpath(file).read_text(encoding="utf-8").splitlines():
        for word in line.partition("#")[0].split():
            if word.endswith(":"):
                names = packages.setdefault(word[:-1], [])
            else:
                names.append(word)
    return packages


def _names(*files: str) -> frozenset[str]:
    return frozenset(name for file in files for names in _by_package(file).values() for name in names)


COMMANDS = _names("commands.txt")
# The part of COMMANDS that is in /usr/local/cuda/bin.
CUDA_COMMANDS = frozenset(
    name
    for package, names in _by_package("commands.txt").items()
    if package.startswith("cuda-")
    for name in names
)
# What CUDA 10.0's nvcc takes after sm_ or compute_.
CUDA_ARCHITECTURES = ("30", "32", "35", "37", "50", "52", "53", "60", "61", "62", "70", "72", "75")
NVCC_STANDARDS = ("c++03", "c++11", "c++14")
LATER_NVCC_OPTION = re.compile(
    r"--?(?:extended-lambda|threads|t\d*|dlto|lto|dlink-time-opt|gen-opt-lto|dopt|forward-unknown-[\w-]+"
    r"|allow-unsupported-compiler|diag-\w+|(?:no-)?display-error-number|split-compile[\w-]*|optix-ir"
    r"|MM?D|MP|generate-\S*dependencies-with-compile|generate-dependency-targets|list-gpu-\w+"
    r"|extra-device-vectorization|Wdefault-stream-launch|Wmissing-launch-bounds|Wext-lambda-captures-this)(?:=.*)?"
)
CUDA_RUNTIME_CALLS = _names("cuda_runtime_calls.txt")
PYTHON3_MODULES = _names("python3_modules.txt")
SENSOR_COMMANDS = {
    "SDR": _names("sensor_commands.txt", "sdr_commands.txt"),
    "IPI": _names("sensor_commands.txt", "ipi_commands.txt"),
}

# Spire's table says 8 GB, and its tutorial's log 1,980 MiB, shared by CPU and GPU. We budget for the smaller.
MEMORY_BYTES = 1980 * 2**20
# The system takes an unknown share of that, so a job above this may not fit.
SAFE_MEMORY_BYTES = 1400 * 2**20
# What each process that uses one of these pays for it, as a public log of TensorRT 8 on an X1 shows.
LIBRARY_BYTES = {"CUDA": 203 * 2**20, "cuBLAS": 158 * 2**20, "cuDNN": 241 * 2**20}
LIBRARY_CHARGES = "each process pays " + ", ".join(
    f"{size >> 20} MiB for {name}" for name, size in LIBRARY_BYTES.items()
)

# A sensor's command is stopped this long before its window ends, so that its log can say so.
CAPTURE_MARGIN_SECONDS = 5

# Spire's guide calls these read-only, or says that uploads into them do not work.
READ_ONLY_FOLDERS = ("/bin", "/etc", "/home", "/lib", "/lib64", "/proc", "/sbin", "/usr", "/var")


def is_placeholder(command: Sequence[str]) -> bool:
    """Whether a capture command only stands in for one that Spire has not documented."""
    return any("PLACEHOLDER" in word for word in command)
