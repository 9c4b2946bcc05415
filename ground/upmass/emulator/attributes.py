"""The Tegra X1's attributes, as deviceQuery prints them in Spire's tutorial, by their numbers in CUDA."""

from upmass.core.board import BOARD
from upmass.emulator import limits
from upmass.emulator.runtime.state import MAX_THREADS, WARP

TOTAL_BYTES = 2_076_352_512
ATTRIBUTES = {
    1: MAX_THREADS,
    **dict(enumerate(limits.MAX_BLOCK + limits.MAX_GRID, 2)),
    8: BOARD.max_shared_bytes,
    9: 65536,  # constant memory
    10: WARP,
    11: 2**31 - 1,  # the largest pitch
    12: limits.MAX_REGISTERS,
    13: 921_600,  # the clock, in kHz
    14: 512,  # the alignment of textures
    15: 1,  # copies overlap kernels
    16: 1,  # multiprocessors
    17: 1,  # the watchdog is on
    18: 1,  # it shares the host's memory
    19: 1,  # it can map the host's memory
    20: 0,  # the default compute mode
    **dict(enumerate((65536, 65536, 65536, 4096, 4096, 4096, 16384, 16384, 2048), 21)),  # textures' sizes
    30: 512,  # the alignment of surfaces
    31: 1,  # kernels can overlap
    **dict.fromkeys((32, 33, 34, 35, 50), 0),  # no ECC, no place on a PCI bus, no TCC driver
    36: 12_750,  # the memory's clock, in kHz
    37: 64,  # the memory bus, in bits
    38: 262_144,  # the L2 cache
    39: limits.RESIDENT_THREADS,
    40: 1,  # copy engines
    41: 1,  # unified addressing
    42: 16384,  # the width of a layered texture
    43: 2048,  # and its layers
    75: 5,  # the compute capability
    76: 3,
    # The log does not have the rest. They are from NVIDIA's documents on Tegra and on compute capability 5.3.
    51: 32,  # the alignment of a texture's pitch
    **dict.fromkeys((78, 79, 80, 83), 1),  # stream priorities, both L1 caches, managed memory
    81: limits.RESIDENT_SHARED_BYTES,
    82: limits.RESIDENT_REGISTERS,
    87: 32,  # float32's rate over float64's
    97: BOARD.max_shared_bytes,  # what a kernel may ask for
    # One GPU, with no coherent access to the host's memory, no preemption and no cooperative launch.
    **dict.fromkeys((84, 85, 86, 88, 89, 90, 91, 95, 96, 99, 100, 101), 0),
}
