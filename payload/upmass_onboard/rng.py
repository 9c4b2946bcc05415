"""States for the generators of `numba.cuda.random`, equal to those that numba makes from the same seed."""

from array import array
from typing import List

from upmass_onboard.arrays import DeviceArray, to_device

_MASK = 2**64 - 1
# xoroshiro128+'s published polynomial for a jump of 2^64 steps.
_JUMP = 0xD86B048B86AA9922BEAC0467EBA5FACB


def _jump(state: int) -> int:
    """A state is one number here, with its first word in the low half."""
    low, high, result = state & _MASK, state >> 64, 0
    for bit in range(128):
        if _JUMP >> bit & 1:
            result ^= high << 64 | low
        high ^= low
        low = (low << 55 | low >> 9) & _MASK ^ high ^ high << 14 & _MASK
        high = (high << 36 | high >> 28) & _MASK
    return result


def _jump_tables() -> List[List[int]]:
    """A jump is linear in the state's bits, so 16 look-ups, one for each byte, replace its 128 steps."""
    tables = []
    for first_bit in range(0, 128, 8):
        table = [0]
        for bit in range(first_bit, first_bit + 8):
            jumped = _jump(1 << bit)
            table += [entry ^ jumped for entry in table]
        tables.append(table)
    return tables


def state_words(count: int, seed: int, subsequence_start: int = 0) -> "array[int]":
    """The states on the host, as two 64-bit words each."""
    word = seed + 0x9E3779B97F4A7C15 & _MASK  # SplitMix64
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9 & _MASK
    word = (word ^ word >> 27) * 0x94D049BB133111EB & _MASK
    word ^= word >> 31
    state, tables, words = word << 64 | word, _jump_tables(), array("Q")
    for number in range(subsequence_start + count):
        data, state = state.to_bytes(16, "little"), 0
        if number >= subsequence_start:
            words.frombytes(data)
        for table, byte in zip(tables, data):
            state ^= table[byte]
    return words


def create_xoroshiro128p_states(count: int, seed: int, subsequence_start: int = 0) -> DeviceArray:
    """One state for each of `count` threads, for a kernel that takes `xoroshiro128p_type[::1]`."""
    return to_device(state_words(count, seed, subsequence_start), "xoroshiro128p")
