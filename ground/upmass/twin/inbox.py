"""The files and folders with which a twin fills /inbox."""

import os
from collections.abc import Sequence
from pathlib import Path

from upmass.core.errors import InputError

Inbox = Path | str | Sequence[Path | str]


def inbox_sources(inbox: Inbox | None) -> list[Path]:
    """Check the paths. A file keeps its name in /inbox, and a folder's entries go directly into it."""
    given = [inbox] if isinstance(inbox, str | os.PathLike) else inbox or []
    sources = [Path(each) for each in given if each]
    brought: dict[str, Path] = {}
    for source in sources:
        if not os.path.exists(source):
            raise InputError(f"{source} does not exist.", "Name the file or folder that /inbox should hold.")
        for entry in sorted(source.iterdir()) if source.is_dir() else [source]:
            if not os.access(entry, os.R_OK):
                raise InputError(
                    f"{entry} cannot be read, so /inbox would lack it.", "Check its permissions."
                )
            if entry.name in brought:
                raise InputError(
                    f"{brought[entry.name]} and {entry} would both be /inbox/{entry.name}.", "Rename one."
                )
            brought[entry.name] = entry
    return sources
