"""Runs a grid: its blocks in order, and each block's threads one at a time.

A thread runs until it ends or must wait. It notes in its record what it waits for, and finds the answer
there when it is resumed.
"""

from upmass.emulator.runtime import history, races, state as s
from upmass.emulator.runtime.accesses import origin_of
from upmass.emulator.runtime.pointers import Record, address_of, byte_at, call, compiled, thread_at


@compiled
def run(launch: Record, thread: Record) -> None:
    launch.running = address_of(thread)
    call(launch.run_thread, address_of(launch), launch.running, 0, 0)


@compiled
def report(launch: Record, thread: Record, event: int) -> None:
    launch.running = address_of(thread)
    call(launch.on_event, event, thread.site, 0, 0)


@compiled
def shuffle(launch: Record, thread: Record, first: int, lanes: int) -> None:
    lane, distance, segment = thread.number - first, thread.source_lane & 31, thread.clamp >> 8 & 31
    limit = lane & segment | thread.clamp & 31 & ~segment
    source = lane & segment | distance & ~segment
    if thread.status == s.SHUFFLE_UP:
        source = lane - distance
    elif thread.status == s.SHUFFLE_DOWN:
        source = lane + distance
    elif thread.status == s.SHUFFLE_XOR:
        source = lane ^ distance
    thread.in_range = source >= limit if thread.status == s.SHUFFLE_UP else source <= limit
    source = source if thread.in_range else lane
    if lanes >> source & 1:
        other = thread_at(launch.threads, first + source)
        thread.result, thread.result_shadow = other.value, other.value_shadow
        if other.value_shadow:
            thread.origin = origin_of(launch, other)
    else:
        thread.result, thread.result_shadow = 0, -launch.tracks_unwritten
        thread.origin = -1 - thread.site


@compiled
def answer_lanes(launch: Record, first: int, lanes: int) -> None:
    """Complete the operation at which these lanes of the warp that starts at `first` wait."""
    votes = undefined = origin = 0
    for lane in range(s.WARP):
        if lanes >> lane & 1:
            thread = thread_at(launch.threads, first + lane)
            votes |= (thread.value != 0) << lane
            if thread.value_shadow:
                undefined |= 1 << lane
                origin = origin_of(launch, thread)
    for lane in range(s.WARP):
        if lanes >> lane & 1:
            thread = thread_at(launch.threads, first + lane)
            status = thread.status
            thread.result, thread.result_shadow = lanes, 0
            if status >= s.SHUFFLE_INDEX:
                shuffle(launch, thread, first, lanes)
            elif status != s.SYNC_WARP:
                everyone, anyone = votes == lanes, votes != 0
                answers = (int(everyone), int(anyone), int(everyone or not anyone), votes)
                thread.result = answers[status - s.VOTE_ALL]
                thread.result_shadow = undefined if status == s.VOTE_BALLOT else -(undefined != 0)
                thread.origin = origin if undefined else thread.origin
            thread.status = s.READY
    if launch.detects_races:
        races.synchronise_lanes(launch, first, lanes)


@compiled
def advance_warp(launch: Record, first: int, width: int) -> bool:
    """Run each ready lane, then complete warp operations. False once all are done or at a barrier."""
    ready = waiting = alive = 0
    for lane in range(width):
        thread = thread_at(launch.threads, first + lane)
        if thread.status == s.READY and not launch.stop:
            run(launch, thread)
        ready |= (thread.status == s.READY) << lane
        waiting |= (thread.status >= s.SYNC_WARP) << lane
        alive |= (thread.status != s.DONE) << lane

    # An operation with no mask involves whichever lanes have reached it. Only the group that is furthest
    # behind is resumed, so that divergent lanes reconverge as they do on a GPU.
    answered, unseen, behind, behind_rank, leader = False, waiting, 0, -1, thread_at(launch.threads, first)
    for lane in range(width):
        if unseen >> lane & 1:
            leader, lanes = thread_at(launch.threads, first + lane), 1 << lane
            for other in range(lane + 1, width):
                thread = thread_at(launch.threads, first + other)
                if unseen >> other & 1 and thread.site == leader.site and thread.mask == leader.mask:
                    lanes |= 1 << other
            unseen &= ~lanes
            if not leader.mask:
                if leader.rank > behind_rank:
                    behind, behind_rank = lanes, leader.rank
            elif not leader.mask & alive & ~lanes:
                answer_lanes(launch, first, lanes)
                answered = True
    if behind and not answered:
        answer_lanes(launch, first, behind & waiting)  # `& waiting` stops numba compiling for a literal 0
    elif waiting and not (answered or ready or launch.stop):
        report(launch, leader, s.SPLIT_WARP)
    return ready | waiting != 0


