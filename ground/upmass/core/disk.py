"""Writes files atomically, and turns a disk's errors into ones that name the file."""

import errno
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from upmass.core.errors import DiskError
from upmass.core.ids import TEMPORARY

FULL = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG}
# With less than this, a compiler or a job would fail in ways that look like the job's own fault.
_MIN_FREE_BYTES = 16_000_000
_PATHS_HINT = "UPMASS_HOME moves the ledger and the cache, and TMPDIR the scratch files."


def disk_error(place: Path | str, error: OSError) -> DiskError:
    if error.errno in FULL:
        return DiskError(f"Cannot write {place}: {error.strerror}.", f"Free some space. {_PATHS_HINT}")
    verb = "write" if error.errno == errno.EROFS else "use"
    return DiskError(
        f"Cannot {verb} {place}: {error.strerror}.", f"Check the path and its permissions. {_PATHS_HINT}"
    )


@contextmanager
def disk_errors(place: Path | None = None) -> Iterator[None]:
    """Turn an OSError from a file into a DiskError. Every public call is decorated with this.

    `place` is reported if the error names no file, as with a failed write(). If there is no `place` either, a
    full disk is blamed on a scratch file, because every other write passes a `place`.
    """
    try:
        yield
    except OSError as error:
        if named := error.filename2 or error.filename or place:
            raise disk_error(named, error) from error
        if error.errno in FULL:
            raise disk_error(f"a scratch file in {tempfile.gettempdir()}", error) from error
        if "temporary directory" in str(error):  # tempfile found no writable folder
            raise DiskError(f"{error.strerror}.", "Set TMPDIR to a folder that has room.") from error
        raise


@contextmanager
def drafting(file: Path) -> Iterator[Path]:
    """Yield a temporary name beside `file`, to write and then rename. If it is not renamed, it is deleted."""
    draft = file.with_name(f".{secrets.token_hex(8)}{TEMPORARY}")
    try:
        if not os.path.lexists(file.parent):
            file.parent.mkdir(parents=True, exist_ok=True)
        yield draft
    except OSError as error:
        if error.filename in (None, str(draft)):
            error.filename = str(file)
        raise
    finally:
        with suppress(OSError):
            draft.unlink()


@contextmanager
def staged(files: Iterable[tuple[Path, bytes]]) -> Iterator[dict[Path, Path]]:
    """Write each file under a temporary name, yield those names, and then rename them all, in order.

    If the disk fills up meanwhile, all the old files stay as they were.
    """
    with ExitStack() as stack:
        drafts = {}
        for file, data in files:
            drafts[file] = stack.enter_context(drafting(file))
            drafts[file].write_bytes(data)
        yield drafts
        for file, draft in drafts.items():
            draft.replace(file)


def write_whole(files: Mapping[Path, bytes]) -> None:
    """Write files atomically, creating their folders, so that nobody ever reads half of one."""
    with staged(files.items()):
        pass


def require_room(folder: Path, least: int = _MIN_FREE_BYTES) -> None:
    """Raise a DiskError unless `folder` can take this many bytes."""
    if not os.access(folder, os.W_OK):
        raise DiskError(f"Cannot write in {folder}, which is read-only.", f"Name another. {_PATHS_HINT}")
    if (free := shutil.disk_usage(folder).free) < least:
        raise DiskError(
            f"The disk of {folder} is too full, with {free / 1e6:,.1f} MB free.",
            f"Free some space. {_PATHS_HINT}",
        )


def scratch_folder(prefix: str = "upmass-", parent: str | None = None) -> tempfile.TemporaryDirectory[str]:
    """A temporary folder for another process to work in, on a disk that has room for that."""
    require_room(Path(parent or tempfile.gettempdir()))
    return tempfile.TemporaryDirectory(prefix=prefix, dir=parent, ignore_cleanup_errors=True)
