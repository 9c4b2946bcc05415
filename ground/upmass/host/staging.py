"""Installs a tool atomically: it is made in a scratch folder, and renamed into place."""

import errno
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import filelock

from upmass.core.errors import InputError, ServiceError
from upmass.core.home import make_private
from upmass.core.progress import Progress
from upmass.core.user_files import set_aside
from upmass.host.downloader import DownloadError

_CONTENTS_FILE = ".upmass-contents"


@dataclass(frozen=True)
class Tool:
    """Something that upmass installs.

    Attributes:
        name: What messages call it.
        folder: Where it goes, relative to upmass's home.
        main_file: A file in that folder that shows that the tool is there.
        megabytes: The most disk space that its installation takes at any moment.
        contents: Its packages or versions. An installation that lacks one of these is made again.
    """

    name: str
    folder: str
    main_file: str
    megabytes: int
    contents: tuple[str, ...] = ()

    def is_installed(self, home: Path) -> bool:
        return os.path.exists(home / self.folder / self.main_file)

    def is_current(self, home: Path) -> bool:
        record = home / self.folder / _CONTENTS_FILE
        recorded = record.read_text("utf-8").splitlines() if os.path.exists(record) else []
        return self.is_installed(home) and set(self.contents) <= set(recorded)


def install(tool: Tool, home: Path, make: Callable[[Path, Path], None], progress: Progress) -> Path:
    """Install `tool` unless that is done, and return its folder.

    `make(draft, scratch)` creates the folder `draft`, and keeps anything else that it needs in `scratch`.

    Raises:
        InputError: The disk is full, or the home folder cannot be written to.
        ServiceError: A download failed.
    """
    make_private(home)
    folder = home / tool.folder
    partial = folder.with_name(f".{folder.name}.partial")
    if tool.is_current(home) and not os.path.exists(partial):
        return folder
    try:
        with _lock(folder, f"Another upmass is installing {tool.name}. Waiting for it.", progress):
            shutil.rmtree(partial, ignore_errors=True)  # a killed installation may have left it
            if not tool.is_current(home):
                _make_and_rename(tool, folder, partial, make, progress)
    except (OSError, DownloadError) as error:
        raise _explained(error, tool, home) from None
    return folder


@contextmanager
def _lock(folder: Path, note_if_busy: str, progress: Progress) -> Iterator[None]:
    folder.parent.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder.with_name(f".{folder.name}.lock"))
    try:
        held = lock.acquire(blocking=False)
    except filelock.Timeout:
        progress.note(note_if_busy)
        held = lock.acquire()
    with held:
        yield


def _make_and_rename(
    tool: Tool, folder: Path, partial: Path, make: Callable[[Path, Path], None], progress: Progress
) -> None:
    if shutil.disk_usage(folder.parent).free < tool.megabytes * 10**6:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    partial.mkdir(exist_ok=True)
    try:
        # The name is new each time, because the download of a killed installation may still be writing.
        scratch = Path(tempfile.mkdtemp(dir=partial))
        draft = scratch / "draft"
        make(draft, scratch)
        if not (draft / tool.main_file).exists():
            raise DownloadError(f"What arrived has no {tool.main_file}.")
        (draft / _CONTENTS_FILE).write_text("".join(f"{each}\n" for each in tool.contents), "utf-8")
        if folder.exists() and not (folder / _CONTENTS_FILE).exists():
            set_aside(folder, "was not installed by this upmass", progress)
        with suppress(FileNotFoundError):
            folder.rename(scratch / "replaced")
        draft.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _explained(error: OSError | DownloadError, tool: Tool, home: Path) -> InputError | ServiceError:
    # The downloader is another process, so a full disk can only be recognised from the text of its error.
    if any(os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EDQUOT)):
        return InputError(
            f"The disk of {home} is too full to install {tool.name}, which needs {tool.megabytes:,} MB.",
            "Free some space, or set UPMASS_HOME to a folder on another disk.",
        )
    if isinstance(error, OSError):
        return InputError(
            f"Cannot install {tool.name} in {home}: {error}.",
            "Set UPMASS_HOME to a folder that you can write to.",
        )
    return ServiceError(
        f"Could not download {tool.name}.\n{error}", "Check the network, and run the command again."
    )