@compiled
def open_barrier(launch: Record) -> bool:
    """Let the threads at the barrier go on. False if there are none. Threads that have ended do not count."""
    arrived = votes = undefined = origin = acquired = 0
    warp = site = -1
    for number in range(launch.thread_count):
        thread = thread_at(launch.threads, number)
        acquired = max(acquired, thread.acquired)
        if thread.status != s.DONE:
            if number // s.WARP == warp and thread.site != site:
                report(launch, thread, s.SPLIT_BARRIER)
            warp, site = number // s.WARP, thread.site
            arrived += 1
            votes += thread.value != 0
            if thread.value_shadow:
                undefined, origin = -1, origin_of(launch, thread)
    for number in range(launch.thread_count):
        thread = thread_at(launch.threads, number)
        if thread.status != s.DONE:
            thread.result = (0, votes, int(votes == arrived), int(votes > 0))[thread.status - s.BARRIER]
            thread.status, thread.acquired, thread.result_shadow = s.READY, acquired, undefined
            thread.origin = origin if undefined else thread.origin
    launch.barrier_time = races.tick(launch)
    return arrived > 0


@compiled
def run_block(launch: Record) -> None:
    if launch.detects_races:
        races.begin_block(launch)
    for index in range(launch.shared_bytes):
        byte_at(launch.shared, index).value = s.GARBAGE
    for index in range(launch.shared_bytes):
        byte_at(launch.shared_shadow, index).value = s.UNWRITTEN
    count = launch.thread_count
    for number in range(count):
        thread = thread_at(launch.threads, number)
        thread.status = s.READY
        thread.resume_point = thread.instructions = thread.origin = thread.undefined_branch = 0
        if launch.detects_races:
            thread.acquired = thread.just_fenced = thread.stores_made = 0
        if not (launch.threads_wait or launch.stop):
            run(launch, thread)
    busy = launch.threads_wait != 0
    while busy and not launch.stop:
        # Warps take turns, so that one which spins on a flag lets another set it.
        busy = False
        for first in range(0, count, s.WARP):
            busy |= advance_warp(launch, first, min(s.WARP, count - first))
        if not (busy or launch.stop):
            busy = open_barrier(launch)
    for first in range(0, count, s.WARP):
        longest = 0
        for number in range(first, min(first + s.WARP, count)):
            longest = max(longest, thread_at(launch.threads, number).instructions)
            launch.instructions += thread_at(launch.threads, number).instructions
        launch.warp_instructions += longest
        launch.longest_thread = max(launch.longest_thread, longest)


@compiled
def run_grid(launch: Record) -> None:
    blocks = launch.nctaid_x * launch.nctaid_y * launch.nctaid_z
    if launch.detects_races:
        races.begin_launch(launch, blocks)
    for number in range(launch.thread_count):
        thread = thread_at(launch.threads, number)
        row, thread.tid_x = divmod(number, launch.ntid_x)
        thread.tid_z, thread.tid_y = divmod(row, launch.ntid_y)
    for number in range(blocks):
        if launch.stop:
            break
        launch.block_number = number
        row, launch.ctaid_x = divmod(number, launch.nctaid_x)
        launch.ctaid_z, launch.ctaid_y = divmod(row, launch.nctaid_y)
        run_block(launch)
    history.forget_all(launch)
