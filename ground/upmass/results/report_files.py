"""Saves reports. A report may replace an earlier report, but never any other file.

A page or a JUnit file carries its own checksum, so that any machine can tell whether it has been edited. CSV
and GeoJSON have no comments, so the checksum is kept in a hidden file beside them.
"""

import os
import re
from collections.abc import Iterable, Iterator
from hashlib import sha256
from pathlib import Path

from upmass.core.disk import disk_errors, staged
from upmass.core.errors import DiskError, InputError
from upmass.core.own_outputs import ReportKind, report_kind
from upmass.core.progress import Progress
from upmass.core.user_files import WrittenFiles, set_aside

_SEAL = re.compile(rb"<!-- upmass sha256:([0-9a-f]{64}) -->\n")


def check_report_file(file: Path, kind: ReportKind) -> None:
    """Raise an InputError if `file` holds anything but a report of this kind."""
    with disk_errors(file):
        if _is_stream(file) or not file.exists():
            return
        if file.is_dir():
            raise InputError(f"Cannot write {file}, which is a folder.", "Name a file.")
        if file.stat().st_size and report_kind(file) != kind:
            raise InputError(
                f"{file} exists, and is not a report that --{kind} wrote. It was left as it is.",
                "Name another file, or delete that one.",
            )
    if not os.access(file, os.W_OK):
        raise DiskError(f"Cannot write {file}, which is read-only.", "Name a file that you can write.")


def save_reports(texts: Iterable[tuple[Path, str]], kind: ReportKind, progress: Progress) -> None:
    """Write all of the files or none. An earlier report that may have been edited is set aside."""
    edited: list[Path] = []

    def contents() -> Iterator[tuple[Path, bytes]]:
        for named, text in texts:
            check_report_file(named, kind)
            data = text.encode(errors="replace")
            if _is_stream(named):
                with disk_errors(named), named.open("ab") as stream:
                    stream.write(data)
                continue
            file = Path(os.path.realpath(named))
            earlier = file.read_bytes() if file.exists() else b""
            if kind in ("csv", "geojson"):
                written = WrittenFiles(file.with_name(f".{file.name}.upmass"))
                is_unedited = file in written.unedited()
                yield written.record_of({file: data})
            else:
                data, is_unedited = _sealed(data), _is_sealed(earlier)
            if not (is_unedited or earlier in (b"", data)):
                edited.append(file)
            yield file, data

    with disk_errors(), staged(contents()) as drafts:
        for file in filter(Path.exists, drafts):
            drafts[file].chmod(file.stat().st_mode)
        for file in edited:
            set_aside(file, "may have been edited since upmass wrote it", progress)


def _is_stream(file: Path) -> bool:
    """Whether this is a pipe or device, which must be written in place. /dev/stdout always counts."""
    is_descriptor = re.fullmatch(r"/dev/std(out|err)|/(dev|proc/self)/fd/\d+", str(file))
    return bool(is_descriptor) or file.is_fifo() or file.is_char_device()


def _sealed(data: bytes) -> bytes:
    """Add the checksum as a comment. It comes second, because the first line says what the document is."""
    return data.replace(b">\n", b">\n<!-- upmass sha256:%s -->\n" % sha256(data).hexdigest().encode(), 1)


def _is_sealed(data: bytes) -> bool:
    return data == _sealed(_SEAL.sub(b"", data, count=1))
