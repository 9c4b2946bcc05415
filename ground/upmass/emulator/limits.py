"""Checks a launch against the board's limits, and its arrays against the process's allocations."""

import struct
from math import prod

from upmass.core.board import BOARD
from upmass.emulator.errors import LAUNCH_OUT_OF_RESOURCES, OUT_OF_MEMORY, JobFault
from upmass.emulator.layout import round_up
from upmass.emulator.memory import Memory, MemoryBudget
from upmass.emulator.module import LoadedKernel
from upmass.emulator.processor import ArrayArgument, LaunchRequest
from upmass.emulator.ptx.syntax import PtxVariable, parts
from upmass.emulator.runtime.state import WARP
from upmass.emulator.translated import TranslatedKernel
from upmass.kernels import ITEM_BYTES, Argument, signatures

# numba passes an array as these 64-bit fields, then its shape and its strides.
MEMINFO, PARENT, ITEMS, ITEM_SIZE, DATA, SHAPE = range(6)


def largest_block(kernel: TranslatedKernel) -> int:
    """The most threads in a block that the kernel's registers and its `__launch_bounds__` allow."""
    step = WARP * BOARD.warp_unit
    fitting = BOARD.max_block_registers // _allocated_registers(kernel) // step * step
    return min(fitting, kernel.layout.kernel.max_threads or BOARD.max_block_threads, BOARD.max_block_threads)


def resident_blocks(kernel: TranslatedKernel, threads: int, dynamic_bytes: int) -> int:
    """How many such blocks a multiprocessor holds at once, which is their occupancy."""
    shared = kernel.layout.shared_bytes + dynamic_bytes
    if not 0 < threads <= largest_block(kernel) or shared > BOARD.max_shared_bytes:
        return 0
    fitting_warps = BOARD.resident_registers // (_allocated_registers(kernel) * WARP)
    most_warps = min(BOARD.resident_threads // WARP, fitting_warps // BOARD.warp_unit * BOARD.warp_unit)
    return min(
        BOARD.resident_blocks,
        most_warps // (round_up(threads, WARP) // WARP),
        BOARD.resident_shared_bytes // round_up(shared or 1, BOARD.shared_unit),
    )


def _allocated_registers(kernel: TranslatedKernel) -> int:
    return round_up(kernel.registers or 1, BOARD.register_unit)


def check_shape(kernel: TranslatedKernel, launch: LaunchRequest) -> None:
    grid, block, dynamic, static = launch.grid, launch.block, launch.shared_bytes, kernel.layout.shared_bytes
    refused = f"kernel {kernel.name}: the {BOARD.name} would refuse this launch"
    threads = prod(block)
    if threads > BOARD.max_block_threads:
        limit = BOARD.max_block_threads
        raise JobFault(f"{refused}: {threads:,} threads per block, and its limit is {limit:,}")
    if 0 < (bound := kernel.layout.kernel.max_threads) < threads:
        raise JobFault(f"{refused}: {threads:,} threads per block, and its __launch_bounds__ is {bound:,}")
    for name, lengths, limits in (("block", block, BOARD.max_block), ("grid", grid, BOARD.max_grid)):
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
            f"{BOARD.max_block_registers:,} registers of a block. Use at most {most} threads per block",
            LAUNCH_OUT_OF_RESOURCES,
        )


def check_local_memory(kernel: TranslatedKernel, budget: MemoryBudget) -> None:
    size, free = kernel.layout.local_bytes, BOARD.memory_bytes - budget.used
    if size > BOARD.max_local_bytes:
        problem = f"and CUDA's limit is {BOARD.max_local_bytes:,}"
    elif size * BOARD.resident_threads > free:
        problem = (
            f"which the driver sets aside for each of {BOARD.resident_threads:,} threads,"
            f" and only {free:,} bytes are free"
        )
    else:
        return
    place = kernel.place(_first_local_access(kernel))
    raise JobFault(
        f"kernel {kernel.name} at {place}, every thread: {size:,} bytes of local memory, {problem}. "
        "Use a smaller local array, or pass a device array",
        OUT_OF_MEMORY,
    )


def _first_local_access(kernel: TranslatedKernel) -> int:
    code = [instruction for function in kernel.layout.functions for instruction in function.instructions]
    accesses = [each for each in code if each.name == "ld" and each.space == "local"]
    uses = [each for each in code if any(isinstance(part, PtxVariable) for part in parts(each.operands))]
    return (accesses or uses or code)[0].site


def find_arrays(kernel: LoadedKernel, packed: bytes, memory: Memory) -> list[ArrayArgument]:
    """Return the arrays among the arguments, after checking that numba's lie inside allocations."""
    layout = kernel.flown.layout
    if len(packed) != layout.parameter_bytes:
        raise JobFault(
            f"kernel {kernel.name} takes {layout.parameter_bytes} bytes of arguments, not {len(packed)}."
            " Check the number and the types of the arguments"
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
            arrays.append(ArrayArgument(number, fields[DATA], size, fields[SHAPE : SHAPE + ndim]))
        elif ndim:
            (pointer,) = struct.unpack_from("q", packed, offset)
            if size := memory.bytes_from(pointer):
                arrays.append(ArrayArgument(number, pointer, size))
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
