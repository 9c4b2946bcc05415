"""The race detector's memory: the recent accesses to every cell that a launch has touched.

A cell is the few bytes that are watched as one. It has six slots, each of which holds one access, packed
into a word as `state.py` describes. Each slot of a run of cells is a separate page, which is allocated when
it is first written, so an array that is only written costs one word per cell.

Pages come from a pool of fixed size. Once that is full, new pages go unwatched and the launch is reported as
partly checked. The pages that exist are still watched to the end of the launch.
"""

from typing import cast

import numpy as np

from upmass.emulator.runtime import state as s
from upmass.emulator.runtime.pointers import Record, address_of, compiled, region_at, word_at

# The slots of the latest access of each kind. The slot after each holds an earlier access that is not ordered
# before it. They are numpy integers, because numba would recompile a function for each Python literal.
WRITE, READ, ATOMIC = cast(list[int], np.array([0, 2, 4]))
PAGE_CELLS = 1024

Cell = tuple[int, int, int]
"""The address of its list of pages, its index in each page, and the value below which an access is stale."""


@compiled
def allocate(launch: Record, words: int) -> int:
    """Return the address of this many zeroed words, or 0 if the pool is full."""
    if launch.pool_is_full or launch.pool_used + 8 * words > launch.pool_size:
        launch.pool_is_full = 1
        return 0
    address = int(launch.pool + launch.pool_used)
    launch.pool_used += 8 * words
    for index in range(words):
        word_at(address, index).value = 0
    return address


@compiled
def find_cell(launch: Record, region: Record, address: int) -> Cell:
    launch.cells_visited += 1
    shift, least = launch.global_cell_shift, 0
    if not address >> s.LARGE_SHIFT:
        # Each block has shared memory of its own, so what earlier blocks did there does not count.
        shift, least = launch.shared_cell_shift, launch.block_time << s.TIME_SHIFT
    if not region.history:
        region.history = allocate(launch, 1 + s.CELL_SLOTS * ((region.size >> shift) // PAGE_CELLS + 1))
        if not region.history:
            return launch.no_pages, 0, least
        # The first word links the watched regions, so that `forget_all` can find them.
        word_at(region.history, 0).value = launch.watched_region
        launch.watched_region = address_of(region)
    page, index = divmod(address - region.start >> shift, PAGE_CELLS)
    return region.history + 8 * (1 + s.CELL_SLOTS * page), index, least


@compiled
def recall(cell: Cell, slot: int) -> int:
    """Return the access in this slot, or 0 if there is none."""
    pages, index, least = cell
    page = word_at(pages, slot).value
    access = word_at(page, index).value if page else 0
    return access if access >= least else 0


@compiled
def keep(launch: Record, cell: Cell, slot: int, access: int) -> None:
    pages, index, _ = cell
    page = word_at(pages, slot)
    if not page.value:
        page.value = allocate(launch, PAGE_CELLS)
    if page.value:
        word_at(page.value, index).value = access
    else:
        # A history with a slot missing could show a race where there is none, so drop all of it.
        for each in range(s.CELL_SLOTS):
            word_at(pages, each).value = 0


@compiled
def forget_all(launch: Record) -> None:
    while launch.watched_region:
        region = region_at(launch.watched_region, 0)
        launch.watched_region = word_at(region.history, 0).value
        region.history = 0
