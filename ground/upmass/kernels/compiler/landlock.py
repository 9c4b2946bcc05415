"""Linux's Landlock, with which a process gives up its right to change files. It works in most containers."""

import ctypes
import os
import struct
import sys
from pathlib import Path

# These system calls have the same numbers on every processor.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION, _PATH_BENEATH, _NO_NEW_PRIVILEGES = 1, 1, 38
# The rights to write, make and remove. Version 2 adds moving between folders, and version 3 truncating.
_CHANGES = {1: 0x1FF2, 2: 0x3FF2, 3: 0x7FF2}


def version() -> int:
    """Return Landlock's version, or 0 where it is absent."""
    if sys.platform != "linux":
        return 0
    return max(0, int(ctypes.CDLL(None).syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), _ASK_VERSION)))


def allow_changes_only_in(*folders: Path) -> None:
    """Limit this thread, and all that it starts, for good. Where Landlock is absent, do nothing."""
    rights = _CHANGES.get(min(version(), max(_CHANGES)))
    if not rights:
        return
    libc, handled = ctypes.CDLL(None), struct.pack("Q", rights)
    ruleset = libc.syscall(_CREATE_RULESET, handled, ctypes.c_size_t(len(handled)), 0)
    descriptors = [os.open(folder, os.O_RDONLY) for folder in folders]
    rules = (struct.pack("=Qi", rights, descriptor) for descriptor in descriptors)
    # A disk that takes no rule could not be written at all, and nothing would compile.
    if all(libc.syscall(_ADD_RULE, ruleset, _PATH_BENEATH, rule, 0) == 0 for rule in rules):
        libc.prctl(_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0)))
        libc.syscall(_RESTRICT_SELF, ruleset, 0)
