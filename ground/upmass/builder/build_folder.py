"""Writes a build over the previous one in a folder, without destroying any file of the user's."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from upmass.core.disk import staged
from upmass.core.errors import InputError
from upmass.core.own_outputs import is_build
from upmass.core.progress import Progress
from upmass.core.text import clipped
from upmass.core.user_files import WrittenFiles, set_aside
from upmass.job import JobFile

_RECORD = ".upmass-build"


def write_build(folder: Path, files: Mapping[Path, JobFile], progress: Progress) -> None:
    """Write the files.

    A file of the user's that is in the way is renamed if the folder already holds a build. In any other
    folder it is an error.
    """
    written = WrittenFiles(folder / _RECORD)
    ours = written.unedited()
    theirs = [path for path in files if os.path.lexists(path) and path not in ours]
    # A user's file that equals ours is not recorded as ours, or the next build would overwrite it.
    equal = {path for path in theirs if path.is_file() and path.read_bytes() == files[path].data}
    in_the_way = [path for path in theirs if path not in equal]
    if in_the_way and not is_build(folder):
        names = clipped(", ".join(str(path.relative_to(folder)) for path in in_the_way), 300)
        raise InputError(
            f"{folder} holds {names}, which `upmass build` would overwrite, so nothing was written.",
            "Name a new or empty folder.",
        )
    # Delete the old build's files first, since the new build may need a folder in the place of one.
    for path in ours - files.keys():
        path.unlink()
        with suppress(OSError):
            os.removedirs(path.parent)
    new = {path: file.data for path, file in files.items() if path not in equal}
    with staged([*new.items(), written.record_of(new)]) as drafts:
        for path in new:
            drafts[path].chmod(0o755 if files[path].executable else 0o644)
        for path in filter(os.path.lexists, in_the_way):
            set_aside(path, "is not as the last build left it", progress)
