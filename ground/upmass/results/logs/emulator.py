"""What the emulator finds in a kernel. Its lines also hold a CUDA error's name, so these are tried first."""

from upmass.core.board import BOARD
from upmass.results.logs.patterns import FailurePattern

_ALLOW = 'If it is harmless, add KERNEL = ["{}"] under [kernels.allow].'

FINDINGS = (
    FailurePattern(
        "race",
        "Two threads of a kernel race for the same memory",
        "If two arguments share memory, pass separate arrays. Otherwise use an atomic, or put a barrier"
        f" between the two accesses. {_ALLOW.format('race')}",
        r": a race in (?:shared|global) memory",
    ),
    FailurePattern(
        "unwritten",
        "A result depends on memory that nothing wrote",
        "Copy the input to the device first, or clear the array with gpu.zeros or cudaMemset. In shared"
        " memory, write every element and then wait at a barrier. " + _ALLOW.format("unwritten"),
        r"memory that nothing wrote",
    ),
    FailurePattern(
        "kernel_fault",
        "The threads of a warp did not act together",
        "Every thread that a barrier, a shuffle or its mask names must reach it. Move it out of the branch.",
        r"a shuffle read from a lane that takes no part|one warp wait at different barriers",
        r"a warp operation's mask names a lane",
    ),
    FailurePattern(
        "kernel_fault",
        "A kernel needs more local memory than a thread can have",
        "Make its local arrays smaller or its recursion shallower, or pass a device array to work in.",
        r"every thread: [\d,]+ bytes of local memory|its calls nest more than",
    ),
    FailurePattern(
        "kernel_fault",
        "A kernel used a negative index",
        f"Guard the index (`if i > 0`). {_ALLOW.format('negative-index')}",
        r"a negative index silently wraps",
    ),
    FailurePattern(
        "kernel_fault",
        "An assertion failed, or an exception was raised, in a kernel",
        "Fix the line that is named, or what the kernel was given.",
        r"of block \([^)]*\): (?:AssertionError|the assertion |it ran a trap)|A GPU would not report this",
    ),
    FailurePattern(
        "launch",
        "The board would refuse a kernel's launch",
        "Change the launch's blocks, threads or shared memory to fit the limit that is named.",
        rf"the {BOARD.name} would refuse this launch",
    ),
    FailurePattern(
        "segfault",
        "The host used memory that only the GPU may use",
        "Copy device memory to the host first. For managed memory, call cudaDeviceSynchronize() first.",
        r": the host used (?:a device pointer|managed memory)",
    ),
    FailurePattern(
        "cuda",
        "A CUDA call was given a wrong pointer or size",
        "Fix the line that is named. Sizes are in bytes, and a copy takes its target first.",
        r"are not inside one allocation|: the copy's (?:target|source) should be on the ",
        r": this pointer was freed before|: the host's buffer is shorter than the copy",
    ),
)
