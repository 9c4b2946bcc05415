"""Tells whether a file on this machine is a true copy of an object in the bucket, and makes it one."""

import hashlib
import os
from contextlib import suppress
from functools import partial
from pathlib import Path

from upmass.core.disk import drafting, write_whole
from upmass.core.progress import Progress
from upmass.core.user_files import set_aside
from upmass.results.downlink.bucket import Bucket, Delivery


class Copies:
    """The copies in one folder.

    An object's ETag is its MD5, unless it is under KMS or was uploaded in parts. The MD5 of such an object is
    kept in the cache when it is downloaded.

    Attributes:
        set_aside: The new names of the files that differed from the bucket's.
    """

    def __init__(self, bucket: Bucket, folder: Path, cache: Path, progress: Progress) -> None:
        self._bucket, self._progress = bucket, progress
        self._checksums = cache / "checksums"
        self._is_cache = folder.resolve().is_relative_to(cache.resolve())
        self.set_aside: list[Path] = []

    def is_current(self, file: Path, delivery: Delivery) -> bool:
        """Whether the file is known to be a true copy. This makes no request."""
        found = _md5(file, delivery.size)
        return bool(found) and (found == delivery.etag or found == self._recorded_md5(delivery))

    def bring_up_to_date(self, file: Path, delivery: Delivery) -> bool:
        """Download the object to `file`. Return False if the file already had the same content."""
        modified = delivery.modified.timestamp()
        with drafting(file) as draft:
            with draft.open("xb") as output:
                self._bucket.download(delivery.key, output)
            fetched = _md5(draft, draft.stat().st_size)
            if fetched and fetched != delivery.etag:
                with suppress(OSError):  # Without the checksum, a later pull only downloads it again.
                    write_whole({self._checksum_file(delivery): fetched.encode()})
            # Another pull may have written the file meanwhile, so it is read again.
            if fetched == _md5(file, draft.stat().st_size):
                return False
            os.utime(draft, (modified, modified))
            if (file.is_file() or file.is_symlink()) and not self._is_cache:
                self.set_aside.append(set_aside(file, "differed from the bucket's copy", self._progress))
            draft.replace(file)
        return True

    def _recorded_md5(self, delivery: Delivery) -> str | None:
        try:
            return self._checksum_file(delivery).read_text("ascii", errors="replace")
        except OSError:
            return None

    def _checksum_file(self, delivery: Delivery) -> Path:
        version = f"{delivery.key} {delivery.etag} {delivery.modified.timestamp()}"
        return self._checksums / hashlib.sha256(os.fsencode(version)).hexdigest()[:32]


def _md5(file: Path, size: int) -> str | None:
    """Return the file's MD5, or None unless it is a readable file of this size."""
    try:
        if not file.is_file() or file.stat().st_size != size:
            return None
        with file.open("rb") as content:
            return hashlib.file_digest(content, partial(hashlib.md5, usedforsecurity=False)).hexdigest()
    except OSError:
        return None
