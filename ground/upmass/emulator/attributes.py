"""The board's device attributes, by their numbers in CUDA's `CUdevice_attribute`."""

from upmass.core.board import BOARD
from upmass.emulator.runtime.state import WARP

ATTRIBUTES = {
    1: BOARD.max_block_threads,
    **dict(enumerate(BOARD.max_block + BOARD.max_grid, 2)),
    8: BOARD.max_shared_bytes,
    10: WARP,
    12: BOARD.max_block_registers,
    13: BOARD.clock_hz // 1000,
    16: BOARD.multiprocessors,
    39: BOARD.resident_threads,
    75: BOARD.capability.major,
    76: BOARD.capability.minor,
    81: BOARD.resident_shared_bytes,
    82: BOARD.resident_registers,
    87: BOARD.cores // BOARD.float64_units,  # how much faster float32 is than float64
    97: BOARD.max_shared_bytes,  # the most that a kernel may opt in to
    **BOARD.other_attributes,
}
