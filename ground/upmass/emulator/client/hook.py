"""The hook that upmass_onboard loads in a rehearsal with no GPU. Python 3.6, standard library only."""

import os
import struct
import sys
import time

FOLDER = os.path.dirname(os.path.abspath(__file__))
_latest = 0.0


def clock() -> float:
    """Return time.monotonic() minus the time that the emulator has worked. meter.py describes the file."""
    global _latest
    now = time.monotonic()
    with open(FOLDER + "/meter", "rb", 0) as meter:
        (behind,) = struct.unpack("d", meter.read(8))
    # A pause may be dated slightly before our last reading, so keep the clock from running backwards.
    _latest = max(_latest, now - behind if behind >= 0 else -behind)
    return _latest


def library(soname: str) -> object:
    """Replace ctypes.CDLL. The rest of this folder is copied beside this file, as a package."""
    if FOLDER not in sys.path:
        sys.path.append(FOLDER)
    return __import__("upmass_emulator").load(soname)
