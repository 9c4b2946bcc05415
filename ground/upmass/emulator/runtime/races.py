"""Finds two accesses to one cell of memory, by different threads, that nothing puts in order.

Threads run one at a time, so one clock can date every access. It ticks at each act of synchronisation.
Synchronisation is recorded as the times up to which a thread is sure to see other threads' accesses.
Wherever that record is inexact, the accesses count as ordered: a race may be missed, but none is invented.

On shared memory, NVIDIA's racecheck differs in three ways. It misses a race between an atomic and a plain
access. It reports threads that store the same value. And it warns of `volatile` code that relies on a warp
running in lockstep, which is safe on the board's GPU.
"""

from upmass.emulator.runtime import history, state as s
from upmass.emulator.runtime.history import Cell, recall
from upmass.emulator.runtime.pointers import Record, block_at, call, compiled, thread_at, word_at

_BLOCK_WORDS = s.BLOCK.itemsize // 8


@compiled
def tick(launch: Record) -> int:
    """Return the time of the accesses made so far. All later ones get a later time."""
    launch.clock += 1
    if launch.clock >= s.MAX_TIME:
        launch.detects_races = 0
    return int(launch.clock - 1)


@compiled
def begin_launch(launch: Record, blocks: int) -> None:
    launch.clock = launch.pool_used = launch.pool_is_full = 0
    launch.blocks = history.allocate(launch, _BLOCK_WORDS * blocks)
    if not launch.blocks:
        launch.detects_races = 0
    for number in range(launch.thread_count):
        thread = thread_at(launch.threads, number)
        thread.fenced = 0
        for lane in range(s.WARP):
            word_at(thread.synchronised, lane).value = 0


@compiled
def begin_block(launch: Record) -> None:
    launch.barrier_time = tick(launch)
    launch.block_time = block_at(launch.blocks, launch.block_number).start = launch.clock


@compiled
def block_running_at(launch: Record, time: int) -> int:
    low, high = 0, int(launch.block_number)
    while low < high:
        middle = (low + high + 1) // 2
        if block_at(launch.blocks, middle).start <= time:
            low = middle
        else:
            high = middle - 1
    return low


@compiled
def is_ordered(launch: Record, thread: Record, earlier: int) -> bool:
    """Whether a GPU would always make the earlier access before the thread's present one."""
    if not earlier:
        return True
    time, number = earlier >> s.TIME_SHIFT, earlier >> s.THREAD_SHIFT & s.MAX_THREADS - 1
    fenced = 0
    if time >= launch.block_time:
        if number == thread.number or time <= launch.barrier_time:
            return True
        same_warp = number // s.WARP == thread.number // s.WARP
        if same_warp and time <= word_at(thread.synchronised, number % s.WARP).value:
            return True
        fenced = thread_at(launch.threads, number).fenced
    # The only remaining way to be ordered is a flag: the other thread fenced and then set it, and this thread
    # has read it.
    if time > thread.acquired:
        return False
    if earlier & (s.ATOMIC | s.SIGNAL) or time <= fenced:
        return True
    block = block_at(launch.blocks, block_running_at(launch, time))
    return bool(
        time <= block.fenced or (block.thread_fences and time <= word_at(block.thread_fences, number).value)
    )


@compiled
def may_overlap(read: int, write: int) -> bool:
    """Whether these accesses are deliberately unordered: polling a flag, or a read before an atomic."""
    is_flag = read & (s.ATOMIC | s.POLL) != 0 and write & (s.ATOMIC | s.SIGNAL) != 0
    return is_flag or (read & s.PREPARES_ATOMIC != 0 and write & s.COMPARING != 0)


@compiled
def remember(launch: Record, thread: Record, cell: Cell, slot: int, tag: int) -> None:
    """Record an access as the latest of its kind, and keep an earlier one that is not ordered before it."""
    latest, other = recall(cell, slot), recall(cell, slot + 1)
    history.keep(launch, cell, slot, launch.clock << s.TIME_SHIFT | thread.number << s.THREAD_SHIFT | tag)
    if is_ordered(launch, thread, other):
        unordered = 0 if is_ordered(launch, thread, latest) else latest
        if unordered != other:
            history.keep(launch, cell, slot + 1, unordered)


