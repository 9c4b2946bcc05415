"""Mirrors a satellite's downlink folder. New files are fetched in parallel and written atomically."""

import errno
import hashlib
import os
import secrets
import stat
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache, partial
from pathlib import Path

from upmass.core import ids
from upmass.core.errors import InputError, ServiceError
from upmass.core.progress import SILENT, Progress
from upmass.core.settings import Settings
from upmass.results.downlink.bucket import CONNECTIONS, Bucket, Delivery, ObjectError

# These errors mean that one key's name is unusable. Any other OSError concerns the whole output folder.
_UNUSABLE_NAME = {errno.ENAMETOOLONG, errno.ENOTDIR, errno.EISDIR, errno.EEXIST, errno.EINVAL, errno.EILSEQ}


@dataclass(frozen=True)
class RefusedKey:
    """An S3 object that a pull skipped, because its key cannot be a file inside the output folder.

    Attributes:
        key: The object's full key.
        reason: Why it was skipped, as the rest of a sentence that starts with the key.
    """

    key: str
    reason: str

    def __str__(self) -> str:
        return f"Not fetched: {self.key!a} {self.reason}."


@dataclass
class Pulled:
    """The outcome of a pull.

    Attributes:
        downloaded: The files that this pull wrote.
        already_had: The files that were up to date, and so were not downloaded.
        refused: The objects that were skipped because of their keys.
        downloaded_bytes: The total size of `downloaded`.
    """

    downloaded: list[Path] = field(default_factory=list)
    already_had: list[Path] = field(default_factory=list)
    refused: list[RefusedKey] = field(default_factory=list)
    downloaded_bytes: int = 0


class _UnusableKey(Exception):
    """The key cannot be a file inside the folder."""


class Downlink:
    """A client for the bucket that Spire delivers to. Reuse one, as it keeps its connections open.

    Args:
        settings: Gives the bucket's address (`downlink`) and boto3's options (`s3_options`).
        timeout: The seconds to wait for S3 to answer.

    Raises:
        InputError: The bucket's address is missing or is not an `s3://` address.
    """

    def __init__(self, settings: Settings, *, timeout: float = 8) -> None:
        self._bucket = Bucket(settings, timeout)

    def satellites(self) -> list[str]:
        """Return the ids of the satellites that have a folder in the bucket."""
        return self._bucket.folders()

    def results(self, satellite: str) -> set[str]:
        """Return the ids of the runs whose result file is in the satellite's folder."""
        names = (ids.unstamped(delivery.name) for delivery in self._deliveries(satellite, None, SILENT))
        return {run_id for name in names if (run_id := ids.run_of(name)) and name == run_id + ids.RESULT}

    def pull(
        self,
        satellite: str,
        out: Path | str,
        since: datetime | None = None,
        run_id: str | None = None,
        progress: Progress = SILENT,
        *,
        results_only: bool = False,
    ) -> Pulled:
        """Download the satellite's files that `out` lacks.

        Args:
            satellite: The satellite's id.
            out: The folder to mirror into. It is created if needed.
            since: Take only the files delivered at or after this time, which must have a zone.
            run_id: Take only this run's files.
            progress: Hears notes and progress.
            results_only: Take only result files.

        Returns:
            The files that were downloaded, up to date, or skipped.

        Raises:
            InputError: The AWS settings are unusable, or `out` cannot be written.
            ServiceError: S3 is unreachable, or refused the listing or an object.
        """
        out = Path(out)
        pulled = Pulled()
        fetches: dict[Future[None], tuple[Delivery, Path]] = {}
        taken: set[str] = set()
        prepare = cache(partial(_make_folder, out))
        pool = ThreadPoolExecutor(CONNECTIONS)
        try:
            out.mkdir(parents=True, exist_ok=True)
            for delivery in self._deliveries(satellite, since, SILENT if run_id else progress):
                path = _distinct(delivery.path, taken)
                if since and delivery.delivered < since:
                    continue
                if run_id and not ids.belongs_to(delivery.name, run_id):
                    continue
                if results_only and not ids.unstamped(delivery.name).endswith(ids.RESULT):
                    continue
                target = out / path
                if _leaves_folder(path):
                    pulled.refused.append(RefusedKey(delivery.key, "is not a plain path inside the folder"))
                elif _is_current(target, delivery):
                    pulled.already_had.append(target)
                else:
                    fetches[pool.submit(self._fetch, delivery, target, prepare)] = delivery, target
            _collect(fetches, pulled, progress)
        except OSError as error:
            raise InputError(
                f"Cannot write to {out}: {error.strerror}.", "Name a folder that you can write to, with room."
            ) from error
        finally:
            pool.shutdown(cancel_futures=True)
            for refused in pulled.refused:
                progress.note(str(refused))
        return pulled

    def _deliveries(self, satellite: str, since: datetime | None, progress: Progress) -> Iterator[Delivery]:
        if since and since.utcoffset() is None:
            raise InputError("The `since` time has no zone.", "Give it one, as in 2030-03-17T00:00:00Z.")
        satellite = satellite.strip()
        listing = self._bucket.deliveries(satellite, since)
        if first := next(listing, None):
            yield first
            yield from listing
            return
        try:
            known = self.satellites()
        except ServiceError:  # the credentials may be limited to one satellite's folder
            return
        if satellite in known:
            return
        if spelled := [name for name in known if name.casefold() == satellite.casefold()]:
            yield from self._bucket.deliveries(spelled[0], since)
        elif known:
            # The argument is not echoed: it may be a misplaced token.
            progress.note(f"{self._bucket} has nothing from that satellite. It has {ascii(known)[1:-1]}.")
        else:
            progress.note(f"{self._bucket} has no <satellite>/downlink/ folder yet. Is the prefix right?")

    def _fetch(self, delivery: Delivery, target: Path, prepare: Callable[[Path], None]) -> None:
        temporary = target.with_name(f".{secrets.token_hex(8)}{ids.TEMPORARY}")
        try:
            prepare(target.parent)
            try:
                with temporary.open("xb") as file:
                    self._bucket.download(delivery.key, file)
                os.utime(temporary, (delivery.modified.timestamp(),) * 2)
                temporary.replace(target)
            except BaseException:
                temporary.unlink(missing_ok=True)
                raise
        except OSError as error:
            if error.errno in _UNUSABLE_NAME:
                raise _UnusableKey(f"cannot be a file here ({error.strerror})") from error
            raise


