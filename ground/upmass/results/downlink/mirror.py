"""Mirrors a satellite's downlink folder. New files are fetched in parallel and written atomically."""

import hashlib
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache, partial
from pathlib import Path

from upmass.core import ids
from upmass.core.errors import DiskError, OutageError, ServiceError
from upmass.core.progress import SILENT, Progress
from upmass.core.settings import Settings
from upmass.results.downlink.bucket import CONNECTIONS, Bucket, Delivery, ObjectError
from upmass.results.downlink.copies import Copies
from upmass.results.downlink.finder import Finder
from upmass.results.downlink.joining import UnjoinedFile
from upmass.results.files import UNUSABLE_NAME, leaves_folder
from upmass.results.result import MAX_RESULT_BYTES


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


@dataclass(frozen=True)
class UnreadKey:
    """An S3 object that a pull could not read.

    Attributes:
        key: The object's full key.
        run_id: The run that the file is named for, if any.
        message: What went wrong.
        hint: What to do about it.
        transient: Whether a later pull may succeed with nothing changed.
    """

    key: str
    run_id: str | None
    message: str
    hint: str
    transient: bool = False


@dataclass
class Pulled:
    """The outcome of a pull.

    Attributes:
        downloaded: The files that this pull wrote.
        already_had: The files that were up to date, and so were not downloaded.
        refused: The objects that were skipped because of their keys.
        downloaded_bytes: The total size of `downloaded`.
        unread: The objects that could not be read. It is empty unless the pull had `skip_unreadable`.
        joined: The files that `fetch` brought down, whole and verified, under `fetched/`.
        unjoined: Those that could not be put together, each with the reason.
        set_aside: The new names of the files that were in the way of a download or of a joined file.
    """

    downloaded: list[Path] = field(default_factory=list)
    already_had: list[Path] = field(default_factory=list)
    refused: list[RefusedKey] = field(default_factory=list)
    downloaded_bytes: int = 0
    unread: list[UnreadKey] = field(default_factory=list)
    joined: list[Path] = field(default_factory=list)
    unjoined: list[UnjoinedFile] = field(default_factory=list)
    set_aside: list[Path] = field(default_factory=list)

    @property
    def files(self) -> list[Path]:
        """All the files that the pull asked for and that are now here."""
        return self.downloaded + self.already_had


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
        self._settings = settings
        self._bucket = Bucket(settings, timeout)
        self.finder = Finder(self._bucket)

    def satellites(self) -> list[str]:
        """Return the ids of the satellites that have a folder in the bucket."""
        return self._bucket.folders()

    def results(self, satellite: str) -> set[str]:
        """Return the ids of the runs whose result file is in the satellite's folder."""
        return {each.result_of for each in self.finder.documented(satellite, None, SILENT) if each.result_of}

    def satellite_of(self, run_id: str) -> str | None:
        """Return the satellite that sent a run's result: "" if its key names none, None if none came."""
        return self.finder.satellite_of(run_id)

    def pull(
        self,
        satellite: str,
        out: Path | str,
        since: datetime | None = None,
        run_id: str | None = None,
        progress: Progress = SILENT,
        *,
        results_only: bool = False,
        runs: Collection[str] = (),
        skip_unreadable: bool = False,
    ) -> Pulled:
        """Download the satellite's files that `out` lacks. One that differs is renamed aside first.

        Outside `<prefix>/<satellite>/downlink/` a file may be another satellite's or another customer's, so
        only the files of `run_id` or of `runs` are taken from there.

        Args:
            satellite: The satellite's id.
            out: The folder to mirror into. It is created if needed.
            since: Take only the files delivered at or after this time, which must have a zone.
            run_id: Take only this run's files.
            progress: Hears notes and progress.
            results_only: Take only result files.
            runs: The ids of the satellite's runs, whose files are found wherever in the bucket they are.
            skip_unreadable: List the objects that cannot be read in `unread`, and raise nothing for them.

        Returns:
            The files that were downloaded, up to date, or skipped.

        Raises:
            InputError: The AWS settings are unusable, or `out` cannot be written.
            ServiceError: S3 is unreachable, or refused the listing or an object.
        """

        def is_wanted(delivery: Delivery) -> bool:
            return (
                (not since or delivery.delivered >= since)
                and (not run_id or ids.belongs_to(delivery.name, run_id))
                and (not results_only or ids.unstamped(delivery.name).endswith(ids.RESULT))
            )

        awaited = {run_id} if run_id else set(runs)
        deliveries = self.finder.of_satellite(satellite, since, awaited, progress, quiet=bool(run_id))
        return self.mirror(deliveries, Path(out), is_wanted, progress, skip_unreadable, results_only)

    def mirror(
        self,
        deliveries: Iterable[Delivery],
        out: Path,
        is_wanted: Callable[[Delivery], object],
        progress: Progress = SILENT,
        skip_unreadable: bool = False,
        limit_results: bool = True,
    ) -> Pulled:
        """Download the wanted deliveries that `out` lacks, as `pull` does with those that it finds."""
        pulled = Pulled()
        copies = Copies(self._bucket, out, self._settings.cache, progress)
        fetches: dict[Future[bool], tuple[Delivery, Path]] = {}
        taken: set[str] = set()
        prepare = cache(partial(_make_folder, out))
        pool = ThreadPoolExecutor(CONNECTIONS)
        try:
            out.mkdir(parents=True, exist_ok=True)
            for delivery in deliveries:
                path = _distinct(delivery.path, taken)
                if not is_wanted(delivery):
                    continue
                target = out / path
                if leaves_folder(path):
                    pulled.refused.append(RefusedKey(delivery.key, "is not a plain path inside the folder"))
                elif limit_results and delivery.result_of and delivery.size > MAX_RESULT_BYTES:
                    message = f"{delivery.key!a} has {delivery.size:,} bytes, too many for a result."
                    pulled.unread.append(_unread(delivery, ObjectError(message, "Read the run's log.")))
                elif copies.is_current(target, delivery):
                    pulled.already_had.append(target)
                else:
                    fetches[pool.submit(_fetch, copies, delivery, target, prepare)] = delivery, target
            _collect(fetches, pulled, progress, skip_unreadable)
        except OSError as error:
            raise DiskError(
                f"Cannot write to {out}: {error.strerror}.", "Name a folder that you can write to, with room."
            ) from error
        finally:
            pool.shutdown(cancel_futures=True)
            for refused in pulled.refused:
                progress.note(str(refused))
        pulled.set_aside = sorted(copies.set_aside)
        if pulled.unread and not skip_unreadable:
            first = min(pulled.unread, key=lambda unread: unread.transient)
            counts = f" Files that failed: {len(pulled.unread)}; fetched: {len(pulled.downloaded)}."
            raise (OutageError if first.transient else ServiceError)(first.message + counts, first.hint)
        return pulled


