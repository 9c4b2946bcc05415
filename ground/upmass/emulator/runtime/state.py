"""The records and numbers that translated kernels, the runtime and the server's Python all share."""

import numpy as np

from upmass.core.board import BOARD

WARP = 32
MAX_THREADS = BOARD.max_block_threads
MAX_CALL_DEPTH = 256

# What memory holds before it is written: far from zero in every type (-4.3e8 as a float32).
GARBAGE = 0xCD

# Every byte of memory has a shadow byte. It is WRITTEN, or UNWRITTEN, or else the byte was computed from
# unwritten memory and the shadow is the number of an origin, which says where that memory was read.
WRITTEN, UNWRITTEN = 0, 255

# A kernel never sees an address of the host. The upper bits of its addresses index a table of regions.
# Shared memory, local memory and the parameters need 32-bit addresses, so they take the first regions.
SMALL_SHIFT, SMALL_REGIONS = 24, 128
LARGE_SHIFT, REGIONS = 34, 2**20
# Device memory takes the regions above every address that a process can map, so the host cannot touch it.
FIRST_DEVICE_REGION = 2**47 >> LARGE_SHIFT
PARAMETER_REGION, LOCAL_REGION, DYNAMIC_SHARED_REGION, FIRST_STATIC_SHARED_REGION = 1, 2, 3, 4


def region_start(number: int) -> int:
    """Return a region's start. It is mid-range, so that a small negative index maps to the same region."""
    return (2 * number + 1) << (SMALL_SHIFT if number < SMALL_REGIONS else LARGE_SHIFT) - 1


def _words(names: str) -> list[tuple[str, type]]:
    return [(name, np.int64) for name in names.split()]


# `data` and `shadow` are added to a kernel's address to give the host's. The race detector skips
# the reads of a region that this launch does not write, which has its size in `read_only_size` too.
# `history` is the address of its table in history.py, or 0 until the launch touches it.
REGION = np.dtype(_words("start size write_start write_size data shadow read_only_size history"))

LAUNCH = np.dtype(
    _words("nctaid_x nctaid_y nctaid_z ntid_x ntid_y ntid_z ctaid_x ctaid_y ctaid_z block_number")
    + _words("thread_count dynamic_smem_size threads_wait")
    + _words("running stop")  # the address of the running thread's record, and a flag that any thread may set
    + _words("run_thread on_event")  # functions
    + _words("regions threads variables origins")  # tables
    + _words("parameters scratch shared shared_shadow shared_bytes")  # buffers
    + _words("tracks_unwritten updates_shadows detects_races")
    # For the race detector.
    + _words("clock block_time barrier_time blocks shared_cell_shift global_cell_shift cells_visited")
    + _words("pool pool_size pool_used pool_is_full no_pages watched_region")
    # The work done.
    + _words("instructions warp_instructions longest_thread float64_instructions global_bytes")
)

SCRATCH_MASK = 16  # the offset of the mask of undefined bits in the scratch buffer

THREAD = np.dtype(
    _words("tid_x tid_y tid_z number status instructions")
    # Where it resumes, and its stack of saved registers and of local memory.
    + _words("resume_point stack stack_top call_depth local local_shadow frame local_size")
    # What it waits for, and the answer.
    + _words(
        "site rank mask value value_shadow source_lane clamp undefined_lanes result result_shadow in_range"
    )
    # Where it last read something undefined: an origin, or `-1 - site` until that read is given one.
    + _words("origin undefined_branch")
    # For the race detector. `synchronised` is the address of a time for each lane of its warp.
    + _words("synchronised acquired fenced just_fenced stores_made")
)

# A thread's status. From SYNC_WARP on, it waits for lanes of its own warp.
DONE, READY = 0, 1
BARRIER, BARRIER_COUNT, BARRIER_ALL, BARRIER_ANY = 2, 3, 4, 5
SYNC_WARP = 6
VOTE_ALL, VOTE_ANY, VOTE_EQUAL, VOTE_BALLOT = 7, 8, 9, 10
SHUFFLE_INDEX, SHUFFLE_UP, SHUFFLE_DOWN, SHUFFLE_XOR = 11, 12, 13, 14

# The flags of an access. ptx/dependence.py explains polls, and reads that prepare an atomic.
ATOMIC, COMPARING, POLL, PREPARES_ATOMIC = 1, 2, 4, 8
SIGNAL = 16  # a volatile store, or the first store after a fence
SILENT = 32  # a store that does not change the value in memory
REPEATED = 64  # a store of the value that another thread has just stored

# The race detector packs an access into one word. From the lowest bit up, it holds those flags, the
# instruction's index in `KernelLayout.accesses`, the thread's number in its block, and the time.
# The first two are the access's *tag*.
NUMBER_SHIFT, THREAD_SHIFT, TIME_SHIFT = 7, 23, 33
MAX_ACCESSES, MAX_TIME = 2 ** (THREAD_SHIFT - NUMBER_SHIFT), 2 ** (63 - TIME_SHIFT) - 1
CELL_SLOTS = 6

# When a block started, and the times up to which fences have made its accesses visible to other blocks:
# one for all of its threads, and the address of one for each thread.
BLOCK = np.dtype(_words("start fenced thread_fences"))

# The events that running code reports to Python, each with a site and two numbers.
BAD_READ, BAD_WRITE = 1, 2  # the address and the size
RACE = 3  # the earlier access, with its block's number in place of its time, and the address
NEW_ORIGIN = 4  # Python returns the origin's number
UNDEFINED_BRANCH = 5
SPLIT_BARRIER, SPLIT_WARP = 6, 7
EXTERNAL_CALL = 8
TRAP, TOO_DEEP, UNSUPPORTED, STOPPED = 9, 10, 11, 12
