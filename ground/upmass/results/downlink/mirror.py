"""Mirror a satellite's downlink folder: only what is new, in parallel, and never half a file."""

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
from upmass.results.downlink.bucket import CONNECTIONS, Bucket, Delivery, ObjectRefused

# Faults of one key's name, where any other OSError is a fault of the folder.
_UNUSABLE_NAME = {errno.ENAMETOOLONG, errno.ENOTDIR, errno.EISDIR, errno.EEXIST, errno.EINVAL, errno.EILSEQ}


@dataclass(frozen=True)
class RefusedKey:
    key: str
    reason: str

    def __str__(self) -> str:
        return f"Not fetched: {self.key!a} {self.reason}."


@dataclass
class Pulled:
    downloaded: list[Path] = field(default_factory=list)
    already_had: list[Path] = field(default_factory=list)
    refused: list[RefusedKey] = field(default_factory=list)
    downloaded_bytes: int = 0


class _UnusableKey(Exception):
    """The key cannot be a file inside the folder."""


class Downlink:
    """The bucket that Spire delivers to. Keep one for repeated calls: it holds its connections."""

    def __init__(self, settings: Settings, *, timeout: float = 8) -> None:
        self._bucket = Bucket(settings, timeout)

    def satellites(self) -> list[str]:
        """The satellites that have a folder in the bucket."""
        return self._bucket.folders()

    def results(self, satellite: str, since: datetime | None = None) -> dict[str, datetime]:
        """When each run's result was last delivered."""
        found: dict[str, datetime] = {}
        for delivery in self._deliveries(satellite, since, SILENT):
            run_id = ids.run_of(delivery.name)
            if run_id and ids.unstamped(delivery.name) == run_id + ids.RESULT:
                found[run_id] = max(delivery.delivered, found.get(run_id, delivery.delivered))
        return {run_id: time for run_id, time in found.items() if not since or time >= since}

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
        """Bring `out` up to date with the satellite's files, or with those of one run."""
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
    unread: list[ObjectRefused] = []
    for done, fetch in enumerate(as_completed(fetches), 1):
        delivery, target = fetches[fetch]
        try:
            fetch.result()
        except _UnusableKey as error:
            pulled.refused.append(RefusedKey(delivery.key, str(error)))
        except ObjectRefused as error:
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
    """macOS and Windows take two names that differ in case for one, so the second gets its own folder."""
    if path.casefold() in taken:
        folder, slash, name = path.rpartition("/")
        path = f"{folder}{slash}also-{hashlib.sha256(path.encode()).hexdigest()[:8]}/{name}"
    taken.add(path.casefold())
    return path


def _leaves_folder(path: str) -> bool:
    """Judged alike on every system, since a mirror may be copied to another."""
    parts = path.replace("\\", "/").split("/")
    return "\0" in path or any(not part.strip(". ") or part[1:2] == ":" for part in parts)


def _is_current(target: Path, delivery: Delivery) -> bool:
    try:
        local = target.lstat()
    except OSError:
        return False
    fresh = local.st_mtime >= int(delivery.modified.timestamp())
    return stat.S_ISREG(local.st_mode) and local.st_size == delivery.size and fresh
