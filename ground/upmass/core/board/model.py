"""The facts that describe a GPU board. `x1.py` has their values for the one that Spire flies."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple


class SoftwareVersion(NamedTuple):
    """A version that compares as a tuple, and prints as `10.0`."""

    major: int
    minor: int

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}"

    @property
    def as_cuda_macro(self) -> int:
        """As CUDART_VERSION gives it, such as 10000."""
        return 1000 * self.major + 10 * self.minor


@dataclass(frozen=True)
class Board:
    """A GPU board, with the software that is installed on it. Sizes are in bytes."""

    name: str
    processor: str
    """As `uname -m` prints it."""
    elf_machine: int
    """The processor's number in the header of a program."""

    # Software.
    cuda: SoftwareVersion
    nvcc_build: int
    """The last number that `nvcc -V` prints."""
    ptx: SoftwareVersion
    """The newest PTX that the driver loads."""
    first_cuda_without_it: SoftwareVersion
    """The first CUDA whose nvcc can no longer build for this GPU."""
    cudnn: SoftwareVersion
    tensorrt: SoftwareVersion
    python: SoftwareVersion
    python_patch: int
    bash: SoftwareVersion
    gcc: SoftwareVersion
    glibc: SoftwareVersion
    cmake: SoftwareVersion
    nvcc_architectures: tuple[str, ...]
    """What nvcc accepts after `sm_` or `compute_`, in rising order."""
    sample_architectures: tuple[str, ...]
    """What the Makefiles of NVIDIA's samples on the board build for."""
    nvcc_standards: tuple[str, ...]
    """What nvcc accepts after `-std=`, in rising order."""
    later_nvcc_option: re.Pattern[str]
    """Matches the options that only later versions of nvcc have."""
    commands: frozenset[str]
    cuda_commands: frozenset[str]
    """Those of `commands` that are in /usr/local/cuda/bin."""
    cuda_runtime_calls: frozenset[str]
    python_modules: frozenset[str]
    read_only_folders: tuple[str, ...]

    # Memory, which the CPU and the GPU share.
    memory_bytes: int
    safe_memory_bytes: int
    """The system takes an unknown share of the memory, so a job that needs more than this may not fit."""
    library_bytes: Mapping[str, int]
    """What each of NVIDIA's libraries takes for itself in each process that uses it."""
    copy_bytes_per_second: float
    """The speed of a copy on the GPU, counting both what it reads and what it writes."""

    # The GPU.
    capability: SoftwareVersion
    clock_hz: int
    multiprocessors: int
    cores: int
    float64_units: int
    watchdog_warning_seconds: float
    """A launch that takes this long may be killed by the driver's watchdog."""

    # The limits of one launch.
    max_block_threads: int
    max_block: tuple[int, int, int]
    max_grid: tuple[int, int, int]
    max_block_registers: int
    max_shared_bytes: int
    max_local_bytes: int

    # What one multiprocessor holds at once, and the units in which it allocates.
    resident_threads: int
    resident_blocks: int
    resident_registers: int
    resident_shared_bytes: int
    register_unit: int
    """A thread's registers are rounded up to a multiple of this."""
    warp_unit: int
    """A block gets registers for a multiple of this many warps."""
    shared_unit: int

    reported_memory_bytes: int
    """The memory as CUDA reports it, which is not a round number."""
    other_attributes: Mapping[int, int]
    """The device attributes that no field above gives, by their numbers in `CUdevice_attribute`."""

    @property
    def sm_number(self) -> int:
        """The compute capability as one number, such as 53."""
        return 10 * self.capability.major + self.capability.minor

    @property
    def sm(self) -> str:
        """The GPU's architecture as nvcc names it, such as `sm_53`."""
        return f"sm_{self.sm_number}"

    @property
    def architecture_range(self) -> str:
        """The architectures that the board's nvcc knows, in words."""
        return f"sm_{self.nvcc_architectures[0]} to sm_{self.nvcc_architectures[-1]}"

    @property
    def target(self) -> str:
        """The name of the board's platform in gcc's commands, such as `aarch64-linux-gnu`."""
        return f"{self.processor}-linux-gnu"

    @property
    def cuda_folder(self) -> str:
        """The toolkit's folder, to which /usr/local/cuda also leads."""
        return f"/usr/local/cuda-{self.cuda}"

    @property
    def library_costs(self) -> str:
        """`library_bytes` in words, for messages."""
        sizes = ", ".join(f"{size >> 20} MiB for {name}" for name, size in self.library_bytes.items())
        return f"each process pays {sizes}"