@compiled
def require_order(launch: Record, thread: Record, earlier: int, address: int, site: int, tag: int) -> None:
    """Report a race unless the earlier access is ordered before this one, or the two are meant to overlap."""
    time = earlier >> s.TIME_SHIFT
    if may_overlap(tag, earlier):
        if tag & s.POLL:
            thread.acquired = max(thread.acquired, time)
    elif not (may_overlap(earlier, tag) or is_ordered(launch, thread, earlier)):
        # The report names the earlier access's block, so put its number in place of the time.
        described = block_running_at(launch, time) << s.TIME_SHIFT | earlier & (1 << s.TIME_SHIFT) - 1
        call(launch.on_event, s.RACE, site, described, address)


@compiled
def instruction_bit(tag: int) -> int:
    """The bit that stands for an access's instruction in a thread's `stores_made`."""
    return 1 << (tag >> s.NUMBER_SHIFT & 63)


@compiled
def check_read(launch: Record, thread: Record, cell: Cell, address: int, site: int, tag: int) -> None:
    write = recall(cell, history.WRITE)
    if write and not write & s.SILENT:
        # If many threads store the same value, a read is safe once it is ordered after any one of those
        # stores.
        other = recall(cell, history.WRITE + 1)
        stored_it_too = thread.stores_made & instruction_bit(write) != 0
        if not (write & s.REPEATED and (stored_it_too or (other and is_ordered(launch, thread, other)))):
            require_order(launch, thread, write, address, site, tag)
    for slot in range(history.ATOMIC, history.ATOMIC + 2):
        atomic = recall(cell, slot)
        if atomic:
            require_order(launch, thread, atomic, address, site, tag)
    if tag & s.POLL and launch.pool_is_full:
        # The write that set this flag may have gone unrecorded, so assume that it was the latest access.
        thread.acquired = tick(launch)
    if not tag & s.ATOMIC:
        remember(launch, thread, cell, history.READ, tag)


@compiled
def check_write(
    launch: Record, thread: Record, cell: Cell, address: int, site: int, tag: int, changes: bool
) -> None:
    if changes:
        for slot in range(s.CELL_SLOTS):
            earlier = recall(cell, slot)
            if earlier:
                require_order(launch, thread, earlier, address, site, tag)
    elif tag & s.ATOMIC:
        return
    else:
        write, other = recall(cell, history.WRITE), recall(cell, history.WRITE + 1)
        settled = is_ordered(launch, thread, write) and is_ordered(launch, thread, other)
        tag |= s.SILENT if settled or write & s.SILENT else s.REPEATED
    remember(launch, thread, cell, history.ATOMIC if tag & s.ATOMIC else history.WRITE, tag)


@compiled
def fence(launch: Record, thread: Record, whole_device: int) -> None:
    """A fence covers the thread's own accesses, and those that it has synchronised with."""
    if not launch.detects_races:
        return
    now, block = tick(launch), block_at(launch.blocks, launch.block_number)
    thread.just_fenced = 1
    if whole_device:
        block.thread_fences = block.thread_fences or history.allocate(launch, launch.thread_count)
        # With no room for a time for each thread, the fence is taken to cover the whole block.
        block.fenced = launch.barrier_time if block.thread_fences else now
    first = thread.number - thread.number % s.WARP
    for number in range(first, min(first + s.WARP, launch.thread_count)):
        time = now if number == thread.number else word_at(thread.synchronised, number - first).value
        other = thread_at(launch.threads, number)
        other.fenced = max(other.fenced, time)
        if whole_device and block.thread_fences:
            entry = word_at(block.thread_fences, number)
            entry.value = max(entry.value, time)


@compiled
def synchronise_lanes(launch: Record, first: int, lanes: int) -> None:
    """Let each of these lanes, of the warp that starts at thread `first`, see all that any of them saw."""
    now, acquired = tick(launch), 0
    for seen in range(s.WARP):
        time = now
        if lanes >> seen & 1:
            acquired = max(acquired, thread_at(launch.threads, first + seen).acquired)
        else:
            time = 0
            for lane in range(s.WARP):
                if lanes >> lane & 1:
                    time = max(
                        time, word_at(thread_at(launch.threads, first + lane).synchronised, seen).value
                    )
        for lane in range(s.WARP):
            if lanes >> lane & 1:
                word_at(thread_at(launch.threads, first + lane).synchronised, seen).value = time
    for lane in range(s.WARP):
        if lanes >> lane & 1:
            thread_at(launch.threads, first + lane).acquired = acquired
