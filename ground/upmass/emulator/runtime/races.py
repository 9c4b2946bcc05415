"""Finds two accesses to one cell of memory, by different threads, that nothing puts in order.

Threads run one at a time, so one clock dates every access. Synchronisation is recorded as the times up to
which a thread is sure to see other threads' accesses. Wherever a record is inexact, it errs towards order:
a race may be missed, but none is invented.
"""

from upmass.emulator.runtime import state as s
from upmass.emulator.runtime.pointers import Record, address_of, call, cell_at, compiled, thread_at, word_at

# Spreads arrays over the table, so that equal indices of different arrays do not evict each other.
_REGION_STRIDE = 100_003


@compiled
def is_ordered(launch: Record, thread: Record, earlier: Record) -> bool:
    """Whether a GPU would always make the earlier access before the thread's present one."""
    time = earlier.time
    block, number = earlier.thread // s.MAX_THREADS, earlier.thread % s.MAX_THREADS
    if time == 0:
        return True
    fenced = 0
    if block == launch.block_number:
        if number == thread.number or time <= launch.barrier_time:
            return True
        same_warp = number // s.WARP == thread.number // s.WARP
        if same_warp and time <= word_at(thread.synchronised, number % s.WARP).value:
            return True
        fenced = thread_at(launch.threads, number).fenced
    # What is left is a handshake: the other thread fenced and set a flag, and this one has read the flag.
    if time > thread.acquired:
        return False
    return bool(
        earlier.flags & (s.ATOMIC | s.SIGNAL) != 0
        or time <= fenced
        or time <= word_at(launch.thread_fences, earlier.thread % s.FENCES).value
        or time <= word_at(launch.block_fences, block % s.FENCES).value
    )


@compiled
def may_overlap(read: int, write: int) -> bool:
    """Whether accesses with these flags are meant to be unordered."""
    is_flag = read & (s.ATOMIC | s.POLL) != 0 and write & (s.ATOMIC | s.SIGNAL) != 0
    return is_flag or (read & s.GUESS != 0 and write & s.COMPARING != 0)


@compiled
def remember(launch: Record, thread: Record, latest: Record, other: Record, site: int, flags: int) -> None:
    """Record an access as the latest, and keep an earlier one that is not ordered before it."""
    if is_ordered(launch, thread, other):
        other.time = 0 if is_ordered(launch, thread, latest) else latest.time
        other.thread, other.site, other.flags = latest.thread, latest.site, latest.flags
    latest.time, latest.site, latest.flags = launch.clock, site, flags
    latest.thread = launch.block_number * s.MAX_THREADS + thread.number


@compiled
def find_cell(launch: Record, address: int) -> Record:
    launch.cells_visited += 1
    if address >> s.LARGE_SHIFT:
        index = (address >> launch.global_cell_shift) + (address >> s.LARGE_SHIFT) * _REGION_STRIDE
        cell, since = cell_at(launch.global_cells, index % s.CELLS), launch.start_time
    else:
        index = (address >> launch.shared_cell_shift) + (address >> s.SMALL_SHIFT) * _REGION_STRIDE
        cell, since = cell_at(launch.shared_cells, index % s.CELLS), launch.block_time
    if cell.address != address or cell.since != since:
        launch.cells_forgotten += cell.since == since
        cell.address, cell.since = address, since
        cell.write.time = cell.other_write.time = cell.read.time = cell.other_read.time = 0
        cell.atomic.time = cell.other_atomic.time = 0
    return cell


@compiled
def demand_order(
    launch: Record, thread: Record, earlier: Record, address: int, site: int, flags: int
) -> None:
    """Report a race unless the earlier access is ordered before this one, or the two are meant to overlap."""
    if may_overlap(flags, earlier.flags):
        if flags & s.POLL:
            thread.acquired = max(thread.acquired, earlier.time)
    elif not (may_overlap(earlier.flags, flags) or is_ordered(launch, thread, earlier)):
        call(launch.on_event, s.RACE, site, address_of(earlier), address)


@compiled
def check_read(launch: Record, thread: Record, address: int, site: int, flags: int) -> None:
    cell = find_cell(launch, address)
    write = cell.write
    if write.time and not write.flags & s.SILENT:
        # Where many threads store one value, a thread that is sure to see any of them reads that value.
        sees_one = write.flags & s.REPEATED != 0 and (
            thread.written_sites >> (write.site % 64) & 1 != 0
            or (cell.other_write.time != 0 and is_ordered(launch, thread, cell.other_write))
        )
        if not sees_one:
            demand_order(launch, thread, write, address, site, flags)
    if cell.atomic.time:
        demand_order(launch, thread, cell.atomic, address, site, flags)
        demand_order(launch, thread, cell.other_atomic, address, site, flags)
    if not flags & s.ATOMIC:
        remember(launch, thread, cell.read, cell.other_read, site, flags)


@compiled
def check_write(launch: Record, thread: Record, address: int, site: int, flags: int, changes: bool) -> None:
    cell = find_cell(launch, address)
    if changes:
        for earlier in (
            cell.write,
            cell.other_write,
            cell.read,
            cell.other_read,
            cell.atomic,
            cell.other_atomic,
        ):
            if earlier.time:
                demand_order(launch, thread, earlier, address, site, flags)
    if flags & s.ATOMIC:
        if changes:
            remember(launch, thread, cell.atomic, cell.other_atomic, site, flags)
        return
    if not changes:
        settled = is_ordered(launch, thread, cell.write) and is_ordered(launch, thread, cell.other_write)
        flags |= s.SILENT if settled or cell.write.flags & s.SILENT else s.REPEATED
    remember(launch, thread, cell.write, cell.other_write, site, flags)


@compiled
def fence(launch: Record, thread: Record, whole_device: int) -> None:
    """A fence covers the thread's own accesses, and those that it has synchronised with."""
    thread.fenced, thread.just_fenced = launch.clock, 1
    if whole_device:
        word_at(launch.block_fences, launch.block_number % s.FENCES).value = launch.barrier_time
    first = thread.number - thread.number % s.WARP
    for number in range(first, min(first + s.WARP, launch.thread_count)):
        time = launch.clock if number == thread.number else word_at(thread.synchronised, number - first).value
        other = thread_at(launch.threads, number)
        other.fenced = max(other.fenced, time)
        if whole_device:
            entry = word_at(launch.thread_fences, (launch.block_number * s.MAX_THREADS + number) % s.FENCES)
            entry.value = max(entry.value, time)


@compiled
def synchronise_lanes(launch: Record, first: int, lanes: int) -> None:
    """Each of these lanes of the warp that starts at `first` now sees all that any of them saw."""
    acquired = 0
    for seen in range(s.WARP):
        time = launch.clock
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
