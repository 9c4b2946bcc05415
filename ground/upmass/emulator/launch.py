"""Checks a launch against the Tegra X1's limits, and its arrays against the process's allocations."""

import struct
from collections.abc import Sequence
from math import prod

from upmass.emulator.engine.arguments import DATA, ITEM_SIZE, ITEMS, SHAPE
from upmass.emulator.engine.kernel import Kernel
from upmass.emulator.engine.state import MAX_SHARED_BYTES, MAX_THREADS, WARP
from upmass.emulator.errors import LAUNCH_OUT_OF_RESOURCES, JobFault
from upmass.emulator.memory import Memory
from upmass.kernels import ITEM_BYTES

MAX_BLOCK = (1024, 1024, 64)
MAX_GRID = (2**31 - 1, 65535, 65535)
MAX_REGISTERS = 32768
# The chip hands out registers to a thread in eights, and to a block for four warps at a time.
REGISTER_STEP, WARP_STEP = 8, 4

# By CUdevice_attribute. The stand-in answers for the limits that it enforces, and for nothing else.
ATTRIBUTES = {
    1: MAX_THREADS,
    **dict(enumerate(MAX_BLOCK + MAX_GRID, 2)),
    8: MAX_SHARED_BYTES,
    10: WARP,
    12: MAX_REGISTERS,
    16: 1,  # multiprocessors: it runs one block at a time
    75: 5,
    76: 3,
}


def check_shape(kernel: Kernel, grid: Sequence[int], block: Sequence[int], dynamic: int) -> None:
    refused = f"kernel {kernel.name}: the Tegra X1 would refuse this launch"
    threads = prod(block)
    if threads > MAX_THREADS:
        raise JobFault(f"{refused}: {threads:,} threads per block, and its limit is {MAX_THREADS:,}")
    for name, lengths, limits in (("block", block, MAX_BLOCK), ("grid", grid, MAX_GRID)):
        for axis, length, limit in zip("xyz", lengths, limits, strict=True):
            if not 1 <= length <= limit:
                raise JobFault(
                    f"{refused}: the {name}'s {axis} is {length:,}, and must be from 1 to {limit:,}"
                )
    if not 0 <= dynamic <= MAX_SHARED_BYTES - kernel.shared_bytes:
        raise JobFault(
            f"{refused}: {kernel.shared_bytes:,} bytes of static and {dynamic:,} of dynamic shared memory, "
            f"and its limit is {MAX_SHARED_BYTES:,} in all"
        )
    each, step = _round_up(kernel.registers, REGISTER_STEP), WARP * WARP_STEP
    if each * _round_up(threads, step) > MAX_REGISTERS:
        most = MAX_REGISTERS // each // step * step
        raise JobFault(
            f"{refused}: {threads:,} threads of {kernel.registers} registers each do not fit the "
            f"{MAX_REGISTERS:,} registers of a block. Use at most {most} threads per block",
            LAUNCH_OUT_OF_RESOURCES,
        )


def check_arrays(kernel: Kernel, packed: bytes, memory: Memory) -> None:
    """Check that each array lies inside an allocation. The kernel itself checks indices against shapes."""
    if len(packed) != kernel.offsets[-1]:
        raise JobFault(
            f"kernel {kernel.name} takes {kernel.offsets[-1]} bytes of arguments, not {len(packed)}"
        )
    for number, ((dtype, ndim, _), offset) in enumerate(
        zip(kernel.arguments, kernel.offsets, strict=False), 1
    ):
        if not ndim:
            continue
        what, size = f"argument {number} of kernel {kernel.name}", ITEM_BYTES[dtype]
        fields = struct.unpack_from(f"{SHAPE + 2 * ndim}q", packed, offset)
        shape, strides = fields[SHAPE : SHAPE + ndim], fields[SHAPE + ndim :]
        if (
            any(fields[:ITEMS])
            or min(shape) < 0
            or (fields[ITEMS], fields[ITEM_SIZE]) != (prod(shape), size)
            or strides != tuple(size * prod(shape[axis + 1 :]) for axis in range(ndim))
        ):
            raise JobFault(f"{what} is not a contiguous array of {dtype}")
        if fields[DATA] % (size // 2 if dtype.startswith("complex") else size):
            raise JobFault(f"{what} is misaligned for {dtype}")
        memory.view(fields[DATA], prod(shape) * size, what)


def _round_up(number: int, step: int) -> int:
    return -(-number // step) * step
