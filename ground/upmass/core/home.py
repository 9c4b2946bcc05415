"""Keeps the ledger and the cache, which hold jobs' sources and results, from the machine's other users."""

import os
import re
import stat
from contextlib import suppress
from pathlib import Path

LEDGER = "ledger.sqlite"
CACHE = "cache"
# All that upmass puts in its home. The names with a dot in front are those of an installation in progress.
_OURS = re.compile(r"ledger\.sqlite.*|cache|deploy\.lock|\.?(python36|bubblewrap)(\.lock|\.partial)?")


def make_private(home: Path, *folders: str) -> None:
    """Create the home and these folders in it, and close it, the cache and the ledger to other users.

    A home that holds other things too keeps its mode. Nothing is raised, because a call that only reads can
    use a read-only home, and one that writes reports its own failure.
    """
    for folder in (home, *(home / name for name in folders)):
        with suppress(OSError):
            folder.mkdir(0o700, parents=True)
    with suppress(OSError):
        names = os.listdir(home)
        for name in names:
            if name == CACHE or name.startswith(LEDGER):
                _close(home / name)
        if all(map(_OURS.fullmatch, names)):
            _close(home)


def _close(path: Path) -> None:
    with suppress(OSError):
        if (mode := stat.S_IMODE(path.stat().st_mode)) & 0o077:
            path.chmod(mode & ~0o077)
