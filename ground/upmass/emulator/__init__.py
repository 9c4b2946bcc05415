"""An emulator of the board's GPU, for rehearsal on a machine that has none. See docs/reference/emulator.md.

client/ runs in the job's Python 3.6 and looks like the CUDA libraries. It talks over a socket to server.py,
a child process with the ground's Python, which runs the uploaded PTX on the CPU:

    ptx/ reads it -> translator/ makes LLVM IR -> native.py compiles that -> processor.py and runtime/ run it

programs/ does for a program that nvcc built what client/ does for Python.

Some words are used throughout:

- A *site* is an instruction's number in its module.
- A *shadow* marks the bits of a value, or the bytes of memory, that were computed from unwritten memory.
- The *origin* of such a value is the read of unwritten memory that it came from.
- The *flown* PTX is what is uploaded. A *checked build* is the same numba kernel with tests of its indices.
"""

from upmass.emulator.meter import GpuMemory
from upmass.emulator.options import WorkLimits
from upmass.emulator.programs.libraries import build_libraries
from upmass.emulator.supervisor import Emulator

__all__ = ["Emulator", "GpuMemory", "WorkLimits", "build_libraries"]
