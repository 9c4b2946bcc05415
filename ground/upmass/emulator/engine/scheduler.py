"""Runs a grid's threads, one at a time. Compiled by the same front end as the kernel, and linked with it.

A kernel with barriers or warp operations is a coroutine: a thread notes in its slot what it waits
for and suspends, and the scheduler leaves the answer in that slot before it resumes the thread.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import cuda, types

from upmass.emulator.engine import state as s

Words = Any  # a pointer to the launch's state
F = TypeVar("F", bound=Callable[..., Any])

GARBAGE_WORD = int.from_bytes(bytes([s.GARBAGE] * 4), "little", signed=True)

# threads.py defines these.
start_thread = cuda.declare_device("start_thread", types.int32())
resume_thread = cuda.declare_device("resume_thread", types.int32())
poison_shared_memory = cuda.declare_device("poison_shared_memory", types.int32())


def compiled(function: F) -> F:
    return cast(F, cuda.jit(function, device=True))


@compiled
def number_threads(state: Words) -> int:
    count = 0
    for z in range(state[s.BLOCK_DIM + 2]):
        for y in range(state[s.BLOCK_DIM + 1]):
            for x in range(state[s.BLOCK_DIM]):
                index = s.SLOTS + count * s.SLOT_WORDS + s.INDEX
                state[index], state[index + 1], state[index + 2] = x, y, z
                count += 1
    return count


@compiled
def next_block(state: Words) -> bool:
    """Move on to the next block, if there is one. A launch starts just before the first."""
    if state[s.STOP]:
        state[s.FAULT] = s.STOPPED
        return False
    for axis in range(3):
        state[s.BLOCK + axis] += 1
        if state[s.BLOCK + axis] < state[s.GRID_DIM + axis]:
            poison_shared_memory()
            return True
        state[s.BLOCK + axis] = 0
    return False


@compiled
def run_independent_threads(state: Words) -> None:
    count = number_threads(state)
    while next_block(state):
        for thread in range(count):
            state[s.THREAD] = thread
            start_thread()
            if state[s.FAULT]:
                return


@compiled
def answer_lanes(state: Words, warp: int, lanes: int, status: int) -> None:
    """Complete the warp operation at which `lanes` wait. `warp` is the first lane's slot."""
    votes = 0
    for lane in range(s.WARP):
        if lanes >> lane & 1 and state[warp + lane * s.SLOT_WORDS + s.VALUE]:
            votes |= 1 << lane
    for lane in range(s.WARP):
        if not lanes >> lane & 1:
            continue
        slot = warp + lane * s.SLOT_WORDS
        state[slot + s.STATUS] = s.READY
        if status >= s.VOTE:
            everyone, anyone = votes == lanes, votes != 0
            state[slot + s.RESULT] = votes
            state[slot + s.FLAG] = (everyone, anyone, everyone or not anyone, False)[status - s.VOTE]
        elif status >= s.SHUFFLE:
            operand, segment = state[slot + s.OPERAND] & 31, state[slot + s.CLAMP] >> 8 & 31
            limit = lane & segment | state[slot + s.CLAMP] & 31 & ~segment
            chosen = lane & segment | operand & ~segment
            source = (chosen, lane - operand, lane + operand, lane ^ operand)[status - s.SHUFFLE]
            inside = source >= limit if status == s.SHUFFLE + 1 else source <= limit
            if not inside:
                source = lane
            value = state[warp + source * s.SLOT_WORDS + s.VALUE]
            state[slot + s.RESULT] = value if lanes >> source & 1 else GARBAGE_WORD
            state[slot + s.FLAG] = inside
        else:
            state[slot + s.RESULT] = lanes


@compiled
def run_warp(state: Words, first: int, width: int) -> None:
    """Run a warp until each of its threads has ended or reached a barrier."""
    warp = s.SLOTS + first * s.SLOT_WORDS
    while True:
        waiting = at_barrier = 0
        for lane in range(width):
            slot = warp + lane * s.SLOT_WORDS
            state[s.THREAD] = first + lane
            if state[slot + s.STATUS] == s.NEW:
                start_thread()
            elif state[slot + s.STATUS] == s.READY:
                resume_thread()
            if state[s.FAULT]:
                return
            if state[slot + s.STATUS] > s.BARRIER:
                waiting |= 1 << lane
            elif state[slot + s.STATUS] == s.BARRIER:
                at_barrier |= 1 << lane
        if not waiting:
            return

        stuck, unseen = True, waiting
        while unseen:
            leader = cuda.ffs(unseen) - 1
            head = warp + leader * s.SLOT_WORDS
            lanes = 0
            for lane in range(width):
                slot = warp + lane * s.SLOT_WORDS
                if (
                    state[slot + s.STATUS] == state[head + s.STATUS]
                    and state[slot + s.WAITING_PLACE] == state[head + s.WAITING_PLACE]
                    and state[slot + s.MASK] == state[head + s.MASK]
                ):
                    lanes |= 1 << lane
            unseen &= ~lanes
            if not state[head + s.MASK] & (waiting | at_barrier) & ~lanes:
                answer_lanes(state, warp, lanes, state[head + s.STATUS])
                stuck = False
            state[s.THREAD], state[s.PLACE] = first + leader, state[head + s.WAITING_PLACE]
        if stuck:
            state[s.FAULT] = s.SPLIT_WARP
            return


@compiled
def open_barrier(state: Words, count: int) -> bool:
    """Let the threads at the barrier go on. False if there are none, or if a warp is split over two."""
    arrived = votes = 0
    warp = place = -1
    for thread in range(count):
        slot = s.SLOTS + thread * s.SLOT_WORDS
        if state[slot + s.STATUS] == s.BARRIER:
            if thread // s.WARP == warp and state[slot + s.WAITING_PLACE] != place:
                state[s.FAULT] = s.SPLIT_BARRIER
                state[s.THREAD], state[s.PLACE] = thread, state[slot + s.WAITING_PLACE]
                return False
            warp, place = thread // s.WARP, state[slot + s.WAITING_PLACE]
            arrived += 1
            votes += state[slot + s.VALUE] != 0
    for thread in range(count):
        slot = s.SLOTS + thread * s.SLOT_WORDS
        if state[slot + s.STATUS] == s.BARRIER:
            state[slot + s.STATUS] = s.READY
            state[slot + s.RESULT] = votes
            state[slot + s.FLAG] = votes == arrived
    return arrived > 0


@compiled
def run_cooperating_threads(state: Words) -> None:
    count = number_threads(state)
    while not state[s.FAULT] and next_block(state):
        for thread in range(count):
            state[s.SLOTS + thread * s.SLOT_WORDS + s.STATUS] = s.NEW
        while True:
            for first in range(0, count, s.WARP):
                run_warp(state, first, s.WARP if first + s.WARP < count else count - first)
                if state[s.FAULT]:
                    return
            if not open_barrier(state, count):
                break
