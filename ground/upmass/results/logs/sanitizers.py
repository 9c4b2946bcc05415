"""What cuda-memcheck's tools, the compilers' sanitizers and valgrind find. `failures.py` orders them."""

from upmass.results.logs.patterns import FailurePattern

FINDINGS = (
    FailurePattern(
        "race",
        "racecheck found threads that race for the same shared memory",
        "Use an atomic, or put a barrier between the two accesses.",
        r"Race reported between|Potential (?:WAR|RAW|WAW) hazard|RACECHECK SUMMARY: [1-9]",
    ),
    FailurePattern(
        "unwritten",
        "initcheck found a read of device memory that was never written",
        "Copy the input to the device first, or clear the array with gpu.zeros or cudaMemset.",
        r"Uninitialized __(?:global|shared)__ memory|Host API (?:uninitialized )?memory access error",
    ),
    FailurePattern(
        "kernel_fault",
        "synccheck found a barrier that not every thread reached",
        "Move the barrier out of the branch.",
        r"^=+ Barrier error detected",
    ),
    FailurePattern(
        "sanitizer",
        "A sanitizer found a fault",
        "Fix the line that its stack trace starts with.",
        r"\b(?:ERROR|WARNING|SUMMARY): \w+Sanitizer: |LEAK SUMMARY: [1-9]|^=+ Leaked [1-9]",
        r"^==\d+== (?:Invalid (?:read|write|free)|Conditional jump or move depends|Use of uninitialised)",
    ),
)

# These tools call some of their findings warnings.
NOT_WARNINGS = r"^=+ WARN\w*:? .*\b(?:race|hazard)\b|WARNING: \w+Sanitizer: "
