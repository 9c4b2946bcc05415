"""Tells a struct's padding, which kernels copy along with its members, from a result that nothing wrote."""

import numpy as np

from upmass.emulator.memory import Allocation, Memory
from upmass.emulator.runtime import state as s

# The host's writes to mapped memory cannot be intercepted. So it is filled with this word, and any other
# value shows a write.
UNTOUCHED = 0xCDC79ECD
_NEVER_WRITTEN = [s.GARBAGE, *UNTOUCHED.to_bytes(4, "little")]
_LARGEST_ALIGNMENT = 16


def origin_apart_from_padding(memory: Memory, result: Allocation) -> int:
    """The origin of a byte here that was computed from unwritten memory, or 0 if there is none.

    Padding is a short run of unwritten bytes that were copied unchanged, and that follows a written byte.
    """
    if not memory.origin_in(result.shadow):
        return 0
    data, shadow = result.data.ravel(), result.shadow.ravel()
    undefined = (shadow != s.WRITTEN) & (shadow != s.UNWRITTEN)
    starts, ends = np.flatnonzero(np.diff(undefined, prepend=False, append=False)).reshape(-1, 2).T
    is_padding = (ends - starts < _LARGEST_ALIGNMENT) & (starts > 0) & (shadow[starts - 1] == s.WRITTEN)
    changed = undefined & ~np.isin(data, _NEVER_WRITTEN)
    return memory.origin_in(shadow[starts[~is_padding]]) or memory.origin_in(shadow[changed])
