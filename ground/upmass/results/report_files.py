"""Saves a report over an earlier one, and over nothing else.

A page or a JUnit file carries its own checksum, so that any machine can tell whether it has been edited. CSV
has no comments, so its checksum is kept in the cache.
"""

import os
import re
from collections.abc import Iterable, Iterator
from hashlib import sha256
from pathlib import Path
from typing import Literal

from upmass.core.disk import disk_errors, staged
from upmass.core.errors import DiskError, InputError
from upmass.core.progress import Progress
from upmass.core.user_files import Checksums, set_aside

Kind = Literal["html", "csv", "junit"]

# How each kind begins, in every version of upmass.
_BEGINNINGS = {
    "html": re.compile(rb"(?s)\s*<!doctype html>.*?<header>.*?[> ]upmass (?:review|history)"),
    "junit": re.compile(rb'(?s)<\?xml .{,200}?<testsuites name="upmass"'),
    "csv": re.compile(rb"table,step,name,value,unit[,\r\n]|run_id,satellite_id,job,start,duration,release,"),
}
_BEGINNING_BYTES = 50_000
_SEAL = re.compile(rb"<!-- upmass sha256:([0-9a-f]{64}) -->\n")


def check_report_file(file: Path, kind: Kind) -> None:
    """Raise an InputError if `file` holds anything but a report of this kind."""
    with disk_errors(file):
        if _is_stream(file) or not file.exists():
            return
        if file.is_dir():
            raise InputError(f"Cannot write {file}, which is a folder.", "Name a file.")
        with file.open("rb") as content:
            beginning = content.read(_BEGINNING_BYTES)
    if beginning and not _BEGINNINGS[kind].match(beginning):
        raise InputError(
            f"{file} exists, and is not a report that --{kind} wrote. It was left as it is.",
            "Name another file, or delete that one.",
        )
    if not os.access(file, os.W_OK):
        raise DiskError(f"Cannot write {file}, which is read-only.", "Name a file that you can write.")


def save_reports(
    texts: Iterable[tuple[Path, str]], kind: Kind, progress: Progress, checksums: Checksums | None = None
) -> None:
    """Write all of the files or none. An earlier report that may have been edited is set aside."""

    def contents() -> Iterator[tuple[Path, bytes]]:
        for file, text in texts:
            check_report_file(file, kind)
            data = text.encode(errors="replace")
            if _is_stream(file):
                with disk_errors(file), file.open("ab") as stream:
                    stream.write(data)
            else:
                yield Path(os.path.realpath(file)), data if checksums else _sealed(data)

    with disk_errors(), staged(contents()) as drafts:
        for file in filter(Path.exists, drafts):
            drafts[file].chmod(file.stat().st_mode)
            earlier = file.read_bytes()
            is_unedited = checksums.is_unedited(file) if checksums else _is_sealed(earlier)
            if not (is_unedited or earlier in (b"", drafts[file].read_bytes())):
                set_aside(file, "may have been edited since upmass wrote it", progress)
        if checksums:
            for file, draft in drafts.items():
                checksums.remember(file, draft.read_bytes())


def _is_stream(file: Path) -> bool:
    """A pipe or a device is written to, and never replaced. /dev/stdout is one, wherever it leads."""
    is_descriptor = re.fullmatch(r"/dev/std(out|err)|/(dev|proc/self)/fd/\d+", str(file))
    return bool(is_descriptor) or file.is_fifo() or file.is_char_device()


def _sealed(data: bytes) -> bytes:
    """Add the checksum as a comment. It comes second, because the first line says what the document is."""
    return data.replace(b">\n", b">\n<!-- upmass sha256:%s -->\n" % sha256(data).hexdigest().encode(), 1)


def _is_sealed(data: bytes) -> bool:
    return data == _sealed(_SEAL.sub(b"", data, count=1))
