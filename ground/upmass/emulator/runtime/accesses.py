"""The slow path of loads and stores: out of bounds, undefined, or watched for races.

Values pass through the launch's scratch buffer: up to 16 bytes of data, then a mask of their undefined bits.
"""

from upmass.emulator.runtime import history, races, state as s
from upmass.emulator.runtime.pointers import Record, byte_at, call, compiled, region_at, thread_at, word_at


@compiled
def origin_of(launch: Record, thread: Record) -> int:
    """The number that says where the thread's undefined values came from. Python assigns it on first use."""
    if thread.origin < 0:
        known = word_at(launch.origins, -1 - thread.origin)
        if not known.value:
            known.value = call(launch.on_event, s.NEW_ORIGIN, -1 - thread.origin, thread.number, 0)
        thread.origin = known.value
    return int(thread.origin)


@compiled
def cell_size(launch: Record, number: int) -> int:
    """The unit in which the region is watched for races, or 0 if it is not watched."""
    if not launch.detects_races or number < s.DYNAMIC_SHARED_REGION:
        return 0
    return int(1 << (launch.shared_cell_shift if number < s.SMALL_REGIONS else launch.global_cell_shift))


@compiled
def load(launch: Record, number: int, address: int, size: int, site: int, tag: int) -> None:
    thread, region = thread_at(launch.running, 0), region_at(launch.regions, number)
    inside = address % size == 0 and 0 <= address - region.start <= region.size - size
    if not inside:
        call(launch.on_event, s.BAD_READ, site, address, size)
    for index in range(size):
        value, shadow = s.GARBAGE, s.UNWRITTEN
        if inside:
            value = byte_at(region.data + address, index).value
            shadow = byte_at(region.shadow + address, index).value
        undefined = shadow != s.WRITTEN and launch.tracks_unwritten != 0
        if undefined:
            thread.origin = -1 - site if shadow == s.UNWRITTEN else shadow
        byte_at(launch.scratch, index).value = value
        byte_at(launch.scratch, s.SCRATCH_MASK + index).value = 255 * undefined
    step = cell_size(launch, number)
    if inside and step and not region.read_only_size:
        for part in range(address, address + size, step):
            races.check_read(launch, thread, history.find_cell(launch, region, part), part, site, tag)


@compiled
def store(launch: Record, number: int, address: int, size: int, site: int, tag: int) -> None:
    thread, region = thread_at(launch.running, 0), region_at(launch.regions, number)
    inside = address % size == 0 and 0 <= address - region.write_start <= region.write_size - size
    # Python may answer by saving the memory and making it writable: see Memory.scratch_writes.
    if not (inside or call(launch.on_event, s.BAD_WRITE, site, address, size)):
        return
    changed = 0
    for index in range(size):
        data, shadow = byte_at(region.data + address, index), byte_at(region.shadow + address, index)
        value = byte_at(launch.scratch, index).value
        changed |= (data.value != value or shadow.value == s.UNWRITTEN) << index
        data.value = value
        if launch.updates_shadows:
            undefined = byte_at(launch.scratch, s.SCRATCH_MASK + index).value
            shadow.value = origin_of(launch, thread) if undefined else s.WRITTEN
    step = cell_size(launch, number)
    if step:
        tag |= s.SIGNAL * thread.just_fenced
        thread.just_fenced = 0
        thread.stores_made |= races.instruction_bit(tag)
        for index in range(0, size, step):
            changes = changed >> index & (1 << step) - 1 != 0
            cell = history.find_cell(launch, region, address + index)
            races.check_write(launch, thread, cell, address + index, site, tag, changes)
        if tag & (s.ATOMIC | s.SIGNAL):
            # Advance the clock, so that a thread that reads this flag is ordered after earlier accesses but
            # not after later ones.
            races.tick(launch)
