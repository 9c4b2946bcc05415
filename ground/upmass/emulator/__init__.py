"""An emulator of the board's GPU, for rehearsal on a machine that has none. See docs/reference/emulator.md.

client/ runs in the job's Python 3.6 and looks like the CUDA libraries. It talks over a socket to server.py,
a child process with the ground's Python, which runs the uploaded PTX on the CPU:

    ptx/ reads it -> translator/ makes LLVM IR -> native.py compiles that -> processor.py and runtime/ run it

programs/ does for a program that nvcc built what client/ does for Python.
"""

from upmass.emulator.meter import GpuMemory
from upmass.emulator.options import WorkLimits
from upmass.emulator.programs.libraries import build_libraries
from upmass.emulator.supervisor import Emulator

__all__ = ["Emulator", "GpuMemory", "WorkLimits", "build_libraries"]
