"""Keeps other users of this machine out of the ledger and the cache, which hold jobs' sources and results."""

import os
import re
import stat
from contextlib import suppress
from pathlib import Path

LEDGER = "ledger.sqlite"
CACHE = "cache"
# Matches each name that upmass creates in its home. A leading dot marks an installation's temporary files.
_OURS = re.compile(r"ledger\.sqlite.*|cache|deploy\.lock|\.?(python36|bubblewrap)(\.lock|\.partial)?")


def make_private(home: Path, *folders: str) -> None:
    """Create the home and these folders in it, and make it, the cache and the ledger private to this user.

    A home that also holds other files keeps its permissions. Errors are ignored, because a call that only
    reads can use a read-only home, and one that writes reports its own failure.
    """
    for folder in (home, *(home / name for name in folders)):
        with suppress(OSError):
            folder.mkdir(0o700, parents=True)
    with suppress(OSError):
        names = os.listdir(home)
        for name in names:
            if name == CACHE or name.startswith(LEDGER):
                _restrict(home / name)
        if all(map(_OURS.fullmatch, names)):
            _restrict(home)


def _restrict(path: Path) -> None:
    with suppress(OSError):
        if (mode := stat.S_IMODE(path.stat().st_mode)) & 0o077:
            path.chmod(mode & ~0o077)
