"""Checks a launch against the Tegra X1's limits, and its arrays against the process's allocations."""

import struct
from math import prod

from upmass.core.board import BOARD, MEMORY_BYTES
from upmass.emulator.errors import LAUNCH_OUT_OF_RESOURCES, OUT_OF_MEMORY, JobFault
from upmass.emulator.layout import round_up
from upmass.emulator.memory import Budget, Memory
from upmass.emulator.module import Kernel
from upmass.emulator.processor import DeviceArray, Launch
from upmass.emulator.program import Program
from upmass.emulator.ptx.syntax import Variable, parts
from upmass.emulator.runtime.state import MAX_THREADS, WARP
from upmass.kernels import ITEM_BYTES, Argument, signatures

# numba passes an array as these 64-bit fields, then its shape and its strides.
MEMINFO, PARENT, ITEMS, ITEM_SIZE, DATA, SHAPE = range(6)

MAX_LOCAL_BYTES = 512 * 1024
# The driver sets local memory aside for as many threads as the chip can hold at once.
RESIDENT_THREADS = 2048
MAX_BLOCK = (1024, 1024, 64)
MAX_GRID = (2**31 - 1, 65535, 65535)
MAX_REGISTERS = 32768
# The chip hands out registers to a thread in eights, and to a block for four warps at a time.
REGISTER_STEP, WARP_STEP = 8, 4

# What the one multiprocessor holds at once, and the step in which it hands out shared memory.
RESIDENT_BLOCKS, RESIDENT_REGISTERS, RESIDENT_SHARED_BYTES, SHARED_STEP = 32, 65536, 65536, 256


def largest_block(kernel: Program) -> int:
    """The most threads in a block that the kernel's registers and its `__launch_bounds__` allow."""
    step, each = WARP * WARP_STEP, round_up(kernel.registers or 1, REGISTER_STEP)
    return min(
        MAX_REGISTERS // each // step * step, kernel.layout.kernel.max_threads or MAX_THREADS, MAX_THREADS
    )


def resident_blocks(kernel: Program, threads: int, dynamic_bytes: int) -> int:
    """How many such blocks the chip holds at once, which is their occupancy."""
    shared = kernel.layout.shared_bytes + dynamic_bytes
    if not 0 < threads <= largest_block(kernel) or shared > BOARD.max_shared_bytes:
        return 0
    warps, each = round_up(threads, WARP) // WARP, round_up(kernel.registers or 1, REGISTER_STEP)
    most_warps = min(RESIDENT_THREADS // WARP, RESIDENT_REGISTERS // (each * WARP) // WARP_STEP * WARP_STEP)
    return min(
        RESIDENT_BLOCKS, most_warps // warps, RESIDENT_SHARED_BYTES // round_up(shared or 1, SHARED_STEP)
    )


def check_shape(kernel: Program, launch: Launch) -> None:
    grid, block, dynamic, static = launch.grid, launch.block, launch.shared_bytes, kernel.layout.shared_bytes
    refused = f"kernel {kernel.name}: the Tegra X1 would refuse this launch"
    threads = prod(block)
    if threads > MAX_THREADS:
        raise JobFault(f"{refused}: {threads:,} threads per block, and its limit is {MAX_THREADS:,}")
    if 0 < (bound := kernel.layout.kernel.max_threads) < threads:
        raise JobFault(f"{refused}: {threads:,} threads per block, and its __launch_bounds__ is {bound:,}")
    for name, lengths, limits in (("block", block, MAX_BLOCK), ("grid", grid, MAX_GRID)):
        for axis, length, limit in zip("xyz", lengths, limits, strict=True):
            if not 1 <= length <= limit:
                raise JobFault(
                    f"{refused}: the {name}'s {axis} is {length:,}, and must be from 1 to {limit:,}"
                )
    if not 0 <= dynamic <= BOARD.max_shared_bytes - static:
        raise JobFault(
            f"{refused}: {static:,} bytes of static and {dynamic:,} of dynamic shared memory, "
            f"and its limit is {BOARD.max_shared_bytes:,} in all"
        )
    if threads > (most := largest_block(kernel)):
        raise JobFault(
            f"{refused}: {threads:,} threads of {kernel.registers} registers each do not fit the "
            f"{MAX_REGISTERS:,} registers of a block. Use at most {most} threads per block",
            LAUNCH_OUT_OF_RESOURCES,
        )


def check_local_memory(kernel: Program, budget: Budget) -> None:
    size, free = kernel.layout.local_bytes, MEMORY_BYTES - budget.used
    if size > MAX_LOCAL_BYTES:
        problem = f"and CUDA's limit is {MAX_LOCAL_BYTES:,}"
    elif size * RESIDENT_THREADS > free:
        problem = f"which the driver sets aside for {RESIDENT_THREADS:,} threads, and {free:,} bytes are free"
    else:
        return
    place = kernel.place(_first_local_access(kernel))
    raise JobFault(
        f"kernel {kernel.name} at {place}, every thread: {size:,} bytes of local memory, {problem}. "
        "Use a smaller local array, or pass a device array",
        OUT_OF_MEMORY,
    )


def _first_local_access(kernel: Program) -> int:
    code = [instruction for function in kernel.layout.functions for instruction in function.instructions]
    accesses = [each for each in code if each.name == "ld" and each.space == "local"]
    uses = [each for each in code if any(isinstance(part, Variable) for part in parts(each.operands))]
    return (accesses or uses or code)[0].site


def find_arrays(kernel: Kernel, packed: bytes, memory: Memory) -> list[DeviceArray]:
    """Return the arrays among the arguments, once each of numba's is seen to lie inside an allocation."""
    layout = kernel.flown.layout
    if len(packed) != layout.parameter_bytes:
        raise JobFault(
            f"kernel {kernel.name} takes {layout.parameter_bytes} bytes of arguments, not {len(packed)}"
        )
    if kernel.arguments is None:
        # With no header, any parameter of 64 bits may be a pointer.
        arguments = [Argument("uint8", -(each.size == 8)) for each in layout.parameters]
        starts = list(layout.parameters.values())
    else:
        arguments, starts = kernel.arguments, list(signatures.offsets_of(kernel.arguments))
    arrays = []
    described = (
        (number, *leaf)
        for number, (argument, start) in enumerate(zip(arguments, starts, strict=False), 1)
        for leaf in argument.placed_leaves(start)
    )
    for number, offset, (dtype, ndim, *_) in described:
        if ndim > 0:
            fields = struct.unpack_from(f"{SHAPE + 2 * ndim}q", packed, offset)
            size = _check_array(f"argument {number} of kernel {kernel.name}", dtype, fields, memory)
            arrays.append(DeviceArray(number, fields[DATA], size, fields[SHAPE : SHAPE + ndim]))
        elif ndim:
            (pointer,) = struct.unpack_from("q", packed, offset)
            if size := memory.bytes_from(pointer):
                arrays.append(DeviceArray(number, pointer, size))
    return arrays


def _check_array(what: str, dtype: str, fields: tuple[int, ...], memory: Memory) -> int:
    size, ndim = ITEM_BYTES[dtype], (len(fields) - SHAPE) // 2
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
    return memory.view(fields[DATA], prod(shape) * size, what).data.size
