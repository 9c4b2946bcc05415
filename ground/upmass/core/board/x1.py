"""The facts of the Tegra X1 on Spire's GPU payload.

They come from Spire's guide, unless a comment names another source.
"""

import re
from types import MappingProxyType

from upmass.core.board.listings import names_in
from upmass.core.board.model import Board, SoftwareVersion

_MIB = 2**20

_OTHER_ATTRIBUTES = {
    # As deviceQuery prints them in Spire's tutorial.
    9: 65536,  # constant memory
    11: 2**31 - 1,  # the largest pitch
    14: 512,  # the alignment of textures
    15: 1,  # copies overlap kernels
    17: 1,  # the watchdog is on
    18: 1,  # it shares the host's memory
    19: 1,  # it can map the host's memory
    20: 0,  # the default compute mode
    **dict(enumerate((65536, 65536, 65536, 4096, 4096, 4096, 16384, 16384, 2048), 21)),  # sizes of textures
    30: 512,  # the alignment of surfaces
    31: 1,  # kernels can overlap
    **dict.fromkeys((32, 33, 34, 35, 50), 0),  # no ECC, no PCI address, no TCC driver
    36: 12_750,  # the memory's clock, in kHz
    37: 64,  # the memory bus, in bits
    38: 262_144,  # the L2 cache
    40: 1,  # copy engines
    41: 1,  # unified addressing
    42: 16384,  # the width of a layered texture
    43: 2048,  # the layers of a layered texture
    # From NVIDIA's documents on Tegra and on compute capability 5.3.
    51: 32,  # the alignment of a texture's pitch
    **dict.fromkeys((78, 79, 80, 83), 1),  # stream priorities, both L1 caches, managed memory
    # One GPU, with no coherent access to the host's memory, no preemption and no cooperative launch.
    **dict.fromkeys((84, 85, 86, 88, 89, 90, 91, 95, 96, 99, 100, 101), 0),
}

BOARD = Board(
    name="Tegra X1",
    processor="aarch64",
    elf_machine=183,
    cuda=SoftwareVersion(10, 0),
    nvcc_build=326,
    ptx=SoftwareVersion(6, 3),
    first_cuda_without_it=SoftwareVersion(13, 0),
    cudnn=SoftwareVersion(7, 5),
    tensorrt=SoftwareVersion(5, 1),
    python=SoftwareVersion(3, 6),
    python_patch=8,
    bash=SoftwareVersion(4, 4),
    gcc=SoftwareVersion(7, 4),
    glibc=SoftwareVersion(2, 27),
    cmake=SoftwareVersion(3, 10),
    nvcc_architectures=("30", "32", "35", "37", "50", "52", "53", "60", "61", "62", "70", "72", "75"),
    sample_architectures=("30", "32", "53", "61", "62", "70", "72", "75"),
    nvcc_standards=("c++03", "c++11", "c++14"),
    later_nvcc_option=re.compile(
        r"--?(?:extended-lambda|threads|t\d*|dlto|lto|dlink-time-opt|gen-opt-lto|dopt|forward-unknown-[\w-]+"
        r"|allow-unsupported-compiler|diag-\w+|(?:no-)?display-error-number|split-compile[\w-]*|optix-ir"
        r"|MM?D|MP|generate-\S*dependencies-with-compile|generate-dependency-targets|list-gpu-\w+"
        r"|extra-device-vectorization|Wdefault-stream-launch|Wmissing-launch-bounds"
        r"|Wext-lambda-captures-this)(?:=.*)?"
    ),
    commands=names_in("commands.txt"),
    cuda_commands=names_in("commands.txt", package_prefix="cuda-"),
    cuda_runtime_calls=names_in("cuda_runtime_calls.txt"),
    python_modules=names_in("python3_modules.txt"),
    # Spire's guide calls these read-only, or says that uploads into them do not work.
    read_only_folders=("/bin", "/etc", "/home", "/lib", "/lib64", "/proc", "/sbin", "/usr", "/var"),
    # Spire's table says 8 GB, but its tutorial's log shows 1,980 MiB. We budget for the smaller.
    memory_bytes=1980 * _MIB,
    safe_memory_bytes=1400 * _MIB,
    # From a public log of TensorRT 8 on an X1.
    library_bytes=MappingProxyType({"CUDA": 203 * _MIB, "cuBLAS": 158 * _MIB, "cuDNN": 241 * _MIB}),
    # The fastest copy in bandwidthTest on a Jetson Nano, which has the same chip.
    copy_bytes_per_second=15.7e9,
    capability=SoftwareVersion(5, 3),
    clock_hz=921_600_000,
    multiprocessors=1,
    cores=128,
    float64_units=4,
    # Spire's tutorial shows that the watchdog is on, but not after how long it stops a kernel.
    watchdog_warning_seconds=2.0,
    max_block_threads=1024,
    max_block=(1024, 1024, 64),
    max_grid=(2**31 - 1, 65535, 65535),
    max_block_registers=32768,
    max_shared_bytes=48 * 1024,
    # The next fields are from NVIDIA's documents on compute capability 5.3.
    max_local_bytes=512 * 1024,
    resident_threads=2048,
    resident_blocks=32,
    resident_registers=65536,
    resident_shared_bytes=65536,
    register_unit=8,
    warp_unit=4,
    shared_unit=256,
    reported_memory_bytes=2_076_352_512,
    other_attributes=MappingProxyType(_OTHER_ATTRIBUTES),
)
