"""What runs on the satellite: Python 3.6, standard library only."""

import os

# In a rehearsal this is a folder that the twin has prepared. In orbit it is empty.
REHEARSAL = os.environ.get("UPMASS_REHEARSAL", "")

# The one hook for a rehearsal with no GPU: `library` replaces ctypes.CDLL, and `clock` leaves out
# the time that the emulator spends on kernels. In orbit it stays empty.
EMULATOR: dict = {}  # type: ignore[type-arg]
if REHEARSAL and os.path.exists(REHEARSAL + "/stand_in.py"):
    import runpy

    EMULATOR = runpy.run_path(REHEARSAL + "/stand_in.py")