def _fetch(copies: Copies, delivery: Delivery, target: Path, prepare: Callable[[Path], None]) -> bool:
    try:
        prepare(target.parent)
        return copies.bring_up_to_date(target, delivery)
    except OSError as error:
        if error.errno in UNUSABLE_NAME:
            raise _UnusableKey(f"cannot be a file here ({error.strerror})") from error
        raise


def _unread(delivery: Delivery, error: ServiceError) -> UnreadKey:
    transient = isinstance(error, OutageError)
    return UnreadKey(delivery.key, ids.run_of(delivery.name), error.message, error.hint or "", transient)


def _make_folder(out: Path, folder: Path) -> None:
    if not folder.resolve().is_relative_to(out.resolve()):
        raise _UnusableKey("leads out of the folder through a link")
    folder.mkdir(parents=True, exist_ok=True)


def _collect(
    fetches: dict[Future[bool], tuple[Delivery, Path]],
    pulled: Pulled,
    progress: Progress,
    skip_unreadable: bool,
) -> None:
    """Wait for every download. A lost connection raises, unless `skip_unreadable` is set."""
    for done, fetch in enumerate(as_completed(fetches), 1):
        delivery, target = fetches[fetch]
        try:
            is_new = fetch.result()
        except _UnusableKey as error:
            pulled.refused.append(RefusedKey(delivery.key, str(error)))
        except (ObjectError, OutageError) as error:
            if not (skip_unreadable or isinstance(error, ObjectError)):
                raise
            pulled.unread.append(_unread(delivery, error))
        else:
            (pulled.downloaded if is_new else pulled.already_had).append(target)
            pulled.downloaded_bytes += delivery.size * is_new
        progress.advance("Downloading", done, len(fetches))
    pulled.downloaded.sort()
    pulled.unread.sort(key=lambda unread: unread.key)


def _distinct(path: str, taken: set[str]) -> str:
    """Return a path that is unique even where case is ignored, as on macOS and Windows."""
    if path.casefold() in taken:
        folder, slash, name = path.rpartition("/")
        path = f"{folder}{slash}also-{hashlib.sha256(path.encode()).hexdigest()[:8]}/{name}"
    taken.add(path.casefold())
    return path