def _make_folder(out: Path, folder: Path) -> None:
    if not folder.resolve().is_relative_to(out.resolve()):
        raise _UnusableKey("leads out of the folder through a link")
    folder.mkdir(parents=True, exist_ok=True)


def _collect(fetches: dict[Future[None], tuple[Delivery, Path]], pulled: Pulled, progress: Progress) -> None:
    """Wait for every download. One object that S3 refuses is raised only after the rest are in."""
    unread: list[ObjectError] = []
    for done, fetch in enumerate(as_completed(fetches), 1):
        delivery, target = fetches[fetch]
        try:
            fetch.result()
        except _UnusableKey as error:
            pulled.refused.append(RefusedKey(delivery.key, str(error)))
        except ObjectError as error:
            unread.append(error)
        else:
            pulled.downloaded.append(target)
            pulled.downloaded_bytes += delivery.size
        progress.advance("Downloading", done, len(fetches))
    pulled.downloaded.sort()
    if unread:
        counts = f" Files that failed: {len(unread)}; fetched: {len(pulled.downloaded)}."
        raise ServiceError(unread[0].message + counts, unread[0].hint)


def _distinct(path: str, taken: set[str]) -> str:
    """Return a path that is unique even where case is ignored, as on macOS and Windows."""
    if path.casefold() in taken:
        folder, slash, name = path.rpartition("/")
        path = f"{folder}{slash}also-{hashlib.sha256(path.encode()).hexdigest()[:8]}/{name}"
    taken.add(path.casefold())
    return path


def _leaves_folder(path: str) -> bool:
    """Whether the path could escape the folder on any system, since a mirror may be copied to another."""
    parts = path.replace("\\", "/").split("/")
    return "\0" in path or any(not part.strip(". ") or part[1:2] == ":" for part in parts)


def _is_current(target: Path, delivery: Delivery) -> bool:
    try:
        local = target.lstat()
    except OSError:
        return False
    fresh = local.st_mtime >= int(delivery.modified.timestamp())
    return stat.S_ISREG(local.st_mode) and local.st_size == delivery.size and fresh
