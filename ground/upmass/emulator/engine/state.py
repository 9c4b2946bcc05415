"""The layout of the one array of int64 that a launch, the scheduler and the kernel's code share."""

# Three words each: x, y, z.
GRID_DIM = 0
BLOCK_DIM = 3
BLOCK = 6

THREAD = 9  # the running thread's number in its block
DYNAMIC_SHARED_BYTES = 10
PARAMETERS = 11  # the address of the buffer that holds the kernel's arguments
PRINT = 12  # the address of the function that takes the kernel's print()
STOP = 13  # set from another thread, and polled in every loop
PLACE = 14  # which of the program's places ran last
FAULT = 15  # 0, a negative code from below, or the number of one of the program's messages
DETAILS = 16  # the values that the message is formatted with
SLOTS = 20

STOPPED = -1
SPLIT_BARRIER = -2
SPLIT_WARP = -3

# Each thread of a block has one slot.
INDEX = 0  # x, y, z
STATUS = 3
WAITING_PLACE = 4
MASK = 5
VALUE = 6
OPERAND = 7
CLAMP = 8
RESULT = 9
FLAG = 10
HANDLE = 11  # of its coroutine
SLOT_WORDS = 12

# A thread's status. Those above BARRIER wait for lanes of their own warp.
DONE = 0
NEW = 1
READY = 2
BARRIER = 3
SYNC_WARP = 4
ACTIVE_MASK = 5
SHUFFLE = 8  # plus PTX's mode: index, up, down, xor
VOTE = 12  # plus PTX's mode: all, any, equal, ballot

WARP = 32
MAX_THREADS = 1024
MAX_SHARED_BYTES = 48 * 1024
WORDS = SLOTS + MAX_THREADS * SLOT_WORDS

# What memory holds before it is written: far from zero in every type (-4.3e8 as a float32).
GARBAGE = 0xCD
