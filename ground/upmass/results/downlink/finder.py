"""Finds what was delivered for a satellite or for one run, listing no more of the bucket than it must."""

import threading
import time
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from itertools import islice

from upmass.core import ids
from upmass.core.errors import InputError, ServiceError
from upmass.core.progress import SILENT, Progress
from upmass.results.downlink.bucket import Bucket, Delivery, SearchOutcome


class Finder:
    """Looks first in the folders that Spire documents, and in the rest of the bucket only if it must."""

    def __init__(self, bucket: Bucket) -> None:
        self._bucket = bucket
        self._searching = threading.Lock()
        self._last_search: tuple[float, SearchOutcome] | None = None

    def satellite_of(self, run_id: str) -> str | None:
        for satellite in self._bucket.folders():
            if any(each.result_of == run_id for each in self._bucket.deliveries(satellite)):
                return satellite
        return next((each.satellite for each in self._search().found if each.result_of == run_id), None)

    def of_run(
        self, satellite: str, run_id: str, days: tuple[date, date], stop_early: bool, progress: Progress
    ) -> list[Delivery]:
        """List a run's files in the folders from the first of `days` to the last.

        With `stop_early`, the listing ends one day after the run's result.
        """
        first, last = days
        found = []
        for delivery in self._bucket.deliveries_from(satellite, first):
            if not delivery.day or delivery.day > last:
                break
            if ids.belongs_to(delivery.name, run_id):
                found.append(delivery)
                if stop_early and delivery.result_of:
                    last = min(last, delivery.day + timedelta(days=1))
        if any(each.result_of for each in found):
            return found
        if self._bucket.is_dated(satellite):
            return found + [each for each in self._elsewhere(satellite) if ids.run_of(each.name) == run_id]
        return list(self.of_satellite(satellite, None, {run_id}, progress, quiet=True))

    def latest(self, satellite: str, runs: set[str]) -> list[Delivery]:
        """List the files of the two latest days that have any, or all files if the folders are not dated."""
        if days := self._bucket.is_dated(satellite) and list(islice(self._bucket.days(satellite), 2)):
            return list(self._bucket.deliveries_from(satellite, days[-1]))
        return list(self.of_satellite(satellite, None, runs, SILENT, quiet=True))

    def _elsewhere(self, satellite: str, search: SearchOutcome | None = None) -> list[Delivery]:
        typed = satellite.strip().casefold()
        found = (search or self._search()).found
        return [each for each in found if not typed or each.satellite.casefold() in ("", typed)]

    def of_satellite(
        self, satellite: str, since: datetime | None, runs: set[str], progress: Progress, quiet: bool
    ) -> Iterator[Delivery]:
        """Yield the satellite's folder, then the files of those of `runs` that have no result in it."""
        awaited: set[str | None] = set(runs)
        is_empty = True
        for delivery in self.documented(satellite, since, SILENT if quiet or runs else progress):
            is_empty = False
            awaited.discard(delivery.result_of)
            yield delivery
        if not awaited and not (is_empty and progress is not SILENT):
            return
        search = self._search()
        possible = self._elsewhere(satellite, search)
        yield from (each for each in possible if ids.run_of(each.name) in awaited)
        if not search.complete:
            progress.note(
                "The bucket is too large to search whole. If files are delivered outside"
                f" {self._bucket}, set UPMASS_DOWNLINK to where they are."
            )
        others = [each for each in possible if ids.run_of(each.name) not in runs]
        if others and is_empty and not quiet:
            progress.note(
                f"Files of other runs lie elsewhere in the bucket ({len(others)}), such as {others[0].key!a}."
                " They may not be yours, and were left. Name a run to pull it, or correct UPMASS_DOWNLINK."
            )

    def _search(self) -> SearchOutcome:
        """Search the bucket. Threads that queue behind a search share the next one, which saves requests."""
        asked = time.monotonic()
        with self._searching:
            if not self._last_search or self._last_search[0] <= asked:
                self._last_search = time.monotonic(), self._bucket.search()
            return self._last_search[1]

    def documented(self, satellite: str, since: datetime | None, progress: Progress) -> Iterator[Delivery]:
        if since and since.utcoffset() is None:
            raise InputError("The `since` time has no zone.", "Give it one, as in 2030-03-17T00:00:00Z.")
        satellite = satellite.strip()
        listing = self._bucket.deliveries(satellite, since)
        if first := next(listing, None):
            yield first
            yield from listing
            return
        try:
            known = self._bucket.folders()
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
