"""Translates one PTX kernel to LLVM IR for this machine.

The result is one function, `run_thread`, which runs one thread until it ends or must wait for others.
Every register is an integer of its width. One that can hold a value from unwritten memory has a shadow,
in which the undefined bits are set.
"""

# Importing these fills the table in operations.py.
from upmass.emulator.translator import bits, comparisons, conversions, floats, integers  # noqa: F401
from upmass.emulator.translator.control import translate

__all__ = ["translate"]
